//! The ledger's own command. It compares the task with the clock, its links and CI's reports, and emits what
//! is owed. It looks at how things stand, not at what happened, so repeating it changes nothing.

use super::Draft;
use super::result::{failure_of, is_waiting_worthwhile};
use crate::domain::Time;
use crate::domain::event::Change;
use crate::domain::evidence::JobStatus;
use crate::domain::facts::Trouble;
use crate::domain::names::TaskId;
use crate::domain::packet::Packet;
use crate::domain::task::{Attention, Cause, Flag, State, Task, Turn};
use crate::domain::team::ADMIN;
use crate::domain::terms::Terms;
use crate::domain::timers::LONGEST_UNATTENDED;

impl<'a> Draft<'a> {
    pub(super) fn tick(&mut self) {
        if !self.task.has_ended() {
            self.follow_parent();
        }
        if !self.task.has_ended() {
            self.follow_denials();
            self.follow_links();
            self.follow_awaited_ci();
            self.follow_clocks();
            self.follow_deployments();
        }
        self.follow_reports();
        self.follow_subscriptions();
        // Last, since any flag above has already brought it to a human, and any that was cleared no longer does.
        if self.is_past(self.task.overdue_at()) {
            let detail =
                format!("It is unfinished, and no human has acted on it for {} days.", LONGEST_UNATTENDED.num_days());
            self.flag(Attention::Overdue, detail, None);
        }
    }

    fn is_past(&self, deadline: Option<Time>) -> bool {
        deadline.is_some_and(|deadline| deadline <= self.world.now)
    }

