//! What runs without being asked. Every replica runs all of it; the database decides who does each piece of work.
//! Each round is bounded, and a job whose rounds keep failing shows in [`crate::ledger::health`].

mod call;
mod deliver;
mod index;
mod pulse;
mod relay;
mod trace;

use crate::heavy;
use crate::ledger::{Ledger, WRITERS, removal, sightings, ticks, writer};
use crate::store::{self, Exclusion};
use chrono::TimeDelta;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::panic::AssertUnwindSafe;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// A round that takes this long is stuck on a dead connection.
const ROUND_LIMIT: Duration = Duration::from_secs(20);
/// For rounds that read whole histories. One that ran out of time would be tried again for ever.
const HEAVY_ROUND_LIMIT: Duration = Duration::from_secs(300);
const KEEP_REPLIES: TimeDelta = TimeDelta::hours(24);
const KEEP_DELIVERIES: TimeDelta = TimeDelta::days(30);
const KEEP_UNFINISHED_UPLOADS: TimeDelta = TimeDelta::minutes(10);

/// Each task ends soon after `stop` is canceled.
pub fn start(ledger: &Ledger, stop: &CancellationToken) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    for lane in WRITERS {
        tasks.spawn(keep_running(ledger.clone(), stop.clone(), move |ledger, stop| writer::run(ledger, lane, stop)));
    }
    tasks.spawn(keep_running(ledger.clone(), stop.clone(), relay::run));
    tasks.spawn(keep_running(ledger.clone(), stop.clone(), |ledger, stop| {
        heavy::on_own_thread(deliver::run(ledger, stop))
    }));
    for chore in chores(ledger) {
        tasks.spawn(keep_running(ledger.clone(), stop.clone(), move |ledger, stop| async move {
            let repeating = stop.run_until_cancelled_owned(chore.repeat(ledger));
            if chore.is_heavy {
                heavy::on_own_thread(repeating).await
            } else {
                repeating.await
            };
        }));
    }
    tasks
}

fn chores(ledger: &Ledger) -> Vec<Chore> {
    let light = |name, round, pause| Chore { name, round, pause, is_heavy: false };
    let heavy = |name, round, pause| Chore { name, round, pause, is_heavy: true };
    let mut chores = vec![
        light("pulse", |ledger| pulse::take(ledger).boxed(), |ledger| pulse::pause(ledger).boxed()),
        light(
            "timers",
            |ledger| async { Ok(ticks::round(ledger).await?) }.boxed(),
            |ledger| ledger.signals.next_pulse_with(|pulse| pulse::has_ticks(ledger, pulse)).boxed(),
        ),
        light("pruning", |ledger| prune(ledger).boxed(), |_| sleep(Duration::from_secs(60)).boxed()),
        light(
            "sightings",
            |ledger| async { Ok(sightings::store(ledger).await.map(|()| false)?) }.boxed(),
            |_| sleep(Duration::from_secs(10)).boxed(),
        ),
        light("planning", |ledger| refresh_plans(ledger).boxed(), |ledger| until_tables_may_grow(ledger).boxed()),
        heavy("indexing", |ledger| index::round(ledger).boxed(), |ledger| index::pause(ledger).boxed()),
    ];
    if ledger.settings.retention.is_some() {
        chores.push(heavy(
            "retention",
            |ledger| async { Ok(removal::retire(ledger).await.map(|()| false)?) }.boxed(),
            |_| sleep(Duration::from_secs(5)).boxed(),
        ));
    }
    if ledger.settings.telemetry.is_some() {
        chores.push(heavy(
            "tracing",
            |ledger| trace::round(ledger).boxed(),
            |_| sleep(Duration::from_millis(500)).boxed(),
        ));
    }
    chores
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

#[derive(Clone, Copy)]
struct Chore {
    name: &'static str,
    /// Says whether there may be more to do at once.
    round: fn(&Ledger) -> BoxFuture<'_, anyhow::Result<bool>>,
    pause: fn(&Ledger) -> BoxFuture<'_, ()>,
    is_heavy: bool,
}

impl Chore {
    async fn repeat(self, ledger: Ledger) {
        let limit = if self.is_heavy { HEAVY_ROUND_LIMIT } else { ROUND_LIMIT };
        loop {
            if round(&ledger, self.name, limit, (self.round)(&ledger)).await == Some(false) {
                (self.pause)(&ledger).await;
            }
        }
    }
}

/// Runs one round of work. After a failure it pauses, so that an outage does not flood the log.
async fn round<T>(
    ledger: &Ledger,
    name: &'static str,
    limit: Duration,
    work: impl Future<Output = anyhow::Result<T>>,
) -> Option<T> {
    ledger.health.note_start(name, ledger.now());
    match timeout(limit, work).await.unwrap_or_else(|_| Err(anyhow::anyhow!("it ran out of time"))) {
        Ok(done) => {
            ledger.health.note_success(name);
            return Some(done);
        }
        Err(error) => {
            let error = error.downcast_ref().map_or_else(|| error.to_string(), store::explain);
            tracing::warn!(error, "{name}: a round failed, and will be tried again");
        }
    }
    sleep(Duration::from_millis(500)).await;
    None
}

pub async fn prune(ledger: &Ledger) -> anyhow::Result<bool> {
    const AT_ONCE: i64 = 5000;
    let mut connection = ledger.worker().await?;
    let mut db = store::begin(&mut connection, Exclusion::Nobody).await?;
    let replies = store::replies::prune(&mut db, ledger.now() - KEEP_REPLIES, AT_ONCE).await?;
    let deliveries = store::deliveries::prune(&mut db, ledger.now() - KEEP_DELIVERIES, AT_ONCE).await?;
    let uploads = store::attachments::prune(&mut db, ledger.now() - KEEP_UNFINISHED_UPLOADS).await?;
    db.commit().await?;
    Ok(replies + deliveries + uploads > 0)
}

async fn refresh_plans(ledger: &Ledger) -> anyhow::Result<bool> {
    store::plans::refresh(&mut *ledger.worker().await?).await?;
    Ok(false)
}

/// Most growth comes with events, so an idle ledger is seldom asked.
async fn until_tables_may_grow(ledger: &Ledger) {
    let mut relayed = ledger.signals.relayed.subscribe();
    let head = relayed.borrow().1;
    sleep(Duration::from_millis(250)).await;
    let _ = timeout(Duration::from_secs(5), relayed.wait_for(|(_, latest)| *latest != head)).await;
}
