//! Connections, transactions and the locks that they start with, and what their errors mean.

use super::Result;
use super::schema::FORMAT;
use crate::heavy::TooHeavy;
use anyhow::Context;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool, PgTransaction};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const PING_LIMIT: Duration = Duration::from_secs(5);
/// Every query here has an index, which the planner would pass over where it misjudges a range or a tag.
/// Passing a table scan over costs so much on paper that it would set off the JIT compiler.
const ON_INDEXES: &str = "set local enable_seqscan = off; set local jit = off";

/// No connection that was opened before this is used again.
static RENEWED_AT: Mutex<Option<Instant>> = Mutex::new(None);

/// After a failover, connections to the old primary may still answer, and would stay in the pools.
pub fn renew_connections() {
    *RENEWED_AT.lock().unwrap() = Some(Instant::now());
}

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
            Box::pin(async move {
                if RENEWED_AT.lock().unwrap().is_some_and(|moment| idle.age > moment.elapsed()) {
                    return Ok(false);
                }
                if idle.idle_for > Duration::from_secs(1) { ping(connection).await } else { Ok(true) }
            })
        })
        // The pool's own ping on release has no time limit, so a stalled connection would keep its slot for ever.
        .after_release(|connection, _| {
            connection.shrink_buffers();
            Box::pin(ping(connection))
        })
        .connect_lazy_with(plain(options))
}

/// PgBouncer refuses this start-up parameter, and no column is a float.
fn plain(options: &PgConnectOptions) -> PgConnectOptions {
    options.clone().extra_float_digits(None)
}

pub async fn connect(options: &PgConnectOptions) -> anyhow::Result<PgConnection> {
    let connecting = tokio::time::timeout(Duration::from_secs(10), PgConnection::connect_with(&plain(options))).await;
    let outcome = connecting.unwrap_or_else(|_| Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into()));
    let why = |error: sqlx::Error| match has_code(&error, &["42601", "42704", "22"]) {
        true => "it does not take the string's `options`. Mend them, or leave them out".into(),
        false => explain(&error),
    };
    outcome.map_err(|error| anyhow::anyhow!(why(error))).context("cannot connect to PostgreSQL")
}

/// For the log. What fails as a connection is made would otherwise quote the connection string's host, user or database.
pub fn explain(error: &sqlx::Error) -> String {
    const UNTRUSTED: &str =
        "its TLS certificate is not trusted, or is for another name. For a private authority, add `sslrootcert=FILE`";
    let says = |words| error.to_string().contains(words);
    match error {
        _ if has_code(error, &["28P01"]) || says("password authentication failed") => {
            "it refused the user's password. Check it, and that any # / ? @ or % in it is percent-encoded".into()
        }
        _ if has_code(error, &["28"]) => {
            "it does not admit this user from this machine. Check the user, its allowed addresses, and `sslmode=require`".into()
        }
        _ if has_code(error, &["3D000"]) || says("no such database") => "it has no database of that name. Create it first".into(),
        _ if says("permission denied for database") => "this user lacks a right on the database. Grant it CONNECT and CREATE".into(),
        _ if says("permission denied for schema") => {
            "another user owns the schema `taskledger`. Connect as that one, or have it given to this one".into()
        }
        _ if says("does not support TLS") => "it offers no TLS, which the string asks for. Check the host and the port".into(),
        _ if has_code(error, &["53300"]) => "it has no connection to spare. A replica needs up to 16".into(),
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) if says("certificate") => UNTRUSTED.into(),
        sqlx::Error::Io(_) => format!("{error}. Check the host and the port, and that this machine may reach them"),
        _ => error.to_string(),
    }
}

/// Whom a writing transaction keeps out until it ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exclusion {
    Nobody,
    /// Changes to the team's rules. Ordinary writes take this, and run side by side.
    RuleChanges,
    /// Those, and the making of other tokens.
    TeamChanges,
    /// Every other write. It begins a new epoch, which voids whatever was read before it.
    AllWrites,
    /// Whatever else changes subscriptions or deliveries, on any replica.
    OtherWebhookChanges,
    OtherRelays,
    OtherIndexers,
    OtherTracers,
    /// Uploads that are about to be counted against a quota.
    OtherAttachers,
}

