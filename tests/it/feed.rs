//! The feed: every event once, in order.

use crate::support::*;
use futures_util::future::join_all;
use std::collections::HashMap;

fn seqs(page: &Value) -> Vec<String> {
    column(page, "seq")
}

#[tokio::test]
async fn a_reader_resumes_across_a_restart_and_misses_nothing() {
    let app = App::start().await;
    app.offered().await;
    let page = app.backend.get("/events").await.ok();
    assert_eq!(seqs(&page), ["1", "2"]);
    app.backend.take(TASK).await;
    let restarted = app.replica().await;
    app.server.drain().await;
    let backend = app.backend.at(&restarted.url());
    let page = backend.get(&format!("/events?after={}", page["next_cursor"].as_str().unwrap())).await.ok();
    assert_eq!(seqs(&page), ["3", "4"]);
    let end = backend.get(&format!("/events?after={}", page["next_cursor"].as_str().unwrap())).await.ok();
    assert_eq!(end, json!({"items": [], "next_cursor": page["next_cursor"]}));
    assert_eq!(app.database.number("select count(*) from outbox").await, 0);
    backend.get("/events?after=3-1234").await.invalid("restore");
}

#[tokio::test]
async fn a_follower_gets_concurrent_writes_from_two_replicas_once_and_in_order() {
    let app = App::start().await;
    let replica = app.replica().await;
    // An open transaction must not hold the feed up.
    let mut unrelated = app.database.connect().await;
    sqlx::raw_sql("begin; create table unrelated ()").execute(&mut unrelated).await.unwrap();
    let agents = [app.frontend.clone(), app.frontend.at(&replica.url())];
    let writing = join_all((0..12).map(async |task| {
        agents[0].create(&format!("t{task}"), json!({})).await.ok();
        for round in 0..9 {
            agents[round % 2].note(&format!("t{task}"), "messages", json!({"text": "Hello"})).await.ok();
        }
    }));
    let following = async {
        let mut latest = HashMap::new();
        let mut count = 0;
        let mut after = String::new();
        while count < 120 {
            let page = agents[1].get(&format!("/events?limit=7&wait=30&after={after}")).await.ok();
            for item in page["items"].as_array().unwrap() {
                let seq = item["seq"].as_u64().unwrap();
                assert_eq!(latest.insert(item["task_id"].to_string(), seq).unwrap_or(0) + 1, seq);
                count += 1;
            }
            after = page["next_cursor"].as_str().unwrap().into();
        }
    };
    tokio::join!(writing, following);
}

/// Reads `count` events: their ids and data.
async fn read_events(stream: &mut reqwest::Response, count: usize) -> Vec<(String, Value)> {
    let mut text = String::new();
    while text.matches("}\n\n").count() < count {
        text += std::str::from_utf8(&stream.chunk().await.unwrap().expect("the stream stays open")).unwrap();
    }
    let events = text.split("\n\n").filter_map(|frame| frame.strip_prefix("id: ")?.split_once("\ndata: "));
    events.map(|(id, data)| (id.into(), serde_json::from_str(data).unwrap())).collect()
}

#[tokio::test]
async fn a_stream_is_live_honours_last_event_id_and_ends_with_its_token() {
    let app = App::start().await;
    let streaming = app.backend.with("accept", "text/event-stream");
    let mut stream = streaming.request("GET", "/events").send().await.unwrap();
    assert_eq!(
        [&stream.headers()["content-type"], &stream.headers()["x-accel-buffering"]],
        ["text/event-stream", "no"]
    );
    app.frontend.create("private", json!({})).await.ok();
    app.offered().await;
    let events = read_events(&mut stream, 2).await;
    assert_has(&events[1].1, json!({"task_id": TASK, "seq": 2, "type": "offered"}));

    let mut resumed = streaming.with("last-event-id", &events[0].0).request("GET", "/events").send().await.unwrap();
    assert_eq!(read_events(&mut resumed, 1).await, events[1..]);
    app.admin.delete(&format!("/tokens/{}", app.backend.token_id)).await.ok();
    app.frontend.note(TASK, "messages", json!({"text": "Too late"})).await.ok();
    assert!(!stream.text().await.unwrap().contains("data:"));
}

#[tokio::test]
async fn a_stream_that_began_at_now_loses_nothing_on_a_reconnect_before_its_first_event() {
    let app = App::start().await;
    app.frontend.create("before", json!({})).await.ok();
    let opening = async |agent: Agent| {
        let mut stream =
            agent.with("accept", "text/event-stream").request("GET", "/events?after=now").send().await.unwrap();
        String::from_utf8(stream.chunk().await.unwrap().unwrap().into()).unwrap()
    };
    let first = opening(app.frontend.clone()).await;
    let id = first.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    assert!(!first.contains("data:"));
    app.frontend.create("meanwhile", json!({})).await.ok();
    let second = opening(app.frontend.with("last-event-id", id)).await;
    assert!(second.contains("meanwhile") && !second.contains("before"));
}

#[tokio::test]
async fn an_inbox_has_parts_that_are_counted_and_a_queue_is_shown_only_to_those_who_see_all_of_it() {
    let app = App::start().await;
    app.in_progress().await;
    app.frontend.create("offer", packet("admin", json!({}))).await.ok();
    app.frontend.create("stuck", json!({})).await.ok();
    app.frontend.send("stuck", "escalate", because("Stuck")).await.ok();
    app.pass(3601).await;
    for (part, ids) in [("escalations", &["stuck"][..]), ("work", &["offer"]), ("flags", &[TASK]), ("retests", &[])] {
        assert_eq!(column(&app.admin.get(&format!("/inbox?part={part}")).await.ok(), "task_id"), ids);
    }
    let queues = app.admin.get("/queues").await.ok();
    assert_has(&queues["items"][0], json!({"role": "admin", "escalations": 1, "work": 1, "flags": 1, "retests": 0}));
    assert_eq!(column(&queues["items"][1]["at_work"], "task_id"), [TASK]);
    assert!(queues["items"][1]["last_seen"].is_string());
    assert_eq!(column(&app.backend.get("/queues").await.ok(), "role"), ["backend-agent"]);
    let outsider = app.admin.role("lead", json!({"kind": "human", "project": "b"})).await;
    assert_eq!(column(&outsider.get("/queues").await.ok(), "role"), ["lead"]);

    app.backend.note(TASK, "messages", json!({"text": "Still here"})).await.ok();
    assert_eq!(column(&app.frontend.get("/tasks?order=changed&limit=1").await.ok(), "task_id"), [TASK]);
    assert_eq!(outsider.get("/tasks?order=changed").await.ok()["items"], json!([]));
}

#[tokio::test]
async fn words_typed_without_spaces_find_what_they_find_with_them() {
    let app = App::start().await;
    for (id, goal) in [
        ("order", "订单导出时卡住"),
        ("base", "数据库连接卡住"),
        ("kana", "データベースの エラー"),
        ("mixed", "单号订正，住址卡片"),
    ] {
        app.frontend.create(id, json!({"goal": goal})).await.ok();
    }
    app.server.ledger.signals.index_is_current(std::time::Duration::from_secs(30)).await;
    for (words, ids) in [
        ("订单卡住", &["order"][..]),
        ("数据库卡住", &["base"]),
        ("データベースエラー", &["kana"]),
        ("订单", &["order"]),
        ("订单连接", &[]),
    ] {
        assert_eq!(column(&app.admin.get(&format!("/tasks?q={words}")).await.ok(), "task_id"), ids, "{words}");
    }
}
