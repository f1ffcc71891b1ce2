//! The runner's answers, pauses, worktrees and sandbox. `tests/outside` runs it with the real programs.

use crate::support::process::{self, Ran, Served, Shell};
use crate::support::*;

const ANSWER: &str = r#"{"command": "ask", "question": "Which {tenant}?"}"#;
const COMMITS_AND_SUBMITS: &str = r#"echo $TASKLEDGER_TASK > $TASKLEDGER_TASK && git add . && git commit -qm Work
    echo "{\"command\": \"submit-result\", \"artifacts\": [{\"type\": \"commit\", \"ref\": \"$(git rev-parse HEAD)\"}, {\"type\": \"test_report\", \"ref\": \"r\"}]}""#;

async fn work(shell: &Shell, flags: &str, agent: &str) -> Ran {
    shell.write("agent.sh", agent);
    shell.run(&format!("cd shop 2>/dev/null; taskledger work --once {flags} -- sh $HOME/agent.sh")).await
}

async fn in_repository(agent: &Agent) -> Shell {
    let shell = Shell::of(agent);
    shell
        .run("git init -q -b main shop && cd shop && echo target > .gitignore && git add . && git commit -qm one")
        .await
        .ok();
    shell
}

#[tokio::test]
async fn an_answer_is_found_wherever_it_was_printed() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    let pretty = format!("{:#}", serde_json::from_str::<Value>(ANSWER).unwrap());
    let envelope = json!({"type": "result", "result": format!("Done.\n{pretty}")});
    let outputs = [
        format!("```json\n{pretty}\n```\nLet me know {{if}} that helps."),
        format!("My answer is `{ANSWER}`."),
        format!("{envelope}\n"),
        format!(
            "{}\n{}",
            json!({"item": {"command": "ls", "output": [envelope.to_string()]}}),
            json!({"type": "turn.completed"})
        ),
        format!("\x1b[32m{ANSWER}\x1b[0m\r\n{}", "log line\n".repeat(300_000)),
        format!("{{\"command\": \"block\", \"reason\": \"A first thought\"}}\n{ANSWER}"),
    ];
    for (number, output) in outputs.iter().enumerate() {
        let id = format!("t{number}");
        let posing = r#"{"command": "escalate", "reason": "Posed"}"#;
        app.frontend.create(&id, packet("backend-agent", json!({"known_facts": [posing]}))).await.ok();
        shell.write("output", output);
        // It also echoes its prompt, which holds examples and others' text.
        work(&shell, "", "cat output -").await.ok();
        assert_eq!(app.task(&id).await["pause"]["text"], "Which {tenant}?", "output {number}");
    }
    app.frontend.create("hangs", packet("backend-agent", json!({}))).await.ok();
    work(&shell, "--timeout 1", &format!("echo '{ANSWER}'; exec sleep 600")).await.ok();
    assert_eq!(app.task("hangs").await["state"], "NEEDS_INFO");
}

#[tokio::test]
async fn a_refused_answer_gets_one_more_chance_and_is_kept_if_that_fails() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    app.frontend.create("t", packet("backend-agent", json!({}))).await.ok();
    let wrong = r#"echo 'Fixed in 4d7e9b1 with GITHUB_TOKEN=ghp_0123456789abcdefghij'; echo '{"command": "ask", "questoin": "Why?"}'"#;
    work(&shell, "", &format!("echo run >> runs; {wrong}")).await.failed(1, "Did you mean `question`?");
    let history = app.admin.get("/tasks/t/events").await.text;
    assert!(
        shell.read("runs") == "run\nrun\n" && history.contains("Fixed in 4d7e9b1") && !history.contains("ghp_"),
        "{history}"
    );
    work(&shell, "", &format!("if grep -q 'Put your answer right'; then echo '{ANSWER}'; else {wrong}; fi")).await.ok();
    assert_eq!(app.task("t").await["state"], "NEEDS_INFO");
}

