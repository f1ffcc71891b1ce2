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
/// With the usual room, a search for a long text would fall back on a far slower engine.
const SEARCH_BYTES: usize = 16 << 20;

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
    /// Also in Latin-1, and as `in_utf16`.
    in_file: bytes::Regex,
    in_utf16: [Vec<u8>; 2],
    /// No spelling of the text is longer.
    most_bytes: usize,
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
        let in_utf16 = [utf16(&unix.replace('\n', "\r\n")), utf16(&unix)];
        let [windows, plain] =
            in_utf16.each_ref().map(|bytes| String::from_iter(bytes.iter().map(|byte| format!(r"\x{byte:02x}"))));
        let in_file = format!("{}|(?-u:{windows}|{plain})", pattern(true));
        let fits = "a text is at most 32 KiB";
        Ok(Redactor {
            in_text: RegexBuilder::new(&pattern(false)).size_limit(PATTERN_BYTES).build().expect(fits),
            in_file: bytes::RegexBuilder::new(&in_file)
                .size_limit(PATTERN_BYTES)
                .dfa_size_limit(SEARCH_BYTES)
                .build()
                .expect(fits),
            in_utf16,
            most_bytes: unix.len() * r"\u0000".len(),
            replaced: 0,
        })
    }

    /// Takes the start of `unedited`, which is a file as far as it has been read, and gives it edited. It leaves what may be
    /// the start of the text. In a file that is not text the length stays the same, so that offsets in it still hold.
    pub fn edit_file(&mut self, unedited: &mut Vec<u8>, is_last: bool, is_text: bool) -> Vec<u8> {
        let settled = unedited.len().saturating_sub(if is_last { 0 } else { self.most_bytes });
        let mut edited = Vec::with_capacity(settled);
        let mut copied = 0;
        for found in self.in_file.find_iter(unedited).take_while(|found| found.start() < settled) {
            edited.extend_from_slice(&unedited[copied..found.start()]);
            edited.extend(match is_text {
                true if self.in_utf16.iter().any(|text| text == found.as_bytes()) => utf16(REDACTED),
                true => REDACTED.into(),
                false => vec![b'x'; found.len()],
            });
            copied = found.end();
            self.replaced += 1;
        }
        edited.extend(unedited.drain(..copied.max(settled)).skip(copied));
        edited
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
        self.texts.extend(own.filter_map(Entry::gist).map(hashed));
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
        let repeats = |entry: &Entry| entry.gist().is_some_and(|text| self.texts.contains(&hashed(text)));
        for entry in event.entries.iter_mut().filter(|entry| is_copy(entry) && repeats(entry)) {
            let is_artifact = entry.reference.is_some();
            entry.reword(&mut Eraser);
            if is_artifact {
                entry.reference = Some(ERASED.into());
            } else {
                entry.statement = Some(ERASED.into());
            }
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
