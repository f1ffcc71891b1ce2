//! Why a task needs someone.

use super::forms::{label_of, plain};
use super::widgets::{names, tag, task_link, words};
use crate::api::views::TaskView;
use crate::domain::record::HandoffStatus;
use crate::domain::task::{Attention, Cause, State};
use maud::{Markup, html};

/// The parts of a packet that a question or a decline found lacking.
pub fn missing(fields: &[String]) -> Markup {
    html! {
        @if !fields.is_empty() {
            " " span.missing { "Missing:" @for field in fields { " " code title=[label_of(field)] { (field) } } }
        }
    }
}

pub fn render(task: &TaskView) -> Markup {
    let is_live = !task.summary.state.is_final();
    let declined = task.handoffs.last().filter(|handoff| is_live && handoff.status == HandoffStatus::Declined);
    html! {
        div.causes {
            @if let Some(escalation) = &task.escalation {
                p.cause {
                    (tag("bad", "Escalated")) " "
                    @if escalation.cause == Cause::Requested { (words(&escalation.reason)) } @else { (plain(&escalation.reason, None)) }
                }
            }
            @if let Some(pause) = &task.pause {
                p.cause {
                    (tag("warn", html! { (pause.by) @if pause.state == State::NeedsInfo { " asks " (pause.waits_on) } @else { " is blocked" } }))
                    " " (words(&pause.text)) (missing(&pause.missing))
                    @if let Some(wanted) = &pause.authority { br; "Requested: " b { (names(wanted)) } }
                    @if let Some(other) = &pause.on_task { " Until " (task_link(other)) " ends." }
                }
            }
            @if let Some(handoff) = declined {
                p.cause {
                    (tag("warn", html! { (handoff.to_role) " declined" })) " "
                    (words(handoff.outcome_reason.as_deref().unwrap_or_default())) (missing(&handoff.missing))
                }
            }
            @for flag in &task.flags {
                p.cause {
                    (tag("warn", flag.code.title())) " " (plain(&flag.detail, None))
                    @if flag.code == Attention::DeliveryFailed { " " a href="/board/team#subscriptions" { "See why" } }
                }
            }
        }
    }
}
