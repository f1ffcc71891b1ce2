//! `submit-result` and `retest`: "fixed" needs proof.

use super::Draft;
use crate::domain::command::{Retest, SubmitResult};
use crate::domain::event::Change;
use crate::domain::evidence::{
    Assessment, COMMIT, JobStatus, Report, TEST_REPORT, VERIFIED_TEST_REPORT, hash_in, places_in, same_commit,
};
use crate::domain::names::RoleName;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::task::{State, Submission, commits_in};
use crate::domain::team::RoleKind;
use crate::domain::text::excerpt;
use std::collections::HashSet;

const REQUIRED_JOBS: &str = "required_jobs";

/// Evidence that the task requires and a result lacks.
pub(super) struct Lack {
    kind: String,
    wanted: String,
    ci_can_supply: bool,
}

impl<'a> Draft<'a> {
    pub(super) fn submit_result(&mut self, sent: &SubmitResult) -> Result<()> {
        if let Some(vague) = sent.artifacts.iter().find(|item| item.is(COMMIT) && hash_in(&item.reference).is_none()) {
            let detail = format!(
                "The commit `{}` must be a hash of 7 or more hex digits, or end in one after `@`, `/` or `:`, as in `git://backend@4d7e9b1`: a branch can move.",
                excerpt(&vague.reference)
            );
            return Err(Code::MissingEvidence.because(detail).lacking(vec![COMMIT.into()]));
        }
        // A role's jobs are for its code, and it may do other work too.
        let of_role = Some(&self.owner_role().required_jobs).filter(|_| !commits_in(&sent.artifacts).is_empty());
        let result = Submission {
            artifacts: sent.artifacts.clone(),
            summary: sent.summary.clone(),
            submitted_by: self.caller.role.clone(),
            token_id: self.caller.seat.token_id.clone(),
            reviewer: self.reviewer(&self.task.terms.verifier),
            required_jobs: self.task.terms.required_jobs.as_ref().or(of_role).cloned().unwrap_or_default(),
        };
        let assessment = self.assess(&result);
        let lacks = self.lacks(&result, &assessment);
        let could_wait = is_waiting_worthwhile(&assessment, &lacks);
        let waits = sent.await_ci && could_wait;
        if !waits {
            check_evidence(&assessment, lacks).map_err(|mut refusal| {
                if could_wait {
                    refusal.detail += " CI may not have finished: send `await_ci: true`, and the ledger waits for it.";
                }
                refusal
            })?;
        }
        self.check_children_ended()?;
        if self.task.phase == State::Accepted {
            self.emit(self.started());
        }
        self.emit(if waits { Change::ResultHeld(result) } else { Change::ResultSubmitted(result) });
        Ok(())
    }

    pub(super) fn retest(&mut self, retest: &Retest) -> Result<()> {
        let Retest { passed, tested, criteria_met, reason } = retest.clone();
        let tested = tested.map(|tested| tested.text());
        if !passed {
            self.emit(Change::RetestFailed { reason: reason.unwrap_or_default(), tested, criteria_met });
            return Ok(());
        }
        let result = self.task.result.as_ref().expect("a task that is ready for retest has a result");
        let assessment = self.assess(result);
        check_evidence(&assessment, self.lacks(result, &assessment))?;
        self.check_tested(result, tested.as_deref())?;
        self.check_criteria(&criteria_met)?;
        let tested = tested.unwrap_or_default();
        self.emit(Change::RetestPassed { tested, criteria_met, unreviewed: self.submitted_it(), reason });
        Ok(())
    }

    pub fn refuse_self_review(&self, retest: &Retest) -> Result<()> {
        let judges_itself = retest.passed && self.task.phase == State::ReadyForRetest && self.submitted_it();
        if judges_itself && !self.world.team.role(&self.caller.role).may_review_own {
            return Err(Code::SelfReview.because("You submitted this result, so someone else must pass it."));
        }
        Ok(())
    }

    /// The role that a retest of the owner's result waits on.
    pub(super) fn reviewer(&self, verifier: &RoleName) -> RoleName {
        let owner = self.owner_role();
        let reviews_itself = *verifier == self.task.owner && owner.kind != RoleKind::Human && !owner.may_review_own;
        if reviews_itself { owner.escalate_to.clone() } else { verifier.clone() }
    }

    /// Agents of one role count as one reviewer. Humans count by token.
    fn submitted_it(&self) -> bool {
        self.task.result.as_ref().is_some_and(|result| match self.caller.is_human() {
            true => result.token_id == self.caller.seat.token_id,
            false => result.submitted_by == self.caller.role,
        })
    }

