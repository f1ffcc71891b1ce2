//! What a write starts from, read in one statement so that it is of one moment.

use super::replies::{Key, Stored};
use super::{Result, digests, from_doc};
use crate::domain::Time;
use crate::domain::task::Task;
use chrono::SubsecRound;
use sqlx::{PgConnection, Row};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use uuid::Uuid;

pub struct Snapshot {
    pub moment: Moment,
    pub tasks: HashMap<String, Read>,
    pub digests: HashMap<String, Vec<u64>>,
    pub replies: Vec<Stored>,
}

/// How the ledger as a whole stood, at some time after `asked`.
#[derive(Clone, Copy)]
pub struct Moment {
    pub asked: Instant,
    pub epoch: i64,
    pub team_revision: i64,
    time: Time,
    answered: Instant,
}

impl Moment {
    /// The database's time, which replicas share. It is never ahead of it.
    pub fn now(&self) -> Time {
        (self.time + self.answered.elapsed()).trunc_subsecs(6)
    }

    /// The most that [`Moment::now`] can be behind.
    pub fn lag(&self) -> Duration {
        self.answered - self.asked
    }
}

/// A task, and the revision of the row that it was read from.
pub struct Read {
    pub task: Task,
    pub revision: i64,
    /// It can only change with the epoch.
    pub has_children: bool,
}

impl Snapshot {
    pub fn at(moment: Moment) -> Self {
        Snapshot { moment, tasks: HashMap::new(), digests: HashMap::new(), replies: vec![] }
    }
}

pub async fn read(db: &mut PgConnection, ids: &[&str], with_digests: &[&str], keys: &[Key]) -> Result<Snapshot> {
    let sql = "select 0, epoch, null::text, null::bytea, team_revision, clock_timestamp(), null::bool from ledger
        union all select 1, revision, doc, case when id = any($2) then older_digests || newest_digests end, null, null,
            (select true from link where waiter = id and kind = 'child' limit 1) from task where id = any($1)
        union all select 2, request_digest, doc, uuid_send(key), null, null, null from reply where key = any($3)";
    let asked = Instant::now();
    let keys = keys.iter().map(|key| key.id).collect::<Vec<_>>();
    let rows = sqlx::query(sql).bind(ids).bind(with_digests).bind(keys).fetch_all(db).await?;
    let of_kind = |kind: i32| rows.iter().filter(move |row| row.get::<i32, _>(0) == kind);
    let ledger = of_kind(0).next().ok_or(sqlx::Error::RowNotFound)?;
    let epoch = ledger.try_get(1)?;
    let team_revision = ledger.try_get(4)?;
    let time = ledger.try_get(5)?;
    let mut snapshot = Snapshot::at(Moment { asked, epoch, team_revision, time, answered: Instant::now() });
    for row in of_kind(1) {
        let task: Task = from_doc(row.try_get(2)?)?;
        let packed: Option<&[u8]> = row.try_get(3)?;
        snapshot.digests.extend(packed.map(|packed| (task.id.clone(), digests::unpack(packed))));
        let has_children = row.try_get::<Option<bool>, _>(6)?.is_some();
        snapshot.tasks.insert(task.id.clone(), Read { task, revision: row.try_get(1)?, has_children });
    }
    for row in of_kind(2) {
        let key = Key { id: Uuid::from_bytes(row.try_get(3)?), request_digest: row.try_get(1)? };
        snapshot.replies.push(Stored { key, doc: row.try_get(2)? });
    }
    Ok(snapshot)
}

/// The time, and the replies stored under these keys.
pub async fn of_keys(db: &mut PgConnection, keys: &[Key]) -> Result<Snapshot> {
    read(db, &[], &[], keys).await
}
