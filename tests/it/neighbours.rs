//! What keeps one caller's load, or a stuck job, from the others. How fast it is, the benchmark says.

use crate::support::receiver::Receiver;
use crate::support::*;
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sqlx::Executor;

const PASSING: &str = r#"<testsuite><testcase name="exports"/></testsuite>"#;
const FAILING: &str = r#"<testsuite><testcase name="exports"><failure message="It stalls"/></testcase></testsuite>"#;

#[tokio::test]
async fn a_stuck_relay_shows_and_then_works_off_its_backlog_in_order() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    app.admin.post("/subscriptions", json!({"url": receiver.url})).await.ok();
    let mut obstacle = app.database.connect().await;
    obstacle.execute("select pg_advisory_lock(7420, 2)").await.unwrap();
    let chatter = async |task: usize| {
        app.frontend.create(&format!("t{task}"), json!({})).await.ok();
        for _ in 0..34 {
            app.frontend.note(&format!("t{task}"), "messages", json!({"text": "Any news?"})).await.ok();
        }
    };
    join_all((0..60).map(chatter)).await;
    app.pass(31).await;
    assert!(app.admin.get("/readyz").await.refused(503, "unavailable")["detail"].as_str().unwrap().contains("relay"));
    assert!(app.metric("job_unfinished_seconds{job=\"relay\"}").await > 30.0);
    eventually(async || app.metric("outbox_lag_seconds").await > 30.0).await;
    // Deliveries are now the ones that are stuck, and the feed does not wait for them.
    obstacle.execute("select pg_advisory_lock(7420, 4), pg_advisory_unlock(7420, 2)").await.unwrap();
    app.server.ledger.signals.published().await;
    assert_eq!(app.database.number("select count(*) from feed").await, 2100);
    assert_eq!(app.database.faults().await, [""; 0]);
    eventually(async || {
        app.pass(31).await;
        let ready = app.admin.get("/readyz").await;
        ready.text.starts_with("ready, but stuck") && ready.text.contains("deliveries")
    })
    .await;
}

#[tokio::test]
async fn an_inbox_waits_for_the_relay_only_if_it_has_news() {
    let app = App::start().await;
    let cursor = app.backend.get("/inbox?after=now").await.ok()["next_cursor"].as_str().unwrap().to_owned();
    let path = format!("/inbox?after={cursor}");
    let mut obstacle = app.database.connect().await;
    obstacle.execute("select pg_advisory_lock(7420, 2)").await.unwrap();
    app.frontend.create("own", json!({})).await.ok();
    assert_eq!(app.backend.get(&path).await.ok()["items"], json!([]));
    app.frontend.create("offered", packet("backend-agent", json!({}))).await.ok();
    let (inbox, unlocked) =
        tokio::join!(app.backend.get(&path), obstacle.execute("select pg_advisory_unlock(7420, 2)"));
    unlocked.unwrap();
    assert_eq!(inbox.ok()["items"][0]["task_id"], "offered");
}

#[tokio::test]
async fn connections_that_have_become_read_only_are_replaced() {
    let app = App::start().await;
    let mut db = app.database.connect().await;
    let set = |value| {
        let alter = format!("alter database %I set default_transaction_read_only = {value}");
        sqlx::AssertSqlSafe(format!("do $$ begin execute format('{alter}', current_database()); end $$"))
    };
    db.execute(set("on")).await.unwrap();
    let others = "select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()";
    db.execute(others).await.unwrap();
    eventually(async || {
        join_all((0..8).map(|_| app.admin.get("/tasks"))).await.iter().all(|reply| reply.status == 200)
    })
    .await;
    app.admin.post("/tokens", json!({"role": "admin"})).await.refused(503, "unavailable");
    db.execute(set("off")).await.unwrap();
    let is_made = async |_| app.admin.post("/tokens", json!({"role": "admin"})).await.status == 201;
    eventually(async || !join_all((0..8).map(is_made)).await.contains(&false)).await;
}

