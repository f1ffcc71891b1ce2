//! The main job, and the commands along it.

use crate::support::process::Shell;
use crate::support::receiver::Receiver;
use crate::support::*;
use taskledger::domain::event::Event;
use taskledger::domain::task::Task;
use taskledger::domain::visibility::Visibility;

#[tokio::test]
async fn a_handoff_fails_a_retest_and_closes_with_every_step_delivered() {
    let app = App::start().await;
    let mut receiver = Receiver::start().await;
    let secret = app.admin.post("/subscriptions", json!({"url": receiver.url})).await.ok()["secret"].clone();

    let offered = app.frontend.post_text("/tasks", HANDOFF).await;
    assert_eq!(offered.status, 201);
    assert_has(
        &offered.body,
        json!({"state": "OFFERED", "version": 2, "owner": "frontend-agent", "waiting_on": "backend-agent", "holder": null}),
    );
    let accepted = app.backend.instance("pod-1").send(TASK, "accept", json!({})).await.ok();
    assert_has(
        &accepted,
        json!({"state": "ACCEPTED", "version": 3, "owner": "backend-agent", "hops": 1, "holder": {"instance": "pod-1"}}),
    );
    let backend = app.backend.instance("pod-1");
    assert_has(
        &backend.send(TASK, "submit-result", result(COMMIT)).await.ok(),
        json!({"state": "READY_FOR_RETEST", "version": 5}),
    );
    let failed = app.frontend.send(TASK, "retest", json!({"passed": false, "reason": "Still 9 s"})).await.ok();
    assert_has(
        &failed,
        json!({"state": "IN_PROGRESS", "waiting_on": "backend-agent", "holder": {"instance": "pod-1"}}),
    );
    backend.send(TASK, "submit-result", result("9c1f2e7")).await.ok();
    app.frontend.send(TASK, "retest", passing(COMMIT)).await.refused(409, "wrong_version_tested");
    let closed = app.frontend.send(TASK, "retest", passing("9c1f2e7")).await.ok();
    assert_has(&closed, json!({"state": "CLOSED", "version": 8, "seq": 8, "waiting_on": null, "next": []}));

    let mut delivered = Vec::new();
    for _ in 0..8 {
        let call = receiver.next().await;
        assert!(call.verifies_with(&secret));
        assert_has(&call.body, json!({"specversion": "1.0", "subject": TASK}));
        assert!(!call.text.contains("orders"), "a delivery holds no packet");
        delivered.push(format!("{} {}", call.body["data"]["seq"], call.body["data"]["state"].as_str().unwrap()));
    }
    delivered.sort();
    let states =
        "1 OPEN,2 OFFERED,3 ACCEPTED,4 IN_PROGRESS,5 READY_FOR_RETEST,6 IN_PROGRESS,7 READY_FOR_RETEST,8 CLOSED";
    assert_eq!(delivered.join(","), states);

    let events: Vec<Event> =
        serde_json::from_value(app.frontend.all(&format!("/tasks/{TASK}/events?limit=3")).await.into()).unwrap();
    let stored = taskledger::store::tasks::get(&mut app.database.connect().await, &Visibility::All, &TASK.into())
        .await
        .unwrap()
        .map(|task| task.into_task());
    assert_eq!(Some(Task::replay(&events)), stored);
}

