//! What CI has said about a commit, and what that proves.

mod assessment;
mod commit;
mod job;
mod report;

pub use assessment::{Assessment, Proof};
pub use commit::{commit_of, commit_prefix, hash_in, same_commit};
pub use job::{Job, JobStatus};
pub use report::{Failure, Findings, Invocation, Report, SILENCE_ALLOWED, Shard, Totals, Verdict};

use super::Time;
use super::names::RoleName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const COMMIT: &str = "commit";
pub const TEST_REPORT: &str = "test_report";
pub const VERIFIED_TEST_REPORT: &str = "verified_test_report";

/// The built-in type of evidence that `kind` is a slip of the finger away from.
pub fn misspelt_type(kind: &str) -> Option<&'static str> {
    let lower = kind.to_lowercase();
    let plain = lower.trim().replace(['-', ' '], "_");
    [COMMIT, TEST_REPORT, VERIFIED_TEST_REPORT]
        .into_iter()
        .find(|known| *known != lower && strsim::damerau_levenshtein(known, &plain) <= (known.len() / 8).max(1))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deployment {
    pub id: String,
    pub commit: String,
    #[serde(rename = "ref")]
    pub reference: String,
    pub posted_by: RoleName,
    pub at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

/// A squash or a rebase, by which one commit came to stand for another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Merge {
    pub id: String,
    pub commit: String,
    #[serde(rename = "as")]
    pub successor: String,
    pub posted_by: RoleName,
    pub at: Time,
}

/// Reports, deployments and merges, each oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub reports: Vec<Report>,
    pub deployments: Vec<Deployment>,
    pub merges: Vec<Merge>,
}

fn is_among(commits: &[String], hash: &str) -> bool {
    commits.iter().any(|commit| same_commit(commit, hash))
}

impl Evidence {
    /// These commits, then what they were merged as, and so on.
    pub fn lineage(&self, commits: &[String]) -> Vec<String> {
        let mut lineage = commits.to_vec();
        let mut unused: Vec<_> = self.merges.iter().collect();
        while let Some(place) = unused.iter().position(|merge| is_among(&lineage, &merge.commit)) {
            let successor = &unused.remove(place).successor;
            if !is_among(&lineage, successor) {
                lineage.push(successor.clone());
            }
        }
        lineage
    }

    /// What each of these commits is now, after any merge.
    pub fn as_merged(&self, commits: &[String]) -> Vec<String> {
        commits.iter().filter_map(|commit| self.lineage(std::slice::from_ref(commit)).pop()).collect()
    }

    /// Only what is about these commits, or about what they were merged as.
    pub fn of(mut self, commits: &[String]) -> Evidence {
        let lineage = self.lineage(commits);
        self.reports.retain(|report| is_among(&lineage, &report.commit));
        self.deployments.retain(|deployed| is_among(&lineage, &deployed.commit));
        self.merges.retain(|merge| is_among(&lineage, &merge.commit));
        self
    }

    pub fn merges_of(&self, commits: &[String]) -> impl Iterator<Item = &Merge> {
        let lineage = self.lineage(commits);
        self.merges.iter().filter(move |merge| is_among(&lineage, &merge.commit))
    }

    pub fn reports_of(&self, commits: &[String]) -> impl Iterator<Item = &Report> {
        let lineage = self.lineage(commits);
        self.reports.iter().filter(move |report| is_among(&lineage, &report.commit))
    }

    pub fn deployments_of(&self, commits: &[String]) -> impl Iterator<Item = &Deployment> {
        let lineage = self.lineage(commits);
        self.deployments.iter().filter(move |deployed| is_among(&lineage, &deployed.commit))
    }

    /// The deployments of these commits that no later one has replaced.
    pub fn live_deployments(&self, commits: &[String]) -> impl Iterator<Item = &Deployment> {
        self.deployments_of(commits).filter(|deployed| self.latest_at(&deployed.reference) == Some(deployed))
    }

    fn latest_at(&self, reference: &str) -> Option<&Deployment> {
        self.deployments.iter().rev().find(|deployed| deployed.reference == reference)
    }

    /// The commits that a verifier's `tested` stands for: what now runs at each place that it names, and its hashes.
    pub fn commits_behind(&self, tested: &str) -> Vec<String> {
        let deployed_at = |place: &str| self.latest_at(place).map(|deployed| deployed.commit.clone());
        match deployed_at(tested.trim()) {
            Some(commit) => vec![commit],
            None => names_in(tested).filter_map(|name| deployed_at(name).or_else(|| hash_in(name))).collect(),
        }
    }

    /// Whether `hash` is so short that it fits two different commits, among `also` and those that CI has named.
    pub fn is_ambiguous(&self, hash: &str, also: &[String]) -> bool {
        let known = (self.reports.iter().map(|report| &report.commit))
            .chain(self.deployments.iter().map(|deployed| &deployed.commit))
            .chain(self.merges.iter().flat_map(|merge| [&merge.commit, &merge.successor]))
            .chain(also);
        let fitting: Vec<_> = known.filter(|commit| commit.starts_with(hash)).collect();
        let longest = fitting.iter().max_by_key(|commit| commit.len());
        longest.is_some_and(|longest| fitting.iter().any(|commit| !same_commit(commit, longest)))
    }
}

fn names_in(tested: &str) -> impl Iterator<Item = &str> {
    tested.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '，' | '、')).filter(|name| !name.is_empty())
}

/// Everything in `tested` that may be a place.
pub fn places_in(tested: &str) -> Vec<String> {
    let mut places = vec![tested.trim()];
    places.extend(names_in(tested).filter(|name| *name != tested.trim()));
    places.into_iter().map(Into::into).collect()
}
