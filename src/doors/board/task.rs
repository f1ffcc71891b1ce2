//! A task's page.

use super::forms::{self, Opened, Subject};
use super::history::{EVENTS_SHOWN, History};
use super::layout::{self, Live};
use super::widgets::{self, ago, distance, entry, query, tag, task_link, task_path, words};
use super::{Visit, attachments, causes, notifications, result, timeline};
use crate::api::views::{Delivery, Page, TaskView};
use crate::domain::Time;
use crate::domain::evidence::Evidence;
use crate::domain::record::Entry;
use crate::domain::refusal::Result;
use crate::domain::stats::amount;
use crate::domain::task::State;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde_json::json;

const ENTRIES_SHOWN: usize = 200;

pub async fn view(visit: &Visit, task_id: &str) -> Result<TaskView> {
    visit.read("show", json!({"task_id": task_id})).await
}

pub async fn page(visit: Visit) -> Result<Response> {
    Ok(render(&visit, None).await?.into_response())
}

pub async fn render(visit: &Visit, opened: Option<&Opened<'_>>) -> Result<Markup> {
    let task = view(visit, visit.segment("task_id")).await?;
    let summary = &task.summary;
    let id = summary.task_id.as_str();
    let until = visit.fields.get("until").parse().unwrap_or(summary.seq).min(summary.seq);
    let skipped = until.saturating_sub(EVENTS_SHOWN);
    let history = History::read(visit, skipped).await?;
    let path = task_path(id);
    let deliveries: Page<Delivery> = visit.read("delivery list", json!({"task_id": id, "limit": 200})).await?;
    let dead: Page<Delivery> =
        visit.read("delivery list", json!({"task_id": id, "status": "dead", "limit": 5})).await?;
    let evidence: Evidence = visit.read("evidence", json!({"task_id": id})).await?;
    let evidence = evidence.of(&Vec::from_iter(history.commits.iter().cloned()));
    let subject =
        Subject { visit, teammates: &visit.teammates().await?, task: Some(&task), back: visit.back().unwrap_or(&path) };
    let now = visit.ledger.now();
    let lists = &task.lists;
    let files = attachments::section(visit, id, &lists.artifacts).await;
    let body = html! {
        header.title {
            p.meta {
                (widgets::state(summary.state)) span.id { (id) } span { "owner " b { (summary.owner) } }
                @if let Some(role) = summary.waiting_on.as_ref().filter(|role| **role != summary.owner) { span { "waits on " b { (role) } } }
                span { "version " (summary.version) }
                @if task.unreviewed { (tag("warn", "Unreviewed")) }
                @if task.erased { (tag("plain", "Erased")) }
                @if let Some(latest) = task.followed_by.last() { span { "followed by " (task_link(latest)) } }
            }
            h1.words dir="auto" { (summary.goal) }
            (causes::render(&task))
            @if !dead.items.is_empty() { div.alert data-key="dead" { (notifications::deliveries(visit, &dead.items, &path)) } }
            (forms::actions(subject, false, opened))
        }
        div.split {
            div {
                section data-key="chain" { h2 { "Chain" } (history.chain.render(now)) }
                @if let Some(goal) = &task.hop_goal { section { h2 { "Goal of this hop" } p { (words(goal)) } } }
                @if let Some(next) = task.next_required.as_ref().filter(|_| !summary.state.is_final()) { section { h2 { "Required next" } p { (words(next)) } } }
                (entries("Acceptance criteria", &lists.acceptance))
                @if let Some(latest) = &task.result { section data-key="result" { h2 { "Result" } (result::render(latest, history.verdict.as_ref())) } }
                (entries("Facts", &lists.known_facts))
                div.unverified { (entries("Hypotheses, not verified", &lists.hypotheses)) }
                (entries("Decisions", &lists.decisions))
                (entries("Rejected paths", &lists.rejected_paths))
                (entries("Open questions", &lists.open_questions))
                (entries("Artifacts", &lists.artifacts))
                (files)
            }
            aside {
                (properties(&task, &history, now))
                (authority(&task))
                @if !task.actions.is_empty() {
                    section { h2 { "Outside actions" } @for action in &task.actions { p { (tag("plain", action.outcome.to_string())) " " (words(&action.description)) } } }
                }
                @if !deliveries.items.is_empty() {
                    section data-key="notifications" { h2 { "Notifications" } (notifications::deliveries(visit, &deliveries.items, &path)) }
                }
            }
            section {
                h2 { "Timeline" }
                @if skipped > 0 { p { a href={ (path) "?until=" (skipped) } { (skipped) " earlier events" } } }
                (timeline::render(&history.shown, &evidence, now))
                @if until < summary.seq { p { a href={ (path) "?until=" (until + EVENTS_SHOWN) } { (summary.seq - until) " later events" } } }
            }
        }
    };
    Ok(layout::page(visit, "/board/tasks", id, Live::OnEventsOf(id), body))
}

