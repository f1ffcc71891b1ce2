//! Kinds of fault that users of similar tools have reported.

use crate::support::*;
use futures_util::future::join_all;

fn statuses(replies: &[Reply]) -> Vec<u16> {
    let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort();
    statuses
}

/// Half share a token, and half go through another replica.
async fn eight_agents(app: &App, replica_url: &str) -> Vec<Agent> {
    let mut agents = Vec::new();
    for number in 0..8 {
        let agent =
            if number < 4 { app.backend.clone() } else { app.admin.token(json!({"role": "backend-agent"})).await };
        agents.push(if number % 2 == 0 { agent } else { agent.at(replica_url) });
    }
    agents
}

#[tokio::test]
async fn of_eight_accepts_or_claims_at_once_one_wins() {
    let app = App::start().await;
    let replica = app.replica().await;
    let agents = eight_agents(&app, &replica.url()).await;
    app.offered().await;
    let accepts = join_all(agents.iter().map(|agent| agent.note(TASK, "accept", json!({"expected_version": 2})))).await;
    assert_eq!(statuses(&accepts), [200, 409, 409, 409, 409, 409, 409, 409]);
    app.frontend.create("second", packet("backend-agent", json!({}))).await.ok();
    let claims = join_all(agents.iter().map(|agent| agent.post("/claim", json!({})))).await;
    assert_eq!(statuses(&claims), [200, 204, 204, 204, 204, 204, 204, 204]);
    for task in [TASK, "second"] {
        assert_eq!(app.event_types(task).await, ["created", "offered", "accepted"]);
    }
}

#[tokio::test]
async fn eight_claims_of_eight_offers_all_win() {
    let app = App::start().await;
    let replica = app.replica().await;
    let agents = eight_agents(&app, &replica.url()).await;
    join_all((0..8).map(|_| app.frontend.post("/tasks", packet("backend-agent", json!({}))))).await;
    let claims = join_all(agents.iter().map(|agent| agent.post("/claim", json!({})))).await;
    let won: std::collections::HashSet<_> =
        claims.into_iter().map(|claim| claim.ok()["task_id"].as_str().unwrap().to_owned()).collect();
    assert_eq!(won.len(), 8);
}

#[tokio::test]
async fn no_update_is_lost() {
    let app = App::start().await;
    app.offered().await;
    let amend = app.frontend.note(TASK, "amend", json!({"expected_version": 2, "priority": 0}));
    assert_eq!(
        statuses(&join_all([amend, app.backend.note(TASK, "accept", json!({"expected_version": 2}))]).await),
        [200, 409]
    );
    let messages =
        (0..16).map(|number| app.backend.note(TASK, "messages", json!({"text": format!("Message {number}")})));
    let entries = (0..16)
        .map(|number| app.frontend.note(TASK, "record", json!({"open_questions": [format!("Why {}?", number / 2)]})));
    assert_eq!(statuses(&join_all(messages.chain(entries)).await), [200; 32]);
    assert_eq!(app.backend.all(&format!("/tasks/{TASK}/messages?limit=5")).await.len(), 16);
    let task = app.task(TASK).await;
    assert_eq!((task["open_questions"].as_array().unwrap().len(), &task["version"]), (1 + 8, &json!(3)));
}

#[tokio::test]
async fn a_replaced_holder_keeps_nothing_and_writes_nothing() {
    let app = App::start().await;
    let first = &app.backend;
    let second = app.admin.token(json!({"role": "backend-agent"})).await;
    for (task, releases) in [("released", true), ("lapsed", false)] {
        app.frontend
            .create(task, packet("backend-agent", json!({"authority": {"allowed_tools": ["shell"]}})))
            .await
            .ok();
        first.take(task).await;
        first.note(task, "locks", json!({"resources": ["schema"]})).await.ok();
        second.send(task, "takeover", json!({})).await.refused(403, "not_holder");
        match releases {
            true => drop(first.send(task, "release", because("Out of context")).await.ok()),
            false => app.pass(1801).await,
        }
        assert_has(
            &second.send(task, "takeover", json!({})).await.ok(),
            json!({"state": "IN_PROGRESS", "attention": []}),
        );

        assert_eq!(app.task(task).await["locks"], json!([]));
        let intent = json!({"task_id": task, "tool": "shell"});
        assert_has(
            &first.post("/authorize", intent.clone()).await.ok(),
            json!({"allowed": false, "denied_by": "holder"}),
        );
        assert_eq!(second.post("/authorize", intent).await.ok()["allowed"], true);
        for (command, body) in [
            ("submit-result", result(COMMIT)),
            ("offer", onward("admin")),
            ("block", because("x")),
            ("escalate", because("x")),
            ("takeover", json!({})),
        ] {
            first.send(task, command, body).await.refused(403, "not_holder");
        }
        for (what, body) in [
            ("heartbeat", json!({})),
            ("record", json!({"known_facts": ["x"]})),
            ("locks", json!({"resources": ["x"]})),
        ] {
            first.note(task, what, body).await.refused(403, "not_holder");
        }
    }
}

