//! Drawing a form's inputs.

use super::values::{AUTHORITY_LISTS, CRITERION, OTHERS, Values, WAS, lines, lists_of};
use super::{Control, Form, Input, Subject};
use crate::api::shape::Shape;
use crate::domain::push_new;
use crate::domain::record::EntryLists;
use crate::domain::scope::Scope;
use crate::domain::team::RoleKind;
use crate::doors::board::widgets::{options, start_of, words};
use maud::{Markup, html};

const PRIORITIES: [(&str, &str); 5] =
    [("0", "0, most urgent"), ("1", "1"), ("2", "2"), ("3", "3"), ("4", "4, least urgent")];
/// Of each list, for saying that the record has the answer.
const ENTRIES_OFFERED: usize = 100;

pub(super) fn render(form: &Form, input: &Input, values: &Values, subject: Subject) -> Markup {
    let name = input.path;
    let value = values.shown.get(name);
    let field = form.field(name);
    // What stands can be changed, but only a list or a budget can be emptied.
    let cannot_be_cleared = values.standing.given(name).is_some() && !form.is_list(name) && !name.contains('.');
    let required = input.is_needed || cannot_be_cleared || field.is_some_and(|field| field.required);
    let select = |choices: Markup| html! { select name=(name) required[required] { (choices) } };
    let labelled = |is_short: bool, control: Markup| {
        html! {
            label.short[is_short] { (input.label) @if !input.hint.is_empty() { " " small { (input.hint) } } (control) }
            (what_stood(name, values))
        }
    };
    let number = |min: String, max: String, step: &str| {
        labelled(
            true,
            html! { input type="number" name=(name) value=(value) min=(min) max=(max) step=(step) required[required]; },
        )
    };
    let tick = |required: bool| {
        html! { label.check { input type="checkbox" name=(name) value="true" checked[!value.is_empty()] required[required]; (input.label) } }
    };
    let lists = subject.task.map(|task| &task.lists);
    match (input.control, field.map(|field| &field.shape)) {
        (control @ (Control::Role | Control::Receiver), _) => {
            let can_be_named = |role: &&crate::api::views::Teammate| role.may_hand_to || control == Control::Role;
            let roles =
                subject.teammates.iter().filter(can_be_named).map(|role| (role.name.as_str(), role.name.as_str()));
            labelled(true, select(options([("", "")].into_iter().chain(roles), value)))
        }
        (Control::Priority, _) => labelled(true, select(options(PRIORITIES, value))),
        (Control::Entry, _) => {
            let entries = lists.map(entry_choices).unwrap_or_default();
            let choices = entries.iter().map(|(id, text)| (*id, text.as_str()));
            labelled(false, select(options([("", "")].into_iter().chain(choices), value)))
        }
        (Control::CriteriaMet, _) => html! {
            fieldset {
                legend { (input.label) }
                @for entry in lists.iter().flat_map(|lists| &lists.acceptance) {
                    label.check {
                        input type="checkbox" name=(name) value=(entry.id) checked[lines(value).any(|id| id == entry.id)];
                        span.id { (entry.id) } (words(entry.statement.as_deref().unwrap_or_default()))
                    }
                }
            }
        },
        (Control::CriteriaChanges, _) => {
            html! { (criteria(values)) (labelled(false, textarea(name, value, 2, false))) }
        }
        (Control::Authority, _) if form.edits_terms && !subject.visit.call.caller.is_human() => html! {},
        (Control::Authority, _) => authority(values),
        (Control::File, _) => {
            let most = form.operation().upload.map(|limit| limit.bytes);
            labelled(false, html! { input type="file" name="file" required data-most-bytes=[most]; })
        }
        (Control::Consent, _) => tick(true),
        (_, Some(Shape::Flag)) => tick(false),
        (_, Some(Shape::Integer(range))) => number(range.start().to_string(), range.end().to_string(), "1"),
        (_, Some(Shape::Number(range))) => number(range.start().to_string(), range.end().to_string(), "any"),
        (_, Some(Shape::Text { format: Some(_), .. } | Shape::Either(_))) => {
            labelled(false, html! { input name=(name) value=(value) required[required] dir="auto"; })
        }
        _ => labelled(false, textarea(name, value, 2, required)),
    }
}

