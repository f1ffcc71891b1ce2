//! Commands decided one after another, each on the state that those before it left.

use super::facts::Grounds;
use super::writer::{Executed, Job};
use super::{Clock, first_reply, unauthenticated};
use crate::domain::Time;
use crate::domain::decide::{Decision, Halt, World, decide};
use crate::domain::facts::Facts;
use crate::domain::names::TaskId;
use crate::domain::team::{Caller, Team};
use crate::store;
use crate::store::changes::{TaskChange, Write};
use crate::store::guards::Guards;
use crate::store::replies::StoredReply;
use crate::store::snapshot::{LedgerState, Snapshot, TaskRow};
use sqlx::PgConnection;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub(super) struct Batch {
    pub executed: Vec<Executed>,
    pub changes: Vec<TaskChange>,
    pub guards: Guards,
    ledger: LedgerState,
    replies: Vec<StoredReply>,
    team: Arc<Team>,
    now: Time,
}

impl Batch {
    pub fn decide(jobs: &[Arc<Job>], snapshot: Snapshot, grounds: Grounds, team: Arc<Team>, clock: &Clock) -> Batch {
        let Snapshot { ledger, tasks, digests, replies } = snapshot;
        let Grounds { facts, guards, linked_to, not_before } = grounds;
        let now = clock.shifted(ledger.now().max(not_before));
        let replayed = replies.len();
        let facts = Facts { digests, ..facts };
        let mut deciding = Deciding { untouched: tasks, changes: BTreeMap::new(), facts, replies };
        let executed = jobs.iter().map(|job| deciding.decide(job, &team, now)).collect();
        let Deciding { mut changes, mut facts, mut replies, .. } = deciding;
        if !changes.is_empty() {
            for row in linked_to {
                changes.entry(row.task.id.clone()).or_insert_with(|| Box::new(TaskChange::touching(row)));
            }
        }
        let with_digests =
            |(id, change): (_, Box<TaskChange>)| TaskChange { digests: facts.digests.remove(&id), ..*change };
        let changes = changes.into_iter().map(with_digests).collect();
        Batch { executed, changes, guards, ledger, replies: replies.split_off(replayed), team, now }
    }

    pub fn takes_more_statements(&self) -> bool {
        self.changes.iter().any(TaskChange::takes_more_statements)
    }

    /// `jobs` are those that it was decided for.
    pub async fn write(&mut self, db: &mut PgConnection, jobs: &[Arc<Job>]) -> sqlx::Result<()> {
        let Batch { executed, changes, guards, ledger, replies, team, now } = self;
        if changes.is_empty() && replies.is_empty() {
            return Ok(());
        }
        let paid_ticks = &Vec::from_iter(jobs.iter().flat_map(|job| &job.pays).copied());
        let write = Write { changes, replies, paid_ticks, since: ledger, guards, team, now: *now };
        for (tick, cause) in store::changes::write(db, write).await? {
            let mut outcomes = jobs.iter().zip(executed.iter_mut());
            let causing = outcomes.find(|(job, executed)| job.request.task_id == cause && executed.stirs_others);
            causing.expect("a command caused it").1.owed.push(tick);
        }
        Ok(())
    }
}

/// What the commands so far have left.
struct Deciding {
    untouched: HashMap<TaskId, TaskRow>,
    /// In id order, so that two writers take rows in the same order.
    changes: BTreeMap<TaskId, Box<TaskChange>>,
    facts: Facts,
    replies: Vec<StoredReply>,
}

impl Deciding {
    fn decide(&mut self, job: &Job, team: &Team, now: Time) -> Executed {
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
            return Executed::with(first.map_err(Halt::Refused));
        }
        let Decision { task, events, needs_tick, reply } =
            decide(current, &job.request, &caller, World { team, facts: &self.facts, now });
        if let (Some(key), Ok(answer)) = (job.key, &reply) {
            self.replies.push(StoredReply::new(key, answer));
        }
        let Some(after) = task else { return Executed::with(reply) };
        let stirs_others = needs_tick || after.stirs_links(current);
        events.iter().for_each(|(event, _)| self.facts.absorb(event));
        let change = match self.changes.remove(id) {
            Some(mut earlier) => {
                earlier.events.extend(events);
                TaskChange { after, needs_tick: needs_tick || earlier.needs_tick, ..*earlier }
            }
            None => TaskChange { before: self.untouched.remove(id), after, events, digests: None, needs_tick },
        };
        self.changes.insert(id.clone(), Box::new(change));
        Executed { stirs_others, ..Executed::with(reply) }
    }
}
