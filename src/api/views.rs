//! What reads answer with.

use crate::domain::Time;
use crate::domain::attachment::Attachment;
use crate::domain::authority::holder_scope;
use crate::domain::chat::Format;
use crate::domain::delivery::Status;
use crate::domain::evidence::{Deployment, Evidence, Job, JobStatus, Merge, Proof, Report};
use crate::domain::inbox::PartCounts;
use crate::domain::names::{Project, RoleName, TaskId};
use crate::domain::pack::Pack;
use crate::domain::packet::Sentiment;
use crate::domain::record::{Action, EntryLists, Exchange, Handoff, Record, Remark};
use crate::domain::refusal::Refusal;
use crate::domain::scope::Scope;
use crate::domain::stats::Figures;
use crate::domain::summary::Summary;
use crate::domain::task::{Escalation, Flag, Lock, Pause, State, Submission, Task, Usage};
use crate::domain::team::{Caller, Role, RoleKind, ScopeKind, Seat, Team, Token, ToolMeaning};
use crate::domain::team_change::{Difference, Loss};
use crate::domain::terms::Budget;
use crate::domain::trace::trace_id;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Null on the last page. The feed and the inbox always have one, to pass as `after`.
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    pub fn map<U>(self, view: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(view).collect(), next_cursor: self.next_cursor }
    }
}

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    #[serde(flatten)]
    pub refusal: Refusal,
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let code: &str = refusal.code.into();
        Problem { kind: format!("/docs#{code}"), title: code.replace('_', " "), status: refusal.code.status(), refusal }
    }
}

/// A task in a list.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    #[serde(flatten)]
    pub summary: Summary,
    /// When it began to wait on whoever it waits on now, or when it ended.
    pub since: Time,
    pub updated_at: Time,
    /// Its own submitter passed the result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unreviewed: bool,
    /// A notification about it was given up on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_dead_delivery: bool,
}

impl Listed {
    pub fn of(task: &Task, caller: &Caller, team: &Team, has_dead_delivery: bool) -> Self {
        Listed {
            has_dead_delivery,
            summary: Summary::of(task, caller, team),
            since: task.clocks.waiting_since,
            updated_at: task.updated_at,
            unreviewed: task.unreviewed,
        }
    }
}

/// A task in an inbox.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct InboxItem {
    #[serde(flatten)]
    pub summary: Summary,
    /// The start of its open question.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// Others have sent messages that your role has not read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unread_messages: bool,
}

