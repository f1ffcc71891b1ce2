//! `taskledger doctor`: checks what `connect` set up, and says how to mend what is wrong.

use super::connect::{Project, on_path, setup_for};
use super::profiles::{Profile, Profiles, hook_mark};
use super::programs::Program;
use crate::client::exit::Exit;
use crate::client::{Client, Connection, render};
use crate::domain::refusal::Code;
use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};

/// Check this project's connected agents: the ledger, their tokens, their files and their hooks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  taskledger doctor")]
pub struct Doctor {}

#[derive(Default)]
struct Findings {
    text: String,
    has_fault: bool,
}

impl Findings {
    fn fine(&mut self, what: &str) {
        self.text += &format!("  ok     {what}\n");
    }

    fn note(&mut self, what: &str, remedy: &str) {
        self.text += &format!("  note   {what}\n         {remedy}\n");
    }

    fn fault(&mut self, what: &str, remedy: &str) {
        self.has_fault = true;
        self.text += &format!("  FAULT  {what}\n         {remedy}\n");
    }
}

impl Doctor {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let project = Project::here();
        let mut findings = Findings::default();
        for &program in Program::value_variants() {
            let Some(profiles) = Profiles::load(&project.folder, program) else { continue };
            findings.text += &format!("{program}\n");
            for (role, profile) in &profiles.roles {
                check_token(&mut findings, program, role, profile).await;
            }
            check_files(&mut findings, &project, program, &profiles)?;
            check_hooks(&mut findings, &project, program);
        }
        if findings.text.is_empty() {
            let client = Client::new(&connection.url, "none", None)?.giving_up_after(std::time::Duration::from_secs(5));
            match client.call::<Value>("me", json!({})).await {
                Err(refusal) if refusal.code == Code::Unavailable => {
                    findings.fault("the ledger does not answer", &refusal.detail)
                }
                _ => findings.fine(&format!("the ledger answers at {}", connection.url)),
            }
            let what = format!("no program is connected in {}", project.folder.display());
            findings.fault(&what, "Run `taskledger connect PROGRAM --role ROLE` there.");
        }
        render::print(&findings.text)?;
        if findings.has_fault { Err(Exit(1).into()) } else { Ok(()) }
    }
}

async fn check_token(findings: &mut Findings, program: Program, role: &str, profile: &Profile) {
    match profile.me().await {
        Ok(me) => {
            findings.fine(&format!("the ledger answers at {}, and takes the token of `{role}`", profile.url));
            if me.scope.allowed_tools.is_none_or(|tools| tools.is_empty()) {
                let what = format!("`{role}` may use no tool while it holds a task");
                findings.note(&what, "Give the role a `scope` and a `default_authority` in the team file.");
            }
        }
        Err(refusal) if refusal.code == Code::Unauthenticated => findings.fault(
            &format!("the token of `{role}` is revoked, expired or another ledger's"),
            &format!("Run `taskledger connect {program} --role {role}` for a new one."),
        ),
        Err(refusal) => findings.fault("the ledger does not answer", &refusal.detail),
    }
}

fn check_files(findings: &mut Findings, project: &Project, program: Program, profiles: &Profiles) -> Result<()> {
    let reconnect = format!("`taskledger connect {program} --role {}`", profiles.default_role);
    match project.changes(program, Some(&setup_for(program, profiles.wakes)?)) {
        Ok(changes) if changes.is_empty() => findings.fine("its files have the server and the hooks"),
        Ok(changes) => {
            for (top, file) in changes {
                let what = format!("{} lacks the ledger's entries, or has old ones", top.join(file.name).display());
                findings.fault(&what, &format!("Run {reconnect}."));
            }
        }
        Err(error) => findings.fault(&format!("{error:#}"), &format!("Mend the file, then run {reconnect}.")),
    }
    let command = program.adapter().command();
    if on_path(command).is_none() {
        findings.note(&format!("`{command}` is not on PATH"), "Install it, unless you start it another way.");
    }
    Ok(())
}

fn check_hooks(findings: &mut Findings, project: &Project, program: Program) {
    let adapter = program.adapter();
    match hook_mark(&project.folder, program).metadata().and_then(|mark| mark.modified()) {
        Ok(at) => {
            let at = chrono::DateTime::<chrono::Local>::from(at).format("%Y-%m-%d %H:%M");
            findings.fine(&format!("its hook last checked a tool call at {at}"));
        }
        Err(_) => findings.fault(
            "its hooks have never run, so nothing is known to be enforced",
            &format!("Start `{}` here, and have it use any tool. {}", adapter.command(), adapter.trust()),
        ),
    }
}
