//! The board's sessions and forms, over plain HTTP. `tests/outside` drives it in a browser.

use crate::support::process::{self, Served, Shell};
use crate::support::*;
use nix::sys::signal::Signal;

async fn submit(browser: &Agent, path: &str, fields: &[(&str, &str)]) -> Reply {
    browser.post_text(path, url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()).await
}

fn with_cookie_of(reply: &Reply, url: &str) -> Agent {
    Agent::new(url, "").with("cookie", reply.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap())
}

/// A signed-in browser, and its CSRF token.
pub async fn sign_in(agent: &Agent) -> (Agent, String) {
    let browser = with_cookie_of(
        &submit(&Agent::new(&agent.url, ""), "/board/login", &[("token", &agent.token)]).await,
        &agent.url,
    );
    let page = browser.get("/board").await.text;
    (browser, page.split("name=\"_csrf\" value=\"").nth(1).unwrap()[..32].into())
}

#[tokio::test]
async fn a_session_is_private_and_ends_with_its_token_or_a_sign_out() {
    let app = App::start().await;
    let anyone = Agent::new(&app.server.url(), "");
    for path in ["/board", "/board/tasks", "/board/tasks/t", "/board/new", "/board/stats", "/board/team", "/board/live"]
    {
        assert!(anyone.get(path).await.headers["location"].to_str().unwrap().starts_with("/board/login"), "{path}");
    }
    assert_eq!(submit(&anyone, "/board/login", &[("token", "wrong")]).await.status, 401);
    assert_eq!(
        submit(&anyone.with("origin", "https://example.com"), "/board/login", &[("token", ADMIN_TOKEN)]).await.status,
        403
    );
    let signed_in = submit(&anyone, "/board/login", &[("token", ADMIN_TOKEN), ("next", "//example.com/board")]).await;
    let cookie = signed_in.headers["set-cookie"].to_str().unwrap();
    assert!(
        cookie.contains("HttpOnly; SameSite=Lax")
            && !cookie.contains(ADMIN_TOKEN)
            && signed_in.headers["location"] == "/board"
    );
    assert!(signed_in.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    with_cookie_of(&signed_in, &anyone.url).get("/tasks").await.refused(401, "unauthenticated");

    let (leaving, csrf) = sign_in(&app.admin).await;
    let (revoked, _) = sign_in(&app.backend).await;
    submit(&leaving, "/board/logout", &[("_csrf", &csrf)]).await;
    app.admin.delete(&format!("/tokens/{}", app.backend.token_id)).await.ok();
    assert_eq!([leaving.get("/board").await.status, revoked.get("/board").await.status], [303, 303]);
}

#[tokio::test]
async fn a_link_signs_in_once_and_expires() {
    let app = App::start().await;
    let shell = Shell::of(&app.admin);
    let anyone = Agent::new(&app.server.url(), "");
    let link = async || shell.run("taskledger board").await.ok().trim().strip_prefix(&anyone.url).unwrap().to_owned();
    let used = link().await;
    let late = link().await;
    // As the previews of a chat ask for it.
    assert!(!Reply::of(anyone.request("HEAD", &used)).await.headers.contains_key("set-cookie"));
    let preview = with_cookie_of(&anyone.get(&used).await, &anyone.url);
    assert_eq!(with_cookie_of(&anyone.get(&used).await, &anyone.url).get("/board").await.status, 200);
    assert_eq!([preview.get("/board").await.status, anyone.get(&used).await.status], [303, 401]);
    app.pass(601).await;
    assert_eq!([anyone.get(&used).await.status, anyone.get(&late).await.status], [401, 401]);
}

#[tokio::test]
async fn forms_need_their_token_and_the_apis_rules_hold() {
    let app = App::start().await;
    app.offered().await;
    let (admin, csrf) = sign_in(&app.admin).await;
    let (stranger, own_csrf) = sign_in(&app.admin.role("stranger", json!({})).await).await;
    let path = format!("/board/tasks/{TASK}/cancel");
    let cancel = |csrf| [("_csrf", csrf), ("_version", "2"), ("reason", "No")];
    assert_eq!(submit(&admin, &path, &cancel("")).await.status, 403);
    assert_eq!(submit(&admin, &path, &cancel(&own_csrf)).await.status, 403);
    assert_eq!(submit(&admin.with("sec-fetch-site", "same-site"), &path, &cancel(&csrf)).await.status, 403);
    assert_eq!(
        [
            submit(&stranger, &path, &cancel(&own_csrf)).await.status,
            stranger.get(&format!("/board/tasks/{TASK}")).await.status
        ],
        [404, 404]
    );
    assert!(
        !stranger.get("/board/tasks").await.text.contains(TASK)
            && admin.get("/board/tasks?state=OFFERED").await.text.contains(TASK)
    );
    assert_eq!(submit(&admin, &path, &cancel(&csrf)).await.status, 303);
}

#[tokio::test]
async fn a_stale_form_keeps_what_was_typed_and_an_amendment_sends_only_what_was_edited() {
    let app = App::start().await;
    app.offered().await;
    let (admin, csrf) = sign_in(&app.admin).await;
    app.frontend.send(TASK, "amend", json!({"priority": 0, "reason": "Customers are calling"})).await.ok();
    let amend = |version| {
        [
            ("_csrf", &*csrf),
            ("_version", version),
            ("_seq", "2"),
            ("_key", version),
            ("goal", "New\r\ngoal"),
            ("_was_goal", "Old"),
            ("priority", "2"),
            ("_was_priority", "2"),
        ]
    };
    let stale = submit(&admin, &format!("/board/tasks/{TASK}/amend"), &amend("2")).await;
    assert!(
        stale.status == 409
            && ["Customers are calling", "New\ngoal</textarea>", "name=\"_version\" value=\"3\""]
                .iter()
                .all(|words| stale.text.contains(words))
    );
    for _ in 0..2 {
        assert_eq!(submit(&admin, &format!("/board/tasks/{TASK}/amend"), &amend("3")).await.status, 303);
    }
    assert_has(&app.task(TASK).await, json!({"goal": "New\ngoal", "priority": 0, "version": 4}));
}

#[tokio::test]
async fn metrics_and_logs_tell_what_happened_and_hold_no_secret() {
    let home = tempfile::tempdir().unwrap();
    let database = Database::create().await;
    let log = std::fs::File::create(home.path().join("log")).unwrap();
    let served = Served::start(
        process::serve(home.path())
            .env("TASKLEDGER_DATABASE_URL", database.url())
            .env_remove("TASKLEDGER_LOG")
            .stderr(log),
    )
    .await;
    let (frontend, _) = served.admin.standard_roles().await;
    let traced = frontend.with("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01");
    let request_id = traced.post_text("/tasks", HANDOFF).await.headers["x-request-id"].to_str().unwrap().to_owned();
    frontend
        .note(TASK, "escalate", json!({"expected_version": 1, "reason": "x"}))
        .await
        .refused(409, "version_conflict");
    frontend.send(TASK, "escalate", because("x")).await.ok();
    let link = served.admin.post("/login-links", json!({})).await.ok()["path"].as_str().unwrap().to_owned();
    served.admin.get(&link).await;
    let metrics = frontend.get("/metrics").await.text;
    let expected = [
        "requests_total{operation=\"create\",outcome=\"ok\"} 1",
        "conflicts_total 1",
        "escalations_total 1",
        "batch_size_count 3",
        "outbox_lag_seconds ",
        "deliveries",
    ];
    assert!(expected.iter().all(|line| metrics.contains(&format!("taskledger_{line}"))), "{metrics}");
    served.stop(Signal::SIGTERM).await;

    let log = std::fs::read_to_string(home.path().join("log")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["request_id"] == request_id).unwrap();
    assert_has(
        line,
        json!({"operation": "create", "status": 201, "role": "frontend-agent", "trace_id": "4bf92f3577b34da6a3ce929d0e0e4736"}),
    );
    assert!([ADMIN_TOKEN, "tl_", "orders"].iter().all(|secret| !log.contains(secret) && !metrics.contains(secret)));
}
