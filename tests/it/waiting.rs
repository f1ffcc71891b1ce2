//! The inbox, claims, waiting reads, filters and search.

use crate::support::*;

#[tokio::test]
async fn the_inbox_and_claims_go_by_urgency() {
    let app = App::start().await;
    for (id, priority) in [("later", 3), ("first", 0), ("second", 2), ("third", 2)] {
        app.frontend.create(id, packet("backend-agent", json!({"priority": priority}))).await.ok();
    }
    let order = ["first", "second", "third", "later"];
    assert_eq!(column(&app.backend.get("/inbox").await.ok(), "task_id"), order);
    assert_eq!(app.frontend.get("/inbox").await.ok()["items"], json!([]));
    for id in order {
        assert_has(&app.backend.post("/claim", json!({})).await.ok(), json!({"task_id": id, "state": "ACCEPTED"}));
    }
    assert_eq!(app.backend.post("/claim?wait=0.05", json!({})).await.status, 204);
}

#[tokio::test]
async fn an_inbox_cursor_gives_only_what_is_new() {
    let app = App::start().await;
    let after = async |page: &Value, wait| {
        app.backend.get(&format!("/inbox?wait={wait}&after={}", page["next_cursor"].as_str().unwrap())).await.ok()
    };
    app.offered().await;
    let page = app.backend.get("/inbox?wait=30").await.ok();
    assert_eq!(column(&page, "task_id"), [TASK]);
    app.backend.take(TASK).await;
    let page = after(&page, 0).await;
    assert_eq!(page["items"], json!([]), "its own doing is no news");
    let (woken, _) = tokio::join!(after(&page, 30), async {
        app.until_waiting(1).await;
        app.frontend.create("new", packet("backend-agent", json!({}))).await.ok()
    });
    assert_eq!(column(&woken, "task_id"), ["new"]);
}

#[tokio::test]
async fn waiting_clients_outnumber_connections_and_wake_across_replicas() {
    let app = App::start().await;
    let replica = app.replica().await;
    app.frontend.create("t", json!({})).await.ok();
    let mut claims = tokio::task::JoinSet::new();
    for number in 0..60 {
        let agent = app.backend.instance(&number.to_string());
        claims.spawn(async move { agent.post("/claim?wait=50", json!({})).await });
    }
    let (task, _) = tokio::join!(app.frontend.get("/tasks/t?after_seq=1&wait=50"), async {
        app.until_waiting(61).await;
        app.frontend.at(&replica.url()).send("t", "offer", packet("backend-agent", json!({}))).await.ok()
    });
    assert!(task.ok()["seq"].as_u64() > Some(1));
    assert_eq!(claims.join_next().await.unwrap().unwrap().ok()["task_id"], "t");
    app.frontend.create("u", packet("backend-agent", json!({}))).await.ok();
    assert_eq!(claims.join_next().await.unwrap().unwrap().ok()["task_id"], "u");
    assert_eq!(app.frontend.get("/tasks/u?after_seq=99&wait=0.05").await.ok()["seq"], 3);
}

#[tokio::test]
async fn a_claim_whose_client_has_gone_takes_nothing() {
    let app = App::start().await;
    tokio::select! {
        _ = app.backend.post("/claim?wait=50", json!({})) => panic!("there is nothing to claim"),
        () = app.until_waiting(1) => {}
    }
    eventually(async || app.server.ledger.waiting_clients() == 0).await;
    app.offered().await;
    assert_eq!(column(&app.backend.get("/inbox").await.ok(), "state"), ["OFFERED"]);
}

#[tokio::test]
async fn lists_filter_and_search_in_english_and_chinese() {
    let app = App::start().await;
    app.in_progress().await;
    let login = json!({"goal": "登录页面超时", "labels": {"mode": "solo", "team": "web"}, "known_facts": ["Sessions expired", "Red herring"]});
    app.frontend.create("login", login).await.ok();
    app.frontend.note("login", "record", json!({"retract": [{"id": "F2", "why": "No"}]})).await.ok();
    app.frontend.note("login", "messages", json!({"text": "gossip"})).await.ok();
    app.frontend.create("gone", json!({"goal": "Export to CSV", "labels": {"mode": "solo"}})).await.ok();
    app.frontend.send("gone", "cancel", because("No")).await.ok();
    eventually(async || app.frontend.get("/tasks?q=csv").await.ok()["items"] != json!([])).await;
    let cases: [(&str, &[&str]); 18] = [
        ("", &["gone", "login", TASK]),
        ("state=&owner=&label=&q=", &["gone", "login", TASK]),
        ("state=in_progress", &[TASK]),
        ("state=CANCELED", &["gone"]),
        ("state=open,canceled", &["gone", "login"]),
        ("owner=backend-agent", &[TASK]),
        ("label=mode=solo", &["gone", "login"]),
        ("label=mode:solo&label=team:web", &["login"]),
        ("q=导出", &[TASK]),
        ("q=卡住的原因", &[TASK]),
        ("q=登", &["login"]),
        ("q=出导", &[]),
        ("q=EXPORTS", &["gone", TASK]),
        ("q=ｅｘｐｏｒｔ+订单&state=IN_PROGRESS", &[TASK]),
        ("q=req-5107", &[TASK]),
        ("q=session+expire", &["login"]),
        ("q=herring", &[]),
        ("q=gossip", &[]),
    ];
    for (query, expected) in cases {
        assert_eq!(column(&app.frontend.get(&format!("/tasks?{query}")).await.ok(), "task_id"), expected, "{query}");
    }
}
