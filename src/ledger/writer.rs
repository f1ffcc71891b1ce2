//! The one write path. A writer takes whatever commands are waiting, and commits them together.

use super::batch::Batch;
use super::queue::Lane;
use super::{Ledger, TRY_AGAIN, facts};
use crate::domain::decide::{Answer, Halt, Request};
use crate::domain::event::Change;
use crate::domain::facts::Needs;
use crate::domain::names::TaskId;
use crate::domain::refusal::{Code, Refusal};
use crate::domain::team::Seat;
use crate::heavy;
use crate::store::replies::Key;
use crate::store::ticks::PendingTick;
use crate::store::{self, Exclusion};
use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, Postgres};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const BATCH_TIME_LIMIT: Duration = Duration::from_secs(12);
const KEEP_CONNECTION: Duration = Duration::from_millis(500);
/// A new task or key has no row to lock, and what a command rests on can grow, so it can lose a race even under locks.
const TRIES_UNDER_LOCKS: usize = 3;

pub(super) struct Job {
    pub request: Arc<Request>,
    /// As far as they are known before the task is read.
    pub needs: Needs,
    /// `None` for the ledger's own commands.
    pub seat: Option<Seat>,
    pub key: Option<Key>,
    /// The pending ticks that it settles.
    pub pays: Vec<i64>,
    /// Its sender has many more under way.
    pub is_of_flood: bool,
}

impl Job {
    pub fn new(request: Arc<Request>, seat: Option<Seat>, key: Option<Key>) -> Job {
        let needs = request.command.needs(&request.task_id, None);
        Job { needs, request, seat, key, pays: vec![], is_of_flood: false }
    }

    /// A batch's facts are loaded before any of it is decided, so `earlier` must not change this one's.
    fn must_wait_for(&self, earlier: &Job) -> bool {
        let is_same_task = self.request.task_id == earlier.request.task_id;
        // The write finds the tasks that are owed a tick by the links that were stored before it.
        (is_same_task && (self.needs.takes_queries() || !earlier.needs.named.is_empty()))
            || self.needs.named.contains(&earlier.request.task_id)
            || earlier.needs.named.contains(&self.request.task_id)
            || earlier.needs.disturbs(&self.needs)
            || self.needs.disturbs(&earlier.needs)
    }
}

pub(super) struct Queued {
    job: Arc<Job>,
    done: oneshot::Sender<Executed>,
}

pub(super) struct Executed {
    pub reply: Result<Answer, Halt>,
    /// It may have consequences for other tasks, and these are the ones that are yet to be applied.
    pub stirs_others: bool,
    pub owed: Vec<PendingTick>,
}

impl Executed {
    pub fn with(reply: Result<Answer, Halt>) -> Executed {
        Executed { reply, stirs_others: false, owed: vec![] }
    }
}

impl From<Refusal> for Executed {
    fn from(refusal: Refusal) -> Self {
        Executed::with(Err(refusal.into()))
    }
}

/// A heavy command is a batch of its own, on its own thread and connection, so that it holds up no writer.
pub(super) async fn submit(ledger: &Ledger, job: Job) -> Executed {
    let job = Arc::new(job);
    let mut kib = 0;
    if !heavy::is_aside() {
        let (done, executed) = oneshot::channel();
        let ticket = ledger.lanes.choose(job.is_of_flood);
        let _ = ledger.lanes.queue(ticket.lane).sender.send(Queued { job: job.clone(), done }).await;
        let executed = executed.await.unwrap_or_else(|_| Code::Unavailable.because(TRY_AGAIN).into());
        let Err(Halt::Refused(Refusal { heavy_kib: Some(needed), .. })) = executed.reply else { return executed };
        kib = needed;
    }
    let alone = Box::pin(write_alone(ledger.clone(), job.clone()));
    let outcome = match &job.seat {
        Some(seat) => heavy::aside(&seat.token_id, kib, alone).await.unwrap_or_else(|crowded| Err(crowded.into())),
        // A timer must not wait behind callers' large replies.
        None => {
            let _one_at_a_time = ledger.heavy_tick.lock().await;
            heavy::on_own_thread(alone).await
        }
    };
    outcome.unwrap_or_else(Executed::from)
}

async fn write_alone(ledger: Ledger, job: Arc<Job>) -> Result<Executed, Refusal> {
    Ok(commit(&ledger, &mut *ledger.reader().await?, &[job]).await?.remove(0))
}

/// One writer. Several may run, here and on other replicas: the database keeps them right.
pub async fn run(ledger: Ledger, lane: Lane, stop: CancellationToken) {
    let mut connection = None;
    loop {
        let mut queued = Vec::new();
        let _in_flight = tokio::select! {
            biased;
            in_flight = ledger.lanes.queue(lane).gather(&mut queued) => Some(in_flight),
            () = stop.cancelled() => return,
            () = sleep(KEEP_CONNECTION), if connection.is_some() => {
                connection = None;
                None
            }
        };
        // Whoever has given up was promised nothing, and may already be trying again.
        queued.retain(|queued| !queued.done.is_closed());
        while !queued.is_empty() {
            let mut batches = vec![take_batch(&mut queued)];
            while let Some(batch) = batches.pop() {
                let mut first_half = answer(&ledger, &mut connection, batch).await;
                let second_half = first_half.split_off(first_half.len() / 2);
                batches.extend([second_half, first_half].into_iter().filter(|half| !half.is_empty()));
            }
        }
    }
}

