//! What a form's inputs hold, and what of it is sent.
//!
//! An input starts from what stands if nothing is sent, and the form carries that too. So only what a person changed
//! is sent, laid over what stands by then: it cannot undo what someone else has done meanwhile.

use super::{Control, Fields, Form, Subject};
use crate::api::shape::{Shape, artifact_from_text};
use crate::api::views::{TaskView, Teammate};
use crate::domain::evidence::Evidence;
use crate::domain::push_new;
use crate::domain::refusal::{Refusal, Result};
use crate::domain::scope::Scope;
use crate::domain::terms::Terms;
use serde_json::{Map, Value, json};

/// The name of an input that edits a criterion is this and its id.
pub const CRITERION: &str = "criterion.";
/// The name of the input that holds what stood is this and the other input's.
pub const WAS: &str = "_was_";
/// After the name of a row of boxes, that of the input for names which have no box.
pub const OTHERS: &str = "+";
pub const AUTHORITY_LISTS: [(&str, &str); 4] = [
    ("authority.allowed_tools", "Tools"),
    ("authority.allowed_repositories", "Repositories"),
    ("authority.allowed_resources", "Resources"),
    ("authority.denied_actions", "Never"),
];

/// A list is one text, with an item to a line.
pub struct Values<'a> {
    pub standing: Fields,
    pub shown: Fields,
    /// The role that the form's authority is for.
    pub receiver: Option<&'a Teammate>,
    task_version: Option<String>,
}

pub fn lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

/// In the order of [`AUTHORITY_LISTS`].
pub fn lists_of(scope: &Scope) -> [Vec<String>; 4] {
    let Scope { allowed_repositories, allowed_tools, allowed_resources, denied_actions } = scope.clone();
    [allowed_tools, allowed_repositories, allowed_resources, Some(denied_actions)].map(Option::unwrap_or_default)
}