fn what_stood(name: &str, values: &Values) -> Markup {
    html! { @if values.standing.given(name).is_some() { input type="hidden" name={ (WAS) (name) } value=(values.standing.get(name)); } }
}

fn textarea(name: &str, value: &str, least_rows: usize, required: bool) -> Markup {
    // A browser drops the first line break in a textarea, so one is put there for it to drop.
    html! { textarea name=(name) rows=(value.lines().count().clamp(least_rows, 10)) required[required] dir="auto" { "\n" (value) } }
}

fn entry_choices(lists: &EntryLists) -> Vec<(&str, String)> {
    let EntryLists { known_facts, hypotheses, decisions, rejected_paths, open_questions: _, artifacts, acceptance } =
        lists;
    let newest = [known_facts, decisions, rejected_paths, hypotheses, artifacts, acceptance]
        .into_iter()
        .flat_map(|list| &list[list.len().saturating_sub(ENTRIES_OFFERED)..]);
    let said = |entry: &crate::domain::record::Entry| start_of(entry.gist().unwrap_or_default(), 80);
    newest.map(|entry| (entry.id.as_str(), format!("{}: {}", entry.id, said(entry)))).collect()
}

fn criteria(values: &Values) -> Markup {
    let is_shown = |(name, text): &&(String, String)| {
        name.starts_with(CRITERION) && !(text.is_empty() && values.standing.given(name).is_none())
    };
    let criteria: Vec<_> = values.shown.0.iter().filter(is_shown).collect();
    html! {
        @if !criteria.is_empty() {
            fieldset {
                legend { "Acceptance criteria " small { "Clear one to drop it. One that is edited gets a new id." } }
                @for (name, text) in criteria {
                    label.check { span.id { (name[CRITERION.len()..]) } (textarea(name, text, 1, false)) }
                    (what_stood(name, values))
                }
            }
        }
    }
}

/// A box for each name that the receiver's role may be allowed, and for each that the task has.
fn authority(values: &Values) -> Markup {
    let ceiling = values.receiver.and_then(|role| role.scope.as_ref());
    let mut offered = ceiling.map(lists_of).unwrap_or_default();
    // The role's own denials hold whatever the task says.
    let [.., denials] = &mut offered;
    denials.clear();
    let [tools, repositories, resources, _] =
        AUTHORITY_LISTS.map(|(name, _)| Some(lines(values.shown.get(name)).map(Into::into).collect()));
    let shown = Scope {
        allowed_tools: tools,
        allowed_repositories: repositories,
        allowed_resources: resources,
        denied_actions: vec![],
    };
    let useless = ceiling.map(|ceiling| shown.names_beyond(ceiling)).unwrap_or_default();
    let has_no_tool = shown.allowed_tools.iter().flatten().all(|tool| useless.contains(&tool));
    html! {
        fieldset.authority data-receiver=(values.receiver.map_or("", |role| &role.name)) {
            legend {
                "Authority "
                small {
                    @match values.receiver {
                        None => { "Choose the receiver to see what its role can be allowed." }
                        Some(role) if has_no_tool && role.kind == RoleKind::Agent => { (role.name) " may use no tool until you allow one." }
                        Some(role) => { "What " (role.name) " may touch." }
                    }
                }
            }
            @for ((name, title), mut choices) in AUTHORITY_LISTS.into_iter().zip(offered) {
                @let ticked = lines(values.shown.get(name));
                @let () = lines(values.standing.get(name)).chain(ticked.clone()).for_each(|own| push_new(&mut choices, &own.to_owned()));
                div role="group" aria-label=(title) {
                    span { (title) }
                    @for choice in &choices {
                        label.check { input type="checkbox" name=(name) value=(choice) checked[ticked.clone().any(|own| own == choice)];
                            code { (choice) }
                            @if choice == "*" { small { "any" } } @else if useless.contains(&choice) { small { "beyond its role" } }
                        }
                    }
                    input name={ (name) (OTHERS) } aria-label={ (title) ": others" } placeholder="Others, …";
                    (what_stood(name, values))
                }
            }
        }
    }
}
