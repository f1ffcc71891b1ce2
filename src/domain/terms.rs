//! A task's terms, and the names by which an amendment says which of them it set.

use super::command::Creation;
use super::event::Charter;
use super::evidence::{COMMIT, TEST_REPORT};
use super::is_default;
use super::names::{RoleName, TaskId};
use super::task::{MAX_AMOUNT, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use strum::VariantArray;

pub const DEFAULT_PRIORITY: u8 = 2;
pub const LOWEST_PRIORITY: u8 = 4;
pub const DEFAULT_EVIDENCE: [&str; 2] = [COMMIT, TEST_REPORT];

/// What a task is created with, and `amend` changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    pub verifier: RoleName,
    pub required_evidence: Vec<String>,
    /// Absent where the submitter's role decides.
    #[serde(default, skip_serializing_if = "is_default")]
    pub required_jobs: Option<Vec<String>>,
    pub priority: u8,
    pub max_hops: u32,
    pub max_bounces: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub budget: Budget,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<TaskId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<TaskId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows: Option<TaskId>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    #[schemars(range(max = MAX_AMOUNT))]
    pub tokens: Option<u64>,
    #[schemars(range(min = 0, max = MAX_AMOUNT))]
    pub cost: Option<f64>,
}

impl Terms {
    pub fn defaults(creator: &RoleName) -> Terms {
        Terms {
            verifier: creator.clone(),
            required_evidence: DEFAULT_EVIDENCE.map(Into::into).into(),
            priority: DEFAULT_PRIORITY,
            max_hops: 5,
            max_bounces: 10,
            ..Terms::default()
        }
    }

    /// What a follow-up starts from. The links are left behind, since they say what the earlier task waited for.
    pub fn for_follow_up(&self) -> Terms {
        Terms { parent: None, depends_on: vec![], follows: None, ..self.clone() }
    }
}

/// A field that `amend` can set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Term {
    Goal,
    NextRequired,
    Acceptance,
    Authority,
    Verifier,
    RequiredEvidence,
    RequiredJobs,
    Priority,
    Labels,
    MaxHops,
    MaxBounces,
    Budget,
    Parent,
    DependsOn,
    Follows,
}

impl Term {
    pub fn stated_in(sent: &Creation) -> Vec<Term> {
        let is_stated = |term: &Term| match term {
            Term::Goal => sent.packet.goal.is_some(),
            Term::NextRequired => sent.packet.next_required.is_some(),
            Term::Acceptance => sent.packet.lists.acceptance.is_some(),
            Term::Authority => sent.packet.authority.is_some(),
            Term::Verifier => sent.verifier.is_some(),
            Term::RequiredEvidence => sent.required_evidence.is_some(),
            Term::RequiredJobs => sent.required_jobs.is_some(),
            Term::Priority => sent.priority.is_some(),
            Term::Labels => sent.labels.is_some(),
            Term::MaxHops => sent.max_hops.is_some(),
            Term::MaxBounces => sent.max_bounces.is_some(),
            Term::Budget => sent.budget.is_some(),
            Term::Parent => sent.parent.is_some(),
            Term::DependsOn => sent.depends_on.is_some(),
            Term::Follows => sent.follows.is_some(),
        };
        Term::VARIANTS.iter().copied().filter(is_stated).collect()
    }

    /// Whether adopting `charter` would change this term of `task`.
    pub fn is_changed_by(self, charter: &Charter, task: &Task) -> bool {
        let before = &task.terms;
        let after = &charter.terms;
        match self {
            Term::Goal => charter.goal != task.goal,
            Term::NextRequired => {
                charter.next_required.as_ref().is_some_and(|next| Some(next) != task.current_next_required())
            }
            // Criteria are entries of the record, which a charter does not hold.
            Term::Acceptance => false,
            Term::Authority => !charter.authority.allows_the_same_as(&task.authority),
            Term::Verifier => after.verifier != before.verifier,
            Term::RequiredEvidence => after.required_evidence != before.required_evidence,
            Term::RequiredJobs => after.required_jobs != before.required_jobs,
            Term::Priority => after.priority != before.priority,
            Term::Labels => after.labels != before.labels,
            Term::MaxHops => after.max_hops != before.max_hops,
            Term::MaxBounces => after.max_bounces != before.max_bounces,
            Term::Budget => after.budget != before.budget,
            Term::Parent => after.parent != before.parent,
            Term::DependsOn => after.depends_on != before.depends_on,
            Term::Follows => after.follows != before.follows,
        }
    }
}
