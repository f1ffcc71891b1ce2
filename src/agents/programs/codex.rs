//! Codex.

use super::Setup;
use crate::agents::config_files::{ConfigFile, SERVER, read_if_there};
use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut, Item, Table, value};

pub fn configuration(Setup { project, command, .. }: &Setup) -> Result<Vec<ConfigFile>> {
    const NAME: &str = ".codex/config.toml";
    let merging = || {
        let mut config: DocumentMut = read_if_there(&project.join(NAME))?.parse()?;
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let servers = config
            .entry("mcp_servers")
            .or_insert(Item::Table(implicit))
            .as_table_like_mut()
            .context("`mcp_servers` is not a table")?;
        if !servers.contains_key(SERVER) {
            servers.insert(SERVER, toml_edit::table());
        }
        let server = servers
            .get_mut(SERVER)
            .and_then(Item::as_table_like_mut)
            .context("`mcp_servers.taskledger` is not a table")?;
        server.remove("url");
        server.remove("bearer_token_env_var");
        server.insert("command", value(command));
        server.insert("args", value(Array::from_iter(["mcp", "--for", "codex"])));
        // Codex passes its servers only the variables that are named here.
        let variables =
            ["ROLE", "INSTANCE", "TASK", "TOKEN", "URL", "STATE_DIR"].map(|name| format!("TASKLEDGER_{name}"));
        server.insert(
            "env_vars",
            value(Array::from_iter(variables.iter().map(String::as_str).chain(["XDG_STATE_HOME"]))),
        );
        anyhow::Ok(vec![(NAME, config.to_string())])
    };
    merging().with_context(|| format!("cannot merge into {NAME}, so nothing was changed"))
}
