//! `create` and `amend`: a task's terms, and its links to other tasks.

use super::Draft;
use crate::domain::command::Creation;
use crate::domain::decide::Halt;
use crate::domain::event::{Change, Charter};
use crate::domain::packet::{Lists, Packet};
use crate::domain::push_new;
use crate::domain::record::{Entry, Kind, Retired, Retirement};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::task::{DEFAULT_EVIDENCE, DEFAULT_PRIORITY, State, Task, Terms};
use crate::domain::team::RoleKind;
use crate::domain::text::check_format;
use std::collections::HashSet;

impl Draft<'_> {
    pub fn create(&mut self, creation: &Creation, id_is_taken: bool) -> Result<(), Halt> {
        if self.caller.kind == RoleKind::Ci {
            return Err(Code::Forbidden
                .because("A `ci` role posts reports and deployments, and takes no part in tasks.")
                .into());
        }
        if id_is_taken {
            let detail = format!("The id `{}` is taken. Choose another, or leave `task_id` out.", self.task.id);
            return Err(Code::TaskExists.because(detail).into());
        }
        let packet = &creation.packet;
        let defaults = Charter {
            goal: String::new(),
            terms: Terms {
                verifier: self.caller.role.clone(),
                required_evidence: DEFAULT_EVIDENCE.map(Into::into).into(),
                priority: DEFAULT_PRIORITY,
                max_hops: 5,
                max_bounces: 10,
                ..Terms::default()
            },
            next_required: None,
            authority: packet.authority.clone().unwrap_or_default(),
            users: self.caller.user.iter().cloned().collect(),
            open_dependencies: vec![],
        };
        let charter = self.revise(defaults, creation)?;
        for source in creation.parent.iter().chain(&creation.follows) {
            let live = self.world.facts.records[source].live().map(|filed| &filed.entry);
            let copy = |entry: &Entry| Entry { inherited_from: Some(source.clone()), was: None, ..entry.clone() };
            self.stage(live.filter(|entry| entry.kind() != Kind::Criterion).map(|entry| (entry.kind(), copy(entry))))?;
        }
        self.stage(packet.lists.entries())?;
        self.staged.sentiment = packet.sentiment;
        self.emit(Change::Created(Box::new(charter)));
        if packet.to_role.is_some() { self.offer(packet) } else { Ok(()) }
    }

    pub(super) fn amend(&mut self, amendment: &Creation) -> Result<()> {
        let task = &self.task;
        let packet = &amendment.packet;
        let does_the_work = task.is_taken_on() && task.is_owner_side(self.caller);
        if packet.authority.is_some() && !self.caller.is_human() {
            return Err(Code::Forbidden.because("Only a human may amend `authority`. To get one, send `escalate`."));
        }
        let dropped = packet.lists.acceptance.as_ref().map(|kept| self.criteria_not_in(kept)).unwrap_or_default();
        if does_the_work && !(dropped.is_empty() && only_lists_criteria(amendment)) {
            return Err(Code::Forbidden.because(
                "The role doing the work may only add criteria: send `acceptance` with the present ones and the new, or add them with `record`.",
            ));
        }
        let current = Charter {
            goal: task.goal.clone(),
            terms: task.terms.clone(),
            next_required: None,
            authority: packet.authority.clone().unwrap_or_else(|| task.authority.clone()),
            users: task.users.clone(),
            open_dependencies: task.open_dependencies.clone(),
        };
        let charter = Box::new(self.revise(current, amendment)?);
        let reviewer = (task.phase == State::ReadyForRetest).then(|| self.reviewer(&charter.terms.verifier));
        let had_criteria = task.criteria_ids().next().is_some();
        if had_criteria && packet.lists.acceptance.as_ref().is_some_and(Vec::is_empty) {
            return Err(Refusal::invalid("`acceptance` replaces the criteria, and at least one must remain."));
        }
        self.staged.retired = dropped;
        self.staged.sentiment = packet.sentiment;
        self.stage(packet.lists.entries())?;
        self.emit(Change::Amended {
            charter,
            grants: packet.authority.is_some(),
            reviewer,
            reason: packet.reason.clone(),
        });
        Ok(())
    }

    fn criteria_not_in(&self, kept: &[String]) -> Vec<Retirement> {
        let kept: HashSet<&str> = kept.iter().map(|text| text.trim()).collect();
        let criteria =
            self.loaded_record().live().map(|filed| &filed.entry).filter(|entry| entry.kind() == Kind::Criterion);
        criteria
            .filter(|entry| !kept.contains(entry.statement.as_deref().unwrap_or_default().trim()))
            .map(|entry| Retirement { id: entry.id.clone(), how: Retired::Dropped, why: None })
            .collect()
    }

    /// Lays the fields that were sent over `charter`.
    fn revise(&self, mut charter: Charter, sent: &Creation) -> Result<Charter> {
        fn set<T: Clone>(field: &mut T, sent: &Option<T>) {
            if let Some(sent) = sent {
                field.clone_from(sent);
            }
        }
        if let Some(verifier) = &sent.verifier {
            self.world.team.require_worker("verifier", verifier)?;
        }
        for key in sent.labels.iter().flat_map(|labels| labels.keys()) {
            if key.is_empty() || key.contains(['=', ':']) || check_format("line", key).is_err() {
                return Err(Refusal::invalid(
                    "A key in `labels` must be one line of 1 to 256 characters, without `=` or `:`.",
                ));
            }
        }
        self.relink(&mut charter, sent)?;
        let terms = &mut charter.terms;
        set(&mut charter.goal, &sent.packet.goal);
        set(&mut terms.verifier, &sent.verifier);
        set(&mut terms.required_evidence, &sent.required_evidence);
        set(&mut terms.priority, &sent.priority);
        set(&mut terms.labels, &sent.labels);
        set(&mut terms.max_hops, &sent.max_hops);
        set(&mut terms.max_bounces, &sent.max_bounces);
        set(&mut terms.budget, &sent.budget);
        Ok(Charter { next_required: sent.packet.next_required.clone(), ..charter })
    }

    fn relink(&self, charter: &mut Charter, sent: &Creation) -> Result<()> {
        // Denials and users come along, so that a new task is no way around them.
        let inherit = |charter: &mut Charter, source: &Task| {
            charter.authority = std::mem::take(&mut charter.authority).denying(&source.authority.denied_actions);
            source.users.iter().for_each(|user| push_new(&mut charter.users, user));
        };
        if sent.linked_tasks().any(|id| *id == self.task.id) {
            return Err(Code::Cycle.because("A task cannot be linked to itself."));
        }
        if let Some(id) = sent.parent.as_ref().filter(|id| Some(*id) != charter.terms.parent.as_ref()) {
            let parent = self.related(id)?;
            self.may_add_child_to(parent)?;
            self.refuse_cycle(id, &self.task.id)?;
            inherit(charter, parent);
            charter.terms.parent = Some(id.clone());
        }
        if let Some(id) = &sent.follows {
            let followed = self.related(id)?;
            if !followed.has_ended() {
                let detail = format!(
                    "`follows` names a finished task, and `{id}` is {}. Use `depends_on` or `parent`.",
                    followed.state()
                );
                return Err(Code::IllegalTransition.because(detail));
            }
            inherit(charter, followed);
            charter.terms.follows = Some(id.clone());
        }
        if let Some(ids) = &sent.depends_on {
            charter.terms.depends_on = vec![];
            charter.open_dependencies = vec![];
            for id in ids {
                if self.related(id)?.phase != State::Closed {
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

    fn may_add_child_to(&self, parent: &Task) -> Result<()> {
        let id = &parent.id;
        if parent.has_ended() || parent.phase == State::ReadyForRetest {
            return Err(Code::IllegalTransition
                .because(format!("The parent `{id}` is {}, so it takes no more children.", parent.phase)));
        }
        crate::domain::permit::is_not_held_up(parent, self.caller)?;
        if self.caller.is_human() || self.caller.role == parent.creator || parent.is_held_by(&self.caller.seat) {
            return Ok(());
        }
        Err(Code::Forbidden
            .because(format!("Only the creator or the holder of `{id}`, or a human, may add children to it.")))
    }

    /// Refuses to let `waiter` wait for `awaited` if `awaited` already waits for it.
    pub(super) fn refuse_cycle(&self, waiter: &str, awaited: &str) -> Result<()> {
        if waiter == awaited || self.world.facts.waiters.get(waiter).is_some_and(|waiters| waiters.contains(awaited)) {
            let detail = format!(
                "This would make `{awaited}` wait for itself, through parents, dependencies and blocks. Drop the link."
            );
            return Err(Code::Cycle.because(detail));
        }
        Ok(())
    }
}

fn only_lists_criteria(amendment: &Creation) -> bool {
    let Packet { lists: Lists { acceptance, .. }, reason, .. } = amendment.packet.clone();
    let packet = Packet { lists: Lists { acceptance, ..Lists::default() }, reason, ..Packet::default() };
    *amendment == Creation { packet, ..Creation::default() }
}