impl<'a> Values<'a> {
    pub fn of(form: &Form, subject: Subject<'a>, typed: Option<&Fields>) -> Values<'a> {
        let blank = Fields::default();
        let receiver = match subject.task {
            Some(task) if form.edits_terms => {
                Some(task.summary.offered_to.as_ref().unwrap_or(&task.summary.owner).as_str())
            }
            _ => typed.and_then(|typed| typed.given("to_role")),
        };
        let receiver = subject.teammates.iter().find(|teammate| Some(teammate.name.as_str()) == receiver);
        let standing = standing(form, subject, receiver);
        let suggested = subject.task.map(suggested).unwrap_or_default();
        let mut shown = Fields::default();
        for name in names(form, &standing, typed.unwrap_or(&blank)) {
            let now = standing.get(&name);
            let value = match typed {
                Some(typed) if typed.given("_csrf").is_some() || typed.given(&name).is_some() => {
                    rebased(form, &name, typed, now)
                }
                _ => suggested.given(&name).unwrap_or(now).into(),
            };
            shown.add(name, value);
        }
        Values { standing, shown, receiver, task_version: subject.task.map(|task| task.summary.version.to_string()) }
    }

    pub fn is_changed(&self, name: &str) -> bool {
        self.shown.get(name).trim() != self.standing.get(name).trim()
    }

    pub fn arguments(&self, form: &Form, typed: &Fields) -> Result<Map<String, Value>> {
        let mut arguments = json!({});
        for (name, value) in form.fixed {
            arguments[name] = json!(value);
        }
        for (field, mark) in [("expected_version", "_version"), ("up_to_seq", "_seq")] {
            if form.field(field).is_some() {
                arguments[field] = json!(typed.given(mark));
            }
        }
        for (name, text) in &self.shown.0 {
            let Some(field) = form.field(name) else { continue };
            match name.split_once('.') {
                None if self.is_changed(name) => arguments[name] = value_of(name, &field.shape, text)?,
                // A field that has several inputs is replaced whole.
                Some((outer, inner))
                    if self.shown.0.iter().any(|(name, _)| name.starts_with(outer) && self.is_changed(name)) =>
                {
                    let is_cleared = text.trim().is_empty() && !form.is_list(name);
                    arguments[outer][inner] =
                        if is_cleared { Value::Null } else { value_of(name, &field.shape, text)? };
                }
                _ => {}
            }
        }
        let mut append = |field: &str, item: &str| match &mut arguments[field] {
            Value::Array(items) => items.push(item.into()),
            unset => *unset = json!([item]),
        };
        for (name, text) in self.shown.0.iter().filter(|(name, _)| self.is_changed(name)) {
            let Some(id) = name.strip_prefix(CRITERION) else { continue };
            if self.standing.given(name).is_some() {
                append("drop_acceptance", id);
            }
            if !text.trim().is_empty() {
                append("add_acceptance", text.trim());
            }
        }
        let Value::Object(arguments) = arguments else { unreachable!("it began as a map") };
        // A form that is sent twice finds its own changes standing, at a later version.
        let is_idle = arguments.keys().all(|name| name == "expected_version" || name == "reason");
        if form.edits_terms && is_idle && typed.given("_version") == self.task_version.as_deref() {
            return Err(Refusal::invalid("Nothing differs from how the task stands, so nothing was sent."));
        }
        Ok(arguments)
    }
}

/// The names of the form's inputs. A criterion that was edited is among them even if it has been dropped since.
fn names(form: &Form, standing: &Fields, typed: &Fields) -> Vec<String> {
    let mut names = Vec::new();
    for input in form.all_inputs() {
        match input.control {
            Control::Authority => names.extend(AUTHORITY_LISTS.map(|(name, _)| name.to_owned())),
            Control::CriteriaChanges => {
                let criteria = standing.0.iter().chain(&typed.0).filter(|(name, _)| name.starts_with(CRITERION));
                criteria.for_each(|(name, _)| push_new(&mut names, name));
                names.push(input.path.into());
            }
            _ => names.push(input.path.into()),
        }
    }
    names
}

/// What the person did to the input, done to what stands `now`.
fn rebased(form: &Form, name: &str, typed: &Fields, now: &str) -> String {
    let others = typed.get(&format!("{name}{OTHERS}")).split(',');
    let text = typed.all(name).chain(others).filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n");
    let was = typed.get(&format!("{WAS}{name}"));
    if text.trim() == was.trim() {
        return now.into();
    }
    let takes_commas = form.all_inputs().any(|input| input.path == name && input.control == Control::Names);
    let text = if takes_commas { text.replace([',', '，'], "\n") } else { text };
    if !form.is_list(name) || (was.is_empty() && now.is_empty()) {
        return text;
    }
    let has = |text: &str, item: &str| lines(text).any(|own| own == item);
    let kept = lines(now).filter(|item| has(&text, item) || !has(was, item));
    let added = lines(&text).filter(|item| !has(was, item) && !has(now, item));
    kept.chain(added).collect::<Vec<_>>().join("\n")
}

fn value_of(name: &str, shape: &Shape, text: &str) -> Result<Value> {
    let pair = |line: &str| line.split_once('=').map(|(key, value)| (key.trim().to_owned(), Value::from(value.trim())));
    let unpaired = || Refusal::invalid(format!("Each line of `{name}` must be key=value."));
    Ok(match shape {
        Shape::List(..) if name == "artifacts" => lines(text).map(artifact_from_text).collect(),
        Shape::List(item, _) if matches!(**item, Shape::Text { format: Some(_), .. }) => lines(text).collect(),
        Shape::List(..) => paragraphs(text).into(),
        Shape::Map(..) => lines(text).map(pair).collect::<Option<Map<_, _>>>().ok_or_else(unpaired)?.into(),
        _ => text.trim().into(),
    })
}

/// An item to a line, but a line that is indented further than the first goes on with the one above.
fn paragraphs(text: &str) -> Vec<String> {
    let indent = |line: &str| line.chars().take_while(|c| c.is_whitespace()).count();
    let mut lines = text.lines().filter(|line| !line.trim().is_empty()).peekable();
    let margin = lines.peek().map_or(0, |first| indent(first));
    let mut items: Vec<String> = Vec::new();
    for line in lines {
        match items.last_mut() {
            Some(item) if indent(line) > margin => *item += &format!("\n{}", line.trim()),
            _ => items.push(line.trim().into()),
        }
    }
    items
}

fn standing(form: &Form, subject: Subject, receiver: Option<&Teammate>) -> Fields {
    let mut fields = Fields::default();
    let stated = subject.task.map(|task| task.authority.clone()).unwrap_or_default();
    let default = receiver.and_then(|role| role.default_authority.clone()).unwrap_or_default();
    for ((name, _), list) in AUTHORITY_LISTS.into_iter().zip(lists_of(&stated.as_held_or(true, &default))) {
        fields.add(name, list.join("\n"));
    }
    match subject.task {
        None => {
            let terms = Terms::defaults(&subject.visit.call.caller.role);
            fields.add("verifier", terms.verifier);
            fields.add("priority", terms.priority);
            fields.add("required_evidence", terms.required_evidence.join("\n"));
            fields.add("max_hops", terms.max_hops);
            fields.add("max_bounces", terms.max_bounces);
        }
        Some(task) => {
            fields.add("next_required", task.next_required.as_deref().unwrap_or_default());
            if form.edits_terms {
                add_terms(&mut fields, task);
            }
        }
    }
    fields
}

fn add_terms(fields: &mut Fields, task: &TaskView) {
    let labels: Vec<_> = task.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    fields.add("goal", &task.summary.goal);
    fields.add("verifier", &task.summary.verifier);
    fields.add("priority", task.summary.priority);
    fields.add("required_evidence", task.required_evidence.join("\n"));
    fields.add("required_jobs", task.required_jobs.as_deref().unwrap_or_default().join("\n"));
    fields.add("labels", labels.join("\n"));
    fields.add("depends_on", task.depends_on.join("\n"));
    fields.add("max_hops", task.max_hops);
    fields.add("max_bounces", task.max_bounces);
    fields.add("budget.tokens", task.budget.tokens.map(|tokens| tokens.to_string()).unwrap_or_default());
    fields.add("budget.cost", task.budget.cost.map(|cost| cost.to_string()).unwrap_or_default());
    for criterion in &task.lists.acceptance {
        fields.add(format!("{CRITERION}{}", criterion.id), criterion.statement.as_deref().unwrap_or_default());
    }
}

/// What an input starts with that does not stand, and so is sent even if left alone.
fn suggested(task: &TaskView) -> Fields {
    let mut fields = Fields::default();
    if let Some(result) = &task.result {
        let merges = Evidence { merges: result.merges.clone(), ..Evidence::default() };
        fields.add("tested", merges.as_merged(&result.submission.commits()).join(", "));
    }
    fields
}
