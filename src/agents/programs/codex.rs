//! Codex.

use super::claude_code::hook;
use super::{Adapter, Assignment, Headless, Launch, Outcome, Setup, json_lines, sum_of, transcript};
use crate::agents::config_files::{ConfigFile, SERVER, set_hooks};
use crate::agents::guard::meanings::{BROWSER, GIT_PUSH, PATCH_WRITE, TEST_RUN};
use crate::agents::hook::Occasion;
use crate::client::git::git;
use crate::domain::task::Usage;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table};

const TOKEN_COUNTS: [&str; 2] = ["input_tokens", "output_tokens"];

pub struct Codex;

fn server(setup: &Setup) -> [(&'static str, toml_edit::Value); 4] {
    // Codex passes its servers only the variables that are named here.
    let variables = ["ROLE", "INSTANCE", "TASK", "TOKEN", "URL", "STATE_DIR"].map(|name| format!("TASKLEDGER_{name}"));
    [
        ("command", setup.command.as_str().into()),
        ("args", Array::from_iter(setup.server_arguments()).into()),
        (
            "env_vars",
            Array::from_iter(variables.iter().map(String::as_str).chain(["XDG_STATE_HOME", "TRACEPARENT"])).into(),
        ),
        ("default_tools_approval_mode", "approve".into()),
    ]
}

fn edit_config(text: &str, setup: Option<&Setup>) -> Result<String> {
    let mut config: DocumentMut = text.parse()?;
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let servers = config.entry("mcp_servers").or_insert(Item::Table(implicit));
    let servers = servers.as_table_like_mut().context("`mcp_servers` is not a table")?;
    let Some(setup) = setup else {
        servers.remove(SERVER);
        return Ok(config.to_string());
    };
    let entry = servers.entry(SERVER).or_insert(toml_edit::table());
    let entry = entry.as_table_like_mut().context("`mcp_servers.taskledger` is not a table")?;
    entry.remove("url");
    entry.remove("bearer_token_env_var");
    for (name, value) in server(setup) {
        entry.insert(name, Item::Value(value));
    }
    Ok(config.to_string())
}

impl Adapter for Codex {
    fn command(&self) -> &'static str {
        "codex"
    }

    fn configuration(&self, checkout: &Path, setup: Option<&Setup>) -> Result<Vec<ConfigFile>> {
        let hooks = ConfigFile::edited_json(checkout, ".codex/hooks.json", |config| {
            for (event, occasion) in
                [("SessionStart", Occasion::Start), ("PreToolUse", Occasion::Tool), ("Stop", Occasion::Stop)]
            {
                set_hooks(config, event, setup.iter().map(|setup| hook(setup, occasion)).collect())?;
            }
            Ok(())
        })?;
        Ok(vec![ConfigFile::edited(checkout, ".codex/config.toml", |text| edit_config(text, setup))?, hooks])
    }

    fn trust(&self) -> &'static str {
        "Trust this project when Codex asks, then trust its three taskledger hooks with /hooks. Until then Codex skips them silently, and nothing is enforced."
    }

    fn session_usage(&self, input: &Value) -> Option<Usage> {
        let last = transcript(input, "total_token_usage")?.last()?;
        Some(Usage { tokens: sum_of(&last["payload"]["info"]["total_token_usage"], &TOKEN_COUNTS), cost: 0.0 })
    }

    fn headless(&self) -> Option<&dyn Headless> {
        Some(self)
    }
}

