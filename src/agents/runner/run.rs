//! One task's turn: running the agent, and sending its answer.

use super::Runner;
use super::answer::{self, Answer};
use super::attempt::{Attempt, Ending, Place, tail};
use super::progress::Progress;
use super::worktree::Worktree;
use crate::agents::session::heartbeat_pause;
use crate::api::views::TaskView;
use crate::client::{Sending, render};
use crate::domain::attachment::MAX_ATTACHMENT_BYTES;
use crate::domain::evidence::Evidence;
use crate::domain::names::TaskId;
use crate::domain::pack::Pack;
use crate::domain::secrets::masked;
use crate::domain::summary::Summary;
use crate::domain::task::State;
use crate::domain::text::excerpt;
use crate::operations::named;
use anstream::eprintln;
use anyhow::Result;
use serde_json::{Value, json};
use std::time::Duration;

/// Putting an answer right takes no new work.
const SECOND_CHANCE_LIMIT: Duration = Duration::from_secs(300);
const ANSWER_CHARS_KEPT: usize = 4000;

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
{"command": "request", "authority": {"allowed_tools": ["…"]}, "reason": "…"}
{"command": "block", "reason": "…"}"#
        }
    };
    format!(
        "\n## How to answer\nA runner makes the call for you, and runs you again when there is more to do, so wait for nothing. \
         End your output with one line of JSON, such as:\n{examples}\n"
    )
}

pub enum Turn {
    Done,
    /// The agent cannot run for now, through no fault of the task. The runner still holds it.
    Later(String),
    /// There was no usable answer, and this is why.
    Unanswered(String),
}

impl Runner {
    async fn pack(&self, id: &TaskId) -> Result<Pack> {
        let asking = json!({"task_id": id, "max_tokens": self.work.max_tokens, "format": "json", "door": "runner"});
        Ok(self.client.call_patiently("context", asking).await?)
    }

    pub(super) async fn take(&self, task: &Summary) -> Result<Turn> {
        let id = &task.task_id;
        if task.state == State::Accepted {
            // If this is refused, the pack below says how things stand.
            let _ = self.client.call::<Value>("start", json!({"task_id": id, "expected_version": task.version})).await;
        }
        let pack = self.pack(id).await?;
        if !matches!(pack.state, State::InProgress | State::NeedsInfo | State::ReadyForRetest) {
            return Ok(Turn::Done);
        }
        eprintln!("{id}: {}, running {}", pack.state, self.work.program());
        let worktree = match &self.repository {
            Some(repository) => Some(repository.enter(id, &self.builds_on(id).await?)?),
            None => None,
        };
        let turn = self.work_in(&pack, worktree.as_ref()).await;
        if let Some(worktree) = worktree {
            worktree.leave();
        }
        turn
    }

    /// The result that is there to be retested or mended, or else the results of the task's dependencies.
    async fn builds_on(&self, id: &TaskId) -> Result<Vec<String>> {
        let show = async |id: &TaskId| self.client.call_patiently::<TaskView>("show", json!({"task_id": id})).await;
        let commits_of = |task: TaskView| {
            let result = task.result?;
            Some(Evidence { merges: result.merges, ..Evidence::default() }.as_merged(&result.submission.commits()))
        };
        let task = show(id).await?;
        let dependencies = task.depends_on.clone();
        if let Some(commits) = commits_of(task) {
            return Ok(commits);
        }
        let mut commits = Vec::new();
        for dependency in &dependencies {
            commits.extend(show(dependency).await.ok().and_then(commits_of).into_iter().flatten());
        }
        Ok(commits)
    }

    async fn work_in(&self, pack: &Pack, worktree: Option<&Worktree>) -> Result<Turn> {
        let limit = Duration::from_secs(self.work.timeout.into());
        let place = Place { runner: self, pack, worktree };
        let mut progress = Progress::since(pack, &self.client, &self.me);
        if let Some((script, worktree)) =
            self.work.setup.as_ref().zip(worktree.filter(|worktree| !worktree.is_prepared()))
        {
            let attempt = place.run_setup(script, limit, &mut progress).await?;
            match &attempt.ending {
                Ending::Finished => worktree.mark_prepared()?,
                Ending::Failed(how) | Ending::Stopped(how) => {
                    self.attach_output(&attempt, pack).await;
                    return Ok(Turn::Unanswered(format!(
                        "The worktree's set-up did not work. {how} {}",
                        attempt.cause()
                    )));
                }
            }
        }
        let prompt = pack.markdown() + &how_to_answer(pack.state);
        let mut first = place.run_agent(prompt.clone(), limit, &mut progress).await?;
        first.leaves_edits = worktree.is_some_and(Worktree::has_uncommitted_edits);
        let fault = match self.conclude(&first, &prompt, pack, &mut progress).await? {
            Turn::Unanswered(fault) if first.ending == Ending::Finished && !self.stop.is_cancelled() => fault,
            turn => return Ok(turn),
        };
        // Its usage may have gone past the budget, and the task may have been amended.
        progress.catch_up().await?;
        if progress.lost.is_some() {
            return Ok(Turn::Unanswered(fault));
        }
        eprintln!("{}: {} Asking once more.", pack.task_id, fault.lines().next().unwrap_or_default());
        let pack = &self.pack(&pack.task_id).await?;
        let earlier: String =
            tail(&first.outcome.text, ANSWER_CHARS_KEPT).lines().map(|line| format!("> {line}\n")).collect();
        let rules = pack.markdown() + &how_to_answer(pack.state);
        let prompt = format!(
            "{rules}\n## Put your answer right\nYou have just worked on this task, and your work is still here. Do not do it again. {}\n\
             The end of your output was:\n{earlier}",
            fault.lines().next().unwrap_or_default()
        );
        let mut progress = Progress::since(pack, &self.client, &self.me);
        let second = Place { pack, ..place }.run_agent(prompt, limit.min(SECOND_CHANCE_LIMIT), &mut progress).await?;
        Ok(match self.conclude(&second, &rules, pack, &mut progress).await? {
            Turn::Unanswered(_) => Turn::Unanswered(fault),
            turn => turn,
        })
    }

