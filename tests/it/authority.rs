//! Authority, locks and once-only actions.

use crate::support::process::Shell;
use crate::support::*;
use futures_util::future::join_all;

/// `allowed`, or the layer that denied.
async fn ruling(agent: &Agent, task: &str, intent: Value) -> String {
    let base = json!({"task_id": task, "tool": "patch_write", "repository": "backend-orders"});
    let ruling = agent.post("/authorize", merged(base, intent)).await.ok();
    assert_eq!(ruling["allowed"] == true, ruling["reason"].is_null());
    ruling["denied_by"].as_str().unwrap_or("allowed").into()
}

#[tokio::test]
async fn each_layer_can_deny() {
    let app = App::start().await;
    let creator = app.admin.token(json!({"role": "frontend-agent", "user": "reporter"})).await;
    let holder = app.admin.token(json!({"role": "backend-agent", "user": "on-call"})).await;
    for (path, scope) in [
        ("user/reporter", json!({"denied_actions": ["force_push"]})),
        ("user/on-call", json!({"allowed_repositories": ["backend-orders", "backend-users", "web"]})),
        ("tool/patch_write", json!({"allowed_repositories": ["backend-orders"]})),
        ("resource/orders-db", json!({"allowed_tools": ["sql_read"]})),
    ] {
        app.admin.put(&format!("/scopes/{path}"), scope).await.ok();
    }
    let authority = json!({"allowed_repositories": ["*"], "allowed_tools": ["patch_*", "sql_*"], "allowed_resources": ["orders-db"], "denied_actions": ["sql_drop"]});
    creator.create("t", packet("backend-agent", json!({"authority": authority}))).await.ok();
    holder.take("t").await;
    for (intent, expected) in [
        (json!({}), "allowed"),
        (json!({"tool": "sql_read", "repository": null, "resource": "orders-db"}), "allowed"),
        (json!({"tool": "shell"}), "task"),
        (json!({"tool": "sql_drop"}), "task"),
        (json!({"action": "sql_drop"}), "task"),
        (json!({"repository": null}), "task"),
        (json!({"repository": "web"}), "role"),
        (json!({"action": "force_push"}), "user"),
        (json!({"repository": "backend-billing"}), "user"),
        (json!({"repository": "backend-users"}), "tool"),
        (json!({"resource": "orders-db"}), "resource"),
    ] {
        assert_eq!(ruling(&holder, "t", intent.clone()).await, expected, "{intent}");
    }
    assert_eq!(ruling(&app.backend, "t", json!({})).await, "holder");
    assert!(holder.context("t", "").await.contains("Repositories: [\"backend-orders\",\"backend-users\"]"));
    app.admin.delete("/scopes/tool/patch_write").await.ok();
    assert_eq!(ruling(&holder, "t", json!({"repository": "backend-users"})).await, "allowed");
}

#[tokio::test]
async fn authority_ends_when_responsibility_does() {
    let app = App::start().await;
    let scope = json!({"allowed_repositories": ["*"], "allowed_tools": ["*"]});
    let next = app.admin.role("next", json!({"scope": scope})).await;
    app.admin.put("/roles/frontend-agent", json!({"can_handoff_to": ["*"], "retest_scope": scope})).await.ok();
    let allowed = async |intent: Value| {
        let rulings = join_all([&app.frontend, &app.backend, &next].map(|agent| {
            agent.post(
                "/authorize",
                merged(json!({"task_id": TASK, "tool": "test_run", "repository": "backend-orders"}), intent.clone()),
            )
        }))
        .await;
        ["frontend", "backend", "next"]
            .into_iter()
            .zip(rulings)
            .filter(|(_, reply)| reply.body["allowed"] == true)
            .map(|(name, _)| name)
            .collect::<String>()
    };
    app.offered().await;
    assert_eq!(allowed(json!({})).await, "");
    for (agent, command, body, holder) in [
        (&app.backend, "accept", json!({}), "backend"),
        (&app.backend, "escalate", because("x"), ""),
        (&app.admin, "resume", json!({}), "backend"),
        (&app.backend, "offer", onward("next"), "backend"),
        (&next, "accept", json!({}), "next"),
        (&next, "submit-result", result(COMMIT), "frontend"),
        (&app.frontend, "retest", json!({"passed": false, "reason": "x"}), "next"),
        (&next, "release", because("x"), ""),
        (&next, "takeover", json!({}), "next"),
        (&app.frontend, "cancel", because("x"), ""),
    ] {
        agent.send(TASK, command, body).await.ok();
        assert_eq!(allowed(json!({})).await, holder, "after {command}");
        assert_eq!(allowed(json!({"action": "production_write"})).await, "", "after {command}");
    }
}

