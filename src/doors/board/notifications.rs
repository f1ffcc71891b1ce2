//! Deliveries and subscriptions, with their health.

use super::Visit;
use super::widgets::{ago, tag, task_link};
use crate::api::views::{Delivery, Health, Subscription, Trial};
use crate::domain::delivery::Status;
use crate::domain::refusal::Result;
use crate::operations::named;
use axum::response::Response;
use maud::{Markup, html};
use serde_json::Map;

pub async fn retry(visit: Visit) -> Result<Response> {
    visit.write(named("delivery retry"), Map::new()).await?;
    Ok(visit.done("retry", None, &["The notification is being sent again.".into()]))
}

pub async fn test(visit: Visit) -> Result<Response> {
    let Trial { error, .. } = visit.write(named("subscription test"), Map::new()).await?.into_view();
    let note = error.map_or("The test message was delivered.".into(), |error| format!("The test failed: {error}"));
    Ok(visit.done("test", None, &[note]))
}

/// `back` is the page that lists them. Unless that is their task's own, each names its task.
pub fn deliveries(visit: &Visit, deliveries: &[Delivery], back: &str) -> Markup {
    let now = visit.ledger.now();
    html! {
        ul.deliveries {
            @for delivery in deliveries {
                li data-key=(delivery.id) {
                    @match delivery.status {
                        Status::Delivered => (tag("good", "Delivered")),
                        Status::Pending => (tag("warn", "Pending")),
                        Status::Dead => (tag("bad", "Not delivered")),
                    }
                    span {
                        @if visit.segment("task_id").is_empty() { (task_link(&delivery.task_id)) " " }
                        "News of “" (delivery.kind.replace('_', " ")) "”" @if delivery.reminder > 0 { " (reminder)" }
                        " for " b { (delivery.receiver.as_ref().unwrap_or(&delivery.subscription_id)) }
                        @if let Some(at) = delivery.finished_at { span.soft { ", " (ago(at, now)) } }
                        @if let Some(at) = delivery.next_attempt_at.filter(|at| *at > now) { span.soft { ", next try " (ago(at, now)) } }
                    }
                    @if let Some(error) = delivery.last_error.as_ref().filter(|_| delivery.status != Status::Delivered) {
                        @if visit.call.caller.is_human() && delivery.receiver.is_some() {
                            form method="post" action={ "/board/deliveries/" (delivery.id) "/retry" } { (visit.form_marks(back)) button { "Retry" } }
                        }
                        p.soft { "Attempt " (delivery.attempts) ": " (error) }
                    }
                }
            }
        }
    }
}

/// A chat's URL is its secret, so only the host is shown.
pub fn subscription(visit: &Visit, subscription: &Subscription) -> Markup {
    let Subscription { id, format, role, health, pending, dead, .. } = subscription;
    let now = visit.ledger.now();
    let tone = match health {
        Health::Working => "good",
        Health::Untried => "plain",
        Health::Paused => "warn",
        Health::Failing | Health::Disabled => "bad",
    };
    html! {
        article.card data-key=(id) {
            h3 { (crate::outbound::host_of(&subscription.url).unwrap_or_default()) " " (tag(tone, health.to_string())) }
            p.meta {
                span { (format) } span.id { (id) }
                @if let Some(role) = role { span { "for " b { (role) } } }
                span { (pending) " pending, " (dead) " not delivered" }
                @if let Some(at) = subscription.delivered_at { span { "last delivered " (ago(at, now)) } }
                @if let Some(end) = subscription.paused_until { span { "resumes " (ago(end, now)) } }
            }
            @if let Some((at, error)) = subscription.failed_at.zip(subscription.last_error.as_ref()) {
                p.soft { "Last failed " (ago(at, now)) ": " (error) }
            }
            div.actions {
                form method="post" action={ "/board/subscriptions/" (id) "/test" } { (visit.form_marks("/board/team")) button { "Send a test" } }
            }
        }
    }
}
