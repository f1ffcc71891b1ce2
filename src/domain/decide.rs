//! The core: one command against one task gives events and a reply.

use super::Time;
use super::command::Command;
use super::commands::{self, Draft};
use super::event::{Change, Event};
use super::facts::Facts;
use super::names::{RoleName, TaskId};
use super::packet::Packet;
use super::record::Outcome;
use super::refusal::{Code, Refusal, Result};
use super::summary::Summary;
use super::task::{State, Task};
use super::team::{Caller, Team};
use super::text::excerpt;
use super::{permit, room};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone)]
pub struct Request {
    pub task_id: TaskId,
    pub command: Command,
    pub expected_version: Option<u32>,
    /// The `actor` and `from_role` of the body.
    pub claimed_roles: Vec<RoleName>,
    pub traceparent: Option<String>,
    /// What the sender's handoff gate said, once it has been asked.
    pub gate: Option<GateVerdict>,
}

impl Request {
    pub fn new(task_id: impl Into<TaskId>, command: Command) -> Self {
        let task_id = task_id.into();
        Request { task_id, command, expected_version: None, claimed_roles: vec![], traceparent: None, gate: None }
    }

    pub(super) fn check_version(&self, task: &Task) -> Result<()> {
        let Some(expected) = self.expected_version.filter(|expected| *expected != task.version) else { return Ok(()) };
        Err(Code::VersionConflict.because(format!(
            "You expected version {expected}. Read what changed, then send `expected_version: {}`.",
            task.version
        )))
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct GateVerdict {
    pub allow: bool,
    pub reason: Option<String>,
}

/// Everything outside the task that a decision may depend on.
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub team: &'a Team,
    pub facts: &'a Facts,
    pub now: Time,
}

/// A refusal can come with events too: a hop limit escalates.
#[derive(Debug)]
pub struct Decision {
    /// The task to store, if it changed.
    pub task: Option<Task>,
    /// Each event, and the roles whose inbox it is news for.
    pub events: Vec<(Event, Vec<RoleName>)>,
    /// The task must be ticked after the commit, against facts that this command did not load.
    pub needs_tick: bool,
    pub reply: Result<Answer, Halt>,
}

#[derive(Debug)]
pub enum Halt {
    Refused(Refusal),
    /// The offer is in order, but the sender's gate must be asked about this packet. Send the request again with its verdict.
    AskGate(Box<Packet>),
    /// The command is refused in a way that changes another task. Send this to that task, and answer as it does.
    Redirect(Box<Request>),
}

impl<T: Into<Refusal>> From<T> for Halt {
    fn from(refusal: T) -> Halt {
        Halt::Refused(refusal.into())
    }
}

/// The task's summary, and what only some writes have to say.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    #[serde(flatten)]
    pub task: Summary,
    /// From `record`: the ids of the new entries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added: Option<Vec<String>>,
    /// From `locks`: greater than every earlier fence. Pass it to the resource, which should refuse lower ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fence: Option<i64>,
    /// From `actions`: whether to go ahead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proceed: Option<bool>,
    /// From `actions`, when not to go ahead: how the earlier try ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// Where the command succeeded, and may not have done what was meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

pub fn decide(current: Option<&Task>, request: &Request, caller: &Caller, world: World) -> Decision {
    let visible = current.filter(|task| caller.visibility.admits(task));
    let creating = request.command.creates();
    let start = if creating {
        Task { id: request.task_id.clone(), ..Task::default() }
    } else {
        visible.cloned().unwrap_or_default()
    };
    let mut draft = Draft::new(start, request, caller, world);
    let mut outcome = match visible {
        _ if creating => check_claimed_roles(request, caller)
            .and_then(|()| Ok(draft.may_create(current.is_some())?))
            .and_then(|()| draft.perform(&request.command)),
        Some(_) => run(&mut draft, request),
        None => Err(Refusal::no_task(&request.task_id).into()),
    };
    if let Some(Err(no_room)) =
        visible.filter(|_| !creating).map(|before| room::takes_write(before, &draft.task, caller))
    {
        outcome = Err(no_room.into());
        draft.refusal_is_recorded = false;
    }
    // A write that finds nothing to change is still a sign of life.
    let renews =
        outcome.is_ok() && draft.events.is_empty() && draft.task.is_held_by(&caller.seat) && draft.heartbeat().is_ok();
    let keep = outcome.is_ok() || (draft.refusal_is_recorded && !creating);
    let reply = outcome.map(|()| draft.answer()).map_err(|halt| match (halt, visible) {
        (Halt::Refused(mut refusal), Some(before)) => {
            let after = if keep { &draft.task } else { before };
            refusal.changed = after.version != before.version;
            refusal.about(Summary::of(after, caller, world.team)).into()
        }
        (halt, _) => halt,
    });
    // A heartbeat and a tick change the row (the lease, the next timer) without an event.
    let rewrites = !draft.events.is_empty() || renews || matches!(request.command, Command::Tick);
    if !(keep && rewrites) {
        return Decision { task: None, events: vec![], needs_tick: false, reply };
    }
    let needs_tick = draft.events.iter().any(|(event, _)| needs_tick(event, &draft.task, world.facts));
    Decision { task: Some(draft.task), events: draft.events, needs_tick, reply }
}

fn needs_tick(event: &Event, task: &Task, facts: &Facts) -> bool {
    use Change::*;
    // CI may have deployed the commit before it was recorded. A deployment older than the task does not count.
    let records_commit = event.seq > 1 && event.entries.iter().any(|entry| entry.commit().is_some());
    records_commit
        || match event.change {
            // One that is open and has ended was canceled.
            Created(_) => task.open_dependencies.iter().flat_map(|id| facts.named.of(id)).any(Task::has_ended),
            Amended { .. } => !task.open_dependencies.is_empty() || task.phase == State::AwaitingCi,
            // A job may have been lost already.
            ResultHeld(_) => true,
            // An escalated child outlives a parent that an agent canceled, but only until the human has looked.
            Resumed { .. } | Reassigned { .. } => task.terms.parent.is_some(),
            Offered { .. }
            | Accepted { .. }
            | Declined(_)
            | Withdrawn(_)
            | Started { .. }
            | CiFailed { .. }
            | ResultSubmitted(_)
            | RetestPassed { .. }
            | RetestFailed { .. }
            | Asked(_)
            | Granted { .. }
            | Blocked(_)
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
            | DependenciesClosed { .. }
            | ChildrenEnded { .. }
            | Locked { .. }
            | Unlocked { .. }
            | ActionBegun { .. }
            | ActionFinished { .. } => false,
        }
}

/// The checks come in the order that the API promises.
fn run(draft: &mut Draft, request: &Request) -> Result<(), Halt> {
    let task = &draft.task;
    let caller = draft.caller;
    let claims = check_claimed_roles(request, caller);
    if let Command::Offer(packet) = &request.command
        && claims.is_ok()
        && commands::repeats_offer(task, caller, packet)
    {
        return Ok(());
    }
    request.check_version(task)?;
    if !matches!(request.command, Command::Tick) {
        permit::is_kept(task)?;
    }
    // An ended task can still be talked about, and what it leaves behind settled: its flags, the cost and output of its
    // last runs, and by a human the outcome of its actions.
    let tidies_up = matches!(
        request.command,
        Command::Message(_) | Command::Dismiss(_) | Command::Usage(_) | Command::Attach { .. } | Command::Tick
    ) || (matches!(request.command, Command::FinishAction(..)) && caller.is_human());
    if !tidies_up {
        permit::is_live(task)?;
    }
    if let Some(verb) = request.command.verb() {
        permit::is_not_held_up(task, caller)?;
        claims?;
        if let Command::Retest(retest) = &request.command {
            draft.refuse_self_review(retest)?;
        }
        let asks_instead = matches!(&request.command, Command::Accept(accept) if accept.question.is_some());
        match permit::permit(verb, task, caller) {
            Err(permit::No(Code::DependenciesOpen, _)) if asks_instead => {}
            permitted => permitted?,
        }
    } else {
        claims?;
    }
    draft.perform(&request.command)?;
    draft.enforce_bounce_limit();
    Ok(())
}

fn check_claimed_roles(request: &Request, caller: &Caller) -> Result<(), Halt> {
    match request.claimed_roles.iter().find(|role| **role != caller.role) {
        None => Ok(()),
        Some(role) => Err(Code::ActorMismatch
            .because(format!(
                "The body says that you are `{}`, but your token is for `{}`. Use that role's token, or leave `actor` and `from_role` out.",
                excerpt(role),
                caller.role
            ))
            .into()),
    }
}
