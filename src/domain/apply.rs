//! How each event changes a task. It judges nothing, so that replaying history gives the same task
//! whatever the roles are today.

use super::event::{Change, Charter, Event};
use super::names::RoleName;
use super::record::{Kind, Retired};
use super::scope::Scope;
use super::task::{Attention, Cause, Clocks, Counts, Flag, Holder, Lock, Offer, State, Submission, Task, Turn};
use super::team::Caller;
use super::terms::Term;
use super::{Time, push_new};

/// Of a task's recorded commits, and of its submitted ones.
const COMMITS_WATCHED: usize = 100;

impl Task {
    pub fn replay<'a>(events: impl IntoIterator<Item = &'a Event>) -> Task {
        let mut task = Task::default();
        events.into_iter().for_each(|event| task.apply(event));
        task
    }

    /// It is not whole until the task has [undergone](Task::undergo) it.
    pub(super) fn next_event(&self, change: Change, actor: &Caller, at: Time) -> Event {
        Event {
            task_id: self.id.clone(),
            seq: self.seq + 1,
            version: self.version,
            change,
            actor: actor.role.clone(),
            human: actor.is_human(),
            token_id: actor.seat.token_id.clone(),
            instance: actor.seat.instance.clone(),
            user: actor.user.clone(),
            at,
            from_state: (self.seq > 0).then(|| self.state()),
            state: self.state(),
            traceparent: None,
            entries: vec![],
            retired: vec![],
            sentiment: None,
        }
    }

    /// Applies a new event, and notes in it where that has left the task.
    pub(super) fn undergo(&mut self, event: Event) -> Event {
        self.apply(&event);
        Event { version: self.version, state: self.state(), ..event }
    }

    /// A heartbeat leaves no event, so a replay needs this from the task as it was stored.
    pub fn keep_heartbeat_of(&mut self, stored: &Task) {
        if let (Some(replayed), Some(holder)) = (&mut self.holder, &stored.holder) {
            replayed.last_seen = replayed.last_seen.max(holder.last_seen);
        }
    }

    pub fn apply(&mut self, event: &Event) {
        let turn_before = self.turn().map(|(turn, role)| (turn, role.to_owned()));
        let awaited_dependencies = self.awaits_dependencies();
        self.seq += 1;
        self.version += u32::from(event.change.is_step());
        self.counts.bounces += u32::from(event.change.is_bounce());
        self.updated_at = event.at;
        self.sentiment = event.sentiment.or(self.sentiment);
        self.renew_lease(event);
        self.bulk_kib += event.size_kib();
        self.apply_change(event);
        self.count_entries(event);
        self.watch_commits(event);
        if event.human {
            self.note_human(event);
        }
        if self.locks.is_empty() {
            self.locked_since = None;
            self.clear(&[Attention::LockHeld]);
        }
        self.wind_clocks(event, turn_before, awaited_dependencies);
    }

    fn apply_change(&mut self, event: &Event) {
        match &event.change {
            Change::Created(charter) => {
                self.id = event.task_id.clone();
                self.created_at = event.at;
                self.creator = event.actor.clone();
                self.owner = event.actor.clone();
                self.participants.push(event.actor.clone());
                self.authority_written_by = Some(event.actor.clone());
                self.adopt(charter);
            }
            Change::Amended { charter, grants, reviewer, .. } => {
                self.note_lifted_denials(&charter.authority);
                self.adopt(charter);
                if let (Some(offer), Some(next_required)) = (&mut self.offer, &charter.next_required) {
                    offer.next_required = next_required.clone();
                }
                if *grants {
                    self.grant();
                }
                if let (Some(result), Some(reviewer)) = (&mut self.result, reviewer) {
                    result.reviewer = reviewer.clone();
                    if let Some(jobs) = &charter.terms.required_jobs {
                        result.required_jobs = jobs.clone();
                    }
                }
                let awaited = &self.open_dependencies;
                self.attention.retain(|flag| {
                    flag.code != Attention::DependencyCanceled
                        || awaited.iter().any(|id| flag.cause.as_deref() == Some(id))
                });
            }
            Change::Granted { authority, .. } => self.widen(authority),
            Change::Offered { offer, .. } => self.stand(offer, event),
            Change::Reassigned { offer, owner, .. } => {
                self.change_owner(owner);
                self.end_escalation();
                self.phase = State::Open;
                self.granted = false;
                self.clear(&[Attention::FailingEvidence]);
                self.free(Term::Authority);
                self.stand(offer, event);
            }
            Change::Accepted { .. } => self.accept(event),
            Change::Declined(_) | Change::Withdrawn(_) => {
                self.offer = None;
                self.pause = None;
                self.phase = std::mem::take(&mut self.phase_before_offer);
            }
            Change::Started { .. } => {
                if self.phase == State::Open {
                    self.seat(event);
                    self.free(Term::Authority);
                }
                self.phase = State::InProgress;
            }
            Change::ResultHeld(result) => self.hand_in(result, State::AwaitingCi),
            Change::ResultSubmitted(result) => self.hand_in(result, State::ReadyForRetest),
            Change::CiFailed { .. } => {
                self.phase = State::InProgress;
                self.counts.ci_failures += 1;
            }
            Change::RetestFailed { .. } => {
                self.phase = State::InProgress;
                self.clear(&[Attention::FailingEvidence]);
            }
            Change::RetestPassed { unreviewed, .. } => {
                self.unreviewed = *unreviewed;
                self.end(State::Closed);
            }
            Change::Canceled { by_human, .. } => {
                self.canceled_by_human = *by_human;
                self.interrupted =
                    self.holder.as_ref().map(|holder| holder.seat.clone()).filter(|seat| *seat != event.seat());
                self.end(State::Canceled);
            }
            Change::Asked(pause) | Change::Blocked(pause) => self.pause = Some(pause.clone()),
            Change::Resumed { keeps_question, .. } => {
                self.pause.take_if(|_| !keeps_question);
                self.end_escalation();
            }
            Change::Released { .. } => self.unseat(),
            Change::TakenOver => self.seat(event),
            Change::Escalated(escalation) => self.escalation = Some(escalation.clone()),
            Change::UsageReported(spending) => {
                self.usage.add(spending.usage);
                self.counts.spent.add(spending.usage);
            }
            Change::AttentionRaised(flag) => {
                match (flag.code, &mut self.holder) {
                    (Attention::Stalled, _) => self.clocks.stalled = true,
                    // One for a single job leaves the wait's own timer running.
                    (Attention::CiSilent, _) => self.clocks.stalled |= flag.cause.is_none(),
                    (Attention::SlaBreached, _) => self.clocks.breached = true,
                    (Attention::LockHeld, _) => self.locked_since = None,
                    (Attention::LeaseLapsed, Some(holder)) => holder.lapsed = true,
                    _ => {}
                }
                self.noticed.extend(flag.cause.clone());
                self.attention.retain(|raised| (raised.code, &raised.cause) != (flag.code, &flag.cause));
                self.attention.push(Flag { seq: self.seq, ..flag.clone() });
            }
            Change::AttentionCleared { codes } => self.clear(codes),
            Change::AttentionDismissed { codes, up_to_seq, .. } => {
                self.attention.retain(|flag| !(codes.contains(&flag.code) && flag.was_raised_by(*up_to_seq)))
            }
            Change::DenialsInherited { denied_actions } => {
                self.authority = std::mem::take(&mut self.authority).denying(denied_actions);
            }
            Change::DependenciesClosed { task_ids } => self.open_dependencies.retain(|id| !task_ids.contains(id)),
            Change::ChildrenEnded { ended, .. } => self.children_ended = *ended,
            Change::Locked { resources, fence } => {
                self.locked_since.get_or_insert(event.at);
                self.locks.retain(|lock| !resources.contains(&lock.resource));
                self.locks.extend(resources.iter().map(|resource| Lock { resource: resource.clone(), fence: *fence }));
            }
            Change::Unlocked { resources } => self.locks.retain(|lock| !resources.contains(&lock.resource)),
            Change::Message(_) => drop(self.last_messages.insert(event.actor.clone(), self.seq)),
            Change::Erased => {
                self.erased = true;
                self.attention.clear();
            }
            Change::Recorded
            | Change::Redacted { .. }
            | Change::GateRefused { .. }
            | Change::LeaseRenewed
            | Change::ActionBegun { .. }
            | Change::ActionFinished { .. } => {}
        }
    }

    fn adopt(&mut self, charter: &Charter) {
        let Charter { goal, terms, next_required, authority, users, open_dependencies } = charter.clone();
        push_new(&mut self.participants, &terms.verifier);
        self.next_required = next_required.or(self.next_required.take());
        self.goal = goal;
        self.terms = terms;
        self.authority = authority;
        self.users = users;
        self.open_dependencies = open_dependencies;
    }

    fn hand_in(&mut self, result: &Submission, phase: State) {
        use Attention::*;
        self.phase = phase;
        self.result = Some(result.clone());
        result.commits().iter().for_each(|hash| push_new(&mut self.submitted_commits, hash));
        self.contributed = true;
        self.clear(&[HandoffNotAllowed, SlaBreached, FailingEvidence, DeployedWithoutResult]);
    }

    /// Makes `authority` a human's ruling, for the owner and for the role that the task is on offer to.
    fn grant(&mut self) {
        self.granted = true;
        self.authority_written_by = None;
        if let Some(offer) = &mut self.offer {
            offer.authority = self.authority.clone();
            offer.authority_written_by = None;
        }
    }

    /// Allowances that a role wrote keep their author, or a small grant would let that role hold them all.
    fn widen(&mut self, authority: &Scope) {
        self.note_lifted_denials(authority);
        let is_taken_on = self.is_taken_on();
        match self.offer.as_mut().filter(|_| !is_taken_on) {
            Some(offer) => {
                offer.authority = authority.clone();
                offer.authority_written_by.take_if(|author| *author == offer.to_role);
                self.authority.denied_actions.retain(|denial| authority.denied_actions.contains(denial));
            }
            None => {
                self.authority = authority.clone();
                self.authority_written_by.take_if(|_| !self.granted);
                self.granted = true;
            }
        }
    }

    fn note_lifted_denials(&mut self, after: &Scope) {
        for denial in self.authority.denied_actions.iter().filter(|denial| !after.denied_actions.contains(denial)) {
            push_new(&mut self.lifted_denials, denial);
        }
    }

    fn note_human(&mut self, event: &Event) {
        self.attended_at = Some(event.at);
        self.clear(&[Attention::Overdue]);
        // No agent can amend a task that a human created.
        if event.seq == 1 {
            return;
        }
        let criteria = event.entries.iter().filter(|entry| entry.kind() == Kind::Criterion);
        self.criteria_set_by_human.extend(criteria.map(|entry| entry.id.clone()));
        let Change::Amended { sets, .. } = &event.change else { return };
        if sets.contains(&Term::Acceptance) {
            self.criteria_set_by_human = self.criteria_ids().collect();
        }
        sets.iter().for_each(|term| push_new(&mut self.terms_set_by_human, term));
        // A holder's authority is for its own hop, and leaves it free to say what the next one may do.
        if !matches!(self.phase, State::Open | State::Offered) {
            self.free(Term::Authority);
        }
    }

    /// `authority` and `next_required` belong to one hop, so a human's hold on them ends with it.
    fn free(&mut self, term: Term) {
        self.terms_set_by_human.retain(|held| *held != term);
    }

    fn stand(&mut self, offer: &Offer, event: &Event) {
        if self.current_next_required() != Some(&offer.next_required) {
            self.free(Term::NextRequired);
            self.terms_set_by_human.extend(event.human.then_some(Term::NextRequired));
        }
        if self.phase != State::Offered {
            self.phase_before_offer = self.phase;
        }
        if self.phase_before_offer == State::Open {
            // Nobody is working to the old one, and a second offer should not have to repeat it.
            self.next_required = Some(offer.next_required.clone());
            if offer.to_role != self.owner && !self.granted {
                self.authority = offer.authority.clone();
                self.authority_written_by = offer.authority_written_by.clone();
            }
        }
        push_new(&mut self.participants, &offer.to_role);
        self.phase = State::Offered;
        self.offer = Some(offer.clone());
        self.pause = None;
        self.offers_made += 1;
        self.clear(&[Attention::HandoffNotAllowed]);
    }

    fn accept(&mut self, event: &Event) {
        let Some(offer) = self.offer.take() else { return };
        self.sender = Some(self.owner.clone());
        self.change_owner(&offer.to_role);
        self.seat(event);
        self.counts.hops += u32::from(offer.route.costs_hop());
        self.contributed = false;
        self.granted = offer.grants();
        self.authority_written_by = offer.authority_written_by;
        self.free(Term::Authority);
        self.phase = State::Accepted;
        self.phase_before_offer = State::Open;
        self.hop_goal = offer.goal;
        self.next_required = Some(offer.next_required);
        self.authority = offer.authority.denying(&self.authority.denied_actions);
        self.clear(&[Attention::SlaBreached]);
    }

    fn change_owner(&mut self, owner: &RoleName) {
        self.unseat();
        self.former_holders.clear();
        push_new(&mut self.counts.earlier_owners, &self.owner);
        push_new(&mut self.participants, owner);
        self.owner = owner.clone();
    }

    fn seat(&mut self, event: &Event) {
        self.unseat();
        let seat = event.seat();
        self.former_holders.retain(|former| *former != seat);
        self.holder = Some(Holder { seat, user: event.user.clone(), last_seen: event.at, lapsed: false });
    }

    fn unseat(&mut self) {
        self.former_holders.extend(self.holder.take().map(|holder| holder.seat));
        self.locks.clear();
        self.clear(&[Attention::LeaseLapsed]);
    }

    fn end_escalation(&mut self) {
        if let Some(escalation) = self.escalation.take() {
            self.restarts_depth |= escalation.cause == Cause::HopLimit;
            self.counts = Counts::default();
        }
    }

    fn end(&mut self, phase: State) {
        self.unseat();
        self.phase = phase;
        self.offer = None;
        self.pause = None;
        self.escalation = None;
        self.former_holders.clear();
        // That one is about a subscription, which the task's end does not mend.
        self.attention.retain(|flag| flag.code == Attention::DeliveryFailed);
    }

    fn clear(&mut self, codes: &[Attention]) {
        self.attention.retain(|flag| !codes.contains(&flag.code));
    }

    fn renew_lease(&mut self, event: &Event) {
        let wrote_it =
            |holder: &&mut Holder| holder.seat.token_id == event.token_id && holder.seat.instance == event.instance;
        if let Some(holder) = self.holder.as_mut().filter(wrote_it) {
            holder.last_seen = event.at;
            holder.lapsed = false;
            self.clear(&[Attention::LeaseLapsed]);
        }
    }

    fn count_entries(&mut self, event: &Event) {
        for entry in &event.entries {
            self.entry_counts.count(entry.kind());
            // A runner attaches each run's output, whether or not its agent has learnt anything.
            self.contributed |=
                entry.author == self.owner && entry.inherited_from.is_none() && entry.attachment_id().is_none();
        }
        let dropped = event.retired.iter().filter(|retirement| retirement.how == Retired::Dropped);
        self.dropped_criteria.extend(dropped.map(|retirement| retirement.id.clone()));
    }

    fn watch_commits(&mut self, event: &Event) {
        let kept = if self.has_ended() { 0 } else { COMMITS_WATCHED };
        let recorded = &mut self.recorded_commits;
        recorded.extend(event.entries.iter().filter_map(|entry| entry.commit().map(|hash| (entry.id.clone(), hash))));
        recorded.retain(|(id, _)| !event.retired.iter().any(|retirement| retirement.id == *id));
        recorded.drain(..recorded.len().saturating_sub(kept));
        self.submitted_commits.drain(..self.submitted_commits.len().saturating_sub(kept));
    }

    fn wind_clocks(&mut self, event: &Event, before: Option<(Turn, RoleName)>, awaited_dependencies: bool) {
        use Change::*;
        let before = before.as_ref().map(|(turn, role)| (*turn, role));
        let asks_anew = match event.change {
            Created(_)
            | Offered { .. }
            | Reassigned { .. }
            | ResultHeld(_)
            | ResultSubmitted(_)
            | Asked(_)
            | Blocked(_) => true,
            Amended { .. } | DependenciesClosed { .. } => awaited_dependencies != self.awaits_dependencies(),
            Accepted { .. }
            | Declined(_)
            | Withdrawn(_)
            | Started { .. }
            | CiFailed { .. }
            | RetestPassed { .. }
            | RetestFailed { .. }
            | Granted { .. }
            | Resumed { .. }
            | Released { .. }
            | TakenOver
            | Escalated(_)
            | Canceled { .. }
            | Recorded
            | Message(_)
            | UsageReported(_)
            | GateRefused { .. }
            | AttentionRaised(_)
            | AttentionCleared { .. }
            | AttentionDismissed { .. }
            | LeaseRenewed
            | Redacted { .. }
            | Erased
            | DenialsInherited { .. }
            | ChildrenEnded { .. }
            | Locked { .. }
            | Unlocked { .. }
            | ActionBegun { .. }
            | ActionFinished { .. } => false,
        };
        if !asks_anew && before == self.turn() {
            return;
        }
        if matches!(before, Some((Turn::Work | Turn::Pickup, _))) {
            self.clocks.worked_ms += (event.at - self.clocks.waiting_since).num_milliseconds();
        }
        if matches!(event.change, Accepted { .. }) {
            self.clocks = Clocks::default();
        }
        self.clocks.waiting_since = event.at;
        self.clocks.stalled = false;
        self.clear(&[Attention::Stalled, Attention::CiSilent]);
    }
}
