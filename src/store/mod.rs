//! All SQL, a file per table or family of queries.

pub mod archive;
pub mod audit;
pub mod changes;
pub mod deliveries;
mod digests;
pub mod events;
pub mod evidence;
pub mod feed;
pub mod links;
pub mod listing;
pub mod replies;
pub mod search;
pub mod sessions;
pub mod snapshot;
pub mod tallies;
pub mod tasks;
pub mod team;

use anyhow::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, Executor, PgConnection, PgPool, PgTransaction};
use std::time::Duration;

pub type Result<T> = sqlx::Result<T>;

/// Every query here has an index. Left to itself, the planner would cache a table scan while a new ledger's tables
/// are empty, and keep it as they grow.
const SESSION: &str = "set enable_seqscan = off; set jit = off; set default_transaction_isolation = 'read committed'";
const PING_LIMIT: Duration = Duration::from_secs(5);

pub fn pool(options: &PgConnectOptions, size: u32) -> PgPool {
    async fn ping(connection: &mut PgConnection) -> Result<bool> {
        let answered = tokio::time::timeout(PING_LIMIT, connection.ping()).await;
        answered.map_err(|_| sqlx::Error::PoolTimedOut)?.map(|()| true)
    }
    PgPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(Duration::from_secs(5))
        .test_before_acquire(false)
        .before_acquire(|connection, idle| {
            Box::pin(
                async move { if idle.idle_for > Duration::from_secs(1) { ping(connection).await } else { Ok(true) } },
            )
        })
        // The pool's own ping on release has no time limit, so a stalled connection would keep its slot for ever.
        .after_release(|connection, _| Box::pin(ping(connection)))
        .after_connect(|connection, _| Box::pin(async move { connection.execute(SESSION).await.map(drop) }))
        .connect_lazy_with(plain(options))
}

/// PgBouncer refuses this start-up parameter, and no column is a float.
fn plain(options: &PgConnectOptions) -> PgConnectOptions {
    options.clone().extra_float_digits(None)
}

/// The lock that a transaction starts with. All are released at commit, so they work through PgBouncer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lock {
    /// Ordinary writes, which run side by side.
    Shared,
    /// Writes that span tasks: links, resource locks, CI's evidence, roles. Each begins a new epoch, which voids whatever was read before it.
    Alone,
    Relay,
}

impl Lock {
    /// The time limits keep a replica that stalls mid-transaction from holding up the others for long.
    pub fn statement(self) -> &'static str {
        macro_rules! taking {
            ($lock:literal) => {
                concat!(
                    "begin isolation level read committed; set local lock_timeout = '3s'; ",
                    "set local idle_in_transaction_session_timeout = '5s'; select ",
                    $lock
                )
            };
        }
        match self {
            Lock::Shared => taking!("pg_advisory_xact_lock_shared(7420, 1)"),
            Lock::Alone => taking!("pg_advisory_xact_lock(7420, 1); update ledger set epoch = epoch + 1"),
            Lock::Relay => taking!("pg_advisory_xact_lock(7420, 2)"),
        }
    }
}

pub async fn begin(connection: &mut PgConnection, lock: Lock) -> Result<PgTransaction<'_>> {
    connection.begin_with(lock.statement()).await
}

pub async fn connect(options: &PgConnectOptions) -> anyhow::Result<PgConnection> {
    let connecting = tokio::time::timeout(Duration::from_secs(10), PgConnection::connect_with(&plain(options))).await;
    let place = || format!("cannot connect to PostgreSQL at {}:{}", options.get_host(), options.get_port());
    connecting.with_context(place)?.map_err(|error| anyhow::anyhow!("{error}")).with_context(place)
}

pub async fn migrate(options: &PgConnectOptions) -> anyhow::Result<()> {
    let mut connection = connect(options).await?;
    let mut transaction = begin_migration(&mut connection).await?;
    migrate_to(&mut transaction, None).await?;
    transaction.commit().await?;
    Ok(connection.close().await?)
}

/// Replicas that start together take turns. The migrator's own lock belongs to the session, which PgBouncer does not keep.
async fn begin_migration(connection: &mut PgConnection) -> anyhow::Result<PgTransaction<'_>> {
    let mut db =
        connection.begin_with("begin isolation level read committed; select pg_advisory_xact_lock(7420, 0)").await?;
    let encoding: String = sqlx::query_scalar("select current_setting('server_encoding')").fetch_one(&mut *db).await?;
    anyhow::ensure!(encoding == "UTF8", "the database's encoding is {encoding}; create it with ENCODING 'UTF8'");
    Ok(db)
}

fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!();
    // A name of its own, in case the database is shared with another program that uses sqlx.
    migrator.set_locking(false).dangerous_set_table_name("ledger_migration");
    migrator
}

fn schema_version() -> i64 {
    migrator().iter().map(|migration| migration.version).max().unwrap_or_default()
}

fn newer_schema(version: i64) -> anyhow::Error {
    anyhow::anyhow!("this ledger has schema version {version}, from a newer taskledger; upgrade this binary")
}

async fn migrate_to(db: &mut PgConnection, version: Option<i64>) -> anyhow::Result<()> {
    match migrator().run_direct(version, db, false).await {
        Err(MigrateError::VersionMissing(version)) => Err(newer_schema(version)),
        outcome => Ok(outcome?),
    }
}

/// For tools that read the tables as they are, and must not migrate them under a running server.
async fn require_current_schema(db: &mut PgConnection) -> anyhow::Result<i64> {
    let version: i64 = sqlx::query_scalar("select max(version) from ledger_migration")
        .fetch_one(db)
        .await
        .context("this database holds no ledger")?;
    anyhow::ensure!(
        version >= schema_version(),
        "this ledger has the older schema {version}; use the taskledger that serves it, or `serve` it with this one first"
    );
    if version > schema_version() { Err(newer_schema(version)) } else { Ok(version) }
}

fn has_code(error: &sqlx::Error, prefixes: &[&str]) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| prefixes.iter().any(|prefix| code.starts_with(prefix)))
}

/// What was read has changed, a key was taken, or there was a deadlock. A second try under locks will do better.
pub fn is_race(error: &sqlx::Error) -> bool {
    has_code(error, &["23505", "40"])
}

/// Bad data, a constraint, a race, a limit or a locked row, as opposed to the database being gone.
pub fn may_be_one_commands_fault(error: &sqlx::Error) -> bool {
    has_code(error, &["22", "23", "40", "54", "55P03"]) || matches!(error, sqlx::Error::Decode(_))
}

fn to_doc(value: &impl Serialize) -> String {
    crate::to_json(value)
}

fn from_doc<T: DeserializeOwned>(doc: &str) -> Result<T> {
    serde_json::from_str(doc).map_err(|error| sqlx::Error::Decode(error.into()))
}

fn from_docs<T: DeserializeOwned>(docs: Vec<String>) -> Result<Vec<T>> {
    docs.iter().map(|doc| from_doc(doc)).collect()
}
