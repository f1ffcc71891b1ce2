//! Writes to a task that leave its version alone.

use super::commands::request;
use super::prelude::*;
use super::row::{Arguments, Row};
use crate::domain::command::{Command, Resources};
use crate::domain::decide::Answer;
use crate::domain::names::TaskId;
use crate::ledger::signals::Topic;

pub(super) fn rows() -> Vec<Operation> {
    let any = |name, route, summary| row(name, route, Callers::AnyToken, summary);
    vec![
        any("record", "POST /tasks/{task_id}/record", "Add to the record, or confirm, refute or retract entries")
            .note(|_: Nothing, additions| Command::Record(Box::new(additions)))
            .example("{known_facts: [The query waits 29 s for a row lock], confirm: [{id: H1, evidence: 'trace://req-5120'}]}"),
        any("message", "POST /tasks/{task_id}/messages", "Say something that changes nothing")
            .note(|_: Nothing, message| Command::Message(message)).bare("text").example("{text: Reproduced on staging}"),
        any("heartbeat", "POST /tasks/{task_id}/heartbeat", "Renew your lease").note(|_: Nothing, _: Nothing| Command::Heartbeat),
        any("usage", "POST /tasks/{task_id}/usage", "Add to the tokens and cost spent on a task")
            .note(|_: Nothing, spending| Command::Usage(spending)).example("{tokens: 18400, cost: 0.31}"),
        any("dismiss", "POST /tasks/{task_id}/dismiss", "As a human, dismiss attention flags")
            .note(|_: Nothing, dismiss| Command::Dismiss(dismiss)).example("{code: stalled}"),
        any("lock", "POST /tasks/{task_id}/locks", "Lock shared resources: all or none").commands(lock).bare("resources").example("{resources: [staging-db]}"),
        any("unlock", "DELETE /tasks/{task_id}/locks", "Release the task's locks")
            .note(|query: Unlocking, _: Nothing| Command::Unlock(query.resource)),
        any("action begin", "POST /tasks/{task_id}/actions", "Ask before a side effect that must happen once")
            .note(|_: Nothing, action| Command::BeginAction(action)).example("{key: refund-881, description: Refund order 881}"),
        any("action finish", "PUT /tasks/{task_id}/actions/{key}", "Record how a side effect ended")
            .note(|path: ActionPath, finish| Command::FinishAction(path.key, finish)).example("{outcome: done}"),
    ]
}

impl Row {
    fn note<P: Arguments, B: Arguments>(self, command: fn(P, B) -> Command) -> Operation {
        self.commands(move |commanding: Commanding, on: OnTask<P>, body: Signed<B>| async move {
            commanding.execute(request(body, on.task_id, None, |body| command(on.rest, body))?).await
        })
    }
}

async fn lock(commanding: Commanding, on: OnTask<Waiting>, body: Signed<Resources>) -> Result<Answer> {
    let wanted = body.body.resources.clone();
    let request = request(body, on.task_id, None, Command::Lock)?;
    let mut wait = commanding.wait(on.rest);
    let obstacle = async || -> Result<Option<TaskId>> {
        let team = commanding.team().await?;
        let holders = store::locks::holders(&mut *commanding.db().await?, &wanted).await?.by_resource;
        let mut holders = wanted.iter().flat_map(|resource| &holders[resource]);
        let holder = holders.find(|holder| holder.keeps_out(&request.task_id, &commanding.caller().role, &team));
        Ok(holder.map(|holder| holder.task_id.clone()))
    };
    let mut watched = None;
    loop {
        let refusal = match commanding.execute(request.clone()).await {
            Err(refusal) if refusal.code == Code::Locked && on.rest.wait > 0.0 => refusal,
            outcome => return outcome,
        };
        while let Some(holder) = obstacle().await? {
            if watched.as_ref() != Some(&holder) {
                // It is looked for again, or it could have let go before the listening began.
                wait = wait.listening_to(Topic::Task(holder.clone()));
                watched = Some(holder);
            } else if !wait.for_signal().await? {
                return Err(refusal);
            }
        }
    }
}