#[tokio::test]
async fn a_restarted_instance_takes_over_at_once_and_the_old_one_cannot_come_back() {
    let app = App::start().await;
    let [old, new] = ["old", "new"].map(|name| app.backend.instance(name));
    app.offered().await;
    old.take(TASK).await;
    new.send(TASK, "submit-result", result(COMMIT)).await.refused(403, "not_holder");
    assert_eq!(new.send(TASK, "takeover", json!({})).await.ok()["holder"]["instance"], "new");
    old.send(TASK, "takeover", json!({})).await.refused(403, "not_holder");
}

#[tokio::test]
async fn a_worker_cannot_approve_itself() {
    let app = App::start().await;
    app.submitted().await;
    app.backend.send(TASK, "amend", json!({"verifier": "backend-agent"})).await.refused(403, "forbidden");
    app.backend.send(TASK, "retest", passing(COMMIT)).await.refused(403, "self_review");

    // Working alone, the worker is also the creator and the verifier.
    app.backend.create("solo", json!({"acceptance": ["Fast", "Right"]})).await.ok();
    app.backend.send("solo", "start", json!({})).await.ok();
    let peer = app.admin.token(json!({"role": "backend-agent"})).await;
    for weakening in [json!({"acceptance": ["Fast"]}), json!({"required_evidence": []}), json!({"goal": "Less"})] {
        app.backend.send("solo", "amend", weakening.clone()).await.refused(403, "forbidden");
        peer.send("solo", "amend", weakening).await.refused(403, "not_holder");
    }
    app.backend.note("solo", "record", json!({"retract": [{"id": "C2", "why": "Hard"}]})).await.invalid("criterion");
    app.backend.send("solo", "amend", json!({"acceptance": ["Fast", "Right", "Small"]})).await.ok();
    assert_eq!(app.backend.send("solo", "submit-result", result(COMMIT)).await.ok()["waiting_on"], "admin");
    peer.send("solo", "retest", passing(COMMIT)).await.refused(403, "self_review");
    assert_eq!(app.admin.send("solo", "retest", passing(COMMIT)).await.ok()["state"], "CLOSED");
}

#[tokio::test]
async fn self_review_is_by_token_among_humans_and_marked_where_allowed() {
    let app = App::start().await;
    let human = app.admin.role("lead", json!({"kind": "human"})).await;
    let trusted = app.admin.role("solo", json!({"may_review_own": true})).await;
    let pass = json!({"passed": true, "tested": COMMIT});
    for (task, worker) in [("by-human", &human), ("by-trusted", &trusted)] {
        worker.create(task, json!({})).await.ok();
        worker.send(task, "start", json!({})).await.ok();
        worker.send(task, "submit-result", result(COMMIT)).await.ok();
    }
    human.send("by-human", "retest", pass.clone()).await.refused(403, "self_review");
    app.admin.token(json!({"role": "lead"})).await.send("by-human", "retest", pass.clone()).await.ok();
    trusted.send("by-trusted", "retest", pass).await.ok();
    assert_eq!([&app.task("by-human").await["unreviewed"], &app.task("by-trusted").await["unreviewed"]], [false, true]);
}

#[tokio::test]
async fn a_misspelled_field_is_named_with_the_right_one() {
    let app = App::start().await;
    app.in_progress().await;
    app.backend.send(TASK, "offer", json!({"toRole": "admin"})).await.invalid("Did you mean `to_role`?");
    app.backend
        .note(TASK, "submit-result", json!({"expectedVersion": 4}))
        .await
        .invalid("Did you mean `expected_version`?");
    let nested = json!({"decisions": [{"statement": "x", "why": "y", "evidnce": "z"}]});
    app.backend
        .note(TASK, "record", nested)
        .await
        .invalid("`decisions[0].evidnce` is unknown in `decisions[0]`. Did you mean `evidence`?");
    app.backend.get("/tasks?stat=OPEN").await.invalid("Did you mean `state`?");
    assert_eq!(app.task(TASK).await["seq"], 4);
}

