//! Moves committed outbox rows to the feed, and wakes this replica's waiting clients.

use super::{ROUND_LIMIT, round};
use crate::ledger::Ledger;
use crate::ledger::health::RELAY;
use crate::ledger::signals::Topic;
use crate::store::feed::{Mark, News};
use crate::store::{self, Exclusion};
use sqlx::PgConnection;
use std::time::Duration;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

const EVENTS_AT_ONCE: i64 = 2000;
/// Under load, events gather for this long and are published together.
const GATHER: Duration = Duration::from_millis(20);
/// A round costs a commit, so the pause grows with the events in the last one, up to three times as long.
const BUSY_ROUND: i64 = 200;
const VACUUM_AFTER_ROWS: i64 = 5000;

pub async fn run(ledger: Ledger, stop: CancellationToken) {
    let signals = &ledger.signals;
    let mut committed = signals.committed.subscribe();
    let mut unvacuumed = 0;
    let forever = async {
        loop {
            let count = *committed.borrow_and_update();
            let publishing = round(&ledger, RELAY, ROUND_LIMIT, publish(&ledger, count, &mut unvacuumed));
            let Some(events) = publishing.await.filter(|events| *events < EVENTS_AT_ONCE) else { continue };
            let head = ledger.window.head().position;
            let next_round = async {
                sleep(GATHER * (1 + events / BUSY_ROUND).min(3) as u32).await;
                tokio::select! {
                    _ = committed.changed() => {}
                    () = signals.next_pulse_with(|pulse| pulse.unpublished_since.is_some() || pulse.head != head) => {}
                }
            };
            tokio::select! {
                () = next_round => {}
                () = signals.hurry.notified() => {}
            }
        }
    };
    stop.run_until_cancelled(forever).await;
}

/// Gives the number of events published.
async fn publish(ledger: &Ledger, committed: u64, unvacuumed: &mut i64) -> anyhow::Result<i64> {
    let signals = &ledger.signals;
    let mut db = ledger.worker().await?;
    let mut transaction = store::begin(&mut db, Exclusion::OtherRelays).await?;
    let events = store::feed::publish(&mut transaction, EVENTS_AT_ONCE).await?;
    transaction.commit().await?;
    let head = store::feed::head(&mut db).await?;
    let has_moved = head != ledger.window.head();
    if has_moved {
        announce(ledger, &mut db, head).await?;
    }
    let is_emptied = events < EVENTS_AT_ONCE;
    signals.relayed.send_modify(|relayed| *relayed = (if is_emptied { committed } else { relayed.0 }, head));
    if has_moved && signals.pulse.borrow().queued_to.is_some() {
        signals.deliveries_wanted.notify_one();
    }
    *unvacuumed += events;
    if *unvacuumed >= VACUUM_AFTER_ROWS {
        *unvacuumed = 0;
        store::feed::vacuum_outbox(&mut db).await?;
    }
    Ok(events)
}

/// Whoever starts to listen after `head` was read goes to the database after that, and so misses nothing.
async fn announce(ledger: &Ledger, db: &mut PgConnection, head: Mark) -> anyhow::Result<()> {
    let window = &ledger.window;
    while window.head().position < head.position && (window.is_in_use() || ledger.signals.has_listeners()) {
        let from = window.head().position;
        let news = store::feed::news(db, (from, head.position.min(from + EVENTS_AT_ONCE))).await?;
        if news.is_empty() {
            break;
        }
        let topics = |entry: &News| {
            Vec::from_iter(entry.roles().map(Topic::Role).chain([Topic::Task(entry.row.task_id.clone())]))
        };
        ledger.signals.wake(news.iter().flat_map(topics));
        window.extend(news, &ledger.team.current().await?);
    }
    // Nobody is waiting, or the feed has gone back.
    if window.head() != head {
        window.skip_to(head);
        ledger.signals.wake_all();
    }
    Ok(())
}
