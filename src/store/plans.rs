//! Keeping PostgreSQL's cached plans suited to the tables.

use super::Result;
use sqlx::{AssertSqlSafe, Executor, PgConnection};

/// A plan that was cached while a table was small may scan it, and would go on doing so until autovacuum came round:
/// a minute, or a hundred thousand tasks. So each table is analysed as soon as it has doubled, which drops its plans.
pub async fn refresh(db: &mut PgConnection) -> Result<()> {
    let sql =
        "select oid::regclass::text from pg_class where relnamespace = 'taskledger'::regnamespace and relkind = 'r'
        and pg_relation_size(oid) / current_setting('block_size')::int > 2 * relpages + 16 and relname <> 'outbox'";
    let grown: Vec<String> = sqlx::query_scalar(sql).fetch_all(&mut *db).await?;
    for table in grown {
        db.execute(AssertSqlSafe(format!("analyze (skip_locked) {table}"))).await?;
    }
    Ok(())
}
