//! Things outside the ledger that holders share: locks, and side effects that must happen once.

use super::Draft;
use crate::domain::command::{ActionScope, BeginAction, FinishAction, Finished};
use crate::domain::event::Change;
use crate::domain::facts::LockHolder;
use crate::domain::names::Project;
use crate::domain::permit::{is_at_work, is_holder};
use crate::domain::push_new;
use crate::domain::record::{Action, Outcome};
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
        let earlier = self.loaded_record().action(&action.key);
        // Another try of a shared action is shared too, however it is asked for.
        let is_shared = action.scope == Some(ActionScope::Project) || earlier.is_some_and(|own| own.project.is_some());
        let project = is_shared.then(|| self.owner_role().project());
        let elsewhere = project.and_then(|project| self.shared_outcome(&action.key, project));
        let outcomes = [earlier.map(|own| self.outcome_of(own)), elsewhere];
        let stands = outcomes.into_iter().flatten().find(|outcome| *outcome != Outcome::Failed);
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
        let own = self.loaded_record().action(key);
        let (recorded, project) = match own {
            // Another task may be trying it by now, and only success settles that try too.
            Some(own) => (Some(self.outcome_of(own)), own.project.as_ref().filter(|_| outcome == Outcome::Done)),
            // The task that began it may have been erased.
            None if self.caller.is_human() => {
                let project = self.owner_role().project();
                (self.shared_outcome(key, project), Some(project))
            }
            None => (None, None),
        };
        let Some(recorded) = recorded else {
            return Err(Code::NotFound.because(format!("No action `{key}` was begun. POST it to `actions` first.")));
        };
        if recorded == Outcome::Done && outcome != Outcome::Done {
            return Err(Code::IllegalTransition.because(format!("The action `{key}` is done, and stays done.")));
        }
        if own.map_or(recorded, |own| own.outcome) != outcome {
            let detail = finish.detail.clone();
            self.emit(Change::ActionFinished { key: key.into(), outcome, detail, project: project.cloned() });
        }
        Ok(())
    }

    /// A shared action may have been settled, or tried again, on another task.
    fn outcome_of(&self, action: &Action) -> Outcome {
        let project = action.project.as_ref().filter(|_| action.outcome != Outcome::Done);
        project.and_then(|project| self.shared_outcome(&action.key, project)).unwrap_or(action.outcome)
    }

    fn shared_outcome(&self, key: &str, project: &Project) -> Option<Outcome> {
        self.world.facts.shared_actions.of(&key.to_owned()).get(project).copied()
    }
}
