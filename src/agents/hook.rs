//! `taskledger hook`: what agent programs run as a session starts, calls a tool and stops. Only the one before a tool
//! can fail; whatever goes wrong in the others, they say nothing to the agent and exit 0.

use super::guard::{self, Action};
use super::profiles::{Identity, hook_mark, task_under_runner};
use super::programs::{Adapter, Program};
use super::session::Session;
use super::worktree_hook;
use crate::api::views::{Me, Page, SessionView};
use crate::client::exit::Exit;
use crate::client::{Client, Connection, render};
use crate::domain::command::Verb;
use crate::domain::names::TaskId;
use crate::domain::refusal::Code;
use crate::domain::summary::Summary;
use crate::domain::task::{Attention, State};
use crate::domain::text::{breaks_line, excerpt};
use crate::doors::mcp::SESSION_ARGUMENT;
use anyhow::Result;
use serde_json::{Value, json};
use std::io::{IsTerminal, Read, Write};
use std::path::Path;
use std::time::Duration;

/// Keeps the start hook's text well within the 10,000 characters that become context.
const TASKS_SHOWN: usize = 12;
/// The exit code that every program takes for "no", with standard error as the reason.
const DENIED: Exit = Exit(2);

/// Run as an agent program's hook; `connect` installs it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  echo '{\"hook_event_name\": \"SessionStart\"}' | taskledger hook")]
pub struct Hook {
    /// [default: from `hook_event_name` on standard input]
    event: Option<Occasion>,
    #[command(flatten)]
    identity: Identity,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Occasion {
    /// Show the inbox and the tasks held
    Start,
    /// Check a tool call against the session's authority, and keep its leases
    Tool,
    /// Report usage, and name unfinished responsibility once
    Stop,
    /// Report the last usage
    End,
    /// Wait for work, then exit 2, which wakes an idle session
    Wake,
    /// As git's hook: connect a new worktree as its repository is
    Worktree,
}

impl Hook {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        match self.respond(connection).await {
            Err(error) if !error.is::<Exit>() => anstream::eprintln!("{}", render::error(&error)),
            outcome => return outcome,
        }
        Ok(())
    }

