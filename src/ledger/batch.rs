//! Commands decided one after another, each on the state that those before it left.

use super::Clock;
use super::call::{replay, stored};
use super::directory::unauthenticated;
use super::writer::{Job, Outcome};
use crate::domain::Time;
use crate::domain::command::Command;
use crate::domain::decide::{Decision, Halt, World, decide};
use crate::domain::facts::Facts;
use crate::domain::team::{Caller, Team};
use crate::store;
use crate::store::changes::{TaskChange, Written};
use crate::store::replies::Stored;
use crate::store::snapshot::{Moment, Read, Snapshot};
use crate::store::team::Roster;
use sqlx::PgConnection;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// Decided, and not yet written.
pub(super) struct Batch {
    pub outcomes: Vec<Outcome>,
    pub changes: Vec<TaskChange>,
    pub moment: Moment,
    /// The time of the decisions, before a test's or the demo's clock shifts it to `now`.
    pub real_now: Time,
    /// Every command succeeds and rewrites its task, so no answer rests on a row or a key that the write does not check.
    pub is_checked_by_its_write: bool,
    replies: Vec<Stored>,
    roster: Arc<Roster>,
    now: Time,
}

impl Batch {
    pub fn decide(jobs: &[Job], snapshot: Snapshot, facts: Facts, roster: Arc<Roster>, clock: &Clock) -> Batch {
        let Snapshot { moment, tasks, digests, replies } = snapshot;
        let real_now = moment.now();
        let now = clock.shifted(real_now);
        let replayed = replies.len();
        let facts = Facts { digests, ..facts };
        let mut state = State { untouched: tasks, changes: BTreeMap::new(), facts, replies, successful_writes: 0 };
        let outcomes = jobs.iter().map(|job| state.decide(job, &roster.team, now)).collect();
        let with_digests = |(id, change): (&str, Box<TaskChange>)| {
            let digests = state.facts.digests.remove(id).or(change.before.is_none().then(Vec::new));
            TaskChange { digests, ..*change }
        };
        Batch {
            outcomes,
            changes: state.changes.into_iter().map(with_digests).collect(),
            moment,
            real_now,
            is_checked_by_its_write: state.successful_writes == jobs.len(),
            replies: state.replies.split_off(replayed),
            roster,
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
        store::changes::write(db, &self.changes, &self.replies, &self.roster.team, self.now, self.moment.epoch).await
    }
}

struct State<'a> {
    untouched: HashMap<String, Read>,
    /// In id order, so that two writers take rows in the same order.
    changes: BTreeMap<&'a str, Box<TaskChange>>,
    facts: Facts,
    replies: Vec<Stored>,
    successful_writes: usize,
}

impl<'a> State<'a> {
    fn decide(&mut self, job: &'a Job, team: &Team, now: Time) -> Outcome {
        // By the team as this snapshot has it, so that nothing is written with a token just revoked.
        let caller = match &job.seat {
            Some(seat) => team.caller_in(seat, now),
            None => Some(Caller::ledger()),
        };
        let Some(caller) = caller else { return unauthenticated().into() };
        let id = job.request.task_id.as_str();
        let current = self.changes.get(id).map(|change| &change.after).or_else(|| Some(&self.untouched.get(id)?.task));
        let found = matches!(job.request.command, Command::Create(_))
            || current.is_some_and(|task| task.is_visible_to(&caller));
        if let Some(first_answer) = replay(job.key.filter(|_| found), &self.replies) {
            return Outcome { reply: first_answer.map_err(Halt::Refused), nudged: false };
        }
        let Decision { task, events, needs_tick, reply } =
            decide(current, &job.request, &caller, World { team, facts: &self.facts, now });
        if let (Some(key), Ok(answer)) = (job.key, &reply) {
            self.replies.push(stored(key, answer));
        }
        let Some(after) = task else { return Outcome { reply, nudged: false } };
        self.successful_writes += usize::from(reply.is_ok());
        let nudged = needs_tick || after.stirs_links(current);
        events.iter().for_each(|(event, _)| self.facts.absorb(event));
        let change = match self.changes.remove(id) {
            Some(mut earlier) => {
                earlier.events.extend(events);
                TaskChange { after, needs_tick: needs_tick || earlier.needs_tick, ..*earlier }
            }
            None => TaskChange { before: self.untouched.remove(id), after, events, digests: None, needs_tick },
        };
        self.changes.insert(id, Box::new(change));
        Outcome { reply, nudged }
    }
}
