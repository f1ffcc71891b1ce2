//! A task's page.

use super::forms::{self, Returned};
use super::layout::{self, Live};
use super::widgets::{self, distance, entry, query, reference, tag, task_link, task_path, words};
use super::{Visit, attachments, home, lanes, timeline};
use crate::api::views::JobView;
use crate::api::views::{Delivery, Page, ResultView, TaskView};
use crate::domain::Time;
use crate::domain::event::Event;
use crate::domain::evidence::{Evidence, JobStatus, Proof, Verdict};
use crate::domain::record::Entry;
use crate::domain::refusal::Result;
use crate::domain::task::State;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde_json::json;

const EVENTS_SHOWN: u32 = 200;
const ENTRIES_SHOWN: usize = 200;

pub async fn view(visit: &Visit, task_id: &str) -> Result<TaskView> {
    visit.read("show", json!({"task_id": task_id})).await
}

pub async fn events_after(visit: &Visit, seq: u32) -> Result<Vec<Event>> {
    let query = json!({"task_id": visit.segment("task_id"), "after_seq": seq, "limit": EVENTS_SHOWN});
    Ok(visit.read::<Page<Event>>("log", query).await?.items)
}

pub async fn page(visit: Visit) -> Result<Response> {
    Ok(render(&visit, None).await?.into_response())
}

pub async fn render(visit: &Visit, returned: Option<&Returned<'_>>) -> Result<Markup> {
    let id = visit.segment("task_id");
    let task = view(visit, id).await?;
    let skipped = visit
        .fields
        .get("until")
        .parse()
        .unwrap_or(task.summary.seq)
        .min(task.summary.seq)
        .saturating_sub(EVENTS_SHOWN);
    let events = events_after(visit, skipped).await?;
    let path = task_path(id);
    let deliveries: Page<Delivery> = visit.read("delivery list", json!({"task_id": id, "limit": 500})).await?;
    let evidence: Evidence = visit.read("evidence", json!({"task_id": id})).await?;
    let evidence = evidence.of(&events.iter().flat_map(Event::commits).collect::<Vec<_>>());
    let roles = visit.roles().await?;
    let now = visit.ledger.now();
    let summary = &task.summary;
    let lists = &task.lists;
    let files = attachments::section(visit, id, &lists.artifacts).await;
    let body = html! {
        header.title {
            p.meta { (widgets::state(summary.state)) span.id { (id) } span { "version " (summary.version) } @if task.unreviewed { (tag("warn", "Unreviewed")) } }
            h1.words dir="auto" { (summary.goal) }
            (home::causes(&task))
            (forms::actions(visit, &roles, &task, &path, returned))
        }
        div.split {
            div {
                section { h2 { "Chain" } (lanes::render(&events, now)) }
                @if let Some(goal) = &task.hop_goal { section { h2 { "Goal of this hop" } p { (words(goal)) } } }
                @if let Some(next) = task.next_required.as_ref().filter(|_| !summary.state.is_final()) { section { h2 { "Required next" } p { (words(next)) } } }
                (entries("Acceptance criteria", &lists.acceptance))
                @if let Some(latest) = &task.result { section { h2 { "Result" } (result(latest)) } }
                (entries("Facts", &lists.known_facts))
                div.unverified { (entries("Hypotheses, not verified", &lists.hypotheses)) }
                (entries("Decisions", &lists.decisions))
                (entries("Rejected paths", &lists.rejected_paths))
                (entries("Open questions", &lists.open_questions))
                (entries("Artifacts", &lists.artifacts))
                (files)
                section {
                    h2 { "Timeline" }
                    @if skipped > 0 { p { a href={ (path) "?until=" (skipped) } { (skipped) " earlier events" } } }
                    (timeline::render(&events, &evidence, now))
                }
            }
            aside {
                (properties(&task, now))
                (authority(&task))
                @if !task.actions.is_empty() {
                    section { h2 { "Outside actions" } @for action in &task.actions { p { (tag("plain", action.outcome.to_string())) " " (words(&action.description)) } } }
                }
                @if !deliveries.items.is_empty() { (notifications(visit, &deliveries.items, &path)) }
            }
        }
    };
    Ok(layout::page(visit, "/board/tasks", id, Live::OnEventsOf(id), body))
}

fn entries(title: &str, entries: &[Entry]) -> Markup {
    let left_out = entries.len().saturating_sub(ENTRIES_SHOWN);
    html! {
        @if !entries.is_empty() {
            section {
                h2 { (title) }
                @if left_out > 0 { p.soft { "The newest " (ENTRIES_SHOWN) ". " code { "taskledger show" } " has the " (left_out) " before them." } }
                ul.entries { @for item in &entries[left_out..] { (entry(item)) } }
            }
        }
    }
}

