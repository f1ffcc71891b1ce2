//! What runs without being asked. Every replica runs all of it; the database decides who does each piece of work.

mod deliver;
mod index;
mod relay;

use crate::ledger::Ledger;
use crate::store;
use chrono::TimeDelta;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::panic::AssertUnwindSafe;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// While one writer waits for the disk, the other works.
const WRITERS: usize = 2;
/// A round that takes this long is stuck on a dead connection.
const ROUND_LIMIT: Duration = Duration::from_secs(20);
const KEEP_REPLIES: TimeDelta = TimeDelta::hours(24);
const KEEP_DELIVERIES: TimeDelta = TimeDelta::days(30);

/// Each task ends soon after `stop` is canceled.
pub fn start(ledger: &Ledger, stop: &CancellationToken) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    for _ in 0..WRITERS {
        tasks.spawn(keep_running(ledger.clone(), stop.clone(), |ledger, stop| async move {
            ledger.write_until(stop).await
        }));
    }
    tasks.spawn(keep_running(ledger.clone(), stop.clone(), relay::run));
    tasks.spawn(keep_running(ledger.clone(), stop.clone(), deliver::run));
    let every = |chore| repeat(chore, ledger.clone(), stop.clone());
    let timers: Work = |ledger| Box::pin(async move { Ok(ledger.catch_up().await?) });
    tasks.spawn(every(("timers", Duration::from_millis(250), ROUND_LIMIT, timers)));
    tasks.spawn(every(("indexing", Duration::ZERO, index::ROUND_LIMIT, |ledger| Box::pin(index::catch_up(ledger)))));
    tasks.spawn(every(("pruning", Duration::from_secs(60), ROUND_LIMIT, |ledger| Box::pin(prune(ledger)))));
    tasks
}

/// A panic fails the work in hand, not the replica.
async fn keep_running<F: Future<Output = ()>>(
    ledger: Ledger,
    stop: CancellationToken,
    run: impl Fn(Ledger, CancellationToken) -> F,
) {
    while AssertUnwindSafe(run(ledger.clone(), stop.clone())).catch_unwind().await.is_err() {
        tracing::error!("a background task panicked, and is restarted");
    }
}

type Work = fn(Ledger) -> BoxFuture<'static, anyhow::Result<()>>;

async fn repeat(
    (name, pause, limit, work): (&'static str, Duration, Duration, Work),
    ledger: Ledger,
    stop: CancellationToken,
) {
    let rounds = move |ledger: Ledger, stop: CancellationToken| async move {
        let forever = async {
            loop {
                round(name, limit, work(ledger.clone())).await;
                sleep(pause).await;
            }
        };
        stop.run_until_cancelled(forever).await;
    };
    keep_running(ledger, stop, rounds).await;
}

/// Runs one round of work. After a failure it pauses, so that an outage does not flood the log.
async fn round<T>(name: &str, limit: Duration, work: impl Future<Output = anyhow::Result<T>>) -> Option<T> {
    match timeout(limit, work).await.unwrap_or_else(|_| Err(anyhow::anyhow!("it ran out of time"))) {
        Ok(done) => return Some(done),
        Err(error) => tracing::warn!(%error, "{name}: a round failed, and will be tried again"),
    }
    sleep(Duration::from_millis(500)).await;
    None
}

pub async fn prune(ledger: Ledger) -> anyhow::Result<()> {
    const AT_ONCE: i64 = 5000;
    let mut db = ledger.worker().await?;
    while store::replies::prune(&mut db, ledger.now() - KEEP_REPLIES, AT_ONCE).await? > 0 {}
    while store::deliveries::prune(&mut db, ledger.now() - KEEP_DELIVERIES, AT_ONCE).await? > 0 {}
    Ok(())
}
