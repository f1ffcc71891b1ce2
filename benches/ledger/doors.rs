//! The same write through each door, on a small and on a large body.

use crate::client::Times;
use crate::rig::{BINARY, Rig};
use crate::{load, show};
use serde_json::{Value, json};
use std::process::Command;
use std::time::Instant;

fn creation(facts: usize) -> Value {
    let mut packet: Value =
        serde_json::from_str(&format!(r#"{{"goal":"{}",{}}}"#, load::goal(), load::packet("backend"))).unwrap();
    packet["known_facts"].as_array_mut().unwrap().extend((0..facts).map(|_| load::sentence(12).into()));
    packet
}

fn rpc(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub async fn compare() {
    let rig = Rig::start().await;
    let token = rig.team.frontend;
    let mut connection = rig.connect().await;
    connection.headers =
        "accept: application/json, text/event-stream\r\nmcp-protocol-version: 2025-11-25\r\na2a-version: 1.0\r\n"
            .into();
    for (size, facts, rounds) in [("the example's size", 0, 600), ("1,000 entries", 1000, 40)] {
        // By turns, so that all three meet the same disk and the same table sizes.
        let mut times: [Times; 3] = Default::default();
        for _ in 0..rounds {
            let key = format!("{:x}", rand::random::<u128>());
            let mut arguments = creation(facts);
            arguments["idempotency_key"] = key.as_str().into();
            let message = json!({"messageId": key, "role": "ROLE_USER", "parts": [{"data": creation(facts)}]});
            let requests = [
                ("POST /tasks", creation(facts)),
                ("POST /mcp", rpc("tools/call", json!({"name": "create", "arguments": arguments}))),
                (
                    "POST /a2a",
                    rpc("SendMessage", json!({"message": message, "configuration": {"returnImmediately": true}})),
                ),
            ];
            for ((route, body), times) in requests.iter().zip(&mut times) {
                let body = body.to_string();
                let started = Instant::now();
                let reply = connection.send(token, route, &body).await;
                times.0.push(started.elapsed());
                assert!(reply.contains("OFFERED"), "{reply}");
            }
        }
        let [rest, mcp, a2a] = times.map(|mut times| times.median());
        show(
            &format!("create and offer, {size}"),
            format!("REST {rest:.2} ms, MCP {:.2}x, A2A {:.2}x", mcp / rest, a2a / rest),
        );
    }

    let id = connection.json(token, "POST /tasks", creation(0)).await["task_id"].as_str().unwrap().to_owned();
    for words in [["show", &id].as_slice(), &["context", &id], &["message", &id, "Hello"], &["list"]] {
        let mut times = Times::default();
        for _ in 0..50 {
            let mut command = Command::new(BINARY);
            let started = Instant::now();
            command
                .args(words)
                .args(["--token", token, "--ledger", &format!("http://{}", rig.address)])
                .env("TASKLEDGER_STATE_DIR", rig.folder.path());
            assert!(command.output().unwrap().status.success());
            times.0.push(started.elapsed());
        }
        show(&format!("taskledger {}, from start to exit", words[0]), format!("median {:.1} ms", times.median()));
    }
}
