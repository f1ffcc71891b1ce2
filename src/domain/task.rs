//! A task's current state: the part that every command needs, whose size does not grow with the record.

use super::evidence::{commit_of, same_commit};
use super::names::{RoleName, TaskId};
use super::packet::{Artifact, Sentiment};
use super::record::{EntryCounts, Kind};
use super::scope::Scope;
use super::team::{CI, Caller, Role, Seat, Team};
use super::terms::{Term, Terms};
use super::{Time, is_default};
use chrono::serde::{ts_microseconds, ts_microseconds_option};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    #[default]
    Open,
    Offered,
    Accepted,
    InProgress,
    AwaitingCi,
    ReadyForRetest,
    NeedsInfo,
    Blocked,
    Closed,
    Canceled,
}

impl State {
    pub fn is_final(self) -> bool {
        matches!(self, State::Closed | State::Canceled)
    }

    /// The holder has handed in a result, which has been neither passed nor failed.
    pub fn is_submitted(self) -> bool {
        matches!(self, State::AwaitingCi | State::ReadyForRetest)
    }
}

/// The fields that seldom change come last: PostgreSQL does not log the end of a row again if it is the same.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub version: u32,
    pub seq: u32,
    #[serde(with = "ts_microseconds")]
    pub updated_at: Time,
    pub owner: RoleName,
    /// Never `NeedsInfo` or `Blocked`: those come from `pause` and `escalation`.
    pub phase: State,
    #[serde(skip_serializing_if = "is_default")]
    pub pause: Option<Pause>,
    #[serde(skip_serializing_if = "is_default")]
    pub escalation: Option<Escalation>,
    #[serde(skip_serializing_if = "is_default")]
    pub holder: Option<Holder>,
    /// Holders that let go or were replaced since the last accept.
    #[serde(skip_serializing_if = "is_default")]
    pub former_holders: Vec<Seat>,
    #[serde(skip_serializing_if = "is_default")]
    pub offer: Option<Offer>,
    /// Where a decline or a withdrawal leads.
    #[serde(skip_serializing_if = "is_default")]
    pub phase_before_offer: State,
    /// The role whose offer the owner accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub sender: Option<RoleName>,
    #[serde(skip_serializing_if = "is_default")]
    pub hop_goal: Option<String>,
    /// Whether the owner was given the allowances in `authority`, by another role or by a human's ruling.
    #[serde(skip_serializing_if = "is_default")]
    pub granted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub result: Option<Submission>,
    #[serde(skip_serializing_if = "is_default")]
    pub unreviewed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub canceled_by_human: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub erased: bool,
    /// The agent that held it when someone else canceled it.
    #[serde(skip_serializing_if = "is_default")]
    pub interrupted: Option<Seat>,
    /// For each role that has sent a message, the event of its latest.
    #[serde(skip_serializing_if = "is_default")]
    pub last_messages: BTreeMap<RoleName, u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub sentiment: Option<Sentiment>,
    #[serde(skip_serializing_if = "is_default")]
    pub dropped_criteria: Vec<String>,
    /// Whether the owner has added to the record since it accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub contributed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub counts: Counts,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    pub clocks: Clocks,
    #[serde(skip_serializing_if = "is_default")]
    pub attention: Vec<Flag>,
    /// Causes that have raised a flag, so that a dismissed one is not raised again.
    #[serde(skip_serializing_if = "is_default")]
    pub noticed: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub open_dependencies: Vec<TaskId>,
    #[serde(skip_serializing_if = "is_default")]
    pub children_ended: u32,
    /// What a human has lifted here, and the parent therefore cannot pass down again.
    #[serde(skip_serializing_if = "is_default")]
    pub lifted_denials: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub locks: Vec<Lock>,
    /// Since when it has had locks that no flag has been raised for.
    #[serde(with = "ts_microseconds_option", skip_serializing_if = "is_default")]
    pub locked_since: Option<Time>,
    /// When a human last acted on it.
    #[serde(with = "ts_microseconds_option", skip_serializing_if = "is_default")]
    pub attended_at: Option<Time>,
    /// What only a human may change, since a human set it.
    #[serde(skip_serializing_if = "is_default")]
    pub terms_set_by_human: Vec<Term>,
    #[serde(skip_serializing_if = "is_default")]
    pub criteria_set_by_human: Vec<String>,
    /// A human has let it go on past a hop limit, so the depth of its children counts from here.
    #[serde(skip_serializing_if = "is_default")]
    pub restarts_depth: bool,
    /// While it is live: the newest commits in its record, each after its entry's id, and those of its results.
    #[serde(skip_serializing_if = "is_default")]
    pub recorded_commits: Vec<(String, String)>,
    #[serde(skip_serializing_if = "is_default")]
    pub submitted_commits: Vec<String>,
    /// The size of its history, each event's rounded up.
    #[serde(skip_serializing_if = "is_default")]
    pub bulk_kib: u32,
    pub participants: Vec<RoleName>,
    pub entry_counts: EntryCounts,
    #[serde(skip_serializing_if = "is_default")]
    pub offers_made: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub next_required: Option<String>,
    /// What the next offer passes on unless it says otherwise.
    #[serde(skip_serializing_if = "is_default")]
    pub authority: Scope,
    /// The role that wrote the allowances in `authority`, and so never holds them. `None` for a human's ruling.
    #[serde(skip_serializing_if = "is_default")]
    pub authority_written_by: Option<RoleName>,
    /// The users behind its creator and its ancestors' creators.
    #[serde(skip_serializing_if = "is_default")]
    pub users: Vec<String>,
    pub terms: Terms,
    pub creator: RoleName,
    pub goal: String,
    #[serde(with = "ts_microseconds")]
    pub created_at: Time,
    pub id: TaskId,
}

