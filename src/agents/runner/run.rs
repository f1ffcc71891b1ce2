//! One run of the agent on one task.

use super::Work;
use super::process::Agent;
use super::worktree::Repository;
use crate::api::views::{Me, Page};
use crate::client::{Client, render, shown};
use crate::domain::event::{Change, Event};
use crate::domain::names::TaskId;
use crate::domain::pack::Pack;
use crate::domain::refusal::Refusal;
use crate::domain::summary::Summary;
use crate::domain::task::State;
use crate::domain::text::excerpt;
use anstream::eprintln;
use anyhow::Result;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

const ANSWERS: [&str; 8] = ["submit-result", "offer", "ask", "block", "release", "escalate", "retest", "resume"];

fn how_to_answer(state: State) -> String {
    let examples = match state {
        State::NeedsInfo => r#"{"command": "resume", "answer": "…"}"#,
        State::ReadyForRetest => {
            r#"{"command": "retest", "passed": true, "tested": "…", "criteria_met": ["C1"]}
{"command": "retest", "passed": false, "reason": "…"}"#
        }
        _ => {
            r#"{"command": "submit-result", "summary": "…", "artifacts": [{"type": "…", "ref": "…"}]}
{"command": "offer", "to_role": "…", "reason": "…", "known_facts": ["…"]}
{"command": "ask", "question": "…"}
{"command": "block", "reason": "…"}"#
        }
    };
    format!(
        "\n## How to answer\nA runner makes the call for you, and sends any heartbeats. End your output with one line of JSON: \
         the call's body without `expected_version`, and its name as \"command\". For example:\n{examples}\n"
    )
}

pub struct Run<'a> {
    pub work: &'a Work,
    pub client: &'a Client,
    pub me: &'a Me,
    pub repository: Option<&'a Repository>,
    pub stop: &'a CancellationToken,
}

/// The agent gave no usable answer.
pub struct Unanswered {
    /// The version at which it was run.
    pub version: u32,
    /// It would fail on any other task too.
    pub is_fatal: bool,
}

/// What has happened to the task since the agent was shown it.
struct Progress {
    task_id: TaskId,
    seq: u32,
    /// The version that the agent knows of: the one shown, or a later one of its own making.
    version: u32,
    moved_it_itself: bool,
    /// Why the agent must stop.
    lost: Option<&'static str>,
}