fn entries(title: &str, entries: &[Entry]) -> Markup {
    let left_out = entries.len().saturating_sub(ENTRIES_SHOWN);
    html! {
        @if !entries.is_empty() {
            section data-key=(title) {
                h2 { (title) }
                @if left_out > 0 { p.soft { "The newest " (ENTRIES_SHOWN) ". " code { "taskledger show" } " has the " (left_out) " before them." } }
                ul.entries { @for item in &entries[left_out..] { (entry(item)) } }
            }
        }
    }
}

/// `counted` is what a guard has counted of `all`.
fn against_limit(all: u32, counted: u32, limit: u32) -> Markup {
    html! { (all) span.soft { @if all == counted { " of " (limit) } @else { " in all; " (counted) " towards the limit of " (limit) } } }
}

fn properties(task: &TaskView, history: &History, now: Time) -> Markup {
    let summary = &task.summary;
    let links = [
        ("Parent", task.parent.as_slice()),
        ("Children", &task.children),
        ("Depends on", &task.depends_on),
        ("Follows", task.follows.as_slice()),
        ("Followed by", &task.followed_by),
    ];
    html! {
        section {
            h2 { "Details" }
            dl {
                dt { "Owner" } dd { (summary.owner) }
                @if let Some(holder) = &summary.holder { dt { "Holder" } dd { (holder.instance.as_deref().unwrap_or(&summary.owner)) span.soft { ", seen " (distance(holder.last_seen, now)) " ago" } } }
                @if let Some((role, since)) = summary.waiting_on.as_ref().zip(task.waiting_since) { dt { "Waits on" } dd { (role) span.soft { ", for " (distance(since, now)) } } }
                @if let Some(due) = summary.due_at { dt { "Due" } dd { (ago(due, now)) } }
                dt { "Creator" } dd { (task.creator) }
                dt { "Verifier" } dd { (summary.verifier) }
                dt { "Priority" } dd { (summary.priority) }
                dt { "Handoffs" } dd { (against_limit(history.handoffs, summary.hops, task.max_hops)) }
                dt { "Bounces" } dd { (against_limit(history.bounces, task.bounces, task.max_bounces)) }
                @if task.usage != Default::default() { dt { "Spent" } dd { (task.usage.tokens) " tokens, cost " (amount(task.usage.cost)) } }
                @if let Some(tokens) = task.budget.tokens { dt { "Most tokens" } dd { (tokens) } }
                @if let Some(cost) = task.budget.cost { dt { "Most cost" } dd { (cost) } }
                dt { "Evidence" } dd { @if task.required_evidence.is_empty() { "None needed" } (task.required_evidence.join(", ")) }
                @if let Some(mood) = task.sentiment { dt { "Customer" } dd { (mood) } }
                @if !task.labels.is_empty() {
                    dt { "Labels" }
                    dd { @for label in task.labels.iter().map(|(key, value)| format!("{key}={value}")) { a.tag.plain href={ "/board/tasks?" (query([("label", label.as_str())])) } { (label) } " " } }
                }
                @for (title, ids) in links { @if !ids.is_empty() { dt { (title) } dd { @for id in ids { div { (task_link(id)) } } } } }
            }
        }
    }
}

fn authority(task: &TaskView) -> Markup {
    let scope = task.holder_scope.as_ref();
    let offered = (task.summary.state == State::Offered).then_some(&task.authority);
    let lists = ["Repositories", "Tools", "Resources"]
        .into_iter()
        .zip(scope.or(offered).into_iter().flat_map(|scope| scope.allowances()))
        .filter_map(|(title, names)| Some((title, names.as_ref()?)));
    let denials = &scope.unwrap_or(&task.authority).denied_actions;
    html! {
        section {
            h2 { "Authority now" }
            p.soft {
                @match (scope, task.summary.state) {
                    (Some(scope), _) if scope.allowed_tools.as_ref().is_none_or(Vec::is_empty) => { "The holder may use no tool." }
                    (Some(_), _) => { "The holder's, within its role and user." }
                    (None, State::ReadyForRetest) => { "Only the verifier's retest scope." }
                    (None, State::Offered) => { "Nobody has any. This is offered:" }
                    (None, _) => { "Nobody has any." }
                }
            }
            dl {
                @for (title, names) in lists.chain([("Never", denials)]).filter(|(_, names)| !names.is_empty()) { dt { (title) } dd { @for name in names { code { (name) } " " } } }
                @for lock in &task.locks { dt { "Lock" } dd { code { (lock.resource) } span.soft { " fence " (lock.fence) } } }
            }
        }
    }
}
