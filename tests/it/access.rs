//! Who may call what, and who sees which task.

use crate::support::*;
use std::fmt::Write;
use taskledger::operations::OPERATIONS;

/// Every operation in the table gets a row, so a new route changes this snapshot, and cannot go unreviewed.
#[tokio::test]
async fn every_route_has_an_authorization_case() {
    let app = App::start().await;
    let callers = [
        ("nobody", Agent::new(&app.server.url(), "")),
        ("stranger", app.admin.role("stranger", json!({})).await),
        ("ci", app.admin.role("ci", json!({"kind": "ci"})).await),
        ("reader", app.admin.role("reader", json!({"reads_all": true})).await),
        ("creator", app.frontend.clone()),
        ("holder", app.backend.clone()),
        ("human", app.admin.role("database-agent", json!({"kind": "human"})).await),
        ("admin", app.admin.clone()),
        ("b-human", app.admin.role("b-human", json!({"kind": "human", "project": "b"})).await),
        ("b-reader", app.admin.role("b-reader", json!({"reads_all": true, "project": "b"})).await),
        ("b-ci", app.admin.role("b-ci", json!({"kind": "ci", "project": "b"})).await),
    ];
    let mut table = format!(
        "{:<60}{}\n",
        "task: IN_PROGRESS",
        callers.iter().map(|(name, _)| format!("{name:<9}")).collect::<String>()
    );
    for (row, operation) in OPERATIONS.iter().enumerate() {
        let mut line = format!("{:<60}", format!("{} {}", operation.method, operation.path));
        for (name, caller) in &callers {
            let id = format!("t{row}-{name}");
            let mut body = operation.example_body().unwrap_or(json!({}));
            if operation.path.contains("{task_id}") || operation.name == "authorize" {
                app.frontend.create(&id, packet("backend-agent", json!({}))).await.ok();
                app.backend.note(&id, "accept", json!({"expected_version": 2, "transition": "IN_PROGRESS"})).await.ok();
            }
            let mut attachment = String::new();
            if operation.path.contains("{attachment_id}") {
                let attached = app.backend.post_text(&format!("/tasks/{id}/attachments?name=log"), "a line").await;
                attachment = attached.ok()["id"].as_str().unwrap().into();
            }
            let fields = body.as_object_mut().unwrap();
            fields.retain(|field, _| !["actor", "from_role"].contains(&field.as_str()));
            let own = [
                ("expected_version", json!(4)),
                ("task_id", json!(id)),
                ("url", json!("http://127.0.0.1:1/")),
                ("types", json!(["locked"])),
            ];
            let own = own.into_iter().chain([("resources", json!([id])), ("roles", json!({"spare": {}}))]);
            fields.extend(
                own.filter(|(field, _)| operation.body.shape().field(field).is_some())
                    .map(|(field, value)| (field.into(), value)),
            );
            if operation.name == "offer" {
                body = merged(body, onward("admin"));
            }
            let filled = [
                ("{task_id}", id.as_str()),
                ("{handoff_id}", "handoff-1"),
                ("{attachment_id}", &attachment),
                ("{name}", "spare"),
                ("{kind}", "user"),
                ("{id}", "x"),
                ("{key}", "x"),
            ];
            let path = filled.iter().fold(operation.path.to_owned(), |path, (blank, value)| path.replace(blank, value));
            let request = match operation.name {
                "report" => caller.request("POST", "/reports?commit=abcdef0&name=job").body("1..0"),
                "reports" => caller.request("GET", "/reports?commit=abcdef0"),
                "attach" => caller.request("POST", &format!("{path}?name=log")).body("a line"),
                "token revoke-user" => caller.request("DELETE", "/tokens?user=x"),
                "claim" => caller.request("POST", "/claim"),
                _ => caller.request(operation.method, &path).json(&body),
            };
            let status = Reply::of(request).await.status;
            assert!(*name != "nobody" || status == 401, "{path} is open");
            let is_on_task = operation.path.contains("{task_id}");
            assert!(!(name.starts_with("b-") && is_on_task) || status >= 403, "{path} is open to another project");
            write!(line, "{status:<9}").unwrap();
        }
        writeln!(table, "{}", line.trim_end()).unwrap();
    }
    insta::assert_snapshot!(table);
}

#[tokio::test]
async fn only_the_documented_pages_are_open() {
    let app = App::start().await;
    let anyone = Agent::new(&app.server.url(), "");
    for path in ["/healthz", "/readyz", "/openapi.yaml", "/docs"] {
        assert_eq!(anyone.get(path).await.status, 200, "{path}");
    }
    for path in ["/metrics", "/nowhere", "/claim"] {
        assert_eq!(anyone.get(path).await.refused(401, "unauthenticated")["changed"], false);
    }
}

