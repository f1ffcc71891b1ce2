//! Which reports are attempts of one job, and how that job stands.

use super::{Report, Shard, Verdict, same_commit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobStatus {
    Running,
    Failed,
    Passed,
    /// It exited with 0, and passed no test case.
    Succeeded,
    /// It was lost, or a file that it should have written is missing.
    Unfinished,
    /// It has neither a test case nor an exit code.
    Empty,
}

#[derive(Debug, Clone)]
pub struct Job<'a> {
    pub latest: &'a Report,
    /// The latest attempt that settled anything.
    settled: Option<&'a Report>,
    has_failed: bool,
}

impl Report {
    fn is_unfinished(&self) -> bool {
        self.verdict == Verdict::Lost || (self.verdict == Verdict::NoEvidence && !self.failures.is_empty())
    }

    fn rank(&self) -> Option<(Option<u64>, u64)> {
        Some((self.invocation.run, self.invocation.attempt?))
    }

    /// For a report that `earlier` does not outrank.
    fn is_later_attempt_than(&self, earlier: &Report) -> bool {
        match self.rank().zip(earlier.rank()) {
            Some(((run, attempt), (earlier_run, earlier_attempt))) if run == earlier_run => attempt > earlier_attempt,
            _ => earlier.at <= self.began(),
        }
    }

    fn may_be_same_job_as(&self, earlier: &Report) -> bool {
        // A run that wrote no file is known by the pattern that the shell left as it was, and its re-run by the files.
        let fills = |own: &str, pattern: &str| {
            earlier.totals.tests == 0 && glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(own))
        };
        let variants = self.invocation.variant.as_ref().zip(earlier.invocation.variant.as_ref());
        variants.is_none_or(|(own, other)| own == other || fills(own, other))
            && same_commit(&self.commit, &earlier.commit)
    }
}

impl<'a> Job<'a> {
    /// The jobs that these reports are attempts of, by name.
    pub(super) fn all_in(reports: impl Iterator<Item = &'a Report>) -> Vec<Job<'a>> {
        let mut namesakes: BTreeMap<(&str, Option<Shard>), Vec<&Report>> = BTreeMap::new();
        for report in reports {
            namesakes.entry((&report.name, report.shard)).or_default().push(report);
        }
        namesakes.into_values().flat_map(Job::told_apart).collect()
    }

    /// The legs of a matrix may have nothing to tell them by. Each report then takes the place of one earlier leg, so
    /// that it takes as many passes as there were failures to clear them.
    fn told_apart(namesakes: Vec<&'a Report>) -> Vec<Job<'a>> {
        let mut jobs: Vec<Job> = Vec::new();
        for report in in_order_of_attempt(namesakes) {
            let likeness = |job: &&mut Job| {
                (job.latest.invocation.fingerprint == report.invocation.fingerprint, !job.has_succeeded())
            };
            match jobs.iter_mut().filter(|job| job.may_go_on_with(report)).max_by_key(likeness) {
                Some(job) => job.take(report),
                None => jobs.push_mut(Job { latest: report, settled: None, has_failed: false }).take(report),
            }
        }
        jobs
    }

    fn may_go_on_with(&self, report: &Report) -> bool {
        report.is_later_attempt_than(self.latest)
            && self.settled.into_iter().chain([self.latest]).all(|earlier| report.may_be_same_job_as(earlier))
    }

    fn take(&mut self, report: &'a Report) {
        let settles = match report.verdict {
            Verdict::Pass | Verdict::Fail => true,
            // An exit code alone says nothing about tests that an earlier attempt ran.
            Verdict::NoEvidence => {
                report.exit_code == Some(0)
                    && !report.is_unfinished()
                    && self.settled.is_none_or(|earlier| earlier.totals.tests == earlier.totals.skipped)
            }
            Verdict::Running | Verdict::Lost => false,
        };
        self.latest = report;
        self.has_failed |= report.verdict == Verdict::Fail;
        if settles {
            self.settled = Some(report);
        }
    }

    pub fn status(&self) -> JobStatus {
        match self.settled.map(|report| report.verdict) {
            _ if self.latest.verdict == Verdict::Running => JobStatus::Running,
            Some(Verdict::Fail) => JobStatus::Failed,
            _ if self.latest.is_unfinished() => JobStatus::Unfinished,
            Some(Verdict::Pass) => JobStatus::Passed,
            Some(_) => JobStatus::Succeeded,
            None => JobStatus::Empty,
        }
    }

    /// A failure stands until a re-run has passed, and so also while one is running.
    pub fn failure(&self) -> Option<&'a Report> {
        self.settled.filter(|report| report.verdict == Verdict::Fail)
    }

    /// The report that its status rests on.
    pub fn standing(&self) -> &'a Report {
        let is_settled = matches!(self.status(), JobStatus::Failed | JobStatus::Passed | JobStatus::Succeeded);
        self.settled.filter(|_| is_settled).unwrap_or(self.latest)
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.status(), JobStatus::Passed | JobStatus::Succeeded)
    }

    pub fn passed_only_on_rerun(&self) -> bool {
        self.has_failed && self.has_succeeded()
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        self.latest.name == name || self.latest.family() == name
    }
}

/// Reports can arrive in any order. One with no attempt of its own comes after all that began before it.
fn in_order_of_attempt(mut reports: Vec<&Report>) -> Vec<&Report> {
    reports.sort_by_key(|report| report.began());
    let mut highest = None;
    let mut ranked = Vec::new();
    for report in reports {
        highest = highest.max(report.rank());
        ranked.push((report.rank().or(highest), report));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, report)| report).collect()
}
