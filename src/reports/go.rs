//! The output of `go test -json`: an event on each line. A test with subtests is counted by them.

use super::source::Source;
use super::{Status, Unreadable, unreadable};
use crate::domain::evidence::Findings;
use serde::Deserialize;
use std::collections::BTreeMap;

/// Go splits long output over many events, so no real line comes near this.
const LINE_BYTES_KEPT: usize = 1 << 20;
const OUTPUT_BYTES_KEPT: usize = 1024;
/// Packages and tests that have begun and not ended.
const MAX_OPEN: usize = 50_000;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Line {
    action: String,
    #[serde(default, alias = "ImportPath")]
    package: String,
    #[serde(default)]
    test: String,
    #[serde(default)]
    output: String,
}

#[derive(Default)]
struct Open {
    output: String,
    has_subtests: bool,
    /// One of its tests or subtests failed, which explains its own failure.
    has_failed_part: bool,
}

#[derive(Default)]
struct Go {
    findings: Findings,
    /// By package and test. The package itself has an empty test.
    open: BTreeMap<(String, String), Open>,
    build_output: BTreeMap<String, Open>,
}

/// The go command's own messages may come before the first event.
pub fn opens(head: &str) -> bool {
    let first = head.split(['\n', '\r']).find(|line| line.starts_with('{'));
    first.and_then(|line| serde_json::from_str::<Line>(line).ok()).is_some_and(|line| {
        matches!(line.action.as_str(), "start" | "run" | "output" | "pass" | "fail" | "skip" | "build-output")
    })
}

pub fn read(mut source: Source) -> Result<Findings, Unreadable> {
    let mut go = Go::default();
    let mut line = Vec::new();
    while source.next_line(&mut line, LINE_BYTES_KEPT)? {
        if line.starts_with(b"{") {
            go.take(serde_json::from_slice(&line).or_else(|_| unreadable("one of its events is broken or cut short"))?);
        } else if line.starts_with(b"FAIL") {
            // Before Go 1.24, a failed build was told outside the JSON.
            go.findings.fail_run("(build)", &String::from_utf8_lossy(&line));
        }
        if go.open.len() > MAX_OPEN {
            return unreadable("more than 50,000 of its tests run at once");
        }
    }
    if !go.findings.has_failure() && !go.open.is_empty() {
        return unreadable("it is cut short, before a package's result");
    }
    Ok(go.findings)
}

impl Go {
    fn take(&mut self, Line { action, package, test, output }: Line) {
        // A build's events name the package as `name [name.test]`.
        let package = package.split(' ').next().unwrap_or_default().to_owned();
        let status = match action.as_str() {
            "pass" => Status::Passed,
            "skip" => Status::Skipped,
            "fail" | "build-fail" => Status::Failed,
            // A build that works may print warnings, and has no last event.
            "build-output" => return self.note_build(package, &output),
            _ => {
                self.open.entry((package.clone(), String::new())).or_default();
                return self.open.entry((package, test)).or_default().note(&output);
            }
        };
        if test.is_empty() { self.end_package(&package, status) } else { self.end_test(package, test, status) }
    }

    fn end_test(&mut self, package: String, test: String, status: Status) {
        let parents = test.match_indices('/').map(|(at, _)| &test[..at]).take(super::MAX_DEPTH);
        for parent in parents.chain([""]) {
            if let Some(parent) = self.open.get_mut(&(package.clone(), parent.into())) {
                parent.has_subtests = true;
                parent.has_failed_part |= status >= Status::Failed;
            }
        }
        let name = format!("{package}.{test}");
        let ended = self.open.remove(&(package, test)).unwrap_or_default();
        if !ended.has_subtests || (status >= Status::Failed && !ended.has_failed_part) {
            self.findings.count(status, || (name, ended.output));
        }
    }

    fn end_package(&mut self, package: &str, status: Status) {
        let own = (package.to_owned(), String::new());
        let of_package = self.open.range(own.clone()..).map(|(key, _)| key).take_while(|(name, _)| name == package);
        let unended: Vec<_> = of_package.filter(|key| **key != own).cloned().collect();
        // A panic or a timeout leaves tests with no result, and so does a benchmark that passes. Subtests come first.
        for (package, test) in unended.into_iter().rev() {
            if status == Status::Failed {
                self.end_test(package, test, Status::Errored);
            } else {
                self.open.remove(&(package, test));
            }
        }
        let ended = self.open.remove(&own).unwrap_or_default();
        if status == Status::Failed && !ended.has_failed_part {
            let build = self.build_output.remove(package).unwrap_or_default();
            self.findings.fail_run(package, &(build.output + &ended.output));
        }
    }

    fn note_build(&mut self, package: String, output: &str) {
        if self.build_output.len() < super::FAILURES_KEPT || self.build_output.contains_key(&package) {
            self.build_output.entry(package).or_default().note(output);
        }
    }
}

impl Open {
    fn note(&mut self, output: &str) {
        let is_framing = ["=== ", "--- "].iter().any(|mark| output.trim_start().starts_with(mark));
        if !is_framing {
            self.output += &output[..output.floor_char_boundary(OUTPUT_BYTES_KEPT.saturating_sub(self.output.len()))];
        }
    }
}