#[tokio::test]
async fn a_denial_holds_at_once_on_another_replica() {
    let app = App::start().await;
    app.in_progress().await;
    let replica = app.replica().await;
    let elsewhere = app.backend.at(&replica.url());
    let intent = json!({"task_id": TASK, "tool": "patch_write", "repository": "backend-orders"});
    for _ in 0..3 {
        assert_eq!(elsewhere.post("/authorize", intent.clone()).await.ok()["allowed"], true);
        app.admin.put("/scopes/tool/patch_write", json!({"denied_actions": ["*"]})).await.ok();
        assert_eq!(elsewhere.post("/authorize", intent.clone()).await.ok()["denied_by"], "tool");
        app.admin.delete("/scopes/tool/patch_write").await.ok();
    }
}

#[tokio::test]
async fn a_replicas_window_on_the_feed_gives_what_the_database_does() {
    let app = App::start().await;
    let lead = app.admin.role("lead", json!({"kind": "human"})).await;
    let stranger = app.admin.role("stranger", json!({"kind": "human", "project": "other"})).await;
    app.admin.create("first", json!({})).await.ok();
    let start = app.admin.get("/events?after=now").await.ok()["next_cursor"].as_str().unwrap().to_owned();
    let blind = stranger.clone();
    let path = format!("/events?after={start}&wait=30");
    let waiting = tokio::spawn(async move { blind.get(&path).await.ok() });
    app.until_waiting(1).await;
    app.frontend.create("joined-later", json!({})).await.ok();
    app.frontend.create("private", json!({})).await.ok();
    app.server.ledger.signals.published().await;
    app.frontend.send("joined-later", "offer", packet("backend-agent", json!({}))).await.ok();
    stranger.create("theirs", json!({})).await.ok();
    assert_eq!(column(&waiting.await.unwrap(), "task_id"), ["theirs"]);
    // This one starts after those events, and so has none of them in its window.
    let replica = app.replica().await;
    for (reader, count) in [(&app.admin, 4), (&lead, 3), (&app.frontend, 3), (&app.backend, 2), (&stranger, 1)] {
        let path = format!("/events?after={start}");
        let page = reader.get(&path).await.ok();
        assert_eq!(page["items"].as_array().unwrap().len(), count);
        assert_eq!(page, reader.at(&replica.url()).get(&path).await.ok());
    }
}

#[tokio::test]
async fn a_report_that_races_a_result_is_never_missed() {
    let app = App::start().await;
    let replica = app.replica().await;
    let ci = app.admin.role("ci", json!({"kind": "ci"})).await.at(&replica.url());
    let race = async |number: usize| {
        let (id, commit) = (format!("t{number}"), format!("{:07x}", 0xabc0000 + number));
        app.frontend.create(&id, packet("backend-agent", json!({}))).await.ok();
        app.backend.take(&id).await;
        let path = format!("/reports?commit={commit}&name=tests");
        let body = merged(result(&commit), json!({"expected_version": 4}));
        let (submitted, report) =
            tokio::join!(app.backend.note(&id, "submit-result", body), ci.post_text(&path, FAILING));
        report.ok();
        if submitted.status == 200 {
            assert_eq!(app.task(&id).await["attention"], json!(["failing_evidence"]), "{id}");
        } else {
            submitted.refused(409, "failing_evidence");
        }
    };
    for round in 0..8 {
        join_all((round * 5..round * 5 + 5).map(race)).await;
    }
}

#[tokio::test]
async fn a_link_that_races_the_end_of_its_task_is_never_missed() {
    let app = App::start().await;
    let replica = app.replica().await;
    let elsewhere = app.frontend.at(&replica.url());
    let race = async |number: usize| {
        let [ending, child, waiter] = ["ending", "child", "waiter"].map(|name| format!("{name}{number}"));
        app.frontend.create(&ending, json!({})).await.ok();
        let (canceled, as_child, as_waiter) = tokio::join!(
            app.frontend.note(&ending, "cancel", json!({"expected_version": 1, "reason": "No"})),
            elsewhere.create(&child, json!({"parent": ending})),
            elsewhere.create(&waiter, json!({"depends_on": [ending]})),
        );
        let _ = (canceled.ok(), as_waiter.ok());
        assert_eq!(app.task(&waiter).await["attention"], json!(["dependency_canceled"]));
        assert!(as_child.status == 409 || app.task(&child).await["state"] == "CANCELED", "{child}");
    };
    for round in 0..8 {
        join_all((round * 5..round * 5 + 5).map(race)).await;
    }
}