#[tokio::test]
async fn try_later_costs_no_bounce_and_one_tasks_trouble_stops_no_other() {
    let app = App::start().await;
    let shell = in_repository(&app.backend).await;
    app.frontend.create("t", packet("backend-agent", json!({}))).await.ok();
    for agent in ["exit 75", "echo \"You've hit your usage limit\"; exit 1"] {
        work(&shell, "--worktree", agent).await.failed(75, "try later");
    }
    assert_has(&app.task("t").await, json!({"state": "IN_PROGRESS", "bounces": 0}));

    app.frontend.create("broken", packet("backend-agent", json!({"max_bounces": 0}))).await.ok();
    app.frontend.create("last", packet("backend-agent", json!({}))).await.ok();
    shell.write("shop.worktrees/broken/in-the-way", "");
    shell.write("agent.sh", &format!("mkdir $HOME/paused && exit 75; {COMMITS_AND_SUBMITS}"));
    let mut running =
        shell.command("cd shop; exec taskledger work --worktree --pause 0 -- sh $HOME/agent.sh >/dev/null 2>&1");
    let _running = running.spawn().unwrap();
    eventually(async || app.task("last").await["state"] == "READY_FOR_RETEST").await;
    assert_has(&app.task("t").await, json!({"state": "READY_FOR_RETEST", "bounces": 0}));
    assert!(app.admin.context("broken", "").await.contains("already exists"));
}

#[tokio::test]
async fn it_claims_only_what_fits_and_says_what_it_passes_over() {
    let app = App::start().await;
    let shell = in_repository(&app.backend).await;
    for (id, repository, team) in [("elsewhere", "web", "a"), ("other-team", "shop", "b"), ("ours", "sho*", "a")] {
        let terms = json!({"authority": {"allowed_repositories": [repository]}, "labels": {"team": team}});
        app.frontend.create(id, packet("backend-agent", terms)).await.ok();
    }
    assert_eq!(column(&app.backend.get("/inbox?repository=shop&limit=1").await.ok(), "task_id"), ["other-team"]);
    let ran = work(&shell, "--worktree --label team=a", COMMITS_AND_SUBMITS).await;
    assert!(
        ["elsewhere: passed over", "other-team: passed over", "ours: sent"].iter().all(|words| ran.err.contains(words)),
        "{ran:?}"
    );

    // A claim that waits for something else is not in the way of one that takes anything.
    let picky = app.backend.post("/claim?wait=50&repository=none&label=team=c", json!({}));
    app.backend.take("elsewhere").await;
    app.backend.take("other-team").await;
    let others = async {
        app.until_waiting(1).await;
        let offering = async {
            app.until_waiting(2).await;
            app.frontend.create("any", packet("backend-agent", json!({}))).await.ok()
        };
        tokio::join!(app.backend.post("/claim?wait=50", json!({})), offering).0.ok()
    };
    tokio::select! {
        claimed = others => assert_eq!(claimed["task_id"], "any"),
        _ = picky => panic!("it claimed what does not fit"),
    }
}

