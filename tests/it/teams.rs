//! The example teams, each doing what it is for.

use crate::support::process::Shell;
use crate::support::*;

async fn team<const N: usize>(app: &App, file: &str, roles: [&str; N]) -> [Agent; N] {
    Shell::of(&app.admin).run(&format!("taskledger role apply $EXAMPLES/teams/{file}.yaml")).await.ok();
    let agents = futures_util::future::join_all(roles.map(|role| app.admin.token(json!({"role": role})))).await;
    agents.try_into().ok().unwrap()
}

async fn may(agent: &Agent, task: &str, tool: &str) -> bool {
    agent.post("/authorize", json!({"task_id": task, "tool": tool})).await.ok()["allowed"] == true
}

#[tokio::test]
async fn frontend_and_backend() {
    let app = App::start().await;
    let [frontend, backend] = team(&app, "frontend-backend", ["frontend-agent", "backend-agent"]).await;
    frontend.post_text("/tasks", HANDOFF).await.ok();
    backend.take(TASK).await;
    backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    assert_eq!(
        frontend.post("/authorize", json!({"task_id": TASK, "tool": "browser", "resource": "staging"})).await.ok()["allowed"],
        true
    );
    assert_eq!(frontend.send(TASK, "retest", passing(COMMIT)).await.ok()["state"], "CLOSED");
}

#[tokio::test]
async fn a_ticket_climbs_the_support_desk() {
    let app = App::start().await;
    let [intake, l1, l2, engineering, director] =
        team(&app, "support-desk", ["intake", "l1", "l2", "engineering", "director"]).await;
    intake.post_text("/tasks", include_str!("../../examples/ticket.yaml")).await.ok();
    let ticket = "ticket-881";
    l1.take(ticket).await;
    assert!(may(&l1, ticket, "kb_search").await && !may(&l1, ticket, "refund").await);
    l1.send(ticket, "offer", onward("engineering")).await.refused(403, "handoff_not_allowed");

    app.pass(901).await;
    assert_has(
        &app.task(ticket).await,
        json!({"offered_to": "l2", "owner": "director", "holder": null, "attention": ["sla_breached"]}),
    );
    assert_eq!(column(&director.get("/inbox").await.ok(), "task_id"), [ticket]);
    assert_eq!(l2.take(ticket).await["attention"], json!([]));
    assert!(may(&l2, ticket, "refund").await && !may(&l1, ticket, "kb_search").await);

    l2.send(
        ticket,
        "offer",
        merged(onward("engineering"), json!({"authority": {"allowed_tools": ["patch_write"]}, "sentiment": "angry"})),
    )
    .await
    .ok();
    engineering.take(ticket).await;
    assert!(
        may(&engineering, ticket, "patch_write").await
            && engineering.context(ticket, "").await.contains("customer's mood: angry")
    );
    engineering
        .send(ticket, "submit-result", json!({"artifacts": [{"type": "resolution", "ref": "kb://double-charge"}]}))
        .await
        .ok();
    intake
        .send(ticket, "retest", json!({"passed": true, "tested": "kb://double-charge", "criteria_met": ["C1", "C2"]}))
        .await
        .ok();
}

#[tokio::test]
async fn an_orchestrator_fans_out_compares_and_gets_control_back() {
    let app = App::start().await;
    let roles = ["orchestrator", "fixer", "database-investigator", "network-investigator", "code-investigator"];
    let [orchestrator, fixer, investigators @ ..] = team(&app, "orchestrator", roles).await;
    orchestrator
        .create("why", json!({"acceptance": ["Exports finish"], "known_facts": [{"request_id": "req-1"}]}))
        .await
        .ok();
    orchestrator.send("why", "start", json!({})).await.ok();
    for (role, investigator) in roles[2..].iter().zip(&investigators) {
        orchestrator.create(role, packet(role, json!({"parent": "why", "required_evidence": ["finding"]}))).await.ok();
        assert_eq!(investigator.post("/claim", json!({})).await.ok()["task_id"], *role);
        assert!(investigator.context(role, "").await.contains("req-1"));
        let finding =
            json!({"summary": format!("Verdict of {role}"), "artifacts": [{"type": "finding", "ref": "doc://1"}]});
        investigator.send(role, "submit-result", finding).await.ok();
        orchestrator
            .send(role, "retest", json!({"passed": true, "tested": "doc://1", "criteria_met": ["C1"]}))
            .await
            .ok();
    }
    assert_eq!(orchestrator.context("why", "").await.matches("result: Verdict of").count(), 3);

    orchestrator.send("why", "offer", merged(onward("fixer"), json!({"next_required": "A commit"}))).await.ok();
    fixer.take("why").await;
    fixer.send("why", "offer", onward("orchestrator")).await.ok();
    assert_has(&orchestrator.take("why").await, json!({"owner": "orchestrator", "hops": 1}));
}

#[tokio::test]
async fn a_team_file_is_applied_whole_or_not_at_all() {
    let app = App::start().await;
    let shell = Shell::of(&app.admin);
    shell.write("team.yaml", "roles:\n  a: {can_handoff_to: [reviewr]}\n  reviewer: {}\n");
    shell.run("taskledger role apply team.yaml").await.failed(6, "Did you mean `reviewer`?");
    app.admin.get("/roles/reviewer").await.refused(404, "not_found");
    shell.write("team.yaml", "roles:\n  a: &base {lease_seconds: 60}\n  b: {<<: *base, reads_all: true}\n  c:\nscopes:\n  tool:\n    shell: {denied_actions: [rm]}\n");
    shell.run("taskledger role apply team.yaml").await.ok();
    assert_has(&app.admin.get("/roles/b").await.ok(), json!({"lease_seconds": 60, "reads_all": true}));
    assert_eq!(column(&app.admin.get("/scopes/tool").await.ok(), "name"), ["shell"]);
}
