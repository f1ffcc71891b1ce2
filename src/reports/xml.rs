//! Walks an XML report for the reader of its format. Text is skipped, not gathered, and no entity is resolved
//! beyond XML's own five and character references.

use super::source::Source;
use super::{MAX_DEPTH, TOO_DEEP, Unreadable, junit, nunit, trx, unreadable, xunit};
use crate::domain::evidence::Findings;
use crate::domain::text::excerpt;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use std::borrow::Cow;
use std::io::BufRead;

const MAX_TAG_BYTES: usize = 4 << 20;
/// Enough for the characters that are kept of a message, even if each is escaped.
const TEXT_BYTES_KEPT: usize = 4096;

pub trait Format {
    /// Says whether the element's text is wanted.
    fn open(&mut self, name: &str, tag: &Tag) -> bool;
    fn close(&mut self, name: &str, text: &str);
    fn finish(self: Box<Self>) -> Findings;
}

pub struct Tag<'a>(&'a BytesStart<'a>);

impl Tag<'_> {
    /// The values of these attributes, as written; empty where absent.
    pub fn raw<const N: usize>(&self, names: [&str; N]) -> [Cow<'_, str>; N] {
        let mut values = [const { Cow::Borrowed("") }; N];
        for attribute in self.0.attributes().with_checks(false).flatten() {
            if let Some(at) = names.iter().position(|name| *name == attribute.key.as_ref()) {
                values[at] = attribute.value;
            }
        }
        values
    }
}

/// The start of an attribute's value, still escaped.
pub fn clipped(raw: &str) -> String {
    raw[..raw.floor_char_boundary(TEXT_BYTES_KEPT)].to_owned()
}

/// An unknown entity stays as it was written.
pub fn unescaped(raw: &str) -> String {
    let piece = |piece: &str| {
        let escaped = format!("&{piece}");
        quick_xml::escape::unescape(&escaped).map_or(escaped.clone(), Cow::into_owned)
    };
    let mut pieces = raw.split('&');
    pieces.next().into_iter().map(String::from).chain(pieces.map(piece)).collect()
}

pub fn is_positive(count: &str) -> bool {
    count.bytes().any(|digit| matches!(digit, b'1'..=b'9'))
}

pub fn read(source: Source) -> Result<Findings, Unreadable> {
    let mut reader = Reader::from_reader(source);
    reader.config_mut().check_end_names = true;
    let mut format: Option<Box<dyn Format>> = None;
    let mut depth: usize = 0;
    let mut tag = Vec::new();
    let mut text = Vec::new();
    let mut keep = 0;
    loop {
        skip_text(reader.get_mut(), &mut text, keep)?;
        tag.clear();
        reader.get_mut().allowance = MAX_TAG_BYTES;
        let event = match reader.read_event_into(&mut tag) {
            Ok(event) => event,
            Err(quick_xml::Error::Io(error)) => return unreadable(error.to_string()),
            Err(error) => return unreadable(format!("its XML is broken or cut short ({})", excerpt(&cause(error)))),
        };
        if let Event::Start(start) | Event::Empty(start) = &event {
            let name = start.local_name().into_inner();
            let format = match (&mut format, name) {
                (Some(format), _) => format,
                (None, "testsuites" | "testsuite") => format.insert(Box::new(junit::JUnit::default())),
                (None, "TestRun") => format.insert(Box::new(trx::Trx::default())),
                (None, "test-run" | "test-results") => format.insert(Box::new(nunit::NUnit::default())),
                (None, "assemblies" | "assembly") => format.insert(Box::new(xunit::XUnit::default())),
                (None, other) => {
                    return unreadable(format!(
                        "its root is <{}>, as no known format's is; have the tool write JUnit XML, as `ctest --output-junit` and `robot --xunit` do",
                        excerpt(other)
                    ));
                }
            };
            depth += 1;
            if depth > MAX_DEPTH {
                return unreadable(TOO_DEEP);
            }
            text.clear();
            keep = if format.open(name, &Tag(start)) { TEXT_BYTES_KEPT } else { 0 };
        }
        let closed = match &event {
            Event::Empty(start) => start.local_name(),
            Event::End(end) => end.local_name(),
            Event::DocType(doctype) if doctype.contains("<!ENTITY") => {
                return unreadable("it declares entities, which are never resolved");
            }
            Event::Eof if depth > 0 => return unreadable("it is cut short, with elements still open"),
            Event::Eof => return format.map_or_else(|| unreadable("it has no element"), |format| Ok(format.finish())),
            _ => continue,
        };
        if let Some(format) = &mut format {
            format.close(
                closed.into_inner(),
                &if text.is_empty() { String::new() } else { unescaped(&String::from_utf8_lossy(&text)) },
            );
        }
        text.clear();
        depth = depth.saturating_sub(1);
        keep = 0;
    }
}

/// Moves to the next tag, past text and CDATA of any length: the parser would hold each whole in memory.
fn skip_text(source: &mut Source, kept: &mut Vec<u8>, keep: usize) -> Result<(), Unreadable> {
    const CDATA: &[u8] = b"<![CDATA[";
    while source.skip_to(b"<", kept, keep)? && source.peek(CDATA.len())?.starts_with(CDATA) {
        source.consume(CDATA.len());
        let mut literal = Vec::new();
        if !source.skip_to(b"]]>", &mut literal, keep.saturating_sub(kept.len()))? {
            return unreadable("it is cut short, inside a CDATA section");
        }
        source.consume(3);
        kept.extend(String::from_utf8_lossy(&literal).replace('&', "&amp;").bytes());
    }
    Ok(())
}

fn cause(error: quick_xml::Error) -> String {
    anyhow::Error::from(error).root_cause().to_string()
}
