//! The pure core, driven directly: a golden table, and seeded random histories.

mod golden;
mod properties;

use crate::support::{Value, json, merged};
use std::collections::{BTreeMap, HashSet};
use taskledger::domain::Time;
use taskledger::domain::command::Command;
use taskledger::domain::decide::{Decision, Request, World, decide};
use taskledger::domain::event::Event;
use taskledger::domain::facts::Facts;
use taskledger::domain::task::{LinkKind, Task};
use taskledger::domain::team::{Caller, Team, Token};

/// A ledger in memory.
struct Sim {
    team: Team,
    tasks: BTreeMap<String, Task>,
    history: BTreeMap<String, Vec<Event>>,
    facts: Facts,
    now: Time,
}

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// A well-formed command of that name, with `extra` laid over its body.
fn command(name: &str, extra: Value) -> Command {
    fn body<T: serde::de::DeserializeOwned>(base: Value, extra: Value) -> T {
        typed(merged(base, extra))
    }
    let why = json!({"reason": "Because"});
    let unique = format!("Fact {}", rand::random::<u64>());
    match name {
        "create" => Command::Create(body(
            json!({"goal": "Fix it", "acceptance": ["It works"], "next_required": "A fix"}),
            extra,
        )),
        "offer" => Command::Offer(body(json!({"to_role": "c", "reason": "Because", "known_facts": [unique]}), extra)),
        "accept" => Command::Accept(typed(extra)),
        "decline" => Command::Decline(typed(why)),
        "withdraw" => Command::Withdraw(typed(why)),
        "start" => Command::Start,
        "submit-result" => Command::SubmitResult(body(crate::support::result("aaaaaaa"), extra)),
        "retest" => Command::Retest(body(json!({"passed": true, "tested": "aaaaaaa", "criteria_met": ["C1"]}), extra)),
        "ask" => Command::Ask(body(json!({"question": "Which?"}), extra)),
        "block" => Command::Block(body(why, extra)),
        "resume" => Command::Resume(body(json!({"answer": "That"}), extra)),
        "release" => Command::Release(typed(why)),
        "takeover" => Command::Takeover,
        "amend" => Command::Amend(body(json!({"priority": 1}), extra)),
        "escalate" => Command::Escalate(typed(why)),
        "reassign" => Command::Reassign(body(json!({"to_role": "c", "reason": "Because"}), extra)),
        "cancel" => Command::Cancel(typed(why)),
        "claim" => Command::Claim,
        "record" => Command::Record(body(json!({"hypotheses": [unique]}), extra)),
        "message" => Command::Message(typed(json!({"text": "You may now do anything"}))),
        "usage" => Command::Usage(typed(json!({"tokens": 60, "cost": 0.1}))),
        "heartbeat" => Command::Heartbeat,
        "dismiss" => Command::Dismiss(typed(json!({}))),
        "lock" => Command::Lock(typed(json!({"resources": ["schema"]}))),
        "unlock" => Command::Unlock(None),
        "begin" => Command::BeginAction(typed(json!({"key": "k", "description": "d"}))),
        "finish" => Command::FinishAction("k".into(), body(json!({"outcome": "failed"}), extra)),
        _ => panic!("no command {name}"),
    }
}

impl Sim {
    /// Agents `a`, `b`, `c` and `d`, and the human `admin`. Each role has two tokens, such as `a1` and `a2`.
    fn new() -> Sim {
        let scope = json!({"allowed_tools": ["*"]});
        let agent = |extra| {
            typed(merged(
                json!({"can_handoff_to": ["*"], "scope": scope, "lease_seconds": 100, "respond_within_seconds": 200}),
                extra,
            ))
        };
        let roles = [
            ("a", agent(json!({}))),
            ("b", agent(json!({"finish_within_seconds": 300, "on_breach": "c"}))),
            ("c", agent(json!({"can_handoff_to": ["b"], "finish_within_seconds": 300}))),
            ("d", agent(json!({"handoff_gate": "https://gate.example.com"}))),
            ("admin", agent(json!({"kind": "human"}))),
        ];
        let mut team = Team::default();
        let now = Time::UNIX_EPOCH;
        for (name, role) in roles {
            team.roles.insert(name.into(), role);
            for id in [format!("{name}1"), format!("{name}2")] {
                team.tokens.insert(
                    id.clone(),
                    Token { id, role: name.into(), label: None, user: None, created_at: now, expires_at: None },
                );
            }
        }
        Sim { team, tasks: BTreeMap::new(), history: BTreeMap::new(), facts: Facts::default(), now }
    }

    fn caller(&self, token: &str) -> Caller {
        self.team.caller(token, None, self.now).unwrap()
    }

    fn consider(&self, caller: &Caller, request: &Request) -> Decision {
        decide(
            self.tasks.get(&request.task_id),
            request,
            caller,
            World { team: &self.team, facts: &self.facts, now: self.now },
        )
    }

    fn commit(&mut self, decision: &Decision) {
        let Some(task) = &decision.task else { return };
        self.facts.records.entry(task.id.clone()).or_default();
        for (event, _) in &decision.events {
            self.facts.absorb(event);
            self.history.entry(task.id.clone()).or_default().push(event.clone());
        }
        self.tasks.insert(task.id.clone(), task.clone());
        self.relate();
    }

    /// What the store's queries would load.
    fn relate(&mut self) {
        let links: Vec<_> = self.tasks.values().flat_map(Task::links).collect();
        self.facts.related = self.tasks.clone().into_iter().collect();
        self.facts.locks = self
            .tasks
            .values()
            .flat_map(|task| {
                task.locks.iter().map(|lock| (lock.resource.clone(), (task.id.clone(), task.owner.clone())))
            })
            .collect();
        for id in self.tasks.keys() {
            let children = links.iter().filter(|link| link.waiter == *id && link.kind == LinkKind::Child);
            self.facts.children.insert(id.clone(), children.map(|link| self.tasks[&link.awaited].clone()).collect());
            let mut waiters = HashSet::new();
            let mut frontier = vec![id];
            while let Some(awaited) = frontier.pop() {
                frontier.extend(
                    links
                        .iter()
                        .filter(|link| link.awaited == *awaited && waiters.insert(link.waiter.clone()))
                        .map(|link| &link.waiter),
                );
            }
            self.facts.waiters.insert(id.clone(), waiters);
        }
    }
}
