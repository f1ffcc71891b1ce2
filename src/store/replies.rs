//! Idempotency keys, and the replies that they stand for.

use super::Result;
use crate::domain::Time;
use sqlx::PgConnection;
use uuid::Uuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    /// A hash of the token, the instance and the caller's key.
    pub id: Uuid,
    pub request_digest: i64,
}

#[derive(Debug, Clone)]
pub struct Stored {
    pub key: Key,
    pub doc: String,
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
