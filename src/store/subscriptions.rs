//! Subscriptions, and how their receivers are doing. Every change here needs the webhooks' lock.

use super::Result;
use super::parameters::{column, named_query};
use super::ticks::PendingTick;
use crate::domain::Time;
use crate::domain::chat::Format;
use crate::domain::facts::Trouble;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::team::ADMIN;
use sqlx::PgConnection;
use std::collections::HashMap;

/// What it takes to make a call.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Receiver {
    pub subscription_id: String,
    pub url: String,
    /// Empty for a chat that has none.
    pub secret: String,
    #[sqlx(try_from = "String")]
    pub format: Format,
    pub role: Option<RoleName>,
}

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct SubscriptionRow {
    #[sqlx(flatten)]
    pub receiver: Receiver,
    pub types: Option<Vec<String>>,
    pub disabled: bool,
    pub created_at: Time,
    pub paused_until: Option<Time>,
    pub next_call_at: Option<Time>,
    pub delivered_at: Option<Time>,
    pub failed_at: Option<Time>,
    pub last_error: Option<String>,
}

/// What one call has shown of a receiver.
#[derive(Debug)]
pub struct Contact {
    pub subscription_id: String,
    pub delivered_at: Option<Time>,
    pub failure: Option<(Time, String)>,
    pub paused_until: Option<Time>,
    pub next_call_at: Time,
}

/// It gets what comes after the feed's present head.
pub async fn add(db: &mut PgConnection, receiver: &Receiver, types: &Option<Vec<String>>, now: Time) -> Result<()> {
    let query = named_query!(
        "insert into taskledger.subscription (id, url, secret, format, role, types, created_at, queued_to)
        select $id, $url, $secret, $format, $role, $types, $now, coalesce(max(position), 0) from taskledger.feed",
        id = &receiver.subscription_id,
        url = &receiver.url,
        secret = &receiver.secret,
        format = receiver.format.to_string(),
        role = &receiver.role,
        types = types,
        now = now,
    );
    query.execute(db).await.map(drop)
}

pub async fn all(db: &mut PgConnection) -> Result<Vec<SubscriptionRow>> {
    let sql = "select *, id as subscription_id from taskledger.subscription order by id";
    sqlx::query_as(sql).fetch_all(db).await
}

pub async fn get(db: &mut PgConnection, id: &str) -> Result<Option<SubscriptionRow>> {
    Ok(all(db).await?.into_iter().find(|row| row.receiver.subscription_id == id))
}

pub async fn remove(db: &mut PgConnection, id: &str, now: Time) -> Result<Option<Vec<PendingTick>>> {
    let owed = mend(db, id).await?;
    give_up(db, id, "the subscription was deleted", now).await?;
    sqlx::query("delete from taskledger.subscription where id = $1").bind(id).execute(db).await?;
    Ok(owed)
}

/// False if it was disabled already.
pub async fn disable(db: &mut PgConnection, id: &str, now: Time) -> Result<bool> {
    let query = sqlx::query("update taskledger.subscription set disabled = true where id = $1 and not disabled");
    let was_enabled = query.bind(id).execute(&mut *db).await?.rows_affected() > 0;
    give_up(db, id, "the receiver is gone, which disabled the subscription", now).await?;
    Ok(was_enabled)
}

async fn give_up(db: &mut PgConnection, id: &str, why: &str, now: Time) -> Result<()> {
    let sql = "with unsent as (
            delete from taskledger.delivery where subscription_id = $1 and status = 'pending' and reminder > 0
        )
        update taskledger.delivery set status = 'dead', last_error = $2, next_at = $3
        where subscription_id = $1 and status = 'pending' and reminder = 0";
    sqlx::query(sql).bind(id).bind(why).bind(now).execute(db).await.map(drop)
}

