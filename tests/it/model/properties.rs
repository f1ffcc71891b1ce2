use super::{Sim, command, typed};
use crate::support::{json, result};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::cell::RefCell;
use std::collections::BTreeSet;
use strum::VariantNames;
use taskledger::domain::authority::{Intent, authorize};
use taskledger::domain::command::{Command, Verb};
use taskledger::domain::decide::{Decision, GateVerdict, Halt, Request};
use taskledger::domain::event::{Change, Event};
use taskledger::domain::names::TaskId;
use taskledger::domain::scope::{Scope, lists};
use taskledger::domain::summary::Summary;
use taskledger::domain::task::{State, Task};
use taskledger::domain::team::{Caller, LEDGER};

const TOKENS: [&str; 10] = ["a1", "a2", "b1", "b2", "c1", "c2", "d1", "d2", "admin1", "admin2"];
const ROLES: [&str; 5] = ["a", "b", "c", "d", "admin"];
const TOOLS: [&str; 3] = ["read", "write", "deploy"];
const COMMITS: [&str; 2] = ["aaaaaaa", "bbbbbbb"];
const NOTES: [&str; 10] =
    ["claim", "record", "message", "usage", "heartbeat", "dismiss", "lock", "unlock", "begin", "finish"];

fn seeded(cases: u32) -> TestRunner {
    TestRunner::new(Config { cases, rng_seed: RngSeed::Fixed(7420), failure_persistence: None, ..Config::default() })
}

/// One step's random choices, spent one at a time.
struct Dice(std::array::IntoIter<u8, 14>);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        usize::from(self.0.next().unwrap()) % bound
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }
}

impl Sim {
    fn step(&mut self, dice: &mut Dice) {
        let ids: Vec<TaskId> = self.tasks.keys().cloned().collect();
        let live: Vec<TaskId> = ids.iter().filter(|id| !self.tasks[*id].has_ended()).cloned().collect();
        match dice.below(20) {
            0 => self.now += chrono::TimeDelta::seconds(dice.pick(&[60, 150, 400, 400, 700_000])),
            1 => self.evidence.reports.push(typed(json!({
                "id": format!("r{}", self.evidence.reports.len()), "commit": dice.pick(&COMMITS), "name": "unit", "verdict": dice.pick(&["pass", "fail"]),
                "tests": 1, "passed": 0, "failed": 0, "errored": 0, "skipped": 0, "failures": [], "sha256": "", "posted_by": "ci", "at": self.now,
            }))),
            roll if live.is_empty() || (roll == 2 && live.len() < 3) => {
                let caller = self.caller(dice.pick(&TOKENS));
                let mut body = json!({"max_hops": dice.pick(&[0, 1, 3, 3, 3]), "max_bounces": 4, "budget": {"tokens": 100}, "authority": authority(&caller, dice)});
                match (dice.below(4), ids.is_empty()) {
                    (0, false) => body["depends_on"] = json!([dice.pick(&ids)]),
                    (1 | 2, false) => {
                        let source = dice.pick(&ids);
                        body[if live.contains(&source) { "parent" } else { "follows" }] = json!(source);
                    }
                    _ => {}
                }
                self.attempt(&caller, Request::new(format!("t{}", ids.len()), command("create", body)));
            }
            roll => {
                let task = self.tasks[&dice.pick(if roll == 3 { &ids } else { &live })].clone();
                self.act_on(&task, &ids, dice);
            }
        }
        for id in self.tasks.keys().cloned().collect::<Vec<_>>() {
            self.attempt(&Caller::ledger(), Request::new(id.clone(), Command::Tick));
            let again = self.consider(&Caller::ledger(), &Request::new(id.clone(), Command::Tick));
            assert!(again.events.is_empty(), "a second tick did more: {:?}", again.events);
            assert!(self.tasks[&id].next_timer(&self.team).is_none_or(|timer| timer > self.now), "a timer is left due");
            let task = &self.tasks[&id];
            let reaches_a_human =
                task.escalation.is_some() || !task.attention.is_empty() || task.next_timer(&self.team).is_some();
            assert!(task.has_ended() || reaches_a_human, "no human will ever hear of {task:#?}");
        }
    }

