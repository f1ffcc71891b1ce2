//! What CI has said about a commit, and what that proves.

use super::Time;
use super::names::RoleName;
use super::task::Submission;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const COMMIT: &str = "commit";
pub const TEST_REPORT: &str = "test_report";
pub const VERIFIED_TEST_REPORT: &str = "verified_test_report";
const SHORTEST_HASH: usize = 7;

/// The hash that ends `reference`, in lower case. `fix-deadbeef` is a branch, so it has none.
pub fn hash_in(reference: &str) -> Option<String> {
    let tail = reference.trim().rsplit(['@', '/', ':', '#', '=', ' ']).next()?;
    let is_hash = (SHORTEST_HASH..=64).contains(&tail.len()) && tail.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| tail.to_ascii_lowercase())
}

pub fn commit_of(artifact_type: Option<&str>, reference: &str) -> Option<String> {
    artifact_type.filter(|kind| kind.eq_ignore_ascii_case(COMMIT)).and_then(|_| hash_in(reference))
}

pub fn same_commit(a: &str, b: &str) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

/// What every spelling of one commit shares.
pub fn commit_prefix(hash: &str) -> &str {
    &hash[..SHORTEST_HASH]
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    NoEvidence,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    pub tests: u64,
    pub passed: u64,
    pub failed: u64,
    pub errored: u64,
    pub skipped: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub name: String,
    pub message: String,
}

/// What a test report says.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Findings {
    pub totals: Totals,
    pub failures: Vec<Failure>,
    /// The run failed outside any test case.
    pub broken: bool,
}

impl Findings {
    pub fn verdict(&self, exit_code: Option<i64>) -> Verdict {
        if self.broken || self.totals.failed + self.totals.errored > 0 || exit_code.is_some_and(|code| code != 0) {
            Verdict::Fail
        } else if self.totals.passed > 0 {
            Verdict::Pass
        } else {
            Verdict::NoEvidence
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    pub index: u32,
    pub of: u32,
}

impl Shard {
    pub fn parse(text: &str) -> Option<Shard> {
        let (index, of) = text.split_once('/')?;
        let shard = Shard { index: index.trim().parse().ok()?, of: of.trim().parse().ok()? };
        ((1..=shard.of).contains(&shard.index) && shard.of <= 1000).then_some(shard)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub id: String,
    pub commit: String,
    /// The CI job.
    pub name: String,
    pub shard: Option<Shard>,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub exit_code: Option<i64>,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub totals: Totals,
    /// The first few.
    pub failures: Vec<Failure>,
    /// Of the uploaded file, which is not kept.
    pub sha256: String,
    pub posted_by: RoleName,
    pub at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

impl Report {
    pub fn job(&self) -> String {
        match self.shard {
            Some(Shard { index, of }) => format!("{} (shard {index}/{of})", self.name),
            None => self.name.clone(),
        }
    }

    /// Whether this later report takes the place of `earlier`. A run with no evidence replaces no verdict.
    fn replaces(&self, earlier: &Report) -> bool {
        (&self.name, self.shard) == (&earlier.name, earlier.shard)
            && same_commit(&self.commit, &earlier.commit)
            && (self.verdict != Verdict::NoEvidence || earlier.verdict == Verdict::NoEvidence)
    }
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

/// How far a result's tests can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Proof {
    Claimed,
    Incomplete,
    Verified,
    Failing,
}

impl Proof {
    pub fn explained(self) -> &'static str {
        match self {
            Proof::Claimed => "claimed by the submitter; CI has uploaded no pass",
            Proof::Incomplete => "incomplete; CI passed some shards or commits, not all",
            Proof::Verified => "verified by CI",
            Proof::Failing => "failing in CI",
        }
    }
}

/// Reports and deployments, each oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub reports: Vec<Report>,
    pub deployments: Vec<Deployment>,
}

impl Evidence {
    /// Only what is about these commits.
    pub fn of(mut self, commits: &[String]) -> Evidence {
        let is_wanted = |hash: &str| commits.iter().any(|commit| same_commit(commit, hash));
        self.reports.retain(|report| is_wanted(&report.commit));
        self.deployments.retain(|deployed| is_wanted(&deployed.commit));
        self
    }

    /// The reports that count for these commits.
    pub fn standing(&self, commits: &[String]) -> Vec<&Report> {
        let mut standing: Vec<&Report> = Vec::new();
        for report in self.reports.iter().filter(|report| commits.iter().any(|hash| same_commit(hash, &report.commit)))
        {
            standing.retain(|earlier| !report.replaces(earlier));
            if !standing.iter().any(|earlier| earlier.replaces(report)) {
                standing.push(report);
            }
        }
        standing
    }

    pub fn failures(&self, commits: &[String]) -> Vec<&Report> {
        self.standing(commits).into_iter().filter(|report| report.verdict == Verdict::Fail).collect()
    }

    pub fn has_pass(&self, commits: &[String]) -> bool {
        self.standing(commits).iter().any(|report| report.verdict == Verdict::Pass)
    }

    /// What CI has yet to pass for these commits to count as verified. Empty means verified.
    pub fn gaps(&self, commits: &[String]) -> Vec<String> {
        let mut gaps = if commits.is_empty() { vec!["a commit".to_owned()] } else { vec![] };
        for commit in commits {
            let standing = self.standing(std::slice::from_ref(commit));
            let passes: Vec<_> = standing.iter().filter(|report| report.verdict == Verdict::Pass).collect();
            if passes.is_empty() {
                gaps.push(format!("any job for {commit}"));
            }
            let mut sharded = Vec::new();
            let jobs = standing.iter().filter_map(|report| Some((&report.name, report.shard?.of)));
            jobs.for_each(|job| super::push_new(&mut sharded, &job));
            for (name, of) in sharded {
                let passed =
                    |index| passes.iter().any(|pass| pass.name == *name && pass.shard == Some(Shard { index, of }));
                gaps.extend(
                    (1..=of).filter(|index| !passed(*index)).map(|index| format!("{name} (shard {index}/{of})")),
                );
            }
        }
        gaps
    }

    /// `None` if nobody has said anything about tests.
    pub fn proof(&self, result: &Submission) -> Option<Proof> {
        let commits = result.commits();
        if !self.failures(&commits).is_empty() {
            Some(Proof::Failing)
        } else if self.has_pass(&commits) {
            Some(if self.gaps(&commits).is_empty() { Proof::Verified } else { Proof::Incomplete })
        } else {
            result.artifacts.iter().any(|artifact| artifact.is(TEST_REPORT)).then_some(Proof::Claimed)
        }
    }

    /// The deployments of these commits that no later one has replaced.
    pub fn running(&self, commits: &[String]) -> impl Iterator<Item = &Deployment> {
        self.deployments_of(commits).filter(|deployed| self.latest_at(&deployed.reference) == Some(deployed))
    }

    fn latest_at(&self, reference: &str) -> Option<&Deployment> {
        self.deployments.iter().rev().find(|deployed| deployed.reference == reference)
    }

    pub fn deployments_of(&self, commits: &[String]) -> impl Iterator<Item = &Deployment> {
        self.deployments.iter().filter(|deployed| commits.iter().any(|hash| same_commit(hash, &deployed.commit)))
    }

    /// The commit that `tested` stands for: what now runs at that deployment, or else the hash that it ends in.
    pub fn commit_behind(&self, tested: &str) -> Option<String> {
        self.latest_at(tested).map(|deployed| deployed.commit.clone()).or_else(|| hash_in(tested))
    }
}
