//! The search index, which follows the feed.

use super::Result;
use crate::domain::Time;
use sqlx::PgConnection;

/// Steps that change no searchable text.
const WORDLESS: [&str; 7] = ["accepted", "started", "retest_passed", "message", "usage_reported", "locked", "unlocked"];

/// Takes the indexer's turn until the transaction ends, and gives the position reached. `None` if another has it.
pub async fn take_turn(db: &mut PgConnection) -> Result<Option<i64>> {
    let sql =
        "select pg_try_advisory_xact_lock(7420, 3), set_config('idle_in_transaction_session_timeout', '30s', true)";
    if !sqlx::query_scalar::<_, bool>(sql).fetch_one(&mut *db).await? {
        return Ok(None);
    }
    sqlx::query_scalar("select indexed_to from ledger").fetch_optional(db).await
}

/// The tasks whose text may have changed in the `limit` feed entries after `from`, and the last of those positions.
pub async fn stale(db: &mut PgConnection, from: i64, limit: i64) -> Result<(Vec<String>, Option<i64>)> {
    let sql = "select coalesce(array_agg(distinct task_id) filter (where type <> all($3)), '{}'), max(position)
        from feed where position > $1 and position <= $1 + $2";
    sqlx::query_as(sql).bind(from).bind(limit).bind(WORDLESS).fetch_one(db).await
}

pub async fn index(db: &mut PgConnection, tasks: &[(String, Time, Vec<i64>)]) -> Result<()> {
    // An array of arrays must be square, so the terms go as one array and each task takes its slice.
    let sql = "insert into search (task_id, created_at, terms)
        select id, created_at, ($5::bigint[])[last - count + 1:last]
        from unnest($1::text[], $2::timestamptz[], $3::int[], $4::int[]) t(id, created_at, count, last)
        on conflict (task_id) do update set terms = excluded.terms where search.terms <> excluded.terms";
    let counts: Vec<i32> = tasks.iter().map(|(.., terms)| terms.len() as i32).collect();
    let lasts: Vec<i32> = counts.iter().scan(0, |sum, count| Some(*sum + count).inspect(|next| *sum = *next)).collect();
    let query = sqlx::query(sql)
        .bind(tasks.iter().map(|(id, ..)| id.as_str()).collect::<Vec<_>>())
        .bind(tasks.iter().map(|(_, created_at, _)| *created_at).collect::<Vec<_>>())
        .bind(counts)
        .bind(lasts)
        .bind(tasks.iter().flat_map(|(.., terms)| terms).copied().collect::<Vec<i64>>());
    query.execute(db).await.map(drop)
}

pub async fn advance(db: &mut PgConnection, position: i64) -> Result<()> {
    sqlx::query("update ledger set indexed_to = $1").bind(position).execute(db).await.map(drop)
}
