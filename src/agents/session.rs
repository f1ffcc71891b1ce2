//! What one session of an agent program has had to do with tasks. Its hooks and its MCP server share this through
//! files, so that a hook still knows whether the session has a task when the ledger is down.

use super::profiles::task_under_runner;
use crate::api::views::{Page, SessionView};
use crate::client::{Client, Sending, paths};
use crate::domain::command::Verb;
use crate::domain::event::Event;
use crate::domain::names::TaskId;
use crate::domain::refusal::{Code, Result};
use crate::domain::summary::Summary;
use crate::domain::task::{State, Usage};
use crate::domain::team::ToolMeaning;
use crate::domain::text::check_format;
use crate::operations::named;
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

const WATCHED_AT_MOST: usize = 50;
/// A session that was interrupted never says that it has stopped.
const BUSY_AT_MOST: Duration = Duration::from_secs(3600);
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The one that was named last comes last.
    tasks: Vec<Involvement>,
    /// The tasks that it has lost since it last handed back to its user.
    lost: Vec<TaskId>,
    pub tools: BTreeMap<String, ToolMeaning>,
    /// By the program's own id for its session, since several may run as one instance.
    counted: BTreeMap<String, Counted>,
    /// The reports of usage that the ledger has yet to answer, by their idempotency keys.
    unsent: BTreeMap<String, Map<String, Value>>,
    has_ended: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Involvement {
    task_id: TaskId,
    /// While it holds the task: the latest event that it knows of.
    held_at: Option<u32>,
    retests: bool,
    has_ended: bool,
    /// It has worked on the task since its usage was last reported.
    is_owed_usage: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Counted {
    /// Those that have been put down to a task, or to none.
    tokens: u64,
    by_task: BTreeMap<TaskId, Usage>,
}

impl Memory {
    pub fn has_task(&self) -> bool {
        self.tasks.iter().any(|task| task.held_at.is_some() || task.retests)
    }

    /// `total` is the whole session's. Its new tokens are shared among the tasks that it has worked on since the last
    /// report, and its cost, which programs give only as a total, in proportion to the tokens.
    fn share_out(&mut self, session_id: &str, total: Usage) {
        let counted = self.counted.entry(session_id.into()).or_default();
        let new_tokens = total.tokens.saturating_sub(counted.tokens);
        counted.tokens += new_tokens;
        let worked_on = self.tasks.iter().filter(|task| task.is_owed_usage).count() as u64;
        for task in &mut self.tasks {
            let tokens = if task.is_owed_usage { new_tokens / worked_on } else { 0 };
            task.is_owed_usage &= new_tokens == 0;
            let reported = counted.by_task.entry(task.task_id.clone()).or_default();
            let share = (reported.tokens + tokens) as f64 / counted.tokens.max(1) as f64;
            let more = Usage { tokens, cost: (total.cost * share - reported.cost).max(0.0) };
            reported.add(more);
            if more.tokens > 0 || more.cost >= 1e-6 {
                let report =
                    [("task_id", json!(task.task_id)), ("tokens", json!(more.tokens)), ("cost", json!(more.cost))];
                self.unsent.insert(
                    crate::new_id("usage"),
                    report.map(|(name, value)| (name.into(), value)).into_iter().collect(),
                );
            }
        }
    }

    fn of(&mut self, id: &TaskId) -> &mut Involvement {
        match self.tasks.iter().position(|task| task.task_id == *id) {
            Some(at) => &mut self.tasks[at],
            None => self.tasks.push_mut(Involvement { task_id: id.clone(), ..Involvement::default() }),
        }
    }
}

pub struct Session {
    pub client: Client,
    folder: PathBuf,
}

/// How a session stands with the ledger.
pub struct Standing {
    pub view: SessionView,
    /// Those that it holds or retests.
    pub tasks: Vec<TaskId>,
    /// Those that were taken from it since it last looked, and how.
    pub lost: Vec<(TaskId, &'static str)>,
}

/// Two in a row can be lost without the lease lapsing.
pub fn heartbeat_pause(lease_seconds: u32) -> Duration {
    Duration::from_secs(lease_seconds.min(90).into()) / 3
}

fn sessions_folder() -> PathBuf {
    paths::state_folder().join("sessions")
}

fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

impl Session {
    pub fn of(client: Client) -> Session {
        let name = paths::short_digest([&client.token, client.instance.as_deref().unwrap_or_default()].join("\0"));
        Session { folder: sessions_folder().join(name), client }
    }

    pub fn forget_old_ones() {
        for session in sessions_folder().read_dir().into_iter().flatten().flatten() {
            if age(&session.path()) > Some(KEPT_FOR) {
                let _ = std::fs::remove_dir_all(session.path());
            }
        }
    }

    pub fn file(&self, name: &str) -> anyhow::Result<File> {
        crate::embedded::make_private_folder(&self.folder)?;
        Ok(File::options().create(true).read(true).append(true).open(self.folder.join(name))?)
    }

    pub fn memory(&self) -> Memory {
        let stored = std::fs::read(self.folder.join("memory.json")).unwrap_or_default();
        serde_json::from_slice(&stored).unwrap_or_default()
    }

    /// Several tools can run at once. A session whose folder cannot be written goes on without a memory.
    fn update<T>(&self, change: impl FnOnce(&mut Memory) -> T) -> T {
        let _lock = self.file("memory.lock").inspect(|lock| drop(lock.lock()));
        let before = self.memory();
        let mut memory = before.clone();
        let outcome = change(&mut memory);
        if memory != before {
            let _ = paths::write_private(&self.folder.join("memory.json"), &crate::to_json(&memory));
        }
        outcome
    }

    /// A session that has looked at a task is the one that retests it, once that is its role's turn.
    pub fn note_named(&self, id: &str) {
        if check_format("slug", id).is_ok() {
            self.update(|memory| {
                memory.of(&id.into());
                memory.tasks.sort_by_key(|task| task.task_id == id);
            });
        }
    }

    /// Takes in the summary that one of the session's own writes was answered with.
    pub fn note_written(&self, task: &Summary) {
        let holds =
            task.next.contains(&Verb::Request) || (task.holder.is_some() && task.next.contains(&Verb::SubmitResult));
        self.update(|memory| {
            let own = memory.of(&task.task_id);
            own.is_owed_usage = true;
            own.retests &= task.state == State::ReadyForRetest;
            if holds || task.holder.is_none() {
                own.held_at = holds.then_some(task.seq);
            }
        });
    }

    pub fn set_ended(&self, has_ended: bool) {
        self.update(|memory| memory.has_ended = has_ended);
    }

    /// The session counts as running for as long as the file is kept open.
    pub fn mark_running(&self) -> Option<File> {
        self.file("running").ok().filter(|file| file.try_lock_shared().is_ok())
    }

    pub fn is_running(&self) -> bool {
        File::open(self.folder.join("running")).is_ok_and(|file| file.try_lock().is_err()) && !self.memory().has_ended
    }

    pub fn set_busy(&self, is_busy: bool) {
        if is_busy {
            let _ = self.file("busy").map(|file| file.set_modified(std::time::SystemTime::now()));
        } else {
            let _ = std::fs::remove_file(self.folder.join("busy"));
            self.update(|memory| memory.lost.clear());
        }
    }

    /// It has called a tool, and has not handed back to its user since.
    pub fn is_busy(&self) -> bool {
        age(&self.folder.join("busy")).is_some_and(|age| age < BUSY_AT_MOST)
    }

    /// Renews the leases that have not been renewed lately.
    pub async fn renew_leases(&self, view: &SessionView) {
        let lately = (TimeDelta::seconds(view.lease_seconds.into()) / 10).min(TimeDelta::seconds(30));
        let is_due = |task: &&Summary| {
            task.waiting_on.as_ref() == Some(&view.role)
                && task.holder.as_ref().is_some_and(|holder| view.now - holder.last_seen >= lately)
        };
        let renew = |task: &Summary| self.client.call::<Value>("heartbeat", json!({"task_id": task.task_id}));
        futures_util::future::join_all(view.held.iter().filter(is_due).take(WATCHED_AT_MOST).map(renew)).await;
    }

    /// Asks the ledger how things stand. Each loss is told once.
    pub async fn check_in(&self) -> Result<Standing> {
        let memory = self.memory();
        let live = memory.tasks.iter().rev().filter(|task| !task.has_ended);
        let watching: Vec<_> = live.take(WATCHED_AT_MOST).map(|task| &task.task_id).collect();
        let view: SessionView = self.client.call("session", json!({"watching": watching})).await?;
        let mut lost = Vec::new();
        for task in memory.tasks.iter().filter(|task| !view.held.iter().any(|held| held.task_id == task.task_id)) {
            let Some(seq) = task.held_at else { continue };
            let asking = json!({"task_id": task.task_id, "after_seq": seq, "limit": 500});
            let events =
                self.client.call::<Page<Event>>("log", asking).await.map(|page| page.items).unwrap_or_default();
            let how = events.iter().find(|event| event.unseats()).and_then(|event| event.stops(&view.seat));
            lost.extend(how.map(|how| (task.task_id.clone(), how)));
        }
        let retests =
            |task: &Summary| task.state == State::ReadyForRetest && task.waiting_on.as_ref() == Some(&view.role);
        let own = view.held.iter().chain(view.others.iter().filter(|task| retests(task)));
        let tasks = match task_under_runner() {
            Some(id) => vec![id.into()],
            // A lost task allows nothing, and still binds the session: losing one must not free it of all limits.
            None => own.map(|task| task.task_id.clone()).chain(memory.lost.iter().cloned()).collect(),
        };
        self.update(|memory| {
            memory.tools = view.tools.clone();
            memory.lost.extend(lost.iter().map(|(id, _)| id.clone()));
            for task in &mut memory.tasks {
                let other = view.others.iter().find(|other| other.task_id == task.task_id);
                task.held_at = None;
                task.retests = other.is_some_and(retests);
                task.has_ended |= other.is_some_and(|other| other.state.is_final());
                task.is_owed_usage |= task.retests;
            }
            for held in &view.held {
                let task = memory.of(&held.task_id);
                task.held_at = Some(held.seq);
                task.is_owed_usage |= held.waiting_on.as_ref() == Some(&view.role);
            }
        });
        Ok(Standing { view, tasks, lost })
    }

    /// What the ledger is not there to take is sent the next time.
    pub async fn report_usage(&self, session_id: &str, total: Usage) {
        let unsent = self.update(|memory| {
            memory.share_out(session_id, total);
            memory.unsent.clone()
        });
        for (key, arguments) in unsent {
            let sending = Sending { arguments, upload: None, idempotency_key: Some(key.clone()) };
            if self.client.send(named("usage"), sending).await.is_err_and(|refusal| refusal.code == Code::Unavailable) {
                return;
            }
            self.update(|memory| memory.unsent.remove(&key));
        }
    }
}
