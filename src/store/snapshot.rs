//! What a write starts from, read in one statement so that it is of one moment.

use super::replies::{Key, Stored};
use super::{Result, from_doc};
use crate::domain::Time;
use crate::domain::task::Task;
use sqlx::{PgConnection, Row};
use std::collections::HashMap;

#[derive(Default)]
pub struct Snapshot {
    pub now: Time,
    pub epoch: i64,
    pub team_revision: i64,
    pub tasks: HashMap<String, Read>,
    pub digests: HashMap<String, Vec<u64>>,
    pub replies: Vec<Stored>,
}

/// A task, and the revision of the row that it was read from.
pub struct Read {
    pub task: Task,
    pub revision: i64,
}

pub async fn read(db: &mut PgConnection, ids: &[&str], with_digests: &[&str], keys: &[Key]) -> Result<Snapshot> {
    let sql = "select 0, epoch, null::text, null::bytea, team_revision, clock_timestamp() from ledger
        union all select 1, revision, doc, case when id = any($2) then digests end, null, null from task where id = any($1)
        union all select 2, request_digest, doc, key, null, null from reply where key = any($3)";
    let keys: Vec<_> = keys.iter().map(|key| &key.id[..]).collect();
    let mut snapshot = Snapshot::default();
    for row in sqlx::query(sql).bind(ids).bind(with_digests).bind(keys).fetch_all(db).await? {
        let number = row.try_get(1)?;
        match row.try_get::<i32, _>(0)? {
            0 => (snapshot.epoch, snapshot.team_revision, snapshot.now) = (number, row.try_get(4)?, row.try_get(5)?),
            1 => {
                let task: Task = from_doc(row.try_get(2)?)?;
                let unpack = |bytes: &[u8]| {
                    (task.id.clone(), bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect())
                };
                snapshot.digests.extend(row.try_get::<Option<&[u8]>, _>(3)?.map(unpack));
                snapshot.tasks.insert(task.id.clone(), Read { task, revision: number });
            }
            _ => snapshot
                .replies
                .push(Stored { key: Key { id: row.try_get(3)?, request_digest: number }, doc: row.try_get(2)? }),
        }
    }
    Ok(snapshot)
}

/// The time, and the replies stored under these keys.
pub async fn of_keys(db: &mut PgConnection, keys: &[Key]) -> Result<Snapshot> {
    read(db, &[], &[], keys).await
}
