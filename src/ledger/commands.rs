//! Sending a caller's command to the writer, and what can go on around that: a gate, or a refusal that changes another task.

use super::writer::{self, Job};
use super::{Call, Ledger, ticks};
use crate::domain::decide::{Answer, GateVerdict, Halt, Request};
use crate::domain::packet::Packet;
use crate::domain::refusal::{Code, Result};
use serde_json::json;
use std::sync::Arc;
use std::time::Instant;

pub async fn execute(ledger: &Ledger, call: &Call, request: Request) -> Result<Answer> {
    request.command.check_form()?;
    let mut request = Arc::new(Request { traceparent: call.traceparent.clone(), ..request });
    loop {
        let job = Job::new(request.clone(), Some(call.caller.seat.clone()), call.key());
        let executed = writer::submit(ledger, Job { is_of_flood: call.is_of_flood(), ..job }).await;
        ticks::settle(ledger, executed.owed).await;
        match executed.reply {
            Ok(answer) => return Ok(answer),
            Err(Halt::Refused(refusal)) => {
                ledger.metrics.conflicts.inc_by((refusal.code == Code::VersionConflict).into());
                return Err(refusal);
            }
            Err(Halt::AskGate(packet)) => {
                let verdict = Box::pin(ask_gate(ledger, call, &request, &packet)).await?;
                Arc::make_mut(&mut request).gate = Some(verdict);
            }
            Err(Halt::Redirect(instead)) => request = instead.into(),
        }
    }
}

/// Asked between two tries of the command, so that no lock is held while a gate thinks.
async fn ask_gate(ledger: &Ledger, call: &Call, request: &Request, packet: &Packet) -> Result<GateVerdict> {
    let team = ledger.team.since(Instant::now()).await?;
    let role = &call.caller.role;
    let Some((url, secret)) = team.role(role).handoff_gate.as_ref().zip(team.gate_secrets.get(role)) else {
        return Ok(GateVerdict { allow: true, reason: None });
    };
    let mut body = json!(packet);
    body["task_id"] = json!(request.task_id);
    body["from_role"] = json!(role);
    Ok(ledger.outbound.ask_gate(url, secret, body.to_string()).await)
}
