//! The pure core, driven directly: a golden table, and seeded random histories.

mod golden;
mod jobs;
mod properties;

use crate::support::{Value, json, merged};
use std::collections::{BTreeMap, HashSet};
use taskledger::domain::Time;
use taskledger::domain::command::Command;
use taskledger::domain::decide::{Decision, Request, World, decide};
use taskledger::domain::event::Event;
use taskledger::domain::evidence::{Evidence, commit_prefix};
use taskledger::domain::facts::{Facts, LoadedEvidence, LockHolder};
use taskledger::domain::names::TaskId;
use taskledger::domain::record::Record;
use taskledger::domain::task::Task;
use taskledger::domain::team::{Caller, Team, Token};

/// A ledger in memory.
struct Sim {
    team: Team,
    tasks: BTreeMap<TaskId, Task>,
    history: BTreeMap<TaskId, Vec<Event>>,
    evidence: Evidence,
    now: Time,
}

fn each<K: Clone, V, C: FromIterator<(K, V)>>(keys: &[K], fact: impl Fn(&K) -> V) -> C {
    keys.iter().map(|key| (key.clone(), fact(key))).collect()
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
        "await-ci" => {
            Command::SubmitResult(typed(json!({"artifacts": [{"type": "commit", "ref": "aaaaaaa"}], "await_ci": true})))
        }
        "retest" => Command::Retest(body(json!({"passed": true, "tested": "aaaaaaa", "criteria_met": ["C1"]}), extra)),
        "ask" => Command::Ask(body(json!({"question": "Which?"}), extra)),
        "request" => Command::Request(body(why, json!({"authority": {"allowed_tools": ["push"]}}))),
        "grant" => Command::Grant(typed(json!({"authority": {"allowed_tools": ["push"]}}))),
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
            ("b", agent(json!({"finish_within_seconds": 300, "on_breach": "c", "on_stall": "c"}))),
            ("c", agent(json!({"can_handoff_to": ["b"], "finish_within_seconds": 300, "on_stall": "b"}))),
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
        Sim { team, tasks: BTreeMap::new(), history: BTreeMap::new(), evidence: Evidence::default(), now }
    }

    fn caller(&self, token: &str) -> Caller {
        self.team.caller(token, None, self.now).unwrap()
    }

    fn consider(&self, caller: &Caller, request: &Request) -> Decision {
        decide(
            self.tasks.get(&request.task_id),
            request,
            caller,
            World { team: &self.team, facts: &self.load(request), now: self.now },
        )
    }

    fn commit(&mut self, decision: &Decision) {
        let Some(task) = &decision.task else { return };
        for (event, _) in &decision.events {
            self.history.entry(task.id.clone()).or_default().push(event.clone());
        }
        self.tasks.insert(task.id.clone(), task.clone());
    }

    /// What the command declared, and nothing else: reading any other fact panics.
    fn load(&self, Request { task_id, command, .. }: &Request) -> Facts {
        let needs = command.needs(task_id, self.tasks.get(task_id));
        let record = |id: &TaskId| Record::from_events(self.history.get(id).into_iter().flatten());
        let commits = needs.commits;
        let mut evidence = self.evidence.clone();
        evidence
            .reports
            .retain(|report| commits.iter().any(|commit| commit_prefix(commit) == commit_prefix(&report.commit)));
        let lock_holder = |resource: &String| {
            let tasks = self.tasks.values().filter(|task| task.locks.iter().any(|lock| lock.resource == *resource));
            tasks.map(|task| LockHolder { task_id: task.id.clone(), owner: task.owner.clone() }).collect()
        };
        Facts {
            digests: needs.digests.then(|| (task_id.clone(), record(task_id).digests())).into_iter().collect(),
            records: each(&needs.records, record),
            named: each(&needs.named, |id| self.tasks.get(id).cloned()),
            linked: each(&needs.linked, |id| self.tasks[id].clone()),
            children: each(&needs.children, |id| self.children(id).cloned().collect()),
            waiters: each(&needs.waiters, |id| self.waiters(id)),
            ancestors: each(&needs.ancestors, |id| self.ancestors(id)),
            levels_below: each(&needs.levels_below, |id| self.levels_below(id)),
            failing_subscriptions: each(&needs.failing_subscriptions, |_| vec![]),
            shared_actions: each(&needs.shared_actions, |_| Default::default()),
            evidence: LoadedEvidence::new(
                [(task_id.clone(), evidence.into())].into(),
                commits.into_iter().chain(needs.places),
            ),
            fence: (!needs.locks.is_empty()).then_some(1),
            locks: each(&needs.locks, lock_holder),
        }
    }

    fn children<'a>(&'a self, id: &'a TaskId) -> impl Iterator<Item = &'a Task> {
        self.tasks.values().filter(move |task| task.terms.parent.as_ref() == Some(id))
    }

    fn levels_below(&self, id: &TaskId) -> u32 {
        self.children(id).map(|child| 1 + self.levels_below(&child.id)).max().unwrap_or(0)
    }

    fn ancestors(&self, id: &TaskId) -> Vec<Task> {
        let parent = |id: &TaskId| self.tasks.get(self.tasks.get(id)?.terms.parent.as_ref()?).cloned();
        std::iter::successors(parent(id), |task| parent(&task.id)).collect()
    }

    fn waiters(&self, id: &TaskId) -> HashSet<TaskId> {
        let links: Vec<_> = self.tasks.values().flat_map(Task::links).collect();
        let mut waiters = HashSet::new();
        let mut frontier = vec![id];
        while let Some(awaited) = frontier.pop() {
            let new = links.iter().filter(|link| link.awaited == *awaited && waiters.insert(link.waiter.clone()));
            frontier.extend(new.map(|link| &link.waiter));
        }
        waiters
    }
}
