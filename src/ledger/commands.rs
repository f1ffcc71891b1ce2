//! Sending commands to the writer, and what goes on around that: gates, claims, waits for locks, consequences.

use super::call::replay;
use super::signals::Topic;
use super::{Call, Ledger};
use crate::api::requests::Waiting;
use crate::domain::command::Command;
use crate::domain::decide::{Answer, GateVerdict, Halt, Request};
use crate::domain::refusal::{Code, Result};
use crate::store;
use futures_util::future::join_all;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

const TICKS_AT_ONCE: i64 = 128;

impl Ledger {
    pub async fn execute(&self, call: &Call, request: Request) -> Result<Answer> {
        request.command.check_form()?;
        let mut request = Arc::new(Request { traceparent: call.traceparent.clone(), ..request });
        loop {
            let outcome = self.submit(request.clone(), Some(call.caller.seat.clone()), call.key()).await;
            if outcome.nudged {
                self.settle_quietly().await;
            }
            match outcome.reply {
                Ok(answer) => return Ok(answer),
                Err(Halt::Refused(refusal)) => {
                    self.metrics.conflicts.inc_by((refusal.code == Code::VersionConflict).into());
                    return Err(refusal);
                }
                Err(Halt::AskGate) => {
                    Arc::make_mut(&mut request).gate = Some(Box::pin(self.ask_gate(call, &request)).await?)
                }
            }
        }
    }

    /// Asked between two tries of the command, so that no lock is held while a gate thinks.
    async fn ask_gate(&self, call: &Call, request: &Request) -> Result<GateVerdict> {
        let (roster, role) = (self.roster_since(std::time::Instant::now()).await?, &call.caller.role);
        let Some((url, secret)) = roster.team.role(role).handoff_gate.as_ref().zip(roster.gate_secrets.get(role))
        else {
            return Ok(GateVerdict { allow: true, reason: None });
        };
        let mut packet = match &request.command {
            Command::Offer(packet) => json!(packet),
            Command::Create(creation) => json!(creation.packet),
            _ => unreachable!("only an offer asks a gate"),
        };
        if let Some(task) = store::tasks::get(&mut *self.reader().await?, &request.task_id).await? {
            let standing = [
                ("goal", Some(&task.goal)),
                ("next_required", task.current_next_required()),
                ("to_role", task.offer.as_ref().map(|offer| &offer.to_role)),
            ];
            standing
                .into_iter()
                .for_each(|(field, value)| packet[field] = json!(packet[field].as_str().or(value.map(String::as_str))));
        }
        (packet["task_id"], packet["from_role"]) = (json!(request.task_id), json!(role));
        Ok(self.outbound.ask_gate(url, secret, packet.to_string()).await)
    }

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

    pub async fn lock(&self, call: &Call, request: Request, waiting: Waiting) -> Result<Answer> {
        let Command::Lock(wanted) = &request.command else { unreachable!("only `locks` is routed here") };
        let mut wait = self.wait(call, Topic::Feed, waiting);
        loop {
            let refusal = match self.execute(call, request.clone()).await {
                Err(refusal) if refusal.code == Code::Locked => refusal,
                outcome => return outcome,
            };
            // Trying stops every other write for a moment, so look first.
            loop {
                if !wait.for_signal().await? {
                    return Err(refusal);
                }
                let holders = store::links::lock_holders(&mut *self.reader().await?, &wanted.resources).await?;
                if holders.values().all(|(task_id, _)| *task_id == request.task_id) {
                    break;
                }
            }
        }
    }

    /// Fires the timers that are due, and applies what other tasks' changes and CI's news have left owing.
    pub async fn catch_up(&self) -> Result<()> {
        loop {
            let mut db = self.worker().await?;
            let now = self.settings.clock.shifted(store::snapshot::of_keys(&mut db, &[]).await?.moment.now());
            let due = store::tasks::with_timer_due(&mut db, now, TICKS_AT_ONCE).await?;
            drop(db);
            self.tick(&due).await?;
            // By turns, so that a backlog of one kind does not make the other late.
            if !self.settle_some().await? && due.len() < TICKS_AT_ONCE as usize {
                return Ok(());
            }
        }
    }

    /// Lets a caller see its write's consequences at once. They are durable, so the timers would apply them anyway.
    pub(super) async fn settle_quietly(&self) {
        let ledger = self.clone();
        // In a task of its own, so that a caller who hangs up does not cut a round short.
        let settling =
            async move { while let Ok(Ok(true)) = timeout(Duration::from_secs(20), ledger.settle_some()).await {} };
        let _ = timeout(Duration::from_secs(2), tokio::spawn(settling)).await;
    }

    /// Ticks some of the tasks that have been nudged. False if there were none.
    async fn settle_some(&self) -> Result<bool> {
        let _one_at_a_time = self.settling.lock().await;
        let (ids, mut tasks): (Vec<_>, Vec<_>) =
            store::links::nudges(&mut *self.worker().await?, TICKS_AT_ONCE).await?.into_iter().unzip();
        if ids.is_empty() {
            return Ok(false);
        }
        tasks.sort();
        tasks.dedup();
        self.tick(&tasks).await?;
        store::links::drop_nudges(&mut *self.worker().await?, &ids).await?;
        Ok(true)
    }

    async fn tick(&self, task_ids: &[String]) -> Result<()> {
        let ticks = task_ids.iter().map(|id| self.submit(Arc::new(Request::new(id, Command::Tick)), None, None));
        join_all(ticks).await.into_iter().try_for_each(|outcome| match outcome.reply {
            Err(Halt::Refused(refusal)) => Err(refusal),
            _ => Ok(()),
        })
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
