//! How much a task may hold. The limits bound what it takes to read a task, or to index it.

use super::event::Event;
use super::record::{Entry, Kind};
use super::refusal::{Refusal, Result};
use super::task::Task;
use super::team::{Caller, LEDGER};
use serde::Serialize;

pub const MAX_ENTRIES: u32 = 10_000;
const MAX_KIB: u32 = 32 * 1024;
/// A full task still takes writes of this size, so that it can be handed on and finished.
const SMALL_WRITE_KIB: u32 = 8;
/// Once small writes have added this much to a full task, agents can only end it.
const RESERVE_KIB: u32 = 4 * 1024;
/// A copied record leaves this much room for the work on the new task. A body is at most 1 MiB.
const SPARE_ENTRIES: usize = 1000;
const SPARE_KIB: usize = 4 * 1024;
/// An event is read, edited and stored whole, in several copies. So a long copy of a record is spread over events of this size.
pub const EVENT_KIB: u32 = 1024;

pub fn json_bytes(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("events have only text keys");
    counter.0
}

impl Event {
    /// What it says, measured as it is stored, so that no field can go uncounted.
    pub fn size_kib(&self) -> u32 {
        json_bytes(&(&self.change, &self.entries, &self.retired)).div_ceil(1024) as u32
    }
}

impl Task {
    pub fn is_full(&self) -> bool {
        self.entry_counts.total() >= MAX_ENTRIES || self.bulk_kib >= MAX_KIB
    }
}

fn no_room(remedy: &str) -> Refusal {
    Refusal::invalid(format!("The task has reached the limit of 32 MiB of history. {remedy}"))
}

/// For entries and messages, which a full task never needs.
pub fn takes_notes(task: &Task) -> Result<()> {
    let remedy = "It can still be moved, and a new task can take the rest.";
    if task.bulk_kib < MAX_KIB { Ok(()) } else { Err(no_room(remedy)) }
}

/// For every write, once it is known what it adds.
pub fn takes_write(before: &Task, after: &Task, caller: &Caller) -> Result<()> {
    let added = after.bulk_kib - before.bulk_kib;
    let ends_it = after.has_ended() && !before.has_ended();
    if before.bulk_kib < MAX_KIB || added == 0 || ends_it || caller.role == LEDGER {
        Ok(())
    } else if added > SMALL_WRITE_KIB {
        Err(no_room("It takes only writes of up to 8 KiB: shorten this one, and refer to an artifact for the rest."))
    } else if before.bulk_kib >= MAX_KIB + RESERVE_KIB && !caller.is_human() {
        Err(no_room("Only a human can move it now. Or cancel it, and create a task that `follows` it."))
    } else {
        Ok(())
    }
}

/// Cuts a copy of an earlier record to what a new task with `own_entries` has room for, and gives the number left out.
/// It keeps what would be costliest to learn again, and then the newest.
pub fn cut_to_fit(copy: &mut Vec<Entry>, own_entries: usize) -> usize {
    let is_costly = |entry: &Entry| entry.key.is_some() || matches!(entry.kind(), Kind::Decision | Kind::RejectedPath);
    let mut ranked: Vec<(usize, Entry)> = std::mem::take(copy).into_iter().enumerate().rev().collect();
    let whole = ranked.len();
    ranked.sort_by_key(|(_, entry)| !is_costly(entry));
    ranked.truncate((MAX_ENTRIES as usize - SPARE_ENTRIES).saturating_sub(own_entries));
    let mut bytes = 0;
    ranked.retain(|(_, entry)| {
        bytes += json_bytes(entry);
        bytes <= (MAX_KIB as usize - SPARE_KIB) * 1024
    });
    ranked.sort_unstable_by_key(|(place, _)| *place);
    copy.extend(ranked.into_iter().map(|(_, entry)| entry));
    whole - copy.len()
}

/// The entries of a new task, in order, as its first events are to carry them. Criteria are terms, and all go in the first.
pub fn spread(entries: Vec<Entry>) -> Vec<Vec<Entry>> {
    let mut parts = vec![vec![]];
    let mut copied_bytes = 0;
    for entry in entries {
        if entry.kind() == Kind::Criterion {
            parts[0].push(entry);
            continue;
        }
        if entry.inherited_from.is_some() {
            copied_bytes += json_bytes(&entry);
        }
        let place = copied_bytes / (EVENT_KIB as usize * 1024);
        parts.resize_with(place + 1, Vec::new);
        parts[place].push(entry);
    }
    parts
}
