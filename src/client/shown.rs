//! The version of each task that this tool last showed each caller. A command is sent against that one: fetching
//! a fresh version would force through a decision made on stale knowledge.

use super::paths;
use crate::client::Client;
use crate::domain::text::check_format;
use serde_json::Value;
use std::path::{Path, PathBuf};

fn file(state: &Path, client: &Client, task_id: &str) -> Option<PathBuf> {
    check_format("slug", task_id).ok()?;
    let caller = [client.url.as_str(), &client.token, client.instance.as_deref().unwrap_or_default()].join("\0");
    Some(state.join("shown").join(super::paths::short_digest(caller)).join(task_id))
}

pub fn recall(client: &Client, task_id: &str) -> Option<u32> {
    std::fs::read_to_string(file(&paths::state_folder(), client, task_id)?).ok()?.parse().ok()
}

/// Notes every task whose present state `reply` shows. If that fails, the next command asks for the version.
pub fn remember(client: &Client, reply: &Value) {
    remember_in(&paths::state_folder(), client, reply);
}

pub fn remember_in(state: &Path, client: &Client, reply: &Value) {
    let shown =
        [reply].into_iter().chain(["items", "tasks"].into_iter().filter_map(|list| reply[list].as_array()).flatten());
    for task in shown.filter(|task| task["owner"].is_string()) {
        if let Some((task_id, version)) = task["task_id"].as_str().zip(task["version"].as_u64())
            && let Some(file) = file(state, client, task_id)
            && std::fs::read_to_string(&file).ok() != Some(version.to_string())
        {
            let _ = paths::write_private(&file, &version.to_string());
        }
    }
}
