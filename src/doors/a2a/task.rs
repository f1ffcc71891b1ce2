//! A task in A2A's terms.

use crate::api::views::{ResultView, TaskView};
use crate::domain::names::RoleName;
use crate::domain::summary::Summary;
use crate::domain::task::State;
use serde_json::{Value, json};
use strum::VariantArray;

/// The label that holds a task's `contextId`.
pub const CONTEXT_LABEL: &str = "a2a_context";
const INPUT_REQUIRED: &str = "TASK_STATE_INPUT_REQUIRED";

fn state_of(state: State, waits_on_caller: bool) -> &'static str {
    match state {
        State::Open | State::Offered => "TASK_STATE_SUBMITTED",
        State::NeedsInfo | State::ReadyForRetest if waits_on_caller => INPUT_REQUIRED,
        State::Accepted
        | State::InProgress
        | State::AwaitingCi
        | State::Blocked
        | State::NeedsInfo
        | State::ReadyForRetest => "TASK_STATE_WORKING",
        State::Closed => "TASK_STATE_COMPLETED",
        State::Canceled => "TASK_STATE_CANCELED",
    }
}

pub fn state(task: &Summary, role: &RoleName) -> &'static str {
    state_of(task.state, task.waiting_on.as_ref() == Some(role))
}

/// The ledger's states that can show as this one.
pub fn states_behind(wanted: &str) -> Vec<State> {
    State::VARIANTS
        .iter()
        .copied()
        .filter(|state| state_of(*state, true) == wanted || state_of(*state, false) == wanted)
        .collect()
}

/// Whether waiting any longer would be in vain: the task has ended, or the next move is the caller's.
pub fn rests(task: &Summary, role: &RoleName) -> bool {
    task.state.is_final() || state(task, role) == INPUT_REQUIRED || (task.state == State::Open && task.owner == *role)
}

pub fn context_id(view: &TaskView) -> &str {
    view.labels.get(CONTEXT_LABEL).map_or(&view.summary.task_id, String::as_str)
}

fn metadata(Summary { state, version, owner, waiting_on, .. }: &Summary) -> Value {
    json!({"state": state, "version": version, "owner": owner, "waiting_on": waiting_on})
}

fn status(view: &TaskView, role: &RoleName) -> Value {
    let task = &view.summary;
    let parts = match (task.state, &view.pause, &view.escalation) {
        (.., Some(escalation)) => json!([{"text": format!("Escalated to a human: {}", escalation.reason)}]),
        (_, Some(pause), _) => json!([{"text": pause.text}]),
        (State::ReadyForRetest, ..) => json!([
            {"text": "A result is ready. Reply with a data part: `passed: true`, `tested` and `criteria_met`; or `passed: false` and `reason`."},
            {"data": {"acceptance": view.lists.acceptance}},
        ]),
        (State::Open, ..) => {
            let declined = view.handoffs.last().and_then(|handoff| {
                Some(format!("The offer was {}: {}\n", handoff.status, handoff.outcome_reason.as_ref()?))
            });
            json!([{"text": declined.unwrap_or_default() + "Nobody has this task. Offer it with a data part of `to_role`, `acceptance` and `next_required`."}])
        }
        _ => Value::Null,
    };
    let mut status = json!({"state": state(task, role), "timestamp": view.updated_at});
    if !parts.is_null() {
        let id = format!("{}-{}", task.task_id, task.version);
        status["message"] = json!({"messageId": id, "taskId": task.task_id, "contextId": context_id(view), "role": "ROLE_AGENT", "parts": parts});
    }
    status
}

fn artifact(result: &ResultView) -> Value {
    let data =
        json!({"data": {"artifacts": result.submission.artifacts, "evidence": result.evidence, "tests": result.tests}});
    let summary = result.submission.summary.iter().map(|summary| json!({"text": summary}));
    json!({"artifactId": "result", "name": "result", "parts": summary.chain([data]).collect::<Vec<_>>()})
}

pub fn task(view: &TaskView, role: &RoleName) -> Value {
    let artifacts: Vec<_> = view.result.iter().map(artifact).collect();
    json!({"id": view.summary.task_id, "contextId": context_id(view), "status": status(view, role), "artifacts": artifacts, "metadata": metadata(&view.summary)})
}

/// The stream events that take a reader from `before` to `after`.
pub fn updates(before: &TaskView, after: &TaskView, role: &RoleName) -> Vec<Value> {
    let task_id = &after.summary.task_id;
    let context_id = context_id(after);
    let result = after
        .result
        .as_ref()
        .filter(|result| before.result.as_ref().is_none_or(|earlier| earlier.submission != result.submission));
    let result = result.map(|result| json!({"artifactUpdate": {"taskId": task_id, "contextId": context_id, "artifact": artifact(result), "lastChunk": true}}));
    let status = (after.summary.version != before.summary.version)
        .then(|| json!({"statusUpdate": {"taskId": task_id, "contextId": context_id, "status": status(after, role), "metadata": metadata(&after.summary)}}));
    result.into_iter().chain(status).collect()
}