    /// Mostly what the awaited role may do, so that histories get somewhere; otherwise anything by anyone.
    fn act_on(&mut self, task: &Task, ids: &[TaskId], dice: &mut Dice) {
        let holder = task
            .holder
            .as_ref()
            .filter(|_| task.waiting_on() == Some(&task.owner))
            .map(|holder| holder.seat.token_id.clone());
        let awaited =
            holder.or(task.waiting_on().filter(|role| self.team.is_worker(role)).map(|role| format!("{role}1")));
        let caller = self.caller(&awaited.filter(|_| dice.below(4) > 0).unwrap_or_else(|| dice.pick(&TOKENS).into()));
        let next = Summary::of(task, &caller, &self.team).next;
        let name: &str = match dice.below(10) {
            0 => dice.pick(<Verb as strum::VariantArray>::VARIANTS).into(),
            3.. if !next.is_empty() => next[dice.below(next.len()).min(dice.below(next.len()))].into(),
            _ => dice.pick(&NOTES),
        };
        let commit = task.result.as_ref().map_or(COMMITS[0].into(), |result| result.commits().remove(0));
        let extra = match (name, dice.below(4)) {
            ("offer" | "reassign", 0) => json!({"to_role": dice.pick(&ROLES)}),
            ("offer" | "reassign", _) => match dice.pick(&ROLES) {
                // What it states for itself only picks from what it was given, and so bears no name.
                own if caller.role == own => json!({"to_role": own, "authority": {"allowed_tools": ["write"]}}),
                other => json!({"to_role": other, "authority": authority(&caller, dice)}),
            },
            ("accept", 0) => json!({"transition": "IN_PROGRESS"}),
            ("submit-result", 0) => {
                json!({"artifacts": [{"type": "commit", "ref": dice.pick(&COMMITS)}], "await_ci": true})
            }
            ("submit-result", _) => result(dice.pick(&COMMITS)),
            ("retest", roll) => json!({"passed": roll > 0, "tested": commit, "reason": "Because"}),
            ("ask", 0) => json!({"to_role": dice.pick(&ROLES)}),
            ("block", 0) => json!({"on_task": dice.pick(ids)}),
            ("amend", 0) => json!({"verifier": dice.pick(&ROLES)}),
            ("amend", 1) => json!({"depends_on": [dice.pick(ids)]}),
            ("amend", 2) => dice.pick(&[
                json!({"parent": ids[0]}),
                json!({"acceptance": ["It works"]}),
                json!({"authority": {"allowed_tools": ["*"]}}),
            ]),
            ("resume", 0) => json!({"already_in": "C1"}),
            ("record", 0) => json!({"retract": [{"id": "H1", "why": "No"}]}),
            _ => json!({}),
        };
        let gate = (caller.role == "d").then(|| GateVerdict { allow: dice.below(3) > 0, reason: None });
        self.attempt(&caller, Request { gate, ..Request::new(task.id.clone(), command(name, extra)) });
    }

    fn attempt(&mut self, caller: &Caller, request: Request) {
        let decision = self.consider(caller, &request);
        let before = self.tasks.get(&request.task_id).cloned();
        if let Err(Halt::Redirect(instead)) = decision.reply {
            return self.attempt(caller, *instead);
        }
        let is_routine_tick = caller.role == LEDGER && decision.events.is_empty();
        let Some(after) = decision.task.as_ref().filter(|_| !is_routine_tick) else { return };
        match &before {
            Some(before) => self.check_change(before, after, caller, &request, &decision),
            None => {
                assert!(self.powers(after).is_empty(), "a new task gives authority at once");
                let inherited = after
                    .terms
                    .parent
                    .iter()
                    .chain(&after.terms.follows)
                    .flat_map(|id| &self.tasks[id].authority.denied_actions);
                assert!(
                    inherited.into_iter().all(|denial| after.authority.denied_actions.contains(denial)),
                    "a denial was shed"
                );
            }
        }
        self.commit(&decision);
        self.check_state(after);
    }

