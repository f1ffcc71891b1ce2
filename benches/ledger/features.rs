//! Large records and large reports.

use crate::client::{Connection, Times};
use crate::rig::{Rig, Team};
use crate::{load, show};
use serde_json::json;

/// A task held by the backend at version 4, with about this many entries, added `at_once` at a time.
pub async fn held_task(connection: &mut Connection, team: Team, entries: usize, at_once: usize) -> String {
    let id = load::handoff(connection, team, 3, &mut Times::default()).await;
    for _ in 0..entries / at_once {
        let reasoned: Vec<_> =
            (0..at_once).map(|_| json!({"statement": load::sentence(9), "why": load::sentence(12)})).collect();
        let list = if rand::random() { "decisions" } else { "rejected_paths" };
        connection.json(team.backend, &format!("POST /tasks/{id}/record"), json!({list: reasoned})).await;
    }
    id
}

pub async fn records() {
    let rig = Rig::start().await;
    let team = rig.team;
    let mut connection = rig.connect().await;
    for at_once in [100, 1] {
        let id = held_task(&mut connection, team, 1000, at_once).await;
        let time = connection.median_get(team.backend, 50, &format!("/tasks/{id}/context")).await;
        show(&format!("context pack of 1,000 entries, added {at_once} at a time"), format!("median {time:.1} ms"));
    }
    show("  memory with the tokenizer loaded", format!("{:.0} MB", rig.memory("VmRSS")));

    let ids = [held_task(&mut connection, team, 0, 1).await, held_task(&mut connection, team, 9500, 100).await];
    let moves =
        [(team.backend, "offer"), (team.frontend, "decline"), (team.backend, "block"), (team.backend, "resume")];
    let mut times = moves.map(|_| [Times::default(), Times::default()]);
    for id in &ids {
        connection
            .json(
                team.frontend,
                &format!("POST /tasks/{id}/amend"),
                json!({"expected_version": 4, "max_bounces": 10_000}),
            )
            .await;
    }
    for (version, ((token, command), at)) in (5..).zip(moves.iter().zip(0..).cycle()).take(800) {
        for (id, times) in ids.iter().zip(&mut times[at]) {
            let mut body = json!({"expected_version": version, "reason": load::sentence(6)});
            if *command == "offer" {
                body["to_role"] = "frontend".into();
                body["known_facts"] = json!([load::sentence(8)]);
            }
            times.0.push(connection.timed(token, &format!("POST /tasks/{id}/{command}"), &body.to_string()).await);
        }
    }
    for ((_, command), [small, large]) in moves.iter().zip(&mut times) {
        let small = small.median();
        let large = large.median();
        show(
            &format!("{command}: 10 entries against 10,000"),
            format!("{small:.2} ms, {large:.2} ms: {:.2}x", large / small),
        );
    }
    let time = connection.median_get(team.backend, 10, &format!("/tasks/{}", ids[1])).await;
    show("GET a task of 10,000 entries", format!("median {time:.0} ms"));

    let intent = json!({"task_id": ids[1], "tool": "patch_write", "repository": "backend-orders"}).to_string();
    let mut times = Times::default();
    for _ in 0..2000 {
        times.0.push(connection.timed(team.backend, "POST /authorize", &intent).await);
    }
    show("authorize", format!("median {:.2} ms", times.median()));
}

fn report(format: &str, bytes: usize) -> String {
    let mut cases = String::new();
    let mut count = 0;
    while cases.len() < bytes {
        let name = load::sentence(5);
        let fails = count % 50 == 0;
        count += 1;
        cases += &match (format, fails) {
            ("JUnit", false) => {
                format!("  <testcase classname=\"orders.ExportTest\" name=\"{name}\" time=\"0.012\"/>\n")
            }
            ("JUnit", true) => format!(
                "  <testcase name=\"{name}\"><failure message=\"a &lt; b\">{}</failure></testcase>\n",
                load::sentence(80)
            ),
            ("TRX", _) => format!(
                "<UnitTestResult testName=\"{name}\" duration=\"00:00:00.01\" outcome=\"{}\"/>\n",
                if fails { "Failed" } else { "Passed" }
            ),
            ("TAP", _) => {
                format!("{} {count} - {name}\n  ---\n  duration_ms: 1.2\n  ...\n", if fails { "not ok" } else { "ok" })
            }
            _ => format!(
                "{{\"name\": \"{name}\", \"status\": \"{}\", \"duration\": 12}},\n",
                if fails { "failed" } else { "passed" }
            ),
        };
    }
    match format {
        "JUnit" => format!("<?xml version=\"1.0\"?>\n<testsuite>\n{cases}</testsuite>\n"),
        "TRX" => format!("<TestRun><Results>\n{cases}</Results></TestRun>\n"),
        "TAP" => format!("TAP version 13\n{cases}1..{count}\n"),
        _ => format!("{{\"results\": {{\"tests\": [{}]}}}}", cases.trim_end().trim_end_matches(',')),
    }
}

pub async fn reports() {
    let rig = Rig::start().await;
    let mut connection = rig.connect().await;
    for format in ["JUnit", "TRX", "TAP", "CTRF"] {
        let mut rates = Vec::new();
        for megabytes in [5, 50] {
            let file = report(format, megabytes * 1_000_000);
            let mut times = Times::default();
            for _ in 0..5 {
                times.0.push(connection.timed(rig.team.ci, "POST /reports?commit=4d7e9b1&name=tests", &file).await);
            }
            rates.push(format!("{megabytes} MB at {:.0} MB/s", megabytes as f64 * 1e3 / times.median()));
        }
        show(&format!("{format} upload"), rates.join(", "));
    }
    show("  memory, peak", format!("{:.0} MB", rig.memory("VmHWM")));
}
