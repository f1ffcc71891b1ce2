//! Two teams in one ledger.

use crate::support::process::Shell;
use crate::support::receiver::Receiver;
use crate::support::*;

const GREEN: &str = "1..1\nok 1\n";

/// The project `b`: its agent, its human and its CI.
async fn second_team(app: &App) -> [Agent; 3] {
    [
        app.admin.role("b-dev", json!({"project": "b"})).await,
        app.admin.role("b-lead", json!({"project": "b", "kind": "human"})).await,
        app.admin.role("b-ci", json!({"project": "b", "kind": "ci"})).await,
    ]
}

#[tokio::test]
async fn a_project_sees_only_the_tasks_that_it_takes_part_in() {
    let app = App::start().await;
    let [dev, lead, _] = second_team(&app).await;
    let own_lead = app.admin.role("lead", json!({"kind": "human"})).await;
    let receiver = Receiver::start().await;
    app.admin.post("/subscriptions", json!({"url": receiver.url, "role": "b-lead"})).await.ok();
    app.offered().await;
    dev.create("theirs", json!({"goal": "Fix the export"})).await.ok();
    app.admin.create("ruled", json!({"goal": "Another export"})).await.ok();
    own_lead.get("/tasks/ruled").await.ok();
    app.admin.send("ruled", "offer", packet("b-dev", json!({}))).await.ok();
    app.server.ledger.signals.index_is_current(std::time::Duration::from_secs(30)).await;
    for (agent, expected) in
        [(&lead, &["ruled", "theirs"][..]), (&own_lead, &[TASK]), (&app.admin, &[TASK, "ruled", "theirs"])]
    {
        for list in ["/tasks", "/tasks?q=export", "/events"] {
            let mut ids = column(&agent.get(list).await.ok(), "task_id");
            ids.sort();
            ids.dedup();
            assert_eq!(ids, expected, "{list}");
        }
        assert_eq!(agent.get("/stats").await.ok()["total"]["tasks"], expected.len());
    }
    app.server.ledger.signals.deliveries_are_queued(std::time::Duration::from_secs(30)).await;
    assert_eq!(app.database.rows(&format!("select from delivery where task_id = '{TASK}'")).await.len(), 0);
    assert_eq!(app.database.number("select count(*) from delivery where task_id = 'theirs'").await, 1);
    assert_eq!(column(&dev.get("/team").await.ok(), "name"), ["admin", "b-dev", "b-lead"]);

    dev.send("theirs", "offer", packet("backend-agent", json!({}))).await.refused(403, "handoff_not_allowed");
    dev.create("x", json!({"verifier": "lead"})).await.refused(422, "unknown_role");
    lead.send("theirs", "reassign", json!({"to_role": "backend-agent", "reason": "Yours"}))
        .await
        .refused(422, "unknown_role");
    app.admin.put("/roles/b-dev", json!({"escalate_to": "lead"})).await.refused(422, "unknown_role");
    assert_eq!(app.admin.put("/roles/b-dev", json!({"can_handoff_to": ["backend-agent"]})).await.ok()["project"], "b");
    dev.send("theirs", "offer", packet("backend-agent", json!({}))).await.ok();
    own_lead.get("/tasks/theirs").await.ok();
}

#[tokio::test]
async fn ci_counts_and_is_read_only_in_its_project() {
    let app = App::start().await;
    let [dev, _, their_ci] = second_team(&app).await;
    let own_ci = app.admin.role("ci", json!({"kind": "ci"})).await;
    app.submitted().await;
    let reports = format!("/reports?commit={COMMIT}");
    their_ci.post_text(&format!("{reports}&name=unit"), GREEN).await.ok();
    their_ci.post_text(&format!("{reports}&name=lint"), "1..1\nnot ok 1\n").await.ok();
    their_ci.post("/deployments", json!({"commit": COMMIT, "ref": "theirs"})).await.ok();
    assert_eq!(app.task(TASK).await["result"]["evidence"], "claimed");
    app.frontend.send(TASK, "retest", passing("theirs")).await.refused(409, "wrong_version_tested");
    own_ci.post_text(&format!("{reports}&name=e2e"), GREEN).await.ok();
    own_ci.post("/deployments", json!({"commit": COMMIT, "ref": "staging"})).await.ok();
    their_ci.post("/deployments", json!({"commit": "abcdef0", "ref": "staging"})).await.ok();
    for (agent, names) in [(&dev, &["unit", "lint"][..]), (&own_ci, &["e2e"]), (&app.admin, &["unit", "lint", "e2e"])] {
        assert_eq!(column(&agent.get(&reports).await.ok(), "name"), names);
    }
    assert_eq!(app.frontend.send(TASK, "retest", passing("staging")).await.ok()["state"], "CLOSED");
}

