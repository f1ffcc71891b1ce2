//! `taskledger work`: runs any command-line agent as a link in a chain.

mod process;
mod run;
mod worktree;

use crate::api::views::{Me, Page};
use crate::client::exit::{Exit, stop_signal};
use crate::client::{Client, Connection, paths};
use crate::domain::command::Verb;
use crate::domain::names::TaskId;
use crate::domain::summary::Summary;
use crate::domain::task::State;
use anstream::eprintln;
use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

const AFTER_HELP: &str = r#"The command gets the task's context pack on standard input, and TASKLEDGER_TASK in its environment.
The last line that it prints is its answer, such as:
  {"command": "submit-result", "artifacts": [{"type": "commit", "ref": "backend@4d7e9b1"}]}

Example:
  taskledger work --worktree -- claude -p"#;

/// Claim tasks, and run a command on each
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Work {
    /// Stop after one task, or at once if there is none
    #[arg(long)]
    once: bool,
    /// With --once: how many seconds to wait for a task
    #[arg(long, default_value_t = 0, requires = "once")]
    wait: u32,
    /// Run the command in a git worktree of the task's own, on the branch taskledger/<task>
    #[arg(long)]
    worktree: bool,
    /// Also run it for the questions and retests that wait on your role
    #[arg(long)]
    review: bool,
    /// Stop the command and release the task after this many seconds
    #[arg(long, default_value_t = 3600, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The context pack's budget
    #[arg(long, default_value_t = 4000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_tokens: u32,
    /// The agent, and its arguments
    #[arg(required = true, last = true)]
    command: Vec<String>,
}

impl Work {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let mut client = connection.client()?;
        let slot = client.instance.is_none().then(|| take_slot(&client)).transpose()?;
        client.instance = client.instance.take().or(slot.as_ref().map(|(name, _)| name.clone()));
        let program = &self.command[0];
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut folders = std::env::split_paths(&path).chain(program.contains('/').then(|| ".".into()));
        anyhow::ensure!(folders.any(|folder| folder.join(program).is_file()), "there is no program `{program}`");
        let repository = self.worktree.then(worktree::Repository::here).transpose()?;
        let (me, stop): (Me, _) = (client.call("me", json!({})).await?, CancellationToken::new());
        let signal = stop_signal()?;
        let stopping = stop.clone();
        tokio::spawn(async move {
            signal.await;
            stopping.cancel();
        });
        eprintln!("Working as {} ({}).", me.role, client.instance.as_deref().unwrap_or_default());

        // By task, the version at which the command had no usable answer. It is not run again until the task moves.
        let mut given_up = HashMap::new();
        let mut failures = 0;
        while let Some(found) = stop.run_until_cancelled(self.find_work(&client, &given_up)).await {
            let Some(task) = found? else {
                eprintln!("Nothing to claim.");
                break;
            };
            let run = run::Run { work: &self, client: &client, me: &me, repository: repository.as_ref(), stop: &stop };
            let failure = run.take(&task).await?;
            failures = if failure.is_some() { failures + 1 } else { 0 };
            match failure {
                Some(failure) if self.once || failure.is_fatal => return Err(Exit(1).into()),
                None if self.once => break,
                Some(failure) => {
                    given_up.insert(task.task_id, failure.version);
                    // Gives a healthier runner the chance to claim what this one has just released.
                    stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1 << failures.min(6)))).await;
                }
                None => {
                    given_up.remove(&task.task_id);
                }
            }
        }
        Ok(())
    }

    /// What has come back to this runner, then what can be claimed. `None` if `--once` has waited long enough.
    async fn find_work(&self, client: &Client, given_up: &HashMap<TaskId, u32>) -> Result<Option<Summary>> {
        let started = Instant::now();
        loop {
            // Taken before looking, so that whatever arrives meanwhile ends the wait.
            let from_now: Page<Summary> = client.call_patiently("inbox", json!({"after": "now"})).await?;
            let inbox: Page<Summary> = if self.review {
                client.call_patiently("inbox", json!({"limit": 500})).await?
            } else {
                Page { items: vec![], next_cursor: None }
            };
            let me: Me = client.call_patiently("me", json!({})).await?;
            let is_for_me = |task: &&Summary| {
                let is_mine = match task.state {
                    State::Accepted | State::InProgress => me.holds(task),
                    State::NeedsInfo => self.review && task.next.contains(&Verb::Resume),
                    State::ReadyForRetest => self.review && task.next.contains(&Verb::Retest),
                    _ => false,
                };
                is_mine
                    && task.waiting_on.as_ref() == Some(&me.role)
                    && given_up.get(&task.task_id) != Some(&task.version)
            };
            if let Some(task) = me.tasks.iter().chain(&inbox.items).find(is_for_me) {
                return Ok(Some(task.clone()));
            }
            if let Some(task) = client.call_patiently("claim", json!({})).await? {
                return Ok(Some(task));
            }
            let left = if self.once { f64::from(self.wait) - started.elapsed().as_secs_f64() } else { 30.0 };
            if left <= 0.0 {
                return Ok(None);
            }
            client
                .call_patiently::<Value>(
                    "inbox",
                    json!({"after": from_now.next_cursor, "wait": left.min(30.0), "limit": 1}),
                )
                .await?;
        }
    }
}

/// An instance name that no other live runner on this machine has, and that a restarted runner gets again. It is then
/// still the holder of what it held, and a failed retest comes back to it.
fn take_slot(client: &Client) -> Result<(String, File)> {
    let folder = paths::state_folder().join("runners").join(hex::encode(&Sha256::digest(&client.token)[..12]));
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
