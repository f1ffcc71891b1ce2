//! `taskledger work`: runs any command-line agent as a link in a chain.

mod answer;
mod attempt;
mod process;
mod progress;
mod run;
pub mod sandbox;
mod search;
mod worktree;

pub(super) use worktree::worktrees_folder;

use super::checkout::Checkout;
use super::connect::on_path;
use super::programs::Program;
use crate::api::views::Me;
use crate::client::exit::{Exit, stop_signal};
use crate::client::{Client, Connection, paths, render};
use crate::domain::fit::Fit;
use anstream::eprintln;
use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use run::Turn;
use serde_json::json;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use worktree::Repository;

const AFTER_HELP: &str = r#"The command gets the task's context pack on standard input, and TASKLEDGER_TASK in its environment.
It ends by printing its answer, such as:
  {"command": "submit-result", "artifacts": [{"type": "commit", "ref": "backend@4d7e9b1"}]}

Example:
  taskledger work --agent codex --worktree
  taskledger work -- ./my-agent.sh"#;
/// For ending the agent, and telling the ledger what it did.
const STOPPING_LIMIT: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1800);

/// Claim tasks, and run an agent on each
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Work {
    /// Run this program, with the ledger's tools, its hook, and permissions made from each task's authority
    #[arg(long, value_name = "PROGRAM")]
    agent: Option<Program>,
    /// Stop after one task, or at once if there is none
    #[arg(long)]
    once: bool,
    /// With --once: how many seconds to wait for a task
    #[arg(long, default_value_t = 0, requires = "once")]
    wait: u32,
    /// Run the command in a git worktree of the task's own, on the branch taskledger/<task>
    #[arg(long)]
    worktree: bool,
    /// A shell command that prepares each new worktree
    #[arg(long, value_name = "COMMAND", requires = "worktree")]
    setup: Option<String>,
    /// Take only tasks for this repository [default: with --agent or --worktree, the one that you are in]
    #[arg(long, value_name = "NAME")]
    repository: Vec<String>,
    /// Take only tasks with this label
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// The first pause after the command says "try later". Each further one is twice as long, up to 30 minutes
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    pause: u32,
    /// Let the command read the ledger's secrets and write to other checkouts
    #[arg(long)]
    no_sandbox: bool,
    /// Also run it for the questions and retests that wait on your role
    #[arg(long)]
    review: bool,
    /// Stop the command and release the task after this many seconds
    #[arg(long, default_value_t = 3600, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The context pack's budget
    #[arg(long, default_value_t = 4000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_tokens: u32,
    /// The agent and its arguments or, with --agent, more arguments for that program
    #[arg(required_unless_present = "agent", last = true)]
    command: Vec<String>,
}

struct Runner {
    work: Work,
    client: Client,
    me: Me,
    fit: Fit,
    repository: Option<Repository>,
    own_binary: PathBuf,
    stop: CancellationToken,
}

impl Work {
    fn program(&self) -> &str {
        self.agent.map_or_else(|| self.command[0].as_str(), |program| program.adapter().command())
    }

    /// What would fail for every task fails here, before any is claimed.
    fn check(&self, own_binary: &Path) -> Result<()> {
        let program = self.program();
        ensure!(
            self.agent.is_none_or(|agent| agent.adapter().headless().is_some()),
            "the runner cannot start {program}"
        );
        let file = if program.contains('/') {
            Some(program.into()).filter(|file: &PathBuf| file.is_file())
        } else {
            on_path(program)
        };
        let file = file.with_context(|| format!("there is no program `{program}`"))?;
        nix::unistd::access(&file, nix::unistd::AccessFlags::X_OK)
            .with_context(|| format!("`{program}` does not start"))?;
        if self.no_sandbox { Ok(()) } else { sandbox::check_available(own_binary) }
    }

    fn fit(&self) -> Result<Fit> {
        let is_for_here = self.repository.is_empty() && (self.worktree || self.agent.is_some());
        let here = Checkout::around(Path::new(".")).filter(|_| is_for_here);
        let repository = here.map_or(self.repository.clone(), |checkout| checkout.names());
        let fit = Fit { repository, label: self.label.clone() };
        fit.check()?;
        Ok(fit)
    }

