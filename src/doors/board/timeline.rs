//! One timeline of a task's events, and of CI's reports and deployments of its commits.

use super::causes::missing;
use super::forms::plain;
use super::history::{Difference, Told};
use super::result::verdict;
use super::widgets::{distance, names, reference, tag, words};
use crate::domain::Time;
use crate::domain::command::Spending;
use crate::domain::event::Change;
use crate::domain::evidence::Evidence;
use crate::domain::stats::amount;
use crate::domain::task::Pause;
use crate::domain::team::LEDGER;
use maud::{Markup, html};

fn changes(differences: &[Difference]) -> Markup {
    html! {
        dl.differences {
            @for Difference { what, before, after } in differences {
                dt { (what) }
                dd {
                    @if !before.is_empty() { del { (words(before)) } " " }
                    @if after.is_empty() { span.soft { "removed" } } @else { ins { (words(after)) } }
                }
            }
        }
    }
}

/// What the event's actor did, to follow its name.
pub fn told(Told { event, differences }: &Told) -> Markup {
    let said =
        |did: &str, text: Option<&String>| html! { (did) @if let Some(text) = text { blockquote { (words(text)) } } };
    let to = |did: &str, role: &str, text| html! { (did) " " b { (role) } (said("", text)) };
    let ids = |ids: Vec<&str>| if ids.len() > 12 { format!("{} entries", ids.len()) } else { ids.join(", ") };
    match &event.change {
        Change::Created(_) => said("created the task", None),
        Change::Offered { offer, reason: Some(reason), owner: Some(_) } => {
            html! { "moved the offer on to " b { (offer.to_role) } ": " (plain(reason, None)) }
        }
        Change::Offered { offer, reason, .. } => to("offered it to", &offer.to_role, reason.as_ref()),
        Change::Reassigned { offer, reason, .. } => to("reassigned it to", &offer.to_role, reason.as_ref()),
        Change::Accepted { .. } => said("accepted", None),
        Change::Declined(rejection) => {
            html! { (said("declined", Some(&rejection.reason))) (missing(&rejection.missing)) }
        }
        Change::Withdrawn(rejection) => {
            html! { (said("withdrew the offer", Some(&rejection.reason))) (missing(&rejection.missing)) }
        }
        Change::Started { .. } => said("started", None),
        Change::ResultHeld(result) => html! {
            "submitted" @for artifact in &result.artifacts { " " (reference(&artifact.reference)) } (said(", to wait for CI", result.summary.as_ref()))
        },
        Change::CiFailed { reason } => {
            html! { "sent it back " (tag("bad", "Failing in CI")) " " (plain(reason, None)) }
        }
        Change::ResultSubmitted(_) if event.actor == LEDGER => said("passed the result on for retest", None),
        Change::ResultSubmitted(result) => html! {
            "submitted" @for artifact in &result.artifacts { " " (reference(&artifact.reference)) } (said("", result.summary.as_ref()))
        },
        Change::RetestPassed { tested, reason, .. } => {
            html! { (tag("good", "passed")) " the retest" @if !tested.is_empty() { " of " (reference(tested)) } (said("", reason.as_ref())) }
        }
        Change::RetestFailed { reason, .. } => html! { (tag("bad", "failed")) (said(" the retest", Some(reason))) },
        Change::Asked(Pause { authority: Some(wanted), waits_on, text, .. }) => {
            to(&format!("requested {} from", names(wanted)), waits_on, Some(text))
        }
        Change::Granted { added, reason, .. } => said(&format!("granted {}", names(added)), reason.as_ref()),
        Change::Asked(pause) => html! { (to("asked", &pause.waits_on, Some(&pause.text))) (missing(&pause.missing)) },
        Change::Blocked(pause) => said("is blocked", Some(&pause.text)),
        Change::Resumed { already_in: Some(id), answer, .. } => {
            said(&format!("answered that {id} already says so"), answer.as_ref())
        }
        Change::Resumed { answer, answers_question, .. } => {
            said(if *answers_question { "answered" } else { "resumed it" }, answer.as_ref())
        }
        Change::Released { reason } => said("released it", Some(reason)),
        Change::TakenOver => said("took it over", None),
        Change::Amended { reason, .. } => html! { (said("amended its terms", reason.as_ref())) (changes(differences)) },
        Change::Escalated(escalation) => to("escalated it to", &escalation.to_role, Some(&escalation.reason)),
        Change::Canceled { reason, .. } => said("canceled it", Some(reason)),
        Change::Recorded => html! {
            "recorded " (ids(event.entries.iter().map(|entry| entry.id.as_str()).collect()))
            @for gone in event.retired.iter().take(12) { (said(&format!(" · {} {}", gone.id, gone.how), gone.why.as_ref())) }
        },
        Change::Message(message) => said("said", Some(&message.text)),
        Change::UsageReported(Spending { usage, seconds, exit_code, output }) => html! {
            @if let Some(seconds) = seconds { (format!("ran its agent for {seconds:.0} s")) } @else { "reported usage" }
            @if let Some(code) = exit_code.filter(|code| *code != 0) { ", with exit code " (code) }
            @if *usage != Default::default() { ": " (usage.tokens) " tokens, at a cost of " (amount(usage.cost)) }
            @if let Some(output) = output { details { summary { "The end of its output" } blockquote { (words(output)) } } }
        },
        Change::GateRefused { to_role, reason } => {
            to("was stopped by its gate from offering it to", to_role, Some(reason))
        }
        Change::AttentionRaised(flag) => html! { (tag("warn", flag.code.title())) " " (plain(&flag.detail, None)) },
        Change::AttentionCleared { codes } => {
            html! { "cleared" @for code in codes { " " (tag("plain", code.title())) } }
        }
        Change::AttentionDismissed { codes, reason, .. } => {
            html! { "dismissed" @for code in codes { " " (tag("plain", code.title())) } (said("", reason.as_ref())) }
        }
        Change::LeaseRenewed => said("is back after a lapse", None),
        Change::DenialsInherited { denied_actions } => {
            said(&format!("passed down the parent's denial of {}", denied_actions.join(", ")), None)
        }
        Change::DependenciesClosed { task_ids } => said(&format!("saw that {} closed", task_ids.join(", ")), None),
        Change::ChildrenEnded { ended, open } => {
            said(&format!("saw that {ended} of {} children have ended", ended + open), None)
        }
        Change::Locked { resources, fence } => {
            said(&format!("locked {} with fence {fence}", resources.join(", ")), None)
        }
        Change::Unlocked { resources } => said(&format!("unlocked {}", resources.join(", ")), None),
        Change::Redacted { reason } => said("redacted text", Some(reason)),
        Change::Erased => said("erased its content", None),
        Change::ActionBegun { key, description, .. } => {
            said(&format!("began the outside action {key}"), Some(description))
        }
        Change::ActionFinished { key, outcome, detail, .. } => {
            said(&format!("marked {key} as {outcome}"), detail.as_ref())
        }
    }
}

