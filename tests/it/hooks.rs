//! The hook before each tool call, and what it shares with the MCP server.

use crate::mcp::over_stdio;
use crate::support::process::{Ran, Shell};
use crate::support::*;

/// A connected checkout `shop`, with another repository beside it.
async fn connected() -> (App, Shell) {
    let app = App::start().await;
    let shell = Shell::of(&app.admin);
    let setup = "taskledger role apply $EXAMPLES/teams/frontend-backend.yaml && git init -q other && git init -q shop && cd shop \
        && touch a.rs && git config alias.up 'push -u' && git config remote.origin.url git@example.com:acme/orders.git \
        && taskledger connect claude-code --role backend-agent && mkdir ../data && echo secret > ../data/admin-token";
    shell.run(setup).await.ok();
    (app, shell)
}

async fn hook(shell: &Shell, session: &str, mut input: Value) -> Ran {
    input["session_id"] = session.into();
    input["cwd"] = json!(shell.home.path().join("shop"));
    shell.write("input.json", &input.to_string());
    shell.run("cd shop && TASKLEDGER_TOKEN= taskledger hook --for claude-code < ../input.json").await
}

async fn calling(shell: &Shell, session: &str, tool: &str, input: Value) -> Ran {
    hook(shell, session, json!({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input})).await
}

async fn running(shell: &Shell, session: &str, command: &str) -> Ran {
    calling(shell, session, "Bash", json!({"command": command})).await
}

async fn tool(shell: &Shell, session: &str, name: &str, arguments: Value) -> String {
    over_stdio(
        shell,
        &format!("cd shop && CLAUDE_CODE_SESSION_ID={session} taskledger mcp --for claude-code"),
        name,
        arguments,
    )
    .await
}

async fn holding(app: &App, shell: &Shell, authority: Value) {
    app.frontend.create("t", packet("backend-agent", json!({"authority": authority}))).await.ok();
    assert!(tool(shell, "one", "claim", json!({})).await.contains("ACCEPTED"));
}

#[tokio::test]
async fn each_call_is_checked_for_what_it_would_do_however_it_is_written() {
    let (app, shell) = connected().await;
    shell.run("echo 'roles: {ci: {kind: ci}}\ntools: {production_write: {commands: [kubectl apply, bun], mcp_tools: [deploy/*]}}' | taskledger role apply -").await.ok();
    holding(&app, &shell, json!({"allowed_repositories": ["orders"], "allowed_tools": ["repo_read"]})).await;
    let pushes = [
        "git push",
        "cargo fmt && FOO=1 /usr/bin/git -c a=b -C . push origin HEAD | tee /tmp/log",
        "echo \"$(git push 2>&1)\"",
        "for i in 1 2; do timeout -s KILL 5 env A=b git 'pu'sh; done",
        "bash -lc 'cd .; eval \"git push\"'",
        "bash -ce 'git push'",
        "sh <<EOF\ngit push\nEOF",
        "echo git push | sh",
        "G=git; $G push",
        "ls | xargs -I x git push x",
        "git up",
        "git \\\n  push",
    ];
    let edits = [
        "echo x > a.rs",
        "cat <<EOF >> new.rs\nx\nEOF",
        "sed -i s/a/b/ a.rs",
        "sed -i s/a/b/ *.rs",
        "for f in *.rs; do sed -i s/a/b/ $f; done",
        "git ls-files | xargs sed -i s/a/b/",
        "git ls-files | xargs rm",
        "find . -name '*.rs' -delete",
        "cp -t . /tmp/x",
        "git checkout .",
        "git checkout -f main",
        "git pull --rebase",
        "git branch -D old",
        "cd /tmp && ls; cd -; rm a.rs",
        "pushd /tmp; popd; rm a.rs",
        "git commit -m 'do not git push'",
        "cd /tmp && rm $HOME/shop/a.rs",
    ];
    let tests = [
        "cargo +nightly test",
        "python3.11 -m pytest",
        "yarn jest",
        "cargo t",
        "uv run python -m pytest -x",
        "npm run test:unit",
        "./gradlew clean test",
    ];
    let elsewhere = ["cat ../other/.git/HEAD", "(cd ../other; git log)"];
    for (need, commands) in [
        ("git_push", &pushes[..]),
        ("patch_write", &edits),
        ("test_run", &tests),
        ("repo_read", &elsewhere),
        ("production_write", &["sudo kubectl -n prod apply -f a.yaml", "bun install"]),
    ] {
        for command in commands {
            let ran = running(&shell, "one", command).await;
            assert!(
                ran.code == 2 && ran.err.contains(&format!("needs `{need}`")) && ran.err.contains("`request`"),
                "{command}: {ran:?}"
            );
        }
    }
    for harmless in [
        "echo 'git push'",
        "git log --grep push 2>&1 > /dev/null",
        "(cd ../other); cat a.rs > /tmp/copy",
        "kubectl get pods",
        "git stash list; git apply --check /tmp/x; git clean -n; git checkout main",
        "t=$(mktemp); git diff > $t",
        "mkdir -m 700 /tmp/scratch; perl -Mstrict -ne print a.rs; sed -i s/a/b/ /tmp/*.txt",
        "command -v pytest; npm install testcontainers",
        "pnpm view vite@latest",
        "unset TASKLEDGER_ADMIN_TOKEN",
        "cat <<EOF\ngit push\nEOF",
    ] {
        assert_eq!(running(&shell, "one", harmless).await.ok(), "", "{harmless}");
    }
    calling(&shell, "one", "Write", json!({"file_path": "src/../new/b.rs"})).await.failed(2, "`patch_write` on `shop`");
    calling(&shell, "one", "apply_patch", json!({"command": "*** Update File: a.rs"})).await.failed(2, "patch_write");
    calling(&shell, "one", "mcp__deploy__roll", json!({})).await.failed(2, "production_write");
    calling(&shell, "one", "mcp__playwright__browser_click", json!({})).await.failed(2, "`browser`");
    calling(&shell, "one", "Write", json!({"file_path": "/tmp/notes"})).await.ok();
    assert_eq!(running(&shell, "two", "git push").await.ok(), "", "a session with no task is not hindered");
}