    pub async fn run(self, connection: &Connection) -> Result<()> {
        let mut client = connection.client()?;
        let own_binary = std::env::current_exe()?;
        self.check(&own_binary)?;
        let fit = self.fit()?;
        let slot = client.instance.is_none().then(|| take_slot(&client, &fit)).transpose()?;
        client.instance = client.instance.take().or(slot.as_ref().map(|(name, _)| name.clone()));
        let repository = self.worktree.then(Repository::here).transpose()?;
        let me: Me = client.call("me", json!({})).await?;
        let stop = CancellationToken::new();
        let signal = stop_signal()?;
        let stopping = stop.clone();
        tokio::spawn(async move {
            signal.await;
            stopping.cancel();
        });
        eprintln!("Working as {} ({}).", me.role, client.instance.as_deref().unwrap_or_default());
        let runner = Runner { work: self, client, me, fit, repository, own_binary, stop };
        tokio::select! {
            outcome = runner.run() => outcome,
            () = runner.stop.cancelled().then(|()| sleep(STOPPING_LIMIT)) => {
                bail!("the ledger does not answer, so the task stays held until its lease lapses")
            }
        }
    }
}

impl Runner {
    async fn run(&self) -> Result<()> {
        let mut search = search::Search::default();
        let mut failures = 0;
        let mut pauses = 0;
        while let Some(found) = self.stop.run_until_cancelled(search.next(self)).await {
            let Some(task) = found? else {
                eprintln!("Nothing to claim.");
                break;
            };
            let id = &task.task_id;
            let turn = self.take(&task).await;
            match turn
                .unwrap_or_else(|error| Turn::Unanswered(format!("The runner could not run its command: {error:#}")))
            {
                Turn::Done if self.work.once => break,
                Turn::Done => {
                    search.given_up.remove(id);
                    failures = 0;
                    pauses = 0;
                }
                Turn::Later(cause) => {
                    eprintln!(
                        "{id}: the command must try later, and the task stays held. {}",
                        render::line(&cause.into())
                    );
                    ensure!(!self.work.once, Exit(attempt::TRY_LATER));
                    let pause =
                        (Duration::from_secs(self.work.pause.into()) * (1 << pauses.min(16))).min(LONGEST_PAUSE);
                    pauses += 1;
                    eprintln!("Pausing for {} s.", pause.as_secs());
                    let _ = self.stop.run_until_cancelled(tokio::time::timeout(pause, self.keep_lease::<()>(id))).await;
                    if self.stop.is_cancelled() {
                        self.release(id, "The runner was stopped while its command had to wait.").await?;
                    }
                }
                Turn::Unanswered(fault) => {
                    eprintln!("{id}: {}", render::line(&fault.as_str().into()));
                    let version = self.release(id, &fault).await.unwrap_or_else(|error| {
                        eprintln!("{id}: {}", render::error(&error));
                        task.version
                    });
                    ensure!(!self.work.once, Exit(1));
                    search.given_up.insert(id.clone(), version);
                    failures += 1;
                    // Gives a healthier runner the chance to claim what this one has just released.
                    self.stop.run_until_cancelled(sleep(Duration::from_secs(1 << failures.min(6)))).await;
                }
            }
        }
        Ok(())
    }
}

/// An instance name that no other live runner on this machine has, and that a restarted runner gets again. It is then
/// still the holder of what it held, and a failed retest comes back to it.
fn take_slot(client: &Client, fit: &Fit) -> Result<(String, File)> {
    // A runner for another repository must not be taken for this one.
    let kind = [std::slice::from_ref(&client.token), &fit.repository, &fit.label].concat().join("\0");
    let folder = paths::state_folder().join("runners").join(paths::short_digest(kind));
    crate::embedded::make_private_folder(&folder)?;
    for number in 1.. {
        let mut file = File::options().create(true).read(true).append(true).open(folder.join(format!("{number}")))?;
        if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
            continue;
        }
        let mut name = String::new();
        if file.read_to_string(&mut name)? == 0 {
            name = format!("work-{:08x}", rand::random::<u32>());
            file.write_all(name.as_bytes())?;
        }
        return Ok((name, file));
    }
    unreachable!("some slot is free")
}
