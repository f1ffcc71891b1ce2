//! The one write path. A writer takes whatever commands are waiting, and commits them together.

use super::batch::Batch;
use super::{Ledger, TRY_AGAIN, facts};
use crate::domain::decide::{Answer, Halt, Request};
use crate::domain::event::Change;
use crate::domain::facts::Needs;
use crate::domain::names::TaskId;
use crate::domain::refusal::{Code, Refusal};
use crate::domain::team::Seat;
use crate::store::changes::Written;
use crate::store::replies::Key;
use crate::store::snapshot::Snapshot;
use crate::store::{self, Exclusion};
use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, Postgres};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const BATCH_TIME_LIMIT: Duration = Duration::from_secs(12);
const KEEP_CONNECTION: Duration = Duration::from_millis(500);

pub(super) struct Job {
    pub request: Arc<Request>,
    /// As far as they are known before the task is read.
    pub needs: Needs,
    /// `None` for the ledger's own commands.
    pub seat: Option<Seat>,
    pub key: Option<Key>,
    done: oneshot::Sender<Executed>,
}

pub(super) struct Executed {
    pub reply: Result<Answer, Halt>,
    /// The write has consequences for other tasks, which are yet to be applied.
    pub left_ticks: bool,
}

impl From<Refusal> for Executed {
    fn from(refusal: Refusal) -> Self {
        Executed { reply: Err(refusal.into()), left_ticks: false }
    }
}

/// Where a batch gets the state that it is decided on. Each way is slower and surer than the one before.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    Memory,
    Read,
    ReadUnderLocks,
}

pub(super) async fn submit(ledger: &Ledger, request: Arc<Request>, seat: Option<Seat>, key: Option<Key>) -> Executed {
    let (done, executed) = oneshot::channel();
    let needs = request.command.needs(&request.task_id, None);
    let _ = ledger.queue.sender.send(Job { request, needs, seat, key, done }).await;
    executed.await.unwrap_or_else(|_| Code::Unavailable.because(TRY_AGAIN).into())
}

/// One writer. Several may run, here and on other replicas: the database keeps them right.
pub async fn run(ledger: Ledger, stop: CancellationToken) {
    let writer = Writer { ledger: &ledger };
    let mut connection = None;
    loop {
        let mut jobs = Vec::new();
        let _in_flight = tokio::select! {
            biased;
            in_flight = ledger.queue.gather(&mut jobs) => Some(in_flight),
            () = stop.cancelled() => return,
            () = sleep(KEEP_CONNECTION), if connection.is_some() => {
                connection = None;
                None
            }
        };
        // Whoever has given up was promised nothing, and may already be trying again.
        jobs.retain(|job| !job.done.is_closed());
        let mut batches = form_batches(jobs);
        while let Some(batch) = batches.pop_front() {
            let to_run_singly = writer.answer(&mut connection, batch).await;
            batches.extend(to_run_singly.into_iter().map(|job| vec![job]));
        }
    }
}

/// A batch's facts are loaded before any of it is decided. So a command that reads any, beside an earlier one for the
/// same task, waits for a batch of its own, like one that runs alone.
fn form_batches(jobs: Vec<Job>) -> VecDeque<Vec<Job>> {
    let mut together: Vec<Job> = Vec::with_capacity(jobs.len());
    let mut batches = VecDeque::new();
    for job in jobs {
        let follows_another = || together.iter().any(|earlier| earlier.request.task_id == job.request.task_id);
        if job.needs.runs_alone || (job.needs.takes_queries() && follows_another()) {
            batches.push_back(vec![job]);
        } else {
            together.push(job);
        }
    }
    if !together.is_empty() {
        batches.push_front(together);
    }
    batches
}

struct Writer<'a> {
    ledger: &'a Ledger,
}

