//! Deliveries: queued from the feed, leased, and recorded. Every change here but pruning needs the webhooks' lock.

use super::connection::begin_scan;
use super::parameters::{column, named_query};
use super::subscriptions::Receiver;
use super::tasks::Visible;
use super::{Result, feed, tags};
use crate::domain::Time;
use crate::domain::chat::{Format, GATHER};
use crate::domain::delivery::Status;
use crate::domain::names::TaskId;
use crate::domain::summons::SUMMONING_EVENTS;
use crate::domain::visibility::Visibility;
use sqlx::{FromRow, PgConnection, Row};
use std::collections::{HashMap, HashSet};

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct DeliveryRow {
    pub id: String,
    pub subscription_id: String,
    /// `None` once its subscription is deleted.
    pub url: Option<String>,
    pub task_id: TaskId,
    pub seq: i32,
    #[sqlx(rename = "type")]
    pub kind: String,
    pub reminder: i32,
    #[sqlx(try_from = "String")]
    pub status: Status,
    pub attempts: i32,
    pub last_error: Option<String>,
    pub next_at: Time,
    pub paused_until: Option<Time>,
    pub position: i64,
}

/// A delivery that this replica has leased.
#[derive(Debug, sqlx::FromRow)]
pub struct Claimed {
    pub id: String,
    pub attempts: i32,
    pub tries: i32,
    pub reminder: i32,
    #[sqlx(flatten)]
    pub receiver: Receiver,
    #[sqlx(flatten)]
    pub event: feed::FeedRow,
}

#[derive(Debug)]
pub struct Attempted {
    pub id: String,
    pub task_id: TaskId,
    pub attempts: i32,
    pub status: Status,
    /// When to try again or, once it is finished, when it finished.
    pub next_at: Time,
    pub error: Option<String>,
}

/// The next reminder of the escalation that a delivery has told of.
#[derive(Debug)]
pub struct Reminder {
    pub after_delivery: String,
    pub due_at: Time,
}

/// Queues deliveries for the feed up to `head`, looking at no more than about `most` entries for all subscriptions
/// together. Gives the position that all of them have reached.
pub async fn queue(db: &mut PgConnection, head: i64, most: i64, now: Time) -> Result<i64> {
    let query = named_query!(
        "with behind as (
            select id, role, types, format <> $cloudevents as is_chat, queued_to as after,
                least($head, queued_to + 1 + $most / count(*) over ()) as up_to
            from taskledger.subscription where not disabled and queued_to < $head
        ), advanced as (
            update taskledger.subscription s set queued_to = up_to from behind where s.id = behind.id
        ), queued as (
            insert into taskledger.delivery (id, subscription_id, position, task_id, next_at)
            select 'msg_' || replace(gen_random_uuid()::text, '-', ''), s.id, f.position, f.task_id,
                case when is_chat then $gathered else $now end
            from behind s left join taskledger.role r on r.name = s.role,
                lateral (select * from taskledger.feed where position > s.after and position <= s.up_to offset 0) f
            where (s.types is null or f.type = any(s.types))
                and (not is_chat or (f.type = any($summoning) and s.role = any(string_to_array(f.news_for, ' '))))
                and (coalesce(r.visible_tag, $all) = $all
                    or (select true from taskledger.tag where (tag, created_at, task_id) = (r.visible_tag, f.task_created_at, f.task_id)))
        )
        select coalesce(min(up_to), $head) as reached from behind",
        head = head,
        most = most,
        now = now,
        gathered = now + GATHER,
        cloudevents = Format::Cloudevents.to_string(),
        summoning = SUMMONING_EVENTS,
        all = tags::ALL,
    );
    query.fetch_one(db).await?.try_get("reached")
}

pub struct Claiming<'a> {
    pub now: Time,
    pub lease_ends: Time,
    /// The calls that one webhook may have in flight, less those in `busy`.
    pub window: i32,
    /// The same for all the webhooks that have something due, shared evenly.
    pub all_windows: i32,
    pub busy: &'a HashMap<String, i32>,
    /// The deliveries that one chat message may stand for.
    pub fold: i32,
}

