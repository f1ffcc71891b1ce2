//! `taskledger init` gives a project a team, from a built-in template.

use super::checkout::{Checkout, project_of};
use super::connect::on_path;
use super::programs::Program;
use crate::api::document::{self, MAX_BODY_BYTES, Syntax};
use crate::api::views::{Applied, Page, RoleView};
use crate::client::{Client, Connection, read_up_to, render};
use crate::domain::team::RoleKind;
use anyhow::{Context, Result};
use clap::ValueEnum;
use regex::{Captures, Regex};
use serde_json::json;
use std::path::Path;

const TEAM_FILE: &str = "taskledger.yaml";

/// Write this project's team file, apply it, and say how to connect its agents (admin)
#[derive(clap::Args)]
#[command(
    after_help = "It keeps a taskledger.yaml that is there, and applies it again.\n\nExample:\n  taskledger init"
)]
pub struct Init {
    /// The team to start from [default: coding]
    #[arg(long)]
    template: Option<Template>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Template {
    /// A reviewer and a coder
    Coding,
    /// Two coding agents that retest each other's fixes
    FrontendBackend,
    /// An orchestrator, three investigators and a fixer
    Orchestrator,
    /// Three tiers under a human director
    SupportDesk,
}

impl Template {
    fn text(self) -> &'static str {
        match self {
            Template::Coding => include_str!("../../examples/teams/coding.yaml"),
            Template::FrontendBackend => include_str!("../../examples/teams/frontend-backend.yaml"),
            Template::Orchestrator => include_str!("../../examples/teams/orchestrator.yaml"),
            Template::SupportDesk => include_str!("../../examples/teams/support-desk.yaml"),
        }
    }

    /// All projects share one set of role names. So if any of the template's is taken, each starts with the project's.
    fn filled_in(self, repository: &str, existing: &[RoleView]) -> Result<String> {
        let parsed = document::parse(self.text().as_bytes(), Syntax::Yaml)?;
        let roles: Vec<_> = parsed["roles"].as_object().into_iter().flat_map(|roles| roles.keys().cloned()).collect();
        let are_free = |prefix: &str| {
            !existing.iter().any(|taken| roles.iter().any(|role| taken.name.as_str() == format!("{prefix}{role}")))
        };
        let is_free = |project: &String| {
            are_free(&format!("{project}-")) && !existing.iter().any(|taken| taken.role.project().as_str() == project)
        };
        let name = slug(repository);
        let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
        let project = names.find(is_free).expect("there are endless names");
        let prefix = if are_free("") { String::new() } else { format!("{project}-") };
        let word = Regex::new(r"[\w-]+")?;
        let renamed =
            |word: &Captures| format!("{}{}", if roles.contains(&word[0].into()) { &prefix } else { "" }, &word[0]);
        let mut text = String::new();
        for line in self.text().lines() {
            let names_no_role =
                ["#", "kind:", "purpose:", "instructions:"].iter().any(|start| line.trim().starts_with(start));
            if line == "roles:" {
                text += &format!("project: {}\n", json!(project));
            }
            text += &if names_no_role { line.into() } else { word.replace_all(line, renamed) };
            text += "\n";
        }
        Ok(text.replace(r#"allowed_repositories: ["*"]"#, &format!("allowed_repositories: [{}]", json!(repository))))
    }
}

fn slug(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "project".into() } else { words.join("-").to_lowercase().chars().take(64).collect() }
}

impl Init {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let admin = connection.admin_client().context("start a ledger first, with `taskledger serve`")?;
        let checkout = Checkout::around(Path::new("."));
        // A worktree may not have the file yet, and is the same project.
        let folder = project_of(Path::new("."));
        let own = checkout.as_ref().map_or(&folder, |checkout| &checkout.root).join(TEAM_FILE);
        let path = Some(folder.join(TEAM_FILE)).filter(|main| main.exists() && !own.exists()).unwrap_or(own);
        let is_new = !path.exists();
        if is_new {
            let name =
                checkout.map_or_else(|| folder.file_name().unwrap_or_default().display().to_string(), |own| own.name());
            let text = self.template.unwrap_or(Template::Coding).filled_in(&name, &all_roles(&admin).await?)?;
            std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let applying = async {
            let bytes = read_up_to(&path.to_string_lossy(), MAX_BODY_BYTES as u64, document::too_large)?;
            let file = document::parse(&bytes, Syntax::Yaml)?;
            anyhow::ensure!(file.is_object(), "it must hold a map with `roles`");
            Ok(admin.call::<Applied>("role apply", file).await?)
        };
        let applied = applying.await.with_context(|| format!("{TEAM_FILE} was not applied"))?;
        if connection.json {
            return render::print_json(&json!(applied));
        }
        let mut outcome = match (is_new, applied.changes.len()) {
            (true, _) => format!("Wrote {TEAM_FILE}, and applied it. Commit it with the project.\n"),
            (false, 0) => format!("Kept {TEAM_FILE}. The ledger already has its team.\n"),
            (false, _) => {
                let settings = Vec::from_iter(applied.changes.iter().map(|change| change.setting.as_str()));
                format!("Kept {TEAM_FILE}, and applied it. Changed: {}.\n", settings.join(", "))
            }
        };
        if self.template.is_some() && !is_new {
            outcome += "--template is only for a new file, so it was not used.\n";
        }
        render::print(&(outcome + &next_steps(&applied.roles.items)))
    }
}

async fn all_roles(admin: &Client) -> Result<Vec<RoleView>> {
    let mut roles = Vec::new();
    let mut cursor = None;
    loop {
        let page: Page<RoleView> = admin.call("role list", json!({"limit": 500, "cursor": cursor})).await?;
        roles.extend(page.items);
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(roles);
        }
    }
}

/// The programs and the roles are paired off in turn, until each has had one.
fn next_steps(roles: &[RoleView]) -> String {
    let named =
        |kind| Vec::from_iter(roles.iter().filter(|view| view.role.kind == kind).map(|view| view.name.as_str()));
    let agents = named(RoleKind::Agent);
    let is_installed = |program: &&Program| on_path(program.adapter().command()).is_some();
    let programs: Vec<_> = Program::value_variants().iter().filter(is_installed).collect();
    let project = roles.first().map_or("", |view| view.role.project().as_str());
    let mut text = format!("The project is `{project}`, and its agents are: {}.\n\n", agents.join(", "));
    if programs.is_empty() {
        let known = Vec::from_iter(Program::value_variants().iter().map(Program::to_string)).join(", ");
        text += &format!("Found no agent program on PATH. Once you have one of {known}, run this again.\n");
    } else {
        text += "Connect the agent programs that are installed here:\n";
        for (program, role) in programs.iter().cycle().zip(agents.iter().cycle()).take(programs.len().max(agents.len()))
        {
            text += &format!("  taskledger connect {program} --role {role}\n");
        }
    }
    text += "\nOr make a token for a script, a program of your own, or CI:\n";
    for role in agents.iter().take(1).chain(&named(RoleKind::Ci)) {
        text += &format!("  taskledger token create {role}\n");
    }
    text + "\nWatch them, and step in, with `taskledger board`.\n"
}
