//! Who may do what, and send which command in which state. Both `decide` and a summary's `next` ask here.

use super::command::Verb;
use super::names::RoleName;
use super::refusal::{Code, Refusal};
use super::task::{State, Task, Turn};
use super::team::{ADMIN, Caller, RoleKind};

/// A refusal that costs no allocation, since `next` tries every command on every reply.
#[derive(Debug, Clone, Copy)]
pub struct No(pub Code, pub &'static str);

impl From<No> for Refusal {
    fn from(No(code, detail): No) -> Refusal {
        code.because(detail)
    }
}

type Check = Result<(), No>;

fn require(holds: bool, code: Code, otherwise: &'static str) -> Check {
    if holds { Ok(()) } else { Err(No(code, otherwise)) }
}

pub fn permit(verb: Verb, task: &Task, caller: &Caller) -> Check {
    is_live(task)?;
    is_not_held_up(task, caller)?;
    check_caller(verb, task, caller)?;
    check_state(verb, task)
}

/// Who may call an operation at all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Callers {
    /// Any token. What it reads is still cut to its visibility, and what it does to a task is up to that task's rules.
    AnyToken,
    CiAndHumans,
    Humans,
    Admin,
}

impl Callers {
    pub fn admit(self, caller: &Caller) -> Check {
        let (is_one, otherwise) = match self {
            Callers::AnyToken => return Ok(()),
            Callers::CiAndHumans => (
                caller.kind != RoleKind::Agent,
                "Only a `ci` or a human role may post this: an agent's word is a claim, not proof.",
            ),
            Callers::Humans => (caller.is_human(), "Only a human role may do this."),
            Callers::Admin => (caller.role == ADMIN, "Only the role `admin` may do this. Use the admin token."),
        };
        require(is_one, Code::Forbidden, otherwise)
    }
}

pub fn is_live(task: &Task) -> Check {
    let detail = "A task that has ended never changes. If the problem is back, send `reopen`.";
    require(!task.has_ended(), Code::IllegalTransition, detail)
}

pub fn is_kept(task: &Task) -> Check {
    require(!task.erased, Code::IllegalTransition, "The task was erased, and only its tombstone is left.")
}

/// A run can end its own task, and its output still belongs there.
pub fn may_attach(task: &Task, caller: &Caller, is_run_output: bool) -> Check {
    is_kept(task)?;
    if is_run_output { may_talk(task, caller) } else { is_live(task).and_then(|()| takes_part(task, caller)) }
}

pub fn is_party_to_reopening(caller: &Caller, creator: &RoleName, verifier: &RoleName) -> bool {
    caller.is_human() || caller.role == *creator || caller.role == *verifier
}

pub fn may_reopen(task: &Task, caller: &Caller) -> Check {
    let is_party = is_party_to_reopening(caller, &task.creator, &task.terms.verifier);
    require(is_party, Code::Forbidden, "Only the creator, the verifier or a human may reopen a task.")?;
    require(task.has_ended(), Code::IllegalTransition, "Only a task that has ended can be reopened.")?;
    is_kept(task)
}

pub fn may_erase(task: &Task) -> Check {
    require(task.has_ended(), Code::IllegalTransition, "Only a task that has ended can be erased. Cancel it first.")
}

pub fn is_not_held_up(task: &Task, caller: &Caller) -> Check {
    let detail = "The task is escalated. Wait until a human resumes, reassigns or cancels it.";
    require(task.escalation.is_none() || caller.is_human(), Code::Escalated, detail)
}

pub fn is_holder(task: &Task, caller: &Caller) -> Check {
    let detail = match &task.holder {
        _ if task.is_held_by(&caller.seat) => return Ok(()),
        Some(_) if task.former_holders.contains(&caller.seat) => {
            "Another agent has taken this task over. Stop working on it."
        }
        Some(holder) if holder.seat.token_id == caller.seat.token_id => {
            "Another instance of your token holds this task. If that was you before a restart, send `takeover`."
        }
        Some(_) => "Only the agent that holds the task may do this.",
        None if task.is_taken_on() => "Nobody holds this task. An agent of the owning role must send `takeover` first.",
        None => "Nobody holds this task yet. It must be accepted or started first.",
    };
    Err(No(Code::NotHolder, detail))
}

