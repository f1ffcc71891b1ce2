//! The MCP door, on the wire. `tests/outside` drives it with the official client.

use crate::support::process::Shell;
use crate::support::*;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

async fn rpc(agent: &Agent, method: &str, params: Value) -> Reply {
    agent
        .with("accept", "application/json, text/event-stream")
        .with("mcp-protocol-version", "2025-11-25")
        .post("/mcp", request(method, params))
        .await
}

/// The tool's text, as an error if it refused.
async fn call(agent: &Agent, tool: &str, arguments: Value) -> Result<String, String> {
    let result = &rpc(agent, "tools/call", json!({"name": tool, "arguments": arguments})).await.ok()["result"];
    let text = result["content"][0]["text"].as_str().unwrap().to_owned();
    if result["isError"] == true { Err(text) } else { Ok(text) }
}

#[tokio::test]
async fn the_tool_list_is_small() {
    let app = App::start().await;
    let listed = rpc(&app.backend, "tools/list", json!({})).await;
    assert!(listed.text.len() <= 14_000, "{} bytes", listed.text.len());
    let tools = listed.body["result"]["tools"].as_array().unwrap();
    assert!(
        tools.len() <= 12
            && tools
                .iter()
                .all(|tool| tool["inputSchema"]["type"] == "object"
                    && tool["description"].as_str().unwrap().len() < 2048)
    );
    assert_eq!(
        tools.iter().find(|tool| tool["name"] == "accept").unwrap()["inputSchema"]["required"],
        json!(["task_id", "expected_version"])
    );
}

#[tokio::test]
async fn results_are_short_and_refusals_say_how_to_recover() {
    let app = App::start().await;
    let creation = packet("backend-agent", json!({"task_id": "t", "goal": "x".repeat(5000), "idempotency_key": "k"}));
    let created = call(&app.frontend, "create", creation.clone()).await.unwrap();
    assert!(created.len() < 550 && call(&app.frontend, "create", creation).await.unwrap() == created, "{created}");
    let stale = call(&app.backend, "accept", json!({"task_id": "t", "expected_version": 1})).await.unwrap_err();
    assert!(
        ["version_conflict", "`expected_version: 2`", "Nothing changed", "`context`"]
            .iter()
            .all(|words| stale.contains(words)),
        "{stale}"
    );
    assert!(
        call(&app.backend, "accept", json!({"task_id": "t", "expectedVersion": 2}))
            .await
            .unwrap_err()
            .contains("Did you mean `expected_version`?")
    );
    assert!(
        call(&app.backend, "command", json!({"operation": "role_set"}))
            .await
            .unwrap_err()
            .contains("must be one of decline")
    );

    let pod = app.backend.instance("pod");
    call(&pod, "claim", json!({})).await.unwrap();
    assert!(call(&pod, "claim", json!({})).await.unwrap().starts_with("Nothing to claim"));
    assert!(
        call(&app.backend, "command", json!({"operation": "start", "task_id": "t", "expected_version": 3}))
            .await
            .unwrap_err()
            .starts_with("not_holder")
    );
    let action =
        json!({"operation": "action_begin", "task_id": "t", "key": "mail", "description": "Write to the customer"});
    assert!(call(&pod, "guard", action).await.unwrap().contains("\"proceed\":true"));
    assert!(
        call(&pod, "read", json!({"operation": "list", "state": ["accepted"]}))
            .await
            .unwrap()
            .contains("\"task_id\":\"t\"")
    );
}

#[tokio::test]
async fn it_needs_a_token_and_refuses_other_origins() {
    let app = App::start().await;
    rpc(&Agent::new(&app.server.url(), ""), "tools/list", json!({})).await.refused(401, "unauthenticated");
    rpc(&app.backend.with("origin", "https://example.com"), "tools/list", json!({})).await.refused(403, "forbidden");
    rpc(&app.backend.with("host", "ledger.example.com"), "tools/list", json!({})).await.ok();
}

/// Starts `script` as a stdio server, and gives the text of its answer to `read` `me`.
pub async fn who_am_i(shell: &Shell, script: &str) -> String {
    let mut server = shell.command(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
    let hello = request(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    );
    input.write_all(format!("{hello}\n").as_bytes()).await.unwrap();
    output.next_line().await.unwrap().unwrap();
    let asking = request("tools/call", json!({"name": "read", "arguments": {"operation": "me"}}));
    input
        .write_all(
            format!("{}\n{asking}\n", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).as_bytes(),
        )
        .await
        .unwrap();
    let answer: Value = serde_json::from_str(&output.next_line().await.unwrap().unwrap()).unwrap();
    drop(input);
    assert!(server.wait().await.unwrap().success());
    answer["result"]["content"][0]["text"].as_str().unwrap().into()
}

#[tokio::test]
async fn stdio_serves_the_same_tools_and_explains_a_missing_token() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    assert!(who_am_i(&shell, "taskledger mcp").await.contains("\"role\":\"backend-agent\""));
    assert!(who_am_i(&shell, "TASKLEDGER_TOKEN= taskledger mcp").await.contains("Set TASKLEDGER_TOKEN"));
}

#[tokio::test]
async fn labels_reach_the_model_whatever_they_are_named() {
    let app = App::start().await;
    let labels = json!({"last_seen": "a", "token_id": "b", "packet_digest": "c", "next": "d", "goal": "e".repeat(250)});
    app.frontend.create("t", packet("backend-agent", json!({"labels": labels}))).await.ok();
    app.backend.take("t").await;
    for operation in ["show", "log"] {
        let call = json!({"name": "read", "arguments": {"operation": operation, "task_id": "t"}});
        let reply = rpc(&app.backend, "tools/call", call).await.ok();
        let text = reply["result"]["content"][0]["text"].as_str().unwrap();
        let shown: Value = serde_json::from_str(text).unwrap();
        assert!([&shown["labels"], &shown["items"][0]["data"]["terms"]["labels"]].contains(&&labels), "{text}");
        assert!(!text.contains(&app.backend.token_id));
    }
}