    /// The usage comes after the answer, since a budget that it exceeds would shut the answer out.
    async fn conclude(
        &self,
        attempt: &Attempt,
        prompt: &str,
        pack: &Pack,
        progress: &mut Progress<'_>,
    ) -> Result<Turn> {
        let turn = self.judge(attempt, prompt, pack, progress).await;
        if let Err(refusal) = self.client.call_patiently::<Value>("usage", attempt.usage(&pack.task_id)).await {
            eprintln!("{}: its usage was not recorded. {refusal}", pack.task_id);
        }
        self.attach_output(attempt, pack).await;
        turn
    }

    async fn attach_output(&self, attempt: &Attempt, pack: &Pack) {
        let output = masked(&attempt.printed);
        if output.trim().is_empty() {
            return;
        }
        let end = &output[output.ceil_char_boundary(output.len().saturating_sub(MAX_ATTACHMENT_BYTES as usize))..];
        let arguments = [
            ("task_id", json!(pack.task_id)),
            ("name", json!(format!("run-{}.log", pack.seq))),
            ("run_output", json!(true)),
        ];
        let arguments = arguments.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let sending = Sending { arguments, upload: Some(end.to_owned().into()), idempotency_key: None };
        if let Err(refusal) = self.client.send(named("attach"), sending).await {
            eprintln!("{}: its output was not attached. {refusal}", pack.task_id);
        }
    }

    async fn judge(&self, attempt: &Attempt, prompt: &str, pack: &Pack, progress: &mut Progress<'_>) -> Result<Turn> {
        let id = &pack.task_id;
        progress.catch_up().await?;
        let answer = answer::find(&attempt.outcome.text, prompt);
        if !progress.awaits_answer() || (progress.moved_it_itself && answer.is_err()) {
            let how = if progress.moved_it_itself {
                "the command moved it itself"
            } else {
                progress.lost.unwrap_or_default()
            };
            eprintln!("{id}: the run is over, since {how}.");
            return Ok(Turn::Done);
        }
        let said = attempt.said(ANSWER_CHARS_KEPT);
        let unusable = |why: String| {
            let last_line = excerpt(said.lines().next_back().unwrap_or_default());
            Turn::Unanswered(format!("The command's answer is unusable: {why} It was: {last_line}\n{said}"))
        };
        // A script's exit code is its own word on its work. A program's says only how it shut down.
        let is_disowned = matches!(attempt.ending, Ending::Failed(_)) && self.work.agent.is_none();
        Ok(match (answer, &attempt.ending) {
            (Ok(answer), Ending::Finished) if attempt.leaves_edits && answer.submits_commit() => {
                unusable("its commit lacks edits that are still in the worktree. Commit or undo them.".into())
            }
            (Ok(answer), _) if !is_disowned => {
                self.send(answer, id, progress.version).await.map_or_else(unusable, |()| Turn::Done)
            }
            _ if attempt.wants_to_try_later() => Turn::Later(attempt.cause()),
            (_, Ending::Failed(how) | Ending::Stopped(how)) => Turn::Unanswered(format!("{how} {}", attempt.cause())),
            (answer, Ending::Finished) => unusable(answer.err().unwrap_or_default()),
        })
    }

    async fn send(&self, Answer { command, mut body }: Answer, id: &TaskId, version: u32) -> Result<(), String> {
        if command == "submit-result" {
            body.insert("await_ci".into(), true.into());
            if let Some((repository, artifacts)) =
                self.repository.as_ref().zip(body.get_mut("artifacts").and_then(Value::as_array_mut))
            {
                repository.vouch_for(artifacts)?;
            }
        }
        body.insert("task_id".into(), json!(id));
        body.insert("expected_version".into(), version.into());
        let sent = self.client.call_patiently::<Value>(command, body.into()).await;
        let task = sent.map_err(|refusal| format!("`{command}` was refused. {refusal}"))?;
        eprintln!("{id}: sent {command}, now {}", render::state(&task["state"]));
        Ok(())
    }

    /// Letting go rests on nothing that the agent concluded, so it is sent at the current version. The reason keeps what
    /// the agent said, for the next holder. Gives the task's version.
    pub(super) async fn release(&self, id: &TaskId, reason: &str) -> Result<u32> {
        let task: Summary = self.client.call_patiently("show", json!({"task_id": id})).await?;
        if matches!(task.state, State::Accepted | State::InProgress) && self.me.holds(&task) {
            let reason: String = masked(reason.trim()).chars().take(ANSWER_CHARS_KEPT + 2000).collect();
            let releasing = json!({"task_id": id, "expected_version": task.version, "reason": reason});
            self.client.call_patiently::<Value>("release", releasing).await?;
            eprintln!("{id}: released");
        }
        Ok(task.version)
    }

    /// If a heartbeat is refused, `Progress::until_lost` hears why.
    pub(super) async fn keep_lease<T>(&self, id: &str) -> T {
        loop {
            let _ = self.client.call::<Value>("heartbeat", json!({"task_id": id})).await;
            tokio::time::sleep(heartbeat_pause(self.me.lease_seconds)).await;
        }
    }
}
