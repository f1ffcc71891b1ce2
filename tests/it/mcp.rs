//! The MCP door, on the wire. `tests/outside` drives it with the official client.

use crate::support::process::Shell;
use crate::support::*;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub async fn rpc(agent: &Agent, method: &str, params: Value) -> Reply {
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
    over_stdio(shell, script, "read", json!({"operation": "me"})).await
}

pub async fn over_stdio(shell: &Shell, script: &str, tool: &str, arguments: Value) -> String {
    let mut server = shell.command(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
    let hello = request(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    );
    input.write_all(format!("{hello}\n").as_bytes()).await.unwrap();
    output.next_line().await.unwrap().unwrap();
    let asking = request("tools/call", json!({"name": tool, "arguments": arguments}));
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

/// Makes the call that a pack names as the next one, with `filled` laid over it.
async fn follow_pack(agent: &Agent, filled: Value) -> String {
    let pack = call(agent, "context", json!({"task_id": "t"})).await.unwrap();
    let (tool, arguments) =
        pack.lines().find_map(|line| line.strip_prefix("Next call: ")).unwrap().split_once(' ').unwrap();
    call(agent, tool, merged(serde_json::from_str(arguments).unwrap(), filled)).await.unwrap()
}

#[tokio::test]
async fn a_packs_next_call_can_be_made_as_it_stands() {
    let app = App::start().await;
    app.frontend.create("t", json!({"acceptance": ["It works"], "next_required": "A fix"})).await.ok();
    follow_pack(&app.frontend, json!({"to_role": "backend-agent"})).await;
    assert!(follow_pack(&app.frontend, json!({"wait": 0.05})).await.contains("timed out"));
    let accepted = follow_pack(&app.backend, json!({})).await;
    assert!(
        accepted.contains("submit_result") && !accepted.contains("Fix it") && !accepted.contains("verifier"),
        "{accepted}"
    );
    app.backend.send("t", "request", json!({"authority": {"allowed_tools": ["x"]}, "reason": "Why"})).await.ok();
    follow_pack(&app.admin, json!({})).await;
    app.backend.send("t", "ask", json!({"question": "Which?"})).await.ok();
    follow_pack(&app.frontend, json!({})).await;
    follow_pack(&app.backend, result(COMMIT)).await;
    assert!(!call(&app.frontend, "context", json!({"task_id": "t"})).await.unwrap().contains("\"passed\":true"));
    assert!(follow_pack(&app.frontend, json!({"passed": true, "criteria_met": ["C1"]})).await.contains("CLOSED"));
}

#[tokio::test]
async fn it_takes_what_models_and_people_send() {
    let app = App::start().await;
    let loose = json!({
        "task_id": TASK, "goal": "Fix it", "to_role": "backend-agent", "next_required": "A fix", "acceptance": "[\"Fast\", \"Right\"]",
        "known_facts": "One fact", "authority": "{\"allowed_tools\": \"repo_read\"}", "labels": "{\"a\": \"b\"}",
        "parent": "", "priority": "", "verifier": " ", "idempotency_key": "",
    });
    call(&app.frontend, "create", loose).await.unwrap();
    let task = app.task(TASK).await;
    assert_has(&task, json!({"labels": {"a": "b"}, "authority": {"allowed_tools": ["repo_read"]}, "priority": 2}));
    assert_eq!(column(&task["acceptance"], "statement"), ["Fast", "Right"]);

    for typed in [
        "`export-stall-23`",
        "#export-stall-23",
        " task \"export-stall-23\". ",
        "http://x/board/tasks/export-stall-23?a",
    ] {
        call(&app.backend, "context", json!({"task_id": typed, "since": ""})).await.unwrap();
    }
    let stranger = app.admin.role("stranger", json!({})).await;
    for typed in ["Export_Stall_23", "export-stal-23", "export-stall-23.", "export-stall"] {
        let suggests = async |agent| {
            call(agent, "context", json!({"task_id": typed}))
                .await
                .unwrap_err()
                .contains("Did you mean `export-stall-23`")
        };
        assert!(suggests(&app.backend).await && !suggests(&stranger).await, "{typed}");
    }
    let search = json!({"operation": "list", "q": "#EXPORT-STALL-23", "task_id": "", "handoff_id": ""});
    assert!(call(&app.backend, "read", search.clone()).await.unwrap().contains(TASK));
    assert!(!call(&stranger, "read", search).await.unwrap().contains(TASK));
}

#[tokio::test]
async fn an_agent_can_see_whom_it_may_hand_to() {
    let app = App::start().await;
    Shell::of(&app.admin).run("taskledger role apply $EXAMPLES/teams/support-desk.yaml").await.ok();
    let l1 = app.admin.token(json!({"role": "l1"})).await;
    let team: Value = serde_json::from_str(&call(&l1, "read", json!({"operation": "team"})).await.unwrap()).unwrap();
    assert_eq!(column(&team, "name"), ["director", "l2"]);
    assert!(team["items"][1]["purpose"].is_string() && team["items"][1]["scope"]["allowed_tools"].is_array(), "{team}");
}
