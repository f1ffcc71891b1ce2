//! Why the ledger said no.

use super::names::{RoleName, TaskId};
use super::summary::Summary;
use super::text::excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A stable name for each kind of refusal.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    /// The body is not JSON or YAML in UTF-8.
    MalformedBody,
    /// The token is missing, unknown, revoked or expired.
    Unauthenticated,
    /// The caller's role may not do this.
    Forbidden,
    /// `actor` or `from_role` is not the token's role.
    ActorMismatch,
    /// Another agent holds the task, or nobody does yet.
    NotHolder,
    /// The target is not in the sender's `can_handoff_to`. Raises attention.
    HandoffNotAllowed,
    /// The sender's handoff gate said no, or failed.
    GateRefused,
    /// The submitter tried to pass its own result.
    SelfReview,
    /// It does not exist, or the caller may not see it.
    NotFound,
    /// The path does not take this method.
    MethodNotAllowed,
    /// The task has moved since `expected_version`.
    VersionConflict,
    /// The task waits for a human.
    Escalated,
    /// The task's state does not allow the command.
    IllegalTransition,
    /// The id is taken.
    TaskExists,
    /// Something refers to the item, or it is another project's.
    InUse,
    /// `max_hops` is reached, by handoffs or by children within children. Escalates the task, or the parent.
    HopLimit,
    /// The target has owned the task before. Escalates the task.
    Oscillation,
    /// A task in `depends_on` has not closed.
    DependenciesOpen,
    /// A child has not ended.
    ChildrenOpen,
    /// The link would make a task wait for itself.
    Cycle,
    /// CI reports a failure for a submitted commit.
    FailingEvidence,
    /// `tested` is not the latest result.
    WrongVersionTested,
    /// Another task has locked a resource.
    Locked,
    /// The body is over 1 MiB, the report over 64 MiB, or the attachment over 32 MiB or a quota.
    TooLarge,
    /// A field is unknown, missing, of the wrong kind or past a limit.
    InvalidInput,
    /// The key was used for another request.
    IdempotencyMismatch,
    /// No such role can be named here.
    UnknownRole,
    /// The offer lacks what the receiver needs.
    IncompletePacket,
    /// The result lacks something in `required_evidence`.
    MissingEvidence,
    /// `criteria_met` does not list exactly the task's criteria.
    CriteriaUnmet,
    /// The file is not a whole test report.
    UnreadableReport,
    /// A fault in the ledger.
    Internal,
    /// Overload, or a lost database. Try again after `Retry-After`.
    Unavailable,
}

impl Code {
    pub fn status(self) -> u16 {
        use Code::*;
        match self {
            MalformedBody => 400,
            Unauthenticated => 401,
            Forbidden | ActorMismatch | NotHolder | HandoffNotAllowed | GateRefused | SelfReview => 403,
            NotFound => 404,
            MethodNotAllowed => 405,
            VersionConflict | Escalated | IllegalTransition | TaskExists | InUse | HopLimit | Oscillation
            | DependenciesOpen | ChildrenOpen | Cycle | FailingEvidence | WrongVersionTested | Locked => 409,
            TooLarge => 413,
            InvalidInput | IdempotencyMismatch | UnknownRole | IncompletePacket | MissingEvidence | CriteriaUnmet
            | UnreadableReport => 422,
            Internal => 500,
            Unavailable => 503,
        }
    }

    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal {
            code: self,
            detail: detail.into(),
            changed: false,
            missing: vec![],
            valid_roles: vec![],
            task: None,
            fault: None,
            absent_task: None,
            heavy_kib: None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub code: Code,
    /// What went wrong, and what to do next.
    pub detail: String,
    /// Whether the task moved. Only a refusal that escalates moves it.
    pub changed: bool,
    /// The fields, evidence or criteria that were lacking.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// The roles that could have been named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub valid_roles: Vec<RoleName>,
    /// The task as it stands, if the caller may see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Box<Summary>>,
    /// `detail` as it was before [`Refusal::about`] added the commands that may be sent.
    #[serde(skip)]
    fault: Option<Box<str>>,
    /// The id that named no task.
    #[serde(skip)]
    pub absent_task: Option<Box<TaskId>>,
    /// How much the work must load, if it was only put off for being large.
    #[serde(skip)]
    pub heavy_kib: Option<u32>,
}

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

impl Refusal {
    pub fn invalid(detail: impl Into<String>) -> Self {
        Code::InvalidInput.because(detail)
    }

    /// The same words whether the task is absent or hidden, so that neither can be told from the other.
    pub fn no_task(id: &TaskId) -> Self {
        let refusal = Code::NotFound.because(format!("There is no task `{}` that you may see.", excerpt(id)));
        Refusal { absent_task: Some(Box::new(id.clone())), ..refusal }
    }

    pub fn lacking(self, missing: Vec<String>) -> Self {
        Self { missing, ..self }
    }

    pub fn among(mut self, valid_roles: Vec<RoleName>) -> Self {
        self.detail += &format!(" Valid roles: {}.", valid_roles.join(", "));
        Self { valid_roles, ..self }
    }

    pub fn about(mut self, task: Summary) -> Self {
        let next: Vec<&str> = task.next.iter().map(Into::into).collect();
        let next = if next.is_empty() { "no command".to_owned() } else { next.join(", ") };
        self.fault = Some(self.detail.as_str().into());
        let next = if task.state.is_final() { String::new() } else { format!("; you may send {next}") };
        self.detail += &format!(" The task is {} at version {}{next}.", task.state, task.version);
        Self { task: Some(Box::new(task)), ..self }
    }

    /// What went wrong, for a reader who sends no commands.
    pub fn fault(&self) -> &str {
        self.fault.as_deref().unwrap_or(&self.detail)
    }
}
