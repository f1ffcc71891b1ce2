//! Things outside the ledger that holders share: locks, and side effects that must happen once.

use super::Draft;
use crate::domain::command::{ActionScope, BeginAction, FinishAction, Finished};
use crate::domain::event::Change;
use crate::domain::facts::LockHolder;
use crate::domain::permit::{is_at_work, is_holder};
use crate::domain::push_new;
use crate::domain::record::Outcome;
use crate::domain::refusal::{Code, Refusal, Result};

const MAX_LOCKS: usize = 1000;

impl Draft<'_> {
    pub(super) fn lock(&mut self, wanted: &[String]) -> Result<()> {
        is_at_work(&self.task, self.caller)?;
        let mut resources = Vec::new();
        for resource in wanted {
            let mut holders = self.world.facts.locks.of(resource).iter();
            let holder = holders.find(|holder| holder.keeps_out(&self.task.id, &self.task.owner, self.world.team));
            if let Some(LockHolder { owner: role, .. }) = holder {
                let detail = format!(
                    "`{resource}` is locked by `{role}` for another task, so nothing was locked. Try again with `?wait=30`."
                );
                return Err(Code::Locked.because(detail));
            }
            push_new(&mut resources, resource);
        }
        self.emit(Change::Locked { resources, fence: self.world.facts.fence.expect("it is loaded with the locks") });
        if self.task.locks.len() > MAX_LOCKS {
            return Err(Refusal::invalid(
                "A task holds at most 1,000 locks. Release some, or lock one name for the whole range.",
            ));
        }
        Ok(())
    }

    pub(super) fn unlock(&mut self, only: Option<&String>) -> Result<()> {
        is_holder(&self.task, self.caller)?;
        let held = self.task.locks.iter().map(|lock| &lock.resource);
        let resources: Vec<_> = held.filter(|resource| only.is_none_or(|only| only == *resource)).cloned().collect();
        if !resources.is_empty() {
            self.emit(Change::Unlocked { resources });
        }
        Ok(())
    }

    pub(super) fn begin_action(&mut self, action: &BeginAction) -> Result<()> {
        is_at_work(&self.task, self.caller)?;
        let project = (action.scope == Some(ActionScope::Project)).then(|| self.owner_role().project());
        let here = self.loaded_record().action(&action.key).map(|earlier| earlier.outcome);
        let elsewhere = project.and_then(|project| self.world.facts.shared_actions.of(&action.key).get(project));
        let stands = here.into_iter().chain(elsewhere.copied()).find(|outcome| *outcome != Outcome::Failed);
        if stands.is_none() {
            let BeginAction { key, description, .. } = action.clone();
            self.emit(Change::ActionBegun { key, description, project: project.cloned() });
        }
        self.proceed = Some(stands.is_none());
        self.earlier_outcome = stands;
        Ok(())
    }

    pub(super) fn finish_action(&mut self, key: &str, finish: &FinishAction) -> Result<()> {
        // Once the holder is gone, only a person can find out what happened.
        if !self.caller.is_human() {
            is_holder(&self.task, self.caller)?;
        }
        let outcome = match finish.outcome {
            Finished::Done => Outcome::Done,
            Finished::Failed => Outcome::Failed,
        };
        let here = self.loaded_record().action(key).map(|action| action.outcome);
        // The task that began it may have been erased.
        let project = (here.is_none() && self.caller.is_human()).then(|| self.owner_role().project());
        let elsewhere = project.and_then(|project| self.world.facts.shared_actions.of(&key.to_owned()).get(project));
        match here.or(elsewhere.copied()) {
            None => {
                return Err(Code::NotFound.because(format!("No action `{key}` was begun. POST it to `actions` first.")));
            }
            Some(recorded) if recorded == outcome => {}
            Some(Outcome::Done) => {
                return Err(Code::IllegalTransition.because(format!("The action `{key}` is done, and stays done.")));
            }
            Some(_) => self.emit(Change::ActionFinished {
                key: key.into(),
                outcome,
                detail: finish.detail.clone(),
                project: project.cloned(),
            }),
        }
        Ok(())
    }
}
