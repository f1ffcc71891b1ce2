//! Asking for authority, granting it, and being told when it is not what was meant.

use crate::support::*;

async fn with_dev() -> (App, Agent) {
    let app = App::start().await;
    let scope = json!({"allowed_tools": ["read", "write", "push"], "allowed_repositories": ["*"]});
    let default = json!({"allowed_tools": ["read", "write"], "allowed_repositories": ["*"]});
    let dev =
        app.admin.role("dev", json!({"scope": scope, "default_authority": default, "can_handoff_to": ["*"]})).await;
    (app, dev)
}

async fn ruling(agent: &Agent, tool: &str) -> Value {
    agent.post("/authorize", json!({"task_id": "t", "tool": tool, "repository": "shop"})).await.ok()
}

fn tools(names: &[&str]) -> Value {
    json!({"allowed_tools": names})
}

#[tokio::test]
async fn a_grant_adds_what_was_requested_and_an_answer_refuses_it() {
    let (app, dev) = with_dev().await;
    let offered =
        app.frontend.create("t", packet("dev", json!({"authority": {"denied_actions": ["push"]}}))).await.ok();
    assert_eq!(offered["warnings"], Value::Null);
    dev.take("t").await;
    assert_eq!(ruling(&dev, "write").await["allowed"], true, "the role's default");
    assert!(ruling(&dev, "push").await["reason"].as_str().unwrap().contains("send `request`"));

    let wish = json!({"authority": tools(&["push"]), "reason": "CI needs it"});
    app.frontend.send("t", "request", wish.clone()).await.refused(403, "not_holder");
    assert_has(
        &dev.send("t", "request", wish.clone()).await.ok(),
        json!({"state": "NEEDS_INFO", "waiting_on": "admin"}),
    );
    dev.send("t", "grant", json!({})).await.refused(403, "forbidden");
    app.admin.send("t", "resume", json!({"answer": "Not yet"})).await.ok();
    assert_eq!(ruling(&dev, "push").await["allowed"], false);
    app.admin.send("t", "grant", json!({})).await.invalid("Nothing has been requested");

    dev.send("t", "request", wish).await.ok();
    assert!(app.admin.context("t", "").await.contains("/grant"));
    assert_eq!(app.admin.send("t", "grant", json!({})).await.ok()["state"], "IN_PROGRESS");
    assert_eq!(app.task("t").await["holder_scope"]["allowed_tools"], json!(["read", "write", "push"]));
    assert_eq!(ruling(&dev, "push").await["allowed"], true);
    assert!(dev.context("t", "").await.contains("Granted: `push`"));
    assert_eq!(app.database.faults().await, [""; 0]);
}

#[tokio::test]
async fn a_small_grant_does_not_hand_a_role_what_it_wrote() {
    let (app, dev) = with_dev().await;
    let everything = json!({"allowed_tools": ["*"], "allowed_repositories": ["*"]});
    dev.create("t", packet("backend-agent", json!({"authority": everything}))).await.ok();
    app.backend.take("t").await;
    app.admin.send("t", "grant", json!({"authority": tools(&["read"])})).await.ok();
    app.backend.send("t", "offer", onward("dev")).await.ok();
    dev.take("t").await;
    assert_eq!(ruling(&dev, "push").await["allowed"], false);
    app.admin.send("t", "grant", json!({"authority": tools(&["read"])})).await.ok();
    assert_eq!(ruling(&dev, "push").await["allowed"], false);
}

#[tokio::test]
async fn a_reply_says_when_authority_is_empty_out_of_reach_or_taken_away() {
    let (app, dev) = with_dev().await;
    let warned = |reply: Reply, words: &str| {
        let warnings = reply.ok()["warnings"].to_string();
        assert!(warnings.contains(words), "{warnings}");
    };
    warned(app.frontend.create("bare", packet("backend-agent", json!({}))).await, "gets no tool");
    warned(
        app.frontend.create("t", packet("dev", json!({"authority": tools(&["read", "deploy"])}))).await,
        "cannot use `deploy`",
    );
    app.admin.send("t", "grant", json!({"authority": tools(&["write"])})).await.ok();
    dev.take("t").await;
    warned(
        dev.send("t", "request", json!({"authority": tools(&["refund"]), "reason": "Why not"})).await,
        "cannot use `refund`",
    );
    warned(
        app.admin.send("t", "amend", json!({"authority": tools(&["push"])})).await,
        "took away `read`, `deploy`, `write`",
    );
}
