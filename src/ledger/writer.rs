//! The one write path. A writer takes whatever commands are waiting, and commits them together.

use super::call::{replay, stored};
use super::directory::unauthenticated;
use super::{Ledger, TRY_AGAIN, facts};
use crate::domain::command::Command;
use crate::domain::decide::{Answer, Halt, Request, World, decide};
use crate::domain::event::Change;
use crate::domain::facts::Facts;
use crate::domain::refusal::{Code, Refusal};
use crate::domain::task::Task;
use crate::domain::team::{Caller, Seat};
use crate::store::changes::TaskChange;
use crate::store::replies::{Key, Stored};
use crate::store::{self, Lock};
use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, Postgres};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

const MAX_BATCH: usize = 128;
const BATCH_TIME_LIMIT: Duration = Duration::from_secs(12);
const KEEP_CONNECTION: Duration = Duration::from_millis(500);

pub(super) struct Queue {
    sender: mpsc::Sender<Job>,
    receiver: Mutex<mpsc::Receiver<Job>>,
}

impl Default for Queue {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(1024);
        Queue { sender, receiver: Mutex::new(receiver) }
    }
}

struct Job {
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

    /// One writer. Several may run, here and on other replicas: the database's locks keep them right.
    pub async fn write_until(&self, stop: CancellationToken) {
        let mut connection = None;
        loop {
            let mut jobs = Vec::new();
            let arrival = async { self.queue.receiver.lock().await.recv_many(&mut jobs, MAX_BATCH).await };
            tokio::select! {
                biased;
                _ = arrival => {}
                () = stop.cancelled() => return,
                () = tokio::time::sleep(KEEP_CONNECTION), if connection.is_some() => connection = None,
            }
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
            match self.commit(db, &jobs).await {
                // A twin request on another writer has just taken the key or the id. A second look sees it.
                Err(error) if jobs.len() == 1 && store::is_race(&error) => self.commit(db, &jobs).await,
                outcome => outcome,
            }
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

    async fn commit(&self, db: &mut PgConnection, jobs: &[Job]) -> sqlx::Result<Vec<Outcome>> {
        let requests = || jobs.iter().map(|job| &*job.request);
        let ids: Vec<_> = requests().map(|request| request.task_id.as_str()).collect();
        let adding: Vec<_> = requests()
            .filter(|request| request.command.adds_entries())
            .map(|request| request.task_id.as_str())
            .collect();
        let keys: Vec<_> = jobs.iter().filter_map(|job| job.key).collect();
        let lock = if requests().any(|request| request.command.runs_alone()) { Lock::Alone } else { Lock::Shared };

        let mut db = store::begin(db, lock).await?;
        let mut batch = Batch::default();
        for (task, digests) in store::tasks::lock(&mut db, &ids, &adding).await? {
            batch.facts.digests.extend(digests.map(|digests| (task.id.clone(), digests)));
            batch.untouched.insert(task.id.clone(), task);
        }
        let asked = Instant::now();
        let moment = store::replies::moment(&mut db, &keys).await?;
        let roster = self.roster_at(&mut db, moment.team_revision, asked).await?;
        let now = self.settings.clock.shifted(moment.now);
        let needs = facts::needs(requests(), &batch.untouched);
        facts::load(&mut db, needs, &mut batch.facts).await?;

        let replayed = moment.replies.len();
        batch.replies = moment.replies;
        let mut replies = Vec::with_capacity(jobs.len());
        for job in jobs {
            // Judged by the team as it is under the lock, so that nothing is written with a token just revoked.
            let caller = job
                .seat
                .as_ref()
                .map_or(Some(Caller::ledger()), |seat| roster.team.caller(&seat.token_id, seat.instance.clone(), now));
            replies.push(match caller {
                Some(caller) => batch.decide(job, &caller, &roster.team, now),
                None => (Err(unauthenticated().into()), false),
            });
        }

        let changes: Vec<_> = batch.changes.into_values().collect();
        let fresh = &batch.replies[replayed..];
        let writes = !(changes.is_empty() && fresh.is_empty());
        let nudged = writes && store::changes::write(&mut db, &changes, fresh, &roster.team, now).await?;
        db.commit().await?;

        self.metrics.batch_size.observe(jobs.len() as f64);
        let events = changes.iter().flat_map(|change| &change.events);
        self.metrics
            .escalations
            .inc_by(events.clone().filter(|(event, _)| matches!(event.change, Change::Escalated(_))).count() as u64);
        if events.count() > 0 {
            self.signals.committed.send_modify(|count| *count += 1);
        }
        Ok(replies.into_iter().map(|(reply, may_nudge)| Outcome { reply, nudged: nudged && may_nudge }).collect())
    }
}

/// The state that a batch's commands see, each after those before it.
#[derive(Default)]
struct Batch {
    untouched: HashMap<String, Task>,
    /// In id order, so that two writers insert in the same order.
    changes: BTreeMap<String, TaskChange>,
    facts: Facts,
    replies: Vec<Stored>,
}

impl Batch {
    /// The reply, and whether the command may have nudged other tasks.
    fn decide(
        &mut self,
        job: &Job,
        caller: &Caller,
        team: &crate::domain::team::Team,
        now: crate::domain::Time,
    ) -> (Result<Answer, Halt>, bool) {
        let id = &job.request.task_id;
        let current = self.changes.get(id).map(|change| &change.after).or_else(|| self.untouched.get(id));
        let found =
            matches!(job.request.command, Command::Create(_)) || current.is_some_and(|task| task.is_visible_to(caller));
        if let Some(first_answer) = replay(job.key.filter(|_| found), &self.replies) {
            return (first_answer.map_err(Halt::Refused), false);
        }
        let decision = decide(current, &job.request, caller, World { team, facts: &self.facts, now });
        if let (Some(key), Ok(answer)) = (job.key, &decision.reply) {
            self.replies.push(stored(key, answer));
        }
        let Some(after) = decision.task else { return (decision.reply, false) };
        let may_nudge = decision.needs_tick || after.has_ended();
        let earlier = self.changes.remove(id);
        let mut change = match earlier {
            Some(earlier) => TaskChange { after, ..earlier },
            None => TaskChange {
                before: self.untouched.remove(id),
                after,
                events: vec![],
                digests: None,
                needs_tick: false,
            },
        };
        decision.events.iter().for_each(|(event, _)| self.facts.absorb(event));
        if decision.events.iter().any(|(event, _)| event.changes_entries()) {
            change.digests = self.facts.digests.get(id).cloned();
        }
        change.events.extend(decision.events);
        change.needs_tick |= decision.needs_tick;
        self.changes.insert(id.clone(), change);
        (decision.reply, may_nudge)
    }
}