    fn adapter(&self) -> &'static dyn Adapter {
        self.identity.program.unwrap_or(Program::ClaudeCode).adapter()
    }

    async fn respond(&self, connection: &Connection) -> Result<()> {
        if self.event == Some(Occasion::Worktree) {
            return worktree_hook::run();
        }
        let mut text = Vec::new();
        if !std::io::stdin().is_terminal() {
            std::io::stdin().read_to_end(&mut text)?;
        }
        let input: Result<Value, _> = serde_json::from_slice(&text);
        if let (Err(error), Some(Occasion::Tool)) = (&input, self.event) {
            anstream::eprintln!("taskledger cannot read this call, and so cannot allow it: {error}.");
            return Err(DENIED.into());
        }
        let input = input.unwrap_or_default();
        let event = self.event.or(match input["hook_event_name"].as_str() {
            Some("SessionStart") => Some(Occasion::Start),
            Some("PreToolUse" | "BeforeTool") => Some(Occasion::Tool),
            Some("Stop" | "AfterAgent") => Some(Occasion::Stop),
            Some("SessionEnd") => Some(Occasion::End),
            _ => None,
        });
        let session = self.identity.client(connection, input["session_id"].as_str());
        let session = session.map(|client| Session::of(client.giving_up_after(Duration::from_secs(2))));
        match event {
            Some(Occasion::Tool) => self.tool(session.ok().as_ref(), &input).await,
            // Under `work`, the runner hands out the task, takes the answer and counts the usage.
            _ if task_under_runner().is_some() => Ok(()),
            Some(Occasion::Start) => render::print(&self.adapter().as_context(start(&session?).await?)),
            Some(Occasion::Stop) => {
                let session = session?;
                self.pause(&session, &input).await;
                if input["stop_hook_active"] == true { Ok(()) } else { stop(&session.client).await }
            }
            Some(Occasion::End) => {
                let session = session?;
                session.set_ended(true);
                self.pause(&session, &input).await;
                Ok(())
            }
            // A headless run would wait for this hook for ever.
            Some(Occasion::Wake)
                if std::env::var("CLAUDE_CODE_SESSION_ATTENDED").is_ok_and(|attended| attended == "0") =>
            {
                Ok(())
            }
            Some(Occasion::Wake) => wake(&session?, input["session_id"].as_str().unwrap_or_default()).await,
            Some(Occasion::Worktree) | None => Ok(()),
        }
    }

    async fn tool(&self, session: Option<&Session>, input: &Value) -> Result<()> {
        let arguments = &input["tool_input"];
        let folder = Path::new(input["cwd"].as_str().filter(|folder| !folder.is_empty()).unwrap_or("."));
        let action = Action::of(input["tool_name"].as_str().unwrap_or_default(), arguments, folder);
        let project = self.identity.project();
        if let Some((project, program)) = project.as_ref().zip(self.identity.program) {
            let _ = std::fs::write(hook_mark(project, program), "");
        }
        if let Some(session) = session {
            session.set_busy(true);
            if let Some(id) = arguments["task_id"].as_str().filter(|_| action.calls_ledger()) {
                session.note_named(TaskId::as_typed(id));
            }
        }
        if let Some(denial) = guard::check(&action, session, project.as_deref()).await {
            anstream::eprintln!("{}", denial.replace(breaks_line, " "));
            return Err(DENIED.into());
        }
        let Some(mut arguments) = arguments.as_object().cloned().filter(|_| action.calls_ledger() && project.is_some())
        else {
            return Ok(());
        };
        arguments.insert(SESSION_ARGUMENT.into(), input["session_id"].clone());
        self.adapter().with_arguments(arguments.into()).map_or(Ok(()), |reply| render::print(&format!("{reply}\n")))
    }

    async fn pause(&self, session: &Session, input: &Value) {
        session.set_busy(false);
        if let Some(total) = self.adapter().session_usage(input) {
            session.report_usage(input["session_id"].as_str().unwrap_or_default(), total).await;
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

/// What another session holds is that one's business.
fn can_act_on(task: &Summary) -> bool {
    let moves = [Verb::Accept, Verb::Decline, Verb::Retest, Verb::Resume, Verb::SubmitResult, Verb::Offer];
    let is_free = task.holder.is_none() || task.attention.contains(&Attention::LeaseLapsed);
    task.next.iter().any(|verb| moves.contains(verb) || (*verb == Verb::Takeover && is_free))
}

async fn start(session: &Session) -> Result<String> {
    let client = &session.client;
    Session::forget_old_ones();
    session.set_ended(false);
    let (me, view, inbox): (Me, SessionView, Page<Summary>) = tokio::try_join!(
        client.call("me", json!({})),
        client.call("session", json!({"peers": true})),
        client.call("inbox", json!({}))
    )?;
    view.held.iter().take(TASKS_SHOWN).for_each(|task| session.note_written(task));
    let is_left_behind = |task: &&Summary| {
        let mut peer = client.clone();
        peer.instance = task.holder.as_ref().and_then(|holder| holder.instance.clone());
        task.next.contains(&Verb::Takeover) && !Session::of(peer).is_running()
    };
    let left_behind = lines(view.others.iter().filter(is_left_behind));
    let waiting = lines(inbox.items.iter().filter(|task| !me.holds(task) && can_act_on(task)));
    let mut text = format!(
        "You are `{}` in taskledger, and may hand work to: {}.\n",
        me.role,
        excerpt(&me.can_handoff_to.join(", "))
    );
    for (title, list) in [("Tasks that you hold", &lines(&view.held)), ("Waiting on your role", &waiting)] {
        text += &if list.is_empty() { format!("{title}: none.\n") } else { format!("{title}:\n{list}") };
    }
    if !left_behind.is_empty() {
        text += &format!(
            "Left by an earlier session. To carry one on, send `takeover` with the `command` tool:\n{left_behind}"
        );
    }
    Ok(text + "Lines with `>` quote others. Read a task with the taskledger `context` tool before you act on it.\n")
}

async fn stop(client: &Client) -> Result<()> {
    let view: SessionView = client.call("session", json!({})).await?;
    let is_my_move = |task: &&Summary| task.waiting_on.as_ref() == Some(&view.role) && task.state != State::Blocked;
    let unfinished = lines(view.held.iter().filter(is_my_move));
    if unfinished.is_empty() {
        return Ok(());
    }
    let reason = format!(
        "You are still responsible for these taskledger tasks:\n{unfinished}\
         For each, `submit_result`, `offer` it on, or `ask`, `block` or `release` it. If you are only pausing for your user, say so and stop."
    );
    render::print(&format!("{}\n", json!({"decision": "block", "reason": reason})))
}

async fn wake(session: &Session, session_id: &str) -> Result<()> {
    // One waker a session. The file also holds how far the session has been told, so that nothing wakes it twice.
    let mut file = session.file(&format!("wake-{}", crate::client::paths::short_digest(session_id)))?;
    if file.try_lock().is_err() {
        return Ok(());
    }
    let mut after = String::new();
    let parent = nix::unistd::getppid();
    let mut has_answered = false;
    file.read_to_string(&mut after)?;
    while nix::unistd::getppid() == parent {
        let page: Page<Summary> = match session.client.call("inbox", json!({"after": after, "wait": 25})).await {
            Err(refusal) if refusal.code == Code::InvalidInput && !std::mem::take(&mut after).is_empty() => continue,
            Err(refusal) if refusal.code == Code::Unavailable && has_answered => {
                tokio::time::sleep(Duration::from_secs(5)).await;
                continue;
            }
            page => page?,
        };
        after = page.next_cursor.unwrap_or_default();
        has_answered = true;
        let news = lines(page.items.iter().filter(|task| can_act_on(task)));
        if !news.is_empty() {
            file.set_len(0)?;
            file.write_all(after.as_bytes())?;
            eprint!("Work is waiting on you in taskledger. Read it with the `context` tool.\n{news}");
            return Err(Exit(2).into());
        }
    }
    Ok(())
}