#[tokio::test]
async fn a_role_cannot_widen_its_own_authority_and_only_a_human_lifts_a_denial() {
    let app = App::start().await;
    let everything = json!({"authority": {"allowed_repositories": ["*"], "allowed_tools": ["*"]}});
    app.backend.create("solo", everything.clone()).await.ok();
    app.backend.send("solo", "start", json!({})).await.ok();
    assert_eq!(ruling(&app.backend, "solo", json!({})).await, "task");
    app.admin.send("solo", "reassign", json!({"to_role": "backend-agent", "reason": "Carry on"})).await.ok();
    app.backend.take("solo").await;
    assert_eq!(ruling(&app.backend, "solo", json!({})).await, "task");

    app.in_progress().await;
    app.backend
        .create("child", packet("backend-agent", merged(json!({"parent": TASK}), everything.clone())))
        .await
        .ok();
    app.backend.take("child").await;
    assert_eq!(ruling(&app.backend, "child", json!({})).await, "task");
    assert_eq!(app.task("child").await["authority"]["denied_actions"], json!(["production_write"]));
    app.backend.send(TASK, "offer", merged(onward("backend-agent"), everything.clone())).await.ok();
    app.backend.take(TASK).await;
    assert_eq!(
        [ruling(&app.backend, TASK, json!({})).await, ruling(&app.backend, TASK, json!({"tool": "shell"})).await],
        ["allowed", "task"]
    );

    assert_eq!(ruling(&app.backend, TASK, json!({"action": "production_write"})).await, "task");
    app.admin.send(TASK, "amend", everything).await.ok();
    assert_eq!(ruling(&app.backend, TASK, json!({"action": "production_write"})).await, "allowed");
}

#[tokio::test]
async fn the_pre_push_hook_lets_only_the_holder_push() {
    let app = App::start().await;
    let authority = json!({"authority": {"allowed_repositories": ["backend-orders"], "allowed_tools": ["git_push"], "denied_actions": ["push:main", "force_push"]}});
    app.frontend.create("t", packet("backend-agent", authority)).await.ok();
    let shell = Shell::of(&app.backend);
    let setup = "git init -q --bare backend-orders.git && git init -q work && cd work && git remote add origin ../backend-orders.git \
        && cp $EXAMPLES/hooks/pre-push .git/hooks/ && git commit -q --allow-empty -m one";
    shell.run(setup).await.ok();
    let push = async |before: &str, what: &str| {
        shell.run(&format!("cd work && {before} TASKLEDGER_TASK=t git push -q origin {what}")).await
    };
    push("", "HEAD:refs/heads/fix").await.failed(1, "denied by holder");
    app.backend.take("t").await;
    push("", "HEAD:refs/heads/fix").await.ok();
    push("", "HEAD:refs/heads/main").await.failed(1, "denies `push:main`");
    push("git commit -q --amend --allow-empty -m two &&", "+HEAD:refs/heads/fix")
        .await
        .failed(1, "denies `force_push`");
    push("TASKLEDGER_URL=http://127.0.0.1:1", "HEAD:refs/heads/other").await.failed(1, "No ledger answers");
    shell.run("cd work && git push -q origin HEAD:refs/heads/other").await.failed(1, "TASKLEDGER_TASK");
    assert_eq!(shell.run("git -C backend-orders.git branch").await.ok().trim(), "fix");
}

#[tokio::test]
async fn locks_are_all_or_none_with_a_rising_fence() {
    let app = App::start().await;
    let replica = app.replica().await;
    let tasks = ["a", "b", "c", "d"];
    for id in tasks {
        app.frontend.create(id, packet("backend-agent", json!({}))).await.ok();
        app.backend.take(id).await;
    }
    let agents = [app.backend.clone(), app.backend.at(&replica.url())];
    let tries = join_all(
        tasks
            .iter()
            .zip(agents.iter().cycle())
            .map(|(id, agent)| agent.note(id, "locks", json!({"resources": [id, "schema"]}))),
    )
    .await;
    let (won, lost): (Vec<_>, Vec<_>) = tasks.into_iter().zip(tries).partition(|(_, reply)| reply.status == 200);
    let ([(winner, first)], (loser, refusal)) = (&won[..], &lost[0]) else { panic!("{won:?}") };
    assert!(refusal.body["code"] == "locked" && refusal.text.contains("locked by `backend-agent`"));
    assert_eq!(app.database.number("select count(*) from lock").await, 2);

    let (second, _) = tokio::join!(app.backend.note(loser, "locks?wait=30", json!({"resources": ["schema"]})), async {
        app.until_waiting(1).await;
        agents[1].delete(&format!("/tasks/{winner}/locks?resource=schema")).await.ok()
    });
    assert!(second.ok()["fence"].as_i64() > first.body["fence"].as_i64());
    for id in [winner, loser] {
        app.frontend.send(id, "cancel", because("Done")).await.ok();
    }
    assert_eq!(app.database.number("select count(*) from lock").await, 0);
}

