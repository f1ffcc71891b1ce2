//! Moves committed outbox rows to the feed, and wakes this replica's waiting clients.

use super::{ROUND_LIMIT, round};
use crate::ledger::Ledger;
use crate::ledger::signals::Topic;
use crate::store::{self, Exclusion};
use std::time::Duration;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// How soon another replica's events are noticed. Polling needs no LISTEN, so it works through PgBouncer.
const POLL: Duration = Duration::from_millis(100);
/// Under load, events gather for this long and are published together.
const GATHER: Duration = Duration::from_millis(20);
/// A round costs a commit, so the pause grows with the events in the last one, up to three times as long.
const BUSY_ROUND: i64 = 200;
const VACUUM_AFTER_ROWS: i64 = 5000;

pub async fn run(ledger: Ledger, stop: CancellationToken) {
    let mut committed = ledger.signals.committed.subscribe();
    let mut unvacuumed = 0;
    let forever = async {
        loop {
            let count = *committed.borrow_and_update();
            let events = round("relay", ROUND_LIMIT, publish(&ledger, count, &mut unvacuumed)).await.unwrap_or(0);
            let next_round = async {
                sleep(GATHER * (1 + events / BUSY_ROUND).min(3) as u32).await;
                let _ = tokio::time::timeout(POLL, committed.changed()).await;
            };
            tokio::select! {
                () = next_round => {}
                () = ledger.signals.hurry.notified() => {}
            }
        }
    };
    stop.run_until_cancelled(forever).await;
}

/// Gives the number of events published.
async fn publish(ledger: &Ledger, committed: u64, unvacuumed: &mut i64) -> anyhow::Result<i64> {
    // Keeps the team fresh on an idle replica, so that a revocation reaches its open streams.
    ledger.team.current().await?;
    let signals = &ledger.signals;
    let mut db = ledger.worker().await?;
    let mut transaction = store::begin(&mut db, Exclusion::OtherRelays).await?;
    let published = store::feed::publish(&mut transaction).await?;
    transaction.commit().await?;
    ledger
        .metrics
        .outbox_lag_seconds
        .set(published.oldest.map_or(0.0, |at| (ledger.now() - at).as_seconds_f64().max(0.0)));

    // The head is read before the topics: whoever starts to listen later reads the database after that.
    let head = store::feed::head(&mut db).await?;
    let before = signals.relayed.borrow().1;
    let topics = signals.topics();
    if head != before && !topics.is_empty() {
        let watched: Vec<_> =
            topics.into_iter().filter_map(|topic| if let Topic::Task(id) = topic { Some(id) } else { None }).collect();
        let (tasks, roles) = store::feed::news(&mut db, (before.position, head.position), &watched).await?;
        signals.wake(tasks.into_iter().map(Topic::Task).chain(roles.into_iter().map(Topic::Role)).chain([Topic::Feed]));
    }
    signals.relayed.send_replace((committed, head));
    if head != before {
        signals.deliveries_wanted.notify_one();
    }

    *unvacuumed += published.events;
    if *unvacuumed >= VACUUM_AFTER_ROWS {
        *unvacuumed = 0;
        store::feed::vacuum_outbox(&mut db).await?;
    }
    Ok(published.events)
}
