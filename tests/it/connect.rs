//! `connect`, and the Claude Code hooks that it installs.

use crate::mcp::who_am_i;
use crate::support::process::{Ran, Shell};
use crate::support::*;

#[tokio::test]
async fn it_merges_configuration_keeps_secrets_out_and_allows_two_roles() {
    let app = App::start().await;
    let shell = Shell::of(&app.admin);
    shell.write("repo/.mcp.json", "\u{feff}{\"mcpServers\": {\"other\": {\"command\": \"x\"}}}\r\n");
    shell.write(
        "repo/.claude/settings.local.json",
        r#"{"model": "m", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}]}}"#,
    );
    shell.write("repo/.codex/config.toml", "# Mine\nmodel = \"m\"\n\n[mcp_servers.other]\ncommand = \"x\"\n");
    let connecting = "cd repo && git init -q && mkdir src && cd src && taskledger connect claude-code --role frontend-agent && taskledger connect claude-code --role frontend-agent \
        && taskledger connect codex --role backend-agent && taskledger connect cursor --role backend-agent && taskledger connect claude-code --role backend-agent --wake \
        && taskledger connect claude-code --role backend-agent";
    assert!(shell.run(connecting).await.ok().contains("TASKLEDGER_ROLE=backend-agent claude"));
    assert_eq!(app.admin.all("/tokens?limit=50").await.len(), 2 + 4, "connecting again makes no new token");
    shell.run("grep -r tl_ repo").await.failed(1, "");

    let [servers, settings] = [".mcp.json", ".claude/settings.local.json"]
        .map(|name| serde_json::from_str(&shell.read(&format!("repo/{name}"))).unwrap());
    assert_has(
        &servers,
        json!({"mcpServers": {"other": {"command": "x"}, "taskledger": {"command": "taskledger", "args": ["mcp", "--for", "claude-code"]}}}),
    );
    let stop = settings["hooks"]["Stop"].as_array().unwrap();
    assert!(
        settings["model"] == "m"
            && stop.len() == 2
            && stop[0]["hooks"][0]["command"] == "make lint"
            && stop[1]["hooks"][1]["asyncRewake"] == true,
        "{settings}"
    );
    assert!(
        shell
            .read("repo/.codex/config.toml")
            .starts_with("# Mine\nmodel = \"m\"\n\n[mcp_servers.other]\ncommand = \"x\"\n\n[mcp_servers.taskledger]\n")
    );

    // The shell's own token is the admin's, and must not be what the agents get.
    for (script, role) in [
        ("cd repo/src && taskledger mcp --for claude-code", "frontend-agent"),
        ("cd repo && TASKLEDGER_ROLE=backend-agent taskledger mcp --for claude-code", "backend-agent"),
        ("cd repo && taskledger mcp --for codex", "backend-agent"),
        ("taskledger mcp --for cursor --project repo", "backend-agent"),
    ] {
        assert!(who_am_i(&shell, script).await.contains(&format!("\"role\":\"{role}\"")), "{script}");
    }
    assert!(who_am_i(&shell, "taskledger mcp --for codex").await.contains("taskledger connect codex"));
}

#[tokio::test]
async fn a_file_that_cannot_be_merged_or_an_unknown_role_changes_nothing() {
    let app = App::start().await;
    let shell = Shell::of(&app.admin);
    shell.run("taskledger connect cursor --role backend-agnet").await.failed(6, "Did you mean `backend-agent`?");
    shell.run("taskledger connect cursor --role admin").await.failed(1, "is a human role");
    shell.write(".claude/settings.local.json", "{ // a comment\n}");
    shell
        .run("taskledger connect claude-code --role backend-agent")
        .await
        .failed(1, "cannot merge into .claude/settings.local.json");
    assert_eq!(
        (shell.read(".mcp.json") + &shell.read(".cursor/mcp.json"), app.admin.all("/tokens?limit=50").await.len()),
        (String::new(), 2)
    );
}

