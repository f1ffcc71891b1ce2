//! Picking the most urgent task that a caller can have, and trying for it with an ordinary command.

use super::prelude::*;
use crate::domain::command::Command;
use crate::domain::decide::{Answer, Request};
use crate::domain::fit::Fit;
use crate::domain::names::TaskId;
use crate::ledger::first_reply;
use crate::ledger::signals::Topic;
use crate::store::listing::ListedRow;
use sqlx::PgConnection;
use std::collections::HashSet;
use std::sync::Mutex;

pub(super) fn rows() -> Vec<Operation> {
    let summary = "Accept the most urgent offer, or take over a lapsed or released task";
    vec![row("claim", "POST /claim", Callers::AnyToken, summary).commands(claim)]
}

async fn claim(
    commanding: Commanding,
    Fitting { query: waiting, fit }: Fitting<Waiting>,
    _: Nothing,
) -> Result<Option<Answer>> {
    fit.check()?;
    let mut wait = commanding.wait(waiting).listening_to(Topic::Role(commanding.caller().role.clone()));
    if let Some(answer) = Box::pin(claim_now(&commanding, &fit)).await? {
        return Ok(Some(answer));
    }
    // Only the first in line listens, so one offer costs one query however many agents wait.
    // One that would pass an offer over must not keep the others from it.
    let takes_any = fit == Fit::default();
    let first_in_line = if takes_any { wait.queue_up().await? } else { None };
    if takes_any && first_in_line.is_none() {
        return Ok(None);
    }
    loop {
        let answer = Box::pin(claim_now(&commanding, &fit)).await?;
        if answer.is_some() || !wait.for_signal().await? {
            return Ok(answer);
        }
    }
}

async fn candidates(
    commanding: &Commanding,
    db: &mut PgConnection,
    fit: &Fit,
    passed_over: &[TaskId],
) -> Result<Vec<TaskId>> {
    if *fit == Fit::default() {
        let rivals = commanding.being_claimed().lock().unwrap().len() as i64;
        return Ok(store::tasks::claimable(db, &commanding.caller().role, passed_over, rivals + 8).await?);
    }
    let team = commanding.team().await?;
    let mut after = None;
    loop {
        let rows = store::listing::claimable(db, commanding.caller(), after, 200).await?;
        let tasks = rows.iter().filter_map(|row| row.task.as_ref()).filter(|task| !passed_over.contains(&task.id));
        let fitting: Vec<_> = tasks.filter(|task| fit.admits(task, &team)).map(|task| task.id.clone()).collect();
        after = rows.last().map(ListedRow::urgency);
        if after.is_none() || !fitting.is_empty() {
            return Ok(fitting);
        }
    }
}

async fn claim_now(commanding: &Commanding, fit: &Fit) -> Result<Option<Answer>> {
    let mut passed_over = Vec::new();
    loop {
        let mut db = commanding.db().await?;
        let candidates = candidates(commanding, &mut db, fit, &passed_over).await?;
        if candidates.is_empty() {
            let Some(key) = commanding.call.key() else { return Ok(None) };
            return first_reply(Some(key), &store::snapshot::of_keys(&mut db, &[key]).await?.replies).transpose();
        }
        drop(db);
        let attempt = Attempt::on_one_of(candidates, commanding.being_claimed());
        match commanding.execute(Request::new(attempt.task_id.clone(), Command::Claim)).await {
            Ok(answer) => return Ok(Some(answer)),
            Err(refusal)
                if matches!(refusal.code, Code::Unauthenticated | Code::Unavailable | Code::IdempotencyMismatch) =>
            {
                return Err(refusal);
            }
            // A rival has it, or it has a fault of its own, which must not keep the role from its other work.
            Err(_) => passed_over.push(attempt.task_id.clone()),
        }
    }
}

/// A claim's pick. Rivals on this replica take the next candidate, unless none is left.
struct Attempt<'a> {
    task_id: TaskId,
    being_claimed: &'a Mutex<HashSet<TaskId>>,
}

impl<'a> Attempt<'a> {
    fn on_one_of(mut candidates: Vec<TaskId>, being_claimed: &'a Mutex<HashSet<TaskId>>) -> Self {
        let mut taken = being_claimed.lock().unwrap();
        let free = candidates.iter().position(|id| taken.insert(id.clone()));
        Attempt { task_id: candidates.swap_remove(free.unwrap_or(0)), being_claimed }
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.being_claimed.lock().unwrap().remove(&self.task_id);
    }
}
