//! The record, and what reaches the next holder.

use crate::support::*;

#[tokio::test]
async fn five_hops_carry_every_reason_and_no_retracted_lead_or_message() {
    let app = App::start().await;
    let mut chain = Vec::new();
    for hop in 1..=5 {
        chain.push(app.admin.role(&format!("agent-{hop}"), json!({})).await);
    }
    app.frontend.create("t", packet("agent-1", json!({}))).await.ok();
    for (hop, agent) in (1..5).zip(&chain) {
        agent.take("t").await;
        let lead = agent.note("t", "record", json!({"hypotheses": [format!("false lead {hop}")]})).await.ok()["added"]
            [0]
        .clone();
        agent.note("t", "record", json!({"retract": [{"id": lead, "why": "Misread the log"}]})).await.ok();
        agent.note("t", "messages", json!({"text": format!("small talk {hop}")})).await.ok();
        let reasoned =
            |what: &str| json!([{"statement": format!("{what} {hop}"), "why": format!("why of {what} {hop}")}]);
        let onward = json!({"to_role": format!("agent-{}", hop + 1), "reason": format!("handoff reason {hop}"), "goal": format!("hop goal {hop}"),
            "decisions": reasoned("decision"), "rejected_paths": reasoned("dead end"), "acceptance": [format!("criterion {hop}")]});
        agent.send("t", "offer", onward).await.ok();
    }
    assert_has(&chain[4].take("t").await, json!({"hops": 5, "goal": "Fix it"}));
    for told in [
        chain[4].context("t", "").await,
        chain[4].get("/tasks/t").await.text,
        chain[4].get("/tasks/t/handoffs/handoff-5").await.text,
    ] {
        for hop in 1..5 {
            for what in ["decision", "why of decision", "dead end", "why of dead end", "handoff reason", "criterion"] {
                assert!(told.contains(&format!("{what} {hop}")), "{what} {hop} is missing from {told}");
            }
        }
        assert!(
            told.contains("It works")
                && told.contains("hop goal 4")
                && !told.contains("false lead")
                && !told.contains("small talk")
        );
    }
}

#[tokio::test]
async fn a_holder_passes_work_on_only_with_a_reason_and_something_new() {
    let app = App::start().await;
    app.admin.role("database-agent", json!({})).await;
    app.in_progress().await;
    let stale = json!({"to_role": "database-agent", "known_facts": [{"request_id": "req-5107"}]});
    assert_eq!(
        app.backend.send(TASK, "offer", stale).await.refused(422, "incomplete_packet")["missing"],
        json!(["reason", "known_facts"])
    );
    app.backend.note(TASK, "record", json!({"known_facts": ["The lock is on orders_pkey"]})).await.ok();
    app.backend.send(TASK, "offer", json!({"to_role": "database-agent", "reason": "It is a lock"})).await.ok();
    assert_has(
        &app.task(TASK).await["decisions"][1],
        json!({"statement": "Hand off to database-agent", "why": "It is a lock"}),
    );
}

#[tokio::test]
async fn hypotheses_are_confirmed_or_refuted_and_stay_settled() {
    let app = App::start().await;
    app.in_progress().await;
    let boast = json!({"hypotheses": [{"statement": "DNS", "status": "confirmed"}]});
    app.backend.note(TASK, "record", boast).await.ok();
    assert_has(&app.task(TASK).await["hypotheses"][1], json!({"status": "unverified", "claimed_status": "confirmed"}));
    app.backend.note(TASK, "record", json!({"confirm": [{"id": "H1"}]})).await.invalid("evidence");
    app.backend
        .note(TASK, "record", json!({"confirm": [{"id": "F1", "evidence": "x"}]}))
        .await
        .invalid("takes hypotheses");
    let settling = json!({"confirm": [{"id": "H1", "evidence": "trace://9"}], "refute": [{"id": "H2", "why": "It resolves in 2 ms"}]});
    assert_has(&app.backend.note(TASK, "record", settling).await.ok(), json!({"added": ["F5", "R2"], "version": 4}));
    assert_eq!(app.frontend.note(TASK, "record", json!({"hypotheses": ["DNS"]})).await.ok()["added"], json!([]));
    let task = app.task(TASK).await;
    assert_eq!(task["hypotheses"], json!([]));
    assert_has(
        &task["known_facts"][4],
        json!({"statement": "The export query may be waiting for a row lock", "evidence": "trace://9", "was": "H1"}),
    );
    assert_has(&task["rejected_paths"][1], json!({"statement": "DNS", "why": "It resolves in 2 ms"}));
}