/// The holder, while it has authority: only then may it touch anything outside the ledger.
pub fn is_at_work(task: &Task, caller: &Caller) -> Check {
    is_not_held_up(task, caller)?;
    is_holder(task, caller)?;
    require(task.escalation.is_none(), Code::IllegalTransition, "The task is escalated. Resume it first.")?;
    let detail = "You have submitted a result, and have no authority unless CI or its retest fails it.";
    require(!task.phase.is_submitted(), Code::IllegalTransition, detail)
}

/// Participants and humans; but an agent that lost the task to another is shut out.
pub fn takes_part(task: &Task, caller: &Caller) -> Check {
    may_talk(task, caller)?;
    let was_replaced = task.holder.is_some() && task.former_holders.contains(&caller.seat);
    if was_replaced && !caller.is_human() { is_holder(task, caller) } else { Ok(()) }
}

pub fn is_party_to_talk(caller: &Caller, participants: &[RoleName]) -> bool {
    caller.is_human() || participants.contains(&caller.role)
}

pub fn may_talk(task: &Task, caller: &Caller) -> Check {
    let detail = "You may read this task, but only its participants and humans write to it.";
    require(is_party_to_talk(caller, &task.participants), Code::Forbidden, detail)
}

fn is_owner_side(task: &Task, caller: &Caller) -> Check {
    match task.holder {
        Some(_) => is_holder(task, caller),
        None => require(caller.role == task.owner, Code::Forbidden, "Only the role that owns the task may do this."),
    }
}

/// The holder; or, before anyone has taken the task on, its owner, who is then told what the state allows.
fn is_worker(task: &Task, caller: &Caller) -> Check {
    if !task.is_taken_on() && caller.role == task.owner { Ok(()) } else { is_holder(task, caller) }
}

fn is_awaited(task: &Task, caller: &Caller) -> Check {
    let not_you = No(Code::Forbidden, "The task is not waiting on you.");
    let (turn, role) = task.turn().ok_or(not_you)?;
    let on_owner_side = match (turn, &task.pause) {
        (Turn::Work | Turn::Pickup, _) => return is_holder(task, caller),
        (Turn::Unblocking, Some(pause)) => pause.by_holder,
        // A holder that asks its own role is asking its peers.
        (Turn::Answer, Some(pause)) => *role == task.owner && !pause.by_holder,
        _ => false,
    };
    match caller.role == *role {
        true if on_owner_side => is_owner_side(task, caller),
        true => Ok(()),
        false => Err(not_you),
    }
}

fn is_awaited_or_paused_it(task: &Task, caller: &Caller) -> Check {
    match &task.pause {
        Some(pause) if pause.by == caller.role && pause.waits_on != caller.role => {
            if pause.by_holder {
                is_owner_side(task, caller)
            } else {
                Ok(())
            }
        }
        _ => is_awaited(task, caller),
    }
}

fn may_take_over(task: &Task, caller: &Caller) -> Check {
    require(caller.role == task.owner, Code::Forbidden, "Only an agent of the owning role may take over.")?;
    let Some(holder) = task.holder.as_ref().filter(|holder| !holder.lapsed) else { return Ok(()) };
    require(holder.seat != caller.seat, Code::IllegalTransition, "You already hold this task.")?;
    let restarted = holder.seat.token_id == caller.seat.token_id && !task.former_holders.contains(&caller.seat);
    require(restarted, Code::NotHolder, "Another agent holds this task. Wait until it releases it or its lease lapses.")
}

