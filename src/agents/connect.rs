//! `taskledger connect` gives a coding agent a token, and adds the ledger to its configuration for this project.
//! `disconnect` undoes that.

use super::checkout::{Checkout, project_of};
use super::config_files::ConfigFile;
use super::profiles::{Profile, Profiles};
use super::programs::{Program, Setup};
use super::runner::worktrees_folder;
use super::worktree_hook;
use crate::api::views::{Me, RoleView};
use crate::client::{Client, Connection, render};
use crate::domain::refusal::Code;
use crate::domain::scope::lists;
use crate::domain::team::{Role, RoleKind};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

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

/// Take the ledger out of a coding agent's configuration for this project, and revoke its tokens (admin)
#[derive(clap::Args)]
#[command(after_help = "Example:\n  taskledger disconnect claude-code")]
pub struct Disconnect {
    /// [default: every connected program]
    program: Option<Program>,
    /// Only this one of its roles
    #[arg(long)]
    role: Option<String>,
}

/// The project around the working folder.
pub(super) struct Project {
    pub folder: PathBuf,
    checkout: Option<Checkout>,
    /// Where programs may be started. The runner configures its own worktrees for each run.
    pub worktrees: Vec<PathBuf>,
}

impl Project {
    pub fn here() -> Project {
        let folder = project_of(Path::new("."));
        let checkout = Checkout::around(Path::new("."));
        let mut worktrees = checkout.as_ref().map_or(vec![folder.clone()], Checkout::worktrees);
        worktrees.retain(|top| !top.starts_with(worktrees_folder(&folder)));
        Project { folder, checkout, worktrees }
    }

    /// The files that would change, each with its worktree.
    pub fn changes(&self, program: Program, setup: Option<&Setup>) -> Result<Vec<(&Path, ConfigFile)>> {
        let mut changes = Vec::new();
        for top in &self.worktrees {
            let files = program.adapter().configuration(top, setup)?;
            changes.extend(files.into_iter().filter(ConfigFile::is_changed).map(|file| (top.as_path(), file)));
        }
        Ok(changes)
    }

    /// Gives a line for each file.
    fn save(&self, changes: Vec<(&Path, ConfigFile)>) -> Result<String> {
        let mut told = String::new();
        for (top, file) in changes {
            file.save(top)?;
            let is_gone = file.text.trim().is_empty();
            if let Some(checkout) = self.checkout.as_ref().filter(|_| is_gone || file.old_text.is_empty()) {
                worktree_hook::set_excluded(checkout, file.name, !is_gone)?;
            }
            let path = top.join(file.name);
            let shown = path.strip_prefix(&self.folder).unwrap_or(&path).display();
            told += &format!("  {} {shown}\n", if is_gone { "removed" } else { "updated" });
        }
        Ok(told)
    }
}

impl Connect {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let admin = connection.admin_client()?;
        let project = Project::here();
        let mut profiles = Profiles::load(&project.folder, self.program).unwrap_or_default();
        profiles.wakes |= self.wake;
        let setup = setup_for(self.program, profiles.wakes)?;
        // Worked out first, so that a file that cannot be merged leaves no token and no other file behind.
        let changes = project.changes(self.program, Some(&setup))?;
        let role = match admin.call::<RoleView>("role show", json!({"name": self.role})).await {
            // Making the token fails too, and names the roles that there are.
            Err(refusal) if refusal.code == Code::NotFound => Role::default(),
            view => view?.role,
        };
        ensure!(
            role.kind != RoleKind::Human,
            "`{}` is a human role, and an agent with it could settle its own escalations; name an agent role",
            self.role
        );
        let mut replaced = None;
        if !self.still_works(profiles.roles.get(&self.role), connection).await {
            let label = format!("{} in {}", self.program, project.folder.file_name().unwrap_or_default().display());
            let label: String = label.chars().take(200).collect();
            let issued: Value =
                admin.call("token create", json!({"role": self.role, "label": label, "user": self.user})).await?;
            let profile = Profile { url: connection.url.clone(), token: render::line(&issued["token"]) };
            replaced = profiles.roles.insert(self.role.clone(), profile);
        }
        if self.default || profiles.default_role.is_empty() {
            profiles.default_role = self.role.clone();
        }
        profiles.save(&project.folder, self.program)?;
        let mut told = format!("Connected {} as {}. Its token is kept outside the project.\n", self.program, self.role);
        told += &project.save(changes)?;
        if let Some(old) = replaced
            && let Err(error) = old.revoke(connection).await
        {
            told += &format!("  Warning: its earlier token was not revoked: {error:#}\n");
        }
        if let Some(checkout) = &project.checkout {
            let names = checkout.names();
            let listed = role.scope.allowed_repositories.unwrap_or_default();
            if !listed.is_empty() && !names.iter().any(|name| lists(&listed, name)) {
                told += &format!(
                    "  Warning: {} may work only in {}, and this is {}. `taskledger init` names this project's roles\n",
                    self.role,
                    listed.join(", "),
                    names[0]
                );
            }
            told += match worktree_hook::install(checkout, &setup.command)? {
                true => "  git's post-checkout hook connects each new worktree\n",
                false => "  git's hooks are your own, so run `taskledger hook worktree` in each new worktree\n",
            };
        }
        let adapter = self.program.adapter();
        let choice =
            if profiles.default_role == self.role { String::new() } else { format!("TASKLEDGER_ROLE={} ", self.role) };
        render::print(&format!(
            "{told}Allowed without asking: the ledger's own MCP tools, and nothing else.\n\
             A hook checks each tool call against the authority of the task that the session holds.\n\
             {}\nStart it in this project with: {choice}{}\nThen `taskledger doctor` checks that it all works.\n",
            adapter.trust(),
            adapter.command()
        ))
    }

    async fn still_works(&self, profile: Option<&Profile>, connection: &Connection) -> bool {
        let Some(profile) = profile.filter(|profile| profile.url == connection.url) else { return false };
        profile.me().await.is_ok_and(|me| me.user == self.user)
    }
}

