//! Signed deliveries that retry, and the addresses that they may reach.

use crate::support::receiver::Receiver;
use crate::support::*;
use std::time::Duration;
use taskledger::outbound::is_reachable;

async fn subscribed(app: &App, extra: Value) -> (Receiver, Value) {
    let receiver = Receiver::start().await;
    let subscription = app.admin.post("/subscriptions", merged(json!({"url": receiver.url}), extra)).await.ok();
    (receiver, subscription)
}

/// The task's first delivery, once it has every field of `expected`.
async fn delivery_becomes(app: &App, expected: Value) -> Value {
    let delivery = async || app.admin.get("/tasks/t/deliveries").await.ok()["items"][0].clone();
    eventually(async || {
        let delivery = delivery().await;
        expected.as_object().unwrap().iter().all(|(field, value)| delivery[field] == *value)
    })
    .await;
    delivery().await
}

#[tokio::test]
async fn a_receiver_that_fails_twice_gets_one_webhook_id_three_times() {
    let app = App::start().await;
    let (mut receiver, subscription) = subscribed(&app, json!({})).await;
    app.frontend.create("t", json!({})).await.ok();
    let before = app.task("t").await;
    let mut ids = Vec::new();
    for status in [500, 302, 200] {
        let call = receiver.next().await;
        assert!(call.verifies_with(&subscription["secret"]) && !call.verifies_with(&json!("whsec_AAAA")));
        assert_eq!(call.headers["content-type"], "application/cloudevents+json");
        ids.push(call.id());
        call.answer(status, [("location", receiver.url.replace("hook", "elsewhere"))]);
    }
    let delivery = delivery_becomes(&app, json!({"status": "delivered", "attempts": 3})).await;
    assert!(ids.iter().all(|id| *id == delivery["id"]));
    assert_eq!(app.task("t").await, before);
}

#[tokio::test]
async fn a_dead_delivery_can_be_sent_again() {
    let app = App::start().await;
    let (mut receiver, _) = subscribed(&app, json!({})).await;
    app.frontend.create("t", json!({})).await.ok();
    for _ in 0..4 {
        receiver.next().await.answer(503, ());
    }
    let dead = delivery_becomes(
        &app,
        json!({"status": "dead", "attempts": 4, "last_error": "the receiver answered 503 Service Unavailable"}),
    )
    .await;
    app.admin.post(&format!("/deliveries/{}/retry", dead["id"].as_str().unwrap()), json!({})).await.ok();
    assert_eq!(receiver.next().await.id(), dead["id"]);
    delivery_becomes(&app, json!({"status": "delivered", "attempts": 5})).await;
}

#[tokio::test]
async fn retry_after_is_heeded_and_410_disables() {
    let app = App::start().await;
    let (mut receiver, _) = subscribed(&app, json!({})).await;
    app.frontend.create("t", json!({})).await.ok();
    receiver.next().await.answer(429, [("retry-after", "1800")]);
    let waiting = delivery_becomes(&app, json!({"last_error": "the receiver answered 429 Too Many Requests"})).await;
    let due: chrono::DateTime<chrono::Utc> = serde_json::from_value(waiting["next_attempt_at"].clone()).unwrap();
    assert!((due - app.settings.clock.now()).num_seconds() > 1700);
    app.pass(1801).await;
    receiver.next().await.answer(410, ());
    eventually(async || app.admin.get("/subscriptions").await.ok()["items"][0]["disabled"] == true).await;
    app.frontend.note("t", "messages", json!({"text": "Unheard"})).await.ok();
    assert_eq!(column(&app.admin.get("/tasks/t/deliveries").await.ok(), "status"), ["dead"]);
}

#[tokio::test]
async fn a_receiver_that_hangs_delays_no_other() {
    let app = App::start().await;
    let (_hanging, _) = subscribed(&app, json!({})).await;
    let (mut healthy, _) = subscribed(&app, json!({})).await;
    futures_util::future::join_all((0..150).map(|_| app.frontend.post("/tasks", json!({"goal": "x"})))).await;
    for _ in 0..150 {
        healthy.next().await;
    }
    // Not one of the hanging receiver's calls had timed out by then.
    assert_eq!(app.database.number("select count(*) from delivery where last_error is not null").await, 0);
}

#[tokio::test]
async fn a_subscription_keeps_to_its_role_and_types() {
    let app = App::start().await;
    let (mut receiver, subscription) =
        subscribed(&app, json!({"role": "backend-agent", "types": ["created", "taskledger.task.accepted"]})).await;
    app.frontend.create("private", json!({})).await.ok();
    app.in_progress().await;
    assert_eq!(
        column(&app.admin.get(&format!("/tasks/{TASK}/deliveries")).await.ok(), "type"),
        ["created", "accepted"]
    );
    assert_eq!(app.admin.get("/tasks/private/deliveries").await.ok()["items"], json!([]));
    assert_eq!(receiver.next().await.body["subject"], TASK);
    assert!(!app.admin.get("/subscriptions").await.text.contains("whsec_"));
    app.admin.delete(&format!("/subscriptions/{}", subscription["id"].as_str().unwrap())).await.ok();
    app.admin.post("/subscriptions", json!({"url": receiver.url, "types": ["closed"]})).await.invalid("retest_passed");
}

#[test]
fn only_public_or_allowed_addresses_are_reachable() {
    let reachable = |address: &str, allowed: &[&str]| {
        is_reachable(address.parse().unwrap(), &allowed.iter().map(|net| net.parse().unwrap()).collect::<Vec<_>>())
    };
    let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.169.254 100.64.0.1 224.0.0.1 255.255.255.255 \
        ::1 :: fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1";
    assert_eq!(private.split_whitespace().find(|address| reachable(address, &[])), None);
    assert_eq!(
        ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
            .into_iter()
            .find(|address| !reachable(address, &[])),
        None
    );
    assert!(reachable("::ffff:10.0.0.1", &["10.0.0.0/8"]) && !reachable("192.168.0.1", &["10.0.0.0/8"]));
}

