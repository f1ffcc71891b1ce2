//! Whether CI has verified a result, and if not, what is lacking.

use super::{Evidence, Job, JobStatus, Report, Shard, TEST_REPORT};
use crate::domain::task::Submission;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};

const NAMES_TOLD: usize = 10;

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

/// Something that keeps a result from being verified.
#[derive(Debug, strum::Display)]
enum Gap {
    #[strum(to_string = "a commit")]
    Commit,
    #[strum(to_string = "a longer hash than {0}, which fits two commits")]
    Ambiguous(String),
    #[strum(to_string = "the required job {0}")]
    Required(String),
    #[strum(to_string = "one of the required jobs for {0}")]
    AnyRequired(String),
    #[strum(to_string = "{0}, which is running")]
    Running(String),
    #[strum(to_string = "a re-run of {0}, which ended with no result")]
    Unfinished(String),
    #[strum(to_string = "{0}")]
    Shard(String),
    #[strum(to_string = "a job with passing tests for {0}")]
    Tests(String),
}

#[derive(Debug)]
pub struct Assessment<'a> {
    pub jobs: Vec<Job<'a>>,
    gaps: Vec<Gap>,
    is_claimed: bool,
}

impl Evidence {
    /// The jobs of these commits, and of what they were merged as.
    pub fn jobs(&self, commits: &[String]) -> Vec<Job<'_>> {
        Job::all_in(self.reports_of(commits))
    }

    pub fn assess(&self, result: &Submission) -> Assessment<'_> {
        let commits = result.commits();
        let required = &result.required_jobs;
        let mut gaps = if commits.is_empty() { vec![Gap::Commit] } else { vec![] };
        let mut all_jobs = Vec::new();
        for commit in &commits {
            let mut jobs = self.jobs(std::slice::from_ref(commit));
            let is_ambiguous = self.is_ambiguous(commit, &[]);
            // A pass under a longer hash may then be the other commit's.
            jobs.retain(|job| !(is_ambiguous && job.has_succeeded() && job.standing().commit.len() > commit.len()));
            // Each repository has jobs of its own, so no commit needs all of them.
            if commits.len() > 1 && !required.is_empty() && !required.iter().any(|name| has_reported(&jobs, name)) {
                gaps.push(Gap::AnyRequired(commit.clone()));
            }
            gaps.extend(jobs.iter().filter_map(unsettled));
            gaps.extend(absent_shards(&jobs));
            if !jobs.iter().any(|job| matches!(job.status(), JobStatus::Passed | JobStatus::Running)) {
                gaps.push(if is_ambiguous { Gap::Ambiguous(commit.clone()) } else { Gap::Tests(commit.clone()) });
            }
            all_jobs.extend(jobs);
        }
        let absent = required.iter().filter(|name| !has_reported(&all_jobs, name));
        gaps.splice(..0, absent.cloned().map(Gap::Required));
        let mut seen = HashSet::new();
        all_jobs.retain(|job| seen.insert(&job.latest.id));
        Assessment { jobs: all_jobs, gaps, is_claimed: result.artifacts.iter().any(|item| item.is(TEST_REPORT)) }
    }
}

fn has_reported(jobs: &[Job], name: &str) -> bool {
    jobs.iter().any(|job| job.is_called(name) && job.status() != JobStatus::Empty)
}

fn unsettled(job: &Job) -> Option<Gap> {
    match job.status() {
        JobStatus::Running => Some(Gap::Running(job.latest.job())),
        JobStatus::Unfinished => Some(Gap::Unfinished(job.latest.job())),
        JobStatus::Failed | JobStatus::Passed | JobStatus::Succeeded | JobStatus::Empty => None,
    }
}

fn absent_shards(jobs: &[Job]) -> Vec<Gap> {
    let mut sharded = BTreeMap::new();
    for job in jobs {
        let Some(Shard { index, of }) = job.latest.shard else { continue };
        let whole = (super::commit_prefix(&job.latest.commit), job.latest.family(), &job.latest.invocation.variant, of);
        let (_, present) = sharded.entry(whole).or_insert((job.latest, HashSet::new()));
        if job.status() != JobStatus::Empty {
            present.insert(index);
        }
    }
    let mut gaps = Vec::new();
    for ((.., of), (sample, present)) in sharded {
        let absent = (1..=of).filter(|index| !present.contains(index));
        gaps.extend(absent.map(|index| Gap::Shard(sample.job_in_shard(Some(Shard { index, of })))));
    }
    gaps
}

