//! Ticking the tasks whose timers are due, or that something outside them has left a tick pending for.

use super::{Ledger, writer};
use crate::domain::command::Command;
use crate::domain::decide::{Halt, Request};
use crate::domain::names::TaskId;
use crate::domain::refusal::{Code, Result};
use crate::store::{self, Exclusion};
use chrono::TimeDelta;
use futures_util::future::join_all;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

const TICKS_AT_ONCE: i64 = 128;
/// A task that cannot be ticked is tried again after this long, in case it has been mended.
const RETRY_AFTER: TimeDelta = TimeDelta::minutes(5);

/// Fires the timers that are due, and applies what other tasks' changes and CI's news have left owing.
pub async fn catch_up(ledger: &Ledger) -> Result<()> {
    loop {
        let mut db = ledger.worker().await?;
        let now = ledger.settings.clock.shifted(store::snapshot::of_keys(&mut db, &[]).await?.ledger.now());
        let due = store::ticks::timers_due(&mut db, now, TICKS_AT_ONCE).await?;
        if store::evidence::has_silent_job(&mut db, now).await? {
            let mut db = store::begin(&mut db, Exclusion::Nobody).await?;
            for commit in store::evidence::lose_silent_jobs(&mut db, now, TICKS_AT_ONCE).await? {
                store::ticks::add_for_commit(&mut db, &commit).await?;
            }
            db.commit().await?;
        }
        drop(db);
        tick(ledger, &due).await?;
        // By turns, so that a backlog of one kind does not make the other late.
        if !settle_some(ledger).await? && due.len() < TICKS_AT_ONCE as usize {
            return Ok(());
        }
    }
}

/// Lets a caller see its write's consequences at once. They are durable, so the timers would apply them anyway.
pub(super) async fn settle(ledger: &Ledger) {
    let ledger = ledger.clone();
    // In a task of its own, so that a caller who hangs up does not cut a round short.
    let settling =
        async move { while let Ok(Ok(true)) = timeout(Duration::from_secs(20), settle_some(&ledger)).await {} };
    let _ = timeout(Duration::from_secs(2), tokio::spawn(settling)).await;
}

/// Runs some of the pending ticks. False if there were none.
async fn settle_some(ledger: &Ledger) -> Result<bool> {
    let _one_at_a_time = ledger.settling.lock().await;
    let pending = store::ticks::pending(&mut *ledger.worker().await?, TICKS_AT_ONCE).await?;
    if pending.is_empty() {
        return Ok(false);
    }
    let mut tasks: Vec<_> = pending.iter().map(|tick| tick.task_id.clone()).collect();
    tasks.sort();
    tasks.dedup();
    tick(ledger, &tasks).await?;
    let mut db = ledger.workers.begin_with(store::begin_statement(Exclusion::Nobody)).await?;
    store::ticks::remove(&mut db, &pending).await?;
    db.commit().await?;
    Ok(true)
}

/// Fails only if the database does. A task with a fault of its own is set aside, and holds up no other.
async fn tick(ledger: &Ledger, task_ids: &[TaskId]) -> Result<()> {
    let tick = |id: &TaskId| writer::submit(ledger, Arc::new(Request::new(id.clone(), Command::Tick)), None, None);
    let mut faulty = Vec::new();
    for (id, executed) in task_ids.iter().zip(join_all(task_ids.iter().map(tick)).await) {
        match executed.reply {
            Err(Halt::Refused(refusal)) if refusal.code == Code::Unavailable => return Err(refusal),
            Err(_) => faulty.push(id.clone()),
            Ok(_) => {}
        }
    }
    if !faulty.is_empty() {
        let mut db = ledger.workers.begin_with(store::begin_statement(Exclusion::Nobody)).await?;
        store::ticks::put_off(&mut db, &faulty, ledger.now() + RETRY_AFTER).await?;
        db.commit().await?;
    }
    Ok(())
}
