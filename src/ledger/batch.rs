//! Commands decided one after another, each on the state that those before it left.

use super::writer::{Executed, Job};
use super::{Clock, first_reply, unauthenticated};
use crate::domain::Time;
use crate::domain::decide::{Decision, Halt, World, decide};
use crate::domain::facts::Facts;
use crate::domain::names::TaskId;
use crate::domain::team::{Caller, Team};
use crate::store;
use crate::store::changes::{TaskChange, Written};
use crate::store::replies::StoredReply;
use crate::store::snapshot::{LedgerState, Snapshot, TaskRow};
use sqlx::PgConnection;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// Decided, and not yet written.
pub(super) struct Batch {
    pub executed: Vec<Executed>,
    pub changes: Vec<TaskChange>,
    pub ledger: LedgerState,
    /// The time of the decisions, before a test's or the demo's clock shifts it to `now`.
    pub real_now: Time,
    /// Every command succeeds and rewrites its task, so no answer rests on a row or a key that the write does not check.
    pub is_checked_by_its_write: bool,
    replies: Vec<StoredReply>,
    team: Arc<Team>,
    now: Time,
}

impl Batch {
    pub fn decide(jobs: &[Job], snapshot: Snapshot, facts: Facts, team: Arc<Team>, clock: &Clock) -> Batch {
        let Snapshot { ledger, tasks, digests, replies } = snapshot;
        let real_now = ledger.now();
        let now = clock.shifted(real_now);
        let replayed = replies.len();
        let facts = Facts { digests, ..facts };
        let mut deciding =
            Deciding { untouched: tasks, changes: BTreeMap::new(), facts, replies, successful_writes: 0 };
        let executed = jobs.iter().map(|job| deciding.decide(job, &team, now)).collect();
        let with_digests = |(id, change): (&TaskId, Box<TaskChange>)| TaskChange {
            digests: deciding.facts.digests.remove(id),
            ..*change
        };
        Batch {
            executed,
            changes: deciding.changes.into_iter().map(with_digests).collect(),
            ledger,
            real_now,
            is_checked_by_its_write: deciding.successful_writes == jobs.len(),
            replies: deciding.replies.split_off(replayed),
            team,
            now,
        }
    }

    pub fn writes_nothing(&self) -> bool {
        self.changes.is_empty() && self.replies.is_empty()
    }

    pub fn takes_more_statements(&self) -> bool {
        self.changes.iter().any(TaskChange::takes_more_statements)
    }

    pub async fn write(&self, db: &mut PgConnection) -> sqlx::Result<Written> {
        if self.writes_nothing() {
            return Ok(Written::default());
        }
        store::changes::write(db, &self.changes, &self.replies, &self.team, self.now, self.ledger.epoch).await
    }
}

/// What the commands so far have left.
struct Deciding<'a> {
    untouched: HashMap<TaskId, TaskRow>,
    /// In id order, so that two writers take rows in the same order.
    changes: BTreeMap<&'a TaskId, Box<TaskChange>>,
    facts: Facts,
    replies: Vec<StoredReply>,
    successful_writes: usize,
}

impl<'a> Deciding<'a> {
    fn decide(&mut self, job: &'a Job, team: &Team, now: Time) -> Executed {
        // By the team as this snapshot has it, so that nothing is written with a token just revoked.
        let caller = match &job.seat {
            Some(seat) => team.caller_in(seat, now),
            None => Some(Caller::ledger()),
        };
        let Some(caller) = caller else { return unauthenticated().into() };
        let id = &job.request.task_id;
        let current = self.changes.get(id).map(|change| &change.after).or_else(|| Some(&self.untouched.get(id)?.task));
        let found = job.request.command.creates() || current.is_some_and(|task| caller.visibility.admits(task));
        if let Some(first) = first_reply(job.key.filter(|_| found), &self.replies) {
            return Executed { reply: first.map_err(Halt::Refused), left_ticks: false };
        }
        let Decision { task, events, needs_tick, reply } =
            decide(current, &job.request, &caller, World { team, facts: &self.facts, now });
        if let (Some(key), Ok(answer)) = (job.key, &reply) {
            self.replies.push(StoredReply::new(key, answer));
        }
        let Some(after) = task else { return Executed { reply, left_ticks: false } };
        self.successful_writes += usize::from(reply.is_ok());
        let left_ticks = needs_tick || after.stirs_links(current);
        events.iter().for_each(|(event, _)| self.facts.absorb(event));
        let change = match self.changes.remove(id) {
            Some(mut earlier) => {
                earlier.events.extend(events);
                TaskChange { after, needs_tick: needs_tick || earlier.needs_tick, ..*earlier }
            }
            None => TaskChange { before: self.untouched.remove(id), after, events, digests: None, needs_tick },
        };
        self.changes.insert(id, Box::new(change));
        Executed { reply, left_ticks }
    }
}
