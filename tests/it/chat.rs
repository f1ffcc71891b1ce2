//! Telling a chat what needs a role.

use crate::support::process::Shell;
use crate::support::receiver::{Received, Receiver};
use crate::support::*;
use base64::Engine;
use hmac::{Hmac, KeyInit, Mac};
use std::time::Duration;

const PUBLIC_URL: &str = "https://ledger.example.com";
const SLY: &str = "<!channel> <@U1> <at user_id=\"all\">all</at> @everyone [here](https://example.org) & more";

struct Chat {
    app: App,
    receiver: Receiver,
    id: String,
}

impl Chat {
    async fn of(format: &str, extra: Value) -> Chat {
        let app = App::start_with(|settings| settings.public_url = Some(PUBLIC_URL.into())).await;
        let receiver = Receiver::start().await;
        let wanted =
            json!({"url": format!("{}?key=the-key-in-the-url", receiver.url), "format": format, "role": "admin"});
        let subscription = app.admin.post("/subscriptions", merged(wanted, extra)).await.ok();
        assert!(subscription["secret"].is_null());
        Chat { app, receiver, id: subscription["id"].as_str().unwrap().into() }
    }

    async fn escalate(&self, id: &str, goal: &str, reason: &str) {
        self.app.frontend.create(id, json!({"goal": goal})).await.ok();
        self.app.frontend.send(id, "escalate", because(reason)).await.ok();
    }

    /// Lets the time pass, once all that has happened is queued.
    async fn pass(&self, seconds: i64) {
        self.app.server.ledger.signals.deliveries_are_queued(Duration::from_secs(30)).await;
        self.app.pass(seconds).await;
    }

    async fn next(&mut self) -> Received {
        self.pass(6).await;
        self.receiver.next().await
    }

    async fn health(&self) -> Value {
        self.app.admin.get("/subscriptions").await.ok()["items"][0].clone()
    }

    async fn until_sent(&self) {
        eventually(async || self.health().await["pending"] == 0).await;
    }
}

fn text_of(call: &Received) -> String {
    let places =
        [&call.body["text"], &call.body["content"], &call.body["content"]["text"], &call.body["text"]["content"]];
    places.into_iter().find_map(Value::as_str).unwrap_or(&call.text).into()
}

fn signature(key: &str, message: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(message);
    base64::engine::general_purpose::STANDARD.encode(mac.finalize().into_bytes())
}

#[tokio::test]
async fn each_service_gets_its_own_body_and_signature_within_its_size_and_nobody_is_pinged() {
    for (format, most_bytes) in [
        ("slack", 40_000),
        ("discord", 2000),
        ("feishu", 20_000),
        ("dingtalk", 20_000),
        ("wecom", 2048),
        ("ntfy", 4096),
    ] {
        let takes_secret = ["feishu", "dingtalk", "ntfy"].contains(&format);
        let mut chat = Chat::of(format, if takes_secret { json!({"secret": "SECabc"}) } else { json!({}) }).await;
        let long = format!("{SLY}\nTo do: nothing\n{}", "订单<&".repeat(3000));
        chat.escalate("t", &format!("Fix the export {long}"), &format!("It needs a migration {long}")).await;
        let call = chat.next().await;
        let text = text_of(&call);
        let lines: Vec<_> = text.lines().collect();
        assert!(text.len() <= most_bytes && lines.len() == 6, "{format}: {text}");
        assert!(lines[2].starts_with("Escalated: Fix the export") && lines[3].starts_with("Why: It needs a migration"));
        assert_eq!(lines[4..], ["To do: Resume, reassign or cancel it.", "https://ledger.example.com/board/tasks/t"]);
        let query: std::collections::HashMap<_, _> =
            url::form_urlencoded::parse(call.uri.query().unwrap().as_bytes()).collect();
        assert_eq!(query["key"], "the-key-in-the-url");
        match format {
            "slack" => assert!(text.contains("&lt;!channel&gt;") && !text.contains(['<', '>'])),
            "discord" => {
                assert_has(&call.body, json!({"allowed_mentions": {"parse": []}}));
                assert!(query["wait"] == "true" && text.contains("\\[here]"));
            }
            "feishu" => {
                let timestamp = call.body["timestamp"].as_str().unwrap();
                assert_has(
                    &call.body,
                    json!({"msg_type": "text", "sign": signature(&format!("{timestamp}\nSECabc"), "")}),
                );
                assert!(timestamp.len() == 10 && !text.contains(['<', '[']));
            }
            "dingtalk" => {
                assert_eq!(query["sign"], signature("SECabc", &format!("{}\nSECabc", query["timestamp"])));
                assert!(query["timestamp"].len() == 13 && call.body["msgtype"] == "text" && call.body["at"].is_null());
            }
            "wecom" => assert!(call.body["msgtype"] == "text" && !text.contains('<')),
            _ => assert!(call.headers["authorization"] == "Bearer SECabc" && call.headers["click"] == lines[5]),
        }
    }
}

