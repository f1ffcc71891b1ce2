//! The chain as lanes: a row for each role, a column for each state that the task has passed through.

use super::widgets::{span, state_name};
use crate::domain::Time;
use crate::domain::event::{Change, Event};
use crate::domain::names::RoleName;
use crate::domain::push_new;
use crate::domain::task::{State, Task};
use maud::{Markup, html};

const STEPS_SHOWN: usize = 24;

struct Step {
    state: State,
    label: &'static str,
    owner: RoleName,
    /// The role that the task waited on; once it has ended, the one that ended it.
    awaited: RoleName,
    began: Time,
}

pub fn render(events: &[Event], now: Time) -> Markup {
    // The lanes need the whole history, and the page may have only its end.
    if events.first().is_none_or(|event| event.seq != 1) {
        return html! { p.soft { "Drawn on the page with the task's first events." } };
    }
    let mut task = Task::default();
    let mut steps = Vec::<Step>::new();
    for event in events {
        task.apply(event);
        let label = match event.change {
            Change::Escalated(_) => "Escalated",
            Change::Released { .. } => "Released",
            Change::TakenOver => "Taken over",
            Change::RetestFailed { .. } | Change::CiFailed { .. } => "Rework",
            Change::Amended { .. } => continue,
            _ if event.change.is_step() => state_name(task.state()),
            _ => continue,
        };
        // A state that was left in the same write was never really waited in.
        steps.pop_if(|step| step.began == event.at && step.state == State::Accepted);
        let awaited = task.waiting_on().unwrap_or(&event.actor).to_owned();
        steps.push(Step { state: task.state(), label, owner: task.owner.clone(), awaited, began: event.at });
    }
    let steps = &steps[steps.len().saturating_sub(STEPS_SHOWN)..];
    let mut roles = Vec::new();
    steps.iter().flat_map(|step| [&step.owner, &step.awaited]).for_each(|role| push_new(&mut roles, &role));
    html! {
        div.lanes tabindex="0" role="group" aria-label="The chain, by role" {
            table {
                @for role in roles {
                    tr {
                        th scope="row" { (role) }
                        @for (number, step) in steps.iter().enumerate() {
                            td.owns[step.owner == *role && !step.state.is_final()] {
                                @if step.awaited == *role {
                                    span.step data-state=(step.state) {
                                        (step.label)
                                        @if !step.state.is_final() { small { (span(steps.get(number + 1).map_or(now, |next| next.began) - step.began)) } }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
        p.legend.soft { "Each box is whom the task waited on. The line is who was responsible." }
    }
}
