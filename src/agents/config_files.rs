//! Editing a program's configuration files, keeping what the user has there.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use std::path::Path;

/// The name that programs know the ledger's MCP server by.
pub const SERVER: &str = "taskledger";

pub type Object = Map<String, Value>;

pub struct ConfigFile {
    /// Within the checkout.
    pub name: &'static str,
    pub old_text: String,
    /// Empty if nothing is left in it.
    pub text: String,
}

impl ConfigFile {
    pub fn edited(
        checkout: &Path,
        name: &'static str,
        edit: impl FnOnce(&str) -> Result<String>,
    ) -> Result<ConfigFile> {
        let editing = || {
            let old_text = read_if_there(&checkout.join(name))?;
            anyhow::Ok(ConfigFile { name, text: edit(&old_text)?, old_text })
        };
        editing().with_context(|| format!("cannot merge into {name}, so nothing was changed"))
    }

    /// A file that the edit leaves as it was keeps its own layout.
    pub fn edited_json(
        checkout: &Path,
        name: &'static str,
        edit: impl FnOnce(&mut Object) -> Result<()>,
    ) -> Result<ConfigFile> {
        ConfigFile::edited(checkout, name, |text| {
            let before = parse_object(text)?;
            let mut config = before.clone();
            edit(&mut config)?;
            Ok(match config {
                config if config == before => text.into(),
                config if config.is_empty() => String::new(),
                config => format!("{:#}\n", Value::from(config)),
            })
        })
    }

    pub fn is_changed(&self) -> bool {
        self.text != self.old_text
    }

    pub fn save(&self, checkout: &Path) -> Result<()> {
        let path = checkout.join(self.name);
        if !self.text.trim().is_empty() {
            std::fs::create_dir_all(path.parent().unwrap_or(checkout))?;
            return std::fs::write(&path, &self.text).with_context(|| format!("cannot write {}", path.display()));
        }
        std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        // Only empty folders can be removed.
        let _ = path.ancestors().skip(1).take_while(|folder| *folder != checkout).try_for_each(std::fs::remove_dir);
        Ok(())
    }
}

pub fn read_if_there(path: &Path) -> Result<String> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        text => Ok(text?.trim_start_matches('\u{feff}').into()),
    }
}

pub fn parse_object(text: &str) -> Result<Object> {
    Ok(if text.trim().is_empty() { Map::new() } else { serde_json::from_str(text)? })
}

/// Edits the object under `name`, which goes if that leaves it empty.
pub fn in_section(map: &mut Object, name: &str, edit: impl FnOnce(&mut Object) -> Result<()>) -> Result<()> {
    let section =
        map.entry(name).or_insert(json!({})).as_object_mut().with_context(|| format!("`{name}` is not an object"))?;
    edit(section)?;
    if section.is_empty() {
        map.shift_remove(name);
    }
    Ok(())
}

/// Edits the list under `name`, which goes if that leaves it empty.
pub fn in_list(map: &mut Object, name: &str, edit: impl FnOnce(&mut Vec<Value>)) -> Result<()> {
    let list =
        map.entry(name).or_insert(json!([])).as_array_mut().with_context(|| format!("`{name}` is not a list"))?;
    edit(list);
    if list.is_empty() {
        map.shift_remove(name);
    }
    Ok(())
}

pub fn set_listed(map: &mut Object, name: &str, item: &str, is_listed: bool) -> Result<()> {
    in_list(map, name, |list| match is_listed {
        true => crate::domain::push_new(list, &json!(item)),
        false => list.retain(|listed| listed != item),
    })
}

/// Sets the ledger's entry in a section of MCP servers, or removes it. Other fields of the entry are the user's.
pub fn set_server(config: &mut Object, section: &str, fields: Option<Value>) -> Result<()> {
    in_section(config, section, |servers| {
        in_section(servers, SERVER, |entry| {
            match fields {
                Some(Value::Object(fields)) => {
                    entry.retain(|name, _| !matches!(name.as_str(), "url" | "httpUrl" | "headers"));
                    entry.extend(fields);
                }
                _ => entry.clear(),
            }
            Ok(())
        })
    })
}

pub fn is_our_hook(hook: &Value) -> bool {
    hook["command"].as_str().is_some_and(|command| command.contains("' hook ") && command.contains(" --for "))
}

/// Replaces the ledger's hooks for one event, in the shape that Claude Code, Codex and Gemini share.
pub fn set_hooks(config: &mut Object, event: &str, ours: Vec<Value>) -> Result<()> {
    let group = json!({"hooks": ours});
    in_section(config, "hooks", |events| {
        in_list(events, event, |groups| {
            // Codex trusts a hook by its place in the file.
            if !ours.is_empty() && groups.contains(&group) {
                return;
            }
            groups.retain_mut(|group| match group.get_mut("hooks").and_then(Value::as_array_mut) {
                Some(hooks) => hooks.extract_if(.., |hook| is_our_hook(hook)).count() == 0 || !hooks.is_empty(),
                None => true,
            });
            groups.extend((!ours.is_empty()).then_some(group));
        })
    })
}