pub fn render(events: &[Told], evidence: &Evidence, now: Time) -> Markup {
    let item = |at: Time, actor: &str, state: Option<String>, told: Markup, trace: Option<&str>| {
        let markup = html! {
            li data-key=(at.timestamp_micros()) data-state=[state] {
                div { b { (actor) } " " (told) @if let Some(trace) = trace { p.soft { "trace " code { (trace) } } } }
                span.soft { (distance(at, now)) " ago" }
            }
        };
        (at, markup)
    };
    let own = events.iter().map(|shown| {
        let event = &shown.event;
        let trace = event.traceparent.as_deref().and_then(|traceparent| traceparent.split('-').nth(1));
        item(event.at, &event.actor, event.change.is_step().then(|| event.state.to_string()), told(shown), trace)
    });
    let reports = evidence.reports.iter().map(|report| {
        let told = html! {
            "ran " (report.job()) " on " code { (report.commit) } " " (verdict(report.verdict)) " " (report.totals.passed) " of " (report.totals.tests)
            @if let Some(run) = &report.reference { " " (reference(run)) }
        };
        item(report.at, &report.posted_by, None, told, None)
    });
    let deployments = evidence.deployments.iter().map(|deployed| {
        item(
            deployed.at,
            &deployed.posted_by,
            None,
            html! { "deployed " code { (deployed.commit) } " to " (reference(&deployed.reference)) },
            None,
        )
    });
    let merges = evidence.merges.iter().map(|merge| {
        let told = html! { "merged " code { (merge.commit) } " as " code { (merge.successor) } };
        item(merge.at, &merge.posted_by, None, told, None)
    });
    let mut items: Vec<_> = own.chain(reports).chain(deployments).chain(merges).collect();
    items.sort_by_key(|(at, _)| *at);
    html! { ol.timeline { @for (_, item) in items { (item) } } }
}
