//! "Needs you": what waits on this person, each with its cause and the actions that settle it.

use super::layout::{self, Live};
use super::widgets::{self, distance, flag_name, tag, task_path, words};
use super::{Visit, forms, task};
use crate::api::views::InboxItem;
use crate::api::views::{Page, TaskView};
use crate::domain::names::RoleName;
use crate::domain::refusal::{Code, Result};
use crate::domain::task::State;
use crate::doors::http::prose;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde_json::json;

const SECTIONS: [&str; 5] = ["Escalations", "Questions", "Retests", "Offers and your own tasks", "Worth a look"];
const PAGE_SIZE: usize = 30;

fn section_of(task: &TaskView, role: &RoleName) -> usize {
    match task.summary.state {
        _ if task.summary.escalated => 0,
        _ if task.summary.waiting_on.as_ref() != Some(role) => 4,
        State::NeedsInfo => 1,
        State::ReadyForRetest => 2,
        _ => 3,
    }
}

/// Why the task needs someone.
pub fn causes(task: &TaskView) -> Markup {
    html! {
        @if let Some(escalation) = &task.escalation { p.cause { (tag("bad", "Escalated")) " " span.words { (prose(&escalation.reason)) } } }
        @if let Some(pause) = &task.pause {
            p.cause {
                (tag("warn", html! { (pause.by) @if pause.state == State::NeedsInfo { " asks" } @else { " is blocked" } })) " " (words(&pause.text))
                @if let Some(wanted) = &pause.authority { " Requested: " b { (super::timeline::names(wanted)) } }
                @if let Some(other) = &pause.on_task { " Until " (widgets::task_link(other)) " ends." }
            }
        }
        @for flag in &task.flags { p.cause { (tag("warn", flag_name(flag.code))) " " (prose(&flag.detail)) } }
    }
}

pub async fn page(visit: Visit) -> Result<Response> {
    let Visit { ledger, call, fields, .. } = &visit;
    let inbox: Page<InboxItem> =
        visit.read("inbox", json!({"limit": PAGE_SIZE, "cursor": fields.all("cursor").next()})).await?;
    let mut tasks = Vec::new();
    for InboxItem { summary, .. } in &inbox.items {
        match task::view(&visit, &summary.task_id).await {
            // Its history is damaged, which must not cost the page its other tasks.
            Err(refusal) if refusal.code == Code::Internal => {}
            view => tasks.push(view?),
        }
    }
    let roles = visit.roles().await?;
    let now = ledger.now();
    let role = &call.caller.role;
    let more = inbox.next_cursor.filter(|_| inbox.items.len() == PAGE_SIZE);
    let body = html! {
        div.column {
            h1 { "Needs you" }
            @if tasks.is_empty() {
                div.empty {
                    p { "Nothing is waiting on " b { (role) } "." }
                    p.soft { "Escalations, questions, retests and attention flags appear here as they happen." }
                    a.button href="/board/tasks" { "See all tasks" }
                }
            }
            @for (number, title) in SECTIONS.into_iter().enumerate() {
                @let own: Vec<_> = tasks.iter().filter(|task| section_of(task, role) == number).collect();
                @if !own.is_empty() { h2 { (title) " " span.soft { (own.len()) } } }
                @for task in own {
                    @let summary = &task.summary;
                    article.card data-id=(summary.task_id) {
                        h3 { a.clamp href=(task_path(&summary.task_id)) dir="auto" { (summary.goal) } }
                        p.meta {
                            (widgets::state(summary.state)) span.id { (summary.task_id) } span { "owner " b { (summary.owner) } }
                            @if let Some(since) = task.waiting_since { span { "waiting " (distance(since, now)) } }
                        }
                        (causes(task))
                        @if let (State::ReadyForRetest, Some(result)) = (summary.state, &task.result) { (task::result(result)) }
                        (forms::actions(&visit, &roles, task, "/board", None))
                    }
                }
            }
            @if let Some(cursor) = more { p { a.button href={ "/board?cursor=" (cursor) } { "Less urgent" } } }
        }
    };
    let title = if tasks.is_empty() { "Needs you".into() } else { format!("({}) Needs you", tasks.len()) };
    Ok(layout::page(&visit, "/board", &title, Live::OnAnyEvent, body).into_response())
}
