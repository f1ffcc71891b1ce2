//! The chain: a row for each owner in turn, with the states that the task passed through in its hands.

use super::widgets::{span, state_name};
use crate::domain::Time;
use crate::domain::event::{Change, Event};
use crate::domain::names::RoleName;
use crate::domain::task::{State, Task};
use maud::{Markup, html};

/// A row with more than twice this many has its middle folded.
const STEPS_AT_EACH_END: usize = 12;

struct Step {
    state: State,
    label: &'static str,
    /// Counts the times that the task has changed hands.
    stint: u32,
    owner: RoleName,
    /// The role that the task waited on; once it has ended, the one that ended it.
    awaited: RoleName,
    began: Time,
    ended: Option<Time>,
}

#[derive(Default)]
pub struct Chain {
    steps: Vec<Step>,
    stint: u32,
}

impl Chain {
    /// `task` is as the event left it.
    pub fn take(&mut self, event: &Event, task: &Task) {
        let awaited = task.waiting_on().unwrap_or(&event.actor).to_owned();
        let label = match event.change {
            Change::Escalated(_) => "Escalated",
            Change::Declined(_) => "Declined",
            Change::Withdrawn(_) => "Withdrawn",
            Change::Released { .. } => "Released",
            Change::TakenOver => "Taken over",
            Change::RetestFailed { .. } | Change::CiFailed { .. } => "Rework",
            Change::Amended { .. } | Change::Granted { .. }
                if self.steps.last().is_some_and(|last| last.awaited == awaited) =>
            {
                return;
            }
            _ if event.change.is_step() => state_name(task.state()),
            _ => return,
        };
        self.stint += u32::from(matches!(event.change, Change::Accepted { .. } | Change::Reassigned { .. }));
        // A state that was left in the same write was never really waited in.
        self.steps.pop_if(|step| step.began == event.at && step.state == State::Accepted);
        if let Some(last) = self.steps.last_mut() {
            last.ended = Some(event.at);
        }
        let owner = task.owner.clone();
        self.steps.push(Step {
            state: task.state(),
            label,
            stint: self.stint,
            owner,
            awaited,
            began: event.at,
            ended: None,
        });
    }

    pub fn render(&self, now: Time) -> Markup {
        let boxes = |steps: &[Step]| html! { @for step in steps { (step.render(now)) } };
        html! {
            ol.chain {
                @for steps in self.steps.chunk_by(|one, next| one.stint == next.stint) {
                    li {
                        b { (steps[0].owner) }
                        div {
                            @if steps.len() > 2 * STEPS_AT_EACH_END + 1 {
                                @let (start, rest) = steps.split_at(STEPS_AT_EACH_END);
                                @let (middle, end) = rest.split_at(rest.len() - STEPS_AT_EACH_END);
                                (boxes(start)) details { summary { (middle.len()) " more" } (boxes(middle)) } (boxes(end))
                            } @else { (boxes(steps)) }
                        }
                    }
                }
            }
            p.legend.soft { "Each row is who was responsible. A box names whom the task waited on, if someone else." }
        }
    }
}

impl Step {
    fn render(&self, now: Time) -> Markup {
        html! {
            span.step data-state=(self.state) aria-current=[self.ended.is_none().then_some("step")] {
                (self.label)
                small {
                    @if self.state.is_final() { "by " (self.awaited) } @else {
                        @if self.awaited != self.owner { (self.awaited) ", " }
                        (span(self.ended.unwrap_or(now) - self.began))
                    }
                }
            }
        }
    }
}
