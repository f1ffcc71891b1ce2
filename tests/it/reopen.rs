//! Reopening an ended task, and the other things that a person does to one in place of a chat message.

use crate::support::*;

async fn closed() -> App {
    let app = App::start().await;
    app.submitted().await;
    app.frontend.send(TASK, "retest", passing(COMMIT)).await.ok();
    app
}

#[tokio::test]
async fn reopening_makes_the_same_task_again_for_its_last_owner_and_leaves_the_ended_one() {
    let app = closed().await;
    let ended = app.task(TASK).await;
    app.backend.note(TASK, "reopen", because("Back")).await.refused(403, "forbidden");
    app.admin.role("stranger", json!({})).await.note(TASK, "reopen", because("Back")).await.refused(404, "not_found");
    app.frontend.note(TASK, "reopen", json!({})).await.invalid("reason");
    app.frontend
        .note(TASK, "reopen", json!({"reason": "Back", "expected_version": 1}))
        .await
        .refused(409, "version_conflict");
    app.admin.put("/roles/frontend-agent", json!({})).await.ok();

    let reopen = async || app.frontend.keyed("once").note(TASK, "reopen", because("It stalls again")).await;
    let reply = reopen().await;
    assert_eq!((reply.status, &reply.body), (201, &reopen().await.ok()));
    let id = reply.body["task_id"].as_str().unwrap();
    let follow_up = app.task(id).await;
    assert_has(&follow_up, json!({"state": "OFFERED", "offered_to": "backend-agent", "follows": TASK}));
    for same in
        ["goal", "verifier", "priority", "labels", "required_evidence", "max_hops", "authority", "next_required"]
    {
        assert_eq!(follow_up[same], ended[same], "{same}");
    }
    assert_eq!(column(&follow_up["acceptance"], "statement"), column(&ended["acceptance"], "statement"));
    assert_eq!(app.task(TASK).await, merged(ended, json!({"followed_by": [id]})));
    assert!(app.backend.context(id, "").await.contains("It stalls again"));
    app.backend.take(id).await;
    let intent = json!({"task_id": id, "tool": "patch_write", "repository": "backend-orders"});
    assert_eq!(app.backend.post("/authorize", intent).await.ok()["allowed"], true);
    app.frontend.note(id, "reopen", because("Early")).await.refused(409, "illegal_transition");

    app.admin.delete(&format!("/tasks/{TASK}")).await.ok();
    assert_eq!(app.task(id).await["goal"], "[erased]");
    app.admin.note(TASK, "reopen", because("Back")).await.refused(409, "illegal_transition");
    assert_eq!(app.database.faults().await, [""; 0]);
}

#[tokio::test]
async fn an_agent_cannot_renew_its_own_grant_by_reopening() {
    let app = App::start().await;
    app.backend.create("t", json!({})).await.ok();
    app.backend.send("t", "start", json!({})).await.ok();
    app.admin.send("t", "grant", json!({"authority": {"allowed_tools": ["deploy"]}})).await.ok();
    assert!(app.backend.may("t", "deploy").await);
    app.backend.send("t", "cancel", because("Done")).await.ok();
    for (caller, id, may_deploy) in [(&app.backend, "own", false), (&app.admin, "ruled", true)] {
        caller.note("t", "reopen", json!({"reason": "Once more", "new_task_id": id})).await.ok();
        app.backend.take(id).await;
        assert_eq!(app.backend.may(id, "deploy").await, may_deploy);
        assert_eq!(column(&app.task(id).await["acceptance"], "statement"), ["Once more"]);
    }
    app.admin.note("t", "reopen", json!({"reason": "x", "new_task_id": "own"})).await.refused(409, "task_exists");
}

#[tokio::test]
async fn an_ended_task_takes_messages_and_stays_as_it_ended() {
    let app = closed().await;
    let said = app.backend.note(TASK, "messages", json!({"text": "It is live now"})).await.ok();
    assert_has(&said, json!({"state": "CLOSED", "version": 6}));
    assert_eq!(column(&app.frontend.get(&format!("/tasks/{TASK}/messages")).await.ok(), "text"), ["It is live now"]);
    app.admin.delete(&format!("/tasks/{TASK}")).await.ok();
    app.backend.note(TASK, "messages", json!({"text": "More"})).await.refused(409, "illegal_transition");
}

#[tokio::test]
async fn an_amendment_can_add_and_drop_criteria_without_undoing_anothers() {
    let app = App::start().await;
    app.in_progress().await;
    app.backend.note(TASK, "record", json!({"acceptance": ["The holder's"]})).await.ok();
    app.admin
        .send(TASK, "amend", json!({"add_acceptance": ["The human's"], "drop_acceptance": ["c1", "C2"]}))
        .await
        .ok();
    assert_eq!(column(&app.task(TASK).await["acceptance"], "id"), ["C3", "C4", "C5"]);
    app.backend.send(TASK, "amend", json!({"add_acceptance": ["One more"]})).await.ok();
    app.backend.send(TASK, "amend", json!({"drop_acceptance": ["C4"]})).await.refused(403, "forbidden");
    app.frontend.send(TASK, "amend", json!({"drop_acceptance": ["C5"]})).await.refused(403, "forbidden");
    app.admin.send(TASK, "amend", json!({"drop_acceptance": ["F1"]})).await.invalid("not a criterion");
    app.admin.send(TASK, "amend", json!({"drop_acceptance": ["C3", "C4", "C5", "C6"]})).await.invalid("at least one");
    app.admin.send(TASK, "amend", json!({"acceptance": ["x"], "add_acceptance": ["y"]})).await.invalid("or else");
    assert_eq!(app.database.faults().await, [""; 0]);
}

#[tokio::test]
async fn ending_an_escalation_can_leave_a_question_open_and_a_grant_answers_no_agents_question() {
    let app = App::start().await;
    app.in_progress().await;
    app.backend.send(TASK, "ask", json!({"question": "Which tenant?"})).await.ok();
    let note = json!({"answer": "Go on", "keep_question": true});
    for (command, body) in [("resume", note.clone()), ("grant", json!({"authority": {"allowed_tools": ["x"]}}))] {
        app.frontend.send(TASK, "escalate", because("Stuck")).await.ok();
        let resumed = app.admin.send(TASK, command, body).await.ok();
        assert_has(&resumed, json!({"state": "NEEDS_INFO", "waiting_on": "frontend-agent", "escalated": false}));
        assert_eq!(app.task(TASK).await["questions"][0]["answer"], Value::Null);
    }
    app.admin.send(TASK, "resume", note).await.invalid("A question is open");
}

#[tokio::test]
async fn a_task_canceled_on_offer_is_offered_to_the_same_role_again_and_a_second_follow_up_is_warned_of() {
    let app = App::start().await;
    app.offered().await;
    app.frontend.send(TASK, "cancel", because("A slip")).await.ok();
    let first = app.frontend.note(TASK, "reopen", json!({"reason": "After all", "new_task_id": "first"})).await.ok();
    assert_has(&first, json!({"offered_to": "backend-agent", "warnings": null}));
    let second = app.admin.note(TASK, "reopen", because("After all")).await.ok();
    assert!(second["warnings"][0].as_str().unwrap().contains("`first` already"));
}
