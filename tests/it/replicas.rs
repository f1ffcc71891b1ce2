//! What one replica writes must bind the others at once. Most tests repeat, since a replica also catches up by itself.

use crate::support::*;
use sqlx::postgres::PgConnectOptions;
use taskledger::server::{self, Server};

const ROUNDS: u32 = 12;

fn at_version(version: u32, body: Value) -> Value {
    merged(json!({"expected_version": version}), body)
}

/// A task at version 3, which the first replica has just seen the backend accept.
async fn accepted(app: &App, id: &str) {
    app.frontend.create(id, packet("backend-agent", json!({}))).await.ok();
    app.backend.note(id, "accept", at_version(2, json!({}))).await.ok();
}

#[tokio::test]
async fn a_step_keeps_what_another_replica_recorded() {
    let app = App::start().await;
    let replica = app.replica().await;
    let there = app.backend.at(&replica.url());
    for id in (0..ROUNDS).map(|round| format!("task-{round}")) {
        accepted(&app, &id).await;
        there.note(&id, "record", json!({"known_facts": ["Seen there"]})).await.ok();
        let onward = merged(onward("frontend-agent"), json!({"known_facts": ["Seen there", "Seen here"]}));
        app.backend.note(&id, "offer", at_version(3, onward)).await.ok();
        assert_eq!(column(&app.task(&id).await["known_facts"], "statement"), ["Seen there", "Seen here"]);
    }
}

#[tokio::test]
async fn a_step_at_a_version_that_another_replica_has_passed_is_refused() {
    let app = App::start().await;
    let replica = app.replica().await;
    let there = app.frontend.at(&replica.url());
    for id in (0..ROUNDS).map(|round| format!("task-{round}")) {
        accepted(&app, &id).await;
        there.note(&id, "amend", at_version(3, json!({"priority": 1}))).await.ok();
        app.backend.note(&id, "start", at_version(3, json!({}))).await.refused(409, "version_conflict");
    }
}

#[tokio::test]
async fn a_child_or_a_red_report_from_another_replica_stops_a_result() {
    let app = App::start().await;
    let replica = app.replica().await;
    let url = replica.url();
    let backend = app.backend.at(&url);
    let ci = app.admin.role("ci", json!({"kind": "ci"})).await.at(&url);
    for round in 0..ROUNDS {
        let id = format!("task-{round}");
        let commit = format!("{round:07x}abc");
        accepted(&app, &id).await;
        let code = if round % 2 == 0 {
            backend.create(&format!("child-{round}"), json!({"parent": id})).await.ok();
            "children_open"
        } else {
            ci.post_text(&format!("/reports?commit={commit}&name=unit"), "1..1\nnot ok 1 - exports\n").await.ok();
            "failing_evidence"
        };
        let refusal = app.backend.note(&id, "submit-result", at_version(3, result(&commit))).await;
        assert_eq!(refusal.body["code"], code);
    }
}

#[tokio::test]
async fn a_key_or_an_id_that_another_replica_has_used_is_not_taken_for_new() {
    let app = App::start().await;
    let replica = app.replica().await;
    let there = app.frontend.at(&replica.url());
    for id in (0..ROUNDS).map(|round| format!("task-{round}")) {
        let first = there.keyed(&id).post("/tasks", json!({"goal": "Fix it"})).await.ok();
        there.create(&format!("{id}-there"), json!({})).await.ok();
        accepted(&app, &id).await;
        assert_eq!(app.frontend.keyed(&id).post("/tasks", json!({"goal": "Fix it"})).await.ok(), first);
        app.frontend.create(&format!("{id}-there"), json!({})).await.refused(409, "task_exists");
    }
    assert_eq!(app.database.number("select count(*) from task").await, i64::from(ROUNDS) * 3);
}

#[tokio::test]
async fn a_token_that_another_replica_has_revoked_writes_nothing() {
    let app = App::start().await;
    let replica = app.replica().await;
    let admin = app.admin.at(&replica.url());
    app.admin.role("ci", json!({"kind": "ci"})).await;
    for id in (0..ROUNDS).map(|round| format!("task-{round}")) {
        let ci = app.admin.token(json!({"role": "ci"})).await;
        let frontend = app.admin.token(json!({"role": "frontend-agent"})).await;
        frontend.create(&id, json!({})).await.ok();
        assert_eq!(admin.delete(&format!("/tokens/{}", frontend.token_id)).await.status, 204);
        frontend.note(&id, "start", at_version(1, json!({}))).await.refused(401, "unauthenticated");
        assert_eq!(admin.delete(&format!("/tokens/{}", ci.token_id)).await.status, 204);
        ci.post("/deployments", json!({"commit": COMMIT, "ref": "staging"})).await.refused(401, "unauthenticated");
    }
}

#[tokio::test]
async fn a_lock_is_dated_after_its_release_however_late_the_databases_answers_come() {
    let app = App::start().await;
    let proxy = proxy::Proxy::start(proxy::Target::Postgres(CLUSTER.socket_folder.clone())).await;
    let options = PgConnectOptions::new_without_pgpass().host("127.0.0.1").port(proxy.address.port());
    let direct = &app.database.options;
    let options = options.username(direct.get_username()).database(direct.get_database().unwrap());
    let listener = server::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let distant = Server::start(listener, &options, app.settings.clone()).await.unwrap();
    let lock = json!({"resources": ["staging"]});
    for id in ["first", "second"] {
        app.frontend.create(id, json!({})).await.ok();
        app.frontend.send(id, "start", json!({})).await.ok();
    }
    app.frontend.note("first", "locks", lock.clone()).await.ok();
    let late = app.frontend.at(&distant.url());
    // So that each writer has its statements prepared, and the read below takes one round trip.
    for _ in 0..4 {
        late.note("second", "locks", lock.clone()).await.refused(409, "locked");
    }
    let mut blocker = app.database.connect().await;
    sqlx::raw_sql("begin; lock table task").execute(&mut blocker).await.unwrap();
    let reading = "select count(*) from pg_stat_activity
        where datname = current_database() and state = 'active' and query like 'select epoch, team_revision%'";
    let releasing = async {
        eventually(async || app.database.number(reading).await > 0).await;
        proxy.stall(true);
        sqlx::raw_sql("commit").execute(&mut blocker).await.unwrap();
        eventually(async || app.database.number(reading).await == 0).await;
        app.frontend.delete("/tasks/first/locks").await.ok();
        proxy.stall(false);
    };
    tokio::join!(late.note("second", "locks", lock), releasing).0.ok();
    let in_order =
        "select task_id, type from event where type like '%locked' order by (doc::jsonb->>'at')::timestamptz";
    assert_eq!(column(&app.database.rows(in_order).await.into(), "type"), ["locked", "unlocked", "locked"]);
}
