//! Idempotency keys, and the replies that they stand for.

use super::{Result, documents};
use crate::domain::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::PgConnection;
use uuid::Uuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    /// A hash of the token, the instance and the caller's key.
    pub id: Uuid,
    pub request_digest: i64,
}

#[derive(Debug, Clone)]
pub struct StoredReply {
    pub key: Key,
    pub(super) doc: String,
}

impl StoredReply {
    pub fn new(key: Key, reply: &impl Serialize) -> Self {
        StoredReply { key, doc: crate::to_json(reply) }
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        documents::decode("reply", &self.key.id.to_string(), &self.doc)
    }
}

pub async fn keep(db: &mut PgConnection, reply: &StoredReply, now: Time) -> Result<()> {
    let query = sqlx::query("insert into taskledger.reply (kept_at, key, request_digest, doc) values ($1, $2, $3, $4)");
    query.bind(now).bind(reply.key.id).bind(reply.key.request_digest).bind(&reply.doc).execute(db).await.map(drop)
}

pub async fn prune(db: &mut PgConnection, before: Time, limit: i64) -> Result<u64> {
    let sql = "delete from taskledger.reply
        where key = any(array(select key from taskledger.reply where kept_at < $1 limit $2 for update skip locked))";
    Ok(sqlx::query(sql).bind(before).bind(limit).execute(db).await?.rows_affected())
}
