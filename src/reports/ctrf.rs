//! The Common Test Report Format, which is JSON.

use super::source::Source;
use super::{MAX_DEPTH, Status, TOO_DEEP, Unreadable};
use crate::domain::evidence::Findings;
use crate::domain::text::excerpt;
use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use std::fmt;
use std::io::{self, BufReader, Read};

const STRING_BYTES_KEPT: usize = 4096;

#[derive(Deserialize)]
struct Ctrf {
    results: Results,
}

#[derive(Deserialize)]
struct Results {
    #[serde(default)]
    summary: Summary,
    #[serde(deserialize_with = "count_tests")]
    tests: Findings,
}

#[derive(Default, Deserialize)]
struct Summary {
    failed: Option<f64>,
}

#[derive(Deserialize)]
struct Test {
    name: Option<Lossy>,
    status: String,
    message: Option<Lossy>,
}

/// JavaScript cuts strings between the halves of a surrogate pair, which a `String` would refuse.
struct Lossy(String);

pub fn read(source: Source) -> Result<Findings, Unreadable> {
    let clipped = BufReader::with_capacity(64 * 1024, Clipped { json: source, depth: 0, string: None });
    let parsed = serde_json::from_reader(clipped);
    let Ctrf { results: Results { summary, tests: mut findings } } =
        parsed.map_err(|error| Unreadable(format!("it is not whole CTRF JSON ({})", excerpt(&error.to_string()))))?;
    if summary.failed > Some(0.0) && !findings.has_failure() {
        findings.fail_run("(summary)", "The report's summary declares failures that no test shows.");
    }
    Ok(findings)
}

fn count_tests<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Findings, D::Error> {
    struct Tests;
    impl<'de> Visitor<'de> for Tests {
        type Value = Findings;
        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a list of tests")
        }
        fn visit_seq<A: SeqAccess<'de>>(self, mut tests: A) -> Result<Findings, A::Error> {
            let mut findings = Findings::default();
            while let Some(Test { name, mut status, message }) = tests.next_element()? {
                status.make_ascii_lowercase();
                let status = match status.as_str() {
                    "passed" => Status::Passed,
                    "failed" => Status::Failed,
                    "skipped" | "pending" | "other" => Status::Skipped,
                    other => return Err(A::Error::custom(format!("unknown status `{}`", excerpt(other)))),
                };
                findings
                    .count(status, || [name, message].map(|text| text.map(|text| text.0).unwrap_or_default()).into());
            }
            Ok(findings)
        }
    }
    deserializer.deserialize_seq(Tests)
}

impl<'de> Deserialize<'de> for Lossy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl Visitor<'_> for Bytes {
            type Value = Lossy;
            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("text")
            }
            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Lossy, E> {
                Ok(Lossy(String::from_utf8_lossy(bytes).into()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}

/// JSON with its long strings cut and its depth checked, since the parser bounds neither. Raw control characters
/// in strings become spaces.
struct Clipped<R> {
    json: R,
    depth: usize,
    string: Option<InString>,
}

#[derive(Default)]
struct InString {
    length: usize,
    after_backslash: bool,
    hex_digits_left: u8,
    cut: bool,
}

impl<R> Clipped<R> {
    /// The byte to pass on, if any.
    fn filter(&mut self, byte: u8) -> io::Result<Option<u8>> {
        let Some(string) = &mut self.string else {
            match byte {
                b'"' => self.string = Some(InString::default()),
                b'{' | b'[' if self.depth == MAX_DEPTH => {
                    return Err(io::Error::other(TOO_DEEP));
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            return Ok(Some(byte));
        };
        if std::mem::take(&mut string.after_backslash) {
            string.hex_digits_left = if byte == b'u' { 4 } else { 0 };
        } else if byte == b'"' {
            self.string = None;
            return Ok(Some(byte));
        } else if string.hex_digits_left > 0 {
            string.hex_digits_left -= 1;
        } else {
            string.cut |= string.length >= STRING_BYTES_KEPT;
            string.after_backslash = byte == b'\\';
        }
        string.length += 1;
        Ok((!string.cut).then_some(byte.max(b' ')))
    }
}

impl<R: Read> Read for Clipped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.json.read(buffer)?;
            let mut kept = 0;
            for at in 0..count {
                if let Some(byte) = self.filter(buffer[at])? {
                    buffer[kept] = byte;
                    kept += 1;
                }
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}
