//! Reading and locking task rows.

use super::{Result, from_doc, from_docs};
use crate::domain::Time;
use crate::domain::task::Task;
use sqlx::PgConnection;

pub async fn get(db: &mut PgConnection, id: &str) -> Result<Option<Task>> {
    let doc: Option<String> =
        sqlx::query_scalar("select doc from task where id = $1").bind(id).fetch_optional(db).await?;
    doc.as_deref().map(from_doc).transpose()
}

pub async fn get_many(db: &mut PgConnection, ids: &[String]) -> Result<Vec<Task>> {
    from_docs(sqlx::query_scalar("select doc from task where id = any($1)").bind(ids).fetch_all(db).await?)
}

/// Locks in the order of the ids, so that two writers cannot deadlock.
pub async fn lock(db: &mut PgConnection, ids: &[&str]) -> Result<()> {
    sqlx::query("select from task where id = any($1) order by id for no key update")
        .bind(ids)
        .execute(db)
        .await
        .map(drop)
}

pub async fn claimable(db: &mut PgConnection, role: &str, except: &[String], limit: i64) -> Result<Vec<String>> {
    let sql = "select id from task where claimable and waiting_on = $1 and id <> all($2) order by priority, created_at, id limit $3";
    sqlx::query_scalar(sql).bind(role).bind(except).bind(limit).fetch_all(db).await
}

pub async fn with_timer_due(db: &mut PgConnection, now: Time, limit: i64) -> Result<Vec<String>> {
    sqlx::query_scalar("select id from task where timer_at <= $1 order by timer_at limit $2")
        .bind(now)
        .bind(limit)
        .fetch_all(db)
        .await
}
