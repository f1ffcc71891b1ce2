//! The history of a task. An event is stored as the JSON that the API shows.

use super::command::{Message, Rejection, Spending};
use super::names::{Project, RoleName, TaskId};
use super::packet::Sentiment;
use super::record::{Entry, Outcome, Retirement};
use super::scope::Scope;
use super::task::{Attention, Escalation, Flag, Offer, Pause, Route, State, Submission, Task};
use super::team::Seat;
use super::terms::{Term, Terms};
use super::{Time, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub task_id: TaskId,
    pub seq: u32,
    /// The task's version after the event.
    pub version: u32,
    #[serde(flatten)]
    pub change: Change,
    /// A role, or `@ledger` for a timer or a guard.
    pub actor: RoleName,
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
        /// Present if the ledger moved a stalled offer on in this role's name.
        #[serde(default, skip_serializing_if = "is_default")]
        owner: Option<RoleName>,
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
    /// The result waits for CI. The ledger submits it once its evidence is whole.
    ResultHeld(Submission),
    CiFailed {
        reason: String,
    },
    ResultSubmitted(Submission),
    RetestPassed {
        /// Empty if the result has no commit, and the verifier named nothing.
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
    /// `authority` is the task's, with `added` in it.
    Granted {
        added: Scope,
        authority: Scope,
        reason: Option<String>,
    },
    Blocked(Pause),
    Resumed {
        answer: Option<String>,
        already_in: Option<String>,
        answers_question: bool,
        /// It ended an escalation, and left a question open.
        #[serde(default, skip_serializing_if = "is_default")]
        keeps_question: bool,
        /// The task whose end resumed this one.
        #[serde(default, skip_serializing_if = "is_default")]
        blocker: Option<TaskId>,
    },
    Released {
        reason: String,
    },
    TakenOver,
    Amended {
        charter: Box<Charter>,
        /// The fields that the amendment gave.
        #[serde(default, skip_serializing_if = "is_default")]
        sets: Vec<Term>,
        grants: bool,
        reviewer: Option<RoleName>,
        reason: Option<String>,
    },
    Escalated(Escalation),
    Reassigned {
        offer: Offer,
        reason: Option<String>,
        owner: RoleName,
    },
    Canceled {
        reason: String,
        by_human: bool,
    },
    Recorded,
    Message(Message),
    UsageReported(Spending),
    GateRefused {
        to_role: RoleName,
        reason: String,
    },
    AttentionRaised(Flag),
    AttentionCleared {
        codes: Vec<Attention>,
    },
    AttentionDismissed {
        codes: Vec<Attention>,
        /// Flags of these codes that were raised after this event stayed.
        #[serde(default, skip_serializing_if = "is_default")]
        up_to_seq: Option<u32>,
        reason: Option<String>,
    },
    LeaseRenewed,
    DenialsInherited {
        denied_actions: Vec<String>,
    },
    DependenciesClosed {
        task_ids: Vec<TaskId>,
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
        /// Present if the key is one for all of this project's tasks.
        #[serde(default, skip_serializing_if = "is_default")]
        project: Option<Project>,
    },
    ActionFinished {
        key: String,
        outcome: Outcome,
        detail: Option<String>,
        /// Present if another of this project's tasks began it.
        #[serde(default, skip_serializing_if = "is_default")]
        project: Option<Project>,
    },
    /// Text was taken out of the events before this one.
    Redacted {
        reason: String,
    },
    /// All of their content was.
    Erased,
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
    pub open_dependencies: Vec<TaskId>,
}

/// What an event does to its task's standing.
#[derive(PartialEq)]
enum Effect {
    /// It leaves the version alone, so that bystanders never cause a conflict.
    Note,
    Step,
    /// A step back, which counts towards `max_bounces`.
    Bounce,
}

/// An event's type in a CloudEvent is this and its name.
pub const EVENT_TYPE_PREFIX: &str = "taskledger.task.";

impl Change {
    /// The types that carry nothing for the record, and can be many.
    pub const CHATTER: [&str; 2] = ["message", "usage_reported"];

    pub fn name(&self) -> &'static str {
        self.into()
    }

    fn effect(&self) -> Effect {
        use Change::*;
        match self {
            Offered { offer, .. } if offer.route == Route::BackToCreator => Effect::Bounce,
            Declined(_) | Withdrawn(_) | Released { .. } | TakenOver | Asked(_) | Blocked(_) | RetestFailed { .. } => {
                Effect::Bounce
            }
            Created(_)
            | Offered { .. }
            | Accepted { .. }
            | Started { .. }
            | ResultHeld(_)
            | CiFailed { .. }
            | ResultSubmitted(_)
            | RetestPassed { .. }
            | Granted { .. }
            | Resumed { .. }
            | Amended { .. }
            | Escalated(_)
            | Reassigned { .. }
            | Canceled { .. } => Effect::Step,
            Recorded
            | Message(_)
            | UsageReported(_)
            | GateRefused { .. }
            | AttentionRaised(_)
            | AttentionCleared { .. }
            | AttentionDismissed { .. }
            | LeaseRenewed
            | Redacted { .. }
            | Erased
            | DenialsInherited { .. }
            | DependenciesClosed { .. }
            | ChildrenEnded { .. }
            | Locked { .. }
            | Unlocked { .. }
            | ActionBegun { .. }
            | ActionFinished { .. } => Effect::Note,
        }
    }

    /// Only steps raise the version.
    pub fn is_step(&self) -> bool {
        self.effect() != Effect::Note
    }

    pub fn is_bounce(&self) -> bool {
        self.effect() == Effect::Bounce
    }
}