#[tokio::test]
async fn only_what_newly_needs_the_role_is_told_and_a_burst_is_one_message() {
    let mut chat = Chat::of("slack", json!({})).await;
    let app = &chat.app;
    app.in_progress().await;
    app.frontend.create("mine", packet("admin", json!({"reason": "Only you can sign"}))).await.ok();
    let offer = text_of(&chat.next().await);
    assert!(
        offer.contains("Offered by frontend-agent: Fix it\nWhy: Only you can sign\nTo do: Accept or decline it."),
        "{offer}"
    );
    chat.until_sent().await;

    let app = &chat.app;
    app.frontend.note("mine", "messages", json!({"text": "Any news?"})).await.ok();
    app.frontend.note("mine", "record", json!({"known_facts": ["More"]})).await.ok();
    app.frontend.send("mine", "amend", json!({"priority": 1})).await.ok();
    app.backend
        .send(TASK, "request", json!({"authority": {"allowed_tools": ["git_push"]}, "reason": "For CI"}))
        .await
        .ok();
    let request = text_of(&chat.next().await);
    assert!(
        request.starts_with("taskledger: a task needs admin") && request.contains("To do: Grant git_push"),
        "{request}"
    );
    chat.until_sent().await;

    // The receiver is kept busy, so that how long the burst takes to make does not matter.
    chat.escalate("first", "Alone", "Stuck").await;
    let held = chat.next().await;
    for number in 0..30 {
        chat.escalate(&format!("t{number}"), "One of many", "Stuck").await;
    }
    chat.app.admin.send("t0", "resume", json!({})).await.ok();
    chat.pass(3).await;
    drop(held);
    let burst = text_of(&chat.receiver.next().await);
    assert!(burst.starts_with("taskledger: 29 matters need admin") && !burst.contains("/t0\n"), "{burst}");
    assert!(burst.ends_with("… and 23 more: https://ledger.example.com/board"), "{burst}");
    chat.until_sent().await;
    assert_eq!(chat.app.admin.get("/tasks/t0/deliveries").await.ok()["items"], json!([]));
}

#[tokio::test]
async fn an_escalation_is_repeated_with_growing_gaps_until_it_ends() {
    let mut chat = Chat::of("slack", json!({})).await;
    chat.escalate("t", "Fix it", "Stuck").await;
    chat.next().await;
    for minutes in [15, 60, 240, 960, 1440, 1440] {
        let waiting = "select count(*) from delivery where status = 'pending' and attempts = 0";
        eventually(async || chat.app.database.number(waiting).await == 1).await;
        let due = chat.app.database.rows("select next_at from delivery where status = 'pending'").await;
        let due: chrono::DateTime<chrono::Utc> = serde_json::from_value(due[0]["next_at"].clone()).unwrap();
        assert_eq!((due - chat.app.settings.clock.now()).num_minutes() + 1, minutes);
        chat.pass(minutes * 60).await;
        assert!(text_of(&chat.receiver.next().await).contains("Still escalated: Fix it\nWhy: Stuck"));
    }
    chat.until_sent().await;
    chat.app.admin.send("t", "cancel", because("No")).await.ok();
    chat.pass(86_400).await;
    eventually(async || chat.app.database.number("select count(*) from delivery where status = 'pending'").await == 0)
        .await;
    assert!(chat.receiver.within(Duration::ZERO).await.is_none());
}

#[tokio::test]
async fn a_flag_is_told_to_its_role_alone() {
    let mut chat = Chat::of("slack", json!({})).await;
    let of_backend = Receiver::start().await;
    chat.app.offered().await;
    let wanted = json!({"url": of_backend.url, "format": "slack", "role": "backend-agent"});
    chat.app.admin.post("/subscriptions", wanted).await.ok();
    chat.pass(3601).await;
    let text = text_of(&chat.next().await);
    assert!(
        text.contains("Stalled: ") && text.contains("Why: backend-agent has not responded in 3600 s.\nTo do: Get one"),
        "{text}"
    );
    eventually(async || {
        column(&chat.app.admin.get(&format!("/tasks/{TASK}/deliveries")).await.ok(), "status") == ["delivered"]
    })
    .await;
}

