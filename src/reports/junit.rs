//! JUnit XML. Test cases are counted at any depth. The header's counts often disagree with them, so they only
//! serve to catch a failure that no case shows.

use super::Status;
use super::xml::{Format, Tag, clipped, is_positive, unescaped};
use crate::domain::evidence::Findings;

#[derive(Default)]
pub struct JUnit {
    findings: Findings,
    open_cases: Vec<Case>,
    /// The message of the `<failure>` or `<error>` being read.
    message: String,
    header_declares_failure: bool,
    saw_flaky: bool,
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
                self.header_declares_failure |= tag.raw(["failures", "errors"]).iter().any(|count| is_positive(count))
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
            "flakyFailure" | "flakyError" => self.saw_flaky = true,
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
        // Runners count a flaky case's failed tries in the header.
        if self.header_declares_failure && !self.saw_flaky && !self.findings.has_failure() {
            self.findings.fail_run("(suite)", "The report's header declares failures that no test case shows.");
        }
        self.findings
    }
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