#[tokio::test]
async fn a_heavy_task_and_a_crowded_commit_are_answered_like_any_other() {
    let app = App::start().await;
    app.in_progress().await;
    let facts: Vec<_> = (0..100).map(|number| format!("{number} {}", "bulk ".repeat(1200))).collect();
    app.backend.note(TASK, "record", json!({"known_facts": facts})).await.ok();
    let report = async |number| {
        app.admin.post_text(&format!("/reports?commit={COMMIT}&name=job-{number}"), PASSING).await.ok();
    };
    join_all((0..230).map(report)).await;
    let path = format!("/tasks/{TASK}");
    let small = async |number| app.frontend.create(&format!("small{number}"), json!({})).await.ok();
    let (shown, child, _) = tokio::join!(
        join_all((0..6).map(|_| app.backend.get(&path))),
        app.backend.create("child", json!({"parent": TASK})),
        join_all((0..20).map(small)),
    );
    child.ok();
    app.backend.get(&format!("{path}?after_seq=1000&wait=0.1")).await.ok();
    let counts = shown.into_iter().map(|reply| reply.ok()["known_facts"].as_array().unwrap().len());
    let copied = app.task("child").await["known_facts"].as_array().unwrap().len();
    assert!(copied > 100 && counts.eq([copied; 6]));
    app.backend.send("child", "cancel", because("Not needed")).await.ok();
    app.backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    assert!(app.frontend.context(TASK, "").await.contains("verified by CI"));
    app.admin.post_text(&format!("/reports?commit={COMMIT}&name=last"), FAILING).await.ok();
    assert_eq!(app.task(TASK).await["attention"], json!(["failing_evidence"]));
    assert_eq!(app.database.faults().await, [""; 0]);
}

#[tokio::test]
async fn a_long_copy_of_a_record_is_spread_over_events_and_read_whole() {
    let app = App::start().await;
    app.in_progress().await;
    for round in 0..6 {
        let facts: Vec<_> =
            (0..100).map(|number| format!("{round}.{number} {} hunter2", "bulk ".repeat(1200))).collect();
        app.backend.note(TASK, "record", json!({"known_facts": facts})).await.ok();
    }
    let own = json!({"parent": TASK, "known_facts": ["Its own"], "acceptance": ["It is done"]});
    let created = app.backend.create("child", own).await.ok();
    assert_eq!([&created["version"], &created["seq"]], [1, 4]);
    assert!(app.database.number("select max(length(doc))::bigint from event").await < 1100 * 1024);
    let statements = |task: Value| -> Vec<Value> {
        task["known_facts"].as_array().unwrap().iter().map(|fact| fact["statement"].clone()).collect()
    };
    let mut expected = statements(app.task(TASK).await);
    expected.push("Its own".into());
    let child = app.task("child").await;
    assert_eq!(child["acceptance"][0]["statement"], "It is done");
    assert!(statements(child) == expected);
    let redaction = json!({"text": "hunter2", "reason": "A password"});
    assert_eq!(app.admin.note(TASK, "redact", redaction).await.ok()["replaced"], 1200);
    assert_eq!(app.database.faults().await, [""; 0]);
}

#[tokio::test]
async fn writes_to_a_locked_task_wait_aside() {
    let app = App::start().await;
    app.in_progress().await;
    let mut obstacle = app.database.connect().await;
    obstacle.execute("begin; select from task for update").await.unwrap();
    let blocked = join_all(
        [&app.frontend, &app.backend, &app.admin].map(|agent| agent.note(TASK, "messages", json!({"text": "Hello"}))),
    );
    let passing = async {
        // Three can wait at once only if they wait aside, since the main lane has two writers.
        let waiting =
            "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
        eventually(async || app.database.number(waiting).await >= 3).await;
        app.frontend.create("other", json!({})).await.ok();
        obstacle.execute("commit").await.unwrap();
    };
    let (replies, ()) = tokio::join!(blocked, passing);
    assert!(replies.iter().all(|reply| reply.status == 200));
}

