//! Reading history.

use super::tasks::{Visible, hide_links};
use super::{Result, documents};
use crate::domain::event::{Change, Event};
use crate::domain::names::TaskId;
use crate::domain::record::Record;
use crate::domain::visibility::Visibility;
use crate::heavy;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};
use std::collections::HashMap;

/// Which of a task's events to read. The default is all of them.
#[derive(Default)]
pub struct Selection<'a> {
    pub after_seq: u32,
    pub only_type: Option<&'a str>,
    /// Leaves out the events that add nothing to the record. A task cannot be replayed from the rest.
    pub skips_chatter: bool,
    pub limit: Option<u32>,
}

fn event_in(row: &PgRow, task_id: &TaskId) -> Result<Event> {
    documents::decode("event", task_id, row.try_get("doc")?)
}

/// In order, and no later than `task` as it was read.
pub async fn of_task(
    db: &mut PgConnection,
    visibility: &Visibility,
    task: &Visible,
    wanted: Selection<'_>,
) -> Result<Vec<Event>> {
    let sql = "select doc from taskledger.event where task_id = $1 and seq > $2 and seq <= $3
        and ($4::text is null or type = $4) and type <> all($5) order by seq limit $6";
    heavy::check(task.bulk_kib)?;
    let skipped = if wanted.skips_chatter { &Change::CHATTER[..] } else { &[] };
    let query = sqlx::query(sql).bind(&task.id).bind(i64::from(wanted.after_seq)).bind(i64::from(task.seq));
    let query = query.bind(wanted.only_type).bind(skipped).bind(wanted.limit.map(i64::from));
    let mut events = query.try_map(|row| event_in(&row, &task.id)).fetch_all(&mut *db).await?;
    hide_links(db, visibility, &mut events).await?;
    Ok(events)
}

/// For a notification about a task that its reader has been found to see. `None` if the event is damaged.
pub async fn one(db: &mut PgConnection, visibility: &Visibility, task_id: &TaskId, seq: u32) -> Result<Option<Event>> {
    let query = sqlx::query_scalar("select doc from taskledger.event where task_id = $1 and seq = $2");
    let docs = query.bind(task_id).bind(seq as i32).fetch_all(&mut *db).await?;
    let mut events = documents::events(task_id, &docs).unwrap_or_default();
    hide_links(db, visibility, &mut events).await?;
    Ok(events.pop())
}

/// For the rules. Every id gets a record; that of an unknown task is empty.
pub async fn records(db: &mut PgConnection, task_ids: &[TaskId]) -> Result<HashMap<TaskId, Record>> {
    let sql =
        "select task_id, doc from taskledger.event where task_id = any($1) and type <> all($2) order by task_id, seq";
    let mut rows = sqlx::query(sql).bind(task_ids).bind(Change::CHATTER).fetch(db);
    let mut records: HashMap<_, _> = task_ids.iter().map(|id| (id.clone(), Record::default())).collect();
    while let Some(row) = rows.try_next().await? {
        let task_id = row.try_get("task_id")?;
        let event = event_in(&row, &task_id)?;
        records.entry(task_id).or_default().apply(&event);
    }
    Ok(records)
}

/// For the ledger's own work, which must be aside.
pub async fn history(db: &mut PgConnection, task_id: &TaskId) -> Result<Vec<Event>> {
    let query = sqlx::query("select doc from taskledger.event where task_id = $1 order by seq").bind(task_id);
    query.try_map(|row| event_in(&row, task_id)).fetch_all(db).await
}

/// The same for many tasks, one after another. A damaged event is `None`.
pub fn histories<'a>(
    db: &'a mut PgConnection,
    task_ids: &'a [TaskId],
) -> BoxStream<'a, Result<(TaskId, Option<Event>)>> {
    let sql = "select id, doc from unnest($1::text[]) id, lateral (select doc from taskledger.event where task_id = id order by seq) own";
    let read = |row: PgRow| {
        let task_id = row.try_get("id")?;
        let event = event_in(&row, &task_id).ok();
        Ok((task_id, event))
    };
    sqlx::query(sql).bind(task_ids).try_map(read).fetch(db)
}
