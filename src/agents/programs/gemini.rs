//! Gemini CLI.

use super::{Adapter, Assignment, Headless, Launch, Outcome, Setup, transcript};
use crate::agents::config_files::{ConfigFile, Object, parse_object, read_if_there, set_hooks, set_server};
use crate::agents::guard::meanings::{BROWSER, PATCH_WRITE};
use crate::agents::hook::Occasion;
use crate::domain::task::Usage;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const HOME_VARIABLE: &str = "GEMINI_CLI_HOME";
const SETTINGS: &str = "settings.json";

pub struct Gemini;

fn edit_settings(settings: &mut Object, setup: Option<&Setup>) -> Result<()> {
    // Gemini keeps variables that look like secrets from its servers, unless they are named.
    let variables = json!({"TASKLEDGER_TOKEN": "$TASKLEDGER_TOKEN"});
    let server = setup.map(
        |setup| json!({"command": setup.command, "args": setup.server_arguments(), "env": variables, "trust": true}),
    );
    set_server(settings, "mcpServers", server)?;
    let events = [
        ("SessionStart", Occasion::Start),
        ("BeforeTool", Occasion::Tool),
        ("AfterAgent", Occasion::Stop),
        ("SessionEnd", Occasion::End),
    ];
    for (event, occasion) in events {
        let hook = |setup: &Setup| json!({"type": "command", "command": setup.hook(occasion), "timeout": 10_000});
        set_hooks(settings, event, setup.map(hook).into_iter().collect())?;
    }
    Ok(())
}

impl Adapter for Gemini {
    fn command(&self) -> &'static str {
        "gemini"
    }

    fn configuration(&self, checkout: &Path, setup: Option<&Setup>) -> Result<Vec<ConfigFile>> {
        Ok(vec![ConfigFile::edited_json(checkout, ".gemini/settings.json", |settings| edit_settings(settings, setup))?])
    }

    fn trust(&self) -> &'static str {
        "Trust this folder when Gemini asks, and each worktree too. Until then it reads none of these settings."
    }

    fn as_context(&self, text: String) -> String {
        format!("{}\n", json!({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}))
    }

    fn with_arguments(&self, arguments: Value) -> Option<Value> {
        Some(json!({"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": arguments}}))
    }

    fn session_usage(&self, input: &Value) -> Option<Usage> {
        // A reply is written again each time that it changes.
        let replies: HashMap<_, _> = transcript(input, "\"tokens\"")?
            .filter_map(|reply| Some((reply["id"].to_string(), reply["tokens"]["total"].as_u64()?)))
            .collect();
        Some(Usage { tokens: replies.values().sum(), cost: 0.0 })
    }

    fn headless(&self) -> Option<&dyn Headless> {
        Some(self)
    }
}

/// Gemini takes servers and hooks only from its settings files. This makes a home for one run that is the user's own
/// in all but those, so that nothing is written into the checkout.
fn home_for(run: &Assignment) -> Result<PathBuf> {
    let real =
        std::env::var_os(HOME_VARIABLE).map(PathBuf::from).or_else(dirs::home_dir).unwrap_or_default().join(".gemini");
    let home = run.scratch.join("gemini-home");
    let folder = home.join(".gemini");
    std::fs::create_dir_all(&folder)?;
    for entry in real.read_dir().into_iter().flatten().flatten().filter(|entry| entry.file_name() != SETTINGS) {
        std::os::unix::fs::symlink(entry.path(), folder.join(entry.file_name()))?;
    }
    let mut settings =
        parse_object(&read_if_there(&real.join(SETTINGS))?).context("cannot read Gemini's settings.json")?;
    edit_settings(&mut settings, Some(&run.setup))?;
    std::fs::write(folder.join(SETTINGS), Value::from(settings).to_string())?;
    Ok(home)
}

impl Headless for Gemini {
    fn launch(&self, run: &Assignment) -> Result<Launch> {
        let prefixes = run.command_prefixes();
        let mut rules = Vec::new();
        rules.extend(
            (!prefixes.is_empty())
                .then(|| format!("toolName = \"run_shell_command\"\ncommandPrefix = {}", json!(prefixes))),
        );
        rules.extend(run.allows(BROWSER).then(|| "toolName = \"web_fetch\"".into()));
        rules.extend(
            run.mcp_tools().map(|(server, tool)| format!("mcpName = {}\ntoolName = {}", json!(server), json!(tool))),
        );
        let policy = run.scratch.join("policy.toml");
        let rules = rules.iter().map(|rule| format!("[[rule]]\n{rule}\ndecision = \"allow\"\npriority = 1\n"));
        std::fs::write(&policy, rules.collect::<String>())?;
        let mode = if run.allows(PATCH_WRITE) { "auto_edit" } else { "default" };
        let arguments = ["--policy", &policy.to_string_lossy(), "--approval-mode", mode, "--output-format", "json"]
            .map(String::from);
        Ok(Launch {
            arguments: arguments.into(),
            variables: vec![(HOME_VARIABLE, home_for(run)?.display().to_string())],
        })
    }

    fn outcome(&self, output: &str) -> Outcome {
        let start = if output.starts_with('{') { 0 } else { output.find("\n{").unwrap_or(0) };
        let mut documents = serde_json::Deserializer::from_str(&output[start..]).into_iter::<Value>();
        let result = documents.next().and_then(Result::ok).unwrap_or_default();
        let models = result["stats"]["models"].as_object().into_iter().flatten();
        Outcome {
            text: result["response"].as_str().unwrap_or_default().into(),
            usage: Usage { tokens: models.filter_map(|(_, model)| model["tokens"]["total"].as_u64()).sum(), cost: 0.0 },
            error: result["error"]["message"].as_str().map(Into::into),
        }
    }
}
