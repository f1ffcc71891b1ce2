//! Keeping PostgreSQL's cached plans suited to the tables.

use super::Result;
use sqlx::{AssertSqlSafe, Executor, PgConnection};

/// The plans here depend on a table's size, not on its values.
const SMALL_SAMPLE: &str = "set local default_statistics_target = 10";

/// A plan that was cached while a table was small may scan it, and would go on doing so until autovacuum came round:
/// a minute, or a hundred thousand tasks. So each table is analysed as soon as it has doubled, which drops its plans.
pub async fn refresh(db: &mut PgConnection) -> Result<()> {
    let sql =
        "select oid::regclass::text from pg_class where relnamespace = 'taskledger'::regnamespace and relkind = 'r'
        and pg_relation_size(oid) / current_setting('block_size')::int > 2 * relpages + 16 and relname <> 'outbox'";
    let grown: Vec<String> = sqlx::query_scalar(sql).fetch_all(&mut *db).await?;
    for table in grown {
        db.execute(AssertSqlSafe(format!("{SMALL_SAMPLE}; analyze (skip_locked) {table}"))).await?;
    }
    Ok(())
}
