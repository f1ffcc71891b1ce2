//! Sending a caller's command to the writer, and what can go on around that: a gate, or a wait for locks.

use super::signals::Topic;
use super::{Call, Ledger};
use crate::api::requests::Waiting;
use crate::domain::command::Command;
use crate::domain::decide::{Answer, GateVerdict, Halt, Request};
use crate::domain::refusal::{Code, Result};
use crate::store;
use serde_json::json;
use std::sync::Arc;

impl Ledger {
    pub async fn execute(&self, call: &Call, request: Request) -> Result<Answer> {
        request.command.check_form()?;
        let mut request = Arc::new(Request { traceparent: call.traceparent.clone(), ..request });
        loop {
            let outcome = self.submit(request.clone(), Some(call.caller.seat.clone()), call.key()).await;
            if outcome.nudged {
                self.settle_quietly().await;
            }
            match outcome.reply {
                Ok(answer) => return Ok(answer),
                Err(Halt::Refused(refusal)) => {
                    self.metrics.conflicts.inc_by((refusal.code == Code::VersionConflict).into());
                    return Err(refusal);
                }
                Err(Halt::AskGate) => {
                    Arc::make_mut(&mut request).gate = Some(Box::pin(self.ask_gate(call, &request)).await?)
                }
            }
        }
    }

    /// Asked between two tries of the command, so that no lock is held while a gate thinks.
    async fn ask_gate(&self, call: &Call, request: &Request) -> Result<GateVerdict> {
        let roster = self.roster_since(std::time::Instant::now()).await?;
        let role = &call.caller.role;
        let Some((url, secret)) = roster.team.role(role).handoff_gate.as_ref().zip(roster.gate_secrets.get(role))
        else {
            return Ok(GateVerdict { allow: true, reason: None });
        };
        let mut packet = match &request.command {
            Command::Offer(packet) => json!(packet),
            Command::Create(creation) => json!(creation.packet),
            _ => unreachable!("only an offer asks a gate"),
        };
        if let Some(task) = store::tasks::get(&mut *self.reader().await?, &request.task_id).await? {
            let standing = [
                ("goal", Some(&task.goal)),
                ("next_required", task.current_next_required()),
                ("to_role", task.offer.as_ref().map(|offer| &offer.to_role)),
            ];
            standing
                .into_iter()
                .for_each(|(field, value)| packet[field] = json!(packet[field].as_str().or(value.map(String::as_str))));
        }
        packet["task_id"] = json!(request.task_id);
        packet["from_role"] = json!(role);
        Ok(self.outbound.ask_gate(url, secret, packet.to_string()).await)
    }

    pub async fn lock(&self, call: &Call, request: Request, waiting: Waiting) -> Result<Answer> {
        let Command::Lock(wanted) = &request.command else { unreachable!("only `locks` is routed here") };
        let mut wait = self.wait(call, Topic::Feed, waiting);
        loop {
            let refusal = match self.execute(call, request.clone()).await {
                Err(refusal) if refusal.code == Code::Locked => refusal,
                outcome => return outcome,
            };
            // Trying stops every other write for a moment, so look first.
            loop {
                if !wait.for_signal().await? {
                    return Err(refusal);
                }
                let holders = store::links::lock_holders(&mut *self.reader().await?, &wanted.resources).await?;
                if holders.values().all(|(task_id, _)| *task_id == request.task_id) {
                    break;
                }
            }
        }
    }
}
