//! Subscriptions, and their deliveries.

use super::parameters::column;
use super::tasks::Visible;
use super::{Result, feed, tags};
use crate::domain::Time;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::visibility::Visibility;
use sqlx::PgConnection;

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct SubscriptionRow {
    pub id: String,
    pub url: String,
    pub role: Option<RoleName>,
    pub types: Option<Vec<String>>,
    pub disabled: bool,
    pub created_at: Time,
}

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct DeliveryRow {
    pub id: String,
    pub subscription_id: String,
    pub task_id: TaskId,
    pub seq: i32,
    #[sqlx(rename = "type")]
    pub kind: String,
    pub status: String,
    pub attempts: i32,
    pub last_error: Option<String>,
    pub next_attempt_at: Option<Time>,
    pub position: i64,
}

/// A delivery that this replica has leased.
#[derive(Debug, sqlx::FromRow)]
pub struct Claimed {
    pub id: String,
    pub subscription_id: String,
    pub url: String,
    pub secret: String,
    pub attempts: i32,
    pub tries: i32,
    #[sqlx(flatten)]
    pub event: feed::FeedRow,
}

#[derive(Debug)]
pub struct Attempted {
    pub id: String,
    pub attempts: i32,
    pub status: &'static str,
    /// When to try again or, once it is finished, when it finished.
    pub next_at: Time,
    pub error: Option<String>,
}

pub async fn subscribe(db: &mut PgConnection, subscription: &SubscriptionRow, secret: &str) -> Result<()> {
    let SubscriptionRow { id, url, role, types, created_at, .. } = subscription;
    let query = sqlx::query(
        "insert into taskledger.subscription (id, url, role, types, secret, created_at) values ($1, $2, $3, $4, $5, $6)",
    );
    query.bind(id).bind(url).bind(role).bind(types).bind(secret).bind(created_at).execute(db).await.map(drop)
}

pub async fn subscriptions(db: &mut PgConnection) -> Result<Vec<SubscriptionRow>> {
    sqlx::query_as("select * from taskledger.subscription order by id").fetch_all(db).await
}

pub async fn unsubscribe(db: &mut PgConnection, id: &str, now: Time) -> Result<bool> {
    give_up(db, id, "the subscription was deleted", now).await?;
    Ok(sqlx::query("delete from taskledger.subscription where id = $1").bind(id).execute(db).await?.rows_affected() > 0)
}

pub async fn disable(db: &mut PgConnection, id: &str, now: Time) -> Result<()> {
    sqlx::query("update taskledger.subscription set disabled = true where id = $1").bind(id).execute(&mut *db).await?;
    give_up(db, id, "the receiver answered 410, which disabled the subscription", now).await
}

async fn give_up(db: &mut PgConnection, subscription_id: &str, why: &str, now: Time) -> Result<()> {
    let sql = "update taskledger.delivery set status = 'dead', last_error = $2, next_at = $3 where subscription_id = $1 and status = 'pending'";
    sqlx::query(sql).bind(subscription_id).bind(why).bind(now).execute(db).await.map(drop)
}

/// Leases due deliveries until `lease_ends`: for each subscription up to `window`, less those in `busy`.
pub async fn claim(
    db: &mut PgConnection,
    now: Time,
    lease_ends: Time,
    window: i32,
    busy: &[(String, i32)],
) -> Result<Vec<Claimed>> {
    let sql = "
        with leased as (
            update taskledger.delivery set next_at = $2, attempts = attempts + 1, tries = tries + 1 where id = any(array(
                select due.id from taskledger.subscription s left join unnest($4::text[], $5::int[]) busy(id, count) using (id), lateral (
                    select id from taskledger.delivery where subscription_id = s.id and status = 'pending' and next_at <= $1
                    order by next_at, position limit $3 - coalesce(busy.count, 0) for update skip locked
                ) due
            )) returning id, subscription_id, attempts, tries, position
        )
        select l.id, subscription_id, url, secret, attempts, tries, f.*
        from leased l join taskledger.subscription s on s.id = subscription_id,
            lateral (select position, at, task_id, seq, version, type, state, actor from taskledger.feed where position = l.position limit 1) f
        order by f.position";
    let (ids, counts): (Vec<_>, Vec<_>) = busy.iter().cloned().unzip();
    sqlx::query_as(sql).bind(now).bind(lease_ends).bind(window).bind(ids).bind(counts).fetch_all(db).await
}

/// A failure counts only while its lease stands: another replica may have tried since.
pub async fn record(db: &mut PgConnection, done: &[Attempted]) -> Result<()> {
    // `|| ''` keeps the planner off `delivery_due`, which has every pending delivery, and on the primary key.
    let sql = "update taskledger.delivery d set status = a.status, next_at = a.next_at, last_error = coalesce(a.error, d.last_error)
        from unnest($1::text[], $2::int[], $3::text[], $4::timestamptz[], $5::text[]) a(id, attempts, status, next_at, error)
        where d.id = a.id and d.id = any($1) and (a.status = 'delivered' or (d.attempts = a.attempts and d.status || '' = 'pending'))";
    let query = sqlx::query(sql)
        .bind(column(done, |a| a.id.as_str()))
        .bind(column(done, |a| a.attempts))
        .bind(column(done, |a| a.status))
        .bind(column(done, |a| a.next_at))
        .bind(column(done, |a| a.error.as_deref()));
    query.execute(db).await.map(drop)
}

macro_rules! select_deliveries {
    ($rest:literal) => {
        concat!(
            "select id, subscription_id, d.task_id, seq, type, status, attempts, last_error, position,
                case when status = 'pending' then next_at end as next_attempt_at from taskledger.delivery d join taskledger.feed using (position) ",
            $rest
        )
    };
}

pub async fn of_task(
    db: &mut PgConnection,
    task: &Visible,
    (position, id): (i64, String),
    limit: u32,
) -> Result<Vec<DeliveryRow>> {
    let sql = select_deliveries!("where d.task_id = $1 and (position, id) > ($2, $3) order by position, id limit $4");
    sqlx::query_as(sql).bind(&task.id).bind(position).bind(id).bind(i64::from(limit)).fetch_all(db).await
}

pub async fn get(db: &mut PgConnection, visibility: &Visibility, id: &str) -> Result<Option<DeliveryRow>> {
    let sql = select_deliveries!(
        "where id = $1 and (select true from taskledger.tag t where (tag, created_at, t.task_id) = ($2, task_created_at, d.task_id))"
    );
    sqlx::query_as(sql).bind(id).bind(tags::visible(visibility)).fetch_optional(db).await
}

/// Queues a delivery afresh. False if its subscription is gone.
pub async fn retry(db: &mut PgConnection, delivery: &DeliveryRow, now: Time) -> Result<bool> {
    let sql = "with enabled as (update taskledger.subscription set disabled = false where id = $2 returning id)
        update taskledger.delivery set status = 'pending', tries = 0, next_at = $3 where id = $1 and exists (select from enabled)";
    Ok(sqlx::query(sql).bind(&delivery.id).bind(&delivery.subscription_id).bind(now).execute(db).await?.rows_affected()
        > 0)
}

pub async fn prune(db: &mut PgConnection, before: Time, limit: i64) -> Result<u64> {
    let sql = "delete from taskledger.delivery where id = any(array(
        select id from taskledger.delivery where status <> 'pending' and next_at < $1 limit $2 for update skip locked))";
    Ok(sqlx::query(sql).bind(before).bind(limit).execute(db).await?.rows_affected())
}