    fn parent(&self) -> Option<&'a Task> {
        Some(self.world.facts.linked.of(self.task.terms.parent.as_ref()?))
    }

    fn follow_parent(&mut self) {
        // No agent may end an escalation, even by way of the parent.
        let ends_it = |parent: &&Task| {
            parent.phase == State::Canceled && (parent.canceled_by_human || self.task.escalation.is_none())
        };
        if let Some(parent) = self.parent().filter(ends_it) {
            self.emit(Change::Canceled {
                reason: "Its parent was canceled.".into(),
                by_human: parent.canceled_by_human,
            });
        }
    }

    fn follow_denials(&mut self) {
        let task = &self.task;
        let is_new =
            |denial: &&String| !task.authority.denied_actions.contains(denial) && !task.lifted_denials.contains(denial);
        let of_parent = self.parent().into_iter().flat_map(|parent| &parent.authority.denied_actions);
        let denied_actions: Vec<_> = of_parent.filter(is_new).cloned().collect();
        if !denied_actions.is_empty() {
            self.emit(Change::DenialsInherited { denied_actions });
        }
    }

    fn follow_links(&mut self) {
        let facts = self.world.facts;
        let dependencies_in = |task: &Task, phase| -> Vec<TaskId> {
            let is_in = |id: &&TaskId| facts.linked.of(id).phase == phase;
            task.open_dependencies.iter().filter(is_in).cloned().collect()
        };
        let task_ids = dependencies_in(&self.task, State::Closed);
        if !task_ids.is_empty() {
            self.emit(Change::DependenciesClosed { task_ids });
        }
        for id in dependencies_in(&self.task, State::Canceled) {
            let detail = format!("It depends on `{id}`, which was canceled. Amend `depends_on`, or cancel this task.");
            self.flag(Attention::DependencyCanceled, detail, Some(id.to_string()));
        }
        let blocker = self.task.blocked_on().map(|id| facts.linked.of(id));
        if let Some(blocker) = blocker.filter(|blocker| blocker.has_ended() && self.task.escalation.is_none()) {
            let answer = Some(format!("`{}` is {}.", blocker.id, blocker.phase));
            self.emit(Change::Resumed {
                answer,
                already_in: None,
                answers_question: false,
                keeps_question: false,
                blocker: Some(blocker.id.clone()),
            });
        }
        let children = facts.children.of(&self.task.id);
        let ended = children.iter().filter(|child| child.has_ended()).count() as u32;
        if ended != self.task.children_ended {
            self.emit(Change::ChildrenEnded { ended, open: children.len() as u32 - ended });
        }
    }

    fn follow_awaited_ci(&mut self) {
        let Some(result) = self.task.result.clone().filter(|_| self.task.phase == State::AwaitingCi) else { return };
        let assessment = self.assess(&result);
        if let Some(report) = assessment.with_status(JobStatus::Failed).next() {
            self.emit(Change::CiFailed { reason: failure_of(report) });
            let Terms { max_bounces, .. } = self.task.terms;
            if self.task.counts.ci_failures > max_bounces {
                let reason = format!("CI has failed more of its results than `max_bounces`, which is {max_bounces}.");
                self.escalate(Cause::BounceLimit, reason);
            }
        } else if !is_waiting_worthwhile(&assessment, &self.lacks(&result, &assessment)) {
            self.emit(Change::ResultSubmitted(result));
        } else if self.is_past(self.task.ci_overdue_at(self.world.team)) {
            let seconds = self.owner_role().respond_within_seconds;
            let detail = format!("CI has not finished in {seconds} s. Still needed: {}.", assessment.still_needed());
            self.flag(Attention::CiSilent, detail, None);
        } else {
            for report in assessment.with_status(JobStatus::Unfinished) {
                let detail = format!("CI job `{}` ended with no result for commit {}.", report.job(), report.commit);
                self.flag(Attention::CiSilent, detail, Some(report.id.clone()));
            }
        }
    }

    fn follow_clocks(&mut self) {
        let team = self.world.team;
        if self.is_past(self.task.holder_token_ends(team)) {
            self.emit(Change::Released { reason: "The holder's token was revoked or has expired.".into() });
        }
        if self.is_past(self.task.breach_at(team)) {
            self.breach();
        }
        if self.is_past(self.task.lease_ends(team)) {
            let detail = format!(
                "The holder has been silent for {} s, so another agent may take over.",
                self.owner_role().lease_seconds
            );
            self.flag(Attention::LeaseLapsed, detail, None);
        }
        // An offer may have stalled before its role was given an `on_stall`.
        let has_stalled = self.task.clocks.stalled || self.is_past(self.task.respond_by(team));
        if has_stalled && self.task.state() == State::Offered {
            self.move_stalled_offer();
        }
        if let Some((turn, role)) = self.task.turn().filter(|_| self.is_past(self.task.respond_by(team))) {
            let failing =
                if turn == Turn::Dispatch { "has neither offered nor started it" } else { "has not responded" };
            let detail = format!("`{role}` {failing} in {} s.", team.role(role).respond_within_seconds);
            self.flag(Attention::Stalled, detail, None);
        }
        if self.is_past(self.task.locked_too_long_at(team)) {
            let seconds = self.owner_role().respond_within_seconds;
            let detail = format!("`{}` has kept other tasks from its locks for {seconds} s.", self.task.owner);
            self.flag(Attention::LockHeld, detail, None);
        }
    }

    fn breach(&mut self) {
        let role = self.owner_role();
        let detail = format!(
            "`{}` did not finish within {} s.",
            self.task.owner,
            role.finish_within_seconds.unwrap_or_default()
        );
        self.flag(Attention::SlaBreached, detail.clone(), None);
        match &role.on_breach {
            // Roles that breach to each other would otherwise pass a task round for ever.
            Some(_) if self.task.counts.hops >= self.task.terms.max_hops => {
                self.escalate(Cause::HopLimit, format!("{detail} Reassigning it would exceed `max_hops`."));
            }
            Some(target) => {
                let packet = Packet { to_role: Some(target.clone()), reason: Some(detail), ..Packet::default() };
                self.hand_over(&packet, target, role.escalate_to.clone());
            }
            None => {}
        }
    }

    fn follow_deployments(&mut self) {
        if self.task.phase.is_submitted() {
            return;
        }
        let created_at = self.task.created_at;
        let unsubmitted = self.task.unsubmitted_commits();
        let deployments: Vec<_> = self
            .world
            .facts
            .evidence
            .about(&self.task.id, &unsubmitted)
            .deployments_of(&unsubmitted)
            .filter(|deployed| deployed.at >= created_at)
            .collect();
        if deployments.is_empty() && self.is_flagged(Attention::DeployedWithoutResult) {
            self.emit(Change::AttentionCleared { codes: vec![Attention::DeployedWithoutResult] });
        }
        if let Some(deployed) = deployments.last() {
            let detail = format!(
                "Commit {} is deployed at {}, and no result is submitted.",
                deployed.commit, deployed.reference
            );
            self.flag(Attention::DeployedWithoutResult, detail, Some(deployed.id.clone()));
        }
    }

    fn follow_subscriptions(&mut self) {
        // Nobody could dismiss a flag on a tombstone.
        if self.task.erased {
            return;
        }
        let troubles = self.world.facts.failing_subscriptions.of(&self.task.id);
        if troubles.is_empty() && self.is_flagged(Attention::DeliveryFailed) {
            self.emit(Change::AttentionCleared { codes: vec![Attention::DeliveryFailed] });
        }
        for Trouble { subscription_id, since, is_disabled } in troubles {
            let fate =
                if *is_disabled { "is disabled, since its receiver is gone" } else { "has given up on a notification" };
            self.raise(Flag {
                code: Attention::DeliveryFailed,
                detail: format!("The subscription `{subscription_id}` {fate}. Its later failures raise no more flags."),
                to_role: ADMIN.into(),
                cause: Some(format!("{subscription_id} {}", since.timestamp_micros())),
                seq: 0,
            });
        }
    }

    fn follow_reports(&mut self) {
        let stands = matches!(self.task.phase, State::ReadyForRetest | State::Closed);
        let Some(result) = self.task.result.as_ref().filter(|_| stands) else { return };
        let failures = self.assess(result).failures();
        if failures.is_empty() && self.is_flagged(Attention::FailingEvidence) {
            self.emit(Change::AttentionCleared { codes: vec![Attention::FailingEvidence] });
        }
        if let Some(report) = failures.last() {
            self.flag(Attention::FailingEvidence, failure_of(report), Some(report.id.clone()));
        }
    }
}
