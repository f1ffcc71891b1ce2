//! The A2A door, on the wire. `tests/outside` drives it with the official client.

use crate::support::*;

async fn rpc(agent: &Agent, method: &str, params: Value) -> Value {
    agent
        .with("a2a-version", "1.0")
        .post("/a2a", json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}))
        .await
        .ok()
}

fn message(id: &str, task: &str, part: Value) -> Value {
    json!({"message": {"message_id": id, "task_id": task, "role": "ROLE_USER", "parts": [part]}, "configuration": {"return_immediately": true}})
}

#[tokio::test]
async fn a_message_sent_twice_is_one_write_and_doubles_are_whole_numbers() {
    let app = App::start().await;
    let request = message(
        "m1",
        "",
        json!({"data": packet("backend-agent", json!({"task_id": "mine", "priority": 1.0, "known_facts": [{"order": 881.0}]}))}),
    );
    let task = rpc(&app.frontend, "SendMessage", request.clone()).await["result"]["task"].clone();
    assert_has(
        &task,
        json!({"status": {"state": "TASK_STATE_SUBMITTED"}, "metadata": {"state": "OFFERED", "version": 2}}),
    );
    assert_eq!(rpc(&app.frontend, "SendMessage", request).await["result"]["task"], task);
    let id = task["id"].as_str().unwrap();
    assert_has(&app.task(id).await, json!({"priority": 1, "labels": {"requested_id": "mine"}}));
    assert_eq!(app.task(id).await["known_facts"][0]["statement"], "order: 881");

    app.backend.send(id, "ask", json!({"question": "Which tenant?"})).await.ok();
    let waiting = json!({"status": "TASK_STATE_INPUT_REQUIRED", "contextId": task["contextId"]});
    assert_has(
        &rpc(&app.frontend, "ListTasks", waiting.clone()).await["result"],
        json!({"totalSize": 1, "nextPageToken": ""}),
    );
    assert_eq!(rpc(&app.backend, "ListTasks", waiting).await["result"]["tasks"], json!([]));
    for _ in 0..2 {
        assert_eq!(
            rpc(&app.frontend, "SendMessage", message("m2", id, json!({"text": "4471"}))).await["result"]["task"]["metadata"]
                ["version"],
            4
        );
    }
    assert_eq!(app.event_types(id).await.last().unwrap(), "resumed");
}

#[tokio::test]
async fn faults_have_the_protocols_codes() {
    let app = App::start().await;
    app.offered().await;
    app.frontend.send(TASK, "cancel", because("No")).await.ok();
    for (method, params, code) in [
        ("GetTask", json!({"id": "absent"}), -32001),
        ("GetTask", json!({}), -32602),
        ("CancelTask", json!({"id": TASK}), -32002),
        ("SubscribeToTask", json!({"id": TASK}), -32004),
        ("SendMessage", message("m", TASK, json!({"text": "Hello"})), -32004),
        ("SendMessage", message("m", "", json!({"url": "https://example.com/a.pdf"})), -32005),
        ("SendMessage", message("m", "", json!({"data": {"goal": "x", "toRole": "y"}})), -32602),
        ("CreateTaskPushNotificationConfig", json!({}), -32003),
        ("message/send", json!({}), -32601),
    ] {
        assert_has(&rpc(&app.frontend, method, params).await, json!({"id": 7, "error": {"code": code}}));
    }
    let unversioned = json!({"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": TASK}});
    assert_eq!(app.frontend.post("/a2a", unversioned.clone()).await.ok()["error"]["code"], -32009);
    assert_eq!(app.frontend.post_text("/a2a", "{").await.ok()["error"]["code"], -32700);
    let anyone = Agent::new(&app.server.url(), "");
    anyone.post("/a2a", unversioned).await.refused(401, "unauthenticated");
    assert_eq!(
        anyone.get("/.well-known/agent-card.json").await.ok()["supportedInterfaces"][0]["url"],
        format!("{}/a2a", anyone.url)
    );
}

#[tokio::test]
async fn it_keeps_to_the_finer_points_of_the_specification() {
    let app = App::start().await;
    let absent = json!({"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "absent"}});
    let error = app.frontend.with("a2a-version", "1.0").post("/a2a/", absent).await.ok()["error"].clone();
    assert_has(&error["data"][0], json!({"domain": "a2a-protocol.org", "reason": "TASK_NOT_FOUND"}));

    for id in ["a", "b", "c"] {
        app.frontend.create(id, json!({})).await.ok();
    }
    let mut talk = message("m", "a", json!({"text": "Hello"}));
    talk["message"]["contextId"] = "another".into();
    assert_eq!(rpc(&app.frontend, "SendMessage", talk.clone()).await["error"]["data"][0]["reason"], "INVALID_PARAMS");
    talk["message"]["contextId"] = "a".into();
    let updated = rpc(&app.frontend, "SendMessage", talk).await["result"]["task"]["status"]["timestamp"].clone();
    let list = async |params: Value| rpc(&app.frontend, "ListTasks", params).await["result"].clone();
    let first = list(json!({"pageSize": 2})).await;
    let second = list(json!({"pageSize": 2, "pageToken": first["nextPageToken"]})).await;
    assert_eq!([column(&first["tasks"], "id"), column(&second["tasks"], "id")], [vec!["a", "c"], vec!["b"]]);
    assert_eq!(column(&list(json!({"statusTimestampAfter": updated})).await["tasks"], "id"), ["a"]);

    let card = app.frontend.request("GET", "/.well-known/agent-card.json").send().await.unwrap();
    assert!(card.headers()["cache-control"].to_str().unwrap().contains("max-age"));
    let again =
        app.frontend.request("GET", "/.well-known/agent-card.json").header("if-none-match", &card.headers()["etag"]);
    assert_eq!(again.send().await.unwrap().status(), 304);
}
