//! The Test Anything Protocol, versions 12 to 14. A test with subtests is counted by them.

use super::source::Source;
use super::{MAX_DEPTH, Status, TOO_DEEP, Unreadable, unreadable};
use crate::domain::evidence::Findings;
use std::borrow::Cow;
use xxhash_rust::xxh3::xxh3_64;

/// Of a line. A directive can follow a long description, so this is generous.
const LINE_BYTES_KEPT: usize = 64 * 1024;
const MESSAGE_BYTES_KEPT: usize = 2048;

/// The tests at one indentation.
#[derive(Default)]
struct Level {
    indent: usize,
    planned: Option<u64>,
    seen: u64,
    /// How many of those belong to earlier streams in the same file. Each stream numbers its tests from 1.
    in_earlier_streams: u64,
    /// The hashes of the stream's numbers, less those of 1, 2, 3…: zero if it has each once, in any order.
    misnumbering: u64,
    is_misnumbered: bool,
}

impl Level {
    fn count(&mut self, number: Option<u64>) {
        self.seen += 1;
        let place = self.seen - self.in_earlier_streams;
        let hash = |number: u64| xxh3_64(&number.to_le_bytes());
        self.misnumbering = self.misnumbering.wrapping_add(hash(number.unwrap_or(place))).wrapping_sub(hash(place));
        self.end_stream_if_whole();
    }

    fn plan(&mut self, tests: u64) {
        self.planned = Some(self.planned.unwrap_or(0).saturating_add(tests));
        self.end_stream_if_whole();
    }

    fn end_stream_if_whole(&mut self) {
        if self.planned == Some(self.seen) {
            self.in_earlier_streams = self.seen;
            self.is_misnumbered |= std::mem::take(&mut self.misnumbering) != 0;
        }
    }
}

#[derive(Default)]
struct Tap {
    findings: Findings,
    top: Level,
    subtests: Vec<Level>,
    /// The latest test, held until the diagnostics that follow it have been read.
    latest: Option<(Status, String, String)>,
    /// The indentation of the YAML block being read.
    in_yaml: Option<usize>,
    after_test_point: bool,
    failed_summary: Option<String>,
}

pub fn read(mut source: Source) -> Result<Findings, Unreadable> {
    let mut tap = Tap::default();
    let mut line = Vec::new();
    while source.next_line(&mut line, LINE_BYTES_KEPT)? {
        if tap.line(plain(&line).trim_end())? {
            std::io::copy(&mut source, &mut std::io::sink())?;
            return tap.finish(true);
        }
    }
    tap.finish(false)
}

/// Without colours, and with every kind of space as a plain one.
fn plain(line: &[u8]) -> Cow<'_, str> {
    let mut text = String::from_utf8_lossy(line);
    if !text.is_ascii() {
        text = text.replace(|c: char| c.is_whitespace() && !c.is_ascii(), " ").into();
    }
    if text.contains('\x1b') { anstream::adapter::strip_str(&text).to_string().into() } else { text }
}

impl Tap {
    /// Says whether the run bailed out.
    fn line(&mut self, line: &str) -> Result<bool, Unreadable> {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if let Some(block) = self.in_yaml.take().filter(|block| text.is_empty() || indent >= *block) {
            if text != "..." || indent > block {
                self.in_yaml = Some(block);
                self.add_diagnostic(text);
            }
            return Ok(false);
        }
        if std::mem::take(&mut self.after_test_point) && text == "---" && indent > 0 {
            self.in_yaml = Some(indent);
        } else if let Some(rest) = after_word(text, "ok") {
            self.test_point(indent, Status::Passed, rest)?;
        } else if let Some(rest) = after_word(text, "not ok") {
            self.test_point(indent, Status::Failed, rest)?;
        } else if let Some(planned) =
            text.strip_prefix("1..").and_then(|rest| rest.split('#').next()?.trim().parse::<u64>().ok())
        {
            self.level(indent)?.0.plan(planned);
        } else if text.get(..9).is_some_and(|start| start.eq_ignore_ascii_case("bail out!")) {
            self.count_latest();
            self.findings.fail_run("(bail out)", &text[9..]);
            return Ok(true);
        } else if let Some(comment) = text.strip_prefix('#').filter(|comment| !comment.starts_with(" Subtest")) {
            self.add_diagnostic(comment.trim());
        }
        Ok(false)
    }

