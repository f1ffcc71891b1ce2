//! Test-report readers, a file per format. They stream: memory stays flat however large the file.

mod ctrf;
mod go;
mod junit;
mod nunit;
mod others;
mod source;
mod tap;
mod trx;
mod xml;
mod xunit;

use crate::domain::evidence::{Failure, Findings, Totals};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::secrets::masked;
use crate::domain::text::excerpt;
use source::{Metered, Source};
use std::io::Read;

pub const MAX_REPORT_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 32;
const FAILURES_KEPT: usize = 20;
/// Of a test's name or message.
const CHARS_KEPT: usize = 500;
/// How much of a file's start may be looked at to tell its format.
const HEAD_BYTES: usize = 32 * 1024;
const TOO_DEEP: &str = "its nesting is deeper than the limit of 32";

pub fn too_large() -> Refusal {
    Code::TooLarge.because("The report is over the limit of 64 MiB. Split the run into shards, or leave captured output out of the report.")
}

/// Why a file cannot be read. It completes the sentence "The report cannot be read: …".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unreadable(String);

impl From<std::io::Error> for Unreadable {
    fn from(error: std::io::Error) -> Self {
        Unreadable(error.to_string())
    }
}

fn unreadable<T>(why: impl Into<String>) -> Result<T, Unreadable> {
    Err(Unreadable(why.into()))
}

/// What a job's files say.
#[derive(Debug, Default)]
pub struct Upload {
    pub findings: Findings,
    /// Why the first file that could not be read could not.
    pub unreadable: Option<Refusal>,
    pub sha256: [u8; 32],
}

pub fn read_one<R: Read>(file: R) -> Result<Upload> {
    metered(file, |file, upload| {
        upload.add(None, read_file(file));
    })
}

/// A tar archive of reports, which count as one.
pub fn read_archive<R: Read>(archive: R) -> Result<Upload> {
    metered(archive, |archive, upload| {
        if let Err(error) = read_entries(archive, upload) {
            upload.add(None, unreadable(format!("it is not a whole tar archive ({})", excerpt(&error.to_string()))));
        }
    })
}

fn metered<R: Read>(body: R, read: impl FnOnce(&mut Metered<R>, &mut Upload)) -> Result<Upload> {
    let mut body = Metered::new(body);
    let mut upload = Upload::default();
    read(&mut body, &mut upload);
    if body.is_over_limit() { Err(too_large()) } else { Ok(Upload { sha256: body.sha256(), ..upload }) }
}

fn read_entries(archive: impl Read, upload: &mut Upload) -> std::io::Result<()> {
    let mut archive = tar::Archive::new(archive);
    for entry in archive.entries()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() {
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            upload.add(Some(&name), read_file(entry));
        }
    }
    // An archive ends in two empty blocks, and the reader stops after one. Without them, files may have been cut off.
    archive.into_inner().read_exact(&mut [0; 512])
}

fn read_file(file: impl Read) -> Result<Findings, Unreadable> {
    let mut source = Source::open(file)?;
    let Some(first) = source.first_visible_byte()? else { return unreadable("it is empty") };
    let head = source.peek(HEAD_BYTES)?;
    let head = String::from_utf8_lossy(&head[..head.len().min(HEAD_BYTES)]).into_owned();
    let findings = match first {
        b'<' => xml::read(source),
        _ if go::opens(&head) => go::read(source),
        b'{' => ctrf::read(source),
        _ => tap::read(source),
    };
    findings.map_err(|why| others::recognize(&head).map_or(why, Unreadable))
}

impl Upload {
    fn add(&mut self, name: Option<&str>, read: Result<Findings, Unreadable>) {
        match read {
            Ok(findings) => self.findings.absorb(findings),
            Err(why) => {
                let subject = name.map_or("The report".into(), |name| format!("`{}`", excerpt(name)));
                let detail = format!(
                    "{subject} cannot be read: {why}. The ledger reads JUnit, NUnit and xUnit.net XML, TRX, TAP, CTRF and `go test -json`."
                );
                self.findings.lack(name.unwrap_or("(report)"), &detail);
                self.unreadable.get_or_insert(Code::UnreadableReport.because(detail));
            }
        }
    }
}

/// How a test case ended. Within a case, the later variant wins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    #[default]
    Passed,
    Skipped,
    Failed,
    Errored,
}

impl Findings {
    /// `describe` gives the name and the message, and is called only for the failures that are kept.
    fn count(&mut self, status: Status, describe: impl FnOnce() -> (String, String)) {
        self.totals.tests += 1;
        *match status {
            Status::Passed => &mut self.totals.passed,
            Status::Skipped => &mut self.totals.skipped,
            Status::Failed => &mut self.totals.failed,
            Status::Errored => &mut self.totals.errored,
        } += 1;
        if status >= Status::Failed && self.failures.len() < FAILURES_KEPT {
            let (name, message) = describe();
            self.keep(&name, &message);
        }
    }

    /// Notes a failure outside any test case.
    fn fail_run(&mut self, name: &str, message: &str) {
        self.broken = true;
        if self.failures.len() < FAILURES_KEPT {
            self.keep(name, message);
        }
    }

    /// Notes a file that is missing or cannot be read.
    pub fn lack(&mut self, name: &str, why: &str) {
        self.partial = true;
        if self.failures.len() < FAILURES_KEPT {
            self.keep(name, why);
        }
    }

    fn absorb(&mut self, more: Findings) {
        let Totals { tests, passed, failed, errored, skipped } = more.totals;
        self.totals.tests += tests;
        self.totals.passed += passed;
        self.totals.failed += failed;
        self.totals.errored += errored;
        self.totals.skipped += skipped;
        self.broken |= more.broken;
        self.failures.extend(more.failures);
        self.failures.truncate(FAILURES_KEPT);
    }

    fn has_failure(&self) -> bool {
        !self.failures.is_empty()
    }

    fn keep(&mut self, name: &str, message: &str) {
        let tidy = |text: &str| {
            let plain = masked(&anstream::adapter::strip_str(text.trim()).to_string());
            plain.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).take(CHARS_KEPT).collect()
        };
        self.failures.push(Failure { name: tidy(name), message: tidy(message) });
    }
}
