//! Ticking the tasks whose timers are due, or that something outside them has left a tick pending for.

use super::Ledger;
use super::writer::{self, Job};
use crate::domain::command::Command;
use crate::domain::decide::{Halt, Request};
use crate::domain::names::TaskId;
use crate::domain::refusal::{Code, Result};
use crate::store::ticks::PendingTick;
use crate::store::{self, Exclusion};
use chrono::TimeDelta;
use futures_util::future::join_all;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

/// Few, so that a round is short.
const TICKS_AT_ONCE: usize = 32;
/// A task that cannot be ticked is tried again after this long, in case it has been mended.
const RETRY_AFTER: TimeDelta = TimeDelta::minutes(5);

/// Tasks to tick, each with the pending ticks that this settles.
type Due = BTreeMap<TaskId, Vec<i64>>;

fn due_for(pending: impl IntoIterator<Item = PendingTick>) -> Due {
    let mut due = Due::new();
    pending.into_iter().for_each(|tick| due.entry(tick.task_id).or_default().push(tick.id));
    due
}

pub async fn catch_up(ledger: &Ledger) -> Result<()> {
    while round(ledger).await? {}
    Ok(())
}

/// Some of each kind of work, so that a backlog of one does not make the others late. True if there was any.
pub async fn round(ledger: &Ledger) -> Result<bool> {
    let limit = TICKS_AT_ONCE as i64;
    let mut db = ledger.worker().await?;
    let now = ledger.settings.clock.shifted(store::snapshot::of_keys(&mut db, &[]).await?.ledger.now());
    if store::evidence::has_silent_job(&mut db, now).await? {
        let mut db = store::begin(&mut db, Exclusion::Nobody).await?;
        for commit in store::evidence::lose_silent_jobs(&mut db, now, limit).await? {
            store::ticks::add_for_commit(&mut db, &commit).await?;
        }
        db.commit().await?;
    }
    let mut due = due_for(store::ticks::pending(&mut db, limit).await?);
    let timers = store::ticks::timers_due(&mut db, now, limit).await?;
    let retiming = store::ticks::next_retiming(&mut db, limit).await?;
    drop(db);
    for id in timers.into_iter().chain(retiming.iter().flat_map(|retiming| retiming.task_ids().cloned())) {
        due.entry(id).or_default();
    }
    let had_work = !due.is_empty() || retiming.is_some();
    let started = Instant::now();
    tick(ledger, due).await?;
    if let Some(retiming) = &retiming {
        let mut db = ledger.begin_work().await?;
        store::ticks::advance_retiming(&mut db, retiming).await?;
        db.commit().await?;
        // Nobody is waiting for these, so they leave the writers half of the time.
        sleep(started.elapsed()).await;
    }
    Ok(had_work)
}

/// Lets a caller see its write's consequences at once. They are durable, so the background would apply them anyway.
pub(super) async fn settle(ledger: &Ledger, mut owed: Vec<PendingTick>) {
    if owed.is_empty() {
        return;
    }
    let ledger = ledger.clone();
    // From the newest, while the background takes the oldest.
    let settling = async move {
        while !owed.is_empty() {
            let newest = owed.split_off(owed.len().saturating_sub(TICKS_AT_ONCE));
            let Ok(more) = tick(&ledger, due_for(newest)).await else { return };
            owed.extend(more);
        }
    };
    let mut settling = tokio::spawn(settling);
    let _ = timeout(Duration::from_secs(2), &mut settling).await;
    settling.abort();
}

/// Gives what is then owed. Fails only if the database does: a task with a fault of its own is set aside, and holds up no other.
async fn tick(ledger: &Ledger, due: Due) -> Result<Vec<PendingTick>> {
    let is_of_flood = due.len() >= TICKS_AT_ONCE;
    let tick = |(id, pays): (&TaskId, &Vec<i64>)| {
        let job = Job::new(Arc::new(Request::new(id.clone(), Command::Tick)), None, None);
        writer::submit(ledger, Job { pays: pays.clone(), is_of_flood, ..job })
    };
    let outcomes = join_all(Vec::from_iter(due.iter().map(tick))).await;
    let mut owed = Vec::new();
    let mut faulty = Vec::new();
    let mut unpaid = Vec::new();
    for ((id, pays), executed) in due.into_iter().zip(outcomes) {
        match executed.reply {
            Err(Halt::Refused(refusal)) if refusal.code == Code::Unavailable => return Err(refusal),
            Err(_) => {
                faulty.push(id);
                unpaid.extend(pays);
            }
            Ok(_) => owed.extend(executed.owed),
        }
    }
    if !faulty.is_empty() {
        let mut db = ledger.begin_work().await?;
        store::ticks::put_off(&mut db, &faulty, &unpaid, ledger.now() + RETRY_AFTER).await?;
        db.commit().await?;
    }
    Ok(owed)
}