#[tokio::test]
async fn a_worktree_starts_from_its_dependencies_is_prepared_once_and_goes_when_its_task_ends() {
    let app = App::start().await;
    let shell = in_repository(&app.backend).await;
    let flags = "--worktree --setup 'echo $PWD >> target'";
    for (id, depends_on) in [("a", json!([])), ("b", json!([])), ("c", json!(["a", "b"]))] {
        app.frontend.create(id, packet("backend-agent", json!({"depends_on": depends_on}))).await.ok();
        work(&shell, flags, &format!("echo '{ANSWER}'")).await.ok();
        app.frontend.send(id, "resume", json!({"answer": "Any"})).await.ok();
        work(
            &shell,
            flags,
            &format!("test $(wc -l < target) = 1 && echo $TRACEPARENT > $HOME/trace && {COMMITS_AND_SUBMITS}"),
        )
        .await
        .ok();
        let task = app.task(id).await;
        assert!(shell.read("trace").starts_with(&format!("00-{}-", task["trace_id"].as_str().unwrap())));
        let tested = &task["result"]["artifacts"][0]["ref"];
        app.frontend.send(id, "retest", json!({"passed": true, "tested": tested, "criteria_met": ["C1"]})).await.ok();
    }
    shell.write("shop.worktrees/c/unsaved", "");
    work(&shell, flags, "false").await.ok();
    let left = shell.run("ls shop.worktrees; git -C shop ls-tree --name-only taskledger/c 2>&1").await.ok();
    assert_eq!(left, "c\n.gitignore\na\nb\nc\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_sandbox_hides_the_secrets_and_keeps_other_checkouts_whole() {
    let server_home = tempfile::tempdir().unwrap();
    let served = Served::start(process::serve(server_home.path()).env_remove("TASKLEDGER_ADMIN_TOKEN")).await;
    let data = server_home.path().join("data");
    let admin = Agent::new(&served.admin.url, std::fs::read_to_string(data.join("admin-token")).unwrap().trim());
    let (frontend, backend) = admin.standard_roles().await;
    frontend.create("t", packet("backend-agent", json!({}))).await.ok();
    let shell = in_repository(&backend).await;
    shell.run("cd shop && git worktree add -q ../far/away").await.ok();
    shell.write(".local/state/taskledger/connections/other.json", "secret");
    let pid_file = std::fs::read_to_string(data.join("postgres/data/postmaster.pid")).unwrap();
    let refused = [
        format!("cat {}/admin-token", data.display()),
        format!("umount {0} && cat {0}/admin-token", data.display()),
        format!("cat /proc/{}/root{}/admin-token", served.child.id().unwrap(), data.display()),
        format!("test -e {}/.s.PGSQL.5432", pid_file.lines().nth(4).unwrap()),
        "cat ~/.local/state/taskledger/connections/other.json".into(),
        "touch ~/shop/new".into(),
        "touch ~/far/away/new".into(),
        "mkdir ~/shop.worktrees/another".into(),
        "touch ~/shop/.git/hooks/pre-commit".into(),
        "git update-ref refs/heads/main HEAD".into(),
    ];
    let tries: String =
        refused.iter().map(|script| format!("if {script}; then echo '{script}' >> ~/allowed; fi\n")).collect();
    let ran = work(
        &shell,
        "--worktree",
        &format!("mkdir ~/.cache && unshare -rm true && {{ {COMMITS_AND_SUBMITS}\n}} 2> ~/noise\n{tries}"),
    )
    .await;
    assert_eq!((shell.read("allowed") + &shell.read("noise"), ran.code), (String::new(), 0), "{ran:?}");
    served.stop(nix::sys::signal::Signal::SIGTERM).await;
}

#[tokio::test]
async fn a_failed_run_is_released_with_its_own_cause_and_never_taken_for_a_quota() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    app.frontend.create("t", packet("backend-agent", json!({}))).await.ok();
    for (agent, cause) in [
        ("echo 'RecursionError: recursion limit reached' >&2; exit 1", "recursion limit"),
        ("echo 'FAILED login: got 429 Too Many Requests'; exit 1", "FAILED login"),
        ("echo 'Your login has expired' >&2", "login has expired"),
        (r#"echo '{"command": "block", "reason": "Stuck",}'"#, "trailing comma"),
    ] {
        work(&shell, "", agent).await.failed(1, "released");
        let last = app.admin.all("/tasks/t/events?limit=500").await.pop().unwrap();
        assert!(last["data"]["reason"].as_str().unwrap().contains(cause), "{last}");
    }
}

#[tokio::test]
async fn an_agent_is_asked_to_commit_its_edits_and_cannot_drop_its_users_stash() {
    let app = App::start().await;
    let shell = in_repository(&app.backend).await;
    shell.run("cd shop && echo mine >> .gitignore && git stash").await.ok();
    app.frontend.create("t", packet("backend-agent", json!({}))).await.ok();
    let submits = COMMITS_AND_SUBMITS.lines().last().unwrap().replace("commit", "Commit");
    let agent = format!(
        "if grep -q 'Commit or undo'; then git commit -qam Work; else git stash drop; echo work >> .gitignore; fi\n{submits}"
    );
    work(&shell, "--worktree", &agent).await.ok();
    let commit = app.task("t").await["result"]["artifacts"][0]["ref"].as_str().unwrap().to_owned();
    assert_eq!(shell.run(&format!("cd shop; git show {commit}:.gitignore")).await.ok(), "target\nwork\n");
    assert_eq!(shell.run("cd shop; git stash list | wc -l").await.ok().trim(), "1");
}
