//! Finding the runner's next task.

use super::Runner;
use crate::api::views::{Page, SessionView};
use crate::domain::command::Verb;
use crate::domain::fit::Fit;
use crate::domain::names::TaskId;
use crate::domain::summary::Summary;
use crate::domain::task::State;
use anstream::eprintln;
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use std::time::Instant;

#[derive(Default)]
pub struct Search {
    /// By task, the version at which the command had no usable answer. It is not run again until the task moves.
    pub given_up: HashMap<TaskId, u32>,
    passed_over: HashSet<TaskId>,
}

impl Search {
    /// What has come back to this runner, then what can be claimed. `None` if `--once` has waited long enough.
    pub async fn next(&mut self, runner: &Runner) -> Result<Option<Summary>> {
        let Runner { client, work, me, fit, .. } = runner;
        let started = Instant::now();
        loop {
            // Taken before looking, so that whatever arrives meanwhile ends the wait.
            let from_now: Page<Summary> = client.call_patiently("inbox", json!({"after": "now"})).await?;
            clear_away_worktrees(runner).await?;
            let session: SessionView = client.call_patiently("session", json!({})).await?;
            let inbox = if work.review { whole_inbox(runner, fit).await? } else { vec![] };
            let is_for_me = |task: &&Summary| {
                let is_mine = match task.state {
                    State::Accepted | State::InProgress => me.holds(task),
                    State::NeedsInfo => work.review && task.next.contains(&Verb::Resume),
                    State::ReadyForRetest => work.review && task.next.contains(&Verb::Retest),
                    _ => false,
                };
                is_mine
                    && task.waiting_on.as_ref() == Some(&me.role)
                    && self.given_up.get(&task.task_id) != Some(&task.version)
            };
            if let Some(task) = session.held.iter().chain(&inbox).find(is_for_me) {
                return Ok(Some(task.clone()));
            }
            let claimed: Option<Summary> = client.call_patiently("claim", json!(fit)).await?;
            self.name_those_passed_over(runner).await?;
            if claimed.is_some() {
                return Ok(claimed);
            }
            let left = if work.once { f64::from(work.wait) - started.elapsed().as_secs_f64() } else { 30.0 };
            if left <= 0.0 {
                return Ok(None);
            }
            let waiting = json!({"after": from_now.next_cursor, "wait": left.min(30.0), "limit": 1});
            client.call_patiently::<Value>("inbox", waiting).await?;
        }
    }

    async fn name_those_passed_over(&mut self, runner: &Runner) -> Result<()> {
        if runner.fit == Fit::default() {
            return Ok(());
        }
        let all: Page<Summary> = runner.client.call_patiently("inbox", json!({"limit": 50})).await?;
        let fitting: Page<Summary> = runner.client.call_patiently("inbox", json!(runner.fit)).await?;
        for task in all.items.iter().filter(|task| task.next.contains(&Verb::Accept) || task.holder.is_none()) {
            let fits = fitting.items.iter().any(|other| other.task_id == task.task_id);
            if !fits && !task.state.is_final() && self.passed_over.insert(task.task_id.clone()) {
                let wanted = [&runner.fit.repository[..], &runner.fit.label[..]].concat().join(", ");
                eprintln!("{}: passed over, since it is not for {wanted}.", task.task_id);
            }
        }
        Ok(())
    }
}

async fn whole_inbox(runner: &Runner, fit: &Fit) -> Result<Vec<Summary>> {
    let mut asking = json!(fit);
    asking["limit"] = 500.into();
    let mut tasks = Vec::new();
    loop {
        let page: Page<Summary> = runner.client.call_patiently("inbox", asking.clone()).await?;
        tasks.extend(page.items);
        let Some(cursor) = page.next_cursor else { return Ok(tasks) };
        asking["cursor"] = cursor.into();
    }
}

async fn clear_away_worktrees(runner: &Runner) -> Result<()> {
    let Some(repository) = &runner.repository else { return Ok(()) };
    for ids in repository.tasks_with_worktrees().chunks(50) {
        let session: SessionView = runner.client.call_patiently("session", json!({"watching": ids})).await?;
        session
            .others
            .iter()
            .filter(|task| task.state.is_final())
            .for_each(|task| repository.clear_away(&task.task_id));
    }
    Ok(())
}
