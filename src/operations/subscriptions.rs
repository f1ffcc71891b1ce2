//! Subscriptions: webhooks and chats.

use super::paging::page_of_all;
use super::prelude::*;
use crate::domain::Time;
use crate::domain::chat::Format;
use crate::domain::event::{Change, EVENT_TYPE_PREFIX};
use crate::domain::summons::{SUMMONING_EVENTS, gap_before};
use crate::domain::team::RoleKind;
use crate::notifications;
use crate::outbound::signing_secret;
use crate::store::deliveries::Backlog;
use crate::store::subscriptions::{Receiver, SubscriptionRow};
use strum::VariantNames;

pub(super) fn rows() -> Vec<Operation> {
    let admin = |name, route, summary| row(name, route, Callers::Admin, summary);
    vec![
        admin("subscription create", "POST /subscriptions", "Send events to a webhook, or what needs a role to a chat")
            .writes(Locks::Webhooks, subscribe)
            .creating()
            .bare("url")
            .example("{url: 'https://hooks.example.com/ledger', role: backend-agent, types: [offered]}"),
        admin("subscription list", "GET /subscriptions", "List the subscriptions, with their health").reads(list),
        admin("subscription test", "POST /subscriptions/{id}/test", "Send a trial message, and say what came of it")
            .writes(Locks::Webhooks, test)
            .slow(),
        admin("subscription delete", "DELETE /subscriptions/{id}", "Delete a subscription")
            .writes(Locks::Webhooks, unsubscribe),
    ]
}

fn view(row: SubscriptionRow, Backlog { pending, dead }: Backlog, now: Time) -> Subscription {
    let Receiver { subscription_id: id, url, format, role, .. } = row.receiver;
    let paused_until = row.paused_until.filter(|end| *end > now);
    let health = match () {
        () if row.disabled => Health::Disabled,
        () if paused_until.is_some() => Health::Paused,
        () if row.failed_at > row.delivered_at => Health::Failing,
        () if row.delivered_at.is_some() => Health::Working,
        () => Health::Untried,
    };
    let SubscriptionRow { types, disabled, created_at, delivered_at, failed_at, last_error, .. } = row;
    Subscription {
        id,
        url,
        format,
        role,
        types,
        disabled,
        created_at,
        health,
        pending,
        dead,
        paused_until,
        delivered_at,
        failed_at,
        last_error,
    }
}

fn event_type(given: String, format: Format) -> Result<String> {
    let name = given.strip_prefix(EVENT_TYPE_PREFIX).unwrap_or(&given);
    let (known, what) = match format.is_chat() {
        true => (&SUMMONING_EVENTS[..], "an event type that a chat is told of"),
        false => (Change::VARIANTS, "an event type"),
    };
    if known.contains(&name) {
        return Ok(name.into());
    }
    Err(Refusal::invalid(format!("`types` lists `{given}`, which is not {what}. They are: {}.", known.join(", "))))
}

async fn subscribe(writing: Writing, _: Nothing, wanted: NewSubscription) -> Written<IssuedSubscription> {
    let NewSubscription { url, format, secret, role, types } = wanted;
    let parsed = writing.outbound().check_url("url", &url)?;
    let format = format.unwrap_or(Format::of_host(parsed.host_str().unwrap_or_default()));
    let types = types.map(|types| types.into_iter().map(|name| event_type(name, format)).collect()).transpose()?;
    if secret.is_some() && !format.takes_secret() {
        return Err(
            Refusal::invalid(format!("`secret` is for feishu, dingtalk and ntfy. Leave it out for {format}.")).into()
        );
    }
    if secret.as_ref().is_some_and(|secret| !secret.is_ascii()) {
        return Err(
            Refusal::invalid("`secret` has a character that is not ASCII. Copy it from the service again.").into()
        );
    }
    // What happened before now is not the subscriber's.
    writing.signals().published().await;
    let mut write = writing.begin().await?;
    let team = write.team.clone();
    match &role {
        Some(role) => team.require_worker("role", role)?,
        None if format.is_chat() => {
            let humans = team.workers().filter(|name| team.role(name).kind == RoleKind::Human);
            let refusal = Refusal::invalid("A chat is told what needs one role, so `role` is required.");
            return Err(refusal.lacking(vec!["role".into()]).among(humans.cloned().collect()).into());
        }
        None => {}
    }
    let own_secret = (!format.is_chat()).then(signing_secret);
    let secret = own_secret.clone().or(secret).unwrap_or_default().trim().into();
    let receiver = Receiver { subscription_id: crate::new_id("sub"), url, secret, format, role };
    let now = write.now;
    store::subscriptions::add(write.db(), &receiver, &types, now).await?;
    store::deliveries::remind_of_standing(write.db(), &receiver.subscription_id, now + gap_before(1)).await?;
    let row = store::subscriptions::get(write.db(), &receiver.subscription_id).await?.expect("it was just added");
    write.commit(IssuedSubscription { details: view(row, Backlog::default(), now), secret: own_secret }).await
}

async fn list(reading: Reading, paging: Paging, _: Nothing) -> Result<Page<Subscription>> {
    let mut db = reading.db().await?;
    let rows = store::subscriptions::all(&mut db).await?;
    let backlogs = store::deliveries::backlogs(&mut db).await?;
    Ok(page_of_all(rows, &paging, |row| row.receiver.subscription_id.clone())?.map(|row| {
        let backlog = backlogs.get(&row.receiver.subscription_id).copied().unwrap_or_default();
        view(row, backlog, reading.now())
    }))
}

/// The call is made before the lock is taken, since a receiver may take its time.
async fn test(writing: Writing, ById { id }: ById, _: Nothing) -> Written<Trial> {
    let row = store::subscriptions::get(&mut *writing.db().await?, &id).await?;
    let row = row.ok_or_else(|| absent("subscription", &id))?;
    if let Some(end) = row.paused_until.filter(|end| *end > writing.now()) {
        let error =
            format!("nothing was sent, since the receiver has asked for no call until {}", end.format("%F %T UTC"));
        return Ok(Trial { delivered: false, error: Some(error) });
    }
    let until_its_turn = row.next_call_at.and_then(|at| (at - writing.now()).to_std().ok()).unwrap_or_default();
    tokio::time::sleep(until_its_turn.min(row.receiver.format.gap())).await;
    let outcome = writing.send_trial(&row.receiver).await;
    let mut write = writing.begin_with(None, &[]).await?;
    let now = write.now;
    let contact = notifications::contact(&row.receiver, &outcome, now);
    store::subscriptions::note_contacts(write.db(), &[&contact]).await?;
    if outcome.error.is_none() {
        let owed = store::subscriptions::mend(write.db(), &id).await?;
        write.owe(owed.unwrap_or_default());
        store::deliveries::remind_of_standing(write.db(), &id, now).await?;
    } else if outcome.is_gone {
        store::subscriptions::disable(write.db(), &id, now).await?;
    }
    write.commit(Trial { delivered: outcome.error.is_none(), error: outcome.error }).await
}

async fn unsubscribe(writing: Writing, ById { id }: ById, _: Nothing) -> Written<()> {
    let mut write = writing.begin().await?;
    let now = write.now;
    let owed = store::subscriptions::remove(write.db(), &id, now).await?;
    write.owe(owed.ok_or_else(|| absent("subscription", &id))?);
    write.commit(()).await
}
