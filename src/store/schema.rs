//! The schema `taskledger`: making it, moving an older ledger into it, and migrating it.

use super::connection::has_code;
use super::{connect, upgrade};
use crate::domain::Time;
use anyhow::{Context, Result, anyhow, ensure};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, PgTransaction};

/// The number of the last migration.
pub(super) const FORMAT: i64 = 2;
/// Format 1 kept these wherever the search path put them.
const FORMAT_1_TABLES: [&str; 21] = [
    "ledger_migration",
    "ledger",
    "role",
    "token",
    "scope",
    "task",
    "tag",
    "event",
    "outbox",
    "feed",
    "reply",
    "link",
    "nudge",
    "lock",
    "report",
    "deployment",
    "subscription",
    "delivery",
    "search",
    "tally",
    "session",
];
const DEADLOCK: &str = "40P01";

pub async fn migrate(options: &PgConnectOptions) -> Result<()> {
    let mut connection = connect(options).await?;
    let mut tries_left = 5;
    loop {
        let migrating = async {
            let mut db = begin_migration(&mut connection).await?;
            bring_up_to_date(&mut db).await?;
            anyhow::Ok(db.commit().await?)
        };
        match migrating.await {
            // A replica of the older release is still running, and takes the tables in another order.
            Err(error) if tries_left > 0 && error.downcast_ref().is_some_and(|error| has_code(error, &[DEADLOCK])) => {
                tries_left -= 1
            }
            Err(error) if error.is::<sqlx::Error>() => {
                anyhow::bail!("cannot open the ledger: {}", super::explain(&error.downcast()?))
            }
            outcome => break outcome?,
        }
    }
    Ok(connection.close().await?)
}

/// Replicas that start together take turns. The migrator's own lock belongs to the session, which PgBouncer does not keep.
/// Inside, the schema exists and holds the ledger if there is one, and it is the search path.
pub(super) async fn begin_migration(connection: &mut PgConnection) -> Result<PgTransaction<'_>> {
    let begin =
        "begin isolation level read committed; set local statement_timeout = 0; select pg_advisory_xact_lock(7420, 0)";
    let mut db = connection.begin_with(begin).await?;
    let encoding: String = sqlx::query_scalar("select current_setting('server_encoding')").fetch_one(&mut *db).await?;
    ensure!(encoding == "UTF8", "the database's encoding is {encoding}; create it with ENCODING 'UTF8'");
    // `if not exists` would need the right to create one even where it exists.
    if sqlx::query_scalar("select to_regnamespace('taskledger') is null").fetch_one(&mut *db).await? {
        db.execute("create schema taskledger").await.map_err(|error| anyhow::anyhow!(super::explain(&error))).context(
            "cannot create the schema `taskledger`; have the database's owner run `create schema taskledger authorization ROLE` for the ledger's role",
        )?;
    }
    if let Some(home) = format_1_home(&mut db).await? {
        move_in(&mut db, &home).await?;
    }
    db.execute("set local search_path = taskledger").await?;
    Ok(db)
}

/// The schema, quoted for SQL, in which the search path has a ledger outside `taskledger`.
async fn format_1_home(db: &mut PgConnection) -> Result<Option<String>> {
    let sql = "select relnamespace::regnamespace::text from pg_class join pg_namespace n on n.oid = relnamespace
        where relname = 'ledger_migration' and relkind = 'r' and nspname = any(current_schemas(false)) and nspname <> 'taskledger'
        order by array_position(current_schemas(false), nspname) limit 1";
    Ok(sqlx::query_scalar(sql).fetch_optional(db).await?)
}

async fn move_in(db: &mut PgConnection, home: &str) -> Result<()> {
    if stored_format(db).await?.is_some() {
        return refuse_second_ledger(db, home).await;
    }
    let tables = FORMAT_1_TABLES.map(|table| format!("{home}.{table}"));
    let mut statements = vec![format!("lock table {}", tables.join(", "))];
    statements.extend(tables.iter().map(|table| format!("alter table {table} set schema taskledger")));
    statements.extend([
        format!("alter sequence {home}.fence set schema taskledger"),
        format!("alter function {home}.still_holds(boolean) set schema taskledger"),
        format!("alter function {home}.enter_epoch(bigint) set schema taskledger"),
        // The older release looks here as it starts. Finding nothing, it would serve a new and empty ledger.
        // `distinct` keeps the view from being written through.
        format!("create view {home}.ledger_migration as select distinct version, success, checksum from taskledger.ledger_migration"),
    ]);
    db.execute(AssertSqlSafe(statements.join("; "))).await?;
    Ok(())
}