#[tokio::test]
async fn an_action_proceeds_once_across_holders_unless_it_failed() {
    let app = App::start().await;
    app.in_progress().await;
    let (refund, path) = (
        json!({"key": "refund/881", "description": "Refund order 881"}),
        format!("/tasks/{TASK}/actions/refund%2F881"),
    );
    let tries = join_all((0..8).map(|_| app.backend.note(TASK, "actions", refund.clone()))).await;
    assert_eq!(tries.iter().filter(|reply| reply.body["proceed"] == true).count(), 1);

    let next = app.backend.instance("next");
    next.send(TASK, "takeover", json!({})).await.ok();
    assert_has(&next.note(TASK, "actions", refund.clone()).await.ok(), json!({"proceed": false, "outcome": "unknown"}));
    app.backend.put(&path, json!({"outcome": "failed"})).await.refused(403, "not_holder");
    next.put(&path, json!({"outcome": "failed"})).await.ok();
    assert_eq!(next.note(TASK, "actions", refund.clone()).await.ok()["proceed"], true);
    next.put(&path, json!({"outcome": "done"})).await.ok();
    next.put(&path, json!({"outcome": "failed"})).await.refused(409, "illegal_transition");
    assert_has(&next.note(TASK, "actions", refund).await.ok(), json!({"proceed": false, "outcome": "done"}));
}

#[tokio::test]
async fn a_denial_added_later_reaches_children_until_a_human_lifts_it() {
    let app = App::start().await;
    let allowing = json!({"allowed_repositories": ["*"], "allowed_tools": ["*"]});
    app.frontend.create("root", packet("backend-agent", json!({}))).await.ok();
    for (id, parent) in [("child", "root"), ("grandchild", "child")] {
        app.frontend.create(id, packet("backend-agent", json!({"parent": parent, "authority": allowing}))).await.ok();
        app.backend.take(id).await;
    }
    assert_eq!(ruling(&app.backend, "grandchild", json!({})).await, "allowed");
    app.admin.send("root", "amend", json!({"authority": {"denied_actions": ["patch_write"]}})).await.ok();
    assert_eq!(ruling(&app.backend, "child", json!({})).await, "task");
    assert_eq!(ruling(&app.backend, "grandchild", json!({})).await, "task");
    app.admin.send("child", "amend", json!({"authority": allowing})).await.ok();
    app.admin.send("root", "amend", json!({"authority": {"denied_actions": ["patch_write", "deploy"]}})).await.ok();
    assert_eq!(ruling(&app.backend, "child", json!({})).await, "allowed");
    assert_eq!(ruling(&app.backend, "child", json!({"action": "deploy"})).await, "task");
}

#[tokio::test]
async fn dropping_its_places_does_not_free_a_role_to_name_none() {
    let app = App::start().await;
    let authority = json!({"allowed_repositories": ["backend-orders"], "allowed_tools": ["patch_write"]});
    app.frontend.create("t", packet("backend-agent", json!({"authority": authority}))).await.ok();
    app.backend.take("t").await;
    let again = json!({"to_role": "backend-agent", "reason": "fresh context", "known_facts": ["seen"], "authority": {"allowed_tools": ["patch_write"]}});
    app.backend.send("t", "offer", again).await.ok();
    app.backend.take("t").await;
    assert_eq!(ruling(&app.backend, "t", json!({"repository": null})).await, "task");
}

#[tokio::test]
async fn a_first_offers_authority_outlives_the_offer() {
    let app = App::start().await;
    let authority = json!({"allowed_repositories": ["*"], "allowed_tools": ["*"], "denied_actions": ["deploy"]});
    let other =
        app.admin.role("other", json!({"scope": {"allowed_repositories": ["*"], "allowed_tools": ["*"]}})).await;
    app.frontend.create("t", json!({"goal": "Fix it"})).await.ok();
    app.frontend.send("t", "offer", packet("backend-agent", json!({"authority": authority}))).await.ok();
    app.admin.send("t", "reassign", json!({"to_role": "other", "reason": "free now"})).await.ok();
    other.take("t").await;
    assert_eq!(ruling(&other, "t", json!({})).await, "allowed");
    assert_eq!(ruling(&other, "t", json!({"action": "deploy"})).await, "task");
}
