//! Test-report readers, a file per format. They stream: memory stays flat however large the file.

mod ctrf;
mod junit;
mod source;
mod tap;
mod trx;
mod xml;

use crate::domain::evidence::{Failure, Findings};
use crate::domain::refusal::{Code, Refusal, Result};
use source::{Metered, Source};
use std::io::Read;

pub const MAX_REPORT_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 32;
const FAILURES_KEPT: usize = 20;
/// Of a test's name or message.
const CHARS_KEPT: usize = 500;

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

fn too_deep<T>() -> Result<T, Unreadable> {
    unreadable("its nesting is deeper than the limit of 32")
}

/// What the file says, and the SHA-256 of the bytes that were read.
pub fn read(file: impl Read) -> (Result<Findings>, [u8; 32]) {
    let mut file = Metered::new(file);
    let findings =
        Source::open(&mut file).map_err(Unreadable::from).and_then(|mut source| match source.first_visible_byte()? {
            None => unreadable("it is empty"),
            Some(b'<') => xml::read(source),
            Some(b'{') => ctrf::read(source),
            Some(_) => tap::read(source),
        });
    let findings = findings.map_err(|why| match file.is_over_limit() {
        true => too_large(),
        false => Code::UnreadableReport
            .because(format!("The report cannot be read: {why}. Send one whole JUnit XML, TRX, TAP or CTRF file.")),
    });
    (findings, file.sha256())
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

    fn has_failure(&self) -> bool {
        !self.failures.is_empty()
    }

    fn keep(&mut self, name: &str, message: &str) {
        let tidy = |text: &str| {
            let plain = anstream::adapter::strip_str(text.trim()).to_string();
            plain.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).take(CHARS_KEPT).collect()
        };
        self.failures.push(Failure { name: tidy(name), message: tidy(message) });
    }
}
