//! `request` and `grant`, and telling a caller at once when authority is not what it meant.

use super::Draft;
use crate::domain::command::{Grant, Wish};
use crate::domain::event::Change;
use crate::domain::names::RoleName;
use crate::domain::refusal::{Refusal, Result};
use crate::domain::scope::Scope;
use crate::domain::task::{Cause, Offer, Pause, State};
use crate::domain::team::RoleKind;

fn quoted<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().take(20).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

impl Draft<'_> {
    pub(super) fn request_authority(&mut self, Wish { authority, reason }: &Wish) {
        let pause = self.pause(State::NeedsInfo, reason, self.owner_role().escalate_to.clone());
        self.warn_if_beyond(authority, &self.task.owner.clone());
        self.emit(Change::Asked(Pause { authority: Some(authority.clone()), ..pause }));
    }

    pub(super) fn grant(&mut self, grant: &Grant) -> Result<()> {
        let task = &self.task;
        let requested = task.pause.as_ref().and_then(|pause| pause.authority.as_ref());
        let added = grant.authority.as_ref().or(requested).cloned();
        let added = added.ok_or_else(|| Refusal::invalid("Nothing has been requested, so `authority` is required."))?;
        let is_human = |role| self.world.team.role(role).kind == RoleKind::Human;
        let answers_question = task.open_question().is_some_and(|question| is_human(&question.waits_on));
        let keeps_question = task.open_question().is_some() && !answers_question;
        // A guard's escalation is about something else.
        let resumes = task.escalation.as_ref().map_or(answers_question, |raised| raised.cause == Cause::Requested);
        let (worker, held) = self.next_worker();
        let authority = held.widened_by(&added);
        self.warn_if_beyond(&added, &worker);
        let written = self.task.offer.as_ref().map_or(&self.task.authority, |offer| &offer.authority);
        let replaced = written.names_not_in(&authority);
        if !replaced.is_empty() {
            let replaced = quoted(replaced);
            self.warnings.push(format!("The task no longer passes on {replaced}, which `{worker}` did not hold."));
        }
        let denied = added.names_beyond(&authority);
        if !denied.is_empty() {
            self.warnings.push(format!("The task still denies {}. Only `amend` lifts that.", quoted(denied)));
        }
        // The holder would otherwise go on to use what it still may not.
        let remarks: Vec<_> = self.warnings.iter().chain(&grant.reason).cloned().collect();
        let answer = format!("Granted: {}. {}", quoted(added.names()), remarks.join(" "));
        self.emit(Change::Granted { added, authority, reason: grant.reason.clone() });
        if resumes {
            self.emit(Change::Resumed {
                answer: Some(answer.trim().into()),
                already_in: None,
                answers_question,
                keeps_question,
                blocker: None,
            });
        }
        Ok(())
    }

    /// The role that is doing the work or has been offered it, and the task's layer of that role's authority.
    pub(super) fn next_worker(&self) -> (RoleName, Scope) {
        match self.task.offer.as_ref().filter(|_| !self.task.is_taken_on()) {
            Some(offer) => (offer.to_role.clone(), offer.held_scope(self.world.team)),
            None => (self.task.owner.clone(), self.task.held_scope(self.owner_role())),
        }
    }

    pub(super) fn warn_about_offer(&mut self, offer: &Offer) {
        let layer = offer.held_scope(self.world.team);
        let to_role = &offer.to_role;
        if self.world.team.role(to_role).kind == RoleKind::Human {
            return;
        }
        if layer.allowed_tools.iter().flatten().next().is_none() {
            self.warnings.push(format!("`{to_role}` gets no tool. If it needs any, offer again with `authority`."));
        }
        self.warn_if_beyond(&layer, to_role);
    }

    pub(super) fn warn_about_amendment(&mut self, authority: &Scope) {
        let (worker, held) = self.next_worker();
        let after = authority.as_held_or(true, &self.world.team.role(&worker).default_authority);
        let lost = held.names_not_in(&after);
        if !lost.is_empty() {
            self.warnings.push(format!("This took away {}. To add and take nothing away, use `grant`.", quoted(lost)));
        }
        let lifted: Vec<_> =
            self.task.authority.denied_actions.iter().filter(|name| !after.denied_actions.contains(name)).collect();
        if !lifted.is_empty() {
            self.warnings.push(format!("This lifted the denial of {}.", quoted(lifted)));
        }
        self.warn_if_beyond(authority, &worker);
    }

    fn warn_if_beyond(&mut self, authority: &Scope, role: &RoleName) {
        let beyond = authority.names_beyond(&self.world.team.role(role).scope);
        if !beyond.is_empty() {
            self.warnings
                .push(format!("`{role}` cannot use {}: its role's `scope` does not allow it.", quoted(beyond)));
        }
    }
}
