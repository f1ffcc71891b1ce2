//! Tasks by state. The filters are the URL's query, so a view can be shared.

use super::Visit;
use super::layout::{self, Live};
use super::widgets::{self, distance, flag_name, query, state_name, tag, task_path};
use crate::api::views::{Listed, Page};
use crate::domain::Time;
use crate::domain::refusal::Result;
use crate::domain::task::State;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde_json::json;

/// What is stuck first, then the flow of work, then the ends.
const ORDER: [State; 10] = {
    use State::*;
    [Blocked, NeedsInfo, ReadyForRetest, AwaitingCi, InProgress, Accepted, Offered, Open, Closed, Canceled]
};
const FILTERS: [&str; 3] = ["q", "owner", "label"];

pub async fn page(visit: Visit) -> Result<Response> {
    let Visit { ledger, fields, .. } = &visit;
    let given = |name| Some(fields.get(name).trim()).filter(|value| !value.is_empty());
    let list = async |states: Vec<&str>, limit: u32| {
        let filter = json!({"state": states, "q": given("q"), "owner": given("owner"), "label": Vec::from_iter(given("label")), "cursor": given("cursor"), "limit": limit});
        visit.read::<Page<Listed>>("list", filter).await
    };
    let link = |state: &str, cursor: &str| {
        format!(
            "/board/tasks?{}",
            query(
                FILTERS.map(|name| (name, fields.get(name))).into_iter().chain([("state", state), ("cursor", cursor)])
            )
        )
    };
    // With no filter, the newest of each state. Otherwise one page of matches, sorted into states.
    let mut groups = Vec::new();
    let mut older = None;
    if FILTERS.into_iter().chain(["state"]).all(|name| given(name).is_none()) {
        for state in ORDER {
            let page = list(vec![state.into()], if state.is_final() { 5 } else { 15 }).await?;
            groups.push((state, page.items, page.next_cursor.is_some()));
        }
    } else {
        let page = list(given("state").into_iter().collect(), 100).await?;
        groups.extend(ORDER.map(|state| {
            (state, page.items.iter().filter(|task| task.summary.state == state).cloned().collect(), false)
        }));
        older = page.next_cursor;
    }
    groups.retain(|(_, tasks, _)| !tasks.is_empty());
    let roles = visit.roles().await?;
    let now = ledger.now();
    let body = html! {
        h1 { "Tasks" }
        form.filters role="search" action="/board/tasks" {
            input type="search" name="q" value=(fields.get("q")) placeholder="Search goals and records" aria-label="Search" aria-keyshortcuts="/";
            select name="state" aria-label="State" {
                option value="" { "Any state" }
                @for state in ORDER { option value=(state) selected[fields.get("state").eq_ignore_ascii_case(state.into())] { (state_name(state)) } }
            }
            select name="owner" aria-label="Owner" {
                option value="" { "Any owner" }
                @for role in &roles { option selected[*role == fields.get("owner")] { (role) } }
            }
            input name="label" value=(fields.get("label")) placeholder="label=value" aria-label="Label" pattern=".+[=:].*";
            button { "Filter" }
        }
        @if groups.is_empty() {
            div.empty {
                @if fields.0.iter().all(|(_, value)| value.is_empty()) { p { "No tasks yet." } a.button href="/board/new" { "Create the first" } }
                @else { p { "No task matches." } a.button href="/board/tasks" { "Clear the filters" } }
            }
        }
        @for (state, tasks, has_more) in &groups {
            section.group {
                h2 { (widgets::state(*state)) " " span.soft { (tasks.len()) @if *has_more || older.is_some() { "+" } } @if *has_more { a href=(link(state.into(), "")) { "Show all" } } }
                ul.rows { @for task in tasks { (row(task, now)) } }
            }
        }
        @if let Some(cursor) = &older { p { a.button href=(link(fields.get("state"), cursor)) { "Older" } } }
    };
    Ok(layout::page(&visit, "/board/tasks", "Tasks", Live::OnAnyEvent, body).into_response())
}

fn row(Listed { summary: task, since, unreviewed, .. }: &Listed, now: Time) -> Markup {
    html! {
        li {
            span.priority data-priority=(task.priority) title="Priority" { "P" (task.priority) }
            span.what {
                a href=(task_path(&task.task_id)) dir="auto" { (task.goal.chars().take(300).collect::<String>()) }
                @if task.escalated { (tag("bad", "Escalated")) }
                @for code in task.attention.iter().take(2) { (tag("warn", flag_name(*code))) }
                @if *unreviewed { (tag("plain", "Unreviewed")) }
            }
            span.id title=(task.task_id) { (task.task_id) }
            span.owner title="Owner" { (task.owner) }
            span.awaited { @if let Some(role) = &task.waiting_on { span.soft { "waits on " } (role) } }
            span.soft.age { (distance(*since, now)) @if task.state.is_final() { " ago" } }
        }
    }
}
