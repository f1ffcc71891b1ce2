//! `reopen`: the follow-up of an ended task, made and offered in one step.

use super::Draft;
use crate::domain::command::Creation;
use crate::domain::decide::Halt;
use crate::domain::event::Change;
use crate::domain::names::TaskId;
use crate::domain::packet::Packet;
use crate::domain::permit::may_reopen;
use crate::domain::record::{Entry, Handoff, HandoffStatus, Kind};
use crate::domain::task::{Offer, State};

impl Draft<'_> {
    /// The work goes back to where it was, so `can_handoff_to` has no say. The sender's gate has.
    pub(super) fn reopen(&mut self, id: &TaskId, reason: &str) -> Result<(), Halt> {
        let ended = self.named(id)?;
        self.request.check_version(ended)?;
        may_reopen(ended, self.caller)?;
        let record = self.world.facts.records.of(id);
        // An owner that had only sent the task off did none of the work, and would be offering it to itself.
        let was_only_sent =
            |last: &&Handoff| last.status == HandoffStatus::Superseded && ended.phase_before_offer == State::Open;
        let worker = record.handoffs.last().filter(was_only_sent).map_or(&ended.owner, |last| &last.to_role);
        self.require_worker("to_role", worker)?;
        let packet = Packet {
            goal: Some(ended.goal.clone()),
            next_required: ended.next_required.clone().or_else(|| Some(reason.into())),
            authority: Some(ended.authority.clone()),
            ..Packet::default()
        };
        let copy = |entry: &Entry| Entry { inherited_from: Some(id.clone()), ..entry.clone() };
        let mut criteria: Vec<_> = record.criteria().map(copy).collect();
        // Work done alone needs no criterion, but an offer does.
        if criteria.is_empty() {
            criteria.push(Entry::stating(reason));
        }
        self.stage(criteria.into_iter().map(|entry| (Kind::Criterion, entry)))?;
        self.create(&Creation { packet, follows: Some(id.clone()), ..Creation::default() })?;

        // An agent counts as the author, or it could renew for itself what a human once granted it.
        let authority_written_by = match ended.granted {
            true => (!self.caller.is_human()).then(|| self.caller.role.clone()),
            false => ended.authority_written_by.clone(),
        };
        let packet = Packet { reason: Some(reason.into()), ..Packet::default() };
        let offer = Offer { authority_written_by, ..self.compose(&packet, worker, self.route_to(worker)) };
        self.check_gate(&packet, &offer)?;
        self.stage_reason(&packet, worker);
        self.warn_about_offer(&offer);
        self.emit(Change::Offered { offer, reason: packet.reason, owner: None });
        Ok(())
    }
}
