//! Claude Code.

use super::{Adapter, Assignment, Headless, Launch, Outcome, Setup, json_lines, sum_of, transcript};
use crate::agents::config_files::{ConfigFile, Object, SERVER, in_section, set_hooks, set_listed, set_server};
use crate::agents::guard::meanings::{BROWSER, PATCH_WRITE};
use crate::agents::hook::Occasion;
use crate::domain::task::Usage;
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::Path;

const OWN_TOOLS: &str = "mcp__taskledger";
const TOKEN_COUNTS: [&str; 4] =
    ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];

pub struct ClaudeCode;

fn server(setup: &Setup) -> Value {
    json!({"type": "stdio", "command": setup.command, "args": setup.server_arguments(), "alwaysLoad": true})
}

/// Codex takes the same. A guard that crashes must not let the call through.
pub(super) fn hook(setup: &Setup, occasion: Occasion) -> Value {
    let mut hook = json!({"type": "command", "command": setup.hook(occasion), "timeout": 10});
    if occasion == Occasion::Tool {
        hook["onFailure"] = "block".into();
    }
    hook
}

fn edit_settings(settings: &mut Object, setup: Option<&Setup>) -> Result<()> {
    set_listed(settings, "enabledMcpjsonServers", SERVER, setup.is_some())?;
    in_section(settings, "permissions", |permissions| set_listed(permissions, "allow", OWN_TOOLS, setup.is_some()))?;
    let events = [
        ("SessionStart", Occasion::Start),
        ("PreToolUse", Occasion::Tool),
        ("Stop", Occasion::Stop),
        ("SessionEnd", Occasion::End),
    ];
    for (event, occasion) in events {
        let waking = setup.filter(|setup| setup.wakes && matches!(occasion, Occasion::Start | Occasion::Stop));
        let waking = waking.map(|setup| {
            json!({"type": "command", "command": setup.hook(Occasion::Wake), "asyncRewake": true, "timeout": 86_400})
        });
        set_hooks(settings, event, setup.map(|setup| hook(setup, occasion)).into_iter().chain(waking).collect())?;
    }
    Ok(())
}

impl Adapter for ClaudeCode {
    fn command(&self) -> &'static str {
        "claude"
    }

    fn configuration(&self, checkout: &Path, setup: Option<&Setup>) -> Result<Vec<ConfigFile>> {
        Ok(vec![
            ConfigFile::edited_json(checkout, ".mcp.json", |config| {
                set_server(config, "mcpServers", setup.map(server))
            })?,
            ConfigFile::edited_json(checkout, ".claude/settings.local.json", |settings| {
                edit_settings(settings, setup)
            })?,
        ])
    }

    fn trust(&self) -> &'static str {
        "Trust this folder when Claude Code asks. Until then it runs no hook."
    }

    fn session_variable(&self) -> Option<&'static str> {
        Some("CLAUDE_CODE_SESSION_ID")
    }

    /// The variable goes stale at `/clear`.
    fn with_arguments(&self, arguments: Value) -> Option<Value> {
        Some(json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": arguments}}))
    }

    fn session_usage(&self, input: &Value) -> Option<Usage> {
        // A reply is written once for each of its blocks.
        let mut replies = HashMap::new();
        let mut cost = 0.0;
        // The end of both `"usage"` and `"modelUsage"`.
        for entry in transcript(input, "sage\"")? {
            cost = entry["totalCostUSD"].as_f64().unwrap_or(cost);
            let id = entry["message"]["id"].as_str().map_or(replies.len().to_string(), Into::into);
            replies.insert(id, sum_of(&entry["message"]["usage"], &TOKEN_COUNTS));
        }
        Some(Usage { tokens: replies.values().sum(), cost })
    }

    fn headless(&self) -> Option<&dyn Headless> {
        Some(self)
    }
}

impl Headless for ClaudeCode {
    fn launch(&self, run: &Assignment) -> Result<Launch> {
        let mut allowed = vec![OWN_TOOLS.to_owned()];
        allowed.extend(run.command_prefixes().iter().map(|prefix| format!("Bash({prefix} *)")));
        allowed.extend(run.mcp_tools().map(|(server, tool)| format!("mcp__{server}__{tool}")));
        allowed.extend(run.allows(BROWSER).then(|| "WebFetch".into()));
        let settings = json!({"hooks": {"PreToolUse": [{"hooks": [hook(&run.setup, Occasion::Tool)]}]}});
        let servers = json!({"mcpServers": {SERVER: server(&run.setup)}});
        let mode = if run.allows(PATCH_WRITE) { "acceptEdits" } else { "manual" };
        let mut arguments = vec!["--allowedTools".to_owned()];
        arguments.extend(allowed);
        arguments.extend(["--mcp-config".into(), servers.to_string(), "--settings".into(), settings.to_string()]);
        arguments.extend(["--permission-mode", mode, "--output-format", "json", "-p"].map(String::from));
        Ok(Launch { arguments, ..Launch::default() })
    }

    fn outcome(&self, output: &str) -> Outcome {
        // With `--verbose` it prints a list of messages, of which the result is the last.
        let last = json_lines(output).next_back().unwrap_or_default();
        let result = last.as_array().and_then(|messages| messages.last()).unwrap_or(&last);
        let text = result["result"].as_str().or(result["subtype"].as_str()).unwrap_or_default().to_owned();
        // Unlike `usage`, this counts subagents too.
        let counts = ["inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens"];
        let models = result["modelUsage"].as_object().into_iter().flatten();
        let tokens =
            models.map(|(_, used)| sum_of(used, &counts)).sum::<u64>().max(sum_of(&result["usage"], &TOKEN_COUNTS));
        let usage = Usage { tokens, cost: result["total_cost_usd"].as_f64().unwrap_or(0.0) };
        Outcome { error: (result["is_error"] == true).then(|| text.clone()), text, usage }
    }
}
