//! Merging into a program's configuration files, keeping what the user has there.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use std::path::Path;

/// The name that programs know the ledger's MCP server by.
pub const SERVER: &str = "taskledger";

/// A file's path within the project, and its new text.
pub type ConfigFile = (&'static str, String);

pub fn read_if_there(path: &Path) -> Result<String> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        text => Ok(text?.trim_start_matches('\u{feff}').into()),
    }
}

pub fn section<'a>(map: &'a mut Map<String, Value>, name: &str) -> Result<&'a mut Map<String, Value>> {
    map.entry(name).or_insert(json!({})).as_object_mut().with_context(|| format!("`{name}` is not an object"))
}

pub fn merge_json(
    project: &Path,
    name: &'static str,
    change: impl FnOnce(&mut Map<String, Value>) -> Result<()>,
) -> Result<ConfigFile> {
    let merging = || {
        let text = read_if_there(&project.join(name))?;
        let mut config = if text.trim().is_empty() { Map::new() } else { serde_json::from_str(&text)? };
        change(&mut config)?;
        anyhow::Ok((name, format!("{:#}\n", Value::from(config))))
    };
    merging().with_context(|| format!("cannot merge into {name}, so nothing was changed"))
}

/// Sets the ledger's entry under `mcpServers`, as several programs have it.
pub fn add_mcp_server(config: &mut Map<String, Value>, command: &str, arguments: &[&str]) -> Result<()> {
    let entry = section(section(config, "mcpServers")?, SERVER)?;
    entry.retain(|name, _| !matches!(name.as_str(), "url" | "headers"));
    entry.insert("type".into(), "stdio".into());
    entry.insert("command".into(), command.into());
    entry.insert("args".into(), arguments.into());
    Ok(())
}
