//! `taskledger connect`: gives a coding agent a token, and adds the ledger to its configuration for this project.

use super::client::{Client, Connection};
use super::profiles::{Profile, Profiles, Program};
use super::render;
use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};
use toml_edit::{Array, DocumentMut, Item, Table, value};

const SERVER: &str = "taskledger";

/// Connect a coding agent in this project to the ledger (admin)
#[derive(clap::Args)]
#[command(after_help = "Example:\n  taskledger connect claude-code --role frontend-agent")]
pub struct Connect {
    program: Program,
    /// The role that it speaks for. A program can have several: choose with TASKLEDGER_ROLE when you start it
    #[arg(long)]
    role: String,
    /// Make this the role that it has when TASKLEDGER_ROLE is not set
    #[arg(long)]
    default: bool,
    /// The person that it acts for, whose scope narrows its authority
    #[arg(long)]
    user: Option<String>,
    /// For Claude Code: wake an idle session when work arrives
    #[arg(long)]
    wake: bool,
}

impl Connect {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let admin = connection.admin_client()?;
        let project = project_root()?;
        // Worked out first, so that a file that cannot be merged leaves no token and no other file behind.
        let files = self.configuration(&project)?;
        let is_human = match admin.call::<Value>("role show", json!({"name": self.role})).await {
            // Making the token fails too, and names the roles that there are.
            Err(refusal) if refusal.code == crate::domain::refusal::Code::NotFound => false,
            role => role?["kind"] == "human",
        };
        anyhow::ensure!(
            !is_human,
            "`{}` is a human role, and an agent with it could settle its own escalations; name an agent role",
            self.role
        );
        let mut profiles = Profiles::load(&project, self.program).unwrap_or_default();
        if !self.still_works(profiles.roles.get(&self.role), connection).await {
            let label: String = format!("{} in {}", self.program, project.file_name().unwrap_or_default().display())
                .chars()
                .take(200)
                .collect();
            let issued: Value =
                admin.call("token create", json!({"role": self.role, "label": label, "user": self.user})).await?;
            profiles.roles.insert(
                self.role.clone(),
                Profile { url: connection.url.clone(), token: render::line(&issued["token"]) },
            );
        }
        if self.default || profiles.default_role.is_empty() {
            profiles.default_role = self.role.clone();
        }
        profiles.save(&project, self.program)?;
        let mut told = format!("Connected {} as {}. Its token is kept outside the project.\n", self.program, self.role);
        for (name, text) in files {
            let path = project.join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(&project))?;
            std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
            told += &format!("  updated {name}\n");
        }
        let choice =
            if profiles.default_role == self.role { String::new() } else { format!("TASKLEDGER_ROLE={} ", self.role) };
        let start = if self.program == Program::ClaudeCode { "claude".into() } else { self.program.to_string() };
        render::print(&format!("{told}Start it in this project with: {choice}{start}\n"))
    }

    async fn still_works(&self, profile: Option<&Profile>, connection: &Connection) -> bool {
        let Some(Ok(client)) = profile
            .filter(|profile| profile.url == connection.url)
            .map(|profile| Client::new(&profile.url, &profile.token, None))
        else {
            return false;
        };
        client.call::<Value>("me", json!({})).await.is_ok_and(|me| me["user"] == json!(self.user))
    }

    /// Each file's new text. None of it is secret, or says which role.
    fn configuration(&self, project: &Path) -> Result<Vec<(&'static str, String)>> {
        let command = own_command()?;
        let program = self.program.to_string();
        let add_server = |arguments: Value| {
            let server = json!({"type": "stdio", "command": command, "args": arguments});
            move |config: &mut Map<String, Value>| {
                let entry = section(section(config, "mcpServers")?, SERVER)?;
                entry.retain(|name, _| !matches!(name.as_str(), "url" | "headers"));
                entry.extend(server.as_object().cloned().unwrap_or_default());
                Ok(())
            }
        };
        Ok(match self.program {
            Program::ClaudeCode => vec![
                merge_json(project, ".mcp.json", add_server(json!(["mcp", "--for", program])))?,
                merge_json(project, ".claude/settings.local.json", |settings| self.add_hooks(settings, &command))?,
            ],
            // Cursor does not start its servers in the project's folder.
            Program::Cursor => vec![merge_json(
                project,
                ".cursor/mcp.json",
                add_server(json!(["mcp", "--for", program, "--project", "${workspaceFolder}"])),
            )?],
            Program::Codex => vec![codex(project, &command)?],
        })
    }

    fn add_hooks(&self, settings: &mut Map<String, Value>, command: &str) -> Result<()> {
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
        let wakes = self.wake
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
}

fn project_root() -> Result<PathBuf> {
    let here = std::env::current_dir()?.canonicalize()?;
    Ok(here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned())
}

/// The bare name if PATH leads to this binary, so that the configuration also works for teammates.
fn own_command() -> Result<String> {
    let own = std::env::current_exe()?.canonicalize()?;
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .find_map(|folder| folder.join(SERVER).canonicalize().ok());
    Ok(if on_path.as_ref() == Some(&own) { SERVER.into() } else { own.display().to_string() })
}

fn read_if_there(path: &Path) -> Result<String> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        text => Ok(text?.trim_start_matches('\u{feff}').into()),
    }
}

fn section<'a>(map: &'a mut Map<String, Value>, name: &str) -> Result<&'a mut Map<String, Value>> {
    map.entry(name).or_insert(json!({})).as_object_mut().with_context(|| format!("`{name}` is not an object"))
}

fn merge_json(
    project: &Path,
    name: &'static str,
    change: impl FnOnce(&mut Map<String, Value>) -> Result<()>,
) -> Result<(&'static str, String)> {
    let merging = || {
        let text = read_if_there(&project.join(name))?;
        let mut config = if text.trim().is_empty() { Map::new() } else { serde_json::from_str(&text)? };
        change(&mut config)?;
        anyhow::Ok((name, format!("{:#}\n", Value::from(config))))
    };
    merging().with_context(|| format!("cannot merge into {name}, so nothing was changed"))
}

fn codex(project: &Path, command: &str) -> Result<(&'static str, String)> {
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
        ["url", "bearer_token_env_var"].into_iter().for_each(|key| drop(server.remove(key)));
        server.insert("command", value(command));
        server.insert("args", value(Array::from_iter(["mcp", "--for", "codex"])));
        // Codex passes its servers only the variables that are named here.
        let variables =
            ["ROLE", "INSTANCE", "TASK", "TOKEN", "URL", "STATE_DIR"].map(|name| format!("TASKLEDGER_{name}"));
        server.insert(
            "env_vars",
            value(Array::from_iter(variables.iter().map(String::as_str).chain(["XDG_STATE_HOME"]))),
        );
        anyhow::Ok((NAME, config.to_string()))
    };
    merging().with_context(|| format!("cannot merge into {NAME}, so nothing was changed"))
}
