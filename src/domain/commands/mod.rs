//! The commands, a file per family. Each runs after `permit`, checks its own gates, and emits events into a [`Draft`].

mod charter;
mod grant;
mod handoff;
mod links;
mod notes;
mod pause;
mod reopen;
mod result;
mod shared;
mod tick;

pub use handoff::repeats_offer;

use super::command::Command;
use super::decide::{Answer, Halt, Request, World};
use super::event::{Change, Event};
use super::names::{RoleName, TaskId};
use super::packet::Sentiment;
use super::record::{Entry, EntryCounts, Kind, Outcome, Record, Retired, Retirement};
use super::refusal::{Code, Refusal, Result};
use super::room::{self, MAX_ENTRIES};
use super::summary::Summary;
use super::task::{Attention, Cause, Escalation, Flag, Task};
use super::team::{Caller, Role};
use std::collections::{BTreeSet, HashSet};

/// A copy of the task that a command works on. It is thrown away if the command is refused.
pub struct Draft<'a> {
    pub task: Task,
    pub caller: &'a Caller,
    pub events: Vec<(Event, Vec<RoleName>)>,
    /// Keep the events although the command is refused.
    pub refusal_is_recorded: bool,
    request: &'a Request,
    world: World<'a>,
    /// What the next event will carry for the record.
    staged: Staged,
    /// Digests of the entries that this command has added.
    fresh: HashSet<u64>,
    /// For an action that was asked about: whether to go ahead, and if not, how the earlier try ended.
    proceed: Option<bool>,
    earlier_outcome: Option<Outcome>,
    warnings: Vec<String>,
}

#[derive(Default)]
struct Staged {
    entries: Vec<Entry>,
    counts: EntryCounts,
    retired: Vec<Retirement>,
    sentiment: Option<Sentiment>,
}

impl<'a> Draft<'a> {
    pub fn new(task: Task, request: &'a Request, caller: &'a Caller, world: World<'a>) -> Self {
        // The feed orders a task's events by time, so its time never runs backwards.
        let world = World { now: world.now.max(task.updated_at), ..world };
        Draft {
            task,
            caller,
            events: vec![],
            refusal_is_recorded: false,
            request,
            world,
            staged: Staged::default(),
            fresh: HashSet::new(),
            proceed: None,
            earlier_outcome: None,
            warnings: vec![],
        }
    }

    pub fn perform(&mut self, command: &Command) -> Result<(), Halt> {
        match command {
            Command::Create(creation) => return self.create(creation),
            Command::Reopen(ended, why) => return self.reopen(ended, &why.reason),
            Command::Offer(packet) => return self.offer(packet),
            Command::Accept(accept) => self.accept(accept)?,
            Command::Decline(rejection) => self.emit(Change::Declined(rejection.clone())),
            Command::Withdraw(rejection) => self.emit(Change::Withdrawn(rejection.clone())),
            Command::Start => self.emit(self.started()),
            Command::SubmitResult(result) => self.submit_result(result)?,
            Command::Retest(retest) => self.retest(retest)?,
            Command::Ask(ask) => self.ask(ask)?,
            Command::Request(wish) => self.request_authority(wish),
            Command::Grant(grant) => self.grant(grant)?,
            Command::Block(block) => self.block(block)?,
            Command::Resume(resume) => self.resume(resume)?,
            Command::Release(why) => self.emit(Change::Released { reason: why.reason.clone() }),
            Command::Takeover => self.emit(Change::TakenOver),
            Command::Amend(amendment) => return self.amend(amendment),
            Command::Escalate(why) => self.emit(self.escalation(Cause::Requested, why.reason.clone())),
            Command::Reassign(packet) => self.reassign(packet)?,
            Command::Cancel(why) => {
                self.emit(Change::Canceled { reason: why.reason.clone(), by_human: self.caller.is_human() })
            }
            Command::Claim => self.claim()?,
            Command::Record(additions) => self.record(additions)?,
            Command::Attach { artifact, is_run_output } => self.attach(artifact, *is_run_output)?,
            Command::Message(message) => self.message(message)?,
            Command::Usage(spending) => self.report_usage(spending)?,
            Command::Heartbeat => self.heartbeat()?,
            Command::Dismiss(dismiss) => self.dismiss(dismiss)?,
            Command::Lock(lock) => self.lock(&lock.resources)?,
            Command::Unlock(resource) => self.unlock(resource.as_ref())?,
            Command::BeginAction(action) => self.begin_action(action)?,
            Command::FinishAction(key, finish) => self.finish_action(key, finish)?,
            Command::Tick => self.tick(),
            Command::RefuseChild { max_hops } => return Err(self.refuse_child(*max_hops).into()),
        }
        Ok(())
    }

    pub fn enforce_bounce_limit(&mut self) {
        let bounces = self.task.counts.bounces;
        let limit = self.task.terms.max_bounces;
        if bounces > limit && self.events.iter().any(|(event, _)| event.change.is_bounce()) {
            self.escalate(
                Cause::BounceLimit,
                format!("The task has bounced {bounces} times, and `max_bounces` is {limit}."),
            );
        }
    }

    pub fn answer(&self) -> Answer {
        let added = || self.events.iter().flat_map(|(event, _)| &event.entries).map(|entry| entry.id.clone()).collect();
        Answer {
            task: Summary::of(&self.task, self.caller, self.world.team),
            added: matches!(self.request.command, Command::Record(_)).then(added),
            fence: self.world.facts.fence.filter(|_| matches!(self.request.command, Command::Lock(_))),
            proceed: self.proceed,
            outcome: self.earlier_outcome,
            warnings: self.warnings.clone(),
        }
    }