    /// Who may use which tool.
    fn powers(&self, task: &Task) -> BTreeSet<(&'static str, &'static str)> {
        let allowed = |(token, tool): &(&str, &str)| {
            let intent = Intent {
                anywhere: false,
                task_id: task.id.clone(),
                tool: tool.to_string(),
                repository: None,
                resource: None,
                action: None,
            };
            authorize(task, &self.caller(token), &self.team, &intent).allowed
        };
        TOKENS.into_iter().flat_map(|token| TOOLS.map(|tool| (token, tool))).filter(allowed).collect()
    }

    fn check_change(&self, before: &Task, after: &Task, caller: &Caller, request: &Request, decision: &Decision) {
        let happened = |names: &[&str]| decision.events.iter().any(|(event, _)| names.contains(&event.change.name()));
        if let Err(Halt::Refused(refusal)) = &decision.reply {
            assert_eq!(refusal.changed, after.version != before.version);
            assert!(
                after.entry_counts == before.entry_counts && after.phase == before.phase,
                "a refused command took effect"
            );
        }
        assert!(
            !before.has_ended() || (after.phase, after.version) == (before.phase, before.version),
            "an ended task moved"
        );
        assert!(
            after.owner == before.owner || happened(&["accepted", "reassigned"]),
            "responsibility moved without an accept"
        );
        if before.escalation.is_some() && after.escalation.is_none() {
            assert!(caller.is_human() || after.canceled_by_human, "an agent ended an escalation");
        }
        if before.holder.is_some() && !before.is_held_by(&caller.seat) && caller.role != LEDGER {
            let owner_side = [
                "offered",
                "withdrawn",
                "result_held",
                "result_submitted",
                "released",
                "locked",
                "unlocked",
                "action_begun",
            ];
            assert!(caller.is_human() || !happened(&["action_finished"]), "another agent settled an action");
            assert!(!happened(&owner_side), "someone other than the holder wrote as the owner: {request:?}");
        }
        if request.command.verb().is_none()
            && !matches!(request.command, Command::Claim)
            && !happened(&["ci_failed", "result_submitted"])
        {
            assert!(self.powers(after).is_subset(&self.powers(before)), "{:?} widened authority", request.command);
        }
        if happened(&["accepted"]) && after.owner == before.owner && !caller.is_human() {
            let [had, has] =
                [before, after].map(|task| task.held_scope(self.team.role(&task.owner)).allowed_tools.unwrap());
            assert!(
                TOOLS.iter().all(|tool| !lists(&has, tool) || lists(&had, tool)),
                "a role widened its own authority"
            );
        }
        for (event, _) in decision.events.iter().filter(|(event, _)| !event.human) {
            let Change::Amended { charter, .. } = &event.change else { continue };
            assert!(
                !before.terms_set_by_human.iter().any(|term| term.is_changed_by(charter, before)),
                "an agent undid a human"
            );
            assert!(
                before.terms.parent.is_none() || after.terms.parent == before.terms.parent,
                "an agent moved a child"
            );
        }
        let lifted =
            before.authority.denied_actions.iter().any(|denial| !after.authority.denied_actions.contains(denial));
        assert!(!lifted || caller.is_human(), "an agent lifted a denial");
        if happened(&["retest_passed"]) {
            let result = after.result.as_ref().unwrap();
            let latest = self.evidence.reports.iter().rfind(|report| result.commits().contains(&report.commit));
            assert!(latest.is_none_or(|report| report.verdict.to_string() == "pass"), "a red commit closed");
            assert!(
                result.token_id != caller.seat.token_id && (caller.is_human() || result.submitted_by != caller.role),
                "self-review"
            );
        }
    }

