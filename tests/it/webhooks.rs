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