/// Codex runs a hook only under the hash that it was trusted with, also one given on its command line. This asks it for
/// the hash of the runner's own. Nothing is saved, and the project's hooks stay as trusted as they were.
fn trust_in(hook_setting: &str, folder: &Path) -> Result<String> {
    let mut server = Command::new("codex");
    server.args(["-c", hook_setting, "app-server"]).current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = server.stderr(Stdio::null()).spawn()?;
    let (mut input, output) = server.stdin.take().zip(server.stdout.take()).expect("both were piped");
    let client = json!({"name": SERVER, "version": env!("CARGO_PKG_VERSION")});
    writeln!(input, "{}", json!({"id": 1, "method": "initialize", "params": {"clientInfo": client}}))?;
    writeln!(input, "{}", json!({"method": "initialized"}))?;
    writeln!(input, "{}", json!({"id": 2, "method": "hooks/list", "params": {"cwds": [folder]}}))?;
    let (sender, answer) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut replies = BufReader::new(output)
            .lines()
            .map_while(Result::ok)
            .filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        sender.send(replies.find(|reply| reply["id"] == 2))
    });
    let reply = answer.recv_timeout(std::time::Duration::from_secs(30)).ok().flatten();
    drop(input);
    if reply.is_none() {
        let _ = server.kill();
    }
    server.wait()?;
    let reply = reply.unwrap_or_default();
    let mut hooks = reply["result"]["data"][0]["hooks"].as_array().into_iter().flatten();
    let own = hooks
        .find(|hook| hook["source"] == "sessionFlags")
        .context("Codex does not list the runner's hook, so authority would go unchecked")?;
    Ok(format!("hooks.state={{{}={{trusted_hash={}}}}}", own["key"], own["currentHash"]))
}

/// Beyond the folder that it works in.
fn writable_folders(run: &Assignment) -> Vec<PathBuf> {
    let Some(checkout) = &run.checkout else { return vec![] };
    let mut folders = Vec::new();
    if run.allows(PATCH_WRITE) || run.allows(GIT_PUSH) {
        folders.extend([checkout.common_folder.clone(), checkout.git_folder.clone()]);
    }
    if run.allows(GIT_PUSH) {
        let remotes = git(&checkout.root, &["config", "--get-regexp", r"^remote\..*\.(push)?url$"]).unwrap_or_default();
        let urls =
            remotes.lines().filter_map(|line| line.split_once(' ')).map(|(_, url)| url.trim_start_matches("file://"));
        folders.extend(urls.map(|url| checkout.main().join(url)).filter(|path| path.is_dir()));
    }
    folders
}

impl Headless for Codex {
    fn launch(&self, run: &Assignment) -> Result<Launch> {
        let needs_network =
            run.allows(GIT_PUSH) || run.allows(BROWSER) || run.team_tools().any(|tool| !tool.commands.is_empty());
        let writes = run.allows(PATCH_WRITE) || run.allows(TEST_RUN) || needs_network;
        let command = json!(run.setup.hook(Occasion::Tool));
        let hook = format!(
            r#"hooks.PreToolUse=[{{hooks=[{{type="command",command={command},timeout=10,onFailure="block"}}]}}]"#
        );
        let mut settings = vec![
            format!("mcp_servers.{SERVER}={}", InlineTable::from_iter(server(&run.setup))),
            trust_in(&hook, run.folder)?,
            hook,
        ];
        settings.extend(needs_network.then(|| "sandbox_workspace_write.network_access=true".into()));
        let mut arguments = ["exec", "--json", "--sandbox", if writes { "workspace-write" } else { "read-only" }]
            .map(String::from)
            .to_vec();
        arguments.extend(settings.into_iter().flat_map(|setting| ["-c".into(), setting]));
        arguments
            .extend(writable_folders(run).iter().flat_map(|folder| ["--add-dir".into(), folder.display().to_string()]));
        Ok(Launch { arguments, ..Launch::default() })
    }

    fn outcome(&self, output: &str) -> Outcome {
        let mut outcome = Outcome::default();
        for event in json_lines(output) {
            match event["type"].as_str() {
                Some("item.completed") if event["item"]["type"] == "agent_message" => {
                    outcome.text += &format!("{}\n", event["item"]["text"].as_str().unwrap_or_default());
                }
                Some("turn.completed") => outcome.usage.tokens += sum_of(&event["usage"], &TOKEN_COUNTS),
                Some("turn.failed") => outcome.error = event["error"]["message"].as_str().map(Into::into),
                _ => {}
            }
        }
        outcome
    }
}
