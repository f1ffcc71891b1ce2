//! `offer`, `accept`, `claim` and `reassign`, and the guards against loops.

use super::Draft;
use super::charter::set_by_human;
use crate::domain::command::{Accept, AcceptAs, Ask, Verb};
use crate::domain::decide::Halt;
use crate::domain::event::Change;
use crate::domain::names::RoleName;
use crate::domain::packet::Packet;
use crate::domain::permit::permit;
use crate::domain::record::{Entry, Kind};
use crate::domain::refusal::{Code, Result};
use crate::domain::scope::Scope;
use crate::domain::task::{Attention, Cause, Offer, Route, State, Task};
use crate::domain::team::{Caller, unknown_role};
use crate::domain::terms::Term;

/// Whether the sender is sending its standing offer again, unchanged.
pub fn repeats_offer(task: &Task, caller: &Caller, packet: &Packet) -> bool {
    task.offer.as_ref().is_some_and(|offer| task.is_owner_side(caller) && offer.packet_digest == packet.digest())
}

impl Draft<'_> {
    pub(super) fn offer(&mut self, packet: &Packet) -> Result<(), Halt> {
        let standing = self.task.offer.as_ref().map(|offer| &offer.to_role);
        let to_role = packet.to_role.as_ref().or(standing).cloned();
        if let Some(to_role) = &to_role {
            self.check_target(to_role)?;
        }
        self.keep_authority_that_a_human_set(packet)?;
        // When the offer comes with the creation, its entries are already in.
        if self.events.is_empty() {
            self.stage(packet.lists.entries())?;
        }
        self.check_complete(packet, to_role.as_ref())?;
        let to_role = to_role.expect("a complete packet has a target");
        let offer = self.compose(packet, &to_role, self.route_to(&to_role));
        // A refusal from here on is recorded, and must not carry the packet's entries with it.
        let staged = std::mem::take(&mut self.staged);
        self.check_gate(packet, &offer)?;
        self.check_loops(&offer)?;
        self.staged = staged;
        self.stage_reason(packet, &to_role);
        self.warn_about_offer(&offer);
        self.emit(Change::Offered { offer, reason: packet.reason.clone(), owner: None });
        Ok(())
    }

    pub(super) fn accept(&mut self, accept: &Accept) -> Result<()> {
        if let Some(question) = &accept.question {
            return self.ask(&Ask { question: question.clone(), missing: accept.missing.clone(), to_role: None });
        }
        self.emit(self.accepted());
        if accept.transition == Some(AcceptAs::InProgress) {
            self.emit(self.started());
        }
        Ok(())
    }

    pub(super) fn claim(&mut self) -> Result<()> {
        if !self.task.is_claimable() || self.task.waiting_on() != Some(&self.caller.role) {
            return Err(Code::IllegalTransition.because("There is nothing to claim here any more."));
        }
        let (verb, change) = if self.task.state() == State::Offered {
            (Verb::Accept, self.accepted())
        } else {
            (Verb::Takeover, Change::TakenOver)
        };
        permit(verb, &self.task, self.caller)?;
        self.emit(change);
        Ok(())
    }

    /// A human's ruling, so none of the guards on `offer` apply.
    pub(super) fn reassign(&mut self, packet: &Packet) -> Result<()> {
        let to_role = packet.to_role.as_ref().expect("`check_form` requires it");
        self.may_bring_in("to_role", to_role)?;
        self.stage(packet.lists.entries())?;
        self.stage_reason(packet, to_role);
        self.hand_over(packet, to_role, self.caller.role.clone());
        Ok(())
    }

    /// Offers the task in `owner`'s name, clearing whatever stood before.
    pub(super) fn hand_over(&mut self, packet: &Packet, to_role: &RoleName, owner: RoleName) {
        let mut offer = self.compose(packet, to_role, Route::Onward);
        // What a reassignment states is a human's ruling, which any role may hold.
        if packet.authority.is_some() {
            offer.authority_written_by = None;
        }
        self.warn_about_offer(&offer);
        self.emit(Change::Reassigned { offer, reason: packet.reason.clone(), owner });
    }

    /// The sender stays responsible, and the offer is the same but for its target. It never goes where it has stalled
    /// before, or roles that stall to each other would pass it round for ever and no human would hear.
    pub(super) fn move_stalled_offer(&mut self) {
        let task = &self.task;
        let Some(stalled) = &task.offer else { return };
        let silent = self.world.team.role(&stalled.to_role);
        let is_new = |role: &&RoleName| **role != task.owner && !stalled.stalled_at.contains(role);
        let Some(to_role) = silent.on_stall.as_ref().filter(is_new) else { return };
        let route = self.route_to(to_role);
        if route.costs_hop() && task.counts.hops >= task.terms.max_hops {
            return;
        }
        let reason = format!("`{}` did not answer the offer in {} s.", stalled.to_role, silent.respond_within_seconds);
        let mut offer =
            Offer { handoff_id: self.next_handoff_id(), to_role: to_role.clone(), route, ..stalled.clone() };
        offer.stalled_at.push(stalled.to_role.clone());
        self.emit(Change::Offered { offer, reason: Some(reason), owner: Some(self.task.owner.clone()) });
    }

    fn next_handoff_id(&self) -> String {
        format!("handoff-{}", self.task.offers_made + 1)
    }

    pub(super) fn route_to(&self, role: &RoleName) -> Route {
        match role {
            _ if *role == self.task.owner => Route::OwnRole,
            _ if *role == self.owner_role().escalate_to => Route::UpToHuman,
            _ if *role == self.task.creator => Route::BackToCreator,
            _ => Route::Onward,
        }
    }

    fn keep_authority_that_a_human_set(&self, packet: &Packet) -> Result<()> {
        let is_held = self.task.terms_set_by_human.contains(&Term::Authority) && !self.caller.is_human();
        match &packet.authority {
            Some(stated) if is_held && !stated.allows_the_same_as(&self.task.authority) => {
                Err(set_by_human("authority"))
            }
            _ => Ok(()),
        }
    }

    fn check_target(&mut self, to_role: &RoleName) -> Result<()> {
        let team = self.world.team;
        let may_offer =
            |role: &&RoleName| self.route_to(role) != Route::Onward || team.lists_target(&self.task.owner, role);
        if !team.is_worker(to_role) {
            return Err(unknown_role("to_role", to_role, team.workers().filter(may_offer)));
        }
        if may_offer(&to_role) {
            return Ok(());
        }
        let detail = format!("`{}` may not hand off to `{to_role}`.", self.task.owner);
        let refusal =
            Code::HandoffNotAllowed.because(&detail).among(team.workers().filter(may_offer).cloned().collect());
        if !self.is_flagged(Attention::HandoffNotAllowed) {
            self.flag(Attention::HandoffNotAllowed, detail, None);
        }
        self.refusal_is_recorded = true;
        Err(refusal)
    }

    fn check_complete(&self, packet: &Packet, to_role: Option<&RoleName>) -> Result<()> {
        let task = &self.task;
        let has_criteria = task.criteria_ids().next().is_some() || self.staged.counts.of(Kind::Criterion) > 0;
        let passes_on = task.is_taken_on();
        let only_edits_offer = task.offer.as_ref().is_some_and(|offer| Some(&offer.to_role) == to_role);
        let lacks = [
            (to_role.is_none(), "to_role", "whom it is for"),
            (!has_criteria, "acceptance", "at least one criterion"),
            (
                packet.next_required.is_none() && task.current_next_required().is_none(),
                "next_required",
                "what to produce next",
            ),
            (passes_on && !only_edits_offer && packet.reason.is_none(), "reason", "why you are passing it on"),
            (
                passes_on && !task.contributed && self.staged.entries.is_empty() && !task.is_full(),
                "known_facts",
                "or any other entry of your own",
            ),
        ];
        let lacks: Vec<_> = lacks.into_iter().filter(|(lacking, ..)| *lacking).collect();
        if lacks.is_empty() {
            return Ok(());
        }
        let wanted: Vec<_> = lacks.iter().map(|(_, field, what)| format!("`{field}` ({what})")).collect();
        let refusal =
            Code::IncompletePacket.because(format!("The receiver would start cold. Add {}.", wanted.join(", ")));
        Err(refusal.lacking(lacks.iter().map(|(_, field, _)| field.to_string()).collect()))
    }

    pub(super) fn check_gate(&mut self, packet: &Packet, offer: &Offer) -> Result<(), Halt> {
        let to_role = &offer.to_role;
        match &self.request.gate {
            None if self.owner_role().handoff_gate.is_some() => Err(Halt::AskGate(Box::new(Packet {
                goal: packet.goal.clone().or_else(|| Some(self.task.goal.clone())),
                to_role: Some(to_role.clone()),
                next_required: Some(offer.next_required.clone()),
                authority: Some(offer.authority.clone()).filter(|authority| *authority != Scope::default()),
                ..packet.clone()
            }))),
            Some(verdict) if !verdict.allow => {
                let reason = verdict.reason.clone().unwrap_or_else(|| "no reason given".into());
                let refusal =
                    Code::GateRefused.because(format!("Your role's handoff gate refused the offer: {reason}."));
                self.emit(Change::GateRefused { to_role: to_role.clone(), reason });
                self.refusal_is_recorded = true;
                Err(refusal.into())
            }
            _ => Ok(()),
        }
    }

    fn check_loops(&mut self, offer: &Offer) -> Result<()> {
        let task = &self.task;
        let to_role = &offer.to_role;
        let (code, cause, reason) = if offer.route.costs_hop() && task.counts.hops >= task.terms.max_hops {
            let reason = format!(
                "`{}` offered the task to `{to_role}`, past `max_hops` of {}.",
                task.owner, task.terms.max_hops
            );
            (Code::HopLimit, Cause::HopLimit, reason)
        } else if offer.route == Route::Onward && task.counts.earlier_owners.contains(to_role) {
            let reason = format!("`{}` offered the task to `{to_role}`, which has owned it before.", task.owner);
            (Code::Oscillation, Cause::Oscillation, reason)
        } else {
            return Ok(());
        };
        Err(self.refuse_and_escalate(code, cause, reason))
    }

    /// Even a full record takes this, or its task could never be passed on.
    pub(super) fn stage_reason(&mut self, packet: &Packet, to_role: &RoleName) {
        self.staged.sentiment = packet.sentiment;
        let decision = |reason: &String| Entry {
            why: Some(reason.as_str().into()),
            ..Entry::stating(&format!("Hand off to {to_role}"))
        };
        self.stage_unchecked(packet.reason.iter().map(|reason| (Kind::Decision, decision(reason))));
    }

    pub(super) fn compose(&self, packet: &Packet, to_role: &RoleName, route: Route) -> Offer {
        let task = &self.task;
        // An offer that is replaced to answer a question keeps what it does not restate.
        let edited = task.offer.as_ref().filter(|offer| offer.to_role == *to_role);
        // Allowances keep their author for as long as they are only passed on or cut down.
        let (allowances, author): (Scope, Option<&RoleName>) = match (&packet.authority, edited) {
            (Some(stated), _) if route == Route::OwnRole => {
                (task.held_scope(self.owner_role()).cut_to(stated), task.authority_written_by.as_ref())
            }
            (Some(stated), _) => (stated.clone(), Some(&self.caller.role)),
            (None, Some(edited)) => (edited.authority.clone(), edited.authority_written_by.as_ref()),
            (None, None) => (task.authority.clone(), task.authority_written_by.as_ref()),
        };
        let authority = allowances.denying(&task.authority.denied_actions);
        // Turning an offer to another role does not drop its denials by omission.
        let standing = task.offer.as_ref().filter(|_| packet.authority.is_none());
        let authority = authority.denying(standing.map_or(&[], |offer| &offer.authority.denied_actions));
        let next_required = packet.next_required.as_ref().or(task.current_next_required()).or(packet.reason.as_ref());
        Offer {
            handoff_id: packet.handoff_id.clone().unwrap_or_else(|| self.next_handoff_id()),
            to_role: to_role.clone(),
            goal: packet.goal.clone().or_else(|| edited?.goal.clone()).filter(|goal| *goal != task.goal),
            next_required: next_required.cloned().unwrap_or_default(),
            authority,
            authority_written_by: author.cloned(),
            route,
            packet_digest: packet.digest(),
            stalled_at: vec![],
        }
    }
}
