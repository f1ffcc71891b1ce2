//! Reading history.

use super::{Result, from_doc, from_docs};
use crate::domain::event::{Change, Event};
use crate::domain::record::Record;
use futures_util::stream::BoxStream;
use sqlx::PgConnection;
use std::collections::HashMap;

/// The events that make up a task's record, up to `seq`.
pub async fn of_record(db: &mut PgConnection, task_id: &str, seq: u32) -> Result<Vec<Event>> {
    let sql = "select doc from event where task_id = $1 and seq <= $2 and type <> all($3) order by seq";
    from_docs(sqlx::query_scalar(sql).bind(task_id).bind(seq as i32).bind(Change::CHATTER).fetch_all(db).await?)
}

/// Every id gets a record; that of an unknown task is empty.
pub async fn records(db: &mut PgConnection, task_ids: &[String]) -> Result<HashMap<String, Record>> {
    let sql = "select doc from event where task_id = any($1) and type <> all($2) order by task_id, seq";
    let docs: Vec<String> = sqlx::query_scalar(sql).bind(task_ids).bind(Change::CHATTER).fetch_all(db).await?;
    let mut records: HashMap<_, _> = task_ids.iter().map(|id| (id.clone(), Record::default())).collect();
    for doc in docs {
        let event: Event = from_doc(&doc)?;
        records.entry(event.task_id.clone()).or_default().apply(&event);
    }
    Ok(records)
}

/// Every event of these tasks, in order, each with its seq. Parsing so many is left to a thread that may block.
pub fn unparsed<'a>(db: &'a mut PgConnection, task_ids: &'a [String]) -> BoxStream<'a, Result<(i32, String)>> {
    sqlx::query_as("select seq, doc from event where task_id = any($1) order by task_id, seq").bind(task_ids).fetch(db)
}

pub async fn page(
    db: &mut PgConnection,
    task_id: &str,
    of_type: Option<&str>,
    after: u32,
    limit: u32,
) -> Result<Vec<Event>> {
    let sql = "select doc from event where task_id = $1 and seq > $2 and ($3::text is null or type = $3) order by seq limit $4";
    from_docs(
        sqlx::query_scalar(sql)
            .bind(task_id)
            .bind(i64::from(after))
            .bind(of_type)
            .bind(i64::from(limit))
            .fetch_all(db)
            .await?,
    )
}