/// Leases the deliveries that are due. A chat's come with those that are still gathering, and its URL is leased as a whole.
pub async fn claim(db: &mut PgConnection, claiming: Claiming<'_>) -> Result<Vec<Claimed>> {
    let (busy_ids, busy_counts): (Vec<_>, Vec<i32>) = claiming.busy.iter().unzip();
    let query = named_query!(
        "with ready as (
            select distinct on (case when is_chat then url else id end)
                id, url, secret, format, role, is_chat, coalesce(busy.count, 0) as in_flight
            from taskledger.subscription s left join unnest($busy_ids::text[], $busy_counts::int[]) busy(id, count) using (id), lateral (
                select format <> $cloudevents as is_chat, min(next_at) as due_at
                from taskledger.delivery where subscription_id = s.id and status = 'pending'
            ) first
            where (paused_until > $now or (is_chat and next_call_at > $now)) is not true and due_at <= $now
            order by case when is_chat then url else id end, due_at
        ), held as (
            update taskledger.subscription set next_call_at = $lease_ends where url in (select url from ready where is_chat)
        ), leased as (
            update taskledger.delivery set next_at = $lease_ends, attempts = attempts + 1, tries = tries + 1 where id = any(array(
                select due.id from (select *, least($window, 1 + $all_windows / count(*) over ()) as room from ready) s, lateral (
                    select id from taskledger.delivery where subscription_id = s.id and status = 'pending'
                        and next_at <= case when is_chat then $gathered else $now end
                    order by next_at, position limit case when is_chat then $fold else greatest(room - in_flight, 0) end
                ) due
            )) returning id, subscription_id, attempts, tries, reminder, position
        )
        select l.id, subscription_id, url, secret, format, role, attempts, tries, reminder, f.*
        from leased l join ready s on s.id = subscription_id,
            lateral (select position, at, task_id, seq, version, type, state, actor from taskledger.feed where position = l.position limit 1) f
        order by subscription_id, f.position",
        now = claiming.now,
        gathered = claiming.now + GATHER,
        lease_ends = claiming.lease_ends,
        window = claiming.window,
        all_windows = claiming.all_windows,
        fold = claiming.fold,
        busy_ids = busy_ids,
        busy_counts = busy_counts,
        cloudevents = Format::Cloudevents.to_string(),
    );
    query.fetch_all(db).await?.iter().map(Claimed::from_row).collect()
}

/// A failure counts only while its lease stands: another replica may have tried since.
pub async fn record(db: &mut PgConnection, done: &[&Attempted]) -> Result<()> {
    // `|| ''` keeps the planner off `delivery_due`, which has every pending delivery, and on the primary key.
    let sql = "update taskledger.delivery d set status = a.status, next_at = a.next_at, last_error = coalesce(a.error, d.last_error)
        from unnest($1::text[], $2::int[], $3::text[], $4::timestamptz[], $5::text[]) a(id, attempts, status, next_at, error)
        where d.id = a.id and d.id = any($1) and (a.status = 'delivered' or (d.attempts = a.attempts and d.status || '' = 'pending'))";
    let query = sqlx::query(sql)
        .bind(column(done, |a| a.id.as_str()))
        .bind(column(done, |a| a.attempts))
        .bind(column(done, |a| <&str>::from(a.status)))
        .bind(column(done, |a| a.next_at))
        .bind(column(done, |a| a.error.as_deref()));
    query.execute(db).await.map(drop)
}

/// For a chat's deliveries that have nothing left to say.
pub async fn discard(db: &mut PgConnection, ids: &[String]) -> Result<()> {
    sqlx::query("delete from taskledger.delivery where id = any($1)").bind(ids).execute(db).await.map(drop)
}

/// Each takes the place of any reminder that its task and its subscription have waiting.
/// Here and below, `|| ''` keeps the planner on the index by task.
pub async fn remind(db: &mut PgConnection, reminders: &[Reminder]) -> Result<()> {
    let sql = "with told as (
            select d.*, due_at from unnest($1::text[], $2::timestamptz[]) r(id, due_at),
                lateral (select * from taskledger.delivery where id = r.id limit 1) d
        ), replaced as (
            delete from taskledger.delivery where id = any(array(
                select old.id from told, lateral (
                    select id from taskledger.delivery where task_id = told.task_id and subscription_id || '' = told.subscription_id
                        and reminder > 0 and status || '' = 'pending' offset 0
                ) old
            ))
        )
        insert into taskledger.delivery (id, subscription_id, position, task_id, next_at, reminder)
        select 'msg_' || replace(gen_random_uuid()::text, '-', ''), subscription_id, position, task_id, due_at, reminder + 1
        from told where subscription_id in (select id from taskledger.subscription where not disabled)";
    let query = sqlx::query(sql).bind(column(reminders, |reminder| &reminder.after_delivery));
    query.bind(column(reminders, |reminder| reminder.due_at)).execute(db).await.map(drop)
}

/// Starts reminders of the escalations that stand for a chat's role and have none coming, as when the chat is new or
/// was disabled. A delivery needs its event's place in the feed, which is looked for among the last million.
pub async fn remind_of_standing(db: &mut PgConnection, subscription_id: &str, due_at: Time) -> Result<()> {
    let sql = "with untold as materialized (
            select t.id from taskledger.subscription s join taskledger.task t on t.waiting_on = s.role and t.state = 'BLOCKED'
            where s.id = $1 and format <> $3 and ('escalated' = any(s.types)) is not false and not exists (
                select from taskledger.delivery where task_id = t.id and subscription_id || '' = s.id and status || '' = 'pending'
            )
        )
        insert into taskledger.delivery (id, subscription_id, position, task_id, next_at, reminder)
        select 'msg_' || replace(gen_random_uuid()::text, '-', ''), $1, max(position), task_id, $2, 1 from taskledger.feed
        where exists (select from untold) and position > (select max(position) from taskledger.feed) - 1000000
            and type = 'escalated' and task_id in (select id from untold)
        group by task_id";
    sqlx::query(sql)
        .bind(subscription_id)
        .bind(due_at)
        .bind(Format::Cloudevents.to_string())
        .execute(db)
        .await
        .map(drop)
}

