//! Queues deliveries from the feed and has them sent, at least once. The feed never waits for any of this.

use super::call::{self, Finished};
use super::{ROUND_LIMIT, round};
use crate::domain::Time;
use crate::domain::delivery::Status;
use crate::ledger::Ledger;
use crate::outbound::TIME_LIMIT;
use crate::store::deliveries::{Claimed, Claiming};
use crate::store::{self, Exclusion};
use sqlx::PgConnection;
use std::collections::{HashMap, HashSet};
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// Calls in flight to one webhook. Each has its own window, so a slow one delays no other.
const WINDOW: i32 = 64;
const FOLDED_AT_ONCE: i32 = 500;
const QUEUED_AT_ONCE: i64 = 2000;
/// If this replica dies mid-call, another sends the delivery again after this long.
const LEASE: Duration = TIME_LIMIT.saturating_add(Duration::from_secs(5));
const POLL: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Dispatcher {
    calls: JoinSet<Finished>,
    in_flight: HashMap<String, i32>,
    unrecorded: Vec<Finished>,
}

pub async fn run(ledger: Ledger, stop: CancellationToken) {
    let mut dispatcher = Dispatcher::default();
    let forever = async {
        loop {
            round("deliveries", ROUND_LIMIT, dispatcher.turn(&ledger, true)).await;
            tokio::select! {
                Some(Ok(finished)) = dispatcher.calls.join_next() => dispatcher.collect(finished),
                () = ledger.signals.deliveries_wanted.notified() => {}
                () = sleep(POLL) => {}
            }
        }
    };
    stop.run_until_cancelled(forever).await;
    // Calls that are nearly done get to finish, which spares their receivers a repeat.
    let draining = async {
        while let Some(Ok(finished)) = dispatcher.calls.join_next().await {
            dispatcher.collect(finished);
        }
    };
    let _ = timeout(Duration::from_secs(1), draining).await;
    let _ = timeout(Duration::from_secs(1), dispatcher.turn(&ledger, false)).await;
}

impl Dispatcher {
    /// Stores how the finished calls ended and, if it `claims`, queues what is new and starts what is due.
    async fn turn(&mut self, ledger: &Ledger, claims: bool) -> anyhow::Result<()> {
        let signals = &ledger.signals;
        let mut connection = ledger.worker().await?;
        let mut db = store::begin(&mut connection, Exclusion::OtherWebhookChanges).await?;
        while let Some(Ok(finished)) = self.calls.try_join_next() {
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
            let claiming =
                Claiming { now, lease_ends: now + LEASE, window: WINDOW, busy: &self.in_flight, fold: FOLDED_AT_ONCE };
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
                self.calls.spawn(call::to_webhook(ledger.clone(), claimed));
            }
        }
        for claimed in folded.into_values() {
            self.calls.spawn(call::to_chat(ledger.clone(), claimed));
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