#[tokio::test]
async fn a_task_is_absent_for_those_who_may_not_see_it() {
    let app = App::start().await;
    let stranger = app.admin.role("stranger", json!({})).await;
    let reader = app.admin.role("reader", json!({"reads_all": true})).await;
    let ci = app.admin.role("ci", json!({"kind": "ci", "reads_all": true})).await;
    app.offered().await;
    app.server.ledger.signals.published().await;
    eventually(async || reader.get("/tasks?q=export").await.ok()["items"] != json!([])).await;
    for list in ["/tasks", "/tasks?q=export", "/tasks?owner=frontend-agent", "/events"] {
        assert_eq!(column(&reader.get(list).await.ok(), "task_id")[0], TASK);
        for outsider in [&stranger, &ci] {
            assert_eq!(outsider.get(list).await.ok()["items"], json!([]), "{list}");
        }
    }
    let [hidden, absent] =
        [TASK, "absent"].map(async |id| stranger.get(&format!("/tasks/{id}")).await.text.replace(id, "ID"));
    assert_eq!(hidden.await, absent.await);
    for link in [json!({"parent": TASK}), json!({"follows": TASK}), json!({"depends_on": [TASK]})] {
        stranger.create("mine", link).await.refused(404, "not_found");
    }
    assert!(stranger.create(TASK, json!({})).await.refused(409, "task_exists")["task"].is_null());
    app.frontend.send(TASK, "offer", json!({"to_role": "stranger"})).await.ok();
    stranger.send(TASK, "decline", because("Not mine")).await.ok();
    stranger.get(&format!("/tasks/{TASK}")).await.ok();
}

#[tokio::test]
async fn a_revoked_token_loses_its_tasks_and_its_open_waits_on_every_replica() {
    let app = App::start().await;
    let replica = app.replica().await;
    app.in_progress().await;
    let [here, there] = [app.backend.clone(), app.backend.at(&replica.url())]
        .map(|agent| tokio::spawn(async move { agent.post("/claim?wait=50", json!({})).await }));
    app.until_waiting(1).await;
    eventually(async || replica.ledger.waiting_clients() == 1).await;
    assert_eq!(app.admin.delete(&format!("/tokens/{}", app.backend.token_id)).await.status, 204);
    app.backend.get("/me").await.refused(401, "unauthenticated");
    app.backend.at(&replica.url()).note(TASK, "messages", json!({"text": "x"})).await.refused(401, "unauthenticated");
    for wait in [here, there] {
        wait.await.unwrap().refused(401, "unauthenticated");
    }
    assert_has(&app.task(TASK).await, json!({"state": "IN_PROGRESS", "holder": null}));
    assert_eq!(
        app.admin.token(json!({"role": "backend-agent"})).await.post("/claim", json!({})).await.ok()["task_id"],
        TASK
    );
}

#[tokio::test]
async fn an_expired_token_is_refused_and_released() {
    let app = App::start().await;
    let brief = app.admin.token(json!({"role": "backend-agent", "expires_in_seconds": 60})).await;
    app.offered().await;
    brief.take(TASK).await;
    assert_eq!(column(&brief.get("/me").await.ok()["tasks"], "task_id"), [TASK]);
    app.pass(61).await;
    brief.get("/me").await.refused(401, "unauthenticated");
    assert!(app.task(TASK).await["holder"].is_null());
}

#[tokio::test]
async fn a_role_is_deleted_only_when_nothing_refers_to_it() {
    let app = App::start().await;
    let spare = app.admin.role("spare", json!({})).await;
    app.admin.delete("/roles/spare").await.refused(409, "in_use");
    app.admin.delete(&format!("/tokens/{}", spare.token_id)).await.ok();
    app.admin.delete("/roles/spare").await.ok();
    app.admin.delete("/roles/spare").await.refused(404, "not_found");
    app.offered().await;
    app.admin.delete(&format!("/tokens/{}", app.backend.token_id)).await.ok();
    app.admin.delete("/roles/backend-agent").await.refused(409, "in_use");
    app.admin.put("/roles/backend-agent", json!({"kind": "ci"})).await.refused(409, "in_use");
    app.admin.delete("/roles/admin").await.refused(409, "in_use");
    app.admin.put("/roles/admin", json!({})).await.invalid("human");
    app.admin.put("/roles/x", json!({"escalate_to": "frontend-agent"})).await.refused(422, "unknown_role");
    assert!(!app.admin.get("/tokens").await.text.contains(&app.frontend.token));
}
