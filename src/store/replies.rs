//! Idempotency keys, and the replies that they stand for.

use super::Result;
use crate::domain::Time;
use sqlx::PgConnection;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    /// A hash of the token, the instance and the caller's key.
    pub id: [u8; 16],
    pub request_digest: i64,
}

#[derive(Debug, Clone)]
pub struct Stored {
    pub key: Key,
    pub doc: String,
}

/// What every write reads once it has its locks.
pub struct Moment {
    pub now: Time,
    pub team_revision: i64,
    pub replies: Vec<Stored>,
}

/// A query of its own: as part of the locking one, it would miss what the lock's last holder committed.
pub async fn moment(db: &mut PgConnection, keys: &[Key]) -> Result<Moment> {
    type Row = (Time, i64, Option<[u8; 16]>, Option<i64>, Option<String>);
    let sql = "select clock_timestamp(), team_revision, key, request_digest, doc from ledger left join reply on key = any($1)";
    let rows: Vec<Row> =
        sqlx::query_as(sql).bind(keys.iter().map(|key| &key.id[..]).collect::<Vec<_>>()).fetch_all(db).await?;
    let &(now, team_revision, ..) = rows.first().ok_or(sqlx::Error::RowNotFound)?;
    let stored = |(.., id, digest, doc): Row| Some(Stored { key: Key { id: id?, request_digest: digest? }, doc: doc? });
    Ok(Moment { now, team_revision, replies: rows.into_iter().filter_map(stored).collect() })
}

pub async fn keep(db: &mut PgConnection, reply: &Stored, now: Time) -> Result<()> {
    let query = sqlx::query("insert into reply (at, key, request_digest, doc) values ($1, $2, $3, $4)");
    query.bind(now).bind(reply.key.id).bind(reply.key.request_digest).bind(&reply.doc).execute(db).await.map(drop)
}

pub async fn prune(db: &mut PgConnection, before: Time, limit: i64) -> Result<u64> {
    let sql =
        "delete from reply where key = any(array(select key from reply where at < $1 limit $2 for update skip locked))";
    Ok(sqlx::query(sql).bind(before).bind(limit).execute(db).await?.rows_affected())
}
