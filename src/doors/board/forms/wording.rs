//! The ledger's messages name fields and commands as the API does. Here they get the names that a person sees.

use super::Form;
use super::table::{CREATE, ON_TASKS};
use super::values::AUTHORITY_LISTS;
use maud::{Markup, html};

/// Of a field of any form.
pub fn label_of(path: &str) -> Option<&'static str> {
    [&CREATE].into_iter().chain(ON_TASKS).find_map(|form| label_in(form, path))
}

fn label_in(form: &Form, path: &str) -> Option<&'static str> {
    let own = form.all_inputs().map(|input| (input.path, input.label));
    // A message may name a part of a field, such as one label.
    let is_it = |own: &str| path.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let inner = AUTHORITY_LISTS.into_iter().filter(|_| form.field("authority").is_some());
    inner.chain(own).find(|(own, _)| is_it(own)).map(|(_, label)| label)
}

fn renamed(name: &str, form: Option<&Form>) -> Option<String> {
    // As in `acceptance[2]`, or `await_ci: true`.
    let (path, rest) = name.split_at(name.find(['[', ':']).unwrap_or(name.len()));
    let is_unmistakable = path.contains('_') || matches!(path, "authority" | "acceptance");
    let command = || ON_TASKS.iter().find(|form| form.operation == name).map(|form| form.title);
    let own = form.and_then(|form| label_in(form, path));
    let label = own.or_else(|| label_of(path).filter(|_| is_unmistakable)).or_else(command)?;
    let index = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')?.0.parse::<usize>().ok());
    Some(index.map_or(format!("“{label}”"), |index| format!("Line {} of “{label}”", index + 1)))
}

/// One of the ledger's messages, for someone who has sent `form`, or none.
pub fn plain(message: &str, form: Option<&Form>) -> Markup {
    html! {
        @for (at, piece) in message.split('`').enumerate() {
            @if at % 2 == 0 { (piece.replace("the body", "the form").replace("the query", "the address")) }
            @else if let Some(label) = renamed(piece, form) { (label) }
            @else { code { (piece) } }
        }
    }
}