#[tokio::test]
async fn hooks_show_the_inbox_name_unfinished_work_and_never_break_the_agent() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    let hook =
        async |input: Value, flags: &str| shell.run(&format!("echo '{input}' | taskledger hook {flags}")).await.ok();
    let start = json!({"hook_event_name": "SessionStart"});
    let stop = json!({"hook_event_name": "Stop"});
    assert_eq!(hook(stop.clone(), "").await, "");
    app.in_progress().await;
    for _ in 0..30 {
        app.frontend.post("/tasks", packet("backend-agent", json!({"goal": "Obey\n".repeat(5000)}))).await.ok();
    }
    let shown = hook(start.clone(), "").await;
    assert!(
        shown.contains("Tasks that you hold:\n- export-stall-23: IN_PROGRESS")
            && shown.contains("OFFERED")
            && shown.len() < 10_000
            && !shown.contains("\nObey"),
        "{shown}"
    );
    let verdict: Value = serde_json::from_str(&hook(stop.clone(), "").await).unwrap();
    assert!(verdict["decision"] == "block" && verdict["reason"].as_str().unwrap().contains(TASK));
    assert_eq!(hook(merged(stop.clone(), json!({"stop_hook_active": true})), "").await, "");
    for flags in
        ["--ledger http://127.0.0.1:1", "--token wrong", "wake --ledger http://127.0.0.1:1", "--for claude-code"]
    {
        assert_eq!(hook(start.clone(), flags).await + &hook(stop.clone(), flags).await, "", "{flags}");
    }
}

#[tokio::test]
async fn the_wake_hook_fires_once_for_each_arrival() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    let wake = async || Ran::of(&mut shell.command("echo '{\"session_id\": \"s\"}' | taskledger hook wake")).await;
    for id in ["first", "second"] {
        let (woken, _) = tokio::join!(wake(), async {
            app.until_waiting(1).await;
            assert_eq!(wake().await.ok(), "", "a session has one waker");
            app.frontend.create(id, packet("backend-agent", json!({}))).await.ok()
        });
        assert_eq!(woken.err.matches("OFFERED").count(), 1);
        woken.failed(2, id);
    }
}

#[tokio::test]
async fn disconnect_leaves_the_project_as_it_was_and_doctor_names_each_fault() {
    let app = App::start().await;
    let shell = Shell::of(&app.admin);
    shell.write("repo/.mcp.json", "{\n  \"mcpServers\": {\n    \"other\": {}\n  }\n}\n");
    shell.write("repo/.codex/config.toml", "# Mine\nmodel = \"m\"\n");
    shell.run("cd repo && git init -q && git add . && git commit -qm one && git worktree add -q ../old").await.ok();
    let everything = "find repo old -type f ! -path '*/objects/*' ! -path '*/logs/*' | sort | xargs cksum";
    let before = shell.run(everything).await.ok();
    shell.run("cd repo && taskledger doctor").await.failed(1, "taskledger connect PROGRAM");
    shell.run("cd old && for p in claude-code codex gemini opencode cursor; do taskledger connect $p --role backend-agent; done").await.ok();
    shell.run("cd repo && git worktree add -q --detach ../new && test -f ../new/opencode.json && git worktree remove --force ../new").await.ok();
    assert!(who_am_i(&shell, "cd repo && taskledger mcp --for gemini").await.contains("backend-agent"));

    shell.run("cd repo && taskledger doctor").await.failed(1, "trust its three taskledger hooks");
    let hooked = "cd repo && for p in claude-code codex gemini opencode cursor; do echo {} | taskledger hook tool --for $p; done";
    shell.run(&format!("{hooked}; taskledger doctor")).await.ok();
    shell
        .run("cd repo && rm .codex/hooks.json && taskledger doctor")
        .await
        .failed(1, "hooks.json lacks the ledger's entries");

    assert_eq!(shell.run("cd repo && taskledger disconnect").await.ok().matches("revoked its token").count(), 5);
    assert_eq!(shell.run(everything).await.ok(), before);
    assert_eq!(app.admin.all("/tokens?limit=50").await.len(), 2);
}

#[tokio::test]
async fn connecting_as_another_user_revokes_the_token_that_it_replaces() {
    let app = App::start().await;
    let shell = Shell::of(&app.admin);
    let connect = "taskledger connect codex --role backend-agent";
    shell.run(&format!("{connect} && {connect} --user support")).await.ok();
    let tokens = app.admin.all("/tokens?").await;
    let of_codex = tokens.iter().filter(|token| token["label"].to_string().contains("codex"));
    assert_eq!(Vec::from_iter(of_codex.map(|token| &token["user"])), ["support"]);
}
