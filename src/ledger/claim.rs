//! Picking the most urgent task that a caller can have, and trying for it with an ordinary command.

use super::call::replay;
use super::signals::Topic;
use super::{Call, Ledger};
use crate::api::requests::Waiting;
use crate::domain::command::Command;
use crate::domain::decide::{Answer, Request};
use crate::domain::refusal::Result;
use crate::store;

impl Ledger {
    pub async fn claim(&self, call: &Call, waiting: Waiting) -> Result<Option<Answer>> {
        let mut wait = self.wait(call, Topic::Role(call.caller.role.clone()), waiting);
        if let Some(answer) = Box::pin(self.claim_now(call)).await? {
            return Ok(Some(answer));
        }
        // Only the first in line listens, so one offer costs one query however many agents wait.
        let Some(_first_in_line) = wait.queue_up().await? else { return Ok(None) };
        loop {
            let answer = Box::pin(self.claim_now(call)).await?;
            if answer.is_some() || !wait.for_signal().await? {
                return Ok(answer);
            }
        }
    }

    async fn claim_now(&self, call: &Call) -> Result<Option<Answer>> {
        let mut lost = Vec::new();
        loop {
            let mut db = self.reader().await?;
            let rivals = self.being_claimed.lock().unwrap().len() as i64;
            let candidates = store::tasks::claimable(&mut db, &call.caller.role, &lost, rivals + 8).await?;
            if candidates.is_empty() {
                let Some(key) = call.key() else { return Ok(None) };
                return replay(Some(key), &store::snapshot::of_keys(&mut db, &[key]).await?.replies).transpose();
            }
            drop(db);
            let attempt = Attempt::on_one_of(candidates, self);
            match self.execute(call, Request::new(&attempt.task_id, Command::Claim)).await {
                Err(refusal) if matches!(refusal.code.status(), 403 | 409) => lost.push(attempt.task_id.clone()),
                outcome => return outcome.map(Some),
            }
        }
    }
}

/// A claim's pick. Rivals on this replica take the next candidate, unless none is left.
struct Attempt<'a> {
    task_id: String,
    ledger: &'a Ledger,
}

impl<'a> Attempt<'a> {
    fn on_one_of(mut candidates: Vec<String>, ledger: &'a Ledger) -> Self {
        let mut taken = ledger.being_claimed.lock().unwrap();
        let free = candidates.iter().position(|id| taken.insert(id.clone()));
        Attempt { task_id: candidates.swap_remove(free.unwrap_or(0)), ledger }
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.ledger.being_claimed.lock().unwrap().remove(&self.task_id);
    }
}
