//! Dependencies, blocks on other tasks, parents and children.

use crate::support::*;

async fn finish(app: &App, id: &str) {
    app.backend.take(id).await;
    app.backend.send(id, "submit-result", result(COMMIT)).await.ok();
    app.frontend.send(id, "retest", json!({"passed": true, "tested": COMMIT, "criteria_met": ["C1"]})).await.ok();
}

async fn offer(app: &App, id: &str, links: Value) {
    app.frontend.create(id, packet("backend-agent", links)).await.ok();
}

#[tokio::test]
async fn a_task_waits_for_its_dependencies_without_stalling() {
    let app = App::start().await;
    offer(&app, "first", json!({})).await;
    app.frontend.create("dropped", json!({})).await.ok();
    offer(&app, "second", json!({"depends_on": ["first", "dropped"], "priority": 0})).await;
    app.backend.send("second", "accept", json!({})).await.refused(409, "dependencies_open");
    finish(&app, "first").await;
    app.pass(7200).await;
    assert_eq!(app.backend.post("/claim", json!({})).await.status, 204);
    app.frontend.send("dropped", "cancel", because("No")).await.ok();
    assert_eq!(app.task("second").await["attention"], json!(["dependency_canceled"]));
    assert_eq!(
        app.frontend.send("second", "amend", json!({"depends_on": ["first"]})).await.ok()["attention"],
        json!([])
    );
    app.pass(1).await;
    assert_has(&app.backend.post("/claim", json!({})).await.ok(), json!({"task_id": "second", "attention": []}));
    assert_eq!(app.event_types("second").await.iter().filter(|kind| *kind == "attention_raised").count(), 1);
}

#[tokio::test]
async fn a_block_on_a_task_lifts_when_that_one_ends() {
    let app = App::start().await;
    app.in_progress().await;
    offer(&app, "other", json!({})).await;
    app.backend.send(TASK, "block", json!({"reason": "Needs the index", "on_task": "other"})).await.ok();
    finish(&app, "other").await;
    assert_eq!(app.task(TASK).await["state"], "IN_PROGRESS");
    app.backend
        .send(TASK, "block", json!({"reason": "x", "on_task": "other"}))
        .await
        .refused(409, "illegal_transition");
}

#[tokio::test]
async fn cycles_are_refused_across_all_kinds_of_link() {
    let app = App::start().await;
    let agent = &app.frontend;
    agent.create("parent", json!({})).await.ok();
    agent.create("child", json!({"parent": "parent"})).await.ok();
    agent.create("after", json!({"depends_on": ["parent"]})).await.ok();
    agent.send("child", "block", json!({"reason": "x", "on_task": "after"})).await.refused(409, "cycle");
    agent.send("child", "block", json!({"reason": "x", "on_task": "child"})).await.refused(409, "cycle");
    agent.send("child", "amend", json!({"depends_on": ["parent"]})).await.refused(409, "cycle");
    agent.send("parent", "amend", json!({"parent": "child"})).await.refused(409, "cycle");
    agent.create("late", json!({"parent": "child", "depends_on": ["after"]})).await.refused(409, "cycle");

    let replica = app.replica().await;
    let elsewhere = agent.at(&replica.url());
    for round in 0..10 {
        let [a, b] = ["a", "b"].map(|name| format!("{name}{round}"));
        tokio::join!(agent.create(&a, json!({})), agent.create(&b, json!({})));
        let depending = |on: &str| json!({"expected_version": 1, "depends_on": [on]});
        let (one, other) =
            tokio::join!(agent.note(&a, "amend", depending(&b)), elsewhere.note(&b, "amend", depending(&a)));
        assert_eq!(one.status + other.status, 200 + 409);
    }
}

#[tokio::test]
async fn a_parent_is_submitted_only_after_its_children() {
    let app = App::start().await;
    app.in_progress().await;
    offer(&app, "child", json!({"parent": TASK})).await;
    app.backend.instance("peer").create("x", json!({"parent": TASK})).await.refused(403, "forbidden");
    assert_eq!(
        app.backend.send(TASK, "submit-result", result(COMMIT)).await.refused(409, "children_open")["missing"],
        json!(["child"])
    );
    finish(&app, "child").await;
    assert_eq!(app.event_types(TASK).await.last().unwrap(), "children_ended");
    app.backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    app.backend.create("late", json!({"parent": TASK})).await.refused(409, "illegal_transition");
}

#[tokio::test]
async fn canceling_reaches_descendants_but_no_agent_ends_an_escalation_that_way() {
    let app = App::start().await;
    app.in_progress().await;
    for (id, parent) in [("child", TASK), ("grandchild", "child"), ("escalated", TASK)] {
        app.backend.create(id, json!({"parent": parent, "goal": "A private matter"})).await.ok();
    }
    assert!(
        !app.frontend.context(TASK, "").await.contains("private")
            && app.task(TASK).await["children"] == json!(["child", "escalated"])
    );
    assert!(app.frontend.context(TASK, "").await.contains("2 that your role takes no part in, 2 of them open"));
    app.backend.send("escalated", "escalate", because("Look at this")).await.ok();
    app.frontend.send(TASK, "cancel", because("Not needed")).await.ok();
    assert_eq!(column(&app.backend.get("/tasks?state=CANCELED").await.ok(), "task_id"), ["grandchild", "child", TASK]);
    app.admin.send("escalated", "resume", json!({})).await.ok();
    assert_eq!(app.task("escalated").await["state"], "CANCELED");
}
