//! Linking a task to others: what comes along from them, and the guards against cycles and endless nesting.

use super::Draft;
use crate::domain::command::{Command, Creation};
use crate::domain::decide::{Halt, Request};
use crate::domain::event::Charter;
use crate::domain::names::TaskId;
use crate::domain::record::{Entry, Kind};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::task::{Cause, State, Task};
use crate::domain::team::LEDGER;
use crate::domain::{permit, push_new, room};

/// Denials and users come along, so that a new task is no way around them.
fn inherit(charter: &mut Charter, source: &Task) {
    charter.authority = std::mem::take(&mut charter.authority).denying(&source.authority.denied_actions);
    source.users.iter().for_each(|user| push_new(&mut charter.users, user));
}

impl Draft<'_> {
    pub(super) fn relink(&self, charter: &mut Charter, sent: &Creation) -> Result<()> {
        if sent.linked_tasks().any(|id| *id == self.task.id) {
            return Err(Code::Cycle.because("A task cannot be linked to itself."));
        }
        if let Some(id) = self.new_parent(sent) {
            // Under another parent it would miss this one's later denials, and its cancel.
            if self.task.terms.parent.is_some() && !self.caller.is_human() {
                return Err(Code::Forbidden
                    .because("Only a human may move a task to another `parent`. To get one, send `escalate`."));
            }
            let parent = self.named(id)?;
            self.may_add_child_to(parent)?;
            self.refuse_cycle(id, &self.task.id)?;
            inherit(charter, parent);
            charter.terms.parent = Some(id.clone());
        }
        if let Some(id) = &sent.follows {
            let followed = self.named(id)?;
            if !followed.has_ended() {
                let detail = format!(
                    "`follows` names a finished task, and `{id}` is {}. Use `depends_on` or `parent`.",
                    followed.state()
                );
                return Err(Code::IllegalTransition.because(detail));
            }
            permit::is_kept(followed)?;
            inherit(charter, followed);
            charter.terms.follows = Some(id.clone());
        }
        if let Some(ids) = &sent.depends_on {
            charter.terms.depends_on.clear();
            charter.open_dependencies.clear();
            for id in ids {
                if self.named(id)?.phase != State::Closed {
                    push_new(&mut charter.open_dependencies, id);
                }
                // The link to a new parent is not stored yet, so what waits for the parent is checked as well.
                for waiter in sent.parent.iter().chain([&self.task.id]) {
                    self.refuse_cycle(waiter, id)?;
                }
                push_new(&mut charter.terms.depends_on, id);
            }
        }
        Ok(())
    }

    fn new_parent<'s>(&self, sent: &'s Creation) -> Option<&'s TaskId> {
        sent.parent.as_ref().filter(|id| Some(*id) != self.task.terms.parent.as_ref())
    }

    fn may_add_child_to(&self, parent: &Task) -> Result<()> {
        let id = &parent.id;
        if parent.has_ended() || parent.phase.is_submitted() {
            return Err(Code::IllegalTransition
                .because(format!("The parent `{id}` is {}, so it takes no more children.", parent.phase)));
        }
        permit::is_not_held_up(parent, self.caller)?;
        if self.caller.is_human() || self.caller.role == parent.creator || parent.is_held_by(&self.caller.seat) {
            return Ok(());
        }
        Err(Code::Forbidden
            .because(format!("Only the creator or the holder of `{id}`, or a human, may add children to it.")))
    }

    /// Refuses to let `waiter` wait for `awaited` if `awaited` already waits for it.
    pub(super) fn refuse_cycle(&self, waiter: &TaskId, awaited: &TaskId) -> Result<()> {
        if waiter == awaited || self.world.facts.waiters.of(waiter).contains(awaited) {
            let detail = format!(
                "This would make `{awaited}` wait for itself, through parents, dependencies and blocks. Drop the link."
            );
            return Err(Code::Cycle.because(detail));
        }
        Ok(())
    }

    /// Each child has hops of its own, so work could go round for ever as children within children.
    pub(super) fn check_nesting(&self, sent: &Creation) -> Result<(), Halt> {
        let Some(id) = self.new_parent(sent).filter(|_| !self.caller.is_human()) else { return Ok(()) };
        let facts = self.world.facts;
        let above: Vec<&Task> = [self.named(id)?].into_iter().chain(facts.ancestors.of(id)).collect();
        let levels_above = above.iter().position(|task| task.restarts_depth).map_or(above.len(), |place| place + 1);
        let max_hops = above.last().expect("the parent is one").terms.max_hops;
        if levels_above as u32 + facts.levels_below.of(&self.task.id) <= max_hops {
            return Ok(());
        }
        let refusal = Request::new(id.clone(), Command::RefuseChild { max_hops });
        Err(Halt::Redirect(Box::new(Request { traceparent: self.request.traceparent.clone(), ..refusal })))
    }

    pub(super) fn refuse_child(&mut self, max_hops: u32) -> Refusal {
        let reason = format!(
            "`{}` gave `{}` a child that would nest deeper than the root task's `max_hops` of {max_hops}.",
            self.caller.role, self.task.id
        );
        self.refuse_and_escalate(Code::HopLimit, Cause::HopLimit, reason)
    }

    /// The live record of the parent and of the followed task, less the criteria. If it is too large, the copy says so.
    pub(super) fn copied_record(&self, creation: &Creation) -> Vec<(Kind, Entry)> {
        let mut record = Vec::new();
        for source in creation.parent.iter().chain(&creation.follows) {
            let live = self.world.facts.records.of(source).live().map(|filed| &filed.entry);
            let copy = |entry: &Entry| Entry { inherited_from: Some(source.clone()), was: None, ..entry.clone() };
            record.extend(live.filter(|entry| entry.kind() != Kind::Criterion).map(copy));
        }
        if record.is_empty() {
            return vec![];
        }
        let left_out = room::cut_to_fit(&mut record, creation.packet.lists.entries().len());
        let mut copy: Vec<_> = record.into_iter().map(|entry| (entry.kind(), entry)).collect();
        if left_out > 0 {
            let text =
                format!("{left_out} older entries did not fit here, and are only in the task that these came from");
            let inherited_from = creation.follows.clone().or(creation.parent.clone());
            copy.push((
                Kind::Fact,
                Entry { author: LEDGER.into(), inherited_from, ..Entry::pairing("left_out", &text) },
            ));
        }
        copy
    }
}
