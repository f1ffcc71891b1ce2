//! The board's forms. Each is an operation of the API, and its inputs are named after that operation's fields.

use super::widgets::{task_path, words};
use super::{Fields, Visit};
use crate::api::views::TaskView;
use crate::domain::command::Verb;
use crate::domain::evidence::Evidence;
use crate::domain::names::RoleName;
use crate::domain::task::State;
use crate::domain::terms::{DEFAULT_EVIDENCE, DEFAULT_PRIORITY};
use maud::{Markup, html};

enum Input {
    Line,
    Text,
    /// A list, an item to a line.
    Lines,
    Number,
    Role,
    Priority,
    Criteria,
}

/// A field's name, its label, its input, and whether it is required.
type Row = (&'static str, &'static str, Input, bool);

pub struct Form {
    /// In the URL.
    pub name: &'static str,
    pub operation: &'static str,
    title: &'static str,
    rows: &'static [Row],
    /// Fields that the form always sends.
    pub fixed: &'static [(&'static str, &'static str)],
}

const fn form(name: &'static str, operation: &'static str, title: &'static str, rows: &'static [Row]) -> Form {
    Form { name, operation, title, rows, fixed: &[] }
}

const REASON: Row = ("reason", "Reason", Input::Text, true);
const CRITERIA: Row = ("acceptance", "Acceptance criteria, one to a line", Input::Lines, false);
const NEXT: Row = ("next_required", "What the receiver must produce next", Input::Line, false);

pub static FORMS: &[Form] = &[
    form("grant", "grant", "Grant", &[]),
    form(
        "answer",
        "resume",
        "Answer",
        &[
            ("answer", "Answer", Input::Text, false),
            ("already_in", "Or the entry that already says it, such as F2", Input::Line, false),
        ],
    ),
    form("resume", "resume", "Resume", &[("answer", "A note for whoever goes on", Input::Text, false)]),
    Form {
        fixed: &[("passed", "true")],
        ..form(
            "pass",
            "retest",
            "Pass the retest",
            &[
                ("criteria_met", "Tick what you have checked", Input::Criteria, false),
                ("tested", "What you tested", Input::Line, false),
            ],
        )
    },
    Form {
        fixed: &[("passed", "false")],
        ..form("fail", "retest", "Fail the retest", &[("reason", "What is still wrong", Input::Text, true)])
    },
    form("accept", "accept", "Accept", &[]),
    form("decline", "decline", "Decline", &[REASON]),
    form(
        "offer",
        "offer",
        "Offer",
        &[
            ("to_role", "To", Input::Role, true),
            NEXT,
            CRITERIA,
            ("known_facts", "New facts, one to a line", Input::Lines, false),
            ("reason", "Reason", Input::Text, false),
        ],
    ),
    form(
        "submit",
        "submit-result",
        "Submit a result",
        &[
            ("summary", "Summary", Input::Text, false),
            ("artifacts", "Artifacts, one to a line, as type=reference", Input::Lines, true),
        ],
    ),
    form("reassign", "reassign", "Reassign", &[("to_role", "To", Input::Role, true), REASON]),
    form(
        "amend",
        "amend",
        "Amend",
        &[
            ("goal", "Goal", Input::Text, true),
            CRITERIA,
            ("verifier", "Verifier", Input::Role, false),
            ("priority", "Priority", Input::Priority, false),
            ("max_hops", "Most handoffs", Input::Number, false),
            ("max_bounces", "Most bounces", Input::Number, false),
            ("depends_on", "Depends on, one task to a line", Input::Lines, false),
        ],
    ),
    form("dismiss", "dismiss", "Dismiss flags", &[("reason", "Why it needs no action", Input::Line, false)]),
    form("message", "message", "Comment", &[("text", "Comment", Input::Text, true)]),
    form("cancel", "cancel", "Cancel task", &[REASON]),
    form("retry", "delivery retry", "Retry", &[]),
    form(
        "create",
        "create",
        "Create task",
        &[
            ("goal", "Goal", Input::Text, true),
            ("to_role", "Offer it to", Input::Role, false),
            CRITERIA,
            NEXT,
            ("known_facts", "Known facts, one to a line", Input::Lines, false),
            ("hypotheses", "Hypotheses, one to a line", Input::Lines, false),
            ("required_evidence", "Evidence that a result needs, one type to a line", Input::Lines, false),
            ("required_jobs", "CI jobs that must pass, one to a line", Input::Lines, false),
            ("priority", "Priority", Input::Priority, false),
            ("labels", "Labels, one to a line, as key=value", Input::Lines, false),
        ],
    ),
];

pub fn named(name: &str) -> Option<&'static Form> {
    FORMS.iter().find(|form| form.name == name)
}

/// A form that was refused, with what was typed into it.
pub struct Returned<'a> {
    pub form: &'static Form,
    pub typed: &'a Fields,
    pub complaint: Markup,
}

/// The forms that the caller can use on this task, the one that settles it first.
pub fn available(task: &TaskView, is_human: bool) -> Vec<&'static Form> {
    let may = |verb| task.summary.next.contains(&verb);
    let is_available = |form: &&Form| match form.name {
        "answer" => may(Verb::Resume) && task.summary.state == State::NeedsInfo,
        "resume" => may(Verb::Resume) && task.summary.state != State::NeedsInfo,
        "grant" => may(Verb::Grant) && task.pause.as_ref().is_some_and(|pause| pause.authority.is_some()),
        "dismiss" => is_human && !task.flags.is_empty(),
        "message" => !task.summary.state.is_final(),
        _ => task.summary.next.iter().any(|verb| <&str>::from(verb) == form.operation),
    };
    FORMS.iter().filter(is_available).collect()
}

