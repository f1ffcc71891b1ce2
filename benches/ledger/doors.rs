//! The same calls through each door, on small and on large inputs.

use crate::client::{Connection, Times};
use crate::features::held_task;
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

    for entries in [0, 5000] {
        let id = held_task(&mut connection, rig.team, entries, 100).await;
        println!("  on a task of {entries} more entries: REST, MCP, the CLI from start to exit");
        on_one_task(&rig, &mut connection, &id).await;
    }
}

async fn median_of(mut call: impl AsyncFnMut()) -> f64 {
    let mut times = Times::default();
    for _ in 0..15 {
        let started = Instant::now();
        call().await;
        times.0.push(started.elapsed());
    }
    times.median()
}

async fn on_one_task(rig: &Rig, connection: &mut Connection, id: &str) {
    let token = rig.team.backend;
    let task = format!("/tasks/{id}");
    let intent = json!({"task_id": id, "tool": "patch_write", "repository": "backend-orders"});
    // The operation, its route and body, its MCP tool, and its words on the command line.
    let calls = [
        ("show", format!("GET {task}"), Value::Null, "read", id.to_owned()),
        ("context", format!("GET {task}/context"), Value::Null, "context", id.into()),
        ("log", format!("GET {task}/events"), Value::Null, "read", id.into()),
        (
            "record",
            format!("POST {task}/record"),
            json!({"known_facts": ["Slow"]}),
            "record",
            format!("{id} --known-facts Slow"),
        ),
        ("usage", format!("POST {task}/usage"), json!({"tokens": 1}), "command", format!("{id} --tokens 1")),
        ("lock", format!("POST {task}/locks"), json!({"resources": [id]}), "guard", format!("{id} {id}")),
        (
            "authorize",
            "POST /authorize".into(),
            intent,
            "guard",
            format!("--task-id {id} --tool patch_write --repository backend-orders"),
        ),
    ];
    for (operation, route, body, tool, words) in calls {
        let text = if body.is_null() { String::new() } else { body.to_string() };
        let rest = median_of(async || assert!(!connection.send(token, &route, &text).await.is_empty())).await;
        let mut arguments = body;
        arguments["task_id"] = id.into();
        if tool != operation {
            arguments["operation"] = operation.into();
        }
        let call = rpc("tools/call", json!({"name": tool, "arguments": arguments})).to_string();
        let mcp = median_of(async || {
            assert!(!connection.send(token, "POST /mcp", &call).await.contains(r#""isError":true"#))
        })
        .await;
        let mut command = Command::new(BINARY);
        command.arg(operation).args(words.split(' ')).args([
            "--token",
            token,
            "--ledger",
            &format!("http://{}", rig.address),
        ]);
        command.env("TASKLEDGER_STATE_DIR", rig.folder.path());
        let cli = median_of(async || assert!(command.output().unwrap().status.success(), "{operation}")).await;
        show(&format!("  {operation}"), format!("{rest:.1}, {mcp:.1}, {cli:.1} ms"));
    }
    let get = rpc("GetTask", json!({"id": id})).to_string();
    let a2a = median_of(async || assert!(connection.send(token, "POST /a2a", &get).await.contains("WORKING"))).await;
    let page = rig.signed_in(token).await.median_get("", 15, &format!("/board{task}")).await;
    show("  the task through A2A; its page on the board", format!("{a2a:.1}, {page:.1} ms"));
}
