//! Tasks by state. The filters are the URL's query, so a view can be shared.

use super::layout::{self, Live};
use super::widgets::{self, distance, options, query, start_of, state_name, tag, task_path};
use super::{Visit, home};
use crate::api::views::{Listed, Page};
use crate::domain::Time;
use crate::domain::refusal::Result;
use crate::domain::task::State;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde_json::json;
use std::cmp::Reverse;
use std::collections::HashSet;

/// What is stuck first, then the flow of work, then the ends.
const ORDER: [State; 10] = {
    use State::*;
    [Blocked, NeedsInfo, ReadyForRetest, AwaitingCi, InProgress, Accepted, Offered, Open, Closed, Canceled]
};
const FILTERS: [&str; 3] = ["q", "owner", "label"];

pub async fn page(visit: Visit) -> Result<Response> {
    let Visit { ledger, fields, .. } = &visit;
    let filter = |state: Option<&str>, limit: u32| {
        let label = Vec::from_iter(fields.given("label"));
        json!({"state": Vec::from_iter(state), "q": fields.given("q"), "owner": fields.given("owner"), "label": label, "cursor": fields.given("cursor"), "limit": limit})
    };
    let list = async |filter| visit.read::<Page<Listed>>("list", filter).await;
    let link = |state: &str, cursor: &str| {
        format!(
            "/board/tasks?{}",
            query(
                FILTERS.map(|name| (name, fields.get(name))).into_iter().chain([("state", state), ("cursor", cursor)])
            )
        )
    };
    // With no filter, the newest of each state. Otherwise one page of matches. Both get those that have just changed.
    let mut tasks = Vec::new();
    let mut cut_short = Vec::new();
    let mut older = None;
    if fields.given("q").or(fields.given("cursor")).is_none() {
        let mut last_changed = filter(fields.given("state"), 40);
        last_changed["order"] = "changed".into();
        tasks = list(last_changed).await?.items;
    }
    let is_filtered = FILTERS.into_iter().chain(["state"]).any(|name| fields.given(name).is_some());
    if is_filtered {
        let page = list(filter(fields.given("state"), 100)).await?;
        tasks.extend(page.items);
        older = page.next_cursor;
    } else {
        for state in ORDER {
            let page = list(filter(Some(state.into()), if state.is_final() { 5 } else { 15 })).await?;
            tasks.extend(page.items);
            cut_short.extend(page.next_cursor.map(|_| state));
        }
    }
    tasks.sort_by_key(|task| (Reverse(task.updated_at), task.summary.task_id.clone()));
    let mut seen = HashSet::new();
    tasks.retain(|task| seen.insert(task.summary.task_id.clone()));
    let teammates = visit.teammates().await?;
    let chosen_state = fields.get("state").trim().to_uppercase();
    let now = ledger.now();
    let body = html! {
        h1 { "Tasks" }
        form.filters role="search" action="/board/tasks" autocomplete="off" {
            input type="search" name="q" value=(fields.get("q")) placeholder="Search goals and records" aria-label="Search" aria-keyshortcuts="/";
            select name="state" aria-label="State" {
                (options([("", "Any state")].into_iter().chain(ORDER.map(|state| (state.into(), state_name(state)))), &chosen_state))
            }
            select name="owner" aria-label="Owner" {
                @let roles = teammates.iter().map(|role| (role.name.as_str(), role.name.as_str()));
                (options([("", "Any owner")].into_iter().chain(roles), fields.get("owner").trim()))
            }
            input name="label" value=(fields.get("label")) placeholder="label=value" aria-label="Label" pattern=".+[=:].*";
            button { "Filter" }
        }
        @if tasks.is_empty() && is_filtered {
            div.empty { p { "No task matches." } a.button href="/board/tasks" { "Clear the filters" } }
        } @else if tasks.is_empty() {
            div.empty { p { "No tasks yet." } }
            (home::first_steps(&visit, teammates.len() > 1))
        }
        @for state in ORDER {
            @let own: Vec<_> = tasks.iter().filter(|task| task.summary.state == state).collect();
            @let has_more = cut_short.contains(&state);
            @if !own.is_empty() {
                section.group data-key=(state) {
                    h2 { (widgets::state(state)) " " span.soft { (own.len()) @if has_more || older.is_some() { "+" } } @if has_more { a href=(link(state.into(), "")) { "Show all" } } }
                    ul.rows { @for task in own { (row(task, now)) } }
                }
            }
        }
        @if let Some(cursor) = &older { p { a.button href=(link(fields.get("state"), cursor)) { "Older" } } }
    };
    Ok(layout::page(&visit, "/board/tasks", "Tasks", Live::OnAnyEvent, body).into_response())
}

fn row(Listed { summary: task, since, unreviewed, has_dead_delivery, .. }: &Listed, now: Time) -> Markup {
    html! {
        li data-key=(task.task_id) {
            span.priority data-priority=(task.priority) title="Priority" { "P" (task.priority) }
            span.what {
                a href=(task_path(&task.task_id)) dir="auto" { (start_of(&task.goal, 300)) }
                @if task.escalated { (tag("bad", "Escalated")) }
                @for code in task.attention.iter().take(2) { (tag("warn", code.title())) }
                @if *has_dead_delivery { (tag("bad", "Notification not delivered")) }
                @if *unreviewed { (tag("plain", "Unreviewed")) }
            }
            span.id title=(task.task_id) { (task.task_id) }
            span.owner title="Owner" { (task.owner) }
            span.awaited { @if let Some(role) = &task.waiting_on { span.soft { "waits on " } (role) } }
            span.soft.age { (distance(*since, now)) @if task.state.is_final() { " ago" } }
        }
    }
}
