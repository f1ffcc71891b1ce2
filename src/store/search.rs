//! What the indexer keeps for each task: its search terms, and what it adds to the statistics.

use super::Result;
use super::parameters::column;
use crate::domain::Time;
use crate::domain::names::TaskId;
use crate::domain::stats::Contribution;
use sqlx::PgConnection;

pub struct Indexed {
    pub task_id: TaskId,
    pub created_at: Time,
    pub terms: Vec<i64>,
    pub contribution: Contribution,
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

pub async fn index(db: &mut PgConnection, tasks: &[Indexed]) -> Result<()> {
    // An array of arrays must be square, so the terms go as one array and each task takes its slice.
    let sql = "insert into taskledger.search (task_id, created_at, contribution, terms)
        select id, created_at, contribution, ($6::bigint[])[last - count + 1:last]
        from unnest($1::text[], $2::timestamptz[], $3::text[], $4::int[], $5::int[]) t(id, created_at, contribution, count, last)
        on conflict (task_id) do update set terms = excluded.terms, contribution = excluded.contribution";
    let counts = column(tasks, |task| task.terms.len() as i32);
    let running_total = |sum: &mut i32, count: &i32| {
        *sum += count;
        Some(*sum)
    };
    let lasts: Vec<i32> = counts.iter().scan(0, running_total).collect();
    let query = sqlx::query(sql)
        .bind(column(tasks, |task| &task.task_id))
        .bind(column(tasks, |task| task.created_at))
        .bind(column(tasks, |task| crate::to_json(&task.contribution)))
        .bind(counts)
        .bind(lasts)
        .bind(tasks.iter().flat_map(|task| &task.terms).copied().collect::<Vec<i64>>());
    query.execute(db).await.map(drop)
}

pub async fn advance(db: &mut PgConnection, position: i64) -> Result<()> {
    sqlx::query("update taskledger.ledger_state set indexed_to = $1").bind(position).execute(db).await.map(drop)
}
