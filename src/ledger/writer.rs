//! The one write path. A writer takes whatever commands are waiting, and commits them together.

use super::batch::Batch;
use super::{Ledger, TRY_AGAIN, facts};
use crate::domain::decide::{Answer, Halt, Request};
use crate::domain::event::Change;
use crate::domain::refusal::{Code, Refusal};
use crate::domain::team::Seat;
use crate::store::changes::Written;
use crate::store::replies::Key;
use crate::store::snapshot::Snapshot;
use crate::store::{self, Lock};
use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, Postgres};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const BATCH_TIME_LIMIT: Duration = Duration::from_secs(12);
const KEEP_CONNECTION: Duration = Duration::from_millis(500);

pub(super) struct Job {
    pub request: Arc<Request>,
    /// `None` for the ledger's own commands.
    pub seat: Option<Seat>,
    pub key: Option<Key>,
    done: oneshot::Sender<Outcome>,
}

pub(super) struct Outcome {
    pub reply: Result<Answer, Halt>,
    /// The write has consequences for other tasks, which are yet to be applied.
    pub nudged: bool,
}

impl From<Refusal> for Outcome {
    fn from(refusal: Refusal) -> Self {
        Outcome { reply: Err(refusal.into()), nudged: false }
    }
}

/// Where a batch gets the state that it is decided on. Each way is slower and surer than the one before.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    Memory,
    Read,
    ReadUnderLocks,
}

impl Ledger {
    pub(super) async fn submit(&self, request: Arc<Request>, seat: Option<Seat>, key: Option<Key>) -> Outcome {
        let (done, outcome) = oneshot::channel();
        let _ = self.queue.sender.send(Job { request, seat, key, done }).await;
        outcome.await.unwrap_or_else(|_| Code::Unavailable.because(TRY_AGAIN).into())
    }

    /// One writer. Several may run, here and on other replicas: the database keeps them right.
    pub async fn write_until(&self, stop: CancellationToken) {
        let mut connection = None;
        loop {
            let mut jobs = Vec::new();
            let _in_flight = tokio::select! {
                biased;
                in_flight = self.queue.gather(&mut jobs) => Some(in_flight),
                () = stop.cancelled() => return,
                () = sleep(KEEP_CONNECTION), if connection.is_some() => connection.take().and(None),
            };
            // Whoever has given up was promised nothing, and may already be trying again.
            jobs.retain(|job| !job.done.is_closed());
            let (alone, together): (Vec<_>, Vec<_>) =
                jobs.into_iter().partition(|job| job.request.command.runs_alone());
            let mut batches: Vec<_> = alone.into_iter().rev().map(|job| vec![job]).chain([together]).collect();
            while let Some(batch) = batches.pop() {
                batches.extend(self.run(&mut connection, batch).await.into_iter().rev().map(|job| vec![job]));
            }
        }
    }

    /// Answers the jobs, or gives them back to be run one by one, so that a bad one never fails its neighbours.
    async fn run(&self, connection: &mut Option<PoolConnection<Postgres>>, jobs: Vec<Job>) -> Vec<Job> {
        if jobs.is_empty() {
            return jobs;
        }
        let attempt = async {
            let db = match connection {
                Some(db) => db,
                None => connection.insert(self.worker().await?),
            };
            self.commit(db, &jobs).await
        };
        let outcomes = match timeout(BATCH_TIME_LIMIT, attempt).await.unwrap_or(Err(sqlx::Error::PoolTimedOut)) {
            Ok(outcomes) => outcomes,
            Err(error) if jobs.len() > 1 && store::may_be_one_commands_fault(&error) => return jobs,
            Err(error) => {
                drop(connection.take().map(PoolConnection::detach));
                let refusal = Refusal::from(error);
                jobs.iter().map(|_| refusal.clone().into()).collect()
            }
        };
        for (job, outcome) in jobs.into_iter().zip(outcomes) {
            let _ = job.done.send(outcome);
        }
        vec![]
    }

    /// A write fails whole if anything that it was decided on has changed. It is then decided again on a surer basis.
    async fn commit(&self, db: &mut PgConnection, jobs: &[Job]) -> sqlx::Result<Vec<Outcome>> {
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
        let requests = jobs.iter().map(|job| &*job.request);
        let runs_alone = requests.clone().any(|request| request.command.runs_alone());
        let snapshot = match basis {
            Basis::Memory if runs_alone => None,
            Basis::Memory => self.recent.recall(requests),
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
        let mut db = store::begin(db, if alone { Lock::Alone } else { Lock::Shared }).await?;
        store::tasks::lock(&mut db, &task_ids(jobs, |_| true)).await?;
        let snapshot = read(&mut db, jobs).await?;
        let batch = self.decide(&mut db, jobs, snapshot).await?;
        let written = batch.write(&mut db).await?;
        db.commit().await?;
        Ok((batch, written))
    }

    async fn decide(&self, db: &mut PgConnection, jobs: &[Job], snapshot: Snapshot) -> sqlx::Result<Batch> {
        let moment = snapshot.moment;
        let roster = self.roster_at(db, moment.team_revision, moment.asked).await?;
        let facts = facts::load(db, facts::needs(jobs.iter().map(|job| &*job.request), &snapshot.tasks)).await?;
        Ok(Batch::decide(jobs, snapshot, facts, roster, &self.settings.clock))
    }

    fn account_for(&self, mut batch: Batch, written: Written) -> Vec<Outcome> {
        self.metrics.batch_size.observe(batch.outcomes.len() as f64);
        let events = || batch.changes.iter().flat_map(|change| &change.events);
        let escalations = events().filter(|(event, _)| matches!(event.change, Change::Escalated(_)));
        self.metrics.escalations.inc_by(escalations.count() as u64);
        if events().next().is_some() {
            self.signals.committed.send_modify(|count| *count += 1);
        }
        self.recent.keep(batch.moment, batch.real_now, batch.changes, written);
        batch.outcomes.iter_mut().for_each(|outcome| outcome.nudged &= written.nudged);
        batch.outcomes
    }
}

fn task_ids(jobs: &[Job], wanted: impl Fn(&Request) -> bool) -> Vec<&str> {
    jobs.iter().filter(|job| wanted(&job.request)).map(|job| job.request.task_id.as_str()).collect()
}

async fn read(db: &mut PgConnection, jobs: &[Job]) -> sqlx::Result<Snapshot> {
    let ids = task_ids(jobs, |_| true);
    let adding = task_ids(jobs, |request| request.command.adds_entries());
    store::snapshot::read(db, &ids, &adding, &jobs.iter().filter_map(|job| job.key).collect::<Vec<_>>()).await
}
