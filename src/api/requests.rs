//! Path and query parameters, and the bodies that are not a domain command's.

use crate::domain::attachment::Wanted;
use crate::domain::chat::Format;
use crate::domain::delivery::Status;
use crate::domain::evidence::Invocation;
use crate::domain::fit::Fit;
use crate::domain::inbox::Part;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::pack::Door;
use crate::domain::task::State;
use crate::domain::team::{MAX_SECONDS, ScopeKind};
use crate::domain::text::{Commit, Line, Name, Text};
use schemars::JsonSchema;
use serde::Deserialize;

pub const MAX_WAIT_SECONDS: u32 = 55;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Nothing {}

/// A body with the fields that any write to a task may carry.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Signed<T> {
    #[serde(flatten)]
    pub body: T,
    /// The task's id. On creation, a slug of your choice; a UUIDv7 if absent.
    #[schemars(with = "Option<Name>")]
    pub task_id: Option<TaskId>,
    /// If given, must be your token's role.
    pub actor: Option<RoleName>,
    /// If given, must be your token's role.
    pub from_role: Option<RoleName>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Versioned<T> {
    /// The version that you last saw. If the task has moved since, the command is refused.
    pub expected_version: u32,
    #[serde(flatten)]
    pub signed: Signed<T>,
}

/// An offer's version has a default, so that a packet file can be sent as it is.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct OfferBody {
    /// The version that you last saw; 1 by default.
    pub expected_version: Option<u32>,
    #[serde(flatten)]
    pub signed: Signed<crate::domain::packet::Packet>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ReopenBody {
    /// If given, must be the ended task's.
    pub expected_version: Option<u32>,
    /// The follow-up's id; a UUIDv7 if absent.
    #[schemars(with = "Option<Name>")]
    pub new_task_id: Option<TaskId>,
    #[serde(flatten)]
    pub signed: Signed<crate::domain::command::Reason>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct OnTask<T = Nothing> {
    /// The task's id.
    pub task_id: TaskId,
    #[serde(flatten)]
    pub rest: T,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Paging {
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// The page's size; 50 by default.
    #[schemars(range(min = 1, max = 500))]
    pub limit: Option<u32>,
}

impl Paging {
    pub fn size(&self) -> u32 {
        self.limit.unwrap_or(50)
    }
}

#[derive(Debug, Default, Clone, Copy, Deserialize, JsonSchema)]
pub struct Waiting {
    /// How many seconds to wait if there is nothing yet.
    #[serde(default)]
    #[schemars(range(min = 0, max = MAX_WAIT_SECONDS))]
    pub wait: f64,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Following {
    /// An earlier `next_cursor`: only what came after it. Or `now`.
    pub after: Option<String>,
    #[serde(flatten)]
    pub waiting: Waiting,
    #[serde(flatten)]
    pub paging: Paging,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct InboxQuery {
    /// Only this part of the inbox.
    pub part: Option<Part>,
    #[serde(flatten)]
    pub following: Following,
}

/// A query of what waits on a role, cut to what suits the caller.
#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Fitting<T> {
    #[serde(flatten)]
    pub query: T,
    #[serde(flatten)]
    pub fit: Fit,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SessionQuery {
    /// Other tasks to tell of.
    #[schemars(with = "Vec<Name>", length(max = 100))]
    pub watching: Vec<TaskId>,
    /// Also tell of the tasks that other instances of your token hold.
    pub peers: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct History {
    /// Only events after this one.
    pub after_seq: Option<u32>,
    #[serde(flatten)]
    pub paging: Paging,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Watching {
    /// With `wait`, return when the task's `seq` is past this.
    pub after_seq: Option<u32>,
    #[serde(flatten)]
    pub waiting: Waiting,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TaskFilter {
    /// Only tasks in one of these states.
    pub state: Vec<State>,
    /// Only tasks that this role owns.
    pub owner: Option<RoleName>,
    /// Only tasks with all of these labels, each as `key=value`.
    #[schemars(length(max = 8))]
    pub label: Vec<String>,
    /// Words that the goal or the record must all hold, in any language.
    pub q: Option<String>,
    /// `changed` gives one page of the tasks that changed last, from among the ledger's last 10,000 events. It takes no `q`.
    pub order: Option<Order>,
    #[serde(flatten)]
    pub paging: Paging,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Created,
    Changed,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct StatsQuery {
    /// Only tasks created since this time, date or age, such as `2027-01-31` or `7d`.
    pub since: Option<String>,
    /// `role`, `handoff` (solo against handed off), `label:KEY`, or the `hour`, `day` or `week` of creation.
    #[schemars(with = "Option<Text>")]
    pub group_by: Option<String>,
    #[serde(flatten)]
    pub paging: Paging,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct PackQuery {
    /// The token budget; 2000 by default.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_tokens: Option<u32>,
    /// Leave out what you already had at this `seq`.
    pub since: Option<u32>,
    /// `markdown` by default.
    pub format: Option<PackFormat>,
    /// How the reader makes its calls; `rest` by default.
    pub door: Option<Door>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PackFormat {
    Markdown,
    Json,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct HandoffPath {
    /// Its `handoff_id` (the latest, if the id was used twice), or `handoff-N` for the task's Nth offer.
    pub handoff_id: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ActionPath {
    /// The key that the action was begun with.
    #[schemars(with = "Line")]
    pub key: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Unlocking {
    /// The one to release; all of the task's if absent.
    pub resource: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ById {
    /// Its id.
    pub id: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ByName {
    /// The role's name.
    #[schemars(with = "Name")]
    pub name: RoleName,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ScopePath {
    /// The layer.
    pub kind: ScopeKind,
    /// The user's, tool's or resource's name.
    #[schemars(with = "Line")]
    pub name: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ScopesOfKind {
    /// The layer.
    pub kind: ScopeKind,
    #[serde(flatten)]
    pub paging: Paging,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Applying {
    /// Change nothing, and say what would change and which live tasks would lose authority.
    pub dry_run: bool,
    /// Move roles and scopes that another project has into this file's, with their tasks and CI's reports.
    pub adopt: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ByUser {
    /// The person whose tokens are all to go.
    #[schemars(with = "Line")]
    pub user: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewAttachment {
    /// What to call the file.
    #[schemars(with = "Line")]
    pub name: String,
    /// It is what a run of the task's agent printed, which a task still takes when that run has ended it.
    #[serde(default)]
    pub run_output: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct AttachmentPath {
    /// Its id, such as `att_0193…`, which is in its artifact's `ref`.
    pub attachment_id: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ExcerptQuery {
    #[serde(flatten)]
    pub path: AttachmentPath,
    #[serde(flatten)]
    pub wanted: Wanted,
    /// If it is an image of up to 3.5 MiB, give that in base64.
    #[serde(default)]
    pub image: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewToken {
    /// The role that it speaks for.
    #[schemars(with = "Text")]
    pub role: RoleName,
    /// A note to tell it by.
    #[schemars(with = "Option<Line>")]
    pub label: Option<String>,
    /// The person that it acts for, whose scope narrows its authority.
    #[schemars(with = "Option<Line>")]
    pub user: Option<String>,
    /// Never, if absent.
    #[schemars(range(min = 1, max = MAX_SECONDS))]
    pub expires_in_seconds: Option<u32>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewSubscription {
    /// Where to POST: your own receiver, or a chat's webhook.
    #[schemars(with = "Text")]
    pub url: String,
    /// `cloudevents` by default, but for the well-known hosts of Slack, Discord, Feishu, DingTalk and WeCom.
    pub format: Option<Format>,
    /// The signing secret of a Feishu or DingTalk bot, or an ntfy access token.
    #[schemars(with = "Option<Line>")]
    pub secret: Option<String>,
    /// For a webhook, only events of the tasks that this role may see. A chat is told what needs this role.
    #[schemars(with = "Option<Text>")]
    pub role: Option<RoleName>,
    /// Only events of these types, such as `offered`.
    #[schemars(with = "Option<Vec<Line>>", length(min = 1, max = 64))]
    pub types: Option<Vec<String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct DeliveryFilter {
    /// Only those with this status. Across tasks it is `dead` by default.
    pub status: Option<Status>,
    #[serde(flatten)]
    pub paging: Paging,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct QueueFilter {
    /// Only this role's.
    pub role: Option<RoleName>,
    #[serde(flatten)]
    pub paging: Paging,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ReportQuery {
    /// The commit that was tested.
    #[schemars(with = "Commit")]
    pub commit: String,
    /// The CI job. Only a later attempt of the same job clears a failure.
    #[schemars(with = "Line")]
    pub name: String,
    /// Which part of the job this is, as `1/3`.
    pub shard: Option<String>,
    #[serde(flatten)]
    pub invocation: Invocation,
    /// A link to the run.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The test runner's. Anything but 0 is a failure, whatever the file says.
    pub exit_code: Option<i64>,
    /// What the body is: one report (the default), a tar archive of several, or nothing.
    pub files: Option<Files>,
    /// Why a file of the job is not in the body. The job then cannot pass.
    #[schemars(with = "Option<Line>")]
    pub missing: Option<String>,
    /// Says that the job has started and not ended. Repeat it at least every 3 minutes, with the same `key`.
    #[serde(default)]
    pub running: bool,
    /// Any text that is new for each invocation. It ties the job's result to its `running` calls.
    #[schemars(with = "Option<Line>")]
    pub key: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Files {
    One,
    Tar,
    None,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewMerge {
    /// The commit as it was submitted, such as a pull request's head.
    #[schemars(with = "Commit")]
    pub commit: String,
    /// The commit that it became.
    #[serde(rename = "as")]
    #[schemars(with = "Commit")]
    pub successor: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ReportsOf {
    /// The commit's hash.
    #[schemars(with = "Commit")]
    pub commit: String,
    #[serde(flatten)]
    pub paging: Paging,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewDeployment {
    /// The commit that now runs there.
    #[schemars(with = "Commit")]
    pub commit: String,
    /// The place, as a verifier will name it in `tested`.
    #[serde(rename = "ref")]
    #[schemars(with = "Text")]
    pub reference: String,
}