#[tokio::test]
async fn the_example_files_go_through_bare_curl() {
    let app = App::start().await;
    let curl = async |agent: &Agent, path: &str, data: &str| -> Value {
        let script = format!(
            r#"curl -sS --fail-with-body -H "Authorization: Bearer $TASKLEDGER_TOKEN" "$TASKLEDGER_URL/tasks{path}" {data}"#
        );
        serde_json::from_str(&Shell::of(agent).run(&script).await.ok()).unwrap()
    };
    curl(&app.frontend, "", r#"-d '{"task_id": "export-stall-23", "goal": "Fix the export"}'"#).await;
    for _ in 0..2 {
        let offered = curl(&app.frontend, "/export-stall-23/offer", "--data-binary @$EXAMPLES/handoff.yaml").await;
        assert_has(&offered, json!({"state": "OFFERED", "version": 2, "seq": 2}));
    }
    curl(&app.backend, "/export-stall-23/accept", r#"-d '{"expected_version": 2, "transition": "in_progress"}'"#).await;
    curl(&app.backend, "/export-stall-23/submit-result", "--data-binary @$EXAMPLES/submit-result.json").await;
    curl(&app.frontend, "/export-stall-23/retest", "--data-binary @$EXAMPLES/retest.json").await;
    let task = curl(&app.frontend, "/export-stall-23", "").await;
    assert_has(
        &task,
        json!({"state": "CLOSED", "goal": "Fix the export", "result": {"evidence": "claimed"}, "unreviewed": false}),
    );
    assert_eq!(column(&task["known_facts"], "statement")[1], "frontend_version: 7be41d0");
    assert_has(
        &task["artifacts"][0],
        json!({"id": "A1", "ref": "trace://req-5107", "version": "1", "author": "frontend-agent"}),
    );
    assert_has(&task["handoffs"][0], json!({"handoff_id": "handoff-export-stall-23", "status": "accepted"}));
}

#[tokio::test]
async fn the_file_that_created_a_task_can_be_offered_again_to_no_effect() {
    let app = App::start().await;
    app.offered().await;
    assert_has(
        &app.frontend.post_text(&format!("/tasks/{TASK}/offer"), HANDOFF).await.ok(),
        json!({"version": 2, "seq": 2}),
    );
    app.frontend
        .post_text(&format!("/tasks/{TASK}/offer"), HANDOFF.replace("30 s", "40 s"))
        .await
        .refused(409, "version_conflict");
    app.frontend.post_text("/tasks", HANDOFF).await.refused(409, "task_exists");
}

#[tokio::test]
async fn a_refused_offer_creates_nothing() {
    let app = App::start().await;
    let problem =
        app.frontend.create("cold", json!({"to_role": "backend-agent"})).await.refused(422, "incomplete_packet");
    assert_eq!(problem["missing"], json!(["acceptance", "next_required"]));
    app.frontend.create("capped", packet("backend-agent", json!({"max_hops": 0}))).await.refused(409, "hop_limit");
    assert_eq!(app.database.number("select (select count(*) from task) + (select count(*) from event)").await, 0);
}

#[tokio::test]
async fn declining_and_withdrawing_return_to_the_phase_before() {
    let app = App::start().await;
    let database = app.admin.role("database-agent", json!({})).await;
    app.offered().await;
    let declined =
        app.backend.send(TASK, "decline", json!({"reason": "No trace", "missing": ["artifacts"]})).await.ok();
    assert_has(&declined, json!({"state": "OPEN", "owner": "frontend-agent", "offered_to": null}));
    app.frontend.send(TASK, "offer", json!({"to_role": "backend-agent"})).await.ok();
    app.backend.take(TASK).await;
    app.backend.send(TASK, "offer", onward("database-agent")).await.ok();
    database.send(TASK, "ask", json!({"question": "Which table?"})).await.ok();
    let withdrawn = app.backend.send(TASK, "withdraw", because("Mine after all")).await.ok();
    assert_has(&withdrawn, json!({"state": "IN_PROGRESS", "owner": "backend-agent", "hops": 1}));
    let task = app.task(TASK).await;
    assert_eq!(column(&task["handoffs"], "status"), ["declined", "accepted", "withdrawn"]);
    assert_has(&task["handoffs"][0], json!({"outcome_reason": "No trace", "missing": ["artifacts"]}));
}

#[tokio::test]
async fn a_question_goes_to_whoever_can_answer_it() {
    let app = App::start().await;
    app.offered().await;
    let asked =
        app.backend.send(TASK, "accept", json!({"transition": "NEEDS_INFO", "question": "Which tenant?"})).await.ok();
    assert_has(
        &asked,
        json!({"state": "NEEDS_INFO", "waiting_on": "frontend-agent", "owner": "frontend-agent", "version": 3}),
    );
    app.backend.send(TASK, "accept", json!({})).await.refused(409, "illegal_transition");
    // Replacing the offer answers the question, and keeps what it does not restate.
    let replaced = app.frontend.send(TASK, "offer", json!({"known_facts": [{"tenant": "4471"}]})).await.ok();
    assert_has(&replaced, json!({"state": "OFFERED", "waiting_on": "backend-agent"}));
    assert_eq!(app.task(TASK).await["authority"]["allowed_repositories"], json!(["backend-orders"]));

    app.backend.take(TASK).await;
    assert_eq!(
        app.backend.send(TASK, "ask", json!({"question": "Which request?"})).await.ok()["waiting_on"],
        "frontend-agent"
    );
    app.frontend.send(TASK, "resume", json!({})).await.invalid("`answer`");
    app.frontend.send(TASK, "resume", json!({"already_in": "F99"})).await.invalid("F99");
    assert_eq!(app.frontend.send(TASK, "resume", json!({"already_in": "F1"})).await.ok()["state"], "IN_PROGRESS");

    app.backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    assert_eq!(
        app.frontend.send(TASK, "ask", json!({"question": "Where does it run?"})).await.ok()["waiting_on"],
        "backend-agent"
    );
    app.backend.instance("other").send(TASK, "resume", json!({"answer": "Staging"})).await.refused(403, "not_holder");
    assert_eq!(app.backend.send(TASK, "resume", json!({"answer": "Staging"})).await.ok()["state"], "READY_FOR_RETEST");
    assert_has(&app.task(TASK).await["questions"][2], json!({"question": "Where does it run?", "answer": "Staging"}));
}

#[tokio::test]
async fn a_new_pause_replaces_the_old_and_leaves_the_phase() {
    let app = App::start().await;
    app.in_progress().await;
    assert_eq!(app.backend.send(TASK, "block", because("Staging is down")).await.ok()["state"], "BLOCKED");
    app.backend.send(TASK, "submit-result", result(COMMIT)).await.refused(409, "illegal_transition");
    app.admin.role("stranger", json!({})).await;
    app.backend
        .send(TASK, "ask", json!({"question": "When?", "to_role": "stranger"}))
        .await
        .refused(422, "unknown_role");
    let asked = app.backend.send(TASK, "ask", json!({"question": "When is it back?", "to_role": "admin"})).await.ok();
    assert_has(&asked, json!({"state": "NEEDS_INFO", "waiting_on": "admin"}));
    assert_eq!(app.admin.send(TASK, "resume", json!({"answer": "Now"})).await.ok()["state"], "IN_PROGRESS");
}

#[tokio::test]
async fn amending_replaces_terms_and_criteria() {
    let app = App::start().await;
    app.frontend
        .create("t", packet("backend-agent", json!({"acceptance": ["Fast", "Right"], "labels": {"mode": "solo"}})))
        .await
        .ok();
    let change = json!({"acceptance": ["Right", "Small"], "priority": 0, "labels": {"mode": "pair"}, "next_required": "A patch"});
    assert_has(
        &app.frontend.send("t", "amend", change).await.ok(),
        json!({"state": "OFFERED", "version": 3, "priority": 0}),
    );
    let task = app.task("t").await;
    assert_eq!(
        (column(&task["acceptance"], "id"), &task["next_required"]),
        (vec!["C2".into(), "C3".into()], &json!("A patch"))
    );
    assert_eq!(column(&app.frontend.get("/tasks?label=mode=pair").await.ok(), "task_id"), ["t"]);
    assert_eq!(app.frontend.get("/tasks?label=mode=solo").await.ok()["items"], json!([]));
    app.frontend.send("t", "amend", json!({"authority": {"allowed_tools": ["*"]}})).await.refused(403, "forbidden");
    app.frontend.send("t", "amend", json!({"acceptance": []})).await.invalid("at least one");
}

#[tokio::test]
async fn events_carry_the_token_the_user_and_a_valid_traceparent() {
    let app = App::start().await;
    let traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let agent = app.admin.token(json!({"role": "frontend-agent", "user": "on-call"})).await;
    agent.with("traceparent", traceparent).create("t", json!({})).await.ok();
    agent.with("traceparent", "00-0-bad").send("t", "start", json!({})).await.ok();
    let events = agent.get("/tasks/t/events").await.ok();
    assert_has(
        &events["items"][0],
        json!({"type": "created", "token_id": agent.token_id, "user": "on-call", "traceparent": traceparent}),
    );
    assert_has(
        &events["items"][1],
        json!({"seq": 2, "version": 2, "from_state": "OPEN", "state": "IN_PROGRESS", "traceparent": null}),
    );
}

#[tokio::test]
async fn the_api_describes_itself() {
    let app = App::start().await;
    let anyone = Agent::new(&app.server.url(), "");
    let served = anyone.get("/openapi.yaml").await.text;
    assert!(
        served == include_str!("../../openapi.yaml"),
        "openapi.yaml has drifted: run `cargo run -- openapi > openapi.yaml`"
    );
    let docs = anyone.get("/docs").await.text;
    assert!(taskledger::operations::OPERATIONS.iter().all(|operation| docs.contains(operation.path)));
    assert!(!docs.contains("<script") && !docs.contains("<link") && !docs.contains("src="), "the page fetches nothing");
}