pub const MAX_AMOUNT: u64 = 1_000_000_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// Model tokens spent.
    #[schemars(range(max = MAX_AMOUNT))]
    pub tokens: u64,
    /// Money spent, in the unit of the task's budget.
    #[schemars(range(min = 0, max = MAX_AMOUNT))]
    pub cost: f64,
}

impl Usage {
    pub fn add(&mut self, more: Usage) {
        self.tokens = self.tokens.saturating_add(more.tokens);
        // Rounded, so that 0.1 + 0.2 does not exceed a budget of 0.3.
        self.cost = ((self.cost + more.cost) * 1e9).round() / 1e9;
    }
}

/// What the guards count. A human who ends an escalation restarts all of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub hops: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub bounces: u32,
    /// Results that CI sent back. They are no bounces, and have the same limit.
    #[serde(skip_serializing_if = "is_default")]
    pub ci_failures: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub spent: Usage,
    pub earlier_owners: Vec<RoleName>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clocks {
    /// When the task began to wait on whoever it waits on now.
    #[serde(with = "ts_microseconds")]
    pub waiting_since: Time,
    /// The owner's working time before that.
    #[serde(skip_serializing_if = "is_default")]
    pub worked_ms: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub stalled: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub breached: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub seat: Seat,
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
    #[serde(with = "ts_microseconds")]
    pub last_seen: Time,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lapsed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub handoff_id: String,
    pub to_role: RoleName,
    /// The goal of this hop, if narrower than the task's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goal: Option<String>,
    pub next_required: String,
    /// Applies from the accept.
    pub authority: Scope,
    /// The role that wrote the allowances in `authority`, and so never holds them. Absent for a human's ruling.
    #[serde(default, skip_serializing_if = "is_default")]
    pub authority_written_by: Option<RoleName>,
    pub route: Route,
    pub packet_digest: String,
    /// The roles that left it unanswered, before their `on_stall` moved it on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stalled_at: Vec<RoleName>,
}

impl Offer {
    /// Whether accepting it brings its allowances with it.
    pub fn grants(&self) -> bool {
        self.authority_written_by.as_ref() != Some(&self.to_role)
    }

    /// The task's layer of its receiver's authority, once it accepts.
    pub fn held_scope(&self, team: &Team) -> Scope {
        self.authority.as_held_or(self.grants(), &team.role(&self.to_role).default_authority)
    }
}

/// Where an offer leads. Only `onward` and `own_role` cost a hop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Onward,
    OwnRole,
    BackToCreator,
    UpToHuman,
}