impl Writer<'_> {
    /// Answers the jobs, or gives them back to be run one by one, so that a bad one never fails its neighbours.
    async fn answer(&self, connection: &mut Option<PoolConnection<Postgres>>, jobs: Vec<Job>) -> Vec<Job> {
        let attempt = async {
            let db = match connection {
                Some(db) => db,
                None => connection.insert(self.ledger.worker().await?),
            };
            self.commit(db, &jobs).await
        };
        let executed = match timeout(BATCH_TIME_LIMIT, attempt).await.unwrap_or(Err(sqlx::Error::PoolTimedOut)) {
            Ok(executed) => executed,
            Err(error) if jobs.len() > 1 && store::may_be_one_commands_fault(&error) => return jobs,
            Err(error) => {
                // A connection that may be broken is closed, not given back to the pool.
                if !store::may_be_one_commands_fault(&error) {
                    drop(connection.take().map(PoolConnection::detach));
                }
                let refusal = Refusal::from(error);
                jobs.iter().map(|_| refusal.clone().into()).collect()
            }
        };
        for (job, executed) in jobs.into_iter().zip(executed) {
            let _ = job.done.send(executed);
        }
        vec![]
    }

    /// A write fails whole if anything that it was decided on has changed. It is then decided again on a surer basis.
    async fn commit(&self, db: &mut PgConnection, jobs: &[Job]) -> sqlx::Result<Vec<Executed>> {
        let mut lost_race = None;
        // A new task or key has no row to lock, so it can lose one more race.
        for basis in [Basis::Memory, Basis::Read, Basis::ReadUnderLocks, Basis::ReadUnderLocks] {
            match self.attempt(db, jobs, basis).await {
                Ok(Some((batch, written))) => return Ok(self.account_for(batch, written)),
                Ok(None) => {}
                Err(error) if store::is_race(&error) => lost_race = Some(error),
                Err(error) => return Err(error),
            }
        }
        Err(lost_race.expect("under locks, only a race stops a write"))
    }

    /// `None` if this basis is not sure enough for these commands. A refusal alone never takes a lock.
    async fn attempt(
        &self,
        db: &mut PgConnection,
        jobs: &[Job],
        basis: Basis,
    ) -> sqlx::Result<Option<(Batch, Written)>> {
        let runs_alone = jobs.iter().any(|job| job.needs.runs_alone);
        let snapshot = match basis {
            Basis::Memory if runs_alone => None,
            Basis::Memory => self.ledger.recent.recall(jobs),
            Basis::Read => Some(read(db, jobs).await?),
            Basis::ReadUnderLocks => return Box::pin(self.under_locks(db, jobs, runs_alone)).await.map(Some),
        };
        let Some(snapshot) = snapshot else { return Ok(None) };
        let batch = self.decide(db, jobs, snapshot).await?;
        let needs_locks = batch.takes_more_statements() || (runs_alone && !batch.writes_nothing());
        if needs_locks || (basis == Basis::Memory && !batch.is_checked_by_its_write) {
            return Ok(None);
        }
        let written = batch.write(db).await?;
        Ok(Some((batch, written)))
    }

    async fn under_locks(&self, db: &mut PgConnection, jobs: &[Job], alone: bool) -> sqlx::Result<(Batch, Written)> {
        let mut db = store::begin(db, if alone { Exclusion::AllWrites } else { Exclusion::SpanningWrites }).await?;
        store::tasks::lock(&mut db, &task_ids(jobs, |_| true)).await?;
        let snapshot = read(&mut db, jobs).await?;
        let batch = self.decide(&mut db, jobs, snapshot).await?;
        let written = batch.write(&mut db).await?;
        db.commit().await?;
        Ok((batch, written))
    }

    async fn decide(&self, db: &mut PgConnection, jobs: &[Job], snapshot: Snapshot) -> sqlx::Result<Batch> {
        let team = self.ledger.team.at(db, snapshot.ledger.team_revision, snapshot.ledger.asked).await?;
        let needs = facts::needs(jobs.iter().map(|job| &*job.request), &snapshot.tasks);
        let facts = facts::load(db, &team, needs, &snapshot.tasks).await?;
        Ok(Batch::decide(jobs, snapshot, facts, team, &self.ledger.settings.clock))
    }

    fn account_for(&self, mut batch: Batch, written: Written) -> Vec<Executed> {
        let ledger = self.ledger;
        ledger.metrics.batch_size.observe(batch.executed.len() as f64);
        let events = || batch.changes.iter().flat_map(|change| &change.events);
        let escalations = events().filter(|(event, _)| matches!(event.change, Change::Escalated(_)));
        ledger.metrics.escalations.inc_by(escalations.count() as u64);
        if events().next().is_some() {
            ledger.signals.committed.send_modify(|count| *count += 1);
        }
        ledger.recent.keep(batch.ledger, batch.real_now, batch.changes, written);
        batch.executed.iter_mut().for_each(|executed| executed.left_ticks &= written.left_ticks);
        batch.executed
    }
}

/// Each once.
fn task_ids(jobs: &[Job], wanted: impl Fn(&Job) -> bool) -> Vec<&TaskId> {
    let mut ids: Vec<_> = jobs.iter().filter(|job| wanted(job)).map(|job| &job.request.task_id).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

async fn read(db: &mut PgConnection, jobs: &[Job]) -> sqlx::Result<Snapshot> {
    let keys: Vec<_> = jobs.iter().filter_map(|job| job.key).collect();
    store::snapshot::read(db, &task_ids(jobs, |_| true), &task_ids(jobs, |job| job.needs.digests), &keys).await
}
