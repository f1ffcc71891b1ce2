//! The views for psql and BI tools.

use crate::support::*;

#[tokio::test]
async fn the_views_show_what_the_api_does_and_take_no_writes() {
    let app = App::start().await;
    app.offered().await;
    app.backend.send(TASK, "decline", because("No tenant")).await.ok();
    app.frontend.send(TASK, "offer", json!({"to_role": "backend-agent"})).await.ok();
    app.backend.take(TASK).await;
    app.backend.note(TASK, "record", json!({"confirm": [{"id": "H1", "evidence": "trace://1"}]})).await.ok();
    app.backend.note(TASK, "usage", json!({"tokens": 7, "cost": 0.25})).await.ok();
    app.backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    app.frontend.send(TASK, "retest", passing(COMMIT)).await.ok();
    let task = app.task(TASK).await;
    let time = |value: &Value| serde_json::from_value::<taskledger::domain::Time>(value.clone()).unwrap();

    let row = app.database.rows("select * from taskledger.tasks").await.remove(0);
    for field in [
        "task_id",
        "state",
        "goal",
        "owner",
        "creator",
        "verifier",
        "version",
        "hops",
        "bounces",
        "labels",
        "participants",
    ] {
        assert_eq!(row[field], task[field], "{field}");
    }
    assert_has(&row, json!({"tokens": 7, "cost": 0.25, "escalated": false, "attention": [], "waiting_since": null}));
    assert_eq!([time(&row["updated_at"]), time(&row["ended_at"])], [time(&task["updated_at"]); 2]);

    let events: Value = app.database.rows("select * from taskledger.events order by seq").await.into();
    assert_eq!(column(&events, "type"), app.event_types(TASK).await);
    assert_eq!(time(&events[0]["at"]), time(&task["created_at"]));
    let facts = app
        .database
        .rows("select * from taskledger.entries where kind = 'fact' and status = 'live' order by seq, entry_id")
        .await;
    assert_eq!(column(&facts.into(), "statement"), column(&task["known_facts"], "statement"));
    let confirmed =
        app.database.rows("select entry_id, retired_at from taskledger.entries where status = 'confirmed'").await;
    assert!(confirmed[0]["entry_id"] == "H1" && confirmed[0]["retired_at"].is_string());
    let handoffs: Value = app.database.rows("select * from taskledger.handoffs order by seq").await.into();
    for field in ["handoff_id", "from_role", "to_role", "status", "outcome_reason"] {
        assert_eq!(column(&handoffs, field), column(&task["handoffs"], field));
    }
    for write in [
        "delete from taskledger.tasks",
        "delete from taskledger.events",
        "delete from taskledger.entries",
        "delete from taskledger.handoffs",
    ] {
        assert!(sqlx::raw_sql(write).execute(&mut app.database.connect().await).await.is_err(), "{write}");
    }
}

#[tokio::test]
async fn a_table_that_has_doubled_is_analysed_at_once() {
    let app = App::start().await;
    futures_util::future::join_all((0..300).map(|_| app.frontend.post("/tasks", json!({"goal": "More"})))).await;
    let analysed = "select relpages::bigint from pg_class where oid = 'taskledger.task'::regclass";
    eventually(async || app.database.number(analysed).await > 16).await;
    assert_eq!(
        app.database.number("select autoanalyze_count from pg_stat_user_tables where relname = 'task'").await,
        0
    );
}
