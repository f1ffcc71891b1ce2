//! Leases, stalls and SLAs, with the clock in the test's hands.

use crate::support::*;

async fn attention(app: &App) -> Value {
    app.task(TASK).await["attention"].clone()
}

#[tokio::test]
async fn an_unanswered_offer_stalls_once_on_any_number_of_replicas_and_still_stands() {
    let app = App::start().await;
    let replica = app.replica().await;
    app.offered().await;
    app.pass(3500).await;
    app.frontend.send(TASK, "amend", json!({"priority": 1})).await.ok();
    assert_eq!(attention(&app).await, json!([]));
    let (_, caught_up) = tokio::join!(app.pass(101), taskledger::ledger::ticks::catch_up(&replica.ledger));
    caught_up.unwrap();
    assert_has(&app.task(TASK).await, json!({"state": "OFFERED", "version": 3, "attention": ["stalled"]}));
    assert_eq!(column(&app.admin.get("/inbox").await.ok(), "task_id"), [TASK]);

    app.backend.note(TASK, "dismiss", json!({})).await.refused(403, "forbidden");
    app.admin.note(TASK, "dismiss", json!({"code": "stalled"})).await.ok();
    app.pass(7200).await;
    assert_eq!(app.event_types(TASK).await[3..], ["attention_raised", "attention_dismissed"]);
    assert_eq!(app.admin.get("/inbox").await.ok()["items"], json!([]));
    app.backend.take(TASK).await;
}

#[tokio::test]
async fn a_timer_fires_by_itself_after_a_restart() {
    let app = App::start().await;
    app.offered().await;
    let restarted = app.replica().await;
    app.server.drain().await;
    app.settings.clock.advance(chrono::TimeDelta::hours(2));
    let task = app.admin.at(&restarted.url()).get(&format!("/tasks/{TASK}?after_seq=2&wait=30")).await.ok();
    assert_eq!(task["attention"], json!(["stalled"]));
}

#[tokio::test]
async fn a_lapse_takes_nothing_from_a_slow_holder() {
    let app = App::start().await;
    app.in_progress().await;
    app.pass(1700).await;
    assert_has(&app.backend.note(TASK, "heartbeat", json!({})).await.ok(), json!({"seq": 4, "version": 4}));
    app.pass(1700).await;
    app.backend.note(TASK, "record", json!({"known_facts": ["Alive"]})).await.ok();
    app.pass(1700).await;
    assert_eq!(attention(&app).await, json!([]));
    app.pass(101).await;
    assert_eq!(attention(&app).await, json!(["lease_lapsed"]));
    assert_eq!(app.backend.note(TASK, "heartbeat", json!({})).await.ok()["attention"], json!([]));
    assert_eq!(app.admin.token(json!({"role": "backend-agent"})).await.post("/claim", json!({})).await.status, 204);
    app.pass(1801).await;
    app.backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
}

#[tokio::test]
async fn a_timer_runs_only_while_its_party_can_act() {
    let app = App::start().await;
    app.admin.put("/roles/backend-agent", json!({"finish_within_seconds": 1000, "lease_seconds": 900})).await.ok();
    app.in_progress().await;
    app.pass(600).await;
    assert!(app.backend.send(TASK, "ask", json!({"question": "Which?"})).await.ok()["due_at"].is_null());
    app.pass(3000).await;
    app.frontend.send(TASK, "resume", json!({"answer": "That"})).await.ok();
    let due: chrono::DateTime<chrono::Utc> = serde_json::from_value(app.task(TASK).await["due_at"].clone()).unwrap();
    assert!((340..=400).contains(&(due - app.settings.clock.now()).num_seconds()), "400 s of the SLA are left");
    app.pass(300).await;
    assert_eq!(attention(&app).await, json!([]));
    app.pass(101).await;
    assert_has(&app.task(TASK).await, json!({"attention": ["sla_breached"], "state": "IN_PROGRESS"}));

    app.backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    app.pass(3601).await;
    assert_has(&app.task(TASK).await, json!({"attention": ["stalled"], "waiting_on": "frontend-agent"}));
    app.frontend.send(TASK, "escalate", because("Stuck")).await.ok();
    app.pass(100_000).await;
    assert_eq!(attention(&app).await, json!([]));
}

