//! One invocation of one CI job, and how it ended.

use crate::domain::names::RoleName;
use crate::domain::text::Line;
use crate::domain::{Time, is_default};
use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A job that has not said for this long that it is running is lost.
pub const SILENCE_ALLOWED: TimeDelta = TimeDelta::minutes(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    NoEvidence,
    Running,
    Lost,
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

/// What a job's test reports say.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Findings {
    pub totals: Totals,
    pub failures: Vec<Failure>,
    /// The run failed outside any test case.
    pub broken: bool,
    /// One of its files is missing or cannot be read.
    pub partial: bool,
}

impl Findings {
    pub fn verdict(&self, exit_code: Option<i64>) -> Verdict {
        if self.broken || self.totals.failed + self.totals.errored > 0 || exit_code.is_some_and(|code| code != 0) {
            Verdict::Fail
        } else if self.totals.passed > 0 && !self.partial {
            Verdict::Pass
        } else {
            Verdict::NoEvidence
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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

/// What tells one invocation of a job from another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Invocation {
    /// Tells apart jobs of one name, as their workflows do.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<Line>")]
    pub variant: Option<String>,
    /// The number of the pipeline or workflow run.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<u64>,
    /// Rises with each re-run. Reports of one run and attempt never replace each other.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: Option<u64>,
    /// Says which of several such reports a later attempt is of.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<Line>")]
    pub fingerprint: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub id: String,
    pub commit: String,
    /// The CI job.
    pub name: String,
    pub shard: Option<Shard>,
    #[serde(flatten)]
    pub invocation: Invocation,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub exit_code: Option<i64>,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub totals: Totals,
    /// The first few. With `no_evidence`, the files that could not be read.
    pub failures: Vec<Failure>,
    /// Of the upload, which is not kept.
    pub sha256: String,
    pub posted_by: RoleName,
    /// When the job said that it had started, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it was last heard from.
    pub at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

impl Report {
    pub fn job(&self) -> String {
        self.job_in_shard(self.shard)
    }

    pub(super) fn job_in_shard(&self, shard: Option<Shard>) -> String {
        let name = if shard == self.shard { &self.name } else { self.family() };
        let shard = shard.map(|Shard { index, of }| format!("shard {index}/{of}"));
        let marks: Vec<_> = self.invocation.variant.iter().cloned().chain(shard).collect();
        if marks.is_empty() { name.into() } else { format!("{name} ({})", marks.join(", ")) }
    }

    /// The name that the legs of a matrix share. GitLab calls them `test: [3.12]` and so on.
    pub fn family(&self) -> &str {
        self.name.split_once(": [").map_or(&self.name, |(family, _)| family)
    }

    pub(super) fn began(&self) -> Time {
        self.started_at.unwrap_or(self.at)
    }

    /// It has said that it started, and not how it ended.
    pub fn is_open(&self) -> bool {
        matches!(self.verdict, Verdict::Running | Verdict::Lost)
    }

    /// When it will be lost unless it is heard from.
    pub fn lost_at(&self) -> Option<Time> {
        (self.verdict == Verdict::Running).then(|| self.at + SILENCE_ALLOWED)
    }

    /// This report as later word of the invocation that `open` announced.
    pub fn continuing(self, open: Report) -> Report {
        Report { started_at: open.started_at, id: open.id, ..self }
    }
}
