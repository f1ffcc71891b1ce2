//! The one write path. A writer takes whatever commands are waiting, and commits them together.

use super::call::{replay, stored};
use super::directory::unauthenticated;
use super::{Ledger, TRY_AGAIN, facts};
use crate::domain::Time;
use crate::domain::command::Command;
use crate::domain::decide::{Answer, Decision, Halt, Request, World, decide};
use crate::domain::event::Change;
use crate::domain::facts::Facts;
use crate::domain::refusal::{Code, Refusal};
use crate::domain::team::{Caller, Seat, Team};
use crate::store::changes::TaskChange;
use crate::store::replies::{Key, Stored};
use crate::store::snapshot::Read;
use crate::store::team::Roster;
use crate::store::{self, Lock};
use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, Postgres};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const BATCH_TIME_LIMIT: Duration = Duration::from_secs(12);
const KEEP_CONNECTION: Duration = Duration::from_millis(500);

pub(super) struct Job {
    request: Arc<Request>,
    /// `None` for the ledger's own commands.
    seat: Option<Seat>,
    key: Option<Key>,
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

    /// First without locks, which takes two statements. If anything that was read has changed by the time of the write,
    /// the write fails whole, and the batch is done again under locks. A refusal alone never takes a lock.
    async fn commit(&self, db: &mut PgConnection, jobs: &[Job]) -> sqlx::Result<Vec<Outcome>> {
        let runs_alone = jobs.iter().any(|job| job.request.command.runs_alone());
        let mut plan = self.plan(db, jobs).await?;
        let needs_locks =
            !plan.is_empty() && (runs_alone || plan.changes.iter().any(TaskChange::takes_more_statements));
        let mut written = if needs_locks { None } else { Some(plan.write(db).await) };
        // A new task or key has no row to lock, so it can lose one more race.
        for _ in 0..2 {
            if written.as_ref().is_none_or(|written| written.as_ref().is_err_and(store::is_race)) {
                let under_locks = async {
                    let mut db = store::begin(db, if runs_alone { Lock::Alone } else { Lock::Shared }).await?;
                    store::tasks::lock(
                        &mut db,
                        &jobs.iter().map(|job| job.request.task_id.as_str()).collect::<Vec<_>>(),
                    )
                    .await?;
                    plan = self.plan(&mut db, jobs).await?;
                    plan.write(&mut db).await?;
                    db.commit().await
                };
                written = Some(Box::pin(under_locks).await);
            }
        }
        written.transpose()?;
        self.metrics.batch_size.observe(jobs.len() as f64);
        let events = || plan.changes.iter().flat_map(|change| &change.events);
        self.metrics
            .escalations
            .inc_by(events().filter(|(event, _)| matches!(event.change, Change::Escalated(_))).count() as u64);
        if events().next().is_some() {
            self.signals.committed.send_modify(|count| *count += 1);
        }
        Ok(plan.outcomes)
    }

    /// Reads what the commands need, and decides each.
    async fn plan(&self, db: &mut PgConnection, jobs: &[Job]) -> sqlx::Result<Plan> {
        let requests = || jobs.iter().map(|job| &*job.request);
        let ids: Vec<_> = requests().map(|request| request.task_id.as_str()).collect();
        let adding: Vec<_> = requests()
            .filter(|request| request.command.adds_entries())
            .map(|request| request.task_id.as_str())
            .collect();
        let keys: Vec<_> = jobs.iter().filter_map(|job| job.key).collect();

        let asked = Instant::now();
        let snapshot = store::snapshot::read(db, &ids, &adding, &keys).await?;
        let roster = self.roster_at(db, snapshot.team_revision, asked).await?;
        let (now, replayed) = (self.settings.clock.shifted(snapshot.now), snapshot.replies.len());
        let facts = Facts { digests: snapshot.digests, ..Facts::default() };
        let mut batch = Batch { untouched: snapshot.tasks, changes: BTreeMap::new(), facts, replies: snapshot.replies };
        facts::load(db, facts::needs(requests(), &batch.untouched), &mut batch.facts).await?;

        let decide = |job: &Job| {
            // By the team as this snapshot has it, so that nothing is written with a token just revoked.
            let caller = job
                .seat
                .as_ref()
                .map_or(Some(Caller::ledger()), |seat| roster.team.caller(&seat.token_id, seat.instance.clone(), now));
            caller.map_or_else(|| unauthenticated().into(), |caller| batch.decide(job, &caller, &roster.team, now))
        };
        let outcomes = jobs.iter().map(decide).collect();
        Ok(Plan {
            outcomes,
            changes: batch.changes.into_values().collect(),
            replies: batch.replies.split_off(replayed),
            roster,
            now,
            epoch: snapshot.epoch,
        })
    }
}

/// A batch, decided and not yet written.
struct Plan {
    outcomes: Vec<Outcome>,
    changes: Vec<TaskChange>,
    replies: Vec<Stored>,
    roster: Arc<Roster>,
    now: Time,
    epoch: i64,
}

impl Plan {
    fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.replies.is_empty()
    }

    async fn write(&mut self, db: &mut PgConnection) -> sqlx::Result<()> {
        let nudged = !self.is_empty()
            && store::changes::write(db, &self.changes, &self.replies, &self.roster.team, self.now, self.epoch).await?;
        self.outcomes.iter_mut().for_each(|outcome| outcome.nudged &= nudged);
        Ok(())
    }
}

/// The state that a batch's commands see, each after those before it.
struct Batch {
    untouched: HashMap<String, Read>,
    /// In id order, so that two writers take rows in the same order.
    changes: BTreeMap<String, TaskChange>,
    facts: Facts,
    replies: Vec<Stored>,
}

impl Batch {
    fn decide(&mut self, job: &Job, caller: &Caller, team: &Team, now: Time) -> Outcome {
        let id = &job.request.task_id;
        let current = self.changes.get(id).map(|change| &change.after).or_else(|| Some(&self.untouched.get(id)?.task));
        let found =
            matches!(job.request.command, Command::Create(_)) || current.is_some_and(|task| task.is_visible_to(caller));
        if let Some(first_answer) = replay(job.key.filter(|_| found), &self.replies) {
            return Outcome { reply: first_answer.map_err(Halt::Refused), nudged: false };
        }
        let Decision { task, events, needs_tick, reply } =
            decide(current, &job.request, caller, World { team, facts: &self.facts, now });
        if let (Some(key), Ok(answer)) = (job.key, &reply) {
            self.replies.push(stored(key, answer));
        }
        let Some(after) = task else { return Outcome { reply, nudged: false } };
        let nudged = needs_tick || after.stirs_links(current);
        let mut change = match self.changes.remove(id) {
            Some(earlier) => TaskChange { after, ..earlier },
            None => TaskChange {
                before: self.untouched.remove(id),
                after,
                events: vec![],
                digests: None,
                needs_tick: false,
            },
        };
        events.iter().for_each(|(event, _)| self.facts.absorb(event));
        if events.iter().any(|(event, _)| event.changes_entries()) {
            change.digests = self.facts.digests.get(id).cloned();
        }
        change.events.extend(events);
        change.needs_tick |= needs_tick;
        self.changes.insert(id.clone(), change);
        Outcome { reply, nudged }
    }
}