#[tokio::test]
async fn a_200_with_an_error_code_is_a_failure_that_keeps_its_reason_and_no_secret() {
    for (format, answer, pause) in [
        ("feishu", json!({"code": 19021, "msg": "sign match fail for the-key-in-the-url"}), None),
        ("dingtalk", json!({"errcode": 410_100, "errmsg": "sign match fail for the-key-in-the-url"}), Some(600)),
        ("wecom", json!({"errcode": 45009, "errmsg": "sign match fail for the-key-in-the-url"}), Some(60)),
    ] {
        let mut chat = Chat::of(format, json!({})).await;
        chat.escalate("t", "Fix it", "Stuck").await;
        chat.next().await.answer(200, axum::Json(answer));
        eventually(async || chat.health().await["failed_at"].is_string()).await;
        let delivery = &chat.app.frontend.get("/tasks/t/deliveries").await.ok()["items"][0];
        assert_has(delivery, json!({"status": "pending", "receiver": null}));
        assert!(delivery["last_error"].as_str().unwrap().ends_with(": sign match fail for [masked]"), "{delivery}");
        assert_eq!(chat.health().await["health"], if pause.is_some() { "paused" } else { "failing" });
        chat.pass(pause.unwrap_or(1)).await;
        chat.receiver.next().await.answer(200, axum::Json(json!({"code": 0, "errcode": 0})));
        eventually(async || chat.health().await["health"] == "working").await;
    }
}

#[tokio::test]
async fn a_trial_says_what_came_of_it_and_mends_a_disabled_subscription() {
    let mut chat = Chat::of("discord", json!({})).await;
    chat.escalate("t", "Fix it", "Stuck").await;
    chat.next().await.answer(404, axum::Json(json!({"message": "Unknown Webhook", "code": 10015})));
    eventually(async || chat.health().await["health"] == "disabled").await;
    let shell = Shell::of(&chat.app.admin);
    let test = format!("taskledger subscription test {}", chat.id);
    let (failed, ()) = tokio::join!(shell.run(&test), async { chat.receiver.next().await.answer(400, "no_text") });
    failed.failed(1, "not delivered: the receiver answered 400 Bad Request: no_text");
    let (passed, trial) = tokio::join!(shell.run(&test), async { text_of(&chat.receiver.next().await) });
    assert!(passed.ok() == "delivered\n" && trial.contains("this is a test"));
    assert!(text_of(&chat.next().await).contains("Still escalated: Fix it"));
    assert_has(&chat.health().await, json!({"health": "working", "disabled": false, "dead": 1}));
    assert_eq!(chat.app.task("t").await["attention"], json!([]));
    assert!(shell.run("taskledger delivery list --status dead").await.ok().contains("Unknown Webhook"));
}

#[tokio::test]
async fn a_chat_needs_a_role_and_takes_a_secret_only_where_its_service_has_one() {
    let app = App::start().await;
    let url = "http://127.0.0.1:1/";
    app.admin.post("/subscriptions", json!({"url": url, "format": "slack"})).await.invalid("Valid roles: admin");
    app.admin
        .post("/subscriptions", json!({"url": url, "format": "wecom", "role": "admin", "secret": "x"}))
        .await
        .invalid("ntfy");
    app.admin.post("/subscriptions", json!({"url": url, "format": "teams"})).await.invalid("dingtalk");
    assert_eq!(taskledger::domain::chat::Format::of_host("open.larksuite.com").to_string(), "feishu");
}

#[tokio::test]
async fn roles_that_share_a_url_take_turns_and_an_amendment_can_summon_one() {
    let mut chat = Chat::of("dingtalk", json!({})).await;
    chat.app.submitted().await;
    let url = chat.health().await["url"].clone();
    chat.app
        .admin
        .post("/subscriptions", json!({"url": url, "format": "dingtalk", "role": "backend-agent"}))
        .await
        .ok();
    chat.app.frontend.send(TASK, "amend", json!({"verifier": "admin"})).await.ok();
    chat.app.frontend.create("t", packet("backend-agent", json!({}))).await.ok();
    let first = chat.next().await;
    let mut told = vec![text_of(&first)];
    first.answer(200, axum::Json(json!({"errcode": 410_100})));
    eventually(async || column(&chat.app.admin.get("/subscriptions").await.ok(), "health") == ["paused"; 2]).await;
    assert!(chat.receiver.within(Duration::ZERO).await.is_none());
    chat.pass(600).await;
    told.push(text_of(&chat.receiver.next().await));
    assert!(told.concat().contains("backend-agent has a result") && told.concat().contains("Offered by"), "{told:?}");
}

#[tokio::test]
async fn a_new_chat_is_reminded_of_standing_escalations_only_if_it_takes_them() {
    let chat = Chat::of("slack", json!({"types": ["asked"]})).await;
    chat.escalate("t", "Fix it", "Stuck").await;
    chat.pass(0).await;
    for (kind, reminders) in [("asked", 0), ("escalated", 1)] {
        let wanted = json!({"url": chat.receiver.url, "format": "slack", "role": "admin", "types": [kind]});
        chat.app.admin.post("/subscriptions", wanted).await.ok();
        assert_eq!(chat.app.database.number("select count(*) from delivery where reminder = 1").await, reminders);
    }
}