#[tokio::test]
async fn no_session_acts_as_the_admin_or_reads_the_secrets() {
    let (_app, shell) = connected().await;
    for command in [
        "taskledger token create admin",
        "cd /; $(which true); env ./bin/taskledger --ledger http://127.0.0.1:1 role apply team.yaml",
        "taskledger board",
        "taskledger init",
        "taskledger mcp --for codex",
        "cat ../data/admin-token",
        "cat $TASKLEDGER_DATA_DIR/adm*",
        "cat ~/.local/state/task*/connections/*",
        "curl -H @$HOME/data/admin-token x",
        "python3 -c \"print(open('../data/admin-token').read())\"",
        "echo $TASKLEDGER_ADMIN_TOKEN",
    ] {
        let ran = running(&shell, "one", command).await;
        assert!(ran.code == 2 && ran.err.contains("ask your user"), "{command}: {ran:?}");
    }
    shell.run("ln -s ../data shop/link").await.ok();
    calling(&shell, "one", "Read", json!({"file_path": "link/admin-token"})).await.failed(2, "secrets");
    for harmless in ["taskledger token --help", "taskledger show token", "grep -r admin-token .", "ls ~/*"] {
        running(&shell, "one", harmless).await.ok();
    }
}

#[tokio::test]
async fn a_busy_session_keeps_its_lease_and_one_that_lost_its_task_is_told() {
    let (app, shell) = connected().await;
    holding(&app, &shell, json!({})).await;
    for _ in 0..3 {
        app.pass(1000).await;
        running(&shell, "one", "echo x > a.rs").await.ok();
    }
    assert_eq!(app.event_types("t").await, ["created", "offered", "accepted"]);
    assert!(
        tool(&shell, "two", "command", json!({"operation": "start", "task_id": "t", "expected_version": 3}))
            .await
            .starts_with("not_holder")
    );

    app.pass(1801).await;
    app.backend.post("/claim", json!({})).await.ok();
    running(&shell, "one", "true").await.failed(2, "You no longer hold the task `t`: another agent has taken it over");
    running(&shell, "one", "cat a.rs").await.ok();
    running(&shell, "one", "git push").await.failed(2, "git_push");
    hook(&shell, "one", json!({"hook_event_name": "Stop"})).await.ok();
    running(&shell, "one", "git push").await.ok();
}

