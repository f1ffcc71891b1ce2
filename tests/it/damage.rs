//! A damaged row costs its own task, and nothing else.

use crate::support::*;

#[tokio::test]
async fn an_unreadable_task_costs_that_task_alone() {
    let app = App::start().await;
    app.frontend.create("parent", json!({})).await.ok();
    let damaged: Vec<_> = (0..130).map(|number| format!("bad-{number}")).collect();
    for id in &damaged {
        app.frontend.create(id, packet("backend-agent", json!({}))).await.ok();
    }
    app.frontend.create("bad-child", json!({"parent": "parent"})).await.ok();
    app.frontend.create("sound", packet("backend-agent", json!({}))).await.ok();
    app.database
        .run("update task set doc = case when id < 'bad-5' then '{\"version\": ' else '{}' end where id like 'bad-%'")
        .await;

    assert_eq!(column(&app.frontend.all("/tasks?limit=20").await.into(), "task_id"), ["sound", "parent"]);
    assert_eq!(column(&app.backend.all("/inbox?limit=20").await.into(), "task_id"), ["sound"]);
    assert_eq!(column(&app.frontend.get("/me").await.ok()["tasks"], "task_id"), ["sound"]);
    for id in ["bad-1", "bad-7"] {
        assert!(
            app.frontend.get(&format!("/tasks/{id}")).await.refused(500, "internal")["detail"]
                .as_str()
                .unwrap()
                .contains("verify")
        );
    }
    app.pass(3601).await;
    assert_eq!(app.admin.inbox().await, ["parent", "sound"]);
    assert_eq!(app.backend.post("/claim", json!({})).await.ok()["task_id"], "sound");
    // Its parent can be read and moved, and still waits for it.
    app.frontend.send("parent", "start", json!({})).await.ok();
    app.frontend.send("parent", "submit-result", result(COMMIT)).await.refused(409, "children_open");
    assert!(app.metric("unreadable_rows_total").await > 0.0);
    assert_eq!(app.database.faults().await.len(), 131);
    assert_eq!(app.database.rows("select from taskledger.tasks where goal is not null").await.len(), 2);
}

#[tokio::test]
async fn an_unreadable_event_leaves_other_tasks_indexed_and_ticked() {
    let app = App::start().await;
    for (id, damage) in [("cut", "left(doc, 20)"), ("odd", "replace(doc, '\"C1\"', '\"Z1\"')")] {
        app.frontend.create(id, packet("backend-agent", json!({}))).await.ok();
        app.database.run(&format!("update event set doc = {damage} where task_id = '{id}' and seq = 1")).await;
        app.frontend.note(id, "messages", json!({"text": "This has it indexed again"})).await.ok();
    }
    app.frontend.create("sound", packet("backend-agent", json!({"goal": "Find the needle"}))).await.ok();
    eventually(async || column(&app.frontend.get("/tasks?q=needle").await.ok(), "task_id") == ["sound"]).await;
    app.pass(3601).await;
    assert_eq!(app.admin.inbox().await, ["cut", "odd", "sound"]);
    app.frontend.get("/stats").await.ok();
}

#[tokio::test]
async fn an_unreadable_reply_is_not_answered_with_advice_to_send_the_request_again() {
    let app = App::start().await;
    let create = async || app.frontend.keyed("k").post("/tasks", json!({"goal": "Refund it"})).await;
    let token = async || app.admin.keyed("k").post("/tokens", json!({"role": "admin"})).await;
    create().await.ok();
    token().await.ok();
    app.database.run("update reply set doc = '{}'").await;
    for repeat in [create().await, token().await] {
        assert!(repeat.text.contains("already succeeded") && !repeat.text.contains("new key"), "{}", repeat.text);
    }
    assert_eq!(app.database.number("select count(*) from task").await, 1);
}

#[tokio::test]
async fn an_unreadable_token_or_scope_grants_nothing_and_stops_nobody_else() {
    let app = App::start().await;
    app.in_progress().await;
    app.admin.put("/scopes/tool/patch_write", json!({})).await.ok();
    app.database
        .run(&format!("update scope set doc = 'x'; update token set doc = 'x' where id = '{}'", app.frontend.token_id))
        .await;
    // A revision that has gone back, as after a failover, has the whole team read again.
    app.database.run("update ledger_state set team_revision = 0; delete from team_change").await;
    app.admin.role("later", json!({})).await;
    app.frontend.get("/me").await.refused(401, "unauthenticated");
    let intent = |tool| json!({"task_id": TASK, "tool": tool, "repository": "backend-orders"});
    assert_eq!(app.backend.post("/authorize", intent("patch_write")).await.ok()["denied_by"], "tool");
    assert_eq!(app.backend.post("/authorize", intent("test_run")).await.ok()["allowed"], true);
}
