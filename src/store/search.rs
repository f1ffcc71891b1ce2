//! What the indexer keeps for each task: its search terms, and what it adds to the statistics.

use super::{Result, to_doc};
use crate::domain::Time;
use crate::domain::stats::Contribution;
use sqlx::PgConnection;

pub struct Indexed {
    pub task_id: String,
    pub created_at: Time,
    pub terms: Vec<i64>,
    pub contribution: Contribution,
}

/// Takes the indexer's turn until the transaction ends, and gives the feed position reached.
pub async fn take_turn(db: &mut PgConnection) -> Result<i64> {
    sqlx::raw_sql("set local idle_in_transaction_session_timeout = '10s'; select pg_advisory_xact_lock(7420, 3)")
        .execute(&mut *db)
        .await?;
    sqlx::query_scalar("select indexed_to from ledger").fetch_one(db).await
}

/// The tasks in the `limit` feed entries after `from`, and the last of those positions.
pub async fn stale(db: &mut PgConnection, from: i64, limit: i64) -> Result<(Vec<String>, i64)> {
    let sql = "select coalesce(array_agg(distinct task_id), '{}'), coalesce(max(position), $1) from feed where position > $1 and position <= $1 + $2";
    sqlx::query_as(sql).bind(from).bind(limit).fetch_one(db).await
}

pub async fn index(db: &mut PgConnection, tasks: &[Indexed]) -> Result<()> {
    // An array of arrays must be square, so the terms go as one array and each task takes its slice.
    let sql = "insert into search (task_id, created_at, contribution, terms)
        select id, created_at, contribution, ($6::bigint[])[last - count + 1:last]
        from unnest($1::text[], $2::timestamptz[], $3::text[], $4::int[], $5::int[]) t(id, created_at, contribution, count, last)
        on conflict (task_id) do update set terms = excluded.terms, contribution = excluded.contribution";
    let counts: Vec<i32> = tasks.iter().map(|task| task.terms.len() as i32).collect();
    let lasts: Vec<i32> = counts.iter().scan(0, |sum, count| Some(*sum + count).inspect(|next| *sum = *next)).collect();
    let query = sqlx::query(sql)
        .bind(tasks.iter().map(|task| task.task_id.as_str()).collect::<Vec<_>>())
        .bind(tasks.iter().map(|task| task.created_at).collect::<Vec<_>>())
        .bind(tasks.iter().map(|task| to_doc(&task.contribution)).collect::<Vec<_>>())
        .bind(counts)
        .bind(lasts)
        .bind(tasks.iter().flat_map(|task| &task.terms).copied().collect::<Vec<i64>>());
    query.execute(db).await.map(drop)
}

pub async fn advance(db: &mut PgConnection, position: i64) -> Result<()> {
    sqlx::query("update ledger set indexed_to = $1").bind(position).execute(db).await.map(drop)
}
