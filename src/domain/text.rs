//! The kinds of text that input may hold. Each names a JSON Schema `format`, which the input reader enforces.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use std::borrow::Cow;

pub const MAX_TEXT_BYTES: usize = 32 * 1024;
const MAX_NAME_CHARS: usize = 128;
const MAX_LINE_CHARS: usize = 256;

/// Declares a marker for `#[schemars(with = "…")]` on a `String`.
macro_rules! text_kind {
    ($(#[$doc:meta])* $name:ident, $($schema:tt)+) => {
        $(#[$doc])*
        pub struct $name;

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }
            fn inline_schema() -> bool {
                true
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", $($schema)+ })
            }
        }
    };
}

text_kind!(
    /// Prose that is not blank.
    Text, "minLength": 1
);
text_kind!(
    /// A role's name or a task's id: safe in a URL, a header and a heading.
    Name, "format": "slug", "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]*$", "maxLength": MAX_NAME_CHARS
);
text_kind!(
    /// One short line, small enough to index.
    Line, "format": "line", "minLength": 1, "maxLength": MAX_LINE_CHARS
);
text_kind!(
    /// A name in a scope, with an optional trailing `*`.
    Pattern, "format": "name-pattern", "minLength": 1, "maxLength": MAX_LINE_CHARS
);
text_kind!(
    /// A commit's hash, or a reference that ends in one.
    Commit, "format": "commit", "pattern": "[0-9a-fA-F]{7,64}$"
);

/// Checks `text` against a schema's `format`. The error completes the sentence "`field` must be …".
pub fn check_format(format: &str, text: &str) -> Result<(), &'static str> {
    let (fits, rule) = match format {
        "slug" => (is_name(text), "at most 128 letters, digits, `.`, `_` or `-`, starting with a letter or digit"),
        "line" => (is_line(text), "one line of at most 256 characters"),
        "name-pattern" => (
            is_line(text) && !text.strip_suffix('*').unwrap_or(text).contains('*'),
            "one line of at most 256 characters, with `*` only at the end",
        ),
        "commit" => (super::evidence::hash_in(text).is_some(), "a hash of 7 to 64 hex digits, not a branch or a tag"),
        _ => return Ok(()),
    };
    if fits { Ok(()) } else { Err(rule) }
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_CHARS
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn is_line(text: &str) -> bool {
    text.chars().count() <= MAX_LINE_CHARS && !text.chars().any(|c| c.is_control() || breaks_line(c))
}

/// Every character that some reader takes for the end of a line.
pub fn breaks_line(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\x0b' | '\x0c' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Replaces the characters that could steer a terminal or reorder what is shown.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// The start of `text`, for an error message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", printable(&text[..end])),
        None => printable(text),
    }
}

/// The candidate that `given` is most likely a misspelling of.
pub fn closest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let bare = |text: &str| text.chars().take(64).filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
    let given = bare(given);
    let likeness = |candidate: &str| {
        let candidate = bare(candidate);
        let holds_other = given.len() >= 4 && (candidate.contains(&given) || given.contains(&candidate));
        strsim::normalized_damerau_levenshtein(&given, &candidate).max(if holds_other { 0.6 } else { 0.0 })
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(score, _)| *score >= 0.55).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}
