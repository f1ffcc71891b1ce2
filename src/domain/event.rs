//! The history of a task. An event is stored as the JSON that the API shows.

use super::command::{Message, Rejection};
use super::packet::Sentiment;
use super::record::{Entry, Outcome, Retirement};
use super::scope::Scope;
use super::task::{Attention, Escalation, Flag, Offer, Pause, State, Submission, Task, Terms, Usage};
use super::team::Seat;
use super::{Time, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub task_id: String,
    pub seq: u32,
    /// The task's version after the event.
    pub version: u32,
    #[serde(flatten)]
    pub change: Change,
    /// A role, or `@ledger` for a timer or a guard.
    pub actor: String,
    /// Whether that is a human role.
    #[serde(default, skip_serializing_if = "is_default")]
    pub human: bool,
    pub token_id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub instance: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
    pub at: Time,
    /// Absent on the first event.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_state: Option<State>,
    /// The task's state after the event.
    pub state: State,
    #[serde(default, skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
    /// What it added to the record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub entries: Vec<Entry>,
    /// What it took out of the live record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retired: Vec<Retirement>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sentiment: Option<Sentiment>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Created(Box<Charter>),
    Offered {
        offer: Offer,
        reason: Option<String>,
    },
    /// `finish_within_seconds` is the SLA that the new owner's role then had.
    Accepted {
        finish_within_seconds: Option<u32>,
    },
    Declined(Rejection),
    Withdrawn(Rejection),
    Started {
        finish_within_seconds: Option<u32>,
    },
    ResultSubmitted(Submission),
    RetestPassed {
        tested: String,
        criteria_met: Vec<String>,
        unreviewed: bool,
        reason: Option<String>,
    },
    RetestFailed {
        reason: String,
        tested: Option<String>,
        criteria_met: Vec<String>,
    },
    Asked(Pause),
    Blocked(Pause),
    Resumed {
        answer: Option<String>,
        already_in: Option<String>,
        answers_question: bool,
    },
    Released {
        reason: String,
    },
    TakenOver,
    Amended {
        charter: Box<Charter>,
        grants: bool,
        reviewer: Option<String>,
        reason: Option<String>,
    },
    Escalated(Escalation),
    Reassigned {
        offer: Offer,
        reason: Option<String>,
        owner: String,
    },
    Canceled {
        reason: String,
        by_human: bool,
    },
    Recorded,
    Message(Message),
    UsageReported(Usage),
    GateRefused {
        to_role: String,
        reason: String,
    },
    AttentionRaised(Flag),
    AttentionCleared {
        codes: Vec<Attention>,
    },
    AttentionDismissed {
        codes: Vec<Attention>,
        reason: Option<String>,
    },
    LeaseRenewed,
    DenialsInherited {
        denied_actions: Vec<String>,
    },
    DependenciesClosed {
        task_ids: Vec<String>,
    },
    ChildrenEnded {
        ended: u32,
        open: u32,
    },
    Locked {
        resources: Vec<String>,
        fence: i64,
    },
    Unlocked {
        resources: Vec<String>,
    },
    ActionBegun {
        key: String,
        description: String,
    },
    ActionFinished {
        key: String,
        outcome: Outcome,
        detail: Option<String>,
    },
}

/// A task's standing terms, whole, as created or amended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Charter {
    pub goal: String,
    pub terms: Terms,
    /// In an amendment, present only if it changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_required: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub authority: Scope,
    /// The users whose scopes narrow every holder's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub users: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub open_dependencies: Vec<String>,
}

impl Change {
    /// The types that carry nothing for the record, and can be many.
    pub const CHATTER: [&str; 2] = ["message", "usage_reported"];

    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// Only steps raise the version, so that bystanders never cause a conflict.
    pub fn is_step(&self) -> bool {
        use Change::*;
        !matches!(
            self,
            Recorded
                | Message(_)
                | UsageReported(_)
                | GateRefused { .. }
                | AttentionRaised(_)
                | AttentionCleared { .. }
                | AttentionDismissed { .. }
                | LeaseRenewed
                | DenialsInherited { .. }
                | DependenciesClosed { .. }
                | ChildrenEnded { .. }
                | Locked { .. }
                | Unlocked { .. }
                | ActionBegun { .. }
                | ActionFinished { .. }
        )
    }

    /// Whether it counts towards `max_bounces`.
    pub fn is_bounce(&self) -> bool {
        use Change::*;
        match self {
            Offered { offer, .. } => offer.route == super::task::Route::BackToCreator,
            Declined(_) | Withdrawn(_) | Released { .. } | TakenOver | Asked(_) | Blocked(_) | RetestFailed { .. } => {
                true
            }
            _ => false,
        }
    }
}

impl Event {
    pub fn seat(&self) -> Seat {
        Seat { token_id: self.token_id.clone(), instance: self.instance.clone() }
    }

    pub fn changes_entries(&self) -> bool {
        !(self.entries.is_empty() && self.retired.is_empty())
    }

    /// The commits that CI's news about should reach this task.
    pub fn commits(&self) -> Vec<String> {
        match &self.change {
            Change::ResultSubmitted(result) => result.commits(),
            _ => self.entries.iter().filter_map(Entry::commit).collect(),
        }
    }

    /// The roles for which this is something new in the inbox. What a role did itself is not, unless the task
    /// is now there for another of its agents to claim.
    pub fn news_for(&self, after: &Task) -> Vec<String> {
        let flagged = after.flagged_for().filter(|_| matches!(self.change, Change::AttentionRaised(_)));
        let up_for_grabs = self.change.is_step() && after.is_claimable();
        let waiting = after.waiting_on().filter(|role| *role != self.actor || up_for_grabs);
        waiting.into_iter().chain(flagged).map(Into::into).collect()
    }
}
