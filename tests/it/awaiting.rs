//! A result that the ledger holds until CI has finished.

use crate::evidence::{GREEN, RED, upload, with_ci};
use crate::support::*;

fn awaiting(commit: &str) -> Value {
    json!({"artifacts": [{"type": "commit", "ref": commit}], "await_ci": true})
}

#[tokio::test]
async fn a_held_result_goes_back_to_its_holder_or_on_to_the_verifier() {
    let (app, ci) = with_ci().await;
    app.in_progress().await;
    let impatient = merged(awaiting(COMMIT), json!({"await_ci": false}));
    let refused = app.backend.send(TASK, "submit-result", impatient).await.refused(422, "missing_evidence");
    assert!(refused["detail"].as_str().unwrap().contains("`await_ci: true`"), "{refused}");
    let held = app.backend.send(TASK, "submit-result", awaiting(COMMIT)).await.ok();
    assert_has(&held, json!({"state": "AWAITING_CI", "waiting_on": "@ci"}));
    app.frontend.send(TASK, "retest", passing(COMMIT)).await.refused(409, "illegal_transition");
    app.pass(3000).await;
    assert_eq!(app.task(TASK).await["attention"], json!([]), "no lease runs");
    for agent in [&app.backend, &app.frontend] {
        assert_eq!(agent.get("/inbox").await.ok()["items"], json!([]));
    }

    upload(&ci, "4d7e9b1&name=unit", RED).await;
    assert_has(
        &app.task(TASK).await,
        json!({"state": "IN_PROGRESS", "bounces": 0, "holder": {"token_id": held["holder"]["token_id"]}}),
    );
    assert_eq!(column(&app.backend.get("/inbox").await.ok(), "task_id"), [TASK]);
    let pack = app.backend.context(TASK, "").await;
    assert!(pack.contains("CI fails your last result") && pack.contains("took 9 s"), "{pack}");
    app.backend.send(TASK, "submit-result", awaiting(COMMIT)).await.refused(409, "failing_evidence");

    // While a re-run is under way the failure stands, and is worth waiting on.
    upload(&ci, "4d7e9b1&name=unit&running=true&key=again", "").await;
    upload(&ci, "4d7e9b1&name=e2e&running=true&key=slow", "").await;
    app.backend.send(TASK, "submit-result", result(COMMIT)).await.refused(409, "failing_evidence");
    app.backend.send(TASK, "submit-result", awaiting(COMMIT)).await.ok();
    upload(&ci, "4d7e9b1&name=unit&key=again", GREEN).await;
    assert_has(&app.task(TASK).await, json!({"state": "AWAITING_CI", "result": {"evidence": "incomplete"}}));
    upload(&ci, "4d7e9b1&name=e2e&key=slow", GREEN).await;
    assert_eq!(upload(&ci, "4d7e9b1&name=e2e&running=true&key=slow", "").await["verdict"], "pass", "a late heartbeat");
    assert_has(&app.task(TASK).await, json!({"state": "READY_FOR_RETEST", "result": {"evidence": "verified"}}));
    app.frontend.send(TASK, "retest", passing(COMMIT)).await.ok();
    let ending = ["result_held", "ci_failed", "result_held", "result_submitted", "retest_passed"];
    assert!(app.event_types(TASK).await.ends_with(&ending.map(String::from)));
    assert_eq!(app.database.faults().await, [""; 0]);
}

#[tokio::test]
async fn only_what_ci_can_supply_is_waited_for() {
    let app = App::start().await;
    app.frontend
        .create("t", packet("backend-agent", json!({"required_evidence": ["test_report", "screenshot"]})))
        .await
        .ok();
    app.backend.take("t").await;
    app.backend.send("t", "submit-result", awaiting(COMMIT)).await.refused(422, "missing_evidence");

    app.in_progress().await;
    let claimed = app.backend.send(TASK, "submit-result", merged(result(COMMIT), json!({"await_ci": true}))).await.ok();
    assert_eq!(claimed["state"], "READY_FOR_RETEST", "a team with no CI is not kept waiting");
}

#[tokio::test]
async fn a_human_is_told_when_ci_never_reports_or_a_job_is_lost() {
    let (app, ci) = with_ci().await;
    app.in_progress().await;
    app.backend.send(TASK, "submit-result", awaiting(COMMIT)).await.ok();
    upload(&ci, "4d7e9b1&name=unit&running=true&key=k", "").await;
    app.pass(170).await;
    upload(&ci, "4d7e9b1&name=unit&running=true&key=k", "").await;
    app.pass(170).await;
    let verdicts = async || column(&ci.get("/reports?commit=4d7e9b1").await.ok(), "verdict");
    assert_eq!(verdicts().await, ["running"]);
    app.pass(20).await;
    assert_eq!(verdicts().await, ["lost"]);
    assert_has(
        &app.admin.get("/inbox").await.ok()["items"][0],
        json!({"state": "AWAITING_CI", "attention": ["ci_silent"]}),
    );

    app.admin.note(TASK, "dismiss", json!({})).await.ok();
    app.pass(3600).await;
    let flags = app.task(TASK).await["flags"].clone();
    assert!(flags[0]["detail"].as_str().unwrap().contains("a re-run of unit"), "{flags}");
    app.admin.send(TASK, "amend", json!({"required_evidence": ["commit"]})).await.ok();
    assert_has(&app.task(TASK).await, json!({"state": "READY_FOR_RETEST", "attention": []}));
}

#[tokio::test]
async fn an_agent_and_ci_cannot_go_round_for_ever() {
    let (app, ci) = with_ci().await;
    app.frontend.create("t", packet("backend-agent", json!({"max_bounces": 1}))).await.ok();
    app.backend.take("t").await;
    for (commit, escalated) in [("aaaaaaa", false), ("bbbbbbb", true)] {
        app.backend.send("t", "submit-result", awaiting(commit)).await.ok();
        upload(&ci, &format!("{commit}&name=unit"), RED).await;
        assert_eq!(app.task("t").await["escalated"], escalated);
    }
}
