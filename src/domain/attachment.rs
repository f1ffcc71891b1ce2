//! A file that has no other home, and reading a part of it.

use super::Time;
use super::names::{RoleName, TaskId};
use super::pack::tokens;
use super::packet::Artifact;
use super::record::Entry;
use super::refusal::{Code, Refusal, Result};
use encoding_rs::{Decoder, UTF_8};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const MAX_ATTACHMENT_BYTES: u64 = 32 << 20;
const MAX_BYTES_OF_TASK: u64 = 256 << 20;
const SCHEME: &str = "attachment://";
const TEXT: &str = "text/plain";
const LINE_CHARS_SHOWN: usize = 1000;
/// Usual text has fewer, so this many bytes fill a budget.
const BYTES_TO_A_TOKEN: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub id: String,
    /// The task that it was attached to.
    pub task_id: TaskId,
    pub name: String,
    /// `text/plain`, `application/octet-stream`, or that of a PNG, JPEG, GIF or WebP image. It goes by the content alone.
    pub media_type: String,
    /// In bytes.
    pub size: u64,
    /// For text.
    pub lines: Option<u64>,
    pub sha256: String,
    pub added_by: RoleName,
    pub at: Time,
}

impl Attachment {
    pub fn is_text(&self) -> bool {
        self.media_type == TEXT
    }

    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    pub fn artifact(&self) -> Artifact {
        Artifact {
            kind: Some("attachment".into()),
            reference: format!("{SCHEME}{}/{}", self.id, self.name),
            version: None,
        }
    }
}

/// The id in an attachment's `ref`.
pub fn id_in(reference: &str) -> Option<&str> {
    reference.strip_prefix(SCHEME)?.split('/').next()
}

impl Entry {
    pub fn attachment_id(&self) -> Option<&str> {
        id_in(self.reference.as_deref()?)
    }
}

/// Only what cannot hold a script counts as an image, so SVG and HTML are text.
pub fn media_type(start: &[u8]) -> &'static str {
    match start {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ if UTF_8.decode(&start[..start.len().min(8192)]).0.contains('\0') => "application/octet-stream",
        _ => TEXT,
    }
}

pub fn too_large() -> Refusal {
    Code::TooLarge.because("An attachment is at most 32 MiB. Attach the part that matters, or compress it.")
}

/// The bytes that are attached already.
pub struct Used {
    pub by_task: u64,
    pub by_project: u64,
}

impl Used {
    pub fn less(&self, bytes: u64) -> Used {
        Used { by_task: self.by_task.saturating_sub(bytes), by_project: self.by_project.saturating_sub(bytes) }
    }
    pub fn has_room_for(&self, size: u64, project_quota: u64) -> Result<()> {
        let detail = if size > MAX_ATTACHMENT_BYTES {
            return Err(too_large());
        } else if self.by_task + size > MAX_BYTES_OF_TASK {
            "A task's attachments take at most 256 MiB, and this one does not fit.".into()
        } else if self.by_project + size > project_quota {
            format!(
                "A project's attachments take at most {} MiB, and this one does not fit. Erase old tasks, or have the admin raise TASKLEDGER_ATTACHMENT_QUOTA_MIB.",
                project_quota >> 20
            )
        } else {
            return Ok(());
        };
        Err(Code::TooLarge.because(detail))
    }
}

/// Turns the pieces of a file into numbered lines.
pub struct Lines {
    decoder: Decoder,
    unfinished: String,
    pub count: u64,
}

impl Default for Lines {
    fn default() -> Self {
        Lines { decoder: UTF_8.new_decoder(), unfinished: String::new(), count: 0 }
    }
}

impl Lines {
    pub fn feed(&mut self, piece: &[u8], is_last: bool, mut take: impl FnMut(u64, &str)) {
        let old = self.unfinished.len();
        self.unfinished.reserve(self.decoder.max_utf8_buffer_length(piece.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(piece, &mut self.unfinished, is_last);
        let last_break = || self.unfinished[old..].rfind('\n').map_or(0, |at| old + at + 1);
        let whole = if is_last { self.unfinished.len() } else { last_break() };
        for line in self.unfinished[..whole].lines() {
            self.count += 1;
            take(self.count, line);
        }
        self.unfinished.drain(..whole);
    }

    /// Keeps only that a line has begun, since one can be as long as the file.
    pub fn only_count(&mut self, piece: &[u8], is_last: bool) {
        self.feed(piece, is_last, |_, _| {});
        self.unfinished.truncate(self.unfinished.ceil_char_boundary(1));
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Wanted {
    /// The first line, from 1.
    #[schemars(range(min = 1))]
    pub from_line: Option<u32>,
    /// The last line.
    #[schemars(range(min = 1))]
    pub to_line: Option<u32>,
    /// Only the lines that hold this text, in any case.
    #[schemars(with = "Option<super::text::Line>")]
    pub q: Option<String>,
    /// The token budget; 2000 by default.
    #[schemars(range(min = 1, max = 100_000))]
    pub max_tokens: Option<u32>,
}

/// Gathers the lines that are wanted, each after its number.
pub struct Excerpting {
    range: std::ops::RangeInclusive<u64>,
    sought: Option<Regex>,
    max_tokens: usize,
    found: Vec<(u64, String)>,
    bytes: usize,
    pub has_enough: bool,
}

impl Excerpting {
    pub fn of(wanted: Wanted) -> Excerpting {
        let literal = |text: String| RegexBuilder::new(&regex::escape(&text)).case_insensitive(true).build();
        Excerpting {
            range: wanted.from_line.map_or(1, Into::into)..=wanted.to_line.map_or(u64::MAX, Into::into),
            sought: wanted.q.map(|text| literal(text).expect("one short line, escaped")),
            max_tokens: wanted.max_tokens.unwrap_or(2000) as usize,
            found: vec![],
            bytes: 0,
            has_enough: false,
        }
    }

    pub fn consider(&mut self, number: u64, line: &str) {
        self.has_enough |= number > *self.range.end();
        if self.has_enough || !self.range.contains(&number) {
            return;
        }
        let Some(at) = self.sought.as_ref().map_or(Some(0), |sought| Some(sought.find(line)?.start())) else { return };
        // One line more than can fit is kept, to say where to go on.
        self.has_enough = self.bytes > self.max_tokens * BYTES_TO_A_TOKEN;
        let shown = format!("{number}: {}\n", around(line, at, LINE_CHARS_SHOWN.min(self.max_tokens)));
        self.bytes += shown.len();
        self.found.push((number, shown));
    }

    /// The text, and the line to go on from if there is more. The first line is always given, so that reading advances.
    pub fn finish(self) -> (String, Option<u64>) {
        let mut text = String::new();
        let mut spent = 0;
        for (number, line) in self.found {
            spent += tokens(&line);
            if !text.is_empty() && (spent > self.max_tokens || text.len() > self.max_tokens * BYTES_TO_A_TOKEN) {
                return (text, Some(number));
            }
            text += &line;
        }
        (text, None)
    }
}

/// At most `chars` of a line, from a little before the byte `at`.
fn around(line: &str, at: usize, chars: usize) -> String {
    if line.chars().nth(chars).is_none() {
        return line.into();
    }
    let start = line.floor_char_boundary(at.saturating_sub(chars / 4));
    let shown: String = line[start..].chars().take(chars).collect();
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{shown}{}", mark(start > 0), mark(start + shown.len() < line.len()))
}