impl Form {
    /// What the inputs hold at first.
    fn initial(&self, task: Option<&TaskView>) -> Fields {
        let values = match (self.name, task) {
            ("amend", Some(task)) => vec![
                ("goal", task.summary.goal.clone()),
                (
                    "acceptance",
                    task.lists
                        .acceptance
                        .iter()
                        .filter_map(|entry| entry.statement.clone())
                        .collect::<Vec<_>>()
                        .join("\n"),
                ),
                ("verifier", task.summary.verifier.to_string()),
                ("priority", task.summary.priority.to_string()),
                ("max_hops", task.max_hops.to_string()),
                ("max_bounces", task.max_bounces.to_string()),
                ("depends_on", task.depends_on.join("\n")),
            ],
            ("pass", Some(task)) => {
                let Some(result) = &task.result else { return Fields(Default::default()) };
                let merges = Evidence { merges: result.merges.clone(), ..Evidence::default() };
                vec![("tested", merges.as_merged(&result.submission.commits()).join(", "))]
            }
            ("create", _) => {
                vec![("priority", DEFAULT_PRIORITY.to_string()), ("required_evidence", DEFAULT_EVIDENCE.join("\n"))]
            }
            _ => vec![],
        };
        Fields(values.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }

    /// The fields that say which session, version and attempt a submission belongs to.
    pub fn hidden(&self, visit: &Visit, task: Option<&TaskView>, back: &str) -> Markup {
        html! {
            input type="hidden" name="_csrf" value=(visit.csrf_token());
            input type="hidden" name="_key" value=(format!("{:x}", rand::random::<u128>()));
            input type="hidden" name="_back" value=(back);
            @if let Some(task) = task {
                input type="hidden" name="_version" value=(task.summary.version);
                input type="hidden" name="_seq" value=(task.summary.seq);
            }
        }
    }

    pub fn render(
        &self,
        visit: &Visit,
        roles: &[RoleName],
        task: Option<&TaskView>,
        back: &str,
        returned: Option<&Returned>,
    ) -> Markup {
        let initial = self.initial(task);
        let action =
            task.map_or("/board/new".into(), |task| format!("{}/{}", task_path(&task.summary.task_id), self.name));
        // An amendment sends only what was edited, so that it cannot undo what someone else changed meanwhile.
        let was = |name| {
            returned.map_or(initial.get(name), |returned| {
                returned
                    .typed
                    .0
                    .iter()
                    .find(|(own, _)| own.strip_prefix("_was_") == Some(name))
                    .map_or("", |(_, value)| value)
            })
        };
        html! {
            form method="post" action=(action) data-edited[returned.is_some()] {
                @if let Some(returned) = returned { (returned.complaint) }
                (self.hidden(visit, task, back))
                @for row in self.rows {
                    (input(row, returned.map_or(&initial, |returned| returned.typed), roles, task))
                    @if self.name == "amend" { input type="hidden" name={ "_was_" (row.0) } value=(was(row.0)); }
                }
                button class=(if self.name == "cancel" { "danger" } else { "primary" }) { (self.title) }
            }
        }
    }
}

/// A row of buttons, each of which unfolds its form.
pub fn actions(visit: &Visit, roles: &[RoleName], task: &TaskView, back: &str, returned: Option<&Returned>) -> Markup {
    let mut forms = available(task, visit.call.caller.is_human());
    // Even if the task has moved past it, what was typed is not thrown away.
    forms.extend(returned.map(|returned| returned.form).filter(|form| forms.iter().all(|own| own.name != form.name)));
    html! {
        div.actions {
            @for form in forms {
                @let returned = returned.filter(|returned| returned.form.name == form.name);
                details name={ "actions-" (task.summary.task_id) } open[returned.is_some()] {
                    summary { (form.title) }
                    (form.render(visit, roles, Some(task), back, returned))
                }
            }
        }
    }
}

fn input((name, label, input, required): &Row, values: &Fields, roles: &[RoleName], task: Option<&TaskView>) -> Markup {
    let value = values.get(name);
    let options = |options: Vec<(String, &str)>| {
        html! {
            select name=(name) required[*required] { @for (own, text) in options { option value=(own) selected[own == value] { (text) } } }
        }
    };
    let control = match input {
        Input::Line => html! { input name=(name) value=(value) required[*required]; },
        Input::Number => html! { input type="number" min="0" name=(name) value=(value); },
        // A browser drops the first line break in a textarea, so one is put there for it to drop.
        Input::Text | Input::Lines => {
            html! { textarea name=(name) rows=(value.lines().count().clamp(2, 10)) required[*required] dir="auto" { "\n" (value) } }
        }
        Input::Role => options(
            [(String::new(), "")]
                .into_iter()
                .chain(roles.iter().map(|role| (role.to_string(), role.as_str())))
                .collect(),
        ),
        Input::Priority => options(
            (0..)
                .map(|priority: u8| priority.to_string())
                .zip(["0, most urgent", "1", "2", "3", "4, least urgent"])
                .collect(),
        ),
        Input::Criteria => {
            return html! {
                fieldset {
                    legend { (label) }
                    @for entry in task.iter().flat_map(|task| &task.lists.acceptance) {
                        label.check {
                            input type="checkbox" name=(name) value=(entry.id) checked[values.all(name).any(|id| id == entry.id)];
                            span.id { (entry.id) } (words(entry.statement.as_deref().unwrap_or_default()))
                        }
                    }
                }
            };
        }
    };
    html! { label.short[matches!(input, Input::Number | Input::Role | Input::Priority)] { (label) (control) } }
}