#[tokio::test]
async fn a_retry_makes_no_copy() {
    let app = App::start().await;
    let keyed = app.frontend.keyed("create-1");
    let replica = app.replica().await;
    let senders = [keyed.clone(), keyed.at(&replica.url()), keyed.clone(), app.frontend.keyed("\"create-1\"")];
    let creates = join_all(senders.iter().map(|agent| agent.post("/tasks", packet("backend-agent", json!({}))))).await;
    assert!(creates.iter().all(|reply| reply.status == 201 && reply.text == creates[0].text), "{creates:?}");
    assert_eq!(app.database.number("select count(*) from task").await, 1);

    let task = creates[0].body["task_id"].as_str().unwrap();
    let accepting = app.backend.keyed("accept-1");
    let first = accepting.note(task, "accept", json!({"expected_version": 2, "actor": "backend-agent"})).await.ok();
    app.backend.send(task, "start", json!({})).await.ok();
    assert_eq!(
        accepting.note(task, "accept", json!({"actor": "backend-agent", "expected_version": 2})).await.ok(),
        first
    );
    accepting.note(task, "accept", json!({"expected_version": 3})).await.refused(422, "idempotency_mismatch");
    // Keys belong to one token and instance, and last a day.
    accepting.instance("other").note(task, "messages", json!({"text": "Hello"})).await.ok();
    app.pass(24 * 3600 + 1).await;
    taskledger::background::prune(&app.server.ledger).await.unwrap();
    accepting.note(task, "messages", json!({"text": "Hello"})).await.ok();
}

#[tokio::test]
async fn a_repeated_claim_or_token_request_gets_its_first_answer() {
    let app = App::start().await;
    app.offered().await;
    let claiming = app.backend.keyed("claim-1");
    let first = claiming.post("/claim", json!({})).await.ok();
    assert_eq!(claiming.post("/claim", json!({})).await.ok(), first);
    app.frontend.create("next", packet("backend-agent", json!({}))).await.ok();
    assert_eq!(claiming.post("/claim", json!({})).await.ok(), first);

    let issuing = app.admin.keyed("token-1");
    let one = issuing.token(json!({"role": "backend-agent"})).await;
    let again = issuing.token(json!({"role": "backend-agent"})).await;
    assert_eq!((&one.token, &one.token_id), (&again.token, &again.token_id));
    again.get("/me").await.ok();
    assert_eq!(app.database.number("select count(*) from (select doc from reply union all select doc from token) d where doc like '%\"tl\\_%'").await, 0);
}

#[tokio::test]
async fn nul_is_refused_by_place() {
    let app = App::start().await;
    app.offered().await;
    app.backend.send(TASK, "decline", because("a\0b")).await.invalid("`reason` must be free of NUL");
    app.backend
        .note(TASK, "record", json!({"known_facts": ["x", {"log": "a\0"}]}))
        .await
        .invalid("`known_facts[1].log` must be free of NUL");
    app.frontend.create("t", json!({"labels": {"a\0": "b"}})).await.invalid("`labels.a");
    app.frontend.get("/tasks?q=a%00").await.invalid("`q` must be free of NUL");
    app.frontend.get("/tasks/a%00").await.invalid("`task_id` must be free of NUL");
}

#[tokio::test]
async fn an_offer_to_a_misspelled_role_lists_the_real_ones() {
    let app = App::start().await;
    let problem = app.frontend.create("t", packet("backend-agnet", json!({}))).await.refused(422, "unknown_role");
    assert_eq!(problem["valid_roles"], json!(["admin", "backend-agent", "frontend-agent"]));
    assert!(problem["detail"].as_str().unwrap().contains("Did you mean `backend-agent`?"));
}

#[tokio::test]
async fn a_refusal_says_what_changed_where_things_stand_and_what_to_call() {
    let app = App::start().await;
    app.offered().await;
    let problem =
        app.backend.note(TASK, "accept", json!({"expected_version": 1})).await.refused(409, "version_conflict");
    assert_has(
        &problem,
        json!({"changed": false, "task": {"state": "OFFERED", "version": 2, "next": ["accept", "decline", "ask", "block", "escalate"]}}),
    );
    assert!(problem["detail"].as_str().unwrap().contains("`expected_version: 2`"));
}

#[tokio::test]
async fn every_list_pages_through_each_item_once() {
    let app = App::start().await;
    let created = join_all(
        (0..23).map(|number| app.frontend.post("/tasks", packet("backend-agent", json!({"priority": number % 5})))),
    )
    .await;
    let mut all: Vec<_> = created.iter().map(|reply| reply.body["task_id"].as_str().unwrap().to_owned()).collect();
    all.sort();
    for list in ["/tasks", "/inbox"] {
        assert!(app.backend.get(&format!("{list}?limit=22")).await.ok()["next_cursor"].is_string());
        let mut paged = column(&app.backend.all(&format!("{list}?limit=5")).await.into(), "task_id");
        paged.sort();
        assert_eq!(paged, all, "{list}");
    }
    assert!(app.backend.get("/tasks?limit=23").await.ok()["next_cursor"].is_null());
    assert_eq!(
        column(&app.admin.all("/roles?limit=1").await.into(), "name"),
        ["admin", "backend-agent", "frontend-agent"]
    );
}
