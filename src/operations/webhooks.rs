//! Subscriptions, and looking after their deliveries.

use super::context::visible_task;
use super::paging::{decode, page, page_of_all};
use super::prelude::*;
use crate::domain::event::{Change, EVENT_TYPE_PREFIX};
use crate::outbound::signing_secret;
use crate::store::deliveries::{DeliveryRow, SubscriptionRow};
use strum::VariantNames;

pub(super) fn rows() -> Vec<Operation> {
    use Callers::{Admin, AnyToken, Humans};
    vec![
        row("delivery list", "GET /tasks/{task_id}/deliveries", AnyToken, "A task's webhook deliveries")
            .reads(deliveries),
        row("delivery retry", "POST /deliveries/{id}/retry", Humans, "As a human, send a delivery again")
            .writes(Locks::Webhooks, retry),
        row("subscription create", "POST /subscriptions", Admin, "Send events to a webhook")
            .writes(Locks::Webhooks, subscribe)
            .creating()
            .example("{url: 'https://hooks.example.com/ledger', role: backend-agent, types: [offered]}"),
        row("subscription list", "GET /subscriptions", Admin, "List the subscriptions").reads(subscriptions),
        row("subscription delete", "DELETE /subscriptions/{id}", Admin, "Delete a subscription")
            .writes(Locks::Webhooks, unsubscribe),
    ]
}

fn subscription(SubscriptionRow { id, url, role, types, disabled, created_at }: SubscriptionRow) -> Subscription {
    Subscription { id, url, role, types, disabled, created_at }
}

fn delivery(row: DeliveryRow) -> Delivery {
    let DeliveryRow { id, subscription_id, task_id, seq, kind, status, attempts, last_error, next_attempt_at, .. } =
        row;
    Delivery { id, subscription_id, task_id, seq, kind, status, attempts, last_error, next_attempt_at }
}

fn event_type(given: String) -> Result<String> {
    let name = given.strip_prefix(EVENT_TYPE_PREFIX).unwrap_or(&given);
    if Change::VARIANTS.contains(&name) {
        return Ok(name.into());
    }
    Err(Refusal::invalid(format!(
        "`types` lists `{given}`, which is not an event type. They are: {}.",
        Change::VARIANTS.join(", ")
    )))
}

async fn subscribe(
    writing: Writing,
    _: Nothing,
    NewSubscription { url, role, types }: NewSubscription,
) -> Written<IssuedSubscription> {
    writing.outbound().check_url("url", &url)?;
    let types = types.map(|types| types.into_iter().map(event_type).collect()).transpose()?;
    // What happened before now is not the subscriber's.
    writing.signals().published().await;
    let mut write = writing.begin().await?;
    if let Some(role) = &role {
        write.team.require_worker("role", role)?;
    }
    let row = SubscriptionRow { id: crate::new_id("sub"), url, role, types, disabled: false, created_at: write.now };
    let secret = signing_secret();
    store::deliveries::subscribe(write.db(), &row, &secret).await?;
    write.commit(IssuedSubscription { details: subscription(row), secret }).await
}

async fn subscriptions(reading: Reading, paging: Paging, _: Nothing) -> Result<Page<Subscription>> {
    let rows = store::deliveries::subscriptions(&mut *reading.db().await?).await?;
    Ok(page_of_all(rows, &paging, |row| row.id.clone())?.map(subscription))
}

async fn unsubscribe(writing: Writing, ById { id }: ById, _: Nothing) -> Written<()> {
    let mut write = writing.begin().await?;
    let now = write.now;
    if !store::deliveries::unsubscribe(write.db(), &id, now).await? {
        return Err(absent("subscription", &id).into());
    }
    write.commit(()).await
}

async fn deliveries(reading: Reading, OnTask { task_id, rest }: OnTask<Paging>, _: Nothing) -> Result<Page<Delivery>> {
    reading.signals().published().await;
    let after = decode(rest.cursor.as_ref())?.unwrap_or_default();
    let mut db = reading.db().await?;
    let task = visible_task(&mut db, reading.caller(), &task_id).await?;
    let rows = store::deliveries::of_task(&mut db, &task, after, rest.size() + 1).await?;
    Ok(page(rows, &rest, |row| (row.position, row.id.clone())).map(delivery))
}

async fn retry(writing: Writing, ById { id }: ById, _: Nothing) -> Written<Delivery> {
    let mut write = writing.begin().await?;
    let now = writing.now();
    let found = store::deliveries::get(write.db(), &writing.caller().visibility, &id).await?;
    let row = found.ok_or_else(|| absent("delivery", &id))?;
    if !store::deliveries::retry(write.db(), &row, now).await? {
        return Err(Code::IllegalTransition
            .because("Its subscription was deleted, so there is nowhere to send it.")
            .into());
    }
    write.commit(Delivery { status: "pending".into(), next_attempt_at: Some(now), ..delivery(row) }).await
}
