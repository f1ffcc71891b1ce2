use super::{Sim, command};
use crate::support::json;
use std::fmt::Write;
use strum::VariantArray;
use taskledger::domain::command::{Command, Verb};
use taskledger::domain::decide::{Halt, Request};
use taskledger::domain::summary::Summary;
use taskledger::domain::team::Caller;

/// `a` creates and verifies. `b` is offered the task, and `b1` is the one that accepts. `d` is a stranger.
const SITUATIONS: [(&str, &str); 18] = [
    ("OPEN", ""),
    ("OFFERED", "a1 offer"),
    ("OFFERED, and the offeree has asked", "a1 offer, b1 ask"),
    ("ACCEPTED", "a1 offer, b1 accept"),
    ("IN_PROGRESS", "a1 offer, b1 accept, b1 start"),
    ("IN_PROGRESS, alone", "a1 start"),
    ("IN_PROGRESS, released", "a1 offer, b1 accept, b1 start, b1 release"),
    ("IN_PROGRESS, lease lapsed", "a1 offer, b1 accept, b1 start, - lapse"),
    ("IN_PROGRESS, taken over by b2", "a1 offer, b1 accept, b1 start, - lapse, b2 takeover"),
    ("OFFERED onward to c", "a1 offer, b1 accept, b1 start, b1 offer"),
    ("NEEDS_INFO, asked by the holder", "a1 offer, b1 accept, b1 start, b1 ask"),
    ("BLOCKED by the holder", "a1 offer, b1 accept, b1 start, b1 block"),
    ("escalated", "a1 offer, b1 accept, b1 start, b1 escalate"),
    ("AWAITING_CI", "a1 offer, b1 accept, b1 await-ci"),
    ("READY_FOR_RETEST", "a1 offer, b1 accept, b1 submit-result"),
    ("NEEDS_INFO, asked by the verifier", "a1 offer, b1 accept, b1 submit-result, a1 ask"),
    ("CLOSED", "a1 offer, b1 accept, b1 submit-result, a1 retest"),
    ("CANCELED", "a1 offer, a1 cancel"),
];
const CALLERS: [&str; 6] = ["a1", "b1", "b2", "c1", "d1", "admin1"];

#[test]
fn state_by_command_by_caller() {
    let mut table = String::new();
    for (situation, steps) in SITUATIONS {
        let mut sim = Sim::new();
        for (token, name) in
            [("a1", "create")].into_iter().chain(steps.split(", ").filter_map(|step| step.split_once(' ')))
        {
            let (caller, command) = match name {
                "lapse" => (Caller::ledger(), Command::Tick),
                "offer" if token == "a1" => (sim.caller(token), command(name, json!({"to_role": "b"}))),
                _ => (sim.caller(token), command(name, json!({}))),
            };
            sim.now += chrono::TimeDelta::seconds(if name == "lapse" { 101 } else { 0 });
            let decision = sim.consider(&caller, &Request::new("t", command));
            assert!(decision.reply.is_ok(), "{situation}: {:?}", decision.reply);
            sim.commit(&decision);
        }
        writeln!(
            table,
            "\n{situation}\n  {:<15}{}",
            "",
            CALLERS.map(|token| format!("{token:<20}")).concat().trim_end()
        )
        .unwrap();
        for verb in Verb::VARIANTS {
            let cells = CALLERS.map(|token| {
                let caller = sim.caller(token);
                let reply = sim.consider(&caller, &Request::new("t", command(verb.into(), json!({})))).reply;
                assert!(
                    reply.is_err() || Summary::of(&sim.tasks["t"], &caller, &sim.team).next.contains(verb),
                    "`next` lacks {verb}"
                );
                let outcome: &str = match reply {
                    Ok(answer) => answer.task.state.into(),
                    Err(Halt::Refused(refusal)) => refusal.code.into(),
                    Err(Halt::AskGate(_)) => "gate",
                    Err(Halt::Redirect(_)) => "redirect",
                };
                format!("{outcome:<20}")
            });
            writeln!(table, "  {:<15}{}", verb.to_string(), cells.concat().trim_end()).unwrap();
        }
    }
    insta::assert_snapshot!(table);
}
