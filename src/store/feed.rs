//! The outbox, and the feed that the relay empties it into.

use super::Result;
use super::listing::role_tag;
use crate::domain::Time;
use sqlx::{Executor, PgConnection};

/// A place in the feed. The time tells it from the same number in a ledger that was restored from a backup.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, sqlx::FromRow)]
pub struct Mark {
    pub position: i64,
    pub at: Time,
}

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Entry {
    #[sqlx(flatten)]
    pub mark: Mark,
    pub task_id: String,
    pub seq: i32,
    pub version: i32,
    #[sqlx(rename = "type")]
    pub kind: String,
    pub state: String,
    pub actor: String,
}

#[derive(Debug, sqlx::FromRow)]
pub struct Published {
    pub events: i64,
    pub deliveries: i64,
    pub oldest: Option<Time>,
}

/// Needs the relay's lock.
pub async fn publish(db: &mut PgConnection, now: Time) -> Result<Published> {
    let sql = "
        with moved as (delete from outbox returning *),
        published as (
            insert into feed
            select (select coalesce(max(position), 0) from feed) + row_number() over (order by at, task_id, seq), * from moved
            returning position, task_id, task_created_at, type, at
        ),
        queued as (
            insert into delivery (id, subscription_id, position, task_id, due_at)
            select 'msg_' || replace(gen_random_uuid()::text, '-', ''), s.id, p.position, p.task_id, $1
            from subscription s left join role r on r.name = s.role cross join published p
            where not s.disabled and (s.types is null or p.type = any(s.types)) and (s.role is null or r.sees_all
                or (select true from tag where (tag, created_at, task_id) = ($2 || s.role, p.task_created_at, p.task_id)))
            returning 1
        )
        select count(*) as events, min(at) as oldest, (select count(*) from queued) as deliveries from published";
    sqlx::query_as(sql).bind(now).bind(role_tag("")).fetch_one(db).await
}

/// The relay scans the outbox whole, so it cannot leave the dead rows for autovacuum's next round.
pub async fn vacuum_outbox(db: &mut PgConnection) -> Result<()> {
    db.execute("vacuum (skip_locked, truncate false) outbox").await.map(drop)
}

/// The last entry at or before `position`.
pub async fn mark_at(db: &mut PgConnection, position: i64) -> Result<Mark> {
    let sql = "select position, at from feed where position <= $1 order by position desc limit 1";
    Ok(sqlx::query_as(sql).bind(position).fetch_optional(db).await?.unwrap_or_default())
}

pub async fn head(db: &mut PgConnection) -> Result<Mark> {
    mark_at(db, i64::MAX).await
}

/// Entries in `(from, to]`, of the tasks that `participant` takes part in, if one is given.
pub async fn entries(
    db: &mut PgConnection,
    (from, to): (i64, i64),
    participant: Option<&str>,
    limit: u32,
) -> Result<Vec<Entry>> {
    let sql = "select position, at, task_id, seq, version, type, state, actor from feed f where position > $1 and position <= $2
        and ($3::text is null or (select true from tag t where (t.tag, t.created_at, t.task_id) = ($3, f.task_created_at, f.task_id)))
        order by position limit $4";
    sqlx::query_as(sql).bind(from).bind(to).bind(participant.map(role_tag)).bind(i64::from(limit)).fetch_all(db).await
}

/// Which of these tasks moved in `(from, to]`, and which roles had news.
pub async fn news(
    db: &mut PgConnection,
    (from, to): (i64, i64),
    task_ids: &[String],
) -> Result<(Vec<String>, Vec<String>)> {
    let sql = "with recent as (select task_id, news_for from feed where position > $1 and position <= $2)
        select array(select task_id from recent intersect select unnest($3::text[])),
            array(select unnest(string_to_array(news_for, ' ')) from (select distinct news_for from recent) roles)";
    sqlx::query_as(sql).bind(from).bind(to).bind(task_ids).fetch_one(db).await
}
