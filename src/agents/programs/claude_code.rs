//! Claude Code.

use super::Setup;
use crate::agents::config_files::{ConfigFile, SERVER, add_mcp_server, merge_json, section};
use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

pub fn configuration(setup: &Setup) -> Result<Vec<ConfigFile>> {
    let arguments = ["mcp", "--for", "claude-code"];
    Ok(vec![
        merge_json(setup.project, ".mcp.json", |config| add_mcp_server(config, &setup.command, &arguments))?,
        merge_json(setup.project, ".claude/settings.local.json", |settings| add_hooks(settings, setup))?,
    ])
}

fn add_hooks(settings: &mut Map<String, Value>, Setup { command, wakes, .. }: &Setup) -> Result<()> {
    let enabled = settings
        .entry("enabledMcpjsonServers")
        .or_insert(json!([]))
        .as_array_mut()
        .context("`enabledMcpjsonServers` is not a list")?;
    if !enabled.contains(&json!(SERVER)) {
        enabled.push(json!(SERVER));
    }
    let call = |event: &str| format!("'{}' hook {event} --for claude-code", command.replace('\'', r"'\''"));
    let quick = |event| json!({"type": "command", "command": call(event), "timeout": 10});
    let wakes = *wakes
        || settings.get("hooks").is_some_and(|hooks| hooks.to_string().contains("' hook wake --for claude-code"));
    let waking =
        wakes.then(|| json!({"type": "command", "command": call("wake"), "asyncRewake": true, "timeout": 86_400}));
    let is_ours = |hook: &Value| {
        hook["command"]
            .as_str()
            .is_some_and(|command| command.contains("' hook ") && command.ends_with(" --for claude-code"))
    };
    for (event, hook) in [("SessionStart", quick("start")), ("Stop", quick("stop"))] {
        let groups = section(settings, "hooks")?
            .entry(event)
            .or_insert(json!([]))
            .as_array_mut()
            .with_context(|| format!("`{event}` is not a list"))?;
        groups.retain_mut(|group| {
            group
                .get_mut("hooks")
                .and_then(Value::as_array_mut)
                .is_none_or(|hooks| hooks.extract_if(.., |hook| is_ours(hook)).count() == 0 || !hooks.is_empty())
        });
        groups.push(json!({"hooks": ([Some(hook), waking.clone()].into_iter().flatten().collect::<Vec<_>>())}));
    }
    Ok(())
}