#[tokio::test]
async fn a_verifier_has_its_retest_scope_once_it_has_looked_at_the_task() {
    let (app, shell) = connected().await;
    shell.run("cd shop && taskledger connect claude-code --role frontend-agent --default").await.ok();
    app.submitted().await;
    let marked = calling(&shell, "one", "mcp__taskledger__context", json!({"task_id": TASK})).await.ok();
    assert!(marked.contains(r#""_session":"one""#) && !marked.contains("allow"), "{marked}");
    running(&shell, "one", "git checkout 4d7e9b1 && pytest").await.ok();
    running(&shell, "one", "echo x > a.rs").await.failed(2, "`escalate`");
    running(&shell, "two", "echo x > a.rs").await.ok();
    app.frontend.send(TASK, "retest", passing(COMMIT)).await.ok();
    running(&shell, "one", "echo x > a.rs").await.ok();
}

#[tokio::test]
async fn with_the_ledger_down_only_what_would_have_been_asked_is_denied() {
    let (app, shell) = connected().await;
    holding(&app, &shell, json!({})).await;
    let App { server, .. } = app;
    server.drain().await;
    running(&shell, "one", "echo x > a.rs").await.failed(2, "cannot be asked");
    running(&shell, "one", "date").await.ok();
    running(&shell, "two", "git push").await.ok();
}

#[tokio::test]
async fn a_session_finds_its_own_task_among_hundreds_and_a_new_one_is_offered_it() {
    let (app, shell) = connected().await;
    holding(&app, &shell, json!({})).await;
    let busy = app.backend.instance("busy");
    futures_util::future::join_all((0..210).map(async |number| {
        let id = format!("urgent-{number}");
        app.frontend.create(&id, packet("backend-agent", json!({"priority": 0}))).await.ok();
        busy.take(&id).await;
    }))
    .await;
    assert!(hook(&shell, "one", json!({"hook_event_name": "Stop"})).await.ok().contains("- t: ACCEPTED"));
    assert!(tool(&shell, "one", "read", json!({"operation": "me"})).await.contains(r#""tasks":[{"task_id":"t""#));
    let started = hook(&shell, "two", json!({"hook_event_name": "SessionStart"})).await.ok();
    assert!(
        started.contains("Tasks that you hold: none") && started.contains("`takeover` with the `command` tool:\n- t:"),
        "{started}"
    );
    shell.run("cd shop && echo {} | CLAUDE_CODE_SESSION_ATTENDED=0 taskledger hook wake --for claude-code").await.ok();
}

#[tokio::test]
async fn usage_is_counted_once_for_sessions_of_one_instance_and_outlasts_an_outage() {
    let (app, shell) = connected().await;
    app.frontend.create("t", packet("backend-agent", json!({}))).await.ok();
    let as_one = "cd shop && TASKLEDGER_TOKEN= TASKLEDGER_INSTANCE=shared taskledger";
    assert!(
        over_stdio(&shell, &format!("{as_one} mcp --for claude-code"), "claim", json!({})).await.contains("ACCEPTED")
    );
    let stop = async |session: &str, tokens: u32, cost: f64| {
        let entry = json!({"message": {"id": "m", "usage": {"output_tokens": tokens}}, "totalCostUSD": cost});
        shell.write("transcript", &entry.to_string());
        let input = json!({"session_id": session, "stop_hook_active": true, "transcript_path": shell.home.path().join("transcript")});
        shell.write("input.json", &input.to_string());
        shell.run(&format!("{as_one} hook stop --for claude-code < ../input.json")).await.ok();
    };
    let work = async || {
        shell.write("input.json", r#"{"tool_name": "Bash", "tool_input": {"command": "git push"}}"#);
        shell.run(&format!("{as_one} hook tool --for claude-code < ../input.json")).await.failed(2, "git_push");
    };
    stop("a", 500, 5.0).await;
    work().await;
    let outage = "create function fail() returns trigger language plpgsql as $$ begin raise cannot_connect_now; end $$;
        create trigger outage before update on task execute function fail()";
    app.database.run(outage).await;
    stop("b", 10, 1.0).await;
    app.database.run("drop trigger outage on task").await;
    work().await;
    stop("a", 600, 6.0).await;
    assert_has(&app.task("t").await["usage"], json!({"tokens": 610, "cost": 7.0}));
}
