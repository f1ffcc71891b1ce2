//! `taskledger connect`: gives a coding agent a token, and adds the ledger to its configuration for this project.

use super::profiles::{Profile, Profiles};
use super::programs::{Program, Setup};
use crate::client::{Client, Connection, render};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::path::PathBuf;

const BINARY: &str = "taskledger";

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
        let files =
            self.program.configuration(&Setup { project: &project, command: own_command()?, wakes: self.wake })?;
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
        let start = self.program.command();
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
}

fn project_root() -> Result<PathBuf> {
    let here = std::env::current_dir()?.canonicalize()?;
    Ok(here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned())
}

/// The bare name if PATH leads to this binary, so that the configuration also works for teammates.
fn own_command() -> Result<String> {
    let own = std::env::current_exe()?.canonicalize()?;
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .find_map(|folder| folder.join(BINARY).canonicalize().ok());
    Ok(if on_path.as_ref() == Some(&own) { BINARY.into() } else { own.display().to_string() })
}