fn listed(names: Vec<String>) -> String {
    match names.split_at_checked(NAMES_TOLD) {
        Some((told, rest)) if !rest.is_empty() => format!("{}; and {} more", told.join("; "), rest.len()),
        _ => names.join("; "),
    }
}

impl<'a> Assessment<'a> {
    /// The latest last.
    pub fn failures(&self) -> Vec<&'a Report> {
        let mut failures: Vec<_> = self.jobs.iter().filter_map(Job::failure).collect();
        failures.sort_by_key(|report| report.at);
        failures
    }

    pub fn with_status(&self, status: JobStatus) -> impl Iterator<Item = &'a Report> {
        self.jobs.iter().filter(move |job| job.status() == status).map(Job::standing)
    }

    fn has(&self, status: JobStatus) -> bool {
        self.with_status(status).next().is_some()
    }

    pub fn is_verified(&self) -> bool {
        self.gaps.is_empty() && !self.has(JobStatus::Failed)
    }

    /// CI's word can stand in for a claimed report.
    pub fn has_test_report(&self) -> bool {
        self.is_claimed || (self.has(JobStatus::Passed) && !self.has(JobStatus::Running))
    }

    /// CI is known to have more to say.
    pub fn is_under_way(&self) -> bool {
        self.gaps.iter().any(|gap| matches!(gap, Gap::Running(_) | Gap::Shard(_)))
    }

    /// Every one of these jobs has passed, in all of its legs and shards.
    pub fn meets(&self, required_jobs: &[String]) -> bool {
        let is_required = |job: &&Job| required_jobs.iter().any(|name| job.is_called(name));
        let required: Vec<_> = self.jobs.iter().filter(is_required).cloned().collect();
        !self.gaps.iter().any(|gap| matches!(gap, Gap::Required(_) | Gap::AnyRequired(_)))
            && required.iter().all(|job| unsettled(job).is_none())
            && absent_shards(&required).is_empty()
    }

    /// `None` if nobody has said anything about tests.
    pub fn proof(&self) -> Option<Proof> {
        if self.jobs.iter().any(|job| job.failure().is_some()) {
            Some(Proof::Failing)
        } else if self.is_verified() {
            Some(Proof::Verified)
        } else if self.has(JobStatus::Passed) || self.has(JobStatus::Running) {
            Some(Proof::Incomplete)
        } else {
            self.is_claimed.then_some(Proof::Claimed)
        }
    }

    pub fn still_needed(&self) -> String {
        listed(self.gaps.iter().map(Gap::to_string).collect())
    }

    /// The proof in words, with the jobs that it rests on.
    pub fn explained(&self) -> Option<String> {
        Some(match self.proof()? {
            Proof::Claimed => "claimed by the submitter; CI has uploaded no pass".into(),
            Proof::Incomplete => format!("incomplete in CI. Still needed: {}", self.still_needed()),
            Proof::Verified => format!("verified by CI: {}", listed(self.successes())),
            Proof::Failing => {
                format!("failing in CI: {}", listed(self.failures().into_iter().map(Report::job).collect()))
            }
        })
    }

    /// The jobs that passed only on a re-run come first, so that a long list never hides one.
    fn successes(&self) -> Vec<String> {
        let (rerun, at_once): (Vec<_>, Vec<_>) =
            self.jobs.iter().filter(|job| job.has_succeeded()).partition(|job| job.passed_only_on_rerun());
        let mut names: Vec<_> = rerun.iter().map(|job| job.latest.job() + ", only on a re-run").collect();
        for job in at_once {
            let cases = if job.status() == JobStatus::Succeeded { ", with no test cases" } else { "" };
            names.push(job.latest.job_in_shard(None) + cases);
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        names
    }
}