fn check_caller(verb: Verb, task: &Task, caller: &Caller) -> Check {
    let human = caller.is_human();
    let only = |holds, who| require(holds, Code::Forbidden, who);
    match verb {
        Verb::Offer if task.phase == State::Offered => is_owner_side(task, caller),
        Verb::Offer | Verb::Start | Verb::SubmitResult | Verb::Release => is_worker(task, caller),
        Verb::Accept | Verb::Decline => only(
            task.offer.as_ref().is_none_or(|offer| offer.to_role == caller.role),
            "Only the role that the task is offered to may answer the offer.",
        ),
        Verb::Withdraw => is_owner_side(task, caller),
        Verb::Retest => only(human || caller.role == task.terms.verifier, "Only the verifier or a human may retest."),
        Verb::Resume if human || task.pause.is_none() => Ok(()),
        Verb::Ask | Verb::Block | Verb::Resume => is_awaited_or_paused_it(task, caller),
        Verb::Request => is_holder(task, caller),
        Verb::Grant => only(human, "Only a human may grant authority. To ask for it, send `request`."),
        Verb::Takeover => may_take_over(task, caller),
        Verb::Amend if !human && caller.role == task.owner && task.is_taken_on() => is_holder(task, caller),
        Verb::Amend => only(human || caller.role == task.creator, "Only the creator or a human may amend a task."),
        Verb::Cancel => only(human || caller.role == task.creator, "Only the creator or a human may cancel a task."),
        Verb::Escalate => takes_part(task, caller),
        Verb::Reassign => only(human, "Only a human may reassign a task. To get one, send `escalate`."),
    }
}

fn check_state(verb: Verb, task: &Task) -> Check {
    use State::*;
    let legal = |holds, detail| require(holds, Code::IllegalTransition, detail);
    let from = |phases: &[State], detail| legal(phases.contains(&task.phase), detail);
    if !matches!(verb, Verb::Resume | Verb::Reassign | Verb::Cancel | Verb::Amend | Verb::Grant) {
        legal(task.escalation.is_none(), "The task is escalated. Resume, reassign or cancel it first.")?;
    }
    if matches!(verb, Verb::Accept | Verb::Start | Verb::SubmitResult | Verb::Retest) {
        legal(task.pause.is_none(), "The task is paused. It must be resumed first.")?;
    }
    match verb {
        Verb::Offer => {
            from(&[Open, Offered, Accepted, InProgress], "A submitted task cannot be offered until its retest fails.")
        }
        Verb::Accept | Verb::Decline | Verb::Withdraw => from(&[Offered], "No offer stands."),
        Verb::Start => from(&[Open, Accepted], "Only an open or an accepted task can be started."),
        Verb::SubmitResult => {
            from(&[Accepted, InProgress, AwaitingCi, ReadyForRetest], "A result needs a task that is being worked on.")
        }
        Verb::Retest if task.phase == AwaitingCi => {
            legal(false, "The result waits for CI, and cannot be retested yet.")
        }
        Verb::Retest => from(&[ReadyForRetest], "No result is waiting for a retest."),
        Verb::Resume => legal(task.state() != task.phase, "The task is not paused."),
        Verb::Release => from(&[Accepted, InProgress], "Only a task that is being worked on can be released."),
        Verb::Request => from(&[Accepted, InProgress], "Only a task that is being worked on needs more authority."),
        Verb::Takeover => {
            legal(task.is_taken_on(), "Nobody has accepted or started this task, so there is nothing to take over.")
        }
        Verb::Ask | Verb::Grant | Verb::Block | Verb::Amend | Verb::Escalate | Verb::Reassign | Verb::Cancel => Ok(()),
    }?;
    let takes_it_on = verb == Verb::Accept || (verb == Verb::Start && task.phase == Open);
    let detail = "The tasks in `depends_on` must close first. Wait, or have the creator amend the list.";
    require(!takes_it_on || task.open_dependencies.is_empty(), Code::DependenciesOpen, detail)
}
