//! `submit-result` and `retest`: "fixed" needs proof.

use super::Draft;
use crate::domain::command::{Retest, SubmitResult};
use crate::domain::event::Change;
use crate::domain::evidence::{COMMIT, TEST_REPORT, VERIFIED_TEST_REPORT, hash_in, same_commit};
use crate::domain::names::RoleName;
use crate::domain::packet::Artifact;
use crate::domain::refusal::{Code, Result};
use crate::domain::task::{State, Submission, commits_in};
use crate::domain::team::RoleKind;
use crate::domain::text::excerpt;
use std::collections::HashSet;

impl Draft<'_> {
    pub(super) fn submit_result(&mut self, result: &SubmitResult) -> Result<()> {
        self.check_evidence(&result.artifacts)?;
        self.check_children_ended()?;
        if self.task.phase == State::Accepted {
            self.emit(self.started());
        }
        self.emit(Change::ResultSubmitted(Submission {
            artifacts: result.artifacts.clone(),
            summary: result.summary.clone(),
            submitted_by: self.caller.role.clone(),
            token_id: self.caller.seat.token_id.clone(),
            reviewer: self.reviewer(&self.task.terms.verifier),
        }));
        Ok(())
    }

    pub(super) fn retest(&mut self, retest: &Retest) -> Result<()> {
        let Retest { passed, tested, criteria_met, reason } = retest.clone();
        if !passed {
            self.emit(Change::RetestFailed { reason: reason.unwrap_or_default(), tested, criteria_met });
            return Ok(());
        }
        let result = self.task.result.as_ref().expect("a task that is ready for retest has a result");
        let tested = tested.unwrap_or_default();
        self.check_evidence(&result.artifacts)?;
        self.check_tested(result, tested.trim())?;
        self.check_criteria(&criteria_met)?;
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

    fn check_evidence(&self, artifacts: &[Artifact]) -> Result<()> {
        if let Some(vague) = artifacts.iter().find(|item| item.is(COMMIT) && hash_in(&item.reference).is_none()) {
            let detail = format!(
                "The commit `{}` must be a hash of 7 or more hex digits, or end in one after `@`, `/` or `:`, as in `git://backend@4d7e9b1`: a branch can move.",
                excerpt(&vague.reference)
            );
            return Err(Code::MissingEvidence.because(detail).lacking(vec![COMMIT.into()]));
        }
        let commits = commits_in(artifacts);
        let evidence = self.world.facts.evidence.about(&commits);
        if let Some(report) = evidence.failures(&commits).first() {
            let first = report.failures.first().map(|failure| format!(", first in `{}`", excerpt(&failure.name)));
            return Err(Code::FailingEvidence.because(format!(
                "CI job `{}` fails for commit {}{}. Submit a commit that fixes it, or have that job pass on a rerun.",
                report.job(),
                report.commit,
                first.unwrap_or_default()
            )));
        }
        let lacking = self.task.terms.required_evidence.iter().filter_map(|kind| {
            let how = if kind.eq_ignore_ascii_case(VERIFIED_TEST_REPORT) {
                let gaps = evidence.gaps(&commits);
                format!(
                    "a passing report that CI uploaded (still needed: {})",
                    gaps.get(..gaps.len().min(10)).filter(|gaps| !gaps.is_empty())?.join(", ")
                )
            } else if artifacts.iter().any(|artifact| artifact.is(kind))
                || (kind.eq_ignore_ascii_case(TEST_REPORT) && evidence.has_pass(&commits))
            {
                return None;
            } else {
                format!("an artifact with `type: {kind}`")
            };
            Some((kind.clone(), how))
        });
        let (missing, hows): (Vec<_>, Vec<_>) = lacking.unzip();
        if missing.is_empty() {
            return Ok(());
        }
        Err(Code::MissingEvidence.because(format!("The result needs {}.", hows.join(", and "))).lacking(missing))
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

    fn check_tested(&self, result: &Submission, tested: &str) -> Result<()> {
        let commits = result.commits();
        let (matches, wanted) = if commits.is_empty() {
            let references: Vec<_> = result.artifacts.iter().map(|artifact| artifact.reference.trim()).collect();
            (
                references.is_empty() || references.contains(&tested),
                format!("one of its artifacts: {}", excerpt(&references.join(", "))),
            )
        } else {
            let behind = self.world.facts.evidence.about(&[tested.into()]).commit_behind(tested);
            let matches = behind.is_some_and(|hash| commits.iter().any(|commit| same_commit(commit, &hash)));
            (matches, format!("commit {}, or a deployment that CI says runs it", commits.join(" or ")))
        };
        if matches {
            return Ok(());
        }
        Err(Code::WrongVersionTested.because(format!("`{}` is not the latest result. Test {wanted}.", excerpt(tested))))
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