/// Enables it from the feed's present head, and has its flag cleared. `None` if it does not exist.
pub async fn mend(db: &mut PgConnection, id: &str) -> Result<Option<Vec<PendingTick>>> {
    let sql = "with owed as (
            insert into taskledger.pending_tick (task_id)
            select trouble_task_id from taskledger.subscription where id = $1 and trouble_task_id is not null
            returning id, task_id
        )
        update taskledger.subscription set disabled = false, trouble_task_id = null, trouble_since = null,
            queued_to = case when disabled then (select coalesce(max(position), 0) from taskledger.feed) else queued_to end
        where id = $1 returning array(select (id, task_id) from owed)";
    let owed: Option<Vec<(i64, TaskId)>> = sqlx::query_scalar(sql).bind(id).fetch_optional(db).await?;
    Ok(owed.map(|owed| owed.into_iter().map(|(id, task_id)| PendingTick { id, task_id }).collect()))
}

/// Has `task_id` flagged for the admin, unless the admin has been told. Trouble is news again if `is_graver`, or once
/// the flag has been dismissed and a call has succeeded.
pub async fn note_trouble(db: &mut PgConnection, id: &str, task_id: &TaskId, is_graver: bool, now: Time) -> Result<()> {
    let query = named_query!(
        "with news as (
            select id, trouble_task_id from taskledger.subscription s where id = $id and ($is_graver or trouble_task_id is null
                or (delivered_at > trouble_since and not exists (select from taskledger.flag where role = $admin and task_id = s.trouble_task_id)))
        ), noted as (
            update taskledger.subscription s set trouble_task_id = $task_id, trouble_since = $now from news where s.id = news.id
        )
        insert into taskledger.pending_tick (task_id)
        select owed from news, unnest(array[trouble_task_id, $task_id]) owed where owed is not null",
        id = id,
        task_id = task_id,
        is_graver = is_graver,
        now = now,
        admin = ADMIN,
    );
    query.execute(db).await.map(drop)
}

/// For the rules. Every id gets a list.
pub async fn troubles(db: &mut PgConnection, task_ids: &[TaskId]) -> Result<HashMap<TaskId, Vec<Trouble>>> {
    let sql = "select trouble_task_id, id, trouble_since, disabled from taskledger.subscription where trouble_task_id = any($1)";
    let mut troubles: HashMap<_, _> = task_ids.iter().map(|id| (id.clone(), vec![])).collect();
    for (task_id, subscription_id, since, is_disabled) in sqlx::query_as(sql).bind(task_ids).fetch_all(db).await? {
        troubles.entry(task_id).or_default().push(Trouble { subscription_id, since, is_disabled });
    }
    Ok(troubles)
}

/// A chat's pause and rate are its URL's, which several roles' subscriptions may share.
pub async fn note_contacts(db: &mut PgConnection, contacts: &[&Contact]) -> Result<()> {
    let query = named_query!(
        "update taskledger.subscription s set delivered_at = greatest(s.delivered_at, c.delivered_at),
            failed_at = greatest(s.failed_at, c.failed_at), last_error = coalesce(c.error, s.last_error),
            paused_until = greatest(s.paused_until, c.paused_until), next_call_at = c.next_call_at
        from (
            select sharer.id, max(contact.delivered_at) filter (where sharer.id = called.id) as delivered_at,
                max(contact.failed_at) filter (where sharer.id = called.id) as failed_at,
                max(error) filter (where sharer.id = called.id) as error,
                max(contact.paused_until) as paused_until, max(contact.next_call_at) as next_call_at
            from unnest($ids::text[], $successes::timestamptz[], $failures::timestamptz[], $errors::text[],
                $pauses::timestamptz[], $next_calls::timestamptz[]) contact(id, delivered_at, failed_at, error, paused_until, next_call_at)
            join taskledger.subscription called using (id) join taskledger.subscription sharer using (url)
            where sharer.id = called.id or called.format <> $cloudevents group by sharer.id
        ) c where s.id = c.id",
        cloudevents = Format::Cloudevents.to_string(),
        ids = column(contacts, |contact| &contact.subscription_id),
        successes = column(contacts, |contact| contact.delivered_at),
        failures = column(contacts, |contact| contact.failure.as_ref().map(|(at, _)| *at)),
        errors = column(contacts, |contact| contact.failure.as_ref().map(|(_, error)| error)),
        pauses = column(contacts, |contact| contact.paused_until),
        next_calls = column(contacts, |contact| contact.next_call_at),
    );
    query.execute(db).await.map(drop)
}
