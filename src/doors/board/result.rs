//! A task's result: what was submitted, what CI says of it, and how its retest went.

use super::widgets::{reference, tag, words};
use crate::api::views::{JobView, ResultView};
use crate::domain::event::{Change, Event};
use crate::domain::evidence::{JobStatus, Proof, Verdict};
use maud::{Markup, html};

pub fn verdict(verdict: Verdict) -> Markup {
    match verdict {
        Verdict::Pass => tag("good", "Passed"),
        Verdict::Fail => tag("bad", "Failed"),
        Verdict::NoEvidence => tag("warn", "No evidence"),
        Verdict::Running => tag("plain", "Running"),
        Verdict::Lost => tag("warn", "Lost"),
    }
}

/// `judged` is the event that passed or failed it.
pub fn render(result: &ResultView, judged: Option<&Event>) -> Markup {
    let (fate, failure) = match judged.map(|event| &event.change) {
        Some(Change::RetestFailed { reason, .. }) => (tag("bad", "Failed its retest"), Some(reason)),
        Some(Change::CiFailed { reason }) => (tag("bad", "Sent back by CI"), Some(reason)),
        Some(_) => (tag("good", "Passed its retest"), None),
        None => (html! {}, None),
    };
    let proof = match result.evidence {
        Some(Proof::Verified) if failure.is_some() => tag("plain", "CI passed"),
        Some(Proof::Verified) => tag("good", "Verified by CI"),
        Some(Proof::Failing) => tag("bad", "Failing in CI"),
        Some(Proof::Incomplete) => tag("warn", "Partly verified"),
        Some(Proof::Claimed) => tag("warn", "Claimed, not verified"),
        None => tag("warn", "Not checked by CI"),
    };
    html! {
        div.result {
            p { b { (result.submission.submitted_by) } " submitted " (fate) " " (proof) }
            @if let Some(reason) = failure { blockquote { (words(reason)) } }
            @if let Some(summary) = &result.submission.summary { p { (words(summary)) } }
            dl {
                @for artifact in &result.submission.artifacts { dt { (artifact.kind.as_deref().unwrap_or("artifact")) } dd { (reference(&artifact.reference)) } }
                @if let Some(tests) = &result.tests { dt { "tests" } dd { (words(tests)) } }
                @for merge in &result.merges { dt { "merged as" } dd { code { (merge.successor) } } }
                @for JobView { report, status, .. } in &result.reports {
                    dt { "CI: " (report.job()) }
                    dd {
                        @if *status == JobStatus::Succeeded { (tag("good", "Succeeded")) } @else { (verdict(report.verdict)) }
                        @if report.totals.tests > 0 { " " (report.totals.passed) " of " (report.totals.tests) " tests passed" }
                        @for failure in report.failures.iter().take(5) { p.soft { code { (failure.name) } " " (words(&failure.message)) } }
                    }
                }
                @for deployed in &result.deployments { dt { "deployed at" } dd { (reference(&deployed.reference)) } }
            }
        }
    }
}
