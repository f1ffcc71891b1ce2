//! The team: who hands to whom, what waits on each role, and for the admin the tokens and subscriptions.

use super::layout::{self, Live};
use super::widgets::{ago, query, start_of, tag, task_path};
use super::{Visit, graph, home, notifications};
use crate::api::views::{Delivery, ListedToken, Page, Queue, Subscription};
use crate::domain::Time;
use crate::domain::inbox::{MOST_COUNTED, Part};
use crate::domain::refusal::Result;
use crate::domain::team::RoleKind;
use axum::response::{IntoResponse, Response};
use chrono::TimeDelta;
use maud::{Markup, html};
use serde_json::json;
use strum::VariantArray;

const PATH: &str = "/board/team";

pub async fn page(visit: Visit) -> Result<Response> {
    let Page { items: mut queues, next_cursor } =
        visit.read::<Page<Queue>>("queues", json!({"limit": 100, "cursor": visit.fields.given("roles")})).await?;
    queues.sort_by(|one, other| one.project.cmp(&other.project));
    let projects: Vec<_> = queues.chunk_by(|one, other| one.project == other.project).collect();
    let dead: Page<Delivery> = visit.read("delivery list-all", json!({"limit": 20})).await?;
    let administration = if visit.is_admin() {
        administration(&visit).await?
    } else {
        html! {}
    };
    let now = visit.ledger.now();
    let body = html! {
        h1 { "Team" }
        @if queues.len() == 1 && visit.is_admin() { (home::first_steps(&visit, false)) }
        @for roles in &projects {
            section data-key=(roles[0].project) {
                @if projects.len() > 1 { h2 { "Project " (roles[0].project) } }
                (graph::render(roles))
                div.charts { @for queue in *roles { (role(queue, now)) } }
            }
        }
        (more("roles", next_cursor))
        (administration)
        @if !dead.items.is_empty() {
            section data-key="dead" {
                h2 { "Notifications that were given up on" }
                @if dead.next_cursor.is_some() { p.soft { "The latest. " code { "taskledger delivery list" } " has them all." } }
                (notifications::deliveries(&visit, &dead.items, PATH))
            }
        }
    };
    Ok(layout::page(&visit, PATH, "Team", Live::OnAnyEvent, body).into_response())
}

fn more(list: &str, cursor: Option<String>) -> Markup {
    html! { @if let Some(cursor) = cursor { p { a.button href={ (PATH) "?" (query([(list, &*cursor)])) } { "More " (list) } } } }
}

fn role(queue: &Queue, now: Time) -> Markup {
    let Queue { role, counts, .. } = queue;
    html! {
        article.card id={ "role-" (role) } data-key=(role) {
            h3 { (role) @if queue.kind == RoleKind::Human { " " (tag("plain", "Human")) } }
            p.meta {
                @if let Some(at) = queue.last_seen { span { "seen " (ago(at, now)) } }
                @else if queue.kind == RoleKind::Agent { span { "never seen" } }
                a href={ "/board/tasks?" (query([("owner", role.as_str())])) } { "Tasks that it owns" }
            }
            dl {
                @if counts.total() == 0 { dt { "Queue" } dd { "Empty" } }
                @for part in Part::VARIANTS.iter().filter(|part| counts.of(**part) > 0) { dt { (part_name(*part)) } dd { (counts.of(*part)) @if counts.of(*part) >= MOST_COUNTED { "+" } } }
                @if !queue.can_handoff_to.is_empty() { dt { "Hands to" } dd { (queue.can_handoff_to.join(", ").replace('*', "anyone")) } }
                @if let Some(target) = &queue.on_stall { dt { "If silent" } dd { (target) } }
                @if let Some(target) = &queue.on_breach { dt { "If late" } dd { (target) } }
                @if queue.escalate_to != *role { dt { "Escalates to" } dd { (queue.escalate_to) } }
            }
            @for (task, holder) in queue.at_work.iter().filter_map(|task| Some((task, task.holder.as_ref()?))) {
                p.cause {
                    @if let Some(instance) = &holder.instance { code { (start_of(instance, 24)) } " is at work on " } @else { "At work on " }
                    a href=(task_path(&task.task_id)) dir="auto" { (start_of(&task.goal, 60)) }
                    span.soft { ", seen " (ago(holder.last_seen, now)) }
                }
            }
        }
    }
}

fn part_name(part: Part) -> &'static str {
    match part {
        Part::Escalations => "Blocked",
        Part::Questions => "Questions",
        Part::Retests => "Retests",
        Part::Work => "Work",
        Part::Flags => "Flags",
    }
}

async fn administration(visit: &Visit) -> Result<Markup> {
    let paging = |list| json!({"limit": 100, "cursor": visit.fields.given(list)});
    let subscriptions: Page<Subscription> = visit.read("subscription list", paging("subscriptions")).await?;
    let tokens: Page<ListedToken> = visit.read("token list", paging("tokens")).await?;
    let now = visit.ledger.now();
    Ok(html! {
        section #subscriptions data-key="subscriptions" {
            h2 { "Subscriptions" }
            @if subscriptions.items.is_empty() {
                p.soft { "None, so nobody hears of an escalation unless the board is open. To be told in a chat, run "
                    code { "taskledger subscription create URL --format slack --role admin" } "." }
            }
            @for subscription in &subscriptions.items { (notifications::subscription(visit, subscription)) }
            (more("subscriptions", subscriptions.next_cursor))
        }
        section data-key="tokens" {
            h2 { "Tokens" }
            @if tokens.items.is_empty() { p.soft { "None yet. " code { "taskledger token create ROLE" } " makes one." } }
            ul.tokens { @for listed in &tokens.items { (token(listed, now)) } }
            (more("tokens", tokens.next_cursor))
        }
    })
}

fn token(ListedToken { details: token, last_seen }: &ListedToken, now: Time) -> Markup {
    html! {
        li data-key=(token.id) {
            b { (token.role) } span.id { (token.id) }
            @if let Some(label) = &token.label { span dir="auto" { (label) } }
            @if let Some(user) = &token.user { span dir="auto" { "for " (user) } }
            span.soft { @if let Some(at) = last_seen { "used " (ago(*at, now)) } @else { "never used" } }
            @match token.expires_at {
                Some(end) if end <= now => (tag("bad", html! { "Expired " (ago(end, now)) })),
                Some(end) => (tag(if end - now < TimeDelta::days(7) { "warn" } else { "plain" }, html! { "Expires " (ago(end, now)) })),
                None => {}
            }
        }
    }
}