/// The time limits keep a replica that stalls mid-transaction from holding up the others for long.
pub fn begin_statement(exclusion: Exclusion) -> AssertSqlSafe<String> {
    let (lock, lock_seconds, idle_seconds) = match exclusion {
        Exclusion::Nobody => ("", 3, 5),
        Exclusion::RuleChanges => ("select pg_advisory_xact_lock_shared(7420, 1);", 3, 5),
        Exclusion::TeamChanges => {
            ("select pg_advisory_xact_lock_shared(7420, 1), pg_advisory_xact_lock(7420, 7);", 3, 5)
        }
        Exclusion::AllWrites => {
            ("select pg_advisory_xact_lock(7420, 1); update taskledger.ledger_state set epoch = epoch + 1;", 3, 5)
        }
        Exclusion::OtherRelays => ("select pg_advisory_xact_lock(7420, 2);", 3, 5),
        Exclusion::OtherIndexers => ("select pg_advisory_xact_lock(7420, 3);", 300, 10),
        Exclusion::OtherWebhookChanges => ("select pg_advisory_xact_lock(7420, 4);", 3, 5),
        Exclusion::OtherAttachers => ("select pg_advisory_xact_lock(7420, 6);", 3, 5),
        Exclusion::OtherTracers => ("select pg_advisory_xact_lock(7420, 5);", 60, 60),
    };
    AssertSqlSafe(format!(
        "begin isolation level read committed; {ON_INDEXES}; set local lock_timeout = '{lock_seconds}s';
        set local idle_in_transaction_session_timeout = '{idle_seconds}s'; {lock} select taskledger.require_format({FORMAT})"
    ))
}

/// For every write that takes more than one statement.
pub async fn begin(connection: &mut PgConnection, exclusion: Exclusion) -> Result<PgTransaction<'_>> {
    connection.begin_with(begin_statement(exclusion)).await
}

/// For a read that walks an index until it has enough.
pub(super) async fn begin_scan(connection: &mut PgConnection) -> Result<PgTransaction<'_>> {
    connection.begin_with(AssertSqlSafe(format!("begin isolation level read committed read only; {ON_INDEXES}"))).await
}

pub(super) fn has_code(error: &sqlx::Error, prefixes: &[&str]) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| prefixes.iter().any(|prefix| code.starts_with(prefix)))
}

/// What was read has changed, a key was taken, or there was a deadlock. A second try under locks will do better.
pub fn is_race(error: &sqlx::Error) -> bool {
    has_code(error, &["23505", "40"])
}

/// How long a write waits for a task that is locked, as by a redaction. A shared writer hardly does.
pub(super) fn row_patience() -> &'static str {
    if crate::heavy::is_aside() { "3s" } else { "30ms" }
}

pub fn is_read_only(error: &sqlx::Error) -> bool {
    has_code(error, &["25006"])
}

impl From<TooHeavy> for sqlx::Error {
    fn from(too_heavy: TooHeavy) -> Self {
        sqlx::Error::Decode(too_heavy.into())
    }
}

/// Whether the work must be done again aside, because it is large or has met a lock.
pub fn too_heavy(error: &sqlx::Error) -> Option<TooHeavy> {
    match error {
        sqlx::Error::Decode(cause) => cause.downcast_ref().copied(),
        _ => (has_code(error, &["55P03"]) && !crate::heavy::is_aside()).then_some(TooHeavy { kib: 0 }),
    }
}

/// Bad data, a constraint, a race, a limit or a locked row, as opposed to the database being gone.
pub fn may_be_one_commands_fault(error: &sqlx::Error) -> bool {
    has_code(error, &["22", "23", "40", "54", "55P03"]) || matches!(error, sqlx::Error::Decode(_))
}