/// What one running agent needs to know before each thing that it does.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SessionView {
    pub role: RoleName,
    pub seat: Seat,
    pub lease_seconds: u32,
    /// The ledger's time.
    pub now: Time,
    /// The live tasks that this token and instance hold.
    pub held: Vec<Summary>,
    /// The other tasks that were asked about.
    pub others: Vec<Summary>,
    pub tools: BTreeMap<String, ToolMeaning>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskView {
    #[serde(flatten)]
    pub summary: Summary,
    /// The state that it returns to when no longer paused or escalated.
    pub phase: State,
    pub creator: RoleName,
    pub participants: Vec<RoleName>,
    pub created_at: Time,
    pub updated_at: Time,
    pub waiting_since: Option<Time>,
    /// The goal of the present hop, if narrower than the task's.
    pub hop_goal: Option<String>,
    pub next_required: Option<String>,
    /// As offered, while an offer stands.
    pub authority: Scope,
    /// What the holder may touch now: `authority`, within its role's and its users' scopes.
    pub holder_scope: Option<Scope>,
    pub sentiment: Option<Sentiment>,
    #[serde(flatten)]
    pub lists: EntryLists,
    pub handoffs: Vec<Handoff>,
    pub result: Option<ResultView>,
    /// Its own submitter passed the result.
    pub unreviewed: bool,
    /// Only its tombstone is left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    pub failed_retests: Vec<Remark>,
    pub pause: Option<Pause>,
    pub questions: Vec<Exchange>,
    pub escalation: Option<Escalation>,
    /// The detail behind `attention`.
    pub flags: Vec<Flag>,
    pub actions: Vec<Action>,
    pub locks: Vec<Lock>,
    pub required_evidence: Vec<String>,
    /// Null where the submitter's role decides.
    pub required_jobs: Option<Vec<String>>,
    pub labels: BTreeMap<String, String>,
    pub max_hops: u32,
    pub bounces: u32,
    pub max_bounces: u32,
    pub usage: Usage,
    pub budget: Budget,
    /// A linked task that the caller may not see is `(hidden)`, here and everywhere else.
    pub parent: Option<TaskId>,
    pub follows: Option<TaskId>,
    pub depends_on: Vec<TaskId>,
    /// Those that the caller may see.
    pub children: Vec<TaskId>,
    /// Its follow-ups.
    #[serde(default)]
    pub followed_by: Vec<TaskId>,
    /// The id of the task's own trace, where tracing is on.
    #[serde(default)]
    pub trace_id: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ResultView {
    #[serde(flatten)]
    pub submission: Submission,
    /// `claimed` on the submitter's word alone; `verified` once every job that CI is known to run has passed.
    pub evidence: Option<Proof>,
    /// The same in words, with the jobs that it rests on or still needs.
    pub tests: Option<String>,
    /// The report that each job's status rests on.
    pub reports: Vec<JobView>,
    /// What its commits were merged as.
    pub merges: Vec<Merge>,
    /// Where its commits run now.
    pub deployments: Vec<Deployment>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobView {
    #[serde(flatten)]
    pub report: Report,
    pub status: JobStatus,
    /// An earlier attempt failed on the same commit.
    pub passed_only_on_rerun: bool,
}

impl ResultView {
    fn of(submission: Submission, evidence: &Evidence) -> Self {
        let assessment = evidence.assess(&submission);
        let commits = submission.commits();
        let view = |job: &Job| JobView {
            report: job.standing().clone(),
            status: job.status(),
            passed_only_on_rerun: job.passed_only_on_rerun(),
        };
        ResultView {
            evidence: assessment.proof(),
            tests: assessment.explained(),
            reports: assessment.jobs.iter().map(view).collect(),
            merges: evidence.merges_of(&commits).cloned().collect(),
            deployments: evidence.live_deployments(&commits).cloned().collect(),
            submission,
        }
    }
}

/// A task with all that is known about it.
#[derive(Debug)]
pub struct Dossier {
    pub task: Task,
    pub record: Record,
    pub children: Vec<Task>,
    pub evidence: Evidence,
}

impl TaskView {
    pub fn of(dossier: Dossier, followed_by: Vec<TaskId>, caller: &Caller, team: &Team) -> Self {
        let Dossier { task, record, children, evidence } = dossier;
        let result = task.result.clone().map(|submission| ResultView::of(submission, &evidence));
        TaskView {
            summary: Summary::of(&task, caller, team),
            trace_id: hex::encode(trace_id(&task.id, task.created_at)),
            holder_scope: holder_scope(&task, team),
            waiting_since: task.waiting_on().map(|_| task.clocks.waiting_since),
            hop_goal: task.current_hop_goal().cloned(),
            next_required: task.current_next_required().cloned(),
            authority: task.offer.map_or(task.authority, |offer| offer.authority),
            lists: record.entries.into_iter().collect(),
            children: children
                .into_iter()
                .filter(|child| caller.visibility.admits(child))
                .map(|child| child.id)
                .collect(),
            result,
            followed_by,
            phase: task.phase,
            creator: task.creator,
            participants: task.participants,
            created_at: task.created_at,
            updated_at: task.updated_at,
            sentiment: task.sentiment,
            handoffs: record.handoffs,
            unreviewed: task.unreviewed,
            erased: task.erased,
            failed_retests: record.failed_retests,
            pause: task.pause,
            questions: record.exchanges,
            escalation: task.escalation,
            flags: task.attention,
            actions: record.actions,
            locks: task.locks,
            required_evidence: task.terms.required_evidence,
            required_jobs: task.terms.required_jobs,
            labels: task.terms.labels,
            max_hops: task.terms.max_hops,
            bounces: task.counts.bounces,
            max_bounces: task.terms.max_bounces,
            usage: task.usage,
            budget: task.terms.budget,
            parent: task.terms.parent,
            follows: task.terms.follows,
            depends_on: task.terms.depends_on,
        }
    }
}

/// A packet as it stood when it was offered, inherited entries included.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OfferedPacket {
    pub handoff_id: String,
    pub task_id: TaskId,
    pub seq: u32,
    pub from_role: RoleName,
    pub to_role: RoleName,
    pub offered_at: Time,
    pub goal: String,
    pub next_required: String,
    pub reason: Option<String>,
    pub authority: Scope,
    pub sentiment: Option<Sentiment>,
    #[serde(flatten)]
    pub lists: EntryLists,
}

/// A context pack in the form that was asked for.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Context {
    Json(Box<Pack>),
    #[schemars(skip)]
    Markdown(String),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MessageView {
    pub seq: u32,
    pub actor: RoleName,
    pub at: Time,
    pub text: String,
    pub sentiment: Option<Sentiment>,
}

/// An event as the feed and webhooks tell it: without the packet.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    pub task_id: TaskId,
    pub seq: i32,
    pub version: i32,
    #[serde(rename = "type")]
    pub kind: String,
    /// The task's state after the event.
    pub state: String,
    pub actor: RoleName,
    pub at: Time,
    /// Pass it as `after` to go on from here.
    pub cursor: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Me {
    pub role: RoleName,
    pub project: Project,
    pub kind: RoleKind,
    pub token_id: String,
    pub instance: Option<String>,
    pub user: Option<String>,
    pub scope: Scope,
    pub retest_scope: Scope,
    /// Besides these, it may offer to its own role, back to a task's creator, and to `escalate_to`.
    pub can_handoff_to: Vec<RoleName>,
    pub escalate_to: RoleName,
    pub instructions: Option<String>,
    pub lease_seconds: u32,
    /// The live tasks that its role is responsible for: those that it holds, then the most urgent, up to 200.
    pub tasks: Vec<Summary>,
    /// There are more. `GET /tasks?owner=` pages through all.
    pub more_tasks: bool,
}

impl Me {
    pub fn holds(&self, task: &Summary) -> bool {
        task.holder.as_ref().is_some_and(|holder| holder.token_id == self.token_id && holder.instance == self.instance)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    pub since: Option<Time>,
    pub group_by: Option<String>,
    pub total: Figures,
    pub groups: Vec<Group>,
    /// Set if there are more groups.
    pub next_cursor: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// A role, a label's value, the start of a period, or `solo`, `handed_off` or `unaccepted`.
    pub group: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LoginLink {
    /// Opening this path on the ledger signs a browser in to the board as you, once.
    pub path: String,
    /// The whole link, if the ledger has been told its public address.
    pub url: Option<String>,
    pub expires_at: Time,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Teammate {
    pub name: RoleName,
    pub kind: RoleKind,
    /// You may offer work to it. Only then are the fields below given.
    pub may_hand_to: bool,
    pub purpose: Option<String>,
    /// The most that it can be allowed.
    pub scope: Option<Scope>,
    /// What it may do if your offer states no `authority`.
    pub default_authority: Option<Scope>,
}

/// How a role stands.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    pub role: RoleName,
    pub kind: RoleKind,
    pub project: Project,
    pub can_handoff_to: Vec<RoleName>,
    pub on_stall: Option<RoleName>,
    pub on_breach: Option<RoleName>,
    pub escalate_to: RoleName,
    /// How many tasks each part of its inbox has. A count stops at 1,000.
    #[serde(flatten)]
    pub counts: PartCounts,
    /// Up to five of the tasks that its agents are working on.
    pub at_work: Vec<Summary>,
    /// When any of its tokens was last used, to within ten seconds. The admin token's use is not kept.
    pub last_seen: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RoleView {
    pub name: RoleName,
    #[serde(flatten)]
    pub role: Role,
    /// Signs the calls to its `handoff_gate`.
    pub gate_secret: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// The file's roles.
    #[serde(flatten)]
    pub roles: Page<RoleView>,
    pub changes: Vec<Difference>,
    /// Only from a dry run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub losing_authority: Option<Vec<Loss>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Redacted {
    /// The number of places where the text stood.
    pub replaced: u64,
    /// The tasks that had it.
    pub tasks: Vec<TaskId>,
    /// Where it may still be.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Excerpt {
    #[serde(flatten)]
    pub attachment: Attachment,
    /// For text: the lines, each after its number. A long one is cut, round the match if there is one.
    pub text: Option<String>,
    /// The `from_line` to go on with, if the budget ran out.
    pub next_line: Option<u64>,
    /// In base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScopeView {
    pub kind: ScopeKind,
    pub name: String,
    #[serde(flatten)]
    pub scope: Scope,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct IssuedToken {
    #[serde(flatten)]
    pub details: Token,
    /// The bearer token. It is shown only here.
    pub token: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListedToken {
    #[serde(flatten)]
    pub details: Token,
    /// When it was last used, to within ten seconds.
    pub last_seen: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Subscription {
    pub id: String,
    pub url: String,
    #[serde(default)]
    pub format: Format,
    pub role: Option<RoleName>,
    pub types: Option<Vec<String>>,
    /// The receiver has said that it is gone. A test that passes, or a retry of one of its deliveries, enables it again.
    pub disabled: bool,
    pub created_at: Time,
    #[serde(default)]
    pub health: Health,
    /// How many of its deliveries are yet to be sent.
    #[serde(default)]
    pub pending: i64,
    /// How many were given up on.
    #[serde(default)]
    pub dead: i64,
    /// The receiver has asked for no call until then.
    pub paused_until: Option<Time>,
    /// When a call last succeeded.
    pub delivered_at: Option<Time>,
    /// When a call last failed.
    pub failed_at: Option<Time>,
    pub last_error: Option<String>,
}

/// `working` and `failing` go by the latest call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    #[default]
    Untried,
    Working,
    Failing,
    Paused,
    Disabled,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub delivered: bool,
    /// Why not, with the receiver's own reason if it gave one.
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    /// Sent as `webhook-id`.
    pub id: String,
    pub subscription_id: String,
    pub task_id: TaskId,
    pub seq: i32,
    #[serde(rename = "type")]
    pub kind: String,
    /// 0, or which reminder of an escalation it is.
    #[serde(default)]
    pub reminder: i32,
    /// The host that it goes to. Only humans are told.
    pub receiver: Option<String>,
    pub status: Status,
    pub attempts: i32,
    pub last_error: Option<String>,
    pub next_attempt_at: Option<Time>,
    /// When it was delivered, or given up on.
    pub finished_at: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct IssuedSubscription {
    #[serde(flatten)]
    pub details: Subscription,
    /// Verifies the deliveries' signatures. It is shown only here, and a chat has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}