/// One that the older release made since, by being started here by mistake, is no reason to stop.
async fn refuse_second_ledger(db: &mut PgConnection, home: &str) -> Result<()> {
    let installed = |schema: &str| AssertSqlSafe(format!("select max(installed_on) from {schema}.ledger_migration"));
    let other: Option<Time> = sqlx::query_scalar(installed(home)).fetch_one(&mut *db).await?;
    let own: Option<Time> = sqlx::query_scalar(installed("taskledger")).fetch_one(db).await?;
    ensure!(
        other > own,
        "this database has one ledger in the schema `taskledger` and another in `{home}`; back the second up with the release that serves it, and restore it into a database of its own"
    );
    tracing::warn!("an older taskledger has made a second ledger in the schema `{home}`, which this one ignores");
    Ok(())
}

fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!();
    migrator.set_locking(false).dangerous_set_table_name("ledger_migration");
    migrator
}

pub(super) async fn stored_format(db: &mut PgConnection) -> Result<Option<i64>> {
    if sqlx::query_scalar("select to_regclass('taskledger.ledger_migration') is null").fetch_one(&mut *db).await? {
        return Ok(None);
    }
    Ok(sqlx::query_scalar("select max(version) from taskledger.ledger_migration").fetch_one(db).await?)
}

fn newer_format(format: i64) -> anyhow::Error {
    anyhow!("this ledger has schema version {format}, from a newer taskledger; upgrade this binary")
}

pub(super) async fn migrate_to(db: &mut PgConnection, format: i64) -> Result<()> {
    match migrator().run_direct(Some(format), db, false).await {
        Err(MigrateError::VersionMissing(format)) => Err(newer_format(format)),
        outcome => Ok(outcome?),
    }
}

pub(super) async fn bring_up_to_date(db: &mut PgConnection) -> Result<()> {
    let stored = stored_format(db).await?;
    if let Some(format) = stored.filter(|format| *format < FORMAT) {
        tracing::info!("upgrading the ledger from format {format} to {FORMAT}");
        // Each write that is under way holds this table, so it either ends first or sees the new format.
        db.execute("lock table taskledger.ledger_migration").await?;
    }
    migrate_to(db, FORMAT).await?;
    if stored != Some(FORMAT) {
        upgrade::rebuild(db, stored.unwrap_or(FORMAT)).await?;
    }
    Ok(())
}

/// For tools that read the tables as they are, and must not migrate them under a running server.
pub(super) async fn require_current_format(db: &mut PgConnection) -> Result<()> {
    let format = match stored_format(db).await? {
        Some(format) => format,
        None => format_1_home(db).await?.map(|_| 1).context("this database holds no ledger")?,
    };
    ensure!(
        format >= FORMAT,
        "this ledger has the older schema {format}; use the taskledger that serves it, or `serve` it with this one first"
    );
    if format > FORMAT { Err(newer_format(format)) } else { Ok(()) }
}

/// Takes away an unused ledger, so that it can be made again in a backup's format.
pub(super) async fn clear(db: &mut PgConnection) -> Result<()> {
    bring_up_to_date(db).await?;
    let tables = super::archive::TABLES.iter().chain(&super::archive::LEFT_OUT);
    let tables: Vec<_> = tables.map(|table| format!("taskledger.{table}")).collect();
    let sql = format!(
        "drop view tasks, handoffs, entries, events; drop table {}; drop sequence fence;
        drop function still_holds, require_format, enter_write, lock_guards, mark_guards, readable, from_microseconds;
        delete from ledger_migration",
        tables.join(", ")
    );
    db.execute(AssertSqlSafe(sql)).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_format_is_the_last_migration() {
        assert_eq!(super::migrator().iter().map(|migration| migration.version).max(), Some(super::FORMAT));
    }
}
