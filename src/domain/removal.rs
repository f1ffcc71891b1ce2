//! Taking text out of history: one text (redaction), or all of a task's (erasure). Events keep their numbers, types,
//! actors and times, so that the task still follows from them and cursors still work.

use super::Time;
use super::event::{Change, Event};
use super::record::Entry;
use super::refusal::{Refusal, Result};
use super::task::Task;
use super::team::Caller;
use super::text::{Commit, Text};
use super::wording::{Editor, Worded};
use regex::{Captures, Regex, RegexBuilder, bytes};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

const REDACTED: &str = "[redacted]";
const ERASED: &str = "[erased]";
const SHORTEST_BYTES: usize = 3;
const PATTERN_BYTES: usize = 256 << 20;

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Redaction {
    /// The exact text to take out. The command line reads it from standard input.
    #[schemars(with = "Text")]
    pub text: String,
    /// Why. The history keeps this.
    #[schemars(with = "Text")]
    pub reason: String,
    /// Also redact CI's failures for this commit, which the task does not name, as after a refused result.
    #[schemars(with = "Option<Commit>")]
    pub commit: Option<String>,
}

/// Replaces one text with a marker, and counts how often.
#[derive(Clone)]
pub struct Redactor {
    in_text: Regex,
    /// Also in Latin-1.
    in_file: bytes::Regex,
    in_utf16: [Vec<u8>; 2],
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
        let pattern = |takes_latin1| unix.chars().map(|c| spellings(c, takes_latin1)).collect::<String>();
        let fits = "a text is at most 32 KiB";
        Ok(Redactor {
            in_text: RegexBuilder::new(&pattern(false)).size_limit(PATTERN_BYTES).build().expect(fits),
            in_file: bytes::RegexBuilder::new(&pattern(true)).size_limit(PATTERN_BYTES).build().expect(fits),
            in_utf16: [utf16(&unix.replace('\n', "\r\n")), utf16(&unix)],
            replaced: 0,
        })
    }

    /// In a file that is not text the length stays the same, so that offsets in it still hold.
    pub fn edit_file(&mut self, bytes: &mut Vec<u8>, is_text: bool) {
        let marker = |in_text: Vec<u8>, length| if is_text { in_text } else { vec![b'x'; length] };
        let replace = |found: &bytes::Captures| {
            self.replaced += 1;
            marker(REDACTED.into(), found[0].len())
        };
        if let Cow::Owned(edited) = self.in_file.replace_all(bytes, replace) {
            *bytes = edited;
        }
        for sought in &self.in_utf16 {
            self.replaced += replace_bytes(bytes, sought, &marker(utf16(REDACTED), sought.len()));
        }
    }
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// A pattern for a character, as it is and as JSON's writers escape it.
fn spellings(c: char, takes_latin1: bool) -> String {
    if c.is_ascii_alphanumeric() {
        return c.into();
    }
    let plain = regex::escape(c.encode_utf8(&mut [0; 4]));
    let numbered: String = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u(?i-u:{unit:04x})")).collect();
    let other = match c {
        '\n' => r"\r\n|(?:\\r)?\\n|".into(),
        '\t' => r"\\t|".into(),
        '"' | '/' | '\\' => format!(r"\\{plain}|"),
        '\u{80}'..='\u{ff}' if takes_latin1 => format!(r"(?-u:\x{:02x})|", c as u32),
        _ => String::new(),
    };
    format!("(?:{plain}|{other}{numbered})")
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
        let replace = |_: &Captures| {
            self.replaced += 1;
            REDACTED
        };
        if let Cow::Owned(edited) = self.in_text.replace_all(text, replace) {
            *text = edited;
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

/// The goal and `next_required`, which `reopen` copies.
fn aims_in(event: &mut Event) -> Vec<&mut String> {
    let change = &mut event.change;
    if let Change::Created(charter) | Change::Amended { charter, .. } = change {
        [&mut charter.goal].into_iter().chain(&mut charter.next_required).collect()
    } else if let Change::Offered { offer, .. } | Change::Reassigned { offer, .. } = change {
        vec![&mut offer.next_required]
    } else {
        vec![]
    }
}

/// For a task that the person who redacts may not see: only what it copied is theirs to change.
pub fn redact_copies(event: &mut Event, redactor: &mut Redactor, is_follow_up: bool) {
    aims_in(event).into_iter().filter(|_| is_follow_up).for_each(|aim| redactor.edit(aim));
    event.entries.iter_mut().filter(|entry| is_copy(entry)).for_each(|entry| entry.reword(redactor));
    labels_in(event).into_iter().for_each(|labels| labels.reword(redactor));
}

/// What an erased task said first, by which copies of it are known in other tasks.
#[derive(Default)]
pub struct Originals {
    /// Their SHA-256, since a task can be too large to hold twice.
    texts: HashSet<[u8; 32]>,
    labels: HashSet<(String, String)>,
}

fn hashed(text: &str) -> [u8; 32] {
    Sha256::digest(text).into()
}

impl Originals {
    /// Takes everything out of one of the task's own events.
    pub fn take_from(&mut self, event: &mut Event) {
        let own = event.entries.iter().filter(|entry| entry.inherited_from.is_none());
        self.texts
            .extend(own.flat_map(|entry| [&entry.statement, &entry.reference]).flatten().map(|text| hashed(text)));
        self.texts.extend(aims_in(event).into_iter().map(|aim| hashed(aim)));
        self.labels.extend(labels_in(event).map(std::mem::take).into_iter().flatten());
        event.reword(&mut Eraser);
        event.sentiment = None;
        if let Change::Offered { offer, .. } | Change::Reassigned { offer, .. } = &mut event.change {
            offer.packet_digest.clear();
        }
    }

    /// A copied entry keeps its id, since others refer to it. Only a follow-up inherits labels and aims.
    pub fn erase_copies(&self, event: &mut Event, is_follow_up: bool) {
        let repeats = |entry: &Entry| {
            [&entry.statement, &entry.reference].into_iter().flatten().any(|text| self.texts.contains(&hashed(text)))
        };
        for entry in event.entries.iter_mut().filter(|entry| is_copy(entry) && repeats(entry)) {
            let is_artifact = entry.reference.is_some();
            entry.reword(&mut Eraser);
            let place = if is_artifact { &mut entry.reference } else { &mut entry.statement };
            *place = Some(ERASED.into());
        }
        if !is_follow_up {
            return;
        }
        aims_in(event).into_iter().filter(|aim| self.texts.contains(&hashed(aim))).for_each(|aim| Eraser.edit(aim));
        if let Some(labels) = labels_in(event) {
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