/// Takes the jobs that can be decided together.
fn take_batch(waiting: &mut Vec<Queued>) -> Vec<Queued> {
    let mut batch: Vec<Queued> = Vec::with_capacity(waiting.len());
    for queued in std::mem::take(waiting) {
        let must_wait = batch.iter().any(|earlier| queued.job.must_wait_for(&earlier.job));
        if must_wait { waiting.push(queued) } else { batch.push(queued) }
    }
    batch
}

/// Answers the jobs, or gives them back to be tried in halves, so that a bad or heavy one never fails its neighbours.
async fn answer(ledger: &Ledger, connection: &mut Option<PoolConnection<Postgres>>, batch: Vec<Queued>) -> Vec<Queued> {
    let jobs: Vec<_> = batch.iter().map(|queued| queued.job.clone()).collect();
    let attempt = async {
        let db = match connection {
            Some(db) => db,
            None => connection.insert(ledger.worker().await?),
        };
        commit(ledger, db, &jobs).await
    };
    let executed = match timeout(BATCH_TIME_LIMIT, attempt).await.unwrap_or(Err(sqlx::Error::PoolTimedOut)) {
        Ok(executed) => executed,
        Err(error) if jobs.len() > 1 && store::may_be_one_commands_fault(&error) => return batch,
        Err(error) => {
            // A connection that may be broken is closed, not given back to the pool.
            if !store::may_be_one_commands_fault(&error) {
                drop(connection.take().map(PoolConnection::detach));
            }
            let refusal = Refusal::from(error);
            jobs.iter().map(|_| refusal.clone().into()).collect()
        }
    };
    for (queued, executed) in batch.into_iter().zip(executed) {
        let _ = queued.done.send(executed);
    }
    vec![]
}

/// A batch is decided with nothing locked, and its write fails whole if anything that it was decided on has changed.
/// It is then decided again under locks. A refusal alone never takes one.
async fn commit(ledger: &Ledger, db: &mut PgConnection, jobs: &[Arc<Job>]) -> sqlx::Result<Vec<Executed>> {
    let mut batch = decide(ledger, db, jobs).await?;
    let mut tries = 0;
    let mut written = if batch.takes_more_statements() {
        Box::pin(under_locks(ledger, db, jobs, &mut batch)).await
    } else {
        batch.write(db, jobs).await
    };
    while written.as_ref().is_err_and(store::is_race) && tries < TRIES_UNDER_LOCKS {
        tries += 1;
        written = Box::pin(under_locks(ledger, db, jobs, &mut batch)).await;
    }
    written?;
    ledger.metrics.batch_size.observe(jobs.len() as f64);
    let events = || batch.changes.iter().flat_map(|change| &change.events);
    let escalations = events().filter(|(event, _)| matches!(event.change, Change::Escalated(_)));
    ledger.metrics.escalations.inc_by(escalations.count() as u64);
    if events().next().is_some() {
        ledger.signals.note_commit(events().flat_map(|(_, news_for)| news_for));
    }
    Ok(batch.executed)
}

/// `batch` says what to lock, and is decided anew.
async fn under_locks(ledger: &Ledger, db: &mut PgConnection, jobs: &[Arc<Job>], batch: &mut Batch) -> sqlx::Result<()> {
    let mut db = store::begin(db, Exclusion::RuleChanges).await?;
    store::guards::lock(&mut db, &batch.guards).await?;
    let changed = batch.changes.iter().map(|change| &change.after.id);
    store::tasks::lock(&mut db, &distinct(changed.chain(jobs.iter().flat_map(tasks_of)))).await?;
    // They can be as large as a task, and would be in memory twice.
    batch.changes.clear();
    *batch = decide(ledger, &mut db, jobs).await?;
    batch.write(&mut db, jobs).await?;
    db.commit().await
}

async fn decide(ledger: &Ledger, db: &mut PgConnection, jobs: &[Arc<Job>]) -> sqlx::Result<Batch> {
    let keys: Vec<_> = jobs.iter().filter_map(|job| job.key).collect();
    let with_digests = distinct(jobs.iter().filter(|job| job.needs.digests).map(|job| &job.request.task_id));
    let snapshot = store::snapshot::read(db, &distinct(jobs.iter().flat_map(tasks_of)), &with_digests, &keys).await?;
    let team = ledger.team.at(db, snapshot.ledger.team_revision, snapshot.ledger.asked).await?;
    let grounds = facts::load(db, &team, jobs, &snapshot.tasks).await?;
    Ok(Batch::decide(jobs, snapshot, grounds, team, &ledger.settings.clock))
}

fn tasks_of(job: &Arc<Job>) -> impl Iterator<Item = &TaskId> {
    job.needs.named.iter().chain([&job.request.task_id])
}

fn distinct<'a>(ids: impl Iterator<Item = &'a TaskId>) -> Vec<&'a TaskId> {
    let mut ids = Vec::from_iter(ids);
    ids.sort_unstable();
    ids.dedup();
    ids
}
