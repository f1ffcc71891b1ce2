//! xUnit.net's XML, versions 1 to 3.

use super::Status;
use super::xml::{Format, Tag, clipped, is_positive, unescaped};
use crate::domain::evidence::Findings;

#[derive(Default)]
pub struct XUnit {
    findings: Findings,
    /// The name and the status of the `<test>` or `<error>` being read.
    name: String,
    status: Status,
    message: String,
    assembly_declares_failure: bool,
}

impl Format for XUnit {
    fn open(&mut self, name: &str, tag: &Tag) -> bool {
        match name {
            "assembly" => {
                self.assembly_declares_failure |= tag.raw(["failed", "errors"]).iter().any(|count| is_positive(count))
            }
            "test" | "error" => {
                let [name, result] = tag.raw(["name", "result"]);
                self.name = clipped(&name);
                self.message.clear();
                self.status = match &*result {
                    "Pass" => Status::Passed,
                    "Fail" => Status::Failed,
                    _ => Status::Skipped,
                };
            }
            _ => {}
        }
        name == "message"
    }

    fn close(&mut self, name: &str, text: &str) {
        match name {
            "message" => self.message = text.into(),
            "test" => self.findings.count(self.status, || (unescaped(&self.name), self.message.clone())),
            // Such as a fixture's failed clean-up.
            "error" => self.findings.fail_run(&format!("(error) {}", unescaped(&self.name)), &self.message),
            _ => {}
        }
    }

    fn finish(mut self: Box<Self>) -> Findings {
        if self.assembly_declares_failure && !self.findings.has_failure() {
            self.findings.fail_run("(assembly)", "The report's header declares failures that no test shows.");
        }
        self.findings
    }
}