    fn test_point(&mut self, indent: usize, status: Status, rest: &str) -> Result<(), Unreadable> {
        self.count_latest();
        self.after_test_point = true;
        let (level, sums_up_subtests) = self.level(indent)?;
        level.count(rest.split_whitespace().next().and_then(|word| word.parse().ok()));
        let is_directive = |at: &usize| {
            let word = rest[at + 1..].trim_start().get(..4).unwrap_or_default();
            !rest[..*at].ends_with('\\') && (word.eq_ignore_ascii_case("skip") || word.eq_ignore_ascii_case("todo"))
        };
        // A directive follows white space, so `issue#skip-3` is only a name.
        let directive = rest
            .match_indices('#')
            .map(|(at, _)| at)
            .filter(|at| rest[..*at].ends_with(char::is_whitespace))
            .find(is_directive);
        let status = if directive.is_some() { Status::Skipped } else { status };
        let name = || {
            rest.trim_start()
                .trim_start_matches(|c: char| c.is_ascii_digit())
                .trim_start()
                .trim_start_matches("- ")
                .to_owned()
        };
        match (sums_up_subtests, status) {
            (true, Status::Failed) => self.failed_summary = Some(name()),
            (true, _) => {}
            (false, Status::Failed) => self.latest = Some((status, name(), String::new())),
            (false, _) => self.findings.count(status, Default::default),
        }
        Ok(())
    }

    /// The level at `indent`, and whether deeper ones with tests in them have just ended.
    fn level(&mut self, indent: usize) -> Result<(&mut Level, bool), Unreadable> {
        let mut had_subtests = false;
        while let Some(ended) = self.subtests.pop_if(|level| level.indent > indent) {
            had_subtests |= ended.seen > 0;
            self.check_plan(&ended);
        }
        if indent > self.subtests.last().map_or(0, |level| level.indent) {
            self.subtests.push(Level { indent, ..Level::default() });
        }
        if self.subtests.len() > MAX_DEPTH {
            unreadable(TOO_DEEP)
        } else {
            Ok((self.subtests.last_mut().unwrap_or(&mut self.top), had_subtests))
        }
    }

    fn add_diagnostic(&mut self, text: &str) {
        if let Some((.., message)) = self.latest.as_mut().filter(|(.., message)| message.len() < MESSAGE_BYTES_KEPT) {
            *message += text;
            message.push('\n');
        }
    }

    fn count_latest(&mut self) {
        if let Some((status, name, message)) = self.latest.take() {
            self.findings.count(status, || (name, message));
        }
    }

    fn check_plan(&mut self, level: &Level) {
        if let Some(planned) = level.planned.filter(|planned| *planned != level.seen) {
            self.findings.fail_run("(plan)", &format!("{planned} tests were planned, and {} ran.", level.seen));
        } else if level.is_misnumbered {
            self.findings
                .fail_run("(plan)", "A test's number is repeated or outside the plan, so a planned test did not run.");
        }
    }

    fn finish(mut self, bailed_out: bool) -> Result<Findings, Unreadable> {
        self.count_latest();
        if bailed_out {
            return Ok(self.findings);
        }
        self.level(0)?;
        let top = std::mem::take(&mut self.top);
        self.check_plan(&top);
        if let Some(name) = self.failed_summary.filter(|_| !self.findings.has_failure()) {
            self.findings.fail_run(&name, "It failed, though none of its subtests did.");
        }
        match top.planned {
            None if self.findings.totals.tests == 0 => unreadable("it is in none of the known formats"),
            None if !self.findings.has_failure() => {
                unreadable("it has no TAP plan such as `1..4`, so it may be cut short")
            }
            _ => Ok(self.findings),
        }
    }
}

fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    text.strip_prefix(word).filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
}
