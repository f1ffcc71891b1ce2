//! Which tasks suit an agent that works in one place.

use super::refusal::{Refusal, Result};
use super::scope::lists;
use super::task::Task;
use super::team::Team;
use super::text::{Line, excerpt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fit {
    /// Only tasks whose authority lists one of these repositories, or none.
    #[schemars(with = "Vec<Line>", length(max = 8))]
    pub repository: Vec<String>,
    /// Only tasks with all of these labels, each as `key=value`.
    #[schemars(length(max = 8))]
    pub label: Vec<String>,
}

pub fn label_pairs(labels: &[String]) -> Result<Vec<(&str, &str)>> {
    let bad = |label: &str| Refusal::invalid(format!("`label` must be `key=value`, not `{}`.", excerpt(label)));
    labels.iter().map(|label| label.split_once(['=', ':']).ok_or_else(|| bad(label))).collect()
}

impl Fit {
    pub fn check(&self) -> Result<()> {
        label_pairs(&self.label).map(drop)
    }

    pub fn admits(&self, task: &Task, team: &Team) -> bool {
        let (authority, worker) =
            task.offer.as_ref().map_or((&task.authority, &task.owner), |offer| (&offer.authority, &offer.to_role));
        let scope = authority.as_held_or(true, &team.role(worker).default_authority);
        let listed = scope.allowed_repositories.unwrap_or_default();
        let has_label = |(key, value): (&str, &str)| task.terms.labels.get(key).is_some_and(|own| own == value);
        (self.repository.is_empty() || listed.is_empty() || self.repository.iter().any(|name| lists(&listed, name)))
            && label_pairs(&self.label).is_ok_and(|pairs| pairs.into_iter().all(has_label))
    }
}
