//! The part of a pack that the ledger says in its own voice. No caller's free text goes in here.

use super::Source;
use super::call::{Door, NextCall};
use crate::domain::authority::{effective_scope, offered_scope};
use crate::domain::command::Verb;
use crate::domain::evidence::{COMMIT, VERIFIED_TEST_REPORT};
use crate::domain::permit::permit;
use crate::domain::push_new;
use crate::domain::scope::Scope;
use crate::domain::task::{Submission, Turn};
use serde_json::{Value, json};

/// What is expected of the caller, and its next call.
pub fn expectation(source: Source) -> (String, Option<NextCall>) {
    let Source { task, caller, .. } = source;
    let mut flagged = Vec::new();
    for flag in task.attention.iter().filter(|flag| flag.to_role == caller.role) {
        push_new(&mut flagged, &flag.code);
    }
    let remedies: String =
        flagged.iter().map(|code| format!(" Flagged for you, `{code}`: {}", code.remedy())).collect();
    match (own_step(source), flagged.first()) {
        (Some((expected, call)), _) => (expected + &remedies, Some(call)),
        (None, Some(code)) => (
            format!("{} If it needs nothing, `dismiss` the flag.", remedies.trim_start()),
            Some(NextCall::Dismiss(json!({"code": code, "reason": "…"}))),
        ),
        (None, None) => waiting(source),
    }
}

/// What the caller must do, if the next step is its own.
fn own_step(source: Source) -> Option<(String, NextCall)> {
    let Source { task, caller, .. } = source;
    let may = |verb| permit(verb, task, caller).is_ok();
    let step = |expected: &str, verb: Verb, body: Value| Some((expected.to_owned(), NextCall::Step(verb, body)));
    let is_request = task.pause.as_ref().is_some_and(|pause| pause.authority.is_some());
    let (turn, awaited) = task.turn()?;
    let yours = *awaited == caller.role;
    match turn {
        Turn::Ruling if caller.is_human() => step(
            "The task is escalated, and no agent can move it. Read the cause below. Then `resume` it as it stands, which restarts its \
             counts; `reassign` it to another role; or `cancel` it. You can `amend` its limits first.",
            Verb::Resume,
            json!({}),
        ),
        Turn::Answer if is_request && may(Verb::Grant) => step(
            "The holder requests more authority. `grant` it, or refuse with `resume` and an `answer`.",
            Verb::Grant,
            json!({}),
        ),
        Turn::Answer if yours && may(Verb::Resume) => step(
            "Answer the open question. If an entry already answers it, send that entry's id as `already_in`.",
            Verb::Resume,
            json!({"answer": "…"}),
        ),
        Turn::Unblocking if yours && may(Verb::Resume) && task.blocked_on().is_none() => {
            step("The task is blocked. Resume it once the cause below is gone, or `escalate`.", Verb::Resume, json!({}))
        }
        Turn::Acceptance if may(Verb::Accept) => step(
            &format!(
                "`{}` offers you this task, and stays responsible until you accept. Accept if you can meet every criterion. \
                 Otherwise `ask` for what is missing, or `decline` with a reason.",
                task.owner
            ),
            Verb::Accept,
            json!({"transition": "IN_PROGRESS"}),
        ),
        Turn::Retest if yours || (caller.is_human() && may(Verb::Retest)) => {
            let commits = task.result.as_ref().map(Submission::commits).unwrap_or_default();
            let mut body = json!({"passed": "<true or false>"});
            if !commits.is_empty() {
                body["tested"] = source.evidence.as_merged(&commits).join(", ").into();
            }
            body["criteria_met"] = json!(["<the id of each criterion that holds>"]);
            step(
                "Test the submitted result yourself against every criterion. Pass it only if all of them hold. \
                 Otherwise send `passed: false` with a `reason` that the holder can act on.",
                Verb::Retest,
                body,
            )
        }
        Turn::Dispatch if yours => step(
            "You own this task, and nobody is working on it. Offer it, or `start` it yourself.",
            Verb::Offer,
            json!({"to_role": "…"}),
        ),
        Turn::Work if task.is_held_by(&caller.seat) => {
            let fails_in_ci = task.result.iter().any(|result| !source.evidence.assess(result).failures().is_empty());
            let opening = match (source.record.failed_retests.is_empty(), fails_in_ci) {
                (true, false) => "You hold this task. Meet every criterion, then submit your result.",
                (true, true) => "You hold this task, and CI fails your last result. Fix what fails, then submit again.",
                (false, true) => {
                    "You hold this task. Fix what the verifier found and what fails in CI, then submit again."
                }
                (false, false) => {
                    "You hold this task, and its last retest failed. Fix what the verifier found, then submit again."
                }
            };
            let lease = source.team.role(&caller.role).lease_seconds;
            let heartbeat = match source.door {
                Door::Runner => String::new(),
                Door::Rest | Door::Mcp | Door::Cli => format!(" Write or send a heartbeat at least every {lease} s."),
            };
            let expected = match source.since {
                0 => format!(
                    "{opening} `record` facts, decisions and dead ends as you go: the next holder gets nothing else.{heartbeat} \
                     If the work belongs to another role, `offer` it with a reason."
                ),
                _ => opening.into(),
            };
            let body = json!({"artifacts": required_artifacts(source), "summary": "…", "await_ci": true});
            step(&expected, Verb::SubmitResult, body)
        }
        Turn::Work | Turn::Pickup | Turn::Answer if yours && task.is_claimable() => step(
            "Your role owns this task, and its holder has let go or gone silent. Take it over.",
            Verb::Takeover,
            json!({}),
        ),
        Turn::Ruling
        | Turn::Answer
        | Turn::Unblocking
        | Turn::Acceptance
        | Turn::Ci
        | Turn::Retest
        | Turn::Dispatch
        | Turn::Work
        | Turn::Pickup => None,
    }
}

