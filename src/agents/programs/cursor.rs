//! Cursor.

use super::{Adapter, Setup};
use crate::agents::config_files::{ConfigFile, Object, in_list, in_section, is_our_hook, set_listed, set_server};
use crate::agents::hook::Occasion;
use anyhow::Result;
use serde_json::json;
use std::path::Path;

pub struct Cursor;

fn edit_hooks(config: &mut Object, setup: Option<&Setup>) -> Result<()> {
    for (event, occasion) in
        [("sessionStart", Occasion::Start), ("preToolUse", Occasion::Tool), ("sessionEnd", Occasion::End)]
    {
        in_section(config, "hooks", |events| {
            in_list(events, event, |hooks| {
                hooks.retain(|hook| !is_our_hook(hook));
                hooks.extend(setup.map(|setup| json!({"command": setup.hook(occasion), "timeout": 10})));
            })
        })?;
    }
    if config.contains_key("hooks") {
        config.entry("version").or_insert(1.into());
    } else {
        config.shift_remove("version");
    }
    Ok(())
}

impl Adapter for Cursor {
    fn command(&self) -> &'static str {
        "cursor"
    }

    fn configuration(&self, checkout: &Path, setup: Option<&Setup>) -> Result<Vec<ConfigFile>> {
        // The editor does not start its servers in the project's folder. The CLI does, and may leave this unexpanded,
        // which then reads as a path inside the project.
        let server = setup.map(|setup| {
            let arguments =
                [&setup.server_arguments()[..], &["--project".into(), "${workspaceFolder}".into()]].concat();
            json!({"type": "stdio", "command": setup.command, "args": arguments})
        });
        let allowing = |config: &mut Object| {
            in_section(config, "permissions", |permissions| {
                set_listed(permissions, "allow", "Mcp(taskledger:*)", setup.is_some())
            })
        };
        Ok(vec![
            ConfigFile::edited_json(checkout, ".cursor/mcp.json", |config| set_server(config, "mcpServers", server))?,
            ConfigFile::edited_json(checkout, ".cursor/hooks.json", |config| edit_hooks(config, setup))?,
            ConfigFile::edited_json(checkout, ".cursor/cli.json", allowing)?,
        ])
    }

    fn trust(&self) -> &'static str {
        "Trust this workspace, and approve the taskledger server, when Cursor asks."
    }

    /// Its hook is not told which server a tool belongs to, and so cannot mark the ledger's calls.
    fn tells_sessions_apart(&self) -> bool {
        false
    }

    fn as_context(&self, text: String) -> String {
        format!("{}\n", json!({"additional_context": text}))
    }
}
