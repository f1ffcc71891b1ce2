//! What a caller can ask of a task. These types are the request bodies, so their comments are the API's.

use super::is_default;
use super::names::{RoleName, TaskId};
use super::packet::{Artifact, Lists, Packet, Sentiment};
use super::refusal::{Refusal, Result};
use super::scope::Scope;
use super::task::{Attention, Usage};
use super::team::MAX_SECONDS;
use super::terms::Budget;
use super::text::{Line, Name, Text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The commands that move a task, and so need `expected_version`.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verb {
    Offer,
    Accept,
    Decline,
    Withdraw,
    Start,
    SubmitResult,
    Retest,
    Ask,
    Request,
    Grant,
    Block,
    Resume,
    Release,
    Takeover,
    Amend,
    Escalate,
    Reassign,
    Cancel,
}

#[derive(Debug, Clone)]
pub enum Command {
    Create(Box<Creation>),
    /// Creates the follow-up of this ended task.
    Reopen(TaskId, Reason),
    Offer(Box<Packet>),
    Accept(Accept),
    Decline(Rejection),
    Withdraw(Rejection),
    Start,
    SubmitResult(SubmitResult),
    Retest(Retest),
    Ask(Ask),
    Request(Wish),
    Grant(Grant),
    Block(Block),
    Resume(Resume),
    Release(Reason),
    Takeover,
    Amend(Box<Amendment>),
    Escalate(Reason),
    Reassign(Box<Packet>),
    Cancel(Reason),
    /// Accept or take over, whichever the task is ready for.
    Claim,
    Record(Box<Additions>),
    /// Adds the artifact that stands for a file which has been stored.
    Attach {
        artifact: Artifact,
        is_run_output: bool,
    },
    Message(Message),
    Usage(Spending),
    Heartbeat,
    Dismiss(Dismiss),
    Lock(Resources),
    /// One resource, or all.
    Unlock(Option<String>),
    BeginAction(BeginAction),
    FinishAction(String, FinishAction),
    /// The ledger's own: catch up with the clock, linked tasks and CI. Harmless to repeat.
    Tick,
    /// Sent to a parent in place of a command that would have nested its children too deep.
    RefuseChild {
        max_hops: u32,
    },
}

impl Command {
    /// Whether the request's task is one that it makes.
    pub fn creates(&self) -> bool {
        matches!(self, Command::Create(_) | Command::Reopen(..))
    }
    pub fn verb(&self) -> Option<Verb> {
        Some(match self {
            Command::Offer(_) => Verb::Offer,
            Command::Accept(_) => Verb::Accept,
            Command::Decline(_) => Verb::Decline,
            Command::Withdraw(_) => Verb::Withdraw,
            Command::Start => Verb::Start,
            Command::SubmitResult(_) => Verb::SubmitResult,
            Command::Retest(_) => Verb::Retest,
            Command::Ask(_) => Verb::Ask,
            Command::Request(_) => Verb::Request,
            Command::Grant(_) => Verb::Grant,
            Command::Block(_) => Verb::Block,
            Command::Resume(_) => Verb::Resume,
            Command::Release(_) => Verb::Release,
            Command::Takeover => Verb::Takeover,
            Command::Amend(_) => Verb::Amend,
            Command::Escalate(_) => Verb::Escalate,
            Command::Reassign(_) => Verb::Reassign,
            Command::Cancel(_) => Verb::Cancel,
            Command::Create(_)
            | Command::Reopen(..)
            | Command::Claim
            | Command::Record(_)
            | Command::Attach { .. }
            | Command::Message(_)
            | Command::Usage(_)
            | Command::Heartbeat
            | Command::Dismiss(_)
            | Command::Lock(_)
            | Command::Unlock(_)
            | Command::BeginAction(_)
            | Command::FinishAction(..)
            | Command::Tick
            | Command::RefuseChild { .. } => return None,
        })
    }

    /// The rules between a body's fields, which need no task.
    pub fn check_form(&self) -> Result<()> {
        let fault = match self {
            Command::Create(creation) => match &creation.packet {
                Packet { goal: None, .. } => "`goal` is required.",
                Packet { to_role: None, reason: Some(_), .. } => "`reason` explains an offer, so it needs `to_role`.",
                _ => return Ok(()),
            },
            Command::Amend(amendment) => match &amendment.terms.packet {
                packet if packet.to_role.is_some() || packet.handoff_id.is_some() => {
                    "`to_role` and `handoff_id` belong to an offer. Send `offer` or `reassign`."
                }
                packet if packet.lists.acceptance.is_some() && amendment.edits_criteria() => {
                    "`acceptance` replaces the criteria. Send it, or else `add_acceptance` and `drop_acceptance`."
                }
                _ => return Ok(()),
            },
            Command::Accept(accept) => match (accept.transition == Some(AcceptAs::NeedsInfo), &accept.question) {
                (true, None) => "`question` is required with `transition: NEEDS_INFO`.",
                (false, Some(_)) => "`question` needs `transition: NEEDS_INFO`.",
                (false, None) if !accept.missing.is_empty() => "`missing` needs `transition: NEEDS_INFO`.",
                _ => return Ok(()),
            },
            Command::Retest(Retest { passed: false, reason: None, .. }) => {
                "`reason` is required when `passed` is false."
            }
            Command::Reassign(packet) if packet.to_role.is_none() || packet.reason.is_none() => {
                "`to_role` and `reason` are both required."
            }
            Command::Request(Wish { authority, .. }) | Command::Grant(Grant { authority: Some(authority), .. })
                if authority.names().next().is_none() =>
            {
                "`authority` must list something in `allowed_tools`, `allowed_repositories` or `allowed_resources`."
            }
            Command::Record(additions) if additions.is_empty() => {
                "There is nothing to record. Send entries such as `known_facts`, or `confirm`, `refute` or `retract`."
            }
            Command::Reopen(..)
            | Command::Offer(_)
            | Command::Decline(_)
            | Command::Withdraw(_)
            | Command::Start
            | Command::SubmitResult(_)
            | Command::Retest(_)
            | Command::Ask(_)
            | Command::Request(_)
            | Command::Grant(_)
            | Command::Block(_)
            | Command::Resume(_)
            | Command::Release(_)
            | Command::Takeover
            | Command::Escalate(_)
            | Command::Reassign(_)
            | Command::Cancel(_)
            | Command::Claim
            | Command::Record(_)
            | Command::Attach { .. }
            | Command::Message(_)
            | Command::Usage(_)
            | Command::Heartbeat
            | Command::Dismiss(_)
            | Command::Lock(_)
            | Command::Unlock(_)
            | Command::BeginAction(_)
            | Command::FinishAction(..)
            | Command::Tick
            | Command::RefuseChild { .. } => return Ok(()),
        };
        Err(Refusal::invalid(fault))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Creation {
    #[serde(flatten)]
    pub packet: Packet,
    /// The role that retests; the creator's by default.
    #[schemars(with = "Option<Text>")]
    pub verifier: Option<RoleName>,
    /// The artifact types that a result needs; `commit` and `test_report` by default.
    #[schemars(with = "Option<Vec<Line>>", length(max = 32))]
    pub required_evidence: Option<Vec<String>>,
    /// The CI jobs that must pass; those of the submitter's role by default.
    #[schemars(with = "Option<Vec<Line>>", length(max = 64))]
    pub required_jobs: Option<Vec<String>>,
    /// 0 is the most urgent; 2 by default.
    #[schemars(range(max = super::terms::LOWEST_PRIORITY))]
    pub priority: Option<u8>,
    /// Names and values to filter by.
    #[schemars(with = "Option<BTreeMap<String, Line>>", extend("maxProperties" = 64))]
    pub labels: Option<BTreeMap<String, String>>,
    /// How many handoffs may be accepted before a human must look; 5 by default.
    #[schemars(range(max = 1000))]
    pub max_hops: Option<u32>,
    /// How many declines, questions, failed retests and the like before a human must look; 10 by default.
    #[schemars(range(max = 10_000))]
    pub max_bounces: Option<u32>,
    /// Usage past this escalates.
    pub budget: Option<Budget>,
    /// The task that this one is a part of.
    #[schemars(with = "Option<Name>")]
    pub parent: Option<TaskId>,
    /// Tasks that must close before this one is accepted.
    #[schemars(with = "Option<Vec<Name>>", length(max = 256))]
    pub depends_on: Option<Vec<TaskId>>,
    /// The finished task whose problem came back.
    #[schemars(with = "Option<Name>")]
    pub follows: Option<TaskId>,
}

impl Creation {
    pub fn linked_tasks(&self) -> impl Iterator<Item = &TaskId> {
        self.parent.iter().chain(&self.follows).chain(self.depends_on.iter().flatten())
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Amendment {
    #[serde(flatten)]
    pub terms: Creation,
    /// Criteria to add. Unlike `acceptance`, it cannot undo what someone else has added meanwhile.
    #[schemars(with = "Vec<Text>")]
    pub add_acceptance: Vec<String>,
    /// The ids of criteria to drop.
    #[schemars(with = "Vec<Line>")]
    pub drop_acceptance: Vec<String>,
}

impl Amendment {
    fn edits_criteria(&self) -> bool {
        !(self.add_acceptance.is_empty() && self.drop_acceptance.is_empty())
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Accept {
    /// `IN_PROGRESS` also starts. `NEEDS_INFO` asks `question` in place of accepting.
    pub transition: Option<AcceptAs>,
    /// What you need to know before accepting.
    #[schemars(with = "Option<Text>")]
    pub question: Option<String>,
    /// The packet fields that are lacking.
    #[schemars(with = "Vec<Line>", length(max = 32))]
    pub missing: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AcceptAs {
    Accepted,
    InProgress,
    NeedsInfo,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    /// Why the offer ends.
    #[schemars(with = "Text")]
    pub reason: String,
    /// The packet fields that are lacking.
    #[serde(default)]
    #[schemars(with = "Vec<Line>", length(max = 32))]
    pub missing: Vec<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Reason {
    /// Why.
    #[schemars(with = "Text")]
    pub reason: String,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SubmitResult {
    /// One of each type in the task's `required_evidence`. A commit's `ref` ends in its hash.
    #[schemars(length(max = 256))]
    pub artifacts: Vec<Artifact>,
    /// What was done.
    pub summary: Option<String>,
    /// If CI has not finished, the ledger holds the result until it has.
    pub await_ci: bool,
    pub transition: Option<SubmitAs>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum SubmitAs {
    ReadyForRetest,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Retest {
    /// True closes the task. False sends it back to its holder.
    pub passed: bool,
    /// Each commit of the result, or a deployment of it. Required to pass a result that has one.
    pub tested: Option<Tested>,
    /// The ids of the criteria that hold. Passing takes all of them.
    #[serde(default)]
    #[schemars(with = "Vec<Line>")]
    pub criteria_met: Vec<String>,
    /// What is still wrong. Required to fail.
    #[schemars(with = "Option<Text>")]
    pub reason: Option<String>,
}

/// One text, with commas between several names, or a list.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Tested {
    Text(#[schemars(with = "Text")] String),
    List(#[schemars(with = "Vec<Text>", length(min = 1, max = 256))] Vec<String>),
}

impl Tested {
    pub fn text(&self) -> String {
        match self {
            Tested::Text(text) => text.clone(),
            Tested::List(names) => names.join(", "),
        }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Ask {
    /// What you need to know.
    #[schemars(with = "Text")]
    pub question: String,
    /// The packet fields that are lacking.
    #[serde(default)]
    #[schemars(with = "Vec<Line>", length(max = 32))]
    pub missing: Vec<String>,
    /// A participant or a human. By default the sender, or for a verifier the owner.
    #[schemars(with = "Option<Text>")]
    pub to_role: Option<RoleName>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Wish {
    /// What you need on top of what you have.
    pub authority: Scope,
    /// Why you need it.
    #[schemars(with = "Text")]
    pub reason: String,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct Grant {
    /// What to add to the task's authority; what was requested by default.
    pub authority: Option<Scope>,
    /// A note for the holder.
    #[schemars(with = "Option<Text>")]
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Block {
    /// What is in the way.
    #[schemars(with = "Text")]
    pub reason: String,
    /// An unfinished task. This one resumes by itself when that one ends.
    #[schemars(with = "Option<Name>")]
    pub on_task: Option<TaskId>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct Resume {
    /// The answer to the open question, or a note on ending a block or an escalation.
    #[schemars(with = "Option<Text>", extend("x-alias" = "reason"))]
    pub answer: Option<String>,
    /// The id of the entry that already answers the question.
    #[schemars(with = "Option<Line>")]
    pub already_in: Option<String>,
    /// End an escalation and leave an open question open. `answer` is then only a note.
    #[serde(default)]
    pub keep_question: bool,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Additions {
    #[serde(flatten)]
    pub lists: Lists,
    /// Hypotheses that become facts.
    pub confirm: Vec<Confirmation>,
    /// Hypotheses, facts or decisions that become rejected paths.
    pub refute: Vec<Objection>,
    /// Entries to take out of the record. Never a criterion.
    pub retract: Vec<Objection>,
    pub sentiment: Option<Sentiment>,
}

impl Additions {
    pub fn settles_entries(&self) -> bool {
        !(self.confirm.is_empty() && self.refute.is_empty() && self.retract.is_empty())
    }

    fn is_empty(&self) -> bool {
        !self.settles_entries() && self.sentiment.is_none() && self.lists.entries().is_empty()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Confirmation {
    #[schemars(with = "Line")]
    pub id: String,
    #[schemars(with = "Text")]
    pub evidence: String,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Objection {
    #[schemars(with = "Line")]
    pub id: String,
    #[schemars(with = "Text")]
    pub why: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    /// Talk. It changes no state and no authority, and stays out of context packs.
    #[schemars(with = "Text")]
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentiment: Option<Sentiment>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spending {
    #[serde(flatten)]
    pub usage: Usage,
    /// How long the agent's run took, if this is the report of one that has just ended.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = MAX_SECONDS))]
    pub seconds: Option<f64>,
    /// That run's exit code.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i64>,
    /// The end of that run's output. Well-known credentials in it are masked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct Dismiss {
    /// The flag to dismiss; all of them if absent.
    pub code: Option<Attention>,
    /// The task's `seq` when you read it. Flags raised since then stay.
    pub up_to_seq: Option<u32>,
    /// Why it needs no action.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Resources {
    /// The names of the shared things to lock: all or none.
    #[schemars(with = "Vec<Line>", length(min = 1, max = 256))]
    pub resources: Vec<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct BeginAction {
    /// Names the side effect, such as `refund-order-881`.
    #[schemars(with = "Line")]
    pub key: String,
    /// What is about to be done.
    #[schemars(with = "Text")]
    pub description: String,
    /// `project` makes the key one for all of your project's tasks; `task` by default.
    pub scope: Option<ActionScope>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActionScope {
    Task,
    Project,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct FinishAction {
    /// `failed` allows another try.
    pub outcome: Finished,
    /// Such as a receipt, or the error.
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finished {
    Done,
    Failed,
}
