//! The table of operations.

use super::operation::Operation;
use super::requests::*;
use crate::domain::command::{Command, Creation};
use crate::domain::decide::Request;
use crate::domain::refusal::{Refusal, Result};
use crate::ledger::{Call, Ledger};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use std::sync::LazyLock;

pub static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    [commands(), notes(), reads(), evidence(), notifications(), administration()].into_iter().flatten().collect()
});

pub fn named(name: &str) -> &'static Operation {
    OPERATIONS.iter().find(|operation| operation.name == name).expect("only names from the table are asked for")
}

impl<T> Signed<T> {
    fn request(
        self,
        task_id: String,
        expected_version: Option<u32>,
        command: impl FnOnce(T) -> Command,
    ) -> Result<Request> {
        if let Some(other) = self.task_id.filter(|id| *id != task_id) {
            return Err(Refusal::invalid(format!(
                "The body's `task_id` is `{other}`, which is not the task in the path. Make them agree."
            )));
        }
        let claimed_roles = self.actor.into_iter().chain(self.from_role).collect();
        Ok(Request { expected_version, claimed_roles, ..Request::new(task_id, command(self.body)) })
    }
}

/// A command that moves a task.
fn step<B>(name: &'static str, route: &'static str, summary: &'static str, command: fn(B) -> Command) -> Operation
where
    B: JsonSchema + DeserializeOwned + Send + 'static,
{
    Operation::new(name, route, summary, move |ledger: Ledger, call: Call, on: OnTask, body: Versioned<B>| async move {
        ledger.execute(&call, body.signed.request(on.task_id, Some(body.expected_version), command)?).await
    })
}

/// A write that leaves the task's version alone.
fn note<P, B>(name: &'static str, route: &'static str, summary: &'static str, command: fn(P, B) -> Command) -> Operation
where
    P: JsonSchema + DeserializeOwned + Send + 'static,
    B: JsonSchema + DeserializeOwned + Send + 'static,
{
    Operation::new(name, route, summary, move |ledger: Ledger, call: Call, on: OnTask<P>, body: Signed<B>| async move {
        ledger.execute(&call, body.request(on.task_id, None, |body| command(on.rest, body))?).await
    })
}

/// An operation that hands its parameters, its body or both to a method of the ledger.
macro_rules! op {
    ($name:literal, $route:literal, $summary:literal, $method:ident(params)) => {
        Operation::new($name, $route, $summary, |ledger: Ledger, call: Call, params, _: Nothing| async move {
            ledger.$method(&call, params).await
        })
    };
    ($name:literal, $route:literal, $summary:literal, $method:ident(body)) => {
        Operation::new($name, $route, $summary, |ledger: Ledger, call: Call, _: Nothing, body| async move {
            ledger.$method(&call, body).await
        })
    };
    ($name:literal, $route:literal, $summary:literal, $method:ident(params, body)) => {
        Operation::new($name, $route, $summary, |ledger: Ledger, call: Call, params, body| async move {
            ledger.$method(&call, params, body).await
        })
    };
}

const PACKET: &str = include_str!("../../examples/handoff.yaml");

fn commands() -> Vec<Operation> {
    let create = |ledger: Ledger, call: Call, _: Nothing, body: Signed<Creation>| async move {
        let task_id = body.task_id.clone().unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
        ledger.execute(&call, body.request(task_id, None, |creation| Command::Create(Box::new(creation)))?).await
    };
    let offer = |ledger: Ledger, call: Call, on: OnTask, body: OfferBody| async move {
        let version = body.expected_version.or(Some(1));
        ledger
            .execute(&call, body.signed.request(on.task_id, version, |packet| Command::Offer(Box::new(packet)))?)
            .await
    };
    vec![
        Operation::new("create", "POST /tasks", "Create a task, and offer it if `to_role` is given", create)
            .creating()
            .example(PACKET),
        Operation::new(
            "offer",
            "POST /tasks/{task_id}/offer",
            "Offer a task to a role; you stay responsible until it accepts",
            offer,
        )
        .example(PACKET),
        step(
            "accept",
            "POST /tasks/{task_id}/accept",
            "Accept an offer, and become the task's holder",
            Command::Accept,
        )
        .example("{expected_version: 2, transition: IN_PROGRESS}"),
        op!(
            "claim",
            "POST /claim",
            "Accept the most urgent offer, or take over a lapsed or released task",
            claim(params)
        ),
        step("decline", "POST /tasks/{task_id}/decline", "Decline an offer", Command::Decline)
            .example("{expected_version: 2, reason: There is no request id to trace, missing: [known_facts]}"),
        step("withdraw", "POST /tasks/{task_id}/withdraw", "Take back your offer", Command::Withdraw)
            .example("{expected_version: 2, reason: The cause is in the client after all}"),
        step(
            "start",
            "POST /tasks/{task_id}/start",
            "Start work on a task that you accepted, or on your own",
            |_: Nothing| Command::Start,
        )
        .example("{expected_version: 3}"),
        step(
            "submit-result",
            "POST /tasks/{task_id}/submit-result",
            "Submit your result and its evidence for a retest",
            Command::SubmitResult,
        )
        .example(include_str!("../../examples/submit-result.json")),
        step(
            "retest",
            "POST /tasks/{task_id}/retest",
            "Pass a result, which closes the task, or fail it",
            Command::Retest,
        )
        .example(include_str!("../../examples/retest.json")),
        step("ask", "POST /tasks/{task_id}/ask", "Pause a task until a question is answered", Command::Ask)
            .example("{expected_version: 4, question: 'Which tenant was this?'}"),
        step("block", "POST /tasks/{task_id}/block", "Pause a task that cannot go on", Command::Block)
            .example("{expected_version: 4, reason: Staging is down}"),
        step(
            "resume",
            "POST /tasks/{task_id}/resume",
            "Answer the open question, or end a block or an escalation",
            Command::Resume,
        )
        .example("{expected_version: 5, answer: Tenant 4471}"),
        step(
            "release",
            "POST /tasks/{task_id}/release",
            "Let go of a task, for another agent of your role",
            Command::Release,
        )
        .example("{expected_version: 4, reason: Out of context}"),
        step(
            "takeover",
            "POST /tasks/{task_id}/takeover",
            "Become the holder after a lapse, a release or your own restart",
            |_: Nothing| Command::Takeover,
        )
        .example("{expected_version: 5}"),
        step(
            "amend",
            "POST /tasks/{task_id}/amend",
            "Change a task's terms; `acceptance` replaces the criteria",
            |terms| Command::Amend(Box::new(terms)),
        )
        .example("{expected_version: 2, priority: 0}"),
        step("escalate", "POST /tasks/{task_id}/escalate", "Stop a task until a human has looked", Command::Escalate)
            .example("{expected_version: 4, reason: The fix needs a production migration}"),
        step(
            "reassign",
            "POST /tasks/{task_id}/reassign",
            "As a human, take a task back and offer it to a role",
            |packet| Command::Reassign(Box::new(packet)),
        )
        .example("{expected_version: 5, to_role: database-agent, reason: This is an index problem}"),
        step("cancel", "POST /tasks/{task_id}/cancel", "Cancel a task and its open children", Command::Cancel)
            .example("{expected_version: 2, reason: The export was removed}"),
    ]
}

fn notes() -> Vec<Operation> {
    let lock = |ledger: Ledger, call: Call, on: OnTask<Waiting>, body: Signed<_>| async move {
        ledger.lock(&call, body.request(on.task_id, None, Command::Lock)?, on.rest).await
    };
    vec![
        note(
            "record",
            "POST /tasks/{task_id}/record",
            "Add to the record, or confirm, refute or retract entries",
            |_: Nothing, additions| Command::Record(Box::new(additions)),
        )
        .example(
            "{known_facts: [The query waits 29 s for a row lock], confirm: [{id: H1, evidence: 'trace://req-5120'}]}",
        ),
        note(
            "message",
            "POST /tasks/{task_id}/messages",
            "Say something that changes nothing",
            |_: Nothing, message| Command::Message(message),
        )
        .example("{text: Reproduced on staging}"),
        note("heartbeat", "POST /tasks/{task_id}/heartbeat", "Renew your lease", |_: Nothing, _: Nothing| {
            Command::Heartbeat
        }),
        note(
            "usage",
            "POST /tasks/{task_id}/usage",
            "Add to the tokens and cost spent on a task",
            |_: Nothing, usage| Command::Usage(usage),
        )
        .example("{tokens: 18400, cost: 0.31}"),
        note(
            "dismiss",
            "POST /tasks/{task_id}/dismiss",
            "As a human, dismiss attention flags",
            |_: Nothing, dismiss| Command::Dismiss(dismiss),
        )
        .example("{code: stalled}"),
        Operation::new("lock", "POST /tasks/{task_id}/locks", "Lock shared resources: all or none", lock)
            .example("{resources: [staging-db]}"),
        note("unlock", "DELETE /tasks/{task_id}/locks", "Release the task's locks", |query: Unlocking, _: Nothing| {
            Command::Unlock(query.resource)
        }),
        note(
            "action begin",
            "POST /tasks/{task_id}/actions",
            "Ask before a side effect that must happen once",
            |_: Nothing, action| Command::BeginAction(action),
        )
        .example("{key: refund-881, description: Refund order 881}"),
        note(
            "action finish",
            "PUT /tasks/{task_id}/actions/{key}",
            "Record how a side effect ended",
            |path: ActionPath, finish| Command::FinishAction(path.key, finish),
        )
        .example("{outcome: done}"),
    ]
}

fn reads() -> Vec<Operation> {
    vec![
        op!("inbox", "GET /inbox", "What waits on your role, most urgent first", inbox(params)),
        op!("list", "GET /tasks", "List or search the tasks that you may see, newest first", list(params)),
        op!("show", "GET /tasks/{task_id}", "A task with its record, handoffs and result", show(params)),
        op!(
            "context",
            "GET /tasks/{task_id}/context",
            "The context pack: what you need to act, within a token budget",
            context(params)
        ),
        op!("log", "GET /tasks/{task_id}/events", "A task's audit trail", history(params)),
        op!("messages", "GET /tasks/{task_id}/messages", "A task's messages", messages(params)),
        op!(
            "handoff",
            "GET /tasks/{task_id}/handoffs/{handoff_id}",
            "A packet as it stood when offered",
            handoff(params)
        ),
        op!("stats", "GET /stats", "Whether handing off pays: figures over the tasks that you may see", stats(params)),
        op!(
            "board",
            "POST /login-links",
            "Make a one-time link that signs a browser in to the board",
            login_link(params)
        )
        .creating(),
        op!("me", "GET /me", "Your role, what it may do, and the tasks that it holds", me(params)),
        op!("authorize", "POST /authorize", "Ask whether you may use a tool for a task", authorize(body))
            .example("{task_id: export-stall-23, tool: patch_write, repository: backend-orders}"),
    ]
}

fn evidence() -> Vec<Operation> {
    vec![
        op!(
            "report",
            "POST /reports",
            "Upload a JUnit XML, TRX, TAP or CTRF test report for a commit",
            add_report(params)
        )
        .creating()
        .uploading(),
        op!("reports", "GET /reports", "The reports uploaded for a commit", reports(params)),
        op!("deployed", "POST /deployments", "Say that a commit now runs somewhere", add_deployment(body))
            .creating()
            .example("{commit: 4d7e9b1, ref: 'https://staging.example.com'}"),
    ]
}

fn notifications() -> Vec<Operation> {
    vec![
        op!(
            "events",
            "GET /events",
            "The feed of events on the tasks that you may see; SSE with `Accept: text/event-stream`",
            feed(params)
        ),
        op!("delivery list", "GET /tasks/{task_id}/deliveries", "A task's webhook deliveries", deliveries(params)),
        op!(
            "delivery retry",
            "POST /deliveries/{id}/retry",
            "As a human, send a delivery again",
            retry_delivery(params)
        ),
        op!("subscription create", "POST /subscriptions", "Send events to a webhook", subscribe(body))
            .creating()
            .example("{url: 'https://hooks.example.com/ledger', role: backend-agent, types: [offered]}"),
        op!("subscription list", "GET /subscriptions", "List the subscriptions", subscriptions(params)),
        op!("subscription delete", "DELETE /subscriptions/{id}", "Delete a subscription", unsubscribe(params)),
    ]
}

fn administration() -> Vec<Operation> {
    vec![
        op!("role set", "PUT /roles/{name}", "Create or replace a role", put_role(params, body))
            .example("{can_handoff_to: [backend-agent], lease_seconds: 600}"),
        op!("role apply", "PUT /roles", "Set a whole team at once, checked as a whole", apply_team(body))
            .example(include_str!("../../examples/teams/frontend-backend.yaml")),
        op!("role list", "GET /roles", "List the roles", roles(params)),
        op!("role show", "GET /roles/{name}", "A role's settings", role(params)),
        op!("role delete", "DELETE /roles/{name}", "Delete a role that nothing refers to", delete_role(params)),
        op!("token create", "POST /tokens", "Make a token for a role", issue_token(body))
            .creating()
            .example("{role: backend-agent, label: laptop}"),
        op!("token list", "GET /tokens", "List the tokens, without their secrets", tokens(params)),
        op!("token revoke", "DELETE /tokens/{id}", "Revoke a token, and release what it holds", revoke_token(params)),
        op!(
            "scope set",
            "PUT /scopes/{kind}/{name}",
            "Set the scope of a user, a tool or a resource",
            put_scope(params, body)
        )
        .example("{denied_actions: [production_write]}"),
        op!("scope list", "GET /scopes", "List the scopes", scopes(params)),
        op!("scope of", "GET /scopes/{kind}", "List the scopes of one layer", scopes_of_kind(params)),
        op!("scope delete", "DELETE /scopes/{kind}/{name}", "Delete a scope", delete_scope(params)),
    ]
}
