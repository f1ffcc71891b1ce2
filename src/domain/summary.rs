//! What every write answers with.

use super::Time;
use super::command::Verb;
use super::names::{RoleName, TaskId};
use super::permit::permit;
use super::task::{Attention, State, Task};
use super::team::{Caller, Team};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub task_id: TaskId,
    pub state: State,
    /// Send this as `expected_version` with the next command.
    pub version: u32,
    /// The number of its latest event.
    pub seq: u32,
    pub goal: String,
    pub priority: u8,
    /// The responsible role.
    pub owner: RoleName,
    pub holder: Option<HolderView>,
    pub offered_to: Option<RoleName>,
    /// The role that must act next.
    pub waiting_on: Option<RoleName>,
    /// When the owner's SLA runs out. Null if it has none, or its clock is stopped.
    pub due_at: Option<Time>,
    pub verifier: RoleName,
    /// Accepted handoffs.
    pub hops: u32,
    pub escalated: bool,
    pub attention: Vec<Attention>,
    /// The commands that the caller may send now.
    pub next: Vec<Verb>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HolderView {
    pub token_id: String,
    pub instance: Option<String>,
    pub last_seen: Time,
}

impl Summary {
    pub fn of(task: &Task, caller: &Caller, team: &Team) -> Self {
        let mut attention = Vec::new();
        task.attention.iter().for_each(|flag| super::push_new(&mut attention, &flag.code));
        Summary {
            task_id: task.id.clone(),
            state: task.state(),
            version: task.version,
            seq: task.seq,
            goal: task.goal.clone(),
            priority: task.terms.priority,
            owner: task.owner.clone(),
            holder: task.holder.as_ref().map(|holder| HolderView {
                token_id: holder.seat.token_id.clone(),
                instance: holder.seat.instance.clone(),
                last_seen: holder.last_seen,
            }),
            offered_to: task.offer.as_ref().map(|offer| offer.to_role.clone()),
            waiting_on: task.waiting_on().cloned(),
            due_at: task.finish_by(team),
            verifier: task.terms.verifier.clone(),
            hops: task.counts.hops,
            escalated: task.escalation.is_some(),
            attention,
            next: Verb::VARIANTS.iter().copied().filter(|verb| permit(*verb, task, caller).is_ok()).collect(),
        }
    }
}
