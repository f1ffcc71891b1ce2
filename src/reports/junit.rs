//! JUnit XML. Test cases are counted at any depth. The header's counts often disagree with them, so they only
//! serve to catch a failure that no case shows.

use super::Status;
use super::xml::{Format, Tag, clipped, unescaped};
use crate::domain::evidence::Findings;

#[derive(Default)]
pub struct JUnit {
    findings: Findings,
    open_cases: Vec<Case>,
    /// The message of the `<failure>` or `<error>` being read.
    message: String,
    /// For each suite that is open, how many flaky tries it would take by its end to explain its header.
    open_suites: Vec<u64>,
    flaky_tries: u64,
    header_declares_failure: bool,
}

struct Case {
    class: String,
    name: String,
    status: Status,
    message: String,
}

impl Format for JUnit {
    fn open(&mut self, name: &str, tag: &Tag) -> bool {
        match name {
            "testsuites" | "testsuite" => {
                let declared = tag.raw(["failures", "errors"]).map(|count| number_in(&count));
                self.open_suites.push(declared.into_iter().fold(self.flaky_tries, u64::saturating_add));
            }
            "testcase" => {
                let [class, name, status, result] = tag.raw(["classname", "name", "status", "result"]);
                let status = status_named(&status).max(status_named(&result));
                self.open_cases.push(Case {
                    class: clipped(&class),
                    name: clipped(&name),
                    status,
                    message: String::new(),
                });
            }
            "flakyFailure" | "flakyError" => self.flaky_tries += 1,
            "failure" | "error" => {
                self.message = clipped(&tag.raw(["message"])[0]);
                return true;
            }
            _ => {}
        }
        false
    }

    fn close(&mut self, name: &str, text: &str) {
        let status = match name {
            "testcase" => {
                let Some(Case { class, name, status, message }) = self.open_cases.pop() else { return };
                let name =
                    || if class.is_empty() || name.starts_with(&class) { name } else { format!("{class}.{name}") };
                return self.findings.count(status, || (unescaped(&name()), message));
            }
            // Some runners count a flaky case's failed tries in the header.
            "testsuites" | "testsuite" => {
                self.header_declares_failure |= self.open_suites.pop() > Some(self.flaky_tries);
                return;
            }
            "skipped" => Status::Skipped,
            "failure" => Status::Failed,
            "error" => Status::Errored,
            _ => return,
        };
        let message = match unescaped(&std::mem::take(&mut self.message)) {
            message if text.contains(message.trim()) => text.to_owned(),
            message => format!("{message}\n{}", text.trim()),
        };
        match self.open_cases.last_mut() {
            Some(case) if status > case.status || case.message.is_empty() => {
                (case.status, case.message) = (status.max(case.status), message)
            }
            None if status >= Status::Failed => self.findings.fail_run("(suite)", &message),
            _ => {}
        }
    }

    fn finish(mut self: Box<Self>) -> Findings {
        if self.header_declares_failure && !self.findings.has_failure() {
            self.findings.fail_run("(suite)", "The report's header declares failures that no test case shows.");
        }
        self.findings
    }
}

fn number_in(attribute: &str) -> u64 {
    let digits = attribute.chars().take_while(|c| *c != '.').filter_map(|c| c.to_digit(10));
    digits.fold(0, |number: u64, digit| number.saturating_mul(10).saturating_add(digit.into()))
}

fn status_named(attribute: &str) -> Status {
    let is_any = |names: &[&str]| names.iter().any(|name| attribute.eq_ignore_ascii_case(name));
    if is_any(&["skipped", "skip", "notrun", "disabled", "suppressed", "ignored", "pending", "untested"]) {
        Status::Skipped
    } else if is_any(&["failed", "fail", "failure"]) {
        Status::Failed
    } else if is_any(&["error"]) {
        Status::Errored
    } else {
        Status::Passed
    }
}
