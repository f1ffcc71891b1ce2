//! Counting one task's history. docs/statistics.md defines each figure, and says which role it is put down to.

use super::{Contribution, Count};
use crate::domain::command::Spending;
use crate::domain::event::{Change, Event};
use crate::domain::names::RoleName;
use crate::domain::packet::Sentiment;
use crate::domain::record::{Kind, Retired};
use crate::domain::task::{Attention, Cause, State, Task, Turn};
use std::cmp::Ordering;
use std::collections::HashMap;

/// One owner's time with the task, from its accept or solo start.
struct Stint {
    role: RoleName,
    has_sla: bool,
    breached: bool,
    mood_at_start: Option<Sentiment>,
    mood_was_read: bool,
}

/// A decision in the record.
struct Recorded {
    author: RoleName,
    has_evidence: bool,
    passed_on: bool,
}

/// Is given a task's events in order.
#[derive(Default)]
pub struct Counter {
    counted: Contribution,
    task: Task,
    stint: Option<Stint>,
    decisions: HashMap<String, Recorded>,
    owners: Vec<RoleName>,
    offered_at: crate::domain::Time,
}

impl Counter {
    fn add(&mut self, role: &RoleName, count: Count, by: impl Into<i128>) {
        let by = by.into();
        self.counted.total.bump(count, by);
        if by != 0 {
            self.counted.by_role.entry(role.clone()).or_default().bump(count, by);
        }
    }

    pub fn take(&mut self, event: &Event) {
        let actor = &event.actor;
        let owner = self.task.owner.clone();
        let age = (event.at - self.task.created_at).num_milliseconds();
        let awaited = self
            .task
            .turn()
            .filter(|(turn, _)| !matches!(turn, Turn::Dispatch | Turn::Work | Turn::Ci))
            .map(|(_, role)| role.to_owned());
        let waiting_since = self.task.clocks.waiting_since;
        self.count_intervention(event);
        match &event.change {
            Change::Offered { .. } => self.offered_at = event.at,
            Change::Reassigned { .. } => {
                self.offered_at = event.at;
                self.end_stint(false);
            }
            Change::Accepted { finish_within_seconds } => {
                self.add(actor, Count::Hops, 1);
                self.add(actor, Count::AcceptMs, (event.at - self.offered_at).num_milliseconds());
                self.pass_decisions_on();
                self.begin_stint(actor, finish_within_seconds.is_some());
            }
            Change::Started { finish_within_seconds } if self.task.phase == State::Open => {
                self.begin_stint(actor, finish_within_seconds.is_some())
            }
            Change::RetestPassed { .. } | Change::RetestFailed { .. } => {
                let passed = matches!(event.change, Change::RetestPassed { .. });
                if self.counted.total.get(Count::FirstRetests) == 0 {
                    self.add(&owner, Count::FirstRetests, 1);
                    self.add(&owner, Count::FirstPasses, passed);
                }
                self.add(&owner, Count::Closed, passed);
                self.add(&owner, Count::CloseMs, if passed { age } else { 0 });
            }
            Change::Canceled { .. } => self.add(&owner, Count::Canceled, 1),
            Change::Escalated(escalation) => {
                self.add(&owner, Count::Escalations, 1);
                self.add(&owner, Count::LimitHits, escalation.cause != Cause::Requested);
            }
            Change::Resumed { already_in, answers_question: true, .. } => {
                let asker = self.task.pause.as_ref().map_or(owner, |pause| pause.by.clone());
                self.add(&asker, Count::Answered, 1);
                self.add(&asker, Count::Repeated, already_in.is_some());
            }
            Change::AttentionRaised(flag) => {
                if let Some(stint) = &mut self.stint {
                    stint.breached |= flag.code == Attention::SlaBreached;
                }
            }
            Change::UsageReported(Spending { usage, .. }) => {
                self.add(actor, Count::Tokens, usage.tokens);
                self.add(actor, Count::CostMillionths, (usage.cost * 1e6).round() as i128);
            }
            Change::Created(_)
            | Change::Declined(_)
            | Change::Withdrawn(_)
            | Change::Started { .. }
            | Change::ResultHeld(_)
            | Change::CiFailed { .. }
            | Change::Granted { .. }
            | Change::ResultSubmitted(_)
            | Change::Asked(_)
            | Change::Blocked(_)
            | Change::Resumed { .. }
            | Change::Released { .. }
            | Change::TakenOver
            | Change::Amended { .. }
            | Change::Recorded
            | Change::Message(_)
            | Change::GateRefused { .. }
            | Change::AttentionCleared { .. }
            | Change::AttentionDismissed { .. }
            | Change::LeaseRenewed
            | Change::Redacted { .. }
            | Change::Erased
            | Change::DenialsInherited { .. }
            | Change::DependenciesClosed { .. }
            | Change::ChildrenEnded { .. }
            | Change::Locked { .. }
            | Change::Unlocked { .. }
            | Change::ActionBegun { .. }
            | Change::ActionFinished { .. } => {}
        }
        self.count_record(event, age);
        if let Some(stint) = &mut self.stint {
            stint.mood_was_read |= event.sentiment.is_some();
        }
        self.task.apply(event);
        if let Some(role) = awaited.filter(|_| self.task.clocks.waiting_since != waiting_since) {
            self.add(&role, Count::WaitingMs, (event.at - waiting_since).num_milliseconds());
        }
    }