impl Route {
    pub fn costs_hop(self) -> bool {
        matches!(self, Route::Onward | Route::OwnRole)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    /// `NEEDS_INFO` or `BLOCKED`.
    pub state: State,
    pub by: RoleName,
    /// Whether the holder paused it, as opposed to another agent of its role.
    pub by_holder: bool,
    pub waits_on: RoleName,
    /// The question, or the reason for the block.
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_task: Option<TaskId>,
    /// What a `request` asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub authority: Option<Scope>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Escalation {
    pub cause: Cause,
    pub reason: String,
    /// The human role that it waits on.
    pub to_role: RoleName,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Requested,
    HopLimit,
    Oscillation,
    BounceLimit,
    Budget,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Submission {
    pub artifacts: Vec<Artifact>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub summary: Option<String>,
    pub submitted_by: RoleName,
    pub token_id: String,
    /// The role that the retest waits on: the verifier, or a human if that would be self-review.
    pub reviewer: RoleName,
    /// The CI jobs that must pass: the task's, or else those of the submitter's role.
    #[serde(default, skip_serializing_if = "is_default")]
    pub required_jobs: Vec<String>,
}

impl Submission {
    pub fn commits(&self) -> Vec<String> {
        commits_in(&self.artifacts)
    }
}

pub fn commits_in(artifacts: &[Artifact]) -> Vec<String> {
    artifacts.iter().filter_map(|artifact| commit_of(artifact.kind.as_deref(), &artifact.reference)).collect()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Flag {
    pub code: Attention,
    pub detail: String,
    /// The human role whose inbox it is in.
    pub to_role: RoleName,
    /// The report, deployment or task behind it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<String>,
    /// The event that raised it. Absent in that event itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seq: u32,
}

impl Flag {
    pub fn was_raised_by(&self, seq: Option<u32>) -> bool {
        seq.is_none_or(|seq| self.seq <= seq)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Attention {
    HandoffNotAllowed,
    Stalled,
    SlaBreached,
    LeaseLapsed,
    DependencyCanceled,
    FailingEvidence,
    DeployedWithoutResult,
    LockHeld,
    Overdue,
    CiSilent,
    DeliveryFailed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lock {
    pub resource: String,
    pub fence: i64,
}

/// What the task is waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Turn {
    Ruling,
    Answer,
    Unblocking,
    Acceptance,
    Ci,
    Retest,
    /// An open task, waiting for its owner to offer or start it.
    Dispatch,
    Work,
    /// The holder let go, and an agent of the owning role must take over.
    Pickup,
}

/// One task waiting for another to end.
#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    pub waiter: TaskId,
    pub awaited: TaskId,
    pub kind: LinkKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum LinkKind {
    Child,
    Dependency,
    Block,
}

impl Task {
    pub fn state(&self) -> State {
        match (&self.escalation, &self.pause) {
            (Some(_), _) => State::Blocked,
            (None, Some(pause)) => pause.state,
            (None, None) => self.phase,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.phase.is_final()
    }

    /// When it ended, for as long as it has content that retention could erase.
    pub fn kept_since(&self) -> Option<Time> {
        (self.has_ended() && !self.erased).then_some(self.clocks.waiting_since)
    }

    /// Whether the tasks linked to this one must be ticked, given how it stood before.
    pub fn stirs_links(&self, before: Option<&Task>) -> bool {
        before.map_or(self.has_ended(), |before| {
            self.has_ended() != before.has_ended() || self.authority.denied_actions != before.authority.denied_actions
        })
    }

    /// What must happen next, and the role that must do it.
    pub fn turn(&self) -> Option<(Turn, &RoleName)> {
        Some(match (&self.escalation, &self.pause, self.phase) {
            (_, _, State::Closed | State::Canceled) => return None,
            (Some(escalation), ..) => (Turn::Ruling, &escalation.to_role),
            (_, Some(pause), _) if pause.state == State::NeedsInfo => (Turn::Answer, &pause.waits_on),
            (_, Some(pause), _) => (Turn::Unblocking, &pause.waits_on),
            (.., State::Offered) => (Turn::Acceptance, &self.offer.as_ref()?.to_role),
            (.., State::AwaitingCi) => (Turn::Ci, &CI),
            (.., State::ReadyForRetest) => (Turn::Retest, &self.result.as_ref()?.reviewer),
            (.., State::Open) => (Turn::Dispatch, &self.owner),
            _ if self.holder.is_some() => (Turn::Work, &self.owner),
            _ => (Turn::Pickup, &self.owner),
        })
    }

    pub fn waiting_on(&self) -> Option<&RoleName> {
        self.turn().map(|(_, role)| role)
    }

    /// The human roles whose inboxes its attention flags put it in, each once.
    pub fn flagged_for(&self) -> BTreeSet<&RoleName> {
        self.attention.iter().map(|flag| &flag.to_role).collect()
    }

    /// Whether any agent of the role that it waits on can get it with `claim`.
    pub fn is_claimable(&self) -> bool {
        match self.turn() {
            Some((Turn::Acceptance, _)) => self.open_dependencies.is_empty(),
            Some((Turn::Pickup | Turn::Work | Turn::Answer | Turn::Unblocking, role))
                if self.blocked_on().is_none() =>
            {
                *role == self.owner && self.is_taken_on() && self.holder.as_ref().is_none_or(|holder| holder.lapsed)
            }
            _ => false,
        }
    }

    /// Whether it is waiting to be accepted or started, and cannot be yet.
    pub fn awaits_dependencies(&self) -> bool {
        matches!(self.phase, State::Open | State::Offered) && !self.open_dependencies.is_empty()
    }

    pub fn open_question(&self) -> Option<&Pause> {
        self.pause.as_ref().filter(|pause| pause.state == State::NeedsInfo)
    }

    /// Whether the owner has accepted or started it, and so is the role doing the work.
    pub fn is_taken_on(&self) -> bool {
        let phase = if self.phase == State::Offered { self.phase_before_offer } else { self.phase };
        matches!(phase, State::Accepted | State::InProgress) || phase.is_submitted()
    }

    pub fn has_participant(&self, role: &RoleName) -> bool {
        self.participants.contains(role)
    }

    pub fn holder_token(&self) -> Option<&str> {
        Some(&self.holder.as_ref()?.seat.token_id)
    }

    pub fn is_held_by(&self, seat: &Seat) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.seat == *seat)
    }

    /// The holder or, while there is none, any agent of the owning role.
    pub fn is_owner_side(&self, caller: &Caller) -> bool {
        caller.role == self.owner && self.holder.as_ref().is_none_or(|holder| holder.seat == caller.seat)
    }

    /// The goal of the hop on offer or under way, if narrower than the task's.
    pub fn current_hop_goal(&self) -> Option<&String> {
        self.offer.as_ref().map_or(self.hop_goal.as_ref(), |offer| offer.goal.as_ref())
    }

    pub fn current_next_required(&self) -> Option<&String> {
        self.offer.as_ref().map(|offer| &offer.next_required).or(self.next_required.as_ref())
    }

    /// The agent that the task is found by: its holder, or the one that it was canceled under.
    pub fn seat_key(&self) -> Option<String> {
        self.holder.as_ref().map(|holder| &holder.seat).or(self.interrupted.as_ref()).map(Seat::key)
    }

    /// The event of the latest message from any other role.
    pub fn last_message_for(&self, role: &RoleName) -> Option<u32> {
        self.last_messages.iter().filter(|(author, _)| *author != role).map(|(_, seq)| *seq).max()
    }

    /// The task's layer of its owner's authority, which is `owner`'s default where the task gives it none.
    pub fn held_scope(&self, owner: &Role) -> Scope {
        self.authority.as_held_or(self.granted, &owner.default_authority)
    }

    pub fn criteria_ids(&self) -> impl Iterator<Item = String> {
        let all = (1..=self.entry_counts.of(Kind::Criterion)).map(|number| Kind::Criterion.id(number));
        all.filter(|id| !self.dropped_criteria.contains(id))
    }

    /// The commits whose deployment would be news, since no result has named them.
    pub fn unsubmitted_commits(&self) -> Vec<String> {
        let is_submitted = |hash: &String| self.submitted_commits.iter().any(|sent| same_commit(sent, hash));
        self.recorded_commits.iter().map(|(_, hash)| hash.clone()).filter(|hash| !is_submitted(hash)).collect()
    }

    pub fn links(&self) -> Vec<Link> {
        let waits = |awaited: &TaskId, kind| Link { waiter: self.id.clone(), awaited: awaited.clone(), kind };
        let as_child =
            |parent: &TaskId| Link { waiter: parent.clone(), awaited: self.id.clone(), kind: LinkKind::Child };
        (self.terms.parent.iter().map(as_child))
            .chain(self.terms.depends_on.iter().map(|id| waits(id, LinkKind::Dependency)))
            .chain(self.blocked_on().map(|id| waits(id, LinkKind::Block)))
            .collect()
    }

    /// The tasks, other than its children, whose changes have consequences for this one.
    pub fn watched_tasks(&self) -> impl Iterator<Item = &TaskId> {
        self.terms.parent.iter().chain(&self.open_dependencies).chain(self.blocked_on())
    }

    pub fn blocked_on(&self) -> Option<&TaskId> {
        self.pause.as_ref()?.on_task.as_ref()
    }
}
