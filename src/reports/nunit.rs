//! NUnit's XML, versions 2 and 3.

use super::Status;
use super::xml::{Format, Tag, clipped, is_positive, unescaped};
use crate::domain::evidence::Findings;

#[derive(Default)]
pub struct NUnit {
    findings: Findings,
    open_case: Option<Case>,
    suite_declares_failure: bool,
    /// The latest message outside any case, such as a failed set-up's.
    suite_message: String,
}

struct Case {
    name: String,
    status: Status,
    message: String,
}

fn status_of(tag: &Tag) -> Status {
    let [result, label, executed, success] =
        tag.raw(["result", "label", "executed", "success"]).map(|value| value.to_ascii_lowercase());
    match (result.as_str(), label.as_str()) {
        ("failed", "error" | "invalid" | "cancelled") | ("error" | "notrunnable" | "cancelled", _) => Status::Errored,
        ("failed" | "failure", _) => Status::Failed,
        ("passed" | "success" | "warning", _) => Status::Passed,
        // Before 2.5 there was no `result`.
        ("", _) if executed != "false" && success == "true" => Status::Passed,
        ("", _) if executed != "false" && success == "false" => Status::Failed,
        _ => Status::Skipped,
    }
}

impl Format for NUnit {
    fn open(&mut self, name: &str, tag: &Tag) -> bool {
        match name {
            "test-case" => {
                let [full_name, name] = tag.raw(["fullname", "name"]);
                let name = clipped(if full_name.is_empty() { &name } else { &full_name });
                self.open_case = Some(Case { name, status: status_of(tag), message: String::new() });
            }
            "test-run" | "test-results" | "test-suite" => {
                self.suite_declares_failure |= status_of(tag) >= Status::Failed
                    || tag.raw(["failed", "failures", "errors", "invalid"]).iter().any(|count| is_positive(count));
            }
            _ => {}
        }
        name == "message"
    }

    fn close(&mut self, name: &str, text: &str) {
        match (name, &mut self.open_case) {
            ("message", Some(case)) if case.message.is_empty() => case.message = text.into(),
            ("message", None) => self.suite_message = text.into(),
            _ => {}
        }
        if let Some(case) = self.open_case.take_if(|_| name == "test-case") {
            self.findings.count(case.status, || (unescaped(&case.name), case.message));
        }
    }

    fn finish(mut self: Box<Self>) -> Findings {
        if self.suite_declares_failure && !self.findings.has_failure() {
            self.findings.fail_run("(suite)", &format!("A suite failed, though no test did. {}", self.suite_message));
        }
        self.findings
    }
}
