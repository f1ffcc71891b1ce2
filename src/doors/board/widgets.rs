//! Small pieces that the pages share. Maud escapes all text; only [`reference`] makes anything of it.

use crate::domain::Time;
use crate::domain::record::Entry;
use crate::domain::scope::Scope;
use crate::domain::task::State;
use crate::domain::visibility::HIDDEN;
use chrono::TimeDelta;
use maud::{Markup, html};

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Open => "Open",
        State::Offered => "Offered",
        State::Accepted => "Accepted",
        State::InProgress => "In progress",
        State::AwaitingCi => "Awaiting CI",
        State::ReadyForRetest => "Ready for retest",
        State::NeedsInfo => "Needs info",
        State::Blocked => "Blocked",
        State::Closed => "Closed",
        State::Canceled => "Canceled",
    }
}

pub fn state(state: State) -> Markup {
    html! { span.state data-state=(state) { (state_name(state)) } }
}

/// `tone` is `good`, `warn`, `bad` or `plain`.
pub fn tag(tone: &str, text: impl maud::Render) -> Markup {
    html! { span class={ "tag " (tone) } { (text) } }
}

pub fn span(time: TimeDelta) -> String {
    match time.num_seconds().max(0) {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..600 if seconds % 60 != 0 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ ..3570 => format!("{} min", (seconds + 30) / 60),
        seconds @ ..172_800 => format!("{:.1} h", seconds as f64 / 3600.0).replace(".0", ""),
        seconds => format!("{:.1} days", seconds as f64 / 86_400.0).replace(".0", ""),
    }
}

/// How far `moment` is from `now`, with the exact time on hover.
pub fn distance(moment: Time, now: Time) -> Markup {
    html! { time datetime=(moment.to_rfc3339()) title=(moment.format("%Y-%m-%d %H:%M:%S UTC")) { (span((now - moment).abs())) } }
}

pub fn ago(moment: Time, now: Time) -> Markup {
    html! { @if moment > now { "in " (distance(moment, now)) } @else { (distance(moment, now)) " ago" } }
}

pub fn start_of(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// Options for a `select`. A value that the address gives is always among them, so that the control says what is shown.
pub fn options<'a>(choices: impl IntoIterator<Item = (&'a str, &'a str)>, chosen: &'a str) -> Markup {
    let mut choices = Vec::from_iter(choices);
    if choices.iter().all(|(value, _)| *value != chosen) {
        choices.push((chosen, chosen));
    }
    html! { @for (value, text) in choices { option value=(value) selected[value == chosen] { (text) } } }
}

pub fn names(scope: &Scope) -> String {
    scope.names().map(String::as_str).collect::<Vec<_>>().join(", ")
}

pub fn task_path(id: &str) -> String {
    format!("/board/tasks/{id}")
}

pub fn task_link(id: &str) -> Markup {
    html! { @if id == HIDDEN { span.soft { "a task that you may not see" } } @else { a.id href=(task_path(id)) { (id) } } }
}

pub fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs.into_iter().filter(|(_, value)| !value.is_empty()))
        .finish()
}

/// A link if it is an http or https URL, and otherwise only text.
pub fn reference(text: &str) -> Markup {
    let is_one_word = !text.contains(char::is_whitespace);
    match url::Url::parse(text).ok().filter(|url| is_one_word && matches!(url.scheme(), "http" | "https")) {
        Some(url) => html! { a.ref href=(url) rel="noopener noreferrer nofollow" { (text) } },
        None => html! { span.ref { (text) } },
    }
}

/// Someone's words, with their line breaks, in their own writing direction.
pub fn words(text: &str) -> Markup {
    html! { span.words dir="auto" { (text) } }
}

pub fn entry(entry: &Entry) -> Markup {
    html! {
        li data-key=(entry.id) {
            span.id { (entry.id) }
            div {
                @if let Some(statement) = &entry.statement { (words(statement)) }
                @if let Some(kind) = &entry.artifact_type { (tag("plain", kind)) " " }
                @if let Some(at) = &entry.reference { (reference(at)) }
                @if let Some(version) = &entry.version { span.soft { " version " (version) } }
                @if let Some(why) = &entry.why { p.soft { "Why: " (words(why)) } }
                @if let Some(evidence) = &entry.evidence { p.soft { "Evidence: " (reference(evidence)) } }
            }
            span.by { (entry.author) }
        }
    }
}
