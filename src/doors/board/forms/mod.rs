//! The board's forms. Each is an operation of the API, which also says what kind of input each of its fields takes.

mod controls;
mod table;
mod values;
mod wording;

pub use table::{CREATE, named};
pub use wording::{label_of, plain};

use super::widgets::task_path;
use super::{Fields, Visit};
use crate::api::shape::{Field, Shape};
use crate::api::views::{TaskView, Teammate};
use crate::domain::team::Caller;
use crate::operations::{self, Operation};
use maud::{Markup, html};
use values::Values;

#[derive(Clone, Copy, PartialEq)]
enum Control {
    /// Whatever suits the field's shape.
    Derived,
    /// A list whose items have no commas, so that commas can part them.
    Names,
    Role,
    /// A role that the caller may hand the task to.
    Receiver,
    Priority,
    /// The id of an entry of the record.
    Entry,
    CriteriaMet,
    /// The task's criteria, each to be edited or cleared, and then more.
    CriteriaChanges,
    Authority,
    File,
    /// A box that must be ticked. It is no field of the operation's.
    Consent,
}

#[derive(Clone, Copy)]
struct Input {
    /// The operation's field, with a dot for one that is inside another.
    path: &'static str,
    label: &'static str,
    hint: &'static str,
    control: Control,
    /// Whether the form needs it, though the operation's schema does not.
    is_needed: bool,
}

pub struct Form {
    /// In the URL.
    pub name: &'static str,
    operation: &'static str,
    title: &'static str,
    lead: &'static str,
    inputs: &'static [Input],
    /// Folded away until asked for.
    more: &'static [Input],
    /// Fields that the form always sends.
    fixed: &'static [(&'static str, &'static str)],
    /// What must hold besides the operation being in the task's `next`, if it is one that can be.
    applies: fn(&TaskView, &Caller) -> bool,
    /// It starts from the task's terms, and sends only what was changed.
    edits_terms: bool,
    is_grave: bool,
    /// Whether it can settle what a card on "Needs you" is about.
    is_on_cards: bool,
}

/// What a page's forms are drawn for.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub visit: &'a Visit,
    pub teammates: &'a [Teammate],
    pub task: Option<&'a TaskView>,
    /// Where a form leads once it is taken.
    pub back: &'a str,
}

/// A form that is shown unfolded: because its address was asked for, or because it was refused.
pub struct Opened<'a> {
    pub form: &'static Form,
    pub typed: &'a Fields,
    pub complaint: Option<Markup>,
}

impl Form {
    pub fn operation(&self) -> &'static Operation {
        operations::named(self.operation)
    }

    fn all_inputs(&self) -> impl Iterator<Item = &'static Input> + use<> {
        self.inputs.iter().chain(self.more)
    }

    fn field(&self, path: &str) -> Option<&'static Field> {
        let mut names = path.split('.');
        let first = names.next()?;
        names.try_fold(self.operation().fields().find(|field| field.name == first)?, |field, name| {
            field.shape.field(name)
        })
    }

    fn is_list(&self, path: &str) -> bool {
        self.field(path).is_some_and(|field| matches!(field.shape, Shape::List(..) | Shape::Map(..)))
    }

    fn is_available(&self, task: &TaskView, caller: &Caller) -> bool {
        let is_next = self.operation.parse().ok().is_none_or(|verb| task.summary.next.contains(&verb));
        is_next && !task.erased && (self.applies)(task, caller)
    }

    pub fn action(&self, task: Option<&TaskView>) -> String {
        task.map_or("/board/new".into(), |task| format!("{}/{}", task_path(&task.summary.task_id), self.name))
    }

    pub fn arguments(
        &self,
        subject: Subject,
    ) -> crate::domain::refusal::Result<serde_json::Map<String, serde_json::Value>> {
        Values::of(self, subject, Some(&subject.visit.fields)).arguments(self, &subject.visit.fields)
    }

    pub fn render(&self, subject: Subject, opened: Option<&Opened>) -> Markup {
        let values = Values::of(self, subject, opened.map(|opened| opened.typed));
        let complaint = opened.and_then(|opened| opened.complaint.as_ref());
        let control = |input| controls::render(self, input, &values, subject);
        let takes_file = self.operation().upload.is_some();
        html! {
            form method="post" action=(self.action(subject.task)) enctype=[takes_file.then_some("multipart/form-data")]
                autocomplete="off" data-key=(self.name) data-returned[complaint.is_some()]
                data-drafts[!takes_file && self.operation().unstored.is_none()] {
                @if let Some(complaint) = complaint { (complaint) }
                @if !self.lead.is_empty() { p.lead { (self.lead) } }
                (subject.visit.form_marks(subject.back))
                @if let Some(task) = subject.task {
                    input type="hidden" name="_version" value=(task.summary.version);
                    input type="hidden" name="_seq" value=(task.summary.seq);
                }
                @for input in self.inputs { (control(input)) }
                @if !self.more.is_empty() {
                    details.more open[self.more.iter().any(|input| values.is_changed(input.path))] {
                        summary { "More terms" }
                        @for input in self.more { (control(input)) }
                    }
                }
                p.send {
                    button class=(if self.is_grave { "danger" } else { "primary" }) { (self.title) }
                    @if !self.inputs.is_empty() { button.quiet type="reset" { "Discard" } }
                }
            }
        }
    }
}

/// A row of buttons. Each unfolds its form or, if that has no inputs, sends it.
pub fn actions(subject: Subject, is_card: bool, opened: Option<&Opened>) -> Markup {
    let task = subject.task.expect("only a task has actions");
    let opened_as = |form: &Form| opened.filter(|opened| opened.form.name == form.name);
    // Even if the task has moved past a form, what was typed into it is not thrown away.
    let is_shown = |form: &&Form| {
        opened_as(form).is_some_and(|opened| opened.complaint.is_some() || !form.inputs.is_empty())
            || (form.is_available(task, &subject.visit.call.caller) && (form.is_on_cards || !is_card))
    };
    html! {
        div.actions {
            @for form in table::ON_TASKS.iter().filter(is_shown) {
                @let opened = opened_as(form);
                @if form.inputs.is_empty() && opened.is_none() {
                    (form.render(subject, None))
                } @else {
                    details name={ "actions-" (task.summary.task_id) } data-key=(form.name) open[opened.is_some()] {
                        summary { (form.title) }
                        (form.render(subject, opened))
                    }
                }
            }
        }
    }
}