impl Profile {
    pub(super) async fn me(&self) -> crate::domain::refusal::Result<Me> {
        let client = Client::new(&self.url, &self.token, None)?;
        client.giving_up_after(std::time::Duration::from_secs(5)).call("me", json!({})).await
    }

    async fn revoke(&self, connection: &Connection) -> Result<()> {
        let me = match self.me().await {
            Err(refusal) if refusal.code == Code::Unauthenticated => return Ok(()),
            me => me?,
        };
        // The admin's token goes only to the ledger that the user has named.
        ensure!(self.url == connection.url, "it is for {}, and TASKLEDGER_URL is not", self.url);
        Ok(connection.admin_client()?.call("token revoke", json!({"id": me.token_id})).await?)
    }
}

impl Disconnect {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let project = Project::here();
        let mut told = String::new();
        for &program in
            Program::value_variants().iter().filter(|program| self.program.is_none_or(|only| only == **program))
        {
            let stored = Profiles::load(&project.folder, program);
            if stored.is_some() || self.program.is_some() {
                told += &self.disconnect(program, stored, &project, connection).await?;
            }
        }
        let is_connected = |program: &Program| Profiles::load(&project.folder, *program).is_some();
        if let Some(checkout) =
            project.checkout.as_ref().filter(|_| !Program::value_variants().iter().any(is_connected))
        {
            worktree_hook::remove(checkout)?;
        }
        render::print(if told.is_empty() { "Nothing was connected here.\n" } else { &told })
    }

    async fn disconnect(
        &self,
        program: Program,
        stored: Option<Profiles>,
        project: &Project,
        connection: &Connection,
    ) -> Result<String> {
        let changes = project.changes(program, None)?;
        let was_stored = stored.is_some();
        let mut profiles = stored.unwrap_or_default();
        let mut told = String::new();
        for (role, profile) in profiles
            .roles
            .extract_if(.., |role, _| self.role.as_ref().is_none_or(|only| only == role))
            .collect::<Vec<_>>()
        {
            told += &match profile.revoke(connection).await {
                Ok(()) => format!("Disconnected {program} as {role}, and revoked its token.\n"),
                Err(error) => format!(
                    "Disconnected {program} as {role}. Its token is deleted here, but not revoked: {error:#}\n  Find it with `taskledger token list`, and `token revoke` it.\n"
                ),
            };
        }
        match profiles.roles.keys().next() {
            Some(first) if !profiles.roles.contains_key(&profiles.default_role) => {
                profiles.default_role = first.clone()
            }
            Some(_) => {}
            None => {
                told += &project.save(changes)?;
                if was_stored {
                    Profiles::remove(&project.folder, program)?;
                }
                return Ok(told);
            }
        }
        profiles.save(&project.folder, program)?;
        Ok(told)
    }
}

/// The command is the bare name if PATH leads to this binary, so that the configuration also works for teammates.
pub(super) fn setup_for(program: Program, wakes: bool) -> Result<Setup> {
    let own = std::env::current_exe()?.canonicalize()?;
    let command = if on_path(BINARY).and_then(|found| found.canonicalize().ok()) == Some(own.clone()) {
        BINARY.into()
    } else {
        own.display().to_string()
    };
    Ok(Setup { program, command, wakes })
}

pub(super) fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}