#[tokio::test]
async fn loopback_is_out_of_reach_by_default() {
    let app = App::start_with(|settings| settings.webhook_allow.clear()).await;
    let mut receiver = Receiver::start().await;
    for host in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1"] {
        let url = receiver.url.replace("127.0.0.1", host);
        app.admin.post("/subscriptions", json!({"url": url})).await.invalid("TASKLEDGER_WEBHOOK_ALLOW");
        app.admin.put("/roles/gated", json!({"handoff_gate": url})).await.invalid("TASKLEDGER_WEBHOOK_ALLOW");
    }
    app.admin.post("/subscriptions", json!({"url": "file:///etc/passwd"})).await.invalid("http or https");

    // With only IPv6 loopback allowed, the name passes the early check, and the resolver must drop 127.0.0.1.
    let narrow = App::start_with(|settings| settings.webhook_allow = vec!["::1/128".parse().unwrap()]).await;
    narrow.admin.post("/subscriptions", json!({"url": receiver.url.replace("127.0.0.1", "localhost")})).await.ok();
    narrow.frontend.create("t", json!({})).await.ok();
    delivery_becomes(&narrow, json!({"status": "dead"})).await;
    assert!(receiver.within(Duration::ZERO).await.is_none());
}

#[tokio::test]
async fn a_429_pauses_the_whole_subscription_on_every_replica() {
    let app = App::start().await;
    let _replica = app.replica().await;
    let (mut receiver, _) = subscribed(&app, json!({})).await;
    let (mut other, _) = subscribed(&app, json!({})).await;
    app.frontend.create("t", json!({})).await.ok();
    receiver.next().await.answer(429, [("retry-after", "600")]);
    eventually(async || app.admin.get("/subscriptions").await.ok()["items"][0]["health"] == "paused").await;
    app.frontend.create("later", json!({})).await.ok();
    while other.next().await.body["subject"] != "later" {}
    assert!(column(&app.admin.get("/tasks/later/deliveries").await.ok(), "attempts").contains(&"0".into()));
    assert!(receiver.within(Duration::ZERO).await.is_none());
    app.pass(601).await;
    assert_ne!(receiver.next().await.id(), receiver.next().await.id());
}

#[tokio::test]
async fn each_ledger_has_its_own_source() {
    let mut sources = Vec::new();
    for _ in 0..2 {
        let app = App::start().await;
        assert_eq!(app.replica().await.ledger.id, app.server.ledger.id);
        let (mut receiver, subscription) = subscribed(&app, json!({})).await;
        let path = format!("/subscriptions/{}/test", subscription["id"].as_str().unwrap());
        let answering = async {
            let trial = receiver.next().await;
            assert!(
                trial.verifies_with(&subscription["secret"]) && trial.body["type"] == "taskledger.subscription.test"
            );
            trial.body["source"].clone()
        };
        let (tested, source) = tokio::join!(app.admin.post(&path, json!({})), answering);
        assert_eq!(tested.ok()["delivered"], true);
        sources.push(source);
    }
    assert_ne!(sources[0], sources[1]);
}

#[tokio::test]
async fn a_failing_subscription_comes_to_the_admin_once_and_again_after_it_has_recovered() {
    let app = App::start_with(|settings| settings.retry_delays.clear()).await;
    let (mut receiver, _) = subscribed(&app, json!({"types": ["created"]})).await;
    let mut deliver = async |id: &str, status| {
        app.frontend.create(id, json!({})).await.ok();
        receiver.next().await.answer(status, "over quota");
        eventually(async || {
            app.admin.get(&format!("/tasks/{id}/deliveries")).await.ok()["items"][0]["finished_at"].is_string()
        })
        .await;
        app.pass(1).await;
        app.admin.inbox().await
    };
    for (id, status) in [("a", 500), ("b", 500), ("c", 200), ("d", 500)] {
        assert_eq!(deliver(id, status).await, ["a"]);
    }
    app.frontend.send("a", "cancel", because("No")).await.ok();
    assert_eq!(app.task("a").await["attention"], json!(["delivery_failed"]));
    app.admin.note("a", "dismiss", json!({})).await.ok();
    assert_eq!(deliver("e", 500).await, ["e"]);
    app.admin.note("e", "dismiss", json!({})).await.ok();
    assert_eq!(deliver("f", 500).await, [""; 0]);
    assert_eq!(deliver("g", 410).await, ["g"]);

    let dead = app.admin.all("/deliveries?status=dead&limit=2").await;
    assert_eq!(column(&dead.clone().into(), "task_id"), ["g", "f", "e", "d", "b", "a"]);
    assert_has(&dead[1], json!({ "last_error": "the receiver answered 500 Internal Server Error: over quota"}));
    assert_eq!(format!("http://{}/hook", dead[1]["receiver"].as_str().unwrap()), receiver.url);
    assert_eq!(app.backend.get("/deliveries?status=dead").await.ok()["items"], json!([]));
    assert_eq!(column(&app.admin.get("/deliveries?status=delivered").await.ok(), "task_id"), ["c"]);
    assert_eq!(
        column(&app.admin.get("/tasks?limit=5").await.ok(), "has_dead_delivery"),
        ["true", "true", "true", "true", "null"]
    );
    app.admin.post(&format!("/deliveries/{}/retry", dead[0]["id"].as_str().unwrap()), json!({})).await.ok();
    assert_eq!(app.admin.inbox().await, [""; 0]);
    assert_eq!(app.database.faults().await, [""; 0]);
}
