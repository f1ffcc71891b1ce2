//! Backups. A backup is gzip: one line of JSON, then each table in COPY's text format, ended by a line of `\.`.
//! That format is the same in every PostgreSQL version, and needs no `pg_dump` of the right one.

use super::schema;
use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};

/// The version of the file's layout, as opposed to that of the tables in it.
const LAYOUT: u32 = 1;
/// In an order that satisfies the foreign keys.
pub const TABLES: [&str; 29] = [
    "ledger_state",
    "role",
    "token",
    "scope",
    "tool",
    "task",
    "read_mark",
    "tag",
    "flag",
    "event",
    "outbox",
    "feed",
    "reply",
    "link",
    "pending_tick",
    "retiming",
    "lock",
    "shared_action",
    "attachment",
    "attachment_piece",
    "report",
    "deployment",
    "merged",
    "subscription",
    "delivery",
    "search",
    "counted",
    "recount",
    "tally",
];
/// These belong to a running installation, not to its ledger.
pub const LEFT_OUT: [&str; 4] = ["board_session", "traced", "guard", "team_change"];
const END_OF_TABLE: &[u8] = b"\\.\n";
const PLAIN_TEXT: &str = "set local datestyle = iso; set local timezone = 'UTC'; set local statement_timeout = 0";

#[derive(Serialize, Deserialize)]
struct Header {
    taskledger_backup: u32,
    /// The migration that the tables are as of.
    schema: i64,
    tables: Vec<String>,
}

/// Gives the number of tasks.
pub async fn write(db: &mut PgConnection, file: impl Write) -> Result<i64> {
    let mut db = db.begin_with("begin isolation level repeatable read read only").await?;
    db.execute(PLAIN_TEXT).await?;
    schema::require_current_format(&mut db).await?;
    let header = Header { taskledger_backup: LAYOUT, schema: schema::FORMAT, tables: TABLES.map(Into::into).into() };
    let mut out = BufWriter::with_capacity(1 << 18, GzEncoder::new(file, Compression::fast()));
    writeln!(out, "{}", crate::to_json(&header))?;
    for table in TABLES {
        let mut rows = db.copy_out_raw(&format!("copy taskledger.\"{table}\" to stdout")).await?;
        while let Some(row) = rows.try_next().await? {
            out.write_all(&row)?;
        }
        out.write_all(END_OF_TABLE)?;
    }
    out.into_inner().map_err(|error| error.into_error())?.finish()?;
    Ok(sqlx::query_scalar("select count(*) from taskledger.task").fetch_one(&mut *db).await?)
}

fn header(lines: &mut impl BufRead) -> Option<Header> {
    let mut first = String::new();
    lines.take(1 << 16).read_line(&mut first).ok().and_then(|_| serde_json::from_str(&first).ok())
}

pub fn is_backup(file: impl Read) -> bool {
    header(&mut BufReader::new(GzDecoder::new(file))).is_some()
}

/// All of it or none. Gives the number of tasks.
pub async fn read(db: &mut PgConnection, file: impl Read) -> Result<i64> {
    let mut lines = BufReader::with_capacity(1 << 18, GzDecoder::new(file));
    let Header { taskledger_backup, schema: format, tables } =
        header(&mut lines).context("the file is not a taskledger backup")?;
    ensure!(
        taskledger_backup == LAYOUT && format <= schema::FORMAT,
        "the backup is from a newer taskledger; upgrade this binary"
    );
    ensure!(
        tables.iter().all(|table| table.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')),
        "the backup's header is damaged"
    );

    let mut db = schema::begin_migration(db).await?;
    db.execute(PLAIN_TEXT).await?;
    if schema::stored_format(&mut db).await?.is_some() {
        let in_use =
            "select exists (select from task) or exists (select from report) or exists (select from deployment)
            or exists (select from subscription) or exists (select from token) or exists (select from scope)
            or exists (select from role where name <> 'admin')";
        ensure!(
            !sqlx::query_scalar::<_, bool>(in_use).fetch_one(&mut *db).await?,
            "this ledger already has data; restore into a new data folder or database"
        );
        schema::clear(&mut db).await?;
    }
    schema::migrate_to(&mut db, format).await?;
    // The migrations put first rows in some of them.
    db.execute(AssertSqlSafe(format!("truncate \"{}\"", tables.join("\", \"")))).await?;
    for table in &tables {
        load(&mut db, table, &mut lines)
            .await
            .with_context(|| format!("the backup is damaged or cut short, in the table `{table}`"))?;
    }
    // Reading to the end checks the file's checksum.
    ensure!(lines.fill_buf().context("the backup is damaged")?.is_empty(), "the backup has more than its header lists");
    schema::bring_up_to_date(&mut db).await?;
    for (table, column) in
        [("pending_tick", "id"), ("report", "number"), ("deployment", "number"), ("merged", "number")]
    {
        db.execute(AssertSqlSafe(format!(
            "select setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) from {table}"
        )))
        .await?;
    }
    // Fences were handed out after the backup was made, and resources remember them. The time is above them all.
    db.execute("select setval('fence', (extract(epoch from clock_timestamp()) * 1e6)::bigint)").await?;
    db.execute(AssertSqlSafe(format!("analyze \"{}\"", TABLES.join("\", \"")))).await?;
    let tasks = sqlx::query_scalar("select count(*) from taskledger.task").fetch_one(&mut *db).await?;
    db.commit().await?;
    Ok(tasks)
}

async fn load(db: &mut PgConnection, table: &str, lines: &mut impl BufRead) -> Result<()> {
    let mut copy = db.copy_in_raw(&format!("copy taskledger.\"{table}\" from stdin")).await?;
    let mut rows = Vec::new();
    loop {
        let start = rows.len();
        if lines.read_until(b'\n', &mut rows)? == 0 {
            bail!("it ends early");
        }
        if rows[start..] == *END_OF_TABLE {
            copy.send(&rows[..start]).await?;
            return Ok(copy.finish().await.map(drop)?);
        }
        if rows.len() > 1 << 20 {
            copy.send(std::mem::take(&mut rows)).await?;
        }
    }
}