    fn check_state(&self, task: &Task) {
        assert!(self.team.is_worker(&task.owner) && task.has_participant(&task.owner));
        assert!(task.holder.as_ref().is_none_or(|holder| self.caller(&holder.seat.token_id).role == task.owner));
        assert_eq!(task.offer.is_some(), task.phase == State::Offered);
        assert!(
            self.powers(task).iter().map(|(token, _)| token).collect::<BTreeSet<_>>().len() <= 1,
            "two callers have the allowances"
        );
        // Each role's packets allow a tool that bears its name, which it must therefore never have by that name.
        let own_tool = format!("by-{}", task.owner);
        assert!(
            !task.held_scope(self.team.role(&task.owner)).allowed_tools.unwrap().contains(&own_tool)
                || task.owner == "admin",
            "a role holds what it wrote"
        );
        assert!(task.holder.is_some() || task.locks.is_empty());
        assert!(!self.waiters(&task.id).contains(&task.id), "a task waits for itself");
        assert_eq!(task.waiting_on().is_none(), task.has_ended());
        if let Some(role) = task.waiting_on() {
            use Verb::*;
            let can_move = |token: &str| {
                let caller = self.caller(token);
                let next = Summary::of(task, &caller, &self.team).next;
                caller.role == *role
                    && caller.visibility.admits(task)
                    && next
                        .iter()
                        .any(|verb| matches!(verb, Offer | Decline | Start | SubmitResult | Retest | Resume | Takeover))
            };
            assert!(
                *role == "@ci" || TOKENS.into_iter().any(can_move),
                "it waits on `{role}`, who cannot act: {task:#?}"
            );
        }
    }

    fn check_replay(&self) {
        for (id, task) in &self.tasks {
            let events: Vec<Event> = serde_json::from_str(&json!(self.history[id]).to_string()).unwrap();
            assert!(events.iter().zip(1..).all(|(event, seq)| event.seq == seq));
            let mut replayed = Task::replay(&events);
            // A heartbeat leaves no event.
            replayed
                .holder
                .iter_mut()
                .zip(&task.holder)
                .for_each(|(replayed, holder)| replayed.last_seen = holder.last_seen);
            assert_eq!(&replayed, task);
            assert_eq!(&typed::<Task>(json!(task)), task);
        }
    }
}

fn authority(author: &Caller, dice: &mut Dice) -> serde_json::Value {
    json!({"allowed_tools": [dice.pick(&["read", "write", "*"]), format!("by-{}", author.role)], "denied_actions": dice.pick(&[&[][..], &["deploy"], &["w*"]])})
}

#[test]
fn random_histories_keep_the_invariants_and_replay() {
    let seen = RefCell::new(BTreeSet::new());
    let histories = seeded(150).run(&vec(any::<[u8; 14]>(), 1..200), |steps| {
        let mut sim = Sim::new();
        steps.into_iter().for_each(|dice| sim.step(&mut Dice(dice.into_iter())));
        sim.check_replay();
        seen.borrow_mut().extend(sim.history.values().flatten().map(|event| event.change.name()));
        Ok(())
    });
    histories.unwrap();
    let unseen: Vec<_> = Change::VARIANTS.iter().filter(|name| !seen.borrow().contains(*name)).collect();
    assert_eq!(unseen, [&"redacted", &"erased"], "only the events that no command makes may be missing");
}

#[test]
fn a_further_layer_never_widens_a_scope() {
    let patterns = || vec("[ab]{0,2}\\*?".prop_filter("not empty", |pattern| !pattern.is_empty()), 0..3);
    let scope = (proptest::option::of(patterns()), patterns()).prop_map(|(allowed_tools, denied_actions)| Scope {
        allowed_tools,
        denied_actions,
        ..Scope::default()
    });
    let allows = |scope: &Scope, tool: &str| {
        scope.allowed_tools.as_ref().is_none_or(|tools| lists(tools, tool)) && !lists(&scope.denied_actions, tool)
    };
    let layers = seeded(2000).run(&(vec(scope, 1..5), "[ab]{1,3}"), |(layers, tool)| {
        let all = layers.iter().fold(Scope::default(), |all, layer| all.narrowed_by(layer));
        prop_assert_eq!(allows(&all, &tool), layers.iter().all(|layer| allows(layer, &tool)));
        Ok(())
    });
    layers.unwrap();
}
