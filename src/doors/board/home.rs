//! "Needs you": what waits on this person, each with its cause and the actions that settle it.

use super::forms::{self, Subject};
use super::layout::{self, Live};
use super::widgets::{self, distance, query, start_of, task_path, words};
use super::{Visit, causes, result, task};
use crate::api::views::{InboxItem, Listed, Page, Queue, TaskView, Teammate};
use crate::domain::inbox::{MOST_COUNTED, Part};
use crate::domain::refusal::{Code, Result};
use crate::domain::task::State;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde_json::json;
use strum::VariantArray;

/// Of each part. The tasks after those with cards get a line each.
const CARDS: usize = 12;
const PAGE_SIZE: usize = 100;

fn title(part: Part) -> &'static str {
    match part {
        Part::Escalations => "Escalations",
        Part::Questions => "Questions",
        Part::Retests => "Retests",
        Part::Work => "Offers and your own tasks",
        Part::Flags => "Worth a look",
    }
}

pub async fn page(visit: Visit) -> Result<Response> {
    let role = &visit.call.caller.role;
    let queues: Page<Queue> = visit.read("queues", json!({"role": role})).await?;
    let counts = queues.items.first().map(|queue| queue.counts).unwrap_or_default();
    let is_new = counts.total() == 0 && visit.read::<Page<Listed>>("list", json!({"limit": 1})).await?.items.is_empty();
    let teammates = if is_new || counts.total() > 0 { visit.teammates().await? } else { vec![] };
    let mut sections = Vec::new();
    for part in Part::VARIANTS.iter().filter(|part| counts.of(**part) > 0) {
        sections.push(section(&visit, &teammates, *part, counts.of(*part)).await?);
    }
    let body = html! {
        div.column {
            h1 { "Needs you" }
            @if sections.is_empty() {
                div.empty data-key="empty" {
                    p { "Nothing is waiting on " b { (role) } "." }
                    p.soft { "Escalations, questions, retests and attention flags appear here as they happen." }
                    @if !is_new { a.button href="/board/tasks" { "See all tasks" } }
                }
            }
            @if is_new { (first_steps(&visit, teammates.len() > 1)) }
            @for section in sections { (section) }
        }
    };
    let title = if counts.total() == 0 { "Needs you".into() } else { format!("({}) Needs you", counts.total()) };
    Ok(layout::page(&visit, "/board", &title, Live::OnAnyEvent, body).into_response())
}

/// The heading and the cards are siblings, so that a live update can move a card to another part whole.
async fn section(visit: &Visit, teammates: &[Teammate], part: Part, count: i64) -> Result<Markup> {
    let name: &str = part.into();
    let inbox: Page<InboxItem> =
        visit.read("inbox", json!({"part": part, "limit": PAGE_SIZE, "cursor": visit.fields.given(name)})).await?;
    let (with_cards, rest) = inbox.items.split_at(CARDS.min(inbox.items.len()));
    let mut tasks = Vec::new();
    for InboxItem { summary, .. } in with_cards {
        match task::view(visit, &summary.task_id).await {
            // Its history is damaged, which must not cost the page its other tasks.
            Err(refusal) if refusal.code == Code::Internal => {}
            view => tasks.push(view?),
        }
    }
    let more = inbox.next_cursor.as_ref().filter(|_| inbox.items.len() == PAGE_SIZE && count > PAGE_SIZE as i64);
    Ok(html! {
        h2 data-key={ "part " (name) } { (title(part)) " " span.soft { (count) @if count >= MOST_COUNTED { "+" } } }
        @for task in &tasks { (card(Subject { visit, teammates, task: Some(task), back: "/board" }, task)) }
        @if !rest.is_empty() { p.soft data-key={ "rest " (name) } { "Newer or less urgent:" } }
        @for InboxItem { summary, question, .. } in rest {
            p.card.brief data-key={ "line " (summary.task_id) } {
                a href=(task_path(&summary.task_id)) dir="auto" { (start_of(&summary.goal, 120)) }
                span.soft { " · " (summary.owner) @if let Some(question) = question { " · " (start_of(question, 120)) } }
                @if let Some(code) = summary.attention.first() { " " (widgets::tag("warn", code.title())) }
            }
        }
        @if let Some(cursor) = more {
            p data-key={ "more " (name) } { a.button href={ "/board?" (query([(name, cursor.as_str())])) } { "Less urgent" } }
        }
    })
}

fn card(subject: Subject, task: &TaskView) -> Markup {
    let summary = &task.summary;
    html! {
        article.card data-key=(summary.task_id) data-id=(summary.task_id) {
            h3 { a.clamp href=(task_path(&summary.task_id)) dir="auto" { (summary.goal) } }
            p.meta {
                (widgets::state(summary.state)) span.id { (summary.task_id) } span { "owner " b { (summary.owner) } }
                @if let Some(since) = task.waiting_since { span { "waiting " (distance(since, subject.visit.ledger.now())) } }
            }
            (causes::render(task))
            @if let (State::ReadyForRetest, Some(result)) = (summary.state, &task.result) {
                (result::render(result, None))
                @if let Some(failed) = task.failed_retests.last() { p.cause { span.soft { "An earlier result failed: " } (words(&failed.reason)) } }
            }
            (forms::actions(subject, true, None))
        }
    }
}

pub fn first_steps(visit: &Visit, has_team: bool) -> Markup {
    html! {
        section.card.steps data-key="first steps" {
            h3 { "What to do first" }
            ol {
                @if visit.is_admin() {
                    @if !has_team { li { "Say who hands work to whom: " "run " code { "taskledger init" } " in your project's folder." } }
                    li { "Connect an agent, in its project's folder: " code { "taskledger connect claude-code --role ROLE" } "." }
                    li { "Be told when you are needed: " code { "taskledger subscription create URL --format slack --role admin" } "." }
                }
                li { a href="/board/new" { "Create the first task" } ", and offer it to a role." }
            }
        }
    }
}
