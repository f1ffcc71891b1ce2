//! The part of a pack that the ledger says in its own voice. No caller's free text goes in here.

use super::Source;
use crate::domain::authority::{effective_scope, offered_scope};
use crate::domain::command::Verb;
use crate::domain::evidence::{COMMIT, VERIFIED_TEST_REPORT};
use crate::domain::permit::permit;
use crate::domain::scope::Scope;
use crate::domain::task::Turn;
use serde_json::{Value, json};

/// What is expected of the caller, and its next call.
pub fn expectation(source: Source) -> (String, Option<String>) {
    let Source { task, caller, .. } = source;
    let may = |verb| permit(verb, task, caller).is_ok();
    let step = |expected: &str, verb: Verb, mut body: Value| {
        body.as_object_mut().expect("a body is an object").shift_insert(
            0,
            "expected_version".into(),
            task.version.into(),
        );
        (expected.to_owned(), Some(format!("POST /tasks/{}/{verb} {body}", task.id)))
    };
    let Some((turn, awaited)) = task.turn() else {
        return ("Nothing: the task has ended. If the problem is back, create a task that `follows` it.".into(), None);
    };
    let yours = awaited == caller.role;
    match turn {
        Turn::Ruling if caller.is_human() => step(
            "The task is escalated, and no agent can move it. Read the cause below. Then `resume` it as it stands, which restarts its \
             counts; `reassign` it to another role; or `cancel` it. You can `amend` its limits first.",
            Verb::Resume,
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
            let commit = task.result.as_ref().and_then(|result| result.commits().pop());
            let tested = commit.unwrap_or_else(|| "<the ref of an artifact of the result>".into());
            step(
                "Test the submitted result yourself against every criterion. Pass it only if all of them hold. \
                 Otherwise send `passed: false` with a `reason` that the holder can act on.",
                Verb::Retest,
                json!({"passed": true, "tested": tested, "criteria_met": task.criteria_ids().collect::<Vec<_>>()}),
            )
        }
        Turn::Dispatch if yours => step(
            "You own this task, and nobody is working on it. Offer it, or `start` it yourself.",
            Verb::Offer,
            json!({"to_role": "…"}),
        ),
        Turn::Work if task.is_held_by(&caller.seat) => {
            let opening = match source.record.failed_retests.is_empty() {
                true => "You hold this task. Meet every criterion, then submit your result.",
                false => {
                    "You hold this task, and its last retest failed. Fix what the verifier found, then submit again."
                }
            };
            let lease = source.team.role(&caller.role).lease_seconds;
            let expected = format!(
                "{opening} `record` facts, decisions and dead ends as you go: the next holder gets nothing else. \
                 Write or send a heartbeat at least every {lease} s. If the work belongs to another role, `offer` it with a reason."
            );
            step(&expected, Verb::SubmitResult, json!({"artifacts": required_artifacts(source), "summary": "…"}))
        }
        Turn::Work | Turn::Pickup | Turn::Answer if yours && task.is_claimable() => step(
            "Your role owns this task, and its holder has let go or gone silent. Take it over.",
            Verb::Takeover,
            json!({}),
        ),
        _ => {
            let reason = match turn {
                Turn::Acceptance if task.awaits_dependencies() => {
                    "the tasks that it depends on must close first".into()
                }
                Turn::Unblocking if task.blocked_on().is_some() => {
                    "it resumes by itself when the task that blocks it ends".into()
                }
                _ if yours => "another agent of your role holds it".into(),
                _ => format!("it waits on `{awaited}`"),
            };
            (
                format!("Nothing for now: {reason}."),
                Some(format!("GET /tasks/{}?after_seq={}&wait=30", task.id, task.seq)),
            )
        }
    }
}

fn required_artifacts(Source { task, .. }: Source) -> Vec<Value> {
    let mut kinds = Vec::new();
    for kind in &task.terms.required_evidence {
        // CI supplies the verified report; the holder supplies the commit that it is for.
        let is_a_commit = [COMMIT, VERIFIED_TEST_REPORT].iter().any(|name| kind.eq_ignore_ascii_case(name));
        crate::domain::push_new(&mut kinds, &if is_a_commit { COMMIT } else { kind });
    }
    kinds
        .into_iter()
        .map(|kind| json!({"type": kind, "ref": if kind == COMMIT { "<repository>@<hash>" } else { "…" }}))
        .collect()
}

pub fn authority(Source { task, caller, team, .. }: Source) -> (Option<Scope>, String) {
    let (scope, when) = match (effective_scope(task, caller, team), offered_scope(task, caller, team)) {
        (Ok(scope), _) => (scope, "You may use only what is listed here, and only while the task is yours."),
        (_, Some(scope)) => (scope, "None yet. Once you accept, you may use only what is listed here."),
        (Err(reason), None) => return (None, format!("None. {reason}")),
    };
    let nothing = "The ledger grants you no tool for this task, so any gateway or hook that asks it will refuse you. `ask` if you need one.";
    let note = if scope.allowed_tools.as_ref().is_some_and(Vec::is_empty) { nothing } else { when };
    (Some(scope), note.into())
}
