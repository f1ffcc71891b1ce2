//! `create` and `amend`: a task's terms, and who may change them.

use super::Draft;
use crate::domain::command::{Amendment, Creation};
use crate::domain::decide::Halt;
use crate::domain::event::{Change, Charter};
use crate::domain::evidence::misspelt_type;
use crate::domain::packet::{Lists, Packet};
use crate::domain::push_new;
use crate::domain::record::{Entry, Kind, Retired, Retirement};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::room;
use crate::domain::team::RoleKind;
use crate::domain::terms::{Term, Terms};
use crate::domain::text::check_format;
use std::collections::HashSet;

impl Draft<'_> {
    pub fn may_create(&self, id_is_taken: bool) -> Result<()> {
        if self.caller.kind == RoleKind::Ci {
            return Err(
                Code::Forbidden.because("A `ci` role posts reports and deployments, and takes no part in tasks.")
            );
        }
        if id_is_taken {
            let detail = format!("The id `{}` is taken. Choose another, or leave it out.", self.task.id);
            return Err(Code::TaskExists.because(detail));
        }
        Ok(())
    }

    pub(super) fn create(&mut self, creation: &Creation) -> Result<(), Halt> {
        let packet = &creation.packet;
        let terms = match &creation.follows {
            Some(id) if *id != self.task.id => self.named(id)?.terms.for_follow_up(),
            _ => Terms::defaults(&self.caller.role),
        };
        let defaults = Charter {
            goal: String::new(),
            terms,
            next_required: None,
            authority: packet.authority.clone().unwrap_or_default(),
            users: self.caller.user.iter().cloned().collect(),
            open_dependencies: vec![],
        };
        let charter = self.revise(defaults, creation)?;
        self.check_nesting(creation)?;
        self.stage(self.copied_record(creation))?;
        self.stage(packet.lists.entries())?;
        self.staged.sentiment = packet.sentiment;
        let mut change = Change::Created(Box::new(charter));
        for entries in room::spread(std::mem::take(&mut self.staged.entries)) {
            self.staged.entries = entries;
            self.emit(std::mem::replace(&mut change, Change::Recorded));
        }
        if packet.to_role.is_some() { self.offer(packet) } else { Ok(()) }
    }

    pub(super) fn amend(&mut self, sent: &Amendment) -> Result<(), Halt> {
        let task = &self.task;
        let amendment = &sent.terms;
        let packet = &amendment.packet;
        let does_the_work = task.is_taken_on() && task.is_owner_side(self.caller);
        if packet.authority.is_some() && !self.caller.is_human() {
            return Err(Code::Forbidden
                .because("Only a human may amend `authority`. To get one, send `escalate`.")
                .into());
        }
        let dropped = self.criteria_dropped_by(sent)?;
        if does_the_work && !(dropped.is_empty() && only_lists_criteria(amendment)) {
            return Err(Code::Forbidden
                .because("The role doing the work may only add criteria: send only `add_acceptance`.")
                .into());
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
        self.keep_what_humans_set(&charter, &dropped)?;
        self.check_nesting(amendment)?;
        let reviewer = task.phase.is_submitted().then(|| self.reviewer(&charter.terms.verifier));
        let adds_criteria = packet.lists.acceptance.iter().flatten().chain(&sent.add_acceptance).next().is_some();
        if !dropped.is_empty() && dropped.len() == task.criteria_ids().count() && !adds_criteria {
            return Err(Refusal::invalid("That would drop every criterion, and at least one must remain.").into());
        }
        if let Some(authority) = &packet.authority {
            self.warn_about_amendment(authority);
        }
        self.staged.retired = dropped;
        self.staged.sentiment = packet.sentiment;
        self.stage(packet.lists.entries())?;
        self.stage(sent.add_acceptance.iter().map(|text| (Kind::Criterion, Entry::stating(text))))?;
        self.emit(Change::Amended {
            charter,
            sets: Term::stated_in(amendment),
            grants: packet.authority.is_some(),
            reviewer,
            reason: packet.reason.clone(),
        });
        Ok(())
    }

    fn keep_what_humans_set(&self, charter: &Charter, dropped: &[Retirement]) -> Result<()> {
        let task = &self.task;
        let terms = task.terms_set_by_human.iter().filter(|term| term.is_changed_by(charter, task));
        let criteria =
            dropped.iter().map(|criterion| &criterion.id).filter(|id| task.criteria_set_by_human.contains(id));
        let undone: Vec<_> = terms.map(Term::to_string).chain(criteria.cloned()).collect();
        if undone.is_empty() || self.caller.is_human() { Ok(()) } else { Err(set_by_human(&undone.join("`, `"))) }
    }

    fn criteria_dropped_by(&self, sent: &Amendment) -> Result<Vec<Retirement>> {
        let mut ids = Vec::new();
        if let Some(kept) = &sent.terms.packet.lists.acceptance {
            let kept: HashSet<&str> = kept.iter().map(|text| text.trim()).collect();
            let is_left_out = |entry: &&Entry| !kept.contains(entry.statement.as_deref().unwrap_or_default().trim());
            ids.extend(self.loaded_record().criteria().filter(is_left_out).map(|entry| &entry.id));
        }
        for id in &sent.drop_acceptance {
            let criterion = self.loaded_record().find(id).filter(|entry| entry.kind() == Kind::Criterion);
            let absent =
                || Refusal::invalid(format!("`drop_acceptance` lists `{id}`, which is not a criterion of this task."));
            push_new(&mut ids, &&criterion.ok_or_else(absent)?.id);
        }
        Ok(ids.into_iter().map(|id| Retirement { id: id.clone(), how: Retired::Dropped, why: None }).collect())
    }

    /// Lays the fields that were sent over `charter`.
    fn revise(&self, mut charter: Charter, sent: &Creation) -> Result<Charter> {
        fn set<T: Clone>(field: &mut T, sent: &Option<T>) {
            if let Some(sent) = sent {
                field.clone_from(sent);
            }
        }
        match &sent.verifier {
            Some(verifier) => self.may_bring_in("verifier", verifier)?,
            None => self.require_worker("verifier", &charter.terms.verifier)?,
        }
        for key in sent.labels.iter().flat_map(|labels| labels.keys()) {
            if key.is_empty() || key.contains(['=', ':']) || check_format("line", key).is_err() {
                return Err(Refusal::invalid(
                    "A key in `labels` must be one line of 1 to 256 characters, without `=` or `:`.",
                ));
            }
        }
        for kind in sent.required_evidence.iter().flatten() {
            if let Some(meant) = misspelt_type(kind) {
                return Err(Refusal::invalid(format!(
                    "`required_evidence` lists `{kind}`. Did you mean `{meant}`? A type of your own needs a name less like it."
                )));
            }
        }
        self.relink(&mut charter, sent)?;
        let terms = &mut charter.terms;
        set(&mut charter.goal, &sent.packet.goal);
        set(&mut terms.verifier, &sent.verifier);
        set(&mut terms.required_evidence, &sent.required_evidence);
        terms.required_jobs = sent.required_jobs.clone().or(terms.required_jobs.take());
        set(&mut terms.priority, &sent.priority);
        set(&mut terms.labels, &sent.labels);
        set(&mut terms.max_hops, &sent.max_hops);
        set(&mut terms.max_bounces, &sent.max_bounces);
        set(&mut terms.budget, &sent.budget);
        Ok(Charter { next_required: sent.packet.next_required.clone(), ..charter })
    }
}

pub(super) fn set_by_human(what: &str) -> Refusal {
    Code::Forbidden
        .because(format!("A human set `{what}`, so only a human may change it. To get one, send `escalate`."))
}

fn only_lists_criteria(amendment: &Creation) -> bool {
    let Packet { lists: Lists { acceptance, .. }, reason, .. } = amendment.packet.clone();
    let packet = Packet { lists: Lists { acceptance, ..Lists::default() }, reason, ..Packet::default() };
    *amendment == Creation { packet, ..Creation::default() }
}
