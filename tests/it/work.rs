//! `taskledger work`, with shell scripts for agents.

use crate::support::process::{self, Ran, Shell, is_running};
use crate::support::*;
use nix::sys::signal::Signal;
use std::process::Stdio;
use tokio::process::Child;

const SUBMITS: &str = r#"echo '{"command": "submit-result", "artifacts": [{"type": "commit", "ref": "4d7e9b1"}, {"type": "test_report", "ref": "r"}]}'"#;
/// Notes the id of a process that it started, and waits for it.
const HANGS: &str = "sleep 600 & echo $! > pid; wait";

fn runner(shell: &Shell, flags: &str, agent: &str) -> Child {
    shell.write("agent.sh", agent);
    shell
        .command(&format!("exec taskledger work {flags} -- sh agent.sh"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

async fn ended(runner: Child) -> Ran {
    runner.wait_with_output().await.unwrap().into()
}

async fn hanging_pid(shell: &Shell) -> u32 {
    eventually(async || shell.read("pid").ends_with('\n')).await;
    let pid = shell.read("pid").trim().parse().unwrap();
    shell.write("pid", "");
    pid
}

async fn until_state(app: &App, id: &str, state: &str) {
    let mut task = app.task(id).await;
    while task["state"] != state {
        let seq = task["seq"].clone();
        task = app.admin.get(&format!("/tasks/{id}?after_seq={seq}&wait=50")).await.ok();
        assert_ne!(task["seq"], seq, "it is stuck: {task}");
    }
}

#[tokio::test]
async fn three_runners_carry_a_ticket_to_a_close_with_one_killed_midway() {
    let app = App::start().await;
    Shell::of(&app.admin).run("taskledger role apply $EXAMPLES/teams/support-desk.yaml").await.ok();
    let shell_of = async |role| Shell::of(&app.admin.token(json!({"role": role})).await);
    let [intake, l1, l2, other_l2, engineering] = [
        shell_of("intake").await,
        shell_of("l1").await,
        shell_of("l2").await,
        shell_of("l2").await,
        shell_of("engineering").await,
    ];
    let hands_up = |to: &str, fact: &str| {
        format!(
            r#"echo Thinking; echo '{{"command": "offer", "to_role": "{to}", "reason": "Beyond me", "known_facts": ["{fact}"]}}'"#
        )
    };
    let resolves =
        r#"cat > pack; echo '{"command": "submit_result", "artifacts": [{"type": "resolution", "ref": "kb://1"}]}'"#;
    let passes = r#"echo '{"command": "retest", "passed": true, "tested": "kb://1", "criteria_met": ["C1", "C2"]}'"#;
    let mut doomed = runner(&l2, "", HANGS);
    let _others = [
        runner(&l1, "", &hands_up("l2", "Not in the knowledge base")),
        runner(&engineering, "", resolves),
        runner(&intake, "--review", passes),
    ];
    intake.run("taskledger create -f $EXAMPLES/ticket.yaml").await.ok();

    let agent = hanging_pid(&l2).await;
    doomed.kill().await.unwrap();
    eventually(async || !is_running(agent)).await;
    let _successor = runner(&other_l2, "", &hands_up("engineering", "The gateway retried"));
    app.pass(1801).await;
    until_state(&app, "ticket-881", "CLOSED").await;
    assert!(
        ["Not in the knowledge base", "The gateway retried", "How to answer"]
            .iter()
            .all(|words| engineering.read("pack").contains(words))
    );
    assert!(app.event_types("ticket-881").await.contains(&"taken_over".into()));
}

#[tokio::test]
async fn a_crash_a_timeout_or_an_unusable_answer_releases_with_the_reason() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    app.frontend.create("t", packet("backend-agent", json!({"max_bounces": 100}))).await.ok();
    for (flags, agent, words) in [
        ("", format!("{SUBMITS}; exit 3"), "exit status: 3"),
        ("--timeout 1", HANGS.into(), "timed out after 1 s"),
        ("", "echo All done".into(), "not a JSON object. It was: All done"),
        ("", r#"echo '{"command": "cancel"}'"#.into(), "must be one of"),
        ("", r#"echo '{"command": "submit-result"}'"#.into(), "`type: commit`"),
    ] {
        ended(runner(&shell, &format!("--once {flags}"), &agent)).await.failed(1, words);
        let last = app.admin.all("/tasks/t/events?limit=500").await.pop().unwrap();
        assert!(last["type"] == "released" && last["data"]["reason"].as_str().unwrap().contains(words), "{last}");
    }
    shell.run("taskledger work -- no-such-agent").await.failed(1, "no program `no-such-agent`");
    shell.run("taskledger work -- ./agent.sh").await.failed(1, "`./agent.sh` does not start");
    assert!(app.task("t").await["holder"].is_null());
}

#[tokio::test]
async fn a_cancel_or_a_takeover_stops_the_command_and_a_signal_releases() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    for id in ["canceled", "taken", "stopped"] {
        app.frontend.create(id, packet("backend-agent", json!({}))).await.ok();
        let running = runner(&shell, "--once", HANGS);
        let agent = hanging_pid(&shell).await;
        match id {
            "canceled" => drop(app.frontend.send(id, "cancel", because("No")).await.ok()),
            "taken" => drop(app.backend.instance("other").send(id, "takeover", json!({})).await.ok()),
            _ => process::signal(running.id().unwrap(), Signal::SIGTERM),
        }
        assert!(ended(running).await.err.contains(id));
        eventually(async || !is_running(agent)).await;
        assert_eq!(app.event_types(id).await.last().unwrap() == "released", id == "stopped");
    }
}

#[tokio::test]
async fn the_lease_is_kept_a_command_may_move_the_task_itself_and_a_failed_retest_comes_back() {
    let app = App::start().await;
    app.admin.put("/roles/backend-agent", json!({"lease_seconds": 3})).await.ok();
    let shell = Shell::of(&app.backend);
    assert!(ended(runner(&shell, "--once", SUBMITS)).await.err.contains("Nothing to claim"));
    app.offered().await;
    let by_itself = "mkfifo go; read -r _ < go; taskledger submit-result $TASKLEDGER_TASK --artifact commit=aaaaaaa --artifact test_report=r; echo Done";
    let running = runner(&shell, "--once", by_itself);
    let mut heartbeats = std::collections::HashSet::new();
    eventually(async || {
        heartbeats.insert(app.task(TASK).await["holder"]["last_seen"].to_string());
        heartbeats.len() >= 5
    })
    .await;
    shell.run("echo > go").await.ok();
    ended(running).await.ok();

    app.frontend.send(TASK, "retest", json!({"passed": false, "reason": "Still slow"})).await.ok();
    ended(runner(&shell, "--once", &format!("grep -q 'Still slow' && {SUBMITS}"))).await.ok();
    assert_eq!(
        app.event_types(TASK).await[4..],
        [
            "result_submitted",
            "usage_reported",
            "recorded",
            "retest_failed",
            "result_submitted",
            "usage_reported",
            "recorded"
        ]
    );
}

#[tokio::test]
async fn each_task_gets_a_worktree_and_uncommitted_work_is_never_deleted() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    shell
        .run("git init -q repo && cd repo && echo '*.log' > .gitignore && git add . && git commit -q -m one")
        .await
        .ok();
    for (id, work) in [
        ("clean.lock", "echo a > a && git add a && git commit -q -m a"),
        ("dirty", "echo b > b"),
        ("ignored", "echo c > c.log"),
    ] {
        app.frontend.create(id, packet("backend-agent", json!({}))).await.ok();
        let by_itself = "taskledger submit-result $TASKLEDGER_TASK --artifact commit=aaaaaaa --artifact test_report=r";
        let submits = SUBMITS.replace(COMMIT, "'$(git rev-parse --short HEAD)'");
        shell.write("agent.sh", &format!("{work}; {}", if id == "clean.lock" { by_itself } else { &submits }));
        shell.run("cd repo && taskledger work --once --worktree -- sh $HOME/agent.sh").await.ok();
    }
    assert_eq!(
        shell
            .run("ls repo.worktrees; cat repo.worktrees/*/[bc]*; git -C repo show 'taskledger/clean%2Elock:a'; ls repo")
            .await
            .ok(),
        "dirty\nignored\nb\nc\na\n"
    );
    let head = shell.run("git -C repo rev-parse HEAD").await.ok();
    assert_eq!(app.task("dirty").await["result"]["artifacts"][0]["ref"], head.trim());

    app.frontend.create("made-up", packet("backend-agent", json!({}))).await.ok();
    shell.write("agent.sh", SUBMITS);
    let refused = shell.run("cd repo && taskledger work --once --worktree -- sh $HOME/agent.sh").await;
    refused.failed(1, "4d7e9b1 is not in this repository");
}

#[tokio::test]
async fn slow_ci_costs_no_run_and_its_failure_costs_one() {
    let (app, ci) = crate::evidence::with_ci().await;
    app.offered().await;
    let shell = Shell::of(&app.backend);
    let agent = r#"cat >> packs; echo run >> runs
        echo "{\"command\": \"submit-result\", \"artifacts\": [{\"type\": \"commit\", \"ref\": \"aaaaaa$(wc -l < runs)\"}]}""#;
    let _runner = runner(&shell, "", agent);
    for (commit, file) in [("aaaaaa1", crate::evidence::RED), ("aaaaaa2", crate::evidence::GREEN)] {
        eventually(async || app.task(TASK).await["result"]["artifacts"][0]["ref"] == commit).await;
        assert_eq!(app.task(TASK).await["state"], "AWAITING_CI");
        crate::evidence::upload(&ci, &format!("{commit}&name=unit"), file).await;
    }
    assert_has(&app.task(TASK).await, json!({"state": "READY_FOR_RETEST", "bounces": 0}));
    assert!(shell.read("runs") == "run\nrun\n" && shell.read("packs").contains("took 9 s"));
}

#[tokio::test]
async fn a_signal_releases_a_task_that_was_waiting_to_be_tried_later() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    app.frontend.create("t", packet("backend-agent", json!({}))).await.ok();
    let running = runner(&shell, "2> said", "exit 75");
    eventually(async || shell.read("said").contains("Pausing")).await;
    process::signal(running.id().unwrap(), Signal::SIGTERM);
    ended(running).await.ok();
    assert_eq!(app.event_types("t").await.last().unwrap(), "released");
}