    pub(super) fn assess(&self, result: &Submission) -> Assessment<'a> {
        self.world.facts.evidence.about(&self.task.id, &result.commits()).assess(result)
    }

    pub(super) fn lacks(&self, result: &Submission, assessment: &Assessment) -> Vec<Lack> {
        let has_commit = !result.commits().is_empty();
        let from_ci = |kind: &str, what: &str| Lack {
            kind: kind.into(),
            wanted: format!("{what} (still needed: {})", assessment.still_needed()),
            ci_can_supply: has_commit,
        };
        let mut lacks = Vec::new();
        for kind in &self.task.terms.required_evidence {
            let is_test_report = kind.eq_ignore_ascii_case(TEST_REPORT);
            if kind.eq_ignore_ascii_case(VERIFIED_TEST_REPORT) {
                lacks.extend((!assessment.is_verified()).then(|| from_ci(kind, "a passing report that CI uploaded")));
            } else if !(result.artifacts.iter().any(|item| item.is(kind))
                || (is_test_report && assessment.has_test_report()))
            {
                let wanted = format!("an artifact with `type: {kind}`");
                lacks.push(Lack { kind: kind.clone(), wanted, ci_can_supply: is_test_report && has_commit });
            }
        }
        if !assessment.meets(&result.required_jobs) {
            lacks.push(from_ci(REQUIRED_JOBS, "a pass of each of its required jobs"));
        }
        lacks
    }

    fn check_children_ended(&self) -> Result<()> {
        let children = self.world.facts.children.of(&self.task.id).iter();
        let open: Vec<_> = children.filter(|child| !child.has_ended()).collect();
        if open.is_empty() {
            return Ok(());
        }
        let visible =
            open.iter().filter(|child| self.caller.visibility.admits(child)).map(|child| child.id.to_string());
        let detail = format!("{} of its children must still close or be canceled.", open.len());
        Err(Code::ChildrenOpen.because(detail).lacking(visible.collect()))
    }

    fn check_tested(&self, result: &Submission, tested: Option<&str>) -> Result<()> {
        let commits = result.commits();
        match tested {
            None if commits.is_empty() => Ok(()),
            None => Err(Refusal::invalid(
                "`tested` is required when `passed` is true: name the commit or the deployment that you tested.",
            )),
            Some(tested) if commits.is_empty() => {
                let is_named = result.artifacts.iter().any(|artifact| artifact.reference.trim() == tested.trim());
                if is_named || result.artifacts.is_empty() {
                    return Ok(());
                }
                Err(wrong_version(tested, "is not the latest result. It has no commit, so leave `tested` out"))
            }
            Some(tested) => self.check_commits_tested(&commits, tested),
        }
    }

    /// Everything named must be the result's, and all of the result must be named.
    fn check_commits_tested(&self, commits: &[String], tested: &str) -> Result<()> {
        let evidence = self.world.facts.evidence.about(&self.task.id, &places_in(tested));
        let named = evidence.commits_behind(tested);
        if let Some(short) = named.iter().find(|hash| evidence.is_ambiguous(hash, commits)) {
            return Err(wrong_version(short, "fits more than one commit. Give the whole hash of what you tested"));
        }
        let stands_for =
            |hash: &str, commits: &[String]| evidence.lineage(commits).iter().any(|commit| same_commit(commit, hash));
        let is_named = |commit| named.iter().any(|hash| stands_for(hash, std::slice::from_ref(commit)));
        if commits.iter().all(is_named) && named.iter().all(|hash| stands_for(hash, commits)) {
            return Ok(());
        }
        let wanted = match evidence.as_merged(commits).as_slice() {
            [only] => format!("Test commit {only}, or a deployment that CI says runs it"),
            several => format!("Test and name all of {}, or deployments that CI says run them", several.join(", ")),
        };
        Err(wrong_version(tested, &format!("is not the latest result. {wanted}")))
    }

    fn check_criteria(&self, met: &[String]) -> Result<()> {
        let mut claimed: HashSet<String> = met.iter().map(|id| id.trim().to_ascii_uppercase()).collect();
        let unmet: Vec<_> = self.task.criteria_ids().filter(|id| !claimed.remove(id)).collect();
        if !unmet.is_empty() {
            let detail = format!("`criteria_met` lacks {}. Check them too, or fail the retest.", unmet.join(", "));
            return Err(Code::CriteriaUnmet.because(detail).lacking(unmet));
        }
        match claimed.iter().min() {
            Some(id) => Err(Code::CriteriaUnmet
                .because(format!("`criteria_met` lists `{id}`, which is not a criterion of this task."))),
            None => Ok(()),
        }
    }
}

/// Whether CI has more to say, and could yet make the result whole.
pub(super) fn is_waiting_worthwhile(assessment: &Assessment, lacks: &[Lack]) -> bool {
    (assessment.is_under_way() || !lacks.is_empty())
        && lacks.iter().all(|lack| lack.ci_can_supply)
        && assessment.with_status(JobStatus::Failed).next().is_none()
}

pub(super) fn failure_of(report: &Report) -> String {
    let first = report.failures.first().map(|failure| format!(", first in `{}`", excerpt(&failure.name)));
    format!("CI job `{}` fails for commit {}{}.", report.job(), report.commit, first.unwrap_or_default())
}

fn check_evidence(assessment: &Assessment, lacks: Vec<Lack>) -> Result<()> {
    if let Some(report) = assessment.failures().first() {
        let detail = format!("{} Submit a commit that fixes it, or have that job pass on a rerun.", failure_of(report));
        return Err(Code::FailingEvidence.because(detail));
    }
    if lacks.is_empty() {
        return Ok(());
    }
    let (missing, wanted): (Vec<_>, Vec<_>) = lacks.into_iter().map(|lack| (lack.kind, lack.wanted)).unzip();
    Err(Code::MissingEvidence.because(format!("The result needs {}.", wanted.join(", and "))).lacking(missing))
}

fn wrong_version(tested: &str, why: &str) -> Refusal {
    Code::WrongVersionTested.because(format!("`{}` {why}.", excerpt(tested)))
}
