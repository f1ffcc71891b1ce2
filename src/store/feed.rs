//! The outbox, and the feed that the relay empties it into.

use super::connection::begin_scan;
use super::{Result, tags};
use crate::domain::Time;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::visibility::Visibility;
use sqlx::{Executor, PgConnection};

/// A place in the feed. The time tells it from the same number in a ledger that was restored from a backup.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, sqlx::FromRow)]
pub struct Mark {
    pub position: i64,
    pub at: Time,
}

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct FeedRow {
    #[sqlx(flatten)]
    pub mark: Mark,
    pub task_id: TaskId,
    pub seq: i32,
    pub version: i32,
    #[sqlx(rename = "type")]
    pub kind: String,
    pub state: String,
    pub actor: RoleName,
}

/// An entry, with whom it concerns.
#[derive(Debug, sqlx::FromRow)]
pub struct News {
    #[sqlx(flatten)]
    pub row: FeedRow,
    news_for: String,
    audience: String,
}

impl News {
    /// The roles whose inbox it is news for.
    pub fn roles(&self) -> impl Iterator<Item = RoleName> {
        self.news_for.split_whitespace().map(Into::into)
    }

    pub fn participants(&self) -> Vec<RoleName> {
        self.audience.split_whitespace().map(Into::into).collect()
    }
}

/// Moves the oldest of the outbox, and gives their number. Needs the relay's lock.
pub async fn publish(db: &mut PgConnection, most: i64) -> Result<i64> {
    let sql = "
        with moved as (
            delete from taskledger.outbox
            where ctid = any(array(select ctid from taskledger.outbox order by at, task_id, seq limit $1)) returning *
        )
        insert into taskledger.feed
        select (select coalesce(max(position), 0) from taskledger.feed) + row_number() over (order by at, task_id, seq), * from moved";
    Ok(sqlx::query(sql).bind(most).execute(db).await?.rows_affected() as i64)
}

/// The relay scans the outbox whole, so it cannot leave the dead rows for autovacuum's next round.
pub async fn vacuum_outbox(db: &mut PgConnection) -> Result<()> {
    db.execute("vacuum (skip_locked, truncate false) taskledger.outbox").await.map(drop)
}

/// The last entry at or before `position`.
pub async fn mark_at(db: &mut PgConnection, position: i64) -> Result<Mark> {
    let sql = "select position, at from taskledger.feed where position <= $1 order by position desc limit 1";
    Ok(sqlx::query_as(sql).bind(position).fetch_optional(db).await?.unwrap_or_default())
}

pub async fn head(db: &mut PgConnection) -> Result<Mark> {
    mark_at(db, i64::MAX).await
}

/// The rows in `(from, to]`.
pub async fn between(
    db: &mut PgConnection,
    visibility: &Visibility,
    (from, to): (i64, i64),
    limit: u32,
) -> Result<Vec<FeedRow>> {
    if from >= to {
        return Ok(vec![]);
    }
    let sql = "select position, at, task_id, seq, version, type, state, actor from taskledger.feed f where position > $1 and position <= $2
        and ($3 = $4 or (select true from taskledger.tag t where (t.tag, t.created_at, t.task_id) = ($3, f.task_created_at, f.task_id)))
        order by position limit $5";
    let query = sqlx::query_as(sql).bind(from).bind(to).bind(tags::visible(visibility)).bind(tags::ALL);
    let mut db = begin_scan(db).await?;
    let rows = query.bind(i64::from(limit)).fetch_all(&mut *db).await?;
    db.commit().await?;
    Ok(rows)
}

/// The visible tasks that have the latest of the feed's last `stretch` entries, the latest first.
pub async fn latest_tasks(
    db: &mut PgConnection,
    visibility: &Visibility,
    stretch: i64,
    limit: i64,
) -> Result<Vec<TaskId>> {
    // An entry that does not name the role is passed over without a lookup.
    let sql = "select task_id from (
            select task_id, position from taskledger.feed f where position > (select max(position) from taskledger.feed) - $1
                and ($5::text is null or audience = '' or strpos(audience, $5) > 0)
                and ($2 = $3 or (select true from taskledger.tag t where (t.tag, t.created_at, t.task_id) = ($2, f.task_created_at, f.task_id)))
            order by position desc limit $4 * 8
        ) latest group by task_id order by max(position) desc limit $4";
    let role = if let Visibility::TasksOf(role) = visibility { Some(role) } else { None };
    let query = sqlx::query_scalar(sql).bind(stretch).bind(tags::visible(visibility)).bind(tags::ALL).bind(limit);
    let mut db = begin_scan(db).await?;
    let ids = query.bind(role).fetch_all(&mut *db).await?;
    db.commit().await?;
    Ok(ids)
}

/// All the entries in `(from, to]`.
pub async fn news(db: &mut PgConnection, (from, to): (i64, i64)) -> Result<Vec<News>> {
    let sql = "select * from taskledger.feed where position > $1 and position <= $2 order by position";
    sqlx::query_as(sql).bind(from).bind(to).fetch_all(db).await
}
