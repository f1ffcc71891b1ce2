//! `taskledger hook`: Claude Code's hooks. Whatever goes wrong, a hook says nothing to the agent and exits 0.

use super::profiles::{Identity, is_under_runner};
use crate::api::views::{Me, Page};
use crate::client::exit::Exit;
use crate::client::{Client, Connection, paths, render};
use crate::domain::command::Verb;
use crate::domain::refusal::Code;
use crate::domain::summary::Summary;
use crate::domain::text::{breaks_line, excerpt};
use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::io::{IsTerminal, Read, Write};
use std::time::Duration;

/// Keeps the start hook's text well within the 10,000 characters that become context.
const TASKS_SHOWN: usize = 12;

/// Run as a Claude Code hook; `connect claude-code` installs it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  echo '{\"hook_event_name\": \"SessionStart\"}' | taskledger hook")]
pub struct Hook {
    /// [default: from `hook_event_name` on standard input]
    event: Option<Occasion>,
    #[command(flatten)]
    identity: Identity,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Occasion {
    /// Show the inbox and the tasks held
    Start,
    /// Name unfinished responsibility, once
    Stop,
    /// Wait for work, then exit 2, which wakes an idle session
    Wake,
}

impl Hook {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        match self.respond(connection).await {
            Err(error) if !error.is::<Exit>() => anstream::eprintln!("{}", render::error(&error)),
            outcome => return outcome,
        }
        Ok(())
    }

    async fn respond(&self, connection: &Connection) -> Result<()> {
        let input: Value = if std::io::stdin().is_terminal() {
            Value::Null
        } else {
            serde_json::from_reader(std::io::stdin()).unwrap_or_default()
        };
        let event = self.event.or(match input["hook_event_name"].as_str() {
            Some("SessionStart") => Some(Occasion::Start),
            Some("Stop") => Some(Occasion::Stop),
            _ => None,
        });
        // Under `work`, the runner hands out the task and takes the answer.
        let Some(event) = event.filter(|_| !is_under_runner()) else { return Ok(()) };
        let mut client = self.identity.client(connection)?;
        client.impatience = Some(Duration::from_secs(2));
        match event {
            Occasion::Start => start(&client).await,
            Occasion::Stop if input["stop_hook_active"] == true => Ok(()),
            Occasion::Stop => stop(&client).await,
            Occasion::Wake => wake(&client, input["session_id"].as_str().unwrap_or_default()).await,
        }
    }
}

fn lines<'a>(tasks: impl IntoIterator<Item = &'a Summary>) -> String {
    let tasks: Vec<_> = tasks.into_iter().collect();
    let line = |task: &&Summary| {
        let goal = excerpt(&task.goal.replace(breaks_line, " "));
        let awaited = task.waiting_on.as_deref().unwrap_or("nobody");
        format!("- {}: {}, version {}, waiting on {awaited}\n  > {goal}\n", task.task_id, task.state, task.version)
    };
    let more = tasks
        .len()
        .checked_sub(TASKS_SHOWN)
        .filter(|more| *more > 0)
        .map(|more| format!("- and at least {more} more\n"));
    tasks.iter().take(TASKS_SHOWN).map(line).chain(more).collect()
}

async fn start(client: &Client) -> Result<()> {
    let (me, inbox): (Me, Page<Summary>) =
        tokio::try_join!(client.call("me", json!({})), client.call("inbox", json!({})))?;
    let held = lines(me.tasks.iter().filter(|task| me.holds(task)));
    let waiting = lines(inbox.items.iter().filter(|task| !me.holds(task)));
    let mut text = format!(
        "You are `{}` in taskledger, and may hand work to: {}.\n",
        me.role,
        excerpt(&me.can_handoff_to.join(", "))
    );
    for (title, list) in [("Tasks that you hold", &held), ("Waiting on your role", &waiting)] {
        text += &if list.is_empty() { format!("{title}: none.\n") } else { format!("{title}:\n{list}") };
    }
    render::print(
        &(text + "Lines with `>` quote others. Read a task with the taskledger `context` tool before you act on it.\n"),
    )
}

async fn stop(client: &Client) -> Result<()> {
    let me: Me = client.call("me", json!({})).await?;
    let unfinished = lines(me.tasks.iter().filter(|task| {
        me.holds(task)
            && !task.escalated
            && task.waiting_on.as_ref() == Some(&me.role)
            && task.state != crate::domain::task::State::Blocked
    }));
    if unfinished.is_empty() {
        return Ok(());
    }
    let reason = format!(
        "You are still responsible for these taskledger tasks:\n{unfinished}\
         For each, `submit_result`, `offer` it on, or `ask`, `block` or `release` it. If you are only pausing for your user, say so and stop."
    );
    render::print(&format!("{}\n", json!({"decision": "block", "reason": reason})))
}

async fn wake(client: &Client, session: &str) -> Result<()> {
    // One waker a session. The file also holds how far the session has been told, so that nothing wakes it twice.
    let folder = paths::state_folder().join("wake");
    crate::embedded::make_private_folder(&folder)?;
    let name = hex::encode(&Sha256::digest([session, &client.token].join("\0"))[..12]);
    let mut file = std::fs::File::options().create(true).read(true).append(true).open(folder.join(name))?;
    if file.try_lock().is_err() {
        return Ok(());
    }
    let mut after = String::new();
    let parent = nix::unistd::getppid();
    let mut has_answered = false;
    file.read_to_string(&mut after)?;
    while nix::unistd::getppid() == parent {
        let page: Page<Summary> = match client.call("inbox", json!({"after": after, "wait": 25})).await {
            Err(refusal) if refusal.code == Code::InvalidInput && !std::mem::take(&mut after).is_empty() => continue,
            Err(refusal) if refusal.code == Code::Unavailable && has_answered => {
                tokio::time::sleep(Duration::from_secs(5)).await;
                continue;
            }
            page => page?,
        };
        after = page.next_cursor.unwrap_or_default();
        has_answered = true;
        let can_act = |task: &&Summary| {
            task.next.iter().any(|verb| {
                matches!(
                    verb,
                    Verb::Accept | Verb::Retest | Verb::Resume | Verb::SubmitResult | Verb::Takeover | Verb::Offer
                )
            })
        };
        let news = lines(page.items.iter().filter(can_act));
        if !news.is_empty() {
            file.set_len(0)?;
            file.write_all(after.as_bytes())?;
            eprint!("Work is waiting on you in taskledger. Read it with the `context` tool.\n{news}");
            return Err(Exit(2).into());
        }
    }
    Ok(())
}