    fn count_intervention(&mut self, event: &Event) {
        use Change::*;
        let steps_in = match event.change {
            Resumed { .. } | Reassigned { .. } | Amended { .. } | Canceled { .. } | AttentionDismissed { .. } => true,
            RetestPassed { .. } | RetestFailed { .. } => event.actor != self.task.terms.verifier,
            Created(_)
            | Offered { .. }
            | Accepted { .. }
            | Declined(_)
            | Withdrawn(_)
            | Started { .. }
            | ResultHeld(_)
            | CiFailed { .. }
            | Granted { .. }
            | ResultSubmitted(_)
            | Asked(_)
            | Blocked(_)
            | Released { .. }
            | TakenOver
            | Escalated(_)
            | Recorded
            | Message(_)
            | UsageReported(_)
            | GateRefused { .. }
            | AttentionRaised(_)
            | AttentionCleared { .. }
            | LeaseRenewed
            | Redacted { .. }
            | Erased
            | DenialsInherited { .. }
            | DependenciesClosed { .. }
            | ChildrenEnded { .. }
            | Locked { .. }
            | Unlocked { .. }
            | ActionBegun { .. }
            | ActionFinished { .. } => false,
        };
        self.add(&self.task.owner.clone(), Count::Interventions, event.human && steps_in);
    }

    fn count_record(&mut self, event: &Event, age: i64) {
        for retirement in &event.retired {
            if retirement.how == Retired::Confirmed && self.counted.total.get(Count::FirstFacts) == 0 {
                self.add(&event.actor, Count::FirstFacts, 1);
                self.add(&event.actor, Count::FirstFactMs, age);
            }
            if let Some(decision) = self.decisions.remove(&retirement.id) {
                self.add(&decision.author, Count::DecisionsOverturned, decision.passed_on);
            }
        }
        for entry in
            event.entries.iter().filter(|entry| entry.kind() == Kind::Decision && entry.inherited_from.is_none())
        {
            self.decisions.insert(
                entry.id.clone(),
                Recorded { author: entry.author.clone(), has_evidence: entry.evidence.is_some(), passed_on: false },
            );
        }
    }

    fn pass_decisions_on(&mut self) {
        let mut decisions = std::mem::take(&mut self.decisions);
        for decision in decisions.values_mut().filter(|decision| !decision.passed_on) {
            decision.passed_on = true;
            self.add(&decision.author, Count::DecisionsPassedOn, 1);
            self.add(&decision.author, Count::DecisionsWithEvidence, decision.has_evidence);
        }
        self.decisions = decisions;
    }

    fn begin_stint(&mut self, role: &RoleName, has_sla: bool) {
        self.end_stint(true);
        crate::domain::push_new(&mut self.owners, role);
        self.stint = Some(Stint {
            role: role.clone(),
            has_sla,
            breached: false,
            mood_at_start: self.task.sentiment,
            mood_was_read: false,
        });
    }

    /// `delivered` says whether the owner handed the task on or submitted it.
    fn end_stint(&mut self, delivered: bool) {
        let Some(Stint { role, has_sla, breached, mood_at_start, mood_was_read }) = self.stint.take() else { return };
        self.add(&role, Count::SlaMissed, breached);
        self.add(&role, Count::SlaMet, has_sla && delivered && !breached);
        if let Some((before, after)) = mood_at_start.zip(self.task.sentiment).filter(|_| mood_was_read) {
            let change = match after.cmp(&before) {
                Ordering::Less => Count::MoodBetter,
                Ordering::Equal => Count::MoodSame,
                Ordering::Greater => Count::MoodWorse,
            };
            self.add(&role, change, 1);
        }
    }

    /// `came_back` says whether another task follows this one. Also gives the task that the events come to.
    pub fn finish(mut self, came_back: bool) -> (Contribution, Task) {
        self.end_stint(self.task.phase.is_submitted() || self.task.phase == State::Closed);
        let owner = self.task.owner.clone();
        let was_taken_on = !self.owners.is_empty();
        let handed_off = self.counted.total.get(Count::Hops) > 0;
        self.add(&owner, Count::CameBack, came_back && self.task.phase == State::Closed);
        crate::domain::push_new(&mut self.owners, &self.task.creator);
        // It was meant to be handed off, and nobody has worked on it, so it says nothing of working alone.
        let is_unaccepted = self.task.offers_made > 0 && !was_taken_on;
        let Counter { mut counted, task, owners, .. } = self;
        for role in owners {
            counted.by_role.entry(role).or_default();
        }
        // A task counts once in the total, and once for each role that it has any count for.
        for tally in counted.by_role.values_mut().chain([&mut counted.total]) {
            tally.bump(Count::Tasks, 1);
            tally.bump(Count::HandedOff, handed_off.into());
            tally.bump(Count::Unaccepted, is_unaccepted.into());
            tally.bump(Count::Escalated, (tally.get(Count::Escalations) > 0).into());
        }
        counted.labels = task.terms.labels.clone();
        (counted, task)
    }
}