/// A reminder that is yet to be tried is left out, since it may never be sent.
macro_rules! select_deliveries {
    ($($rest:expr),+) => {
        concat!(
            "select d.id, subscription_id, url, d.task_id, seq, type, reminder, status, attempts, d.last_error, position, next_at, paused_until
            from taskledger.delivery d join taskledger.feed using (position) left join taskledger.subscription s on s.id = subscription_id
            where (reminder = 0 or attempts > 0) and ",
            $($rest),+
        )
    };
}

macro_rules! is_visible {
    () => {
        "(select true from taskledger.tag t where (tag, t.created_at, t.task_id) = ($1, task_created_at, d.task_id))"
    };
}

/// Oldest first.
pub async fn of_task(
    db: &mut PgConnection,
    task: &Visible,
    status: Option<Status>,
    (position, id): (i64, String),
    limit: u32,
) -> Result<Vec<DeliveryRow>> {
    let sql = select_deliveries!(
        "d.task_id = $1 and (position, d.id) > ($2, $3) and (status = $4) is not false order by position, d.id limit $5"
    );
    let query = sqlx::query_as(sql).bind(&task.id).bind(position).bind(id).bind(status.map(<&str>::from));
    query.bind(i64::from(limit)).fetch_all(db).await
}

/// Latest first, by when each finished or is due.
pub async fn with_status(
    db: &mut PgConnection,
    visibility: &Visibility,
    status: Status,
    before: Option<(Time, String)>,
    limit: u32,
) -> Result<Vec<DeliveryRow>> {
    // The status is written out, so that the planner can take the partial index that has it.
    macro_rules! having {
        ($status:literal) => {
            select_deliveries!(
                $status,
                " and ",
                is_visible!(),
                " and next_at <= coalesce($2::timestamptz, 'infinity') and ((next_at, d.id) < ($2, $3)) is not false
                order by next_at desc, d.id desc limit $4"
            )
        };
    }
    let sql = match status {
        Status::Pending => having!("status = 'pending'"),
        Status::Delivered => having!("status = 'delivered'"),
        Status::Dead => having!("status = 'dead'"),
    };
    let (next_at, id) = before.unzip();
    let mut db = begin_scan(db).await?;
    let query = sqlx::query_as(sql).bind(tags::visible(visibility)).bind(next_at).bind(id).bind(i64::from(limit));
    let rows = query.fetch_all(&mut *db).await?;
    db.commit().await?;
    Ok(rows)
}

pub async fn get(db: &mut PgConnection, visibility: &Visibility, id: &str) -> Result<Option<DeliveryRow>> {
    let sql = select_deliveries!("d.id = $2 and ", is_visible!());
    sqlx::query_as(sql).bind(tags::visible(visibility)).bind(id).fetch_optional(db).await
}

/// Which of these tasks have a dead delivery.
pub async fn with_dead(db: &mut PgConnection, task_ids: &[&TaskId]) -> Result<HashSet<TaskId>> {
    let sql = "select t.id from unnest($1::text[]) t(id)
        where (select true from taskledger.delivery where task_id = t.id and status = 'dead' limit 1)";
    Ok(sqlx::query_scalar(sql).bind(task_ids).fetch_all(db).await?.into_iter().collect())
}

#[derive(Debug, Clone, Copy, Default, sqlx::FromRow)]
pub struct Backlog {
    pub pending: i64,
    pub dead: i64,
}

/// By subscription.
pub async fn backlogs(db: &mut PgConnection) -> Result<HashMap<String, Backlog>> {
    let sql = "select subscription_id, sum(pending)::bigint as pending, sum(dead)::bigint as dead from (
            select subscription_id, 1 as pending, 0 as dead from taskledger.delivery where status = 'pending' and (reminder = 0 or attempts > 0)
            union all select subscription_id, 0, 1 from taskledger.delivery where status = 'dead'
        ) unsent group by 1";
    let rows = sqlx::query(sql).fetch_all(db).await?;
    rows.iter().map(|row| Ok((row.try_get("subscription_id")?, Backlog::from_row(row)?))).collect()
}

/// Queues a delivery afresh.
pub async fn retry(db: &mut PgConnection, id: &str, now: Time) -> Result<()> {
    let sql = "update taskledger.delivery set status = 'pending', tries = 0, next_at = $2 where id = $1";
    sqlx::query(sql).bind(id).bind(now).execute(db).await.map(drop)
}

pub async fn prune(db: &mut PgConnection, before: Time, limit: i64) -> Result<u64> {
    let sql = "delete from taskledger.delivery where id = any(array(
        select id from taskledger.delivery where status <> 'pending' and next_at < $1 limit $2 for update skip locked))";
    Ok(sqlx::query(sql).bind(before).bind(limit).execute(db).await?.rows_affected())
}
