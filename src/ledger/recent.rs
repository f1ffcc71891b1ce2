//! What this replica has just written, so that under load a task's next step need not read it back.
//! Any of it may be out of date: the write checks it, like anything else that was read without a lock.

use crate::domain::Time;
use crate::domain::command::Command;
use crate::domain::decide::Request;
use crate::store::changes::{TaskChange, Written};
use crate::store::snapshot::{Moment, Read, Snapshot};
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

/// All of one epoch.
#[derive(Default)]
struct Memory {
    moment: Option<Moment>,
    /// No write that this replica has answered is later.
    latest: Time,
    /// Each with its digests, if they are known.
    tasks: HashMap<String, (Read, Option<Vec<u64>>)>,
    bytes: usize,
}

impl Recent {
    /// What a read would most likely give. It assumes that new tasks and idempotency keys are new.
    pub fn recall<'a>(&self, requests: impl Iterator<Item = &'a Request> + Clone) -> Option<Snapshot> {
        let mut memory = self.0.lock().unwrap();
        let tells_the_time = |moment: &Moment| {
            moment.asked.elapsed() < MAX_AGE && moment.lag() < MAX_LAG && moment.now() > memory.latest
        };
        let moment = memory.moment.filter(tells_the_time)?;
        // Without a version to compare, a task that another replica has moved would only show when the write failed.
        let is_known = |request: &Request| match memory.tasks.get(&request.task_id) {
            Some((read, digests)) => {
                request.expected_version == Some(read.task.version)
                    && (digests.is_some() || !request.command.adds_entries())
            }
            None => matches!(request.command, Command::Create(_)),
        };
        if !requests.clone().all(is_known) {
            return None;
        }
        let mut snapshot = Snapshot::at(moment);
        for (id, (read, digests)) in requests.filter_map(|request| memory.tasks.remove_entry(&request.task_id)) {
            snapshot.digests.extend(digests.map(|digests| (id.clone(), digests)));
            snapshot.tasks.insert(id, read);
        }
        Some(snapshot)
    }

    /// `now` is the time that the changes were decided at, by the database's clock.
    pub fn keep(&self, moment: Moment, now: Time, changes: Vec<TaskChange>, written: Written) {
        let mut memory = self.0.lock().unwrap();
        match memory.moment {
            Some(kept) if kept.epoch == moment.epoch && kept.asked > moment.asked => {}
            Some(kept) if kept.epoch == moment.epoch => memory.moment = Some(moment),
            _ => *memory = Memory { moment: Some(moment), latest: memory.latest, ..Memory::default() },
        }
        memory.latest = memory.latest.max(now);
        for TaskChange { before, after: task, digests, .. } in changes {
            memory.bytes += size_of_val(digests.as_deref().unwrap_or_default());
            let revision = written.revision;
            let has_children = before.is_some_and(|read| read.has_children);
            match task.has_ended() {
                true => memory.tasks.remove(&task.id),
                false => memory.tasks.insert(task.id.clone(), (Read { task, revision, has_children }, digests)),
            };
        }
        memory.bytes += written.task_bytes;
        if memory.bytes > MAX_BYTES {
            *memory = Memory { latest: memory.latest, ..Memory::default() };
        }
    }

    /// Spares the next batch a write that is bound to fail.
    pub fn expect_new_epoch(&self) {
        self.0.lock().unwrap().moment = None;
    }
}
