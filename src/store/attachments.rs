//! Files, in pieces, so that no statement and no request holds a whole one.

use super::{Result, documents};
use crate::domain::Time;
use crate::domain::attachment::{Attachment, Used};
use crate::domain::names::{Project, TaskId};
use crate::to_json;
use sqlx::PgConnection;

pub const PIECE_BYTES: usize = 256 << 10;

pub async fn begin(db: &mut PgConnection, id: &str, task_id: &TaskId, project: &Project, now: Time) -> Result<()> {
    let sql = "insert into taskledger.attachment (id, task_id, project, begun_at) values ($1, $2, $3, $4)";
    sqlx::query(sql).bind(id).bind(task_id).bind(project).bind(now).execute(db).await.map(drop)
}

pub async fn add_piece(db: &mut PgConnection, id: &str, number: i32, bytes: &[u8]) -> Result<()> {
    let sql = "insert into taskledger.attachment_piece (attachment_id, number, bytes) values ($1, $2, $3)";
    sqlx::query(sql).bind(id).bind(number).bind(bytes).execute(db).await.map(drop)
}

/// Makes the pieces a file, or brings its description up to date.
pub async fn describe(db: &mut PgConnection, attachment: &Attachment) -> Result<()> {
    let query = sqlx::query("update taskledger.attachment set size = $2, sha256 = $3, doc = $4 where id = $1");
    query
        .bind(&attachment.id)
        .bind(attachment.size as i64)
        .bind(&attachment.sha256)
        .bind(to_json(attachment))
        .execute(db)
        .await
        .map(drop)
}

pub async fn used(db: &mut PgConnection, task_id: &TaskId, project: &Project) -> Result<Used> {
    let sql = "select (select coalesce(sum(size), 0) from taskledger.attachment where task_id = $1)::bigint,
        (select coalesce(sum(size), 0) from taskledger.attachment where project = $2)::bigint";
    let (by_task, by_project): (i64, i64) = sqlx::query_as(sql).bind(task_id).bind(project).fetch_one(db).await?;
    Ok(Used { by_task: by_task as u64, by_project: by_project as u64 })
}

pub async fn of_task(db: &mut PgConnection, task_id: &TaskId) -> Result<Vec<Attachment>> {
    let query = sqlx::query_as("select id, doc from taskledger.attachment where task_id = $1 and doc is not null");
    let rows: Vec<(String, String)> = query.bind(task_id).fetch_all(db).await?;
    rows.iter().map(|(id, doc)| documents::decode("attachment", id, doc)).collect()
}

pub async fn get(db: &mut PgConnection, id: &str) -> Result<Option<Attachment>> {
    let query = sqlx::query_scalar("select doc from taskledger.attachment where id = $1 and doc is not null");
    let doc: Option<String> = query.bind(id).fetch_optional(db).await?;
    doc.map(|doc| documents::decode("attachment", id, &doc)).transpose()
}

/// `None` past the end, and if the file has been redacted or erased since `attachment` was read.
pub async fn piece(db: &mut PgConnection, attachment: &Attachment, number: i32) -> Result<Option<Vec<u8>>> {
    let sql = "select bytes from taskledger.attachment_piece where attachment_id = $1 and number = $2
        and (select sha256 = $3 from taskledger.attachment where id = $1)";
    sqlx::query_scalar(sql).bind(&attachment.id).bind(number).bind(&attachment.sha256).fetch_optional(db).await
}

/// Locks it against another redaction, until the transaction ends.
pub async fn lock(db: &mut PgConnection, id: &str) -> Result<()> {
    sqlx::query("select from taskledger.attachment where id = $1 for no key update")
        .bind(id)
        .execute(db)
        .await
        .map(drop)
}

pub async fn replace_piece(db: &mut PgConnection, id: &str, number: i32, bytes: &[u8]) -> Result<()> {
    let sql = "update taskledger.attachment_piece set bytes = $3 where attachment_id = $1 and number = $2";
    sqlx::query(sql).bind(id).bind(number).bind(bytes).execute(db).await.map(drop)
}

pub async fn delete(db: &mut PgConnection, id: &str) -> Result<()> {
    sqlx::query("delete from taskledger.attachment where id = $1").bind(id).execute(db).await.map(drop)
}

pub async fn delete_of_task(db: &mut PgConnection, task_id: &TaskId) -> Result<()> {
    sqlx::query("delete from taskledger.attachment where task_id = $1").bind(task_id).execute(db).await.map(drop)
}

/// Takes away some of the uploads that were cut short.
pub async fn prune(db: &mut PgConnection, before: Time) -> Result<u64> {
    let sql = "delete from taskledger.attachment where id = any(array(
        select id from taskledger.attachment where doc is null and begun_at < $1 limit 10 for update skip locked))";
    Ok(sqlx::query(sql).bind(before).execute(db).await?.rows_affected())
}
