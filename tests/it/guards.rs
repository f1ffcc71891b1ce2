//! Limits on loops, and escalation to a human.

use crate::support::receiver::Receiver;
use crate::support::*;

#[tokio::test]
async fn an_offer_outside_the_allowed_list_raises_attention() {
    let app = App::start().await;
    let narrow = app.admin.role("narrow", json!({"can_handoff_to": []})).await;
    app.frontend.create("t", packet("narrow", json!({}))).await.ok();
    narrow.take("t").await;
    for _ in 0..2 {
        let problem = narrow.send("t", "offer", onward("backend-agent")).await.refused(403, "handoff_not_allowed");
        assert_has(
            &problem,
            json!({"changed": false, "valid_roles": ["admin", "frontend-agent", "narrow"], "task": {"version": 4, "seq": 5}}),
        );
    }
    assert_eq!(app.admin.get("/inbox").await.ok()["items"][0]["attention"], json!(["handoff_not_allowed"]));
    assert_eq!(app.task("t").await["known_facts"], json!([]));
    assert_eq!(narrow.send("t", "offer", onward("frontend-agent")).await.ok()["attention"], json!([]));
}

#[tokio::test]
async fn the_hop_limit_escalates_until_a_human_restarts_the_counts() {
    let app = App::start().await;
    let director = app.admin.role("director", json!({"kind": "human"})).await;
    let [a, b] = [app.admin.role("a", json!({"escalate_to": "director"})).await, app.admin.role("b", json!({})).await];
    app.frontend.create("t", packet("a", json!({"max_hops": 1}))).await.ok();
    a.take("t").await;
    let problem = a.send("t", "offer", onward("b")).await.refused(409, "hop_limit");
    assert_has(
        &problem,
        json!({"changed": true, "task": {"state": "BLOCKED", "escalated": true, "waiting_on": "director", "next": []}}),
    );
    assert_eq!(column(&director.get("/inbox").await.ok(), "task_id"), ["t"]);
    for (agent, command, body) in
        [(&a, "resume", json!({})), (&a, "release", because("x")), (&app.frontend, "cancel", because("x"))]
    {
        agent.send("t", command, body).await.refused(409, "escalated");
    }
    assert_has(
        &director.send("t", "resume", json!({})).await.ok(),
        json!({"state": "IN_PROGRESS", "hops": 0, "escalated": false}),
    );
    a.send("t", "offer", onward("b")).await.ok();
    b.take("t").await;
    // At the limit again, the ways back to the creator and up to a human stay open, and are free.
    b.send("t", "offer", onward("admin")).await.ok();
    b.send("t", "offer", onward("frontend-agent")).await.ok();
    assert_eq!(app.frontend.take("t").await["hops"], 1);
}

#[tokio::test]
async fn passing_back_to_an_earlier_owner_escalates() {
    let app = App::start().await;
    let database = app.admin.role("database-agent", json!({})).await;
    app.in_progress().await;
    app.backend.send(TASK, "offer", onward("database-agent")).await.ok();
    database.take(TASK).await;
    database.send(TASK, "offer", onward("backend-agent")).await.refused(409, "oscillation");
    let reassigned =
        app.admin.send(TASK, "reassign", json!({"to_role": "backend-agent", "reason": "It is the query"})).await.ok();
    assert_has(
        &reassigned,
        json!({"state": "OFFERED", "owner": "admin", "holder": null, "escalated": false, "hops": 0}),
    );
    assert_has(
        &app.backend.send(TASK, "decline", because("Busy")).await.ok(),
        json!({"state": "OPEN", "waiting_on": "admin"}),
    );
}

#[tokio::test]
async fn too_many_bounces_escalate_after_the_command_succeeds() {
    let app = App::start().await;
    app.frontend.create("t", packet("backend-agent", json!({"max_bounces": 2}))).await.ok();
    app.backend.send("t", "decline", because("No")).await.ok();
    app.frontend.send("t", "offer", json!({"to_role": "backend-agent"})).await.ok();
    app.backend.take("t").await;
    assert_eq!(app.backend.send("t", "release", because("Tired")).await.ok()["escalated"], false);
    let third = app.backend.instance("next").send("t", "takeover", json!({})).await.ok();
    assert_has(&third, json!({"escalated": true, "state": "BLOCKED", "holder": {"instance": "next"}}));
    assert_has(&app.task("t").await, json!({"escalation": {"cause": "bounce_limit"}, "bounces": 3}));
}

#[tokio::test]
async fn usage_past_the_budget_is_recorded_and_escalates() {
    let app = App::start().await;
    app.frontend.create("t", json!({"budget": {"tokens": 1000, "cost": 0.3}})).await.ok();
    app.frontend.note("t", "usage", json!({"tokens": 1000, "cost": 0.1})).await.ok();
    assert_has(
        &app.frontend.note("t", "usage", json!({"cost": 0.2})).await.ok(),
        json!({"escalated": false, "version": 1}),
    );
    assert_eq!(app.frontend.note("t", "usage", json!({"tokens": 1})).await.ok()["escalated"], true);
    app.admin.send("t", "resume", json!({})).await.ok();
    assert_eq!(app.frontend.note("t", "usage", json!({"tokens": 5})).await.ok()["escalated"], false);
    assert_eq!(app.task("t").await["usage"], json!({"tokens": 1006, "cost": 0.3}));
    app.frontend.note("t", "usage", json!({"tokens": -1})).await.invalid("`tokens`");
}

#[tokio::test]
async fn a_gate_sees_the_signed_packet_and_fails_closed() {
    let app = App::start().await;
    let mut gate = Receiver::start().await;
    let gated = app.admin.role("gated", json!({"handoff_gate": gate.url})).await.keyed("offer-1");
    let secret = app.admin.get("/roles/gated").await.ok()["gate_secret"].clone();
    Agent::new(&gated.url, &gated.token).create("t", json!({"authority": {"allowed_tools": ["push"]}})).await.ok();
    let offer = json!({"to_role": "backend-agent", "acceptance": ["x"], "next_required": "y"});
    let mut offer_while_gate_says = async |status, answer: &'static str| {
        let answering = async {
            let call = gate.next().await;
            assert!(call.verifies_with(&secret));
            assert_has(
                &call.body,
                json!({"task_id": "t", "from_role": "gated", "to_role": "backend-agent", "goal": "Fix it", "acceptance": ["x"]}),
            );
            assert_eq!(call.body["authority"]["allowed_tools"], json!(["push"]));
            // No lock is held while the gate thinks.
            app.admin.note("t", "messages", json!({"text": "Meanwhile"})).await.ok();
            call.answer(status, answer);
        };
        tokio::join!(gated.note("t", "offer", offer.clone()), answering).0
    };
    for (status, answer, words) in [
        (200, r#"{"allow": false, "reason": "Finish it yourself"}"#, "Finish it yourself"),
        (500, r#"{"allow": true}"#, "500"),
        (200, "yes", "its answer"),
    ] {
        let problem = offer_while_gate_says(status, answer).await.refused(403, "gate_refused");
        assert!(problem["detail"].as_str().unwrap().contains(words) && problem["task"]["state"] == "OPEN", "{problem}");
    }
    let allowed = offer_while_gate_says(200, r#"{"allow": true}"#).await.ok();
    assert_eq!(gated.note("t", "offer", offer.clone()).await.ok(), allowed, "a repeat does not ask the gate again");
    assert_eq!(app.event_types("t").await.iter().filter(|kind| *kind == "gate_refused").count(), 3);
}
