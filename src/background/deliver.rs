//! Queues deliveries from the feed and has them sent, at least once. The feed never waits for any of this.

use super::call::{self, Finished};
use super::{ROUND_LIMIT, round};
use crate::domain::Time;
use crate::domain::delivery::Status;
use crate::ledger::Ledger;
use crate::outbound::TIME_LIMIT;
use crate::store::deliveries::{Claimed, Claiming};
use crate::store::{self, Exclusion};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use sqlx::PgConnection;
use std::collections::{HashMap, HashSet};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// Calls in flight to one webhook. Each has its own window, so a slow one delays no other.
const WINDOW: i32 = 64;
const ALL_WINDOWS: i32 = 256;
const FOLDED_AT_ONCE: i32 = 500;
const QUEUED_AT_ONCE: i64 = 2000;
/// If this replica dies mid-call, another sends the delivery again after this long.
const LEASE: Duration = TIME_LIMIT.saturating_add(Duration::from_secs(5));

struct Dispatcher {
    to_make: mpsc::UnboundedSender<BoxFuture<'static, Finished>>,
    finished: mpsc::UnboundedReceiver<Finished>,
    in_flight: HashMap<String, i32>,
    unrecorded: Vec<Finished>,
}

/// The calls are made here, not in tasks of their own, so that they stay off the threads that requests run on.
pub async fn run(ledger: Ledger, stop: CancellationToken) {
    let (to_make, mut unmade) = mpsc::unbounded_channel::<BoxFuture<Finished>>();
    let (finishing, finished) = mpsc::unbounded_channel();
    let calling = stream::poll_fn(|context| unmade.poll_recv(context))
        .for_each_concurrent(None, |call| call.map(|finished| drop(finishing.send(finished))));
    let dispatcher = Dispatcher { to_make, finished, in_flight: HashMap::new(), unrecorded: vec![] };
    tokio::select! {
        () = calling => {}
        () = dispatcher.run(&ledger, stop) => {}
    }
}

impl Dispatcher {
    async fn run(mut self, ledger: &Ledger, stop: CancellationToken) {
        let forever = async {
            loop {
                if round(ledger, "deliveries", ROUND_LIMIT, self.turn(ledger, true)).await.is_none() {
                    continue;
                }
                tokio::select! {
                    Some(finished) = self.finished.recv() => self.collect(finished),
                    () = ledger.signals.deliveries_wanted.notified() => {}
                }
            }
        };
        stop.run_until_cancelled(forever).await;
        // Calls that are nearly done get to finish, which spares their receivers a repeat.
        let draining = async {
            while self.in_flight.values().any(|count| *count > 0)
                && let Some(finished) = self.finished.recv().await
            {
                self.collect(finished);
            }
        };
        let _ = timeout(Duration::from_secs(1), draining).await;
        let _ = timeout(Duration::from_secs(1), self.turn(ledger, false)).await;
    }

    /// Stores how the finished calls ended and, if it `claims`, queues what is new and starts what is due.
    async fn turn(&mut self, ledger: &Ledger, claims: bool) -> anyhow::Result<()> {
        let signals = &ledger.signals;
        let mut connection = ledger.worker().await?;
        let mut db = store::begin(&mut connection, Exclusion::OtherWebhookChanges).await?;
        while let Ok(finished) = self.finished.try_recv() {
            self.collect(finished);
        }
        let now = ledger.now();
        record(&mut db, &self.unrecorded, now).await?;
        let head = signals.relayed.borrow().1.position;
        let mut queued = *signals.queued.borrow();
        let mut due = vec![];
        if claims {
            if queued != head {
                queued = store::deliveries::queue(&mut db, head, QUEUED_AT_ONCE, now).await?;
            }
            self.in_flight.retain(|_, count| *count > 0);
            let claiming = Claiming {
                now,
                lease_ends: now + LEASE,
                window: WINDOW,
                all_windows: ALL_WINDOWS,
                busy: &self.in_flight,
                fold: FOLDED_AT_ONCE,
            };
            due = store::deliveries::claim(&mut db, claiming).await?;
        }
        db.commit().await?;
        signals.queued.send_replace(queued);
        if queued < head {
            signals.deliveries_wanted.notify_one();
        }
        for attempt in self.unrecorded.drain(..).flat_map(|finished| finished.attempts) {
            ledger.metrics.deliveries.get_or_create(&[("status", attempt.status.into())]).inc();
        }
        self.start(ledger, due);
        Ok(())
    }

    fn start(&mut self, ledger: &Ledger, due: Vec<Claimed>) {
        let mut folded: HashMap<String, Vec<Claimed>> = HashMap::new();
        for claimed in due {
            let id = claimed.receiver.subscription_id.clone();
            if claimed.receiver.format.is_chat() {
                folded.entry(id).or_default().push(claimed);
            } else {
                *self.in_flight.entry(id).or_default() += 1;
                let _ = self.to_make.send(call::to_webhook(ledger.clone(), claimed).boxed());
            }
        }
        for (id, claimed) in folded {
            *self.in_flight.entry(id).or_default() += 1;
            let _ = self.to_make.send(call::to_chat(ledger.clone(), claimed).boxed());
        }
    }

    fn collect(&mut self, finished: Finished) {
        self.in_flight.entry(finished.contact.subscription_id.clone()).and_modify(|count| *count -= 1);
        self.unrecorded.push(finished);
    }
}

async fn record(db: &mut PgConnection, calls: &[Finished], now: Time) -> sqlx::Result<()> {
    if calls.is_empty() {
        return Ok(());
    }
    store::deliveries::record(db, &Vec::from_iter(calls.iter().flat_map(|call| &call.attempts))).await?;
    store::subscriptions::note_contacts(db, &Vec::from_iter(calls.iter().map(|call| &call.contact))).await?;
    let mut troubled = HashSet::new();
    for call in calls {
        let id = &call.contact.subscription_id;
        if !call.moot.is_empty() {
            store::deliveries::discard(db, &call.moot).await?;
        }
        if !call.reminders.is_empty() {
            store::deliveries::remind(db, &call.reminders).await?;
        }
        let is_newly_disabled = call.receiver_is_gone && store::subscriptions::disable(db, id, now).await?;
        if let Some(dead) = call.attempts.iter().find(|attempt| attempt.status == Status::Dead)
            && (troubled.insert(id) || is_newly_disabled)
        {
            store::subscriptions::note_trouble(db, id, &dead.task_id, is_newly_disabled, now).await?;
        }
    }
    Ok(())
}
