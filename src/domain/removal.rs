//! Taking text out of history: one text (redaction), or all of a task's (erasure). Events keep their numbers, types,
//! actors and times, so that the task still follows from them and cursors still work.

use super::Time;
use super::event::{Change, Event};
use super::record::Entry;
use super::refusal::{Refusal, Result};
use super::task::Task;
use super::team::Caller;
use super::wording::{Editor, Worded};
use std::collections::{BTreeMap, BTreeSet, HashSet};

const REDACTED: &str = "[redacted]";
const ERASED: &str = "[erased]";
const SHORTEST_BYTES: usize = 3;

/// Replaces one text with a marker, and counts how often.
#[derive(Clone)]
pub struct Redactor {
    /// The text with either kind of line break, and as it stands inside JSON.
    forms: BTreeSet<String>,
    pub replaced: u64,
}

impl Redactor {
    pub fn of(text: &str) -> Result<Redactor> {
        let text = text.trim();
        if text.len() < SHORTEST_BYTES || REDACTED.contains(text) {
            return Err(Refusal::invalid(
                "`text` must be at least 3 bytes long, and no part of the marker `[redacted]`. Add what stands next to it.",
            ));
        }
        let unix = text.replace("\r\n", "\n");
        let plain = [text.into(), unix.replace('\n', "\r\n"), unix];
        let escaped = plain.clone().map(|form| {
            let quoted = crate::to_json(&form);
            quoted[1..quoted.len() - 1].to_owned()
        });
        Ok(Redactor { forms: plain.into_iter().chain(escaped).collect(), replaced: 0 })
    }

    /// In a file that is not text the length stays the same, so that offsets in it still hold.
    pub fn edit_file(&mut self, bytes: &mut Vec<u8>, is_text: bool) {
        let encodings: [fn(&str) -> Vec<u8>; 2] =
            [|text| text.into(), |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
        for (form, encode) in self.forms.iter().flat_map(|form| encodings.map(|encode| (form, encode))) {
            let sought = encode(form);
            let marker = if is_text { encode(REDACTED) } else { vec![b'x'; sought.len()] };
            self.replaced += replace_bytes(bytes, &sought, &marker);
        }
    }
}

/// Gives the number of places.
pub(super) fn replace_bytes(bytes: &mut Vec<u8>, sought: &[u8], marker: &[u8]) -> u64 {
    let mut edited = Vec::new();
    let mut copied = 0;
    let mut count = 0;
    for place in memchr::memmem::find_iter(bytes, sought) {
        edited.extend_from_slice(&bytes[copied..place]);
        edited.extend_from_slice(marker);
        copied = place + sought.len();
        count += 1;
    }
    bytes.splice(..copied, edited);
    count
}

impl Editor for Redactor {
    fn edit(&mut self, text: &mut String) {
        for form in &self.forms {
            let count = text.matches(form).count();
            if count > 0 {
                *text = text.replace(form, REDACTED);
                self.replaced += count as u64;
            }
        }
    }
}

pub struct Eraser;

impl Editor for Eraser {
    fn edit(&mut self, text: &mut String) {
        *text = ERASED.into();
    }

    fn drops_all(&self) -> bool {
        true
    }
}

/// Whether the entry's words came from another entry: in another task, or one that it confirms or refutes.
fn is_copy(entry: &Entry) -> bool {
    entry.inherited_from.is_some() || entry.was.is_some()
}

fn labels_in(event: &mut Event) -> Option<&mut BTreeMap<String, String>> {
    let (Change::Created(charter) | Change::Amended { charter, .. }) = &mut event.change else { return None };
    Some(&mut charter.terms.labels)
}

/// For a task that the person who redacts may not see: only what it copied is theirs to change.
pub fn redact_copies(event: &mut Event, redactor: &mut Redactor) {
    event.entries.iter_mut().filter(|entry| is_copy(entry)).for_each(|entry| entry.reword(redactor));
    labels_in(event).into_iter().for_each(|labels| labels.reword(redactor));
}

/// What an erased task said first, by which copies of it are known in other tasks.
#[derive(Default)]
pub struct Originals {
    texts: HashSet<String>,
    labels: HashSet<(String, String)>,
}

impl Originals {
    /// Takes everything out of one of the task's own events.
    pub fn take_from(&mut self, event: &mut Event) {
        let own = event.entries.iter().filter(|entry| entry.inherited_from.is_none());
        self.texts.extend(own.flat_map(|entry| [&entry.statement, &entry.reference]).flatten().cloned());
        self.labels.extend(labels_in(event).map(std::mem::take).into_iter().flatten());
        event.reword(&mut Eraser);
        event.sentiment = None;
        if let Change::Offered { offer, .. } | Change::Reassigned { offer, .. } = &mut event.change {
            offer.packet_digest.clear();
        }
    }

    /// A copied entry keeps its id, since others refer to it. Only a follow-up inherits labels.
    pub fn erase_copies(&self, event: &mut Event, is_follow_up: bool) {
        let repeats = |entry: &Entry| {
            [&entry.statement, &entry.reference].into_iter().flatten().any(|text| self.texts.contains(text))
        };
        for entry in event.entries.iter_mut().filter(|entry| is_copy(entry) && repeats(entry)) {
            let is_artifact = entry.reference.is_some();
            entry.reword(&mut Eraser);
            let place = if is_artifact { &mut entry.reference } else { &mut entry.statement };
            *place = Some(ERASED.into());
        }
        if let Some(labels) = labels_in(event).filter(|_| is_follow_up) {
            labels.retain(|key, value| !self.labels.contains(&(key.clone(), value.clone())));
        }
    }
}

/// The task that an edited history gives, and the event that ends it by saying who did this.
pub fn conclude(stored: &Task, edited: &[Event], change: Change, actor: &Caller, now: Time) -> (Task, Event) {
    let mut task = Task::replay(edited);
    task.keep_heartbeat_of(stored);
    let event = task.next_event(change, actor, now.max(task.updated_at));
    let event = task.undergo(event);
    (task, event)
}