#[tokio::test]
async fn bystanders_add_observations_and_retract_only_their_own() {
    let app = App::start().await;
    app.in_progress().await;
    app.backend.note(TASK, "record", json!({"known_facts": ["The backend's"]})).await.ok();
    let retract = |id: &str| json!({"retract": [{"id": id, "why": "Wrong"}]});
    for body in [
        json!({"decisions": [{"statement": "x", "why": "y"}]}),
        json!({"acceptance": ["x"]}),
        json!({"refute": [{"id": "H1", "why": "y"}]}),
        retract("F5"),
    ] {
        app.frontend.note(TASK, "record", body.clone()).await.refused(403, "forbidden");
        app.backend.instance("peer").note(TASK, "record", body).await.refused(403, "not_holder");
    }
    app.frontend.note(TASK, "record", retract("F1")).await.ok();
    app.frontend.note(TASK, "record", retract("F1")).await.invalid("not a live entry");
    assert_eq!(
        app.frontend.note(TASK, "record", json!({"known_facts": [{"request_id": "req-5107"}]})).await.ok()["added"],
        json!(["F6"])
    );
    app.admin.note(TASK, "record", retract("F5")).await.ok();
}

#[tokio::test]
async fn a_handoff_shows_the_packet_as_it_was_offered() {
    let app = App::start().await;
    app.offered().await;
    let path = format!("/tasks/{TASK}/handoffs/handoff-export-stall-23");
    let offered = app.backend.get(&path).await.ok();
    assert_has(
        &offered,
        json!({"from_role": "frontend-agent", "to_role": "backend-agent", "authority": {"denied_actions": ["production_write"]}}),
    );
    app.backend.take(TASK).await;
    app.backend
        .note(TASK, "record", json!({"known_facts": ["Later"], "retract": [{"id": "D1", "why": "No"}]}))
        .await
        .ok();
    app.admin.send(TASK, "amend", json!({"goal": "Another", "authority": {}})).await.ok();
    assert_eq!(app.backend.get(&path).await.ok(), offered);
    app.backend.get(&format!("/tasks/{TASK}/handoffs/handoff-2")).await.refused(404, "not_found");
}

#[tokio::test]
async fn children_and_follow_ups_start_with_the_live_record_less_the_criteria() {
    let app = App::start().await;
    app.in_progress().await;
    app.backend.note(TASK, "record", json!({"retract": [{"id": "F1", "why": "Wrong request"}]})).await.ok();
    app.backend.create("again", json!({"follows": TASK})).await.refused(409, "illegal_transition");
    app.backend.create("child", json!({"parent": TASK, "rejected_paths": [{"statement": "Browser cache", "why": "It stalls with the cache off and from curl"}]})).await.ok();
    app.frontend.send(TASK, "cancel", because("Gone")).await.ok();
    app.backend.create("again", json!({"follows": TASK})).await.ok();
    for id in ["child", "again"] {
        let task = app.task(id).await;
        assert_eq!(
            ["known_facts", "rejected_paths", "acceptance"].map(|list| task[list].as_array().unwrap().len()),
            [3, 1, 0]
        );
        assert_has(&task["decisions"][0], json!({"id": "D1", "author": "frontend-agent", "inherited_from": TASK}));
    }
}

#[tokio::test]
async fn lists_page_through_old_matches_and_through_an_owners_live_and_ended_tasks() {
    let app = App::start().await;
    for number in 0..100 {
        let id = format!("t{number}");
        let goal = if number < 3 { "A rare zebra" } else { "A common horse" };
        app.frontend.create(&id, json!({"goal": goal})).await.ok();
    }
    app.frontend.send("t1", "cancel", because("Not needed")).await.ok();
    let ids =
        async |query: &str| column(&json!({"items": app.frontend.all(&format!("/tasks?{query}")).await}), "task_id");
    eventually(async || ids("q=horse&limit=50").await.len() == 97).await;
    assert_eq!(ids("q=zebra&limit=1").await, ["t2", "t1", "t0"]);
    assert_eq!(ids("q=zebra&owner=frontend-agent&limit=1").await, ["t2", "t1", "t0"]);
    assert_eq!(ids("owner=frontend-agent&limit=7").await[96..], ["t3", "t2", "t1", "t0"]);
}

#[tokio::test]
async fn repeats_are_told_at_every_length_of_the_record() {
    let app = App::start().await;
    app.frontend.create("long", json!({})).await.ok();
    let record = async |facts: std::ops::Range<u32>| {
        let facts: Vec<_> = facts.map(|number| format!("Fact {number}")).collect();
        let added = app.frontend.note("long", "record", json!({"known_facts": facts})).await.ok()["added"].clone();
        added.as_array().unwrap().len() as u32
    };
    // Digests are stored in blocks of 64.
    for (had, has) in [(0, 63), (63, 64), (64, 65), (65, 127), (127, 200), (200, 201)] {
        assert_eq!(record(0..has).await, has - had);
    }
    app.frontend.note("long", "record", json!({"retract": [{"id": "F1", "why": "Mistaken"}]})).await.ok();
    assert_eq!(record(0..201).await, 1);
    let mut db = app.database.connect().await;
    taskledger::store::audit::run(&mut db, |fault| panic!("{fault}")).await.unwrap();
}