fn waiting(Source { task, caller, .. }: Source) -> (String, Option<NextCall>) {
    let Some((turn, awaited)) = task.turn() else {
        return ("Nothing: the task has ended. If the problem is back, its creator, its verifier or a human can `reopen` it.".into(), None);
    };
    let reason = if turn == Turn::Acceptance && task.awaits_dependencies() {
        "the tasks that it depends on must close first".into()
    } else if turn == Turn::Unblocking && task.blocked_on().is_some() {
        "it resumes by itself when the task that blocks it ends".into()
    } else if turn == Turn::Ci {
        "its result waits for CI. It goes to the verifier if CI passes, and back to its holder if not".into()
    } else if *awaited == caller.role {
        "another agent of your role holds it".into()
    } else {
        format!("it waits on `{awaited}`")
    };
    (format!("Nothing for now: {reason}."), Some(NextCall::Wait))
}

fn required_artifacts(Source { task, .. }: Source) -> Vec<Value> {
    let mut kinds = Vec::new();
    for kind in &task.terms.required_evidence {
        // CI supplies the verified report; the holder supplies the commit that it is for.
        let is_a_commit = [COMMIT, VERIFIED_TEST_REPORT].iter().any(|name| kind.eq_ignore_ascii_case(name));
        push_new(&mut kinds, &if is_a_commit { COMMIT } else { kind });
    }
    kinds
        .into_iter()
        .map(|kind| json!({"type": kind, "ref": if kind == COMMIT { "<repository>@<hash>" } else { "…" }}))
        .collect()
}

pub fn authority(Source { task, caller, team, .. }: Source) -> (Option<Scope>, String) {
    let (scope, when) = match (effective_scope(task, caller, team), offered_scope(task, caller, team)) {
        (Ok(scope), _) if task.phase.is_submitted() => {
            (scope, "You may use only what is listed here, and only for this retest.")
        }
        (Ok(scope), _) => (
            scope,
            "You may use only what is listed here, and only while the task is yours. `request` more if you need it.",
        ),
        (_, Some(scope)) => (scope, "None yet. Once you accept, you may use only what is listed here."),
        (Err(reason), None) => return (None, format!("None. {reason}")),
    };
    if !scope.allowed_tools.as_ref().is_some_and(Vec::is_empty) {
        return (Some(scope), when.into());
    }
    let remedy = match task.phase.is_submitted() {
        true => "The admin gives a verifier its tools in its role's `retest_scope`.",
        false => "As its holder, `request` what you need.",
    };
    let nothing = "The ledger grants you no tool for this task, so any gateway or hook that asks it will refuse you.";
    (Some(scope), format!("{nothing} {remedy}"))
}