#[tokio::test]
async fn locks_and_shared_actions_are_each_projects_own() {
    let app = App::start().await;
    let [dev, ..] = second_team(&app).await;
    let holders = [("one", &app.backend), ("two", &app.frontend), ("theirs", &dev)];
    for (id, agent) in holders {
        agent.create(id, json!({})).await.ok();
        agent.send(id, "start", json!({})).await.ok();
    }
    let lock = json!({"resources": ["staging"]});
    app.backend.note("one", "locks", lock.clone()).await.ok();
    dev.note("theirs", "locks", lock.clone()).await.ok();
    dev.delete("/tasks/theirs/locks").await.ok();
    app.frontend.note("two", "locks", lock).await.refused(409, "locked");

    let refund = json!({"key": "refund-881", "description": "Refund", "scope": "project"});
    let answers =
        futures_util::future::join_all(holders.map(|(id, agent)| agent.note(id, "actions", refund.clone()))).await;
    let proceeds: Vec<_> = answers.into_iter().map(|answer| answer.ok()["proceed"] == true).collect();
    assert!(proceeds[0] != proceeds[1] && proceeds[2], "{proceeds:?}");
    let [(first, winner), (second, loser)] =
        if proceeds[0] { [holders[0], holders[1]] } else { [holders[1], holders[0]] };
    winner.put(&format!("/tasks/{first}/actions/refund-881"), json!({"outcome": "failed"})).await.ok();
    assert_eq!(winner.note(first, "actions", refund.clone()).await.ok()["proceed"], true);
    let settling = format!("/tasks/{second}/actions/refund-881");
    loser.put(&settling, json!({"outcome": "failed"})).await.refused(404, "not_found");
    app.admin.put(&settling, json!({"outcome": "failed"})).await.ok();
    winner.put(&format!("/tasks/{first}/actions/refund-881"), json!({"outcome": "failed"})).await.ok();
    assert_eq!(loser.note(second, "actions", refund.clone()).await.ok()["proceed"], true);
    loser.put(&format!("/tasks/{second}/actions/refund-881"), json!({"outcome": "done"})).await.ok();
    loser.send(second, "cancel", because("Done")).await.ok();
    app.admin.delete(&format!("/tasks/{second}")).await.ok();
    assert_has(&winner.note(first, "actions", refund).await.ok(), json!({"proceed": false, "outcome": "done"}));
    assert_eq!(app.database.faults().await, [""; 0]);
}

#[tokio::test]
async fn a_team_file_changes_another_projects_roles_only_when_told_to_adopt_them() {
    let app = App::start().await;
    let lead = app.admin.role("lead", json!({"kind": "human"})).await;
    let ci = app.admin.role("ci", json!({"kind": "ci"})).await;
    app.in_progress().await;
    ci.post_text(&format!("/reports?commit={COMMIT}&name=unit"), GREEN).await.ok();
    assert_eq!(lead.get("/stats").await.ok()["total"]["tasks"], 1);
    let shell = Shell::of(&app.admin);
    shell.write(
        "team.yaml",
        "project: shop\nroles: {backend-agent: {}, frontend-agent: {}, ci: {kind: ci}, owner: {kind: human}}",
    );
    shell.run("taskledger role apply team.yaml").await.failed(5, "belongs to the project `default`");
    let plan = shell.run("taskledger role apply --dry-run --adopt team.yaml").await.ok();
    assert!(
        plan.contains("roles.backend-agent.project") && plan.contains(TASK) && plan.contains("patch_write"),
        "{plan}"
    );
    assert_eq!(app.admin.get("/roles/backend-agent").await.ok()["project"], "default");

    shell.run("taskledger role apply team.yaml --adopt").await.ok();
    let owner = app.admin.token(json!({"role": "owner"})).await;
    assert_eq!(column(&owner.get("/tasks").await.ok(), "task_id"), [TASK]);
    let counted = async |reader: &Agent| reader.get("/stats").await.ok()["total"]["tasks"].clone();
    eventually(async || counted(&owner).await == 1 && counted(&lead).await == 0).await;
    assert_eq!(lead.get("/tasks").await.ok()["items"], json!([]));
    app.backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    assert_eq!(app.task(TASK).await["result"]["evidence"], "verified");
}

#[tokio::test]
async fn someone_who_has_left_loses_every_token() {
    let app = App::start().await;
    let laptop = app.admin.token(json!({"role": "backend-agent", "user": "leaver"})).await;
    let desktop = app.admin.token(json!({"role": "frontend-agent", "user": "leaver"})).await;
    app.offered().await;
    laptop.take(TASK).await;
    let shell = Shell::of(&app.admin);
    assert!(shell.run("taskledger token revoke --user leaver").await.ok().contains(&desktop.token_id));
    for agent in [laptop, desktop] {
        agent.get("/me").await.refused(401, "unauthenticated");
    }
    assert!(app.backend.get(&format!("/tasks/{TASK}")).await.ok()["holder"].is_null());
    shell.run("taskledger token revoke --user leaver").await.failed(3, "no token");
}

#[tokio::test]
async fn a_shared_action_that_was_settled_on_another_task_is_settled_on_its_own() {
    let app = App::start().await;
    for id in ["own", "other"] {
        app.frontend.create(id, json!({})).await.ok();
        app.frontend.send(id, "start", json!({})).await.ok();
    }
    let begin = async |task: &str, key: &str, scope: &str| {
        let action = json!({"key": key, "description": "Refund", "scope": scope});
        app.frontend.note(task, "actions", action).await.ok()["proceed"] == true
    };
    let finish = async |agent: &Agent, task: &str, key: &str, outcome: &str| {
        agent.put(&format!("/tasks/{task}/actions/{key}"), json!({"outcome": outcome})).await
    };
    for (key, outcome) in [("paid", "done"), ("unpaid", "failed"), ("late", "failed")] {
        assert!(begin("own", key, "project").await);
        finish(&app.admin, "other", key, outcome).await.ok();
    }
    finish(&app.frontend, "own", "paid", "failed").await.refused(409, "illegal_transition");
    assert!(!begin("own", "paid", "task").await);
    assert!(begin("own", "unpaid", "task").await && !begin("other", "unpaid", "project").await);
    assert!(begin("other", "late", "project").await && !begin("own", "late", "task").await);
    finish(&app.frontend, "own", "late", "done").await.ok();
    finish(&app.frontend, "other", "late", "failed").await.refused(409, "illegal_transition");
    assert_eq!(app.database.faults().await, [""; 0]);
}