pub fn verdict(verdict: Verdict) -> Markup {
    match verdict {
        Verdict::Pass => tag("good", "Passed"),
        Verdict::Fail => tag("bad", "Failed"),
        Verdict::NoEvidence => tag("warn", "No evidence"),
        Verdict::Running => tag("plain", "Running"),
        Verdict::Lost => tag("warn", "Lost"),
    }
}

pub fn result(result: &ResultView) -> Markup {
    let proof = result.evidence.map(|proof| match proof {
        Proof::Verified => tag("good", "Verified by CI"),
        Proof::Failing => tag("bad", "Failing in CI"),
        Proof::Incomplete => tag("warn", "Partly verified"),
        Proof::Claimed => tag("warn", "Claimed, not verified"),
    });
    html! {
        div.result {
            p { b { (result.submission.submitted_by) } " submitted " (proof.unwrap_or_default()) }
            @if let Some(summary) = &result.submission.summary { p { (words(summary)) } }
            dl {
                @for artifact in &result.submission.artifacts { dt { (artifact.kind.as_deref().unwrap_or("artifact")) } dd { (reference(&artifact.reference)) } }
                @if let Some(tests) = &result.tests { dt { "tests" } dd { (words(tests)) } }
                @for merge in &result.merges { dt { "merged as" } dd { code { (merge.successor) } } }
                @for JobView { report, status, .. } in &result.reports {
                    dt { "CI: " (report.job()) }
                    dd {
                        @if *status == JobStatus::Succeeded { (tag("good", "Succeeded")) } @else { (verdict(report.verdict)) }
                        @if report.totals.tests > 0 { " " (report.totals.passed) " of " (report.totals.tests) " tests passed" }
                        @for failure in report.failures.iter().take(5) { p.soft { code { (failure.name) } " " (words(&failure.message)) } }
                    }
                }
                @for deployed in &result.deployments { dt { "deployed at" } dd { (reference(&deployed.reference)) } }
            }
        }
    }
}

fn properties(task: &TaskView, now: Time) -> Markup {
    let summary = &task.summary;
    let links = [
        ("Parent", task.parent.as_slice()),
        ("Children", &task.children),
        ("Depends on", &task.depends_on),
        ("Follows", task.follows.as_slice()),
    ];
    html! {
        section {
            h2 { "Details" }
            dl {
                dt { "Owner" } dd { (summary.owner) }
                @if let Some(holder) = &summary.holder { dt { "Holder" } dd { (holder.instance.as_deref().unwrap_or(&summary.owner)) span.soft { ", seen " (distance(holder.last_seen, now)) " ago" } } }
                @if let Some((role, since)) = summary.waiting_on.as_ref().zip(task.waiting_since) { dt { "Waits on" } dd { (role) span.soft { ", for " (distance(since, now)) } } }
                @if let Some(due) = summary.due_at { dt { "Due" } dd { @if due > now { "in " (distance(due, now)) } @else { (distance(due, now)) " ago" } } }
                dt { "Creator" } dd { (task.creator) }
                dt { "Verifier" } dd { (summary.verifier) }
                dt { "Priority" } dd { (summary.priority) }
                dt { "Handoffs" } dd { (summary.hops) span.soft { " of " (task.max_hops) } }
                dt { "Bounces" } dd { (task.bounces) span.soft { " of " (task.max_bounces) } }
                @if task.usage != Default::default() { dt { "Spent" } dd { (task.usage.tokens) " tokens, cost " (task.usage.cost) } }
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
    let lists = ["Repositories", "Tools", "Resources"]
        .into_iter()
        .zip(scope.into_iter().flat_map(|scope| scope.allowances()))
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

fn notifications(visit: &Visit, deliveries: &[Delivery], path: &str) -> Markup {
    let retry = forms::named("retry").expect("it is in the table");
    html! {
        section {
            h2 { "Notifications" }
            ul.deliveries {
                @for delivery in deliveries {
                    li {
                        span { (delivery.kind.replace('_', " ")) }
                        (tag(match delivery.status.as_str() { "delivered" => "good", "dead" => "bad", _ => "warn" }, &delivery.status))
                        @if let Some(error) = delivery.last_error.as_ref().filter(|_| delivery.status != "delivered") {
                            p.soft { "Attempt " (delivery.attempts) ": " (error) }
                            @if visit.call.caller.is_human() {
                                form method="post" action={ (path) "/retry" } { (retry.hidden(visit, None, path)) input type="hidden" name="id" value=(delivery.id); button { "Retry" } }
                            }
                        }
                    }
                }
            }
        }
    }
}
