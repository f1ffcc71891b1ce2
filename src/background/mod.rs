//! What runs without being asked. Every replica runs all of it; the database decides who does each piece of work.

mod call;
mod deliver;
mod index;
mod relay;
mod trace;

use crate::ledger::{Ledger, removal, sightings, ticks, writer};
use crate::store::{self, Exclusion};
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
const KEEP_UNFINISHED_UPLOADS: TimeDelta = TimeDelta::minutes(10);

/// Each task ends soon after `stop` is canceled.
pub fn start(ledger: &Ledger, stop: &CancellationToken) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    for _ in 0..WRITERS {
        tasks.spawn(keep_running(ledger.clone(), stop.clone(), writer::run));
    }
    tasks.spawn(keep_running(ledger.clone(), stop.clone(), relay::run));
    tasks.spawn(keep_running(ledger.clone(), stop.clone(), deliver::run));
    let mut chores = vec![
        Chore::new("timers", Duration::from_millis(250), |ledger| {
            Box::pin(async move { Ok(ticks::catch_up(&ledger).await?) })
        }),
        Chore {
            limit: index::ROUND_LIMIT,
            ..Chore::new("indexing", Duration::ZERO, |ledger| Box::pin(index::catch_up(ledger)))
        },
        Chore::new("pruning", Duration::from_secs(60), |ledger| Box::pin(prune(ledger))),
        Chore::new("sightings", Duration::from_secs(10), |ledger| {
            Box::pin(async move { Ok(sightings::store(&ledger).await?) })
        }),
        Chore::new("planning", Duration::from_millis(250), |ledger| Box::pin(refresh_plans(ledger))),
    ];
    if ledger.settings.retention.is_some() {
        let retiring = Chore::new("retention", Duration::from_secs(5), |ledger| {
            Box::pin(async move { Ok(removal::retire(&ledger).await?) })
        });
        chores.push(Chore { limit: Duration::from_secs(300), ..retiring });
    }
    if ledger.settings.telemetry.is_some() {
        let exporting = Chore::new("tracing", Duration::from_millis(500), |ledger| Box::pin(trace::catch_up(ledger)));
        chores.push(Chore { limit: trace::ROUND_LIMIT, ..exporting });
    }
    for chore in chores {
        tasks.spawn(keep_running(ledger.clone(), stop.clone(), move |ledger, stop| chore.repeat(ledger, stop)));
    }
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

/// Work that is done in rounds, with a pause after each.
#[derive(Clone, Copy)]
struct Chore {
    name: &'static str,
    pause: Duration,
    limit: Duration,
    work: Work,
}

impl Chore {
    fn new(name: &'static str, pause: Duration, work: Work) -> Self {
        Chore { name, pause, limit: ROUND_LIMIT, work }
    }

    async fn repeat(self, ledger: Ledger, stop: CancellationToken) {
        let forever = async {
            loop {
                round(self.name, self.limit, (self.work)(ledger.clone())).await;
                sleep(self.pause).await;
            }
        };
        stop.run_until_cancelled(forever).await;
    }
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
    let mut connection = ledger.worker().await?;
    loop {
        let mut db = store::begin(&mut connection, Exclusion::Nobody).await?;
        let replies = store::replies::prune(&mut db, ledger.now() - KEEP_REPLIES, AT_ONCE).await?;
        let deliveries = store::deliveries::prune(&mut db, ledger.now() - KEEP_DELIVERIES, AT_ONCE).await?;
        let uploads = store::attachments::prune(&mut db, ledger.now() - KEEP_UNFINISHED_UPLOADS).await?;
        db.commit().await?;
        if replies + deliveries + uploads == 0 {
            return Ok(());
        }
    }
}

/// Most growth comes with events, so an idle ledger is seldom asked.
async fn refresh_plans(ledger: Ledger) -> anyhow::Result<()> {
    let mut relayed = ledger.signals.relayed.subscribe();
    let head = relayed.borrow().1;
    let _ = timeout(Duration::from_secs(5), relayed.wait_for(|(_, latest)| *latest != head)).await;
    Ok(store::plans::refresh(&mut *ledger.worker().await?).await?)
}