impl Event {
    pub fn seat(&self) -> Seat {
        Seat { token_id: self.token_id.clone(), instance: self.instance.clone() }
    }

    /// Whether the task's holder, if it had one, is that no longer.
    pub fn unseats(&self) -> bool {
        use Change::*;
        self.state.is_final()
            || matches!(self.change, Accepted { .. } | Released { .. } | TakenOver | Reassigned { .. })
    }

    /// Why the agent in `seat`, which held the task, must stop working on it, if this event says that it must.
    pub fn stops(&self, seat: &Seat) -> Option<&'static str> {
        let reasons = [
            (matches!(self.change, Change::Canceled { .. }), "it was canceled"),
            (matches!(self.change, Change::Escalated(_)), "it was escalated to a human"),
            (matches!(self.change, Change::TakenOver), "another agent has taken it over"),
            (matches!(self.change, Change::Reassigned { .. }), "it was reassigned"),
            (matches!(self.change, Change::Released { .. }), "the ledger released it"),
        ];
        reasons.into_iter().find_map(|(is_so, why)| is_so.then_some(why)).filter(|_| self.seat() != *seat)
    }

    pub fn changes_entries(&self) -> bool {
        !(self.entries.is_empty() && self.retired.is_empty())
    }

    /// The commits that CI's news about should reach this task.
    pub fn commits(&self) -> Vec<String> {
        let mut commits: Vec<_> = self.entries.iter().filter_map(Entry::commit).collect();
        if let Change::ResultHeld(result) | Change::ResultSubmitted(result) = &self.change {
            commits.extend(result.commits());
        }
        commits
    }

    /// The roles for which this is something new in the inbox. What a role did itself is not, unless the task
    /// is now there for another of its agents to claim.
    pub fn news_for(&self, after: &Task) -> Vec<RoleName> {
        let up_for_grabs = self.change.is_step() && after.is_claimable();
        let waiting = after.waiting_on().filter(|role| **role != self.actor || up_for_grabs);
        let mut roles: Vec<_> = waiting.into_iter().cloned().collect();
        if matches!(self.change, Change::Canceled { .. }) && after.interrupted.is_some() {
            roles.push(after.owner.clone());
        }
        if let Change::AttentionRaised(flag) = &self.change {
            roles.push(flag.to_role.clone());
        }
        roles
    }
}
