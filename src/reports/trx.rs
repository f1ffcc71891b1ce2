//! Visual Studio's TRX. A data-driven test is counted by its rows.

use super::Status;
use super::xml::{Format, Tag, clipped, is_positive, unescaped};
use crate::domain::evidence::Findings;

#[derive(Default)]
pub struct Trx {
    findings: Findings,
    open_results: Vec<Case>,
    summary_declares_failure: bool,
}

struct Case {
    name: String,
    status: Status,
    message: String,
    has_rows: bool,
}

fn is_result(name: &str) -> bool {
    matches!(
        name,
        "UnitTestResult"
            | "TestResultAggregation"
            | "TestResult"
            | "WebTestResult"
            | "GenericTestResult"
            | "ManualTestResult"
    )
}

fn status_named(outcome: &str) -> Status {
    match outcome {
        "Passed" | "PassedButRunAborted" | "Completed" | "Warning" => Status::Passed,
        "Failed" => Status::Failed,
        // The writer leaves the attribute out for its default, which is `Error`.
        "Error" | "Timeout" | "Aborted" | "" => Status::Errored,
        _ => Status::Skipped,
    }
}

impl Format for Trx {
    fn open(&mut self, name: &str, tag: &Tag) -> bool {
        match name {
            "ResultSummary" => {
                self.summary_declares_failure |=
                    matches!(&*tag.raw(["outcome"])[0], "Failed" | "Error" | "Timeout" | "Aborted")
            }
            "Counters" => {
                self.summary_declares_failure |=
                    tag.raw(["failed", "error", "timeout", "aborted"]).iter().any(|count| is_positive(count))
            }
            _ if is_result(name) => {
                let [name, outcome] = tag.raw(["testName", "outcome"]);
                if let Some(parent) = self.open_results.last_mut() {
                    parent.has_rows = true;
                }
                self.open_results.push(Case {
                    name: clipped(&name),
                    status: status_named(&outcome),
                    message: String::new(),
                    has_rows: false,
                });
            }
            _ => {}
        }
        name == "Message"
    }

    fn close(&mut self, name: &str, text: &str) {
        if let ("Message", Some(case)) = (name, self.open_results.last_mut()) {
            case.message = text.into();
        }
        match self.open_results.pop_if(|_| is_result(name)) {
            Some(case) if case.has_rows => self.summary_declares_failure |= case.status >= Status::Failed,
            Some(case) => self.findings.count(case.status, || (unescaped(&case.name), case.message)),
            None => {}
        }
    }

    fn finish(mut self: Box<Self>) -> Findings {
        if self.summary_declares_failure && !self.findings.has_failure() {
            self.findings.fail_run("(run)", "The report says that the run failed, though no test did.");
        }
        self.findings
    }
}