impl Run<'_> {
    pub async fn take(&self, task: &Summary) -> Result<Option<Unanswered>> {
        let id = &task.task_id;
        if task.state == State::Accepted {
            // If this is refused, the pack below says how things stand.
            let _ = self.client.call::<Value>("start", json!({"task_id": id, "expected_version": task.version})).await;
        }
        let pack: Pack = self
            .client
            .call_patiently("context", json!({"task_id": id, "max_tokens": self.work.max_tokens, "format": "json"}))
            .await?;
        if !matches!(pack.state, State::InProgress | State::NeedsInfo | State::ReadyForRetest) {
            return Ok(None);
        }
        shown::remember(self.client, &json!(pack));
        eprintln!("{id}: {}, running {}", pack.state, self.work.command[0]);
        let mut progress =
            Progress { task_id: id.clone(), seq: pack.seq, version: pack.version, moved_it_itself: false, lost: None };
        let (fault, is_fatal) = match self.run(&pack, &mut progress).await {
            Ok(Ok(())) => return Ok(None),
            Ok(Err(fault)) => (fault, false),
            Err(error) => (format!("The runner could not run its command: {error:#}"), true),
        };
        eprintln!("{id}: {fault}");
        self.release(id, &fault).await?;
        Ok(Some(Unanswered { version: pack.version, is_fatal }))
    }

    /// The inner error is why the task must be released.
    async fn run(&self, pack: &Pack, progress: &mut Progress) -> Result<Result<(), String>> {
        let worktree = self.repository.map(|repository| repository.enter(&pack.task_id)).transpose()?;
        let folder = worktree.as_ref().map(|worktree| worktree.folder.as_path());
        let mut agent = Agent::start(
            &self.work.command,
            self.client,
            &pack.task_id,
            folder,
            pack.markdown() + &how_to_answer(pack.state),
        )?;
        let started = Instant::now();
        let mut exit_code = None;
        let fault = tokio::select! {
            status = agent.exited() => {
                let status = status?;
                exit_code = status.code();
                (!status.success()).then(|| format!("The command failed ({status})."))
            }
            () = sleep(Duration::from_secs(self.work.timeout.into())) => Some(format!("The command timed out after {} s.", self.work.timeout)),
            () = self.stop.cancelled() => Some("The runner was stopped.".into()),
            () = self.keep_lease(&pack.task_id) => None,
            lost = self.until_lost(progress) => lost.err().map(|refusal| refusal.detail),
        };
        let last_line = agent.finish().await;
        // It is refused if the task has ended, and then nothing is left to account to.
        let run = json!({"task_id": pack.task_id, "seconds": started.elapsed().as_secs_f64(), "exit_code": exit_code});
        let _ = self.client.call::<Value>("usage", run).await;
        if let Some(worktree) = worktree {
            worktree.leave();
        }
        self.catch_up(progress).await?;
        if let Some(why) = progress.lost.or(progress.moved_it_itself.then_some("The command moved the task itself.")) {
            eprintln!("{}: {why}", pack.task_id);
            return Ok(Ok(()));
        }
        Ok(match fault {
            Some(fault) => Err(fault),
            None => self.answer(&last_line, progress).await,
        })
    }

    async fn answer(&self, line: &str, progress: &Progress) -> Result<(), String> {
        let unusable = |why: &str| format!("The command's answer is unusable: {why} It was: {}", excerpt(line));
        let mut body: Value = serde_json::from_str(line)
            .ok()
            .filter(Value::is_object)
            .ok_or_else(|| unusable("its last line is not a JSON object."))?;
        let name = body.as_object_mut().and_then(|fields| fields.shift_remove("command")).unwrap_or_default();
        let name =
            ANSWERS.into_iter().find(|answer| name.as_str().is_some_and(|name| name.replace('_', "-") == *answer));
        let name = name.ok_or_else(|| unusable(&format!("`command` must be one of {}.", ANSWERS.join(", "))))?;
        if name == "submit-result" {
            body["await_ci"] = true.into();
            if let Some((repository, artifacts)) =
                self.repository.zip(body.get_mut("artifacts").and_then(Value::as_array_mut))
            {
                repository.vouch_for(artifacts).map_err(|why| unusable(&why))?;
            }
        }
        body["task_id"] = json!(progress.task_id);
        body["expected_version"] = json!(progress.version);
        let task: Value = self
            .client
            .call_patiently(name, body)
            .await
            .map_err(|refusal| unusable(&format!("`{name}` was refused. {refusal}")))?;
        eprintln!("{}: sent {name}, now {}", progress.task_id, render::state(&task["state"]));
        Ok(())
    }

    /// Letting go rests on nothing that the agent concluded, so it is sent at the current version.
    async fn release(&self, id: &str, reason: &str) -> Result<()> {
        let task: Summary = self.client.call_patiently("show", json!({"task_id": id})).await?;
        if matches!(task.state, State::Accepted | State::InProgress) && self.me.holds(&task) {
            let reason: String = reason.replace('\0', "").chars().take(2000).collect();
            let released = self
                .client
                .call_patiently::<Value>(
                    "release",
                    json!({"task_id": id, "expected_version": task.version, "reason": reason}),
                )
                .await;
            eprintln!(
                "{id}: {}",
                released.map_or_else(|refusal| render::error(&refusal.into()), |_| "released".into())
            );
        }
        Ok(())
    }

    /// Never ends. If a heartbeat is refused, `until_lost` hears why.
    async fn keep_lease(&self, id: &str) {
        loop {
            let _ = self.client.call::<Value>("heartbeat", json!({"task_id": id})).await;
            sleep(Duration::from_secs(self.me.lease_seconds.min(90).into()) / 3).await;
        }
    }

    async fn until_lost(&self, progress: &mut Progress) -> Result<(), Refusal> {
        while progress.lost.is_none() {
            self.client
                .call_patiently::<Value>(
                    "show",
                    json!({"task_id": progress.task_id, "after_seq": progress.seq, "wait": 30}),
                )
                .await?;
            self.catch_up(progress).await?;
        }
        Ok(())
    }

    async fn catch_up(&self, progress: &mut Progress) -> Result<(), Refusal> {
        loop {
            let page: Page<Event> = self
                .client
                .call_patiently("log", json!({"task_id": progress.task_id, "after_seq": progress.seq, "limit": 500}))
                .await?;
            for event in &page.items {
                progress.seq = event.seq;
                if event.token_id == self.me.token_id && event.instance == self.me.instance {
                    progress.version += u32::from(event.change.is_step());
                    progress.moved_it_itself |=
                        event.change.is_step() && !matches!(event.change, Change::Amended { .. });
                    continue;
                }
                progress.lost = progress.lost.or(match event.change {
                    Change::Canceled { .. } => Some("The task was canceled, so the command was stopped."),
                    Change::Escalated(_) => Some("The task was escalated, so the command was stopped."),
                    Change::TakenOver | Change::Reassigned { .. } | Change::Released { .. } => {
                        Some("The task was taken away, so the command was stopped.")
                    }
                    _ => None,
                });
            }
            if page.next_cursor.is_none() {
                return Ok(());
            }
        }
    }
}
