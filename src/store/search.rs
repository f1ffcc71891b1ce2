//! What the indexer keeps for each task: its search terms, and what it adds to the statistics.

use super::parameters::column;
use super::{Result, documents, tags};
use crate::domain::Time;
use crate::domain::names::TaskId;
use crate::domain::stats::Contribution;
use crate::domain::visibility::Sight;
use sqlx::PgConnection;

use std::collections::HashMap;

#[derive(PartialEq)]
pub struct Counted {
    pub contribution: Contribution,
    /// Of the texts that its terms were made from.
    pub text_digest: i64,
    /// The tags of those who see it, with spaces between.
    pub(super) seen_by: String,
}

impl Counted {
    pub fn new(contribution: Contribution, text_digest: i64, sights: &[Sight]) -> Counted {
        Counted { contribution, text_digest, seen_by: column(sights, tags::of_sight).join(" ") }
    }
}

pub struct Terms {
    pub task_id: TaskId,
    pub created_at: Time,
    pub terms: Vec<i64>,
}

/// The feed position that the index has reached. Needs the indexers' lock.
pub async fn indexed_to(db: &mut PgConnection) -> Result<i64> {
    sqlx::query_scalar("select indexed_to from taskledger.ledger_state").fetch_one(db).await
}

/// The tasks in the `limit` feed entries after `from`, and the last of those positions.
pub async fn stale(db: &mut PgConnection, from: i64, limit: i64) -> Result<(Vec<TaskId>, i64)> {
    let sql = "select coalesce(array_agg(distinct task_id), '{}'), coalesce(max(position), $1)
        from taskledger.feed where position > $1 and position <= $1 + $2";
    sqlx::query_as(sql).bind(from).bind(limit).fetch_one(db).await
}

/// Some of the tasks that are to be counted again, which they no longer are once `db` commits.
pub async fn take_recounts(db: &mut PgConnection, limit: i64) -> Result<Vec<TaskId>> {
    let sql = "delete from taskledger.recount where task_id = any(array(select task_id from taskledger.recount order by 1 limit $1))
        returning task_id";
    sqlx::query_scalar(sql).bind(limit).fetch_all(db).await
}

/// For those of these tasks that have been counted.
pub async fn counted(db: &mut PgConnection, task_ids: &[TaskId]) -> Result<HashMap<TaskId, Counted>> {
    let sql = "select task_id, contribution, text_digest, seen_by from taskledger.counted where task_id = any($1)";
    let rows: Vec<(TaskId, String, i64, String)> = sqlx::query_as(sql).bind(task_ids).fetch_all(db).await?;
    let read = |(id, doc, text_digest, seen_by): (TaskId, String, i64, String)| {
        let contribution = documents::decode("counted", &id, &doc).ok()?;
        Some((id, Counted { contribution, text_digest, seen_by }))
    };
    Ok(rows.into_iter().filter_map(read).collect())
}

pub async fn put_counted(db: &mut PgConnection, tasks: &[(TaskId, Counted)]) -> Result<()> {
    let sql = "insert into taskledger.counted (task_id, contribution, text_digest, seen_by)
        select unnest($1::text[]), unnest($2::text[]), unnest($3::bigint[]), unnest($4::text[]) on conflict (task_id)
        do update set contribution = excluded.contribution, text_digest = excluded.text_digest, seen_by = excluded.seen_by";
    let query = sqlx::query(sql)
        .bind(column(tasks, |(id, _)| id))
        .bind(column(tasks, |(_, counted)| crate::to_json(&counted.contribution)))
        .bind(column(tasks, |(_, counted)| counted.text_digest))
        .bind(column(tasks, |(_, counted)| &counted.seen_by));
    query.execute(db).await.map(drop)
}

pub async fn put_terms(db: &mut PgConnection, tasks: &[Terms]) -> Result<()> {
    // An array of arrays must be square, so the terms go as one array and each task takes its slice.
    let sql = "insert into taskledger.search (task_id, created_at, terms)
        select id, created_at, ($5::bigint[])[last - count + 1:last]
        from unnest($1::text[], $2::timestamptz[], $3::int[], $4::int[]) t(id, created_at, count, last)
        on conflict (task_id) do update set terms = excluded.terms";
    let counts = column(tasks, |task| task.terms.len() as i32);
    let running_total = |sum: &mut i32, count: &i32| {
        *sum += count;
        Some(*sum)
    };
    let lasts: Vec<i32> = counts.iter().scan(0, running_total).collect();
    let query = sqlx::query(sql)
        .bind(column(tasks, |task| &task.task_id))
        .bind(column(tasks, |task| task.created_at))
        .bind(counts)
        .bind(lasts)
        .bind(tasks.iter().flat_map(|task| &task.terms).copied().collect::<Vec<i64>>());
    query.execute(db).await.map(drop)
}

pub async fn advance(db: &mut PgConnection, position: i64) -> Result<()> {
    sqlx::query("update taskledger.ledger_state set indexed_to = $1").bind(position).execute(db).await.map(drop)
}
