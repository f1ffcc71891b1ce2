//! What a task wants of a role, for someone who is not looking at the ledger.

use super::Time;
use super::event::{Change, Event};
use super::names::{RoleName, TaskId};
use super::task::{Cause, Flag, Task, Turn};
use super::team::LEDGER;
use chrono::TimeDelta;

/// The types of event that can make a task wait on a role anew, or flag it for one.
pub const SUMMONING_EVENTS: [&str; 15] = [
    "amended",
    "offered",
    "reassigned",
    "declined",
    "withdrawn",
    "ci_failed",
    "result_submitted",
    "retest_failed",
    "asked",
    "blocked",
    "resumed",
    "released",
    "escalated",
    "dependencies_closed",
    FLAGGING_EVENT,
];
const FLAGGING_EVENT: &str = "attention_raised";

/// How long after the message before it a reminder of an escalation comes: 15 minutes, 1, 4 and 16 hours, then daily.
pub fn gap_before(reminder: u32) -> TimeDelta {
    (TimeDelta::minutes(15) * 4_i32.pow(reminder.clamp(1, 5) - 1)).min(TimeDelta::days(1))
}

/// The event that a notification was queued for.
#[derive(Debug, Clone, Copy)]
pub struct Prompt<'a> {
    pub kind: &'a str,
    pub seq: u32,
    pub at: Time,
    pub is_reminder: bool,
}

#[derive(Debug, Clone)]
pub struct Summons {
    pub task_id: TaskId,
    /// The event that it is about.
    pub seq: u32,
    pub is_escalation: bool,
    pub priority: u8,
    pub headline: String,
    pub goal: String,
    pub why: Option<String>,
    pub asks: String,
}

/// The ledger marks names up for agents, and a chat would show the marks.
fn unmarked(text: &str) -> String {
    text.replace('`', "")
}

impl Summons {
    /// Made from the task as it is now, so it is `None` if the matter has been settled since.
    pub fn of(task: &Task, role: &RoleName, prompt: Prompt) -> Option<Summons> {
        let (headline, why, asks) = match prompt.kind {
            FLAGGING_EVENT => {
                let Flag { code, detail, .. } =
                    task.attention.iter().find(|flag| flag.seq == prompt.seq && flag.to_role == *role)?;
                (code.title().to_owned(), Some(unmarked(detail)), unmarked(code.remedy().advice))
            }
            _ => {
                let (turn, _) = task.turn().filter(|(_, awaited)| *awaited == role)?;
                let is_current =
                    if prompt.is_reminder { turn == Turn::Ruling } else { task.clocks.waiting_since == prompt.at };
                is_current.then(|| wait_in_words(task, turn))??
            }
        };
        Some(Summons {
            task_id: task.id.clone(),
            seq: prompt.seq,
            is_escalation: prompt.kind != FLAGGING_EVENT && task.escalation.is_some(),
            priority: task.terms.priority,
            headline: if prompt.is_reminder { "Still escalated".into() } else { headline },
            goal: task.goal.clone(),
            why,
            asks,
        })
    }

    /// Takes the reason from its event, where the task itself keeps none.
    pub fn explain(&mut self, event: &Event) {
        use Change::*;
        if let Offered { reason, .. } | Reassigned { reason, .. } | Amended { reason, .. } = &event.change {
            self.why = reason.clone();
        } else if let Resumed { answer: Some(answer), .. } = &event.change {
            self.why = Some(format!("It was resumed: {}", unmarked(answer)));
        } else if let CiFailed { reason } | RetestFailed { reason, .. } | Released { reason } = &event.change {
            self.why = Some(reason.clone());
        } else if let Declined(rejection) | Withdrawn(rejection) = &event.change {
            self.why = Some(format!("The offer was {}: {}", event.change.name(), rejection.reason));
        }
        if event.actor == LEDGER {
            self.why = self.why.as_deref().map(unmarked);
        }
    }
}

/// The headline, the reason and what is asked.
fn wait_in_words(task: &Task, turn: Turn) -> Option<(String, Option<String>, String)> {
    let owner = &task.owner;
    Some(match turn {
        Turn::Ruling => {
            let escalation = task.escalation.as_ref()?;
            let reason = &escalation.reason;
            let reason = if escalation.cause == Cause::Requested { reason.clone() } else { unmarked(reason) };
            ("Escalated".into(), Some(reason), "Resume, reassign or cancel it.".into())
        }
        Turn::Answer => {
            let question = task.pause.as_ref()?;
            let (headline, asks) = match &question.authority {
                Some(wanted) => {
                    let names: Vec<_> = wanted.names().map(String::as_str).collect();
                    ("requests authority", format!("Grant {}, or answer why not.", names.join(", ")))
                }
                None if question.missing.is_empty() => ("asks", "Answer the question.".into()),
                None => ("asks", format!("Answer the question. Missing: {}.", question.missing.join(", "))),
            };
            (format!("{} {headline}", question.by), Some(question.text.clone()), asks)
        }
        Turn::Unblocking => {
            ("Blocked".into(), Some(task.pause.as_ref()?.text.clone()), "Resume it when it can go on.".into())
        }
        // It is announced when it can be accepted.
        Turn::Acceptance if task.awaits_dependencies() => return None,
        Turn::Acceptance => {
            let next = task.current_next_required()?;
            (format!("Offered by {owner}"), None, format!("Accept or decline it. Required next: {next}"))
        }
        Turn::Retest => {
            let summary = task.result.as_ref()?.summary.clone();
            (format!("{owner} has a result"), summary, "Test it, then pass or fail the retest.".into())
        }
        Turn::Dispatch => ("Back with you".into(), None, "Offer it, or start it.".into()),
        Turn::Work => ("Back with you".into(), None, "Go on with the work.".into()),
        Turn::Pickup => ("Released".into(), None, "Take it over.".into()),
        Turn::Ci => return None,
    })
}