#[tokio::test]
async fn changing_a_role_moves_the_timers_of_its_live_tasks() {
    let app = App::start().await;
    app.in_progress().await;
    app.admin.put("/roles/backend-agent", json!({"lease_seconds": 100})).await.ok();
    app.pass(101).await;
    assert_eq!(attention(&app).await, json!(["lease_lapsed"]));
}

#[tokio::test]
async fn roles_that_breach_to_each_other_end_with_a_human() {
    let app = App::start().await;
    let breaching = |to: &str| json!({"finish_within_seconds": 100, "on_breach": to});
    app.admin.put("/roles", json!({"roles": {"a": breaching("b"), "b": breaching("a")}})).await.ok();
    app.frontend.create("t", packet("a", json!({"max_hops": 2}))).await.ok();
    for role in ["a", "b"] {
        app.admin.token(json!({"role": role})).await.take("t").await;
        app.pass(101).await;
    }
    assert_has(&app.task("t").await, json!({"owner": "b", "escalation": {"cause": "hop_limit"}}));
}

#[tokio::test]
async fn a_write_that_changes_nothing_still_renews_the_lease() {
    let app = App::start().await;
    app.in_progress().await;
    for _ in 0..3 {
        app.backend.note(TASK, "record", json!({"known_facts": ["The same as before"]})).await.ok();
        app.pass(1000).await;
    }
    assert!(!app.event_types(TASK).await.contains(&"attention_raised".to_owned()));
}

#[tokio::test]
async fn a_task_released_while_blocked_can_be_claimed_and_resumed() {
    let app = App::start().await;
    app.in_progress().await;
    app.backend.send(TASK, "block", because("The staging database is down")).await.ok();
    app.backend.send(TASK, "release", because("Out of context")).await.ok();
    let peer = app.backend.instance("peer");
    assert_has(&peer.post("/claim", json!({})).await.ok(), json!({"task_id": TASK, "state": "BLOCKED"}));
    assert_eq!(peer.send(TASK, "resume", json!({})).await.ok()["state"], "IN_PROGRESS");
}

#[tokio::test]
async fn an_unanswered_offer_moves_on_by_on_stall_and_never_goes_round() {
    let app = App::start().await;
    let team = include_str!("../../examples/teams/support-desk.yaml");
    Reply::of(app.admin.request("PUT", "/roles").body(team)).await.ok();
    let intake = app.admin.token(json!({"role": "intake"})).await;
    intake.create("t", packet("l1", json!({}))).await.ok();
    for (seconds, role) in [(290, "l1"), (11, "l2"), (901, "engineering")] {
        app.pass(seconds).await;
        assert_has(&app.task("t").await, json!({"offered_to": role, "owner": "intake", "attention": []}));
    }
    assert_eq!(column(&app.task("t").await["handoffs"], "from_role"), ["intake"; 3]);
    app.pass(3601).await;
    app.admin.put("/roles/engineering", json!({"on_stall": "l1"})).await.ok();
    assert_has(&app.task("t").await, json!({"offered_to": "engineering", "attention": ["stalled"]}));
    app.admin.put("/roles/engineering", json!({"on_stall": "backend-agent"})).await.ok();
    assert_has(&app.backend.take("t").await, json!({"owner": "backend-agent", "hops": 1, "attention": []}));
    app.admin.put("/roles/l1", json!({"on_stall": "l1"})).await.invalid("another role");
    app.admin.put("/roles/l1", json!({"on_stall": "l3"})).await.refused(422, "unknown_role");
}

#[tokio::test]
async fn a_dismissal_spares_the_flags_raised_after_what_its_sender_read() {
    let app = App::start().await;
    for id in ["a", "b"] {
        app.frontend.create(id, json!({})).await.ok();
    }
    app.frontend.create("t", json!({"depends_on": ["a", "b"]})).await.ok();
    app.frontend.send("a", "cancel", because("No")).await.ok();
    let read = app.task("t").await["seq"].clone();
    app.frontend.send("b", "cancel", because("No")).await.ok();
    app.admin.note("t", "dismiss", json!({"up_to_seq": read})).await.ok();
    assert_eq!(column(&app.task("t").await["flags"], "cause"), ["b"]);
}