#[tokio::test]
async fn a_child_that_ends_as_it_is_made_reaches_its_parent() {
    let app = App::start().await;
    let story = async |number: usize| {
        let [parent, child] = ["parent", "child"].map(|name| format!("{name}{number}"));
        app.frontend.create(&parent, json!({})).await.ok();
        let cancel = json!({"expected_version": 1, "reason": "No"});
        let canceling = async { while app.frontend.note(&child, "cancel", cancel.clone()).await.status == 404 {} };
        tokio::join!(app.frontend.create(&child, json!({"parent": parent})), canceling).0.ok();
        assert!(app.event_types(&parent).await.contains(&"children_ended".into()), "{parent}");
    };
    join_all((0..20).map(story)).await;
}

#[tokio::test]
async fn a_round_of_the_index_with_too_many_terms_is_finished_in_parts() {
    let app = App::start().await;
    let mut obstacle = app.database.connect().await;
    obstacle.execute("select pg_advisory_lock(7420, 3)").await.unwrap();
    app.frontend.create("z", json!({})).await.ok();
    app.frontend.send("z", "cancel", because("No")).await.ok();
    app.frontend.create("a", json!({"follows": "z"})).await.ok();
    let mut dice = StdRng::seed_from_u64(16);
    for id in ["b", "c"] {
        let fact = |_| String::from_iter((0..10_000).map(|_| dice.random_range('\u{4e00}'..'\u{9fa5}')));
        app.frontend.create(id, json!({"known_facts": Vec::from_iter((0..28).map(fact))})).await.ok();
    }
    app.frontend.create("d", json!({})).await.ok();
    app.server.ledger.signals.published().await;
    drop(obstacle);
    eventually(async || app.database.number("select count(*) from search").await == 5).await;
}

#[tokio::test]
async fn a_shorter_time_reaches_every_task_of_a_long_queue() {
    let app = App::start().await;
    app.admin.role("slow", json!({})).await;
    let offer = async |number: usize| {
        app.frontend.create(&format!("t{number}"), packet("slow", json!({"priority": number % 5}))).await.ok();
    };
    join_all((0..110).map(offer)).await;
    app.admin.put("/roles/slow", json!({"respond_within_seconds": 60})).await.ok();
    app.pass(61).await;
    assert_eq!(app.database.number("select count(*) from flag").await, 110);
}

#[tokio::test]
async fn a_list_gives_what_a_look_at_every_task_would() {
    let app = App::start().await;
    let mut dice = StdRng::seed_from_u64(16);
    for number in 0..150 {
        let id = format!("t{number}");
        // Each condition is common in one stretch of time and rare in another.
        let mut often_from =
            |start: usize| dice.random_bool(if (start..start + 60).contains(&number) { 0.9 } else { 0.05 });
        let [is_labelled, is_offered, has_word, is_canceled] = [0, 40, 90, 20].map(&mut often_from);
        let area = if is_labelled { "a" } else { "b" };
        let goal = format!("Mend the {} in area {area}", if has_word { "needle" } else { "export" });
        let own = json!({"goal": goal, "priority": number % 5, "labels": {"area": area}});
        app.frontend.create(&id, if is_offered { packet("backend-agent", own) } else { own }).await.ok();
        if is_canceled {
            app.frontend.send(&id, "cancel", because("No")).await.ok();
        } else if is_offered && number % 3 == 0 {
            app.backend.take(&id).await;
        }
    }
    app.server.ledger.signals.index_is_current(std::time::Duration::from_secs(30)).await;
    type Condition = (&'static str, fn(&Value) -> bool);
    let conditions: [Condition; 4] = [
        ("&label=area%3Da", |task| task["goal"].as_str().unwrap().ends_with("area a")),
        ("&state=OFFERED,CANCELED", |task| task["state"] == "OFFERED" || task["state"] == "CANCELED"),
        ("&owner=frontend-agent", |task| task["owner"] == "frontend-agent"),
        ("&q=needle", |task| task["goal"].as_str().unwrap().contains("needle")),
    ];
    for reader in [&app.admin, &app.backend] {
        let every = reader.all("/tasks?limit=100").await;
        for chosen in 1..16 {
            let chosen =
                || conditions.iter().enumerate().filter(move |(bit, _)| chosen >> bit & 1 == 1).map(|(_, one)| one);
            let query: String = chosen().map(|(part, _)| *part).collect();
            let expected: Vec<_> =
                every.iter().filter(|task| chosen().all(|(_, holds)| holds(task))).cloned().collect();
            assert_eq!(reader.all(&format!("/tasks?limit=2{query}")).await, expected, "{query}");
        }
    }
}
