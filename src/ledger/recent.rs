//! What this replica has just written, so that under load a task's next step need not read it back.
//! Any of it may be out of date: the write checks it, like anything else that was read without a lock.

use super::writer::Job;
use crate::domain::Time;
use crate::domain::names::TaskId;
use crate::store::changes::{TaskChange, Written};
use crate::store::snapshot::{LedgerState, Snapshot, TaskRow};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

/// For this long after a read, the database's clock is followed with this machine's.
const MAX_AGE: Duration = Duration::from_millis(100);
/// Tasks are served in the order of their creation times, so those must agree between replicas to within this.
const MAX_LAG: Duration = Duration::from_millis(5);
/// Everything is forgotten each time that this much has been written.
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Recent(Mutex<Memory>);

/// Everything here was written in one epoch, and is forgotten when another begins.
#[derive(Default)]
struct Memory {
    ledger: Option<LedgerState>,
    /// No write that this replica has answered is later.
    latest: Time,
    /// Each with its digests, if they are known.
    tasks: HashMap<TaskId, (TaskRow, Option<Vec<u64>>)>,
    bytes: usize,
}

impl Recent {
    /// What a read would most likely give. It assumes that new tasks and idempotency keys are new.
    pub fn recall(&self, jobs: &[Job]) -> Option<Snapshot> {
        let mut memory = self.0.lock().unwrap();
        let tells_the_time = |ledger: &LedgerState| {
            ledger.asked.elapsed() < MAX_AGE && ledger.lag() < MAX_LAG && ledger.now() > memory.latest
        };
        let ledger = memory.ledger.filter(tells_the_time)?;
        // Without a version to compare, a task that another replica has moved would only show when the write failed.
        let is_known = |Job { request, needs, .. }: &Job| match memory.tasks.get(&request.task_id) {
            Some((row, digests)) => {
                request.expected_version == Some(row.task.version) && (digests.is_some() || !needs.digests)
            }
            None => request.command.creates(),
        };
        if !jobs.iter().all(is_known) {
            return None;
        }
        let mut snapshot = Snapshot::at(ledger);
        for Job { request, .. } in jobs {
            let id = &request.task_id;
            match memory.tasks.remove(id) {
                Some((row, digests)) => {
                    snapshot.tasks.insert(id.clone(), row);
                    if let Some(digests) = digests {
                        snapshot.digests.insert(id.clone(), digests);
                    }
                }
                None if snapshot.tasks.contains_key(id) => {}
                None => snapshot.digests.insert(id.clone(), vec![]),
            }
        }
        Some(snapshot)
    }

    /// `now` is the time that the changes were decided at, by the database's clock.
    pub fn keep(&self, ledger: LedgerState, now: Time, changes: Vec<TaskChange>, written: Written) {
        let mut memory = self.0.lock().unwrap();
        match memory.ledger {
            Some(kept) if kept.epoch == ledger.epoch && kept.asked > ledger.asked => {}
            Some(kept) if kept.epoch == ledger.epoch => memory.ledger = Some(ledger),
            _ => *memory = Memory { ledger: Some(ledger), latest: memory.latest, ..Memory::default() },
        }
        memory.latest = memory.latest.max(now);
        for TaskChange { before, after: task, digests, .. } in changes {
            memory.bytes += size_of_val(digests.as_deref().unwrap_or_default());
            if task.has_ended() {
                memory.tasks.remove(&task.id);
            } else {
                let has_children = before.is_some_and(|row| row.has_children);
                let row = TaskRow { task, revision: written.revision, has_children };
                memory.tasks.insert(row.task.id.clone(), (row, digests));
            }
        }
        memory.bytes += written.task_bytes;
        if memory.bytes > MAX_BYTES {
            *memory = Memory { latest: memory.latest, ..Memory::default() };
        }
    }

    /// Spares the next batch a write that is bound to fail.
    pub fn expect_new_epoch(&self) {
        self.0.lock().unwrap().ledger = None;
    }
}
