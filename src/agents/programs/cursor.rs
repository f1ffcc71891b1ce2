//! Cursor.

use super::Setup;
use crate::agents::config_files::{ConfigFile, add_mcp_server, merge_json};
use anyhow::Result;

pub fn configuration(Setup { project, command, .. }: &Setup) -> Result<Vec<ConfigFile>> {
    // Cursor does not start its servers in the project's folder.
    let arguments = ["mcp", "--for", "cursor", "--project", "${workspaceFolder}"];
    Ok(vec![merge_json(project, ".cursor/mcp.json", |config| add_mcp_server(config, command, &arguments))?])
}
