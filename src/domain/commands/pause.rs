//! `ask`, `block` and `resume`.

use super::Draft;
use crate::domain::command::{Ask, Block, Resume};
use crate::domain::event::Change;
use crate::domain::names::RoleName;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::task::{Pause, State, Turn};
use crate::domain::team::{RoleKind, unknown_role};
use crate::domain::visibility::Visibility;

impl Draft<'_> {
    pub(super) fn ask(&mut self, ask: &Ask) -> Result<()> {
        let task = &self.task;
        let team = self.world.team;
        let can_answer = |role: &&RoleName| {
            task.has_participant(role)
                || (team.role(role).kind == RoleKind::Human && Visibility::of(role, team).admits(task))
        };
        let waits_on = match &ask.to_role {
            Some(role) if can_answer(&role) => role.clone(),
            Some(role) => return Err(unknown_role("to_role", role, team.workers().filter(can_answer))),
            None => self.natural_answerer().clone(),
        };
        self.emit(Change::Asked(Pause {
            missing: ask.missing.clone(),
            ..self.pause(State::NeedsInfo, &ask.question, waits_on)
        }));
        Ok(())
    }

    pub(super) fn block(&mut self, block: &Block) -> Result<()> {
        if let Some(id) = &block.on_task {
            let blocker = self.named(id)?;
            self.refuse_cycle(&self.task.id, id)?;
            if blocker.has_ended() {
                return Err(Code::IllegalTransition
                    .because(format!("`{id}` has already ended, so there is nothing to wait for.")));
            }
        }
        let pause = self.pause(State::Blocked, &block.reason, self.caller.role.clone());
        self.emit(Change::Blocked(Pause { on_task: block.on_task.clone(), ..pause }));
        Ok(())
    }

    pub(super) fn resume(&mut self, resume: &Resume) -> Result<()> {
        let answers = !resume.keep_question && (resume.answer.is_some() || resume.already_in.is_some());
        if self.task.state() == State::NeedsInfo && !answers {
            return Err(Refusal::invalid(
                "A question is open. Send `answer`, or `already_in` with the id of the entry that answers it.",
            ));
        }
        let already_in = match resume.already_in.as_ref().filter(|_| answers) {
            Some(id) => Some(self.live_entry("already_in", id)?.id.clone()),
            None => None,
        };
        let is_asked = self.task.open_question().is_some();
        self.emit(Change::Resumed {
            answer: resume.answer.clone(),
            already_in,
            answers_question: is_asked && answers,
            keeps_question: is_asked && resume.keep_question,
            blocker: None,
        });
        Ok(())
    }

    pub(super) fn pause(&self, state: State, text: &str, waits_on: RoleName) -> Pause {
        let by_holder = self.task.is_held_by(&self.caller.seat);
        Pause {
            state,
            by: self.caller.role.clone(),
            by_holder,
            waits_on,
            text: text.into(),
            missing: vec![],
            on_task: None,
            authority: None,
        }
    }

    /// Whoever put the caller in this position; failing that, its human.
    fn natural_answerer(&self) -> &RoleName {
        let task = &self.task;
        let me = &self.caller.role;
        let asker = task.pause.as_ref().filter(|pause| pause.by != *me).map(|pause| &pause.by);
        let answers_for_work = matches!(task.turn(), Some((Turn::Acceptance | Turn::Retest, _))) || task.owner != *me;
        let sender = if answers_for_work { Some(&task.owner) } else { task.sender.as_ref() };
        asker.or(sender).unwrap_or(&self.world.team.role(me).escalate_to)
    }
}