    fn emit(&mut self, change: Change) {
        self.emit_as(self.caller, change);
    }

    fn emit_as(&mut self, actor: &Caller, change: Change) {
        let Staged { entries, retired, sentiment, .. } = std::mem::take(&mut self.staged);
        let traceparent = self.request.traceparent.clone();
        let event =
            Event { traceparent, entries, retired, sentiment, ..self.task.next_event(change, actor, self.world.now) };
        let event = self.task.undergo(event);
        let news_for = event.news_for(&self.task);
        self.events.push((event, news_for));
    }

    /// Numbers and signs the entries that the record lacks, for the next event to carry.
    fn stage(&mut self, entries: impl IntoIterator<Item = (Kind, Entry)>) -> Result<()> {
        self.stage_unchecked(entries);
        if self.staged.entries.is_empty() {
            return Ok(());
        }
        if self.task.entry_counts.total() + self.staged.counts.total() > MAX_ENTRIES {
            return Err(Refusal::invalid(
                "A task holds at most 10,000 entries. Put bulk material in an artifact, and refer to it.",
            ));
        }
        room::takes_notes(&self.task)
    }

    fn stage_unchecked(&mut self, entries: impl IntoIterator<Item = (Kind, Entry)>) {
        let entries: Vec<_> = entries.into_iter().map(|(kind, entry)| (entry.digest(kind), kind, entry)).collect();
        // Either list can be long, so the record's is only walked once.
        let sent: BTreeSet<u64> = entries.iter().map(|(digest, ..)| *digest).collect();
        let recorded = self.world.facts.digests.of(&self.task.id).iter();
        let repeated: HashSet<_> = recorded.filter(|digest| sent.contains(digest)).collect();
        // What this same command retracts or drops may be stated anew.
        let retracted =
            self.staged.retired.iter().filter(|gone| matches!(gone.how, Retired::Retracted | Retired::Dropped));
        let restated: HashSet<u64> = retracted
            .filter_map(|gone| self.loaded_record().find(&gone.id))
            .map(|entry| entry.digest(entry.kind()))
            .collect();
        for (digest, kind, mut entry) in entries {
            if (repeated.contains(&digest) && !restated.contains(&digest)) || !self.fresh.insert(digest) {
                continue;
            }
            self.staged.counts.count(kind);
            entry.id = kind.id(self.task.entry_counts.of(kind) + self.staged.counts.of(kind));
            if entry.author.is_empty() {
                entry.author = self.caller.role.clone();
            }
            self.staged.entries.push(entry);
        }
    }

    fn owner_role(&self) -> &'a Role {
        self.world.team.role(&self.task.owner)
    }

    fn loaded_record(&self) -> &'a Record {
        self.world.facts.records.of(&self.task.id)
    }

    /// A task that this one is to be linked to. A hidden one is as good as absent.
    fn named(&self, id: &TaskId) -> Result<&'a Task> {
        let task = self.world.facts.named.of(id).as_ref();
        task.filter(|task| self.caller.visibility.admits(task)).ok_or_else(|| Refusal::no_task(id))
    }

    fn may_bring_in(&self, field: &str, role: &RoleName) -> Result<()> {
        if self.task.has_participant(role) {
            self.require_worker(field, role)
        } else {
            self.world.team.require_known(&self.caller.role, field, role)
        }
    }

    /// The role may be another project's, but the refusal lists only those that the caller knows.
    fn require_worker(&self, field: &str, role: &RoleName) -> Result<()> {
        let team = self.world.team;
        if team.is_worker(role) { Ok(()) } else { team.require_known(&self.caller.role, field, role) }
    }

    fn accepted(&self) -> Change {
        Change::Accepted { finish_within_seconds: self.world.team.role(&self.caller.role).finish_within_seconds }
    }

    fn started(&self) -> Change {
        Change::Started { finish_within_seconds: self.owner_role().finish_within_seconds }
    }

    fn escalation(&self, cause: Cause, reason: String) -> Change {
        Change::Escalated(Escalation { cause, reason, to_role: self.owner_role().escalate_to.clone() })
    }

    fn escalate(&mut self, cause: Cause, reason: String) {
        if self.task.escalation.is_none() {
            self.emit_as(&Caller::ledger(), self.escalation(cause, reason));
        }
    }

    /// A guard has tripped, and the escalation is kept although the command is refused.
    fn refuse_and_escalate(&mut self, code: Code, cause: Cause, reason: String) -> Refusal {
        let refusal = code.because(format!("{reason} A human must decide."));
        self.escalate(cause, reason);
        self.refusal_is_recorded = true;
        refusal
    }

    fn flag(&mut self, code: Attention, detail: String, cause: Option<String>) {
        self.raise(Flag { code, detail, to_role: self.owner_role().escalate_to.clone(), cause, seq: 0 });
    }

    fn raise(&mut self, flag: Flag) {
        if flag.cause.as_ref().is_none_or(|cause| !self.task.noticed.contains(cause)) {
            self.emit_as(&Caller::ledger(), Change::AttentionRaised(flag));
        }
    }

    fn is_flagged(&self, code: Attention) -> bool {
        self.task.attention.iter().any(|flag| flag.code == code)
    }
}
