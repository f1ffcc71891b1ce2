//! The commands that move a task. Who may send which is up to the task, and so is in `domain/permit.rs`.

use super::prelude::*;
use super::row::{Arguments, Row};
use crate::domain::command::{Command, Creation};
use crate::domain::decide::{Answer, Request};
use crate::domain::names::TaskId;

const PACKET: &str = include_str!("../../examples/handoff.yaml");

pub(super) fn rows() -> Vec<Operation> {
    let any = |name, route, summary| row(name, route, Callers::AnyToken, summary);
    vec![
        any("create", "POST /tasks", "Create a task, and offer it if `to_role` is given")
            .commands(create)
            .coining_task_id()
            .creating()
            .example("{goal: Find why the export stalls, acceptance: ['10,000 orders export in 5 s'], labels: {area: orders}}"),
        any("offer", "POST /tasks/{task_id}/offer", "Offer a task to a role; you stay responsible until it accepts")
            .commands(offer)
            .example(PACKET),
        any("accept", "POST /tasks/{task_id}/accept", "Accept an offer, and become the task's holder")
            .step(Command::Accept)
            .example("{expected_version: 2, transition: IN_PROGRESS}"),
        any("decline", "POST /tasks/{task_id}/decline", "Decline an offer")
            .step(Command::Decline)
            .example("{expected_version: 2, reason: There is no request id to trace, missing: [known_facts]}"),
        any("withdraw", "POST /tasks/{task_id}/withdraw", "Take back your offer")
            .step(Command::Withdraw)
            .example("{expected_version: 2, reason: The cause is in the client after all}"),
        any("start", "POST /tasks/{task_id}/start", "Start work on a task that you accepted, or on your own")
            .step(|_: Nothing| Command::Start)
            .example("{expected_version: 3}"),
        any("submit-result", "POST /tasks/{task_id}/submit-result", "Submit your result and its evidence for a retest")
            .step(Command::SubmitResult)
            .example(include_str!("../../examples/submit-result.json")),
        any("retest", "POST /tasks/{task_id}/retest", "Pass a result, which closes the task, or fail it")
            .step(Command::Retest)
            .example(include_str!("../../examples/retest.json")),
        any("ask", "POST /tasks/{task_id}/ask", "Pause a task until a question is answered")
            .step(Command::Ask)
            .bare("question")
            .example("{expected_version: 4, question: 'Which tenant was this?'}"),
        any("request", "POST /tasks/{task_id}/request", "Pause a task until a human grants it more authority")
            .step(Command::Request)
            .example("{expected_version: 4, authority: {allowed_tools: [git_push]}, reason: CI needs the branch}"),
        any("grant", "POST /tasks/{task_id}/grant", "As a human, add to a task's authority, and resume it")
            .step(Command::Grant)
            .example("{expected_version: 5}"),
        any("block", "POST /tasks/{task_id}/block", "Pause a task that cannot go on")
            .step(Command::Block)
            .example("{expected_version: 4, reason: Staging is down}"),
        any("resume", "POST /tasks/{task_id}/resume", "Answer the open question, or end a block or an escalation")
            .step(Command::Resume)
            .example("{expected_version: 5, answer: Tenant 4471}"),
        any("release", "POST /tasks/{task_id}/release", "Let go of a task, for another agent of your role")
            .step(Command::Release)
            .example("{expected_version: 4, reason: Out of context}"),
        any(
            "takeover",
            "POST /tasks/{task_id}/takeover",
            "Become the holder after a lapse, a release or your own restart",
        )
        .step(|_: Nothing| Command::Takeover)
        .example("{expected_version: 5}"),
        any("amend", "POST /tasks/{task_id}/amend", "Change a task's terms; `acceptance` replaces the criteria")
            .step(|terms| Command::Amend(Box::new(terms)))
            .example("{expected_version: 2, priority: 0}"),
        any("escalate", "POST /tasks/{task_id}/escalate", "Stop a task until a human has looked")
            .step(Command::Escalate)
            .example("{expected_version: 4, reason: The fix needs a production migration}"),
        any("reassign", "POST /tasks/{task_id}/reassign", "As a human, take a task back and offer it to a role")
            .step(|packet| Command::Reassign(Box::new(packet)))
            .example("{expected_version: 5, to_role: database-agent, reason: This is an index problem}"),
        any("cancel", "POST /tasks/{task_id}/cancel", "Cancel a task and its open children")
            .step(Command::Cancel)
            .example("{expected_version: 2, reason: The export was removed}"),
        any("reopen", "POST /tasks/{task_id}/reopen", "Make an ended task's follow-up, and offer it to its last owner")
            .commands(reopen)
            .creating()
            .example("{reason: The export stalls again}"),
    ]
}

impl Row {
    fn step<B: Arguments>(self, command: fn(B) -> Command) -> Operation {
        self.commands(move |commanding: Commanding, on: OnTask, body: Versioned<B>| async move {
            commanding.execute(request(body.signed, on.task_id, Some(body.expected_version), command)?).await
        })
    }
}

async fn create(commanding: Commanding, _: Nothing, body: Signed<Creation>) -> Result<Answer> {
    let task_id = body.task_id.clone().unwrap_or_else(new_task_id);
    commanding.execute(request(body, task_id, None, |creation| Command::Create(Box::new(creation)))?).await
}

async fn reopen(commanding: Commanding, on: OnTask, body: ReopenBody) -> Result<Answer> {
    let ended = on.task_id.clone();
    let visibility = &commanding.caller().visibility;
    let earlier = store::tasks::follow_ups(&mut *commanding.db().await?, visibility, &ended).await?;
    let request = request(body.signed, on.task_id, body.expected_version, |why| Command::Reopen(ended, why))?;
    let mut answer =
        commanding.execute(Request { task_id: body.new_task_id.unwrap_or_else(new_task_id), ..request }).await?;
    if let Some(other) = earlier.iter().rfind(|id| **id != answer.task.task_id) {
        answer
            .warnings
            .push(format!("The task had the follow-up `{other}` already. Cancel one if both are for one problem."));
    }
    Ok(answer)
}

fn new_task_id() -> TaskId {
    uuid::Uuid::now_v7().to_string().into()
}

async fn offer(commanding: Commanding, on: OnTask, body: OfferBody) -> Result<Answer> {
    let version = body.expected_version.or(Some(1));
    commanding.execute(request(body.signed, on.task_id, version, |packet| Command::Offer(Box::new(packet)))?).await
}

pub(super) fn request<T>(
    signed: Signed<T>,
    task_id: TaskId,
    expected_version: Option<u32>,
    command: impl FnOnce(T) -> Command,
) -> Result<Request> {
    if let Some(other) = signed.task_id.filter(|id| *id != task_id) {
        return Err(Refusal::invalid(format!(
            "The body's `task_id` is `{other}`, which is not the task in the path. Make them agree."
        )));
    }
    let claimed_roles = signed.actor.into_iter().chain(signed.from_role).collect();
    Ok(Request { expected_version, claimed_roles, ..Request::new(task_id, command(signed.body)) })
}
