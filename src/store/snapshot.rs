//! What a write starts from, read in one statement so that it is of one moment.

use super::replies::{Key, StoredReply};
use super::{Result, digests, documents};
use crate::domain::Time;
use crate::domain::facts::Loaded;
use crate::domain::names::TaskId;
use crate::domain::task::Task;
use chrono::SubsecRound;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};
use std::collections::HashMap;
use std::time::Instant;

pub struct Snapshot {
    pub ledger: LedgerState,
    pub tasks: HashMap<TaskId, TaskRow>,
    pub digests: Loaded<TaskId, Vec<u64>>,
    pub replies: Vec<StoredReply>,
}

/// How the ledger as a whole stood, at some time after `asked`.
pub struct LedgerState {
    pub asked: Instant,
    pub epoch: i64,
    pub team_revision: i64,
    /// Which transactions had committed, as PostgreSQL writes a `pg_snapshot`.
    pub(super) transactions: String,
    time: Time,
    answered: Instant,
}

impl LedgerState {
    fn of(row: &PgRow, asked: Instant) -> Result<Self> {
        Ok(LedgerState {
            asked,
            epoch: row.try_get("epoch")?,
            team_revision: row.try_get("team_revision")?,
            transactions: row.try_get("transactions")?,
            time: row.try_get("time")?,
            answered: Instant::now(),
        })
    }

    /// The database's time, which replicas share. It is never ahead of it.
    pub fn now(&self) -> Time {
        (self.time + self.answered.elapsed()).trunc_subsecs(6)
    }
}

/// A task, and the revision of the row that it was read from.
#[derive(Clone)]
pub struct TaskRow {
    pub task: Task,
    pub revision: i64,
    /// Gaining one changes the revision.
    pub has_children: bool,
}

impl TaskRow {
    fn of(row: &PgRow, id: &TaskId) -> Result<Option<Self>> {
        let Some(doc) = row.try_get("task_doc")? else { return Ok(None) };
        let task = documents::task(id, doc)?;
        Ok(Some(TaskRow { task, revision: row.try_get("revision")?, has_children: row.try_get("has_children")? }))
    }
}

fn reply_in(row: &PgRow) -> Result<Option<StoredReply>> {
    let Some(doc) = row.try_get("reply_doc")? else { return Ok(None) };
    Ok(Some(StoredReply { key: Key { id: row.try_get("key")?, request_digest: row.try_get("request_digest")? }, doc }))
}

/// `ids` must be distinct. Those of them that are in `with_digests` get their digests, or none if they do not exist.
pub async fn read(db: &mut PgConnection, ids: &[&TaskId], with_digests: &[&TaskId], keys: &[Key]) -> Result<Snapshot> {
    // Each row has the Nth task beside the Nth reply, which have nothing to do with each other.
    // `limit 1` keeps each a lookup by key, however small the tables were when this was planned.
    let sql = "select epoch, team_revision, clock_timestamp() as time, pg_current_snapshot()::text as transactions,
            asked.*, task.*, reply.*
        from taskledger.ledger_state
        left join unnest($1::text[], $3::uuid[]) asked(id, key) on true
        left join lateral (
            select revision, doc as task_doc, case when id = any($2) then older_digests || newest_digests end as digests,
                (select true from taskledger.link where waiter = id and kind = 'child' limit 1) is not null as has_children
            from taskledger.task where id = asked.id limit 1
        ) task on true
        left join lateral (
            select request_digest, doc as reply_doc from taskledger.reply where key = asked.key limit 1
        ) reply on true";
    let asked = Instant::now();
    let keys: Vec<_> = keys.iter().map(|key| key.id).collect();
    let rows = sqlx::query(sql).bind(ids).bind(with_digests).bind(keys).fetch_all(db).await?;
    let ledger = LedgerState::of(rows.first().ok_or(sqlx::Error::RowNotFound)?, asked)?;
    let mut snapshot = Snapshot { ledger, tasks: HashMap::new(), digests: Loaded::default(), replies: vec![] };
    for row in &rows {
        snapshot.replies.extend(reply_in(row)?);
        let Some(id) = row.try_get::<Option<TaskId>, _>("id")? else { continue };
        if with_digests.contains(&&id) {
            let packed: Option<&[u8]> = row.try_get("digests")?;
            snapshot.digests.insert(id.clone(), digests::unpack(packed.unwrap_or_default()));
        }
        if let Some(task) = TaskRow::of(row, &id)? {
            snapshot.tasks.insert(id, task);
        }
    }
    Ok(snapshot)
}

/// The time, and the replies stored under these keys.
pub async fn of_keys(db: &mut PgConnection, keys: &[Key]) -> Result<Snapshot> {
    read(db, &[], &[], keys).await
}
