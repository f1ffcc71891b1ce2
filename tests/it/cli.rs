//! The command line, through a shell.

use crate::support::process::Shell;
use crate::support::*;
use taskledger::operations::OPERATIONS;

#[tokio::test]
async fn a_whole_handoff_needs_no_version_typed() {
    let app = App::start().await;
    let [frontend, backend] = [&app.frontend, &app.backend].map(Shell::of);
    frontend.run("taskledger create --task-id export-stall-23 --goal 'Fix the export' --labels mode=pair").await.ok();
    frontend.run("taskledger offer -f $EXAMPLES/handoff.yaml --known-facts 'tenant: 4471'").await.ok();
    assert!(backend.run("taskledger inbox").await.ok().starts_with("export-stall-23\tOFFERED\t2\t"));
    backend.run("taskledger accept export-stall-23 && taskledger start export-stall-23").await.ok();
    backend
        .run("taskledger record export-stall-23 --decisions '{statement: Drop the lock, why: Reads need none}'")
        .await
        .ok();
    backend.run("taskledger submit-result export-stall-23 --artifact commit=git://backend@4d7e9b1 --artifact 'test_report=https://ci.example.com/?run=1'").await.ok();
    assert!(
        frontend.run("taskledger context export-stall-23").await.ok().contains("> D2 (backend-agent): Drop the lock")
    );
    let closed = frontend
        .run("taskledger retest export-stall-23 --passed --tested 4d7e9b1 --criteria-met C1,C2,C3 --json")
        .await
        .ok();
    assert_has(&serde_json::from_str(&closed).unwrap(), json!({"state": "CLOSED", "version": 6}));
    let shown = frontend.run("taskledger show export-stall-23").await.ok();
    assert!(
        ["F5 tenant: 4471", "mode: pair", "https://ci.example.com/?run=1", "claimed"]
            .iter()
            .all(|words| shown.contains(words)),
        "{shown}"
    );
    assert_eq!(frontend.run("taskledger log export-stall-23").await.ok().lines().count(), 7);
    assert_eq!(frontend.run("taskledger watch export-stall-23").await.ok().lines().count(), 7);
    assert!(
        frontend
            .run("taskledger stats --group-by label:mode")
            .await
            .ok()
            .contains("closed\t100% (1 of 1)\t100% (1 of 1)")
    );
}

#[tokio::test]
async fn it_acts_only_on_a_version_that_it_has_shown() {
    let app = App::start().await;
    let backend = Shell::of(&app.backend);
    app.offered().await;
    backend.run("taskledger accept export-stall-23").await.failed(6, "You have not been shown this task");
    backend.run("taskledger show export-stall-23").await.ok();
    backend.run("TASKLEDGER_INSTANCE=other taskledger accept export-stall-23").await.failed(6, "not been shown");
    app.frontend.send(TASK, "amend", json!({"goal": "Something else"})).await.ok();
    for _ in 0..2 {
        backend.run("taskledger accept export-stall-23").await.failed(5, "See what changed with `taskledger show");
    }
    backend.run("taskledger accept export-stall-23 --expected-version 3").await.ok();
}

#[tokio::test]
async fn each_kind_of_failure_has_its_exit_code() {
    let app = App::start().await;
    let shell = Shell::of(&app.backend);
    for (script, code, words) in [
        ("taskledger acept", 2, "accept"),
        ("taskledger show absent --json", 3, "\"code\": \"not_found\""),
        ("taskledger role list", 4, "Only the role `admin`"),
        ("echo 'gaol: x' | taskledger create -f -", 6, "Did you mean `goal`?"),
        ("taskledger create -f absent.yaml", 1, "cannot read absent.yaml"),
        ("taskledger me --ledger http://127.0.0.1:1", 7, "No ledger answers"),
        ("taskledger claim", 8, "Nothing to claim"),
    ] {
        shell.run(script).await.failed(code, words);
    }
}

#[tokio::test]
async fn a_write_whose_reply_was_lost_is_retried_and_happens_once() {
    let app = App::start().await;
    let proxy = proxy::Proxy::start(proxy::Target::Tcp(app.server.address)).await;
    proxy.lose_replies_to(b"POST", 2);
    Shell::of(&app.frontend.at(&format!("http://{}", proxy.address))).run("taskledger create --goal once").await.ok();
    assert_eq!((proxy.replies_left_to_lose(), app.database.number("select count(*) from task").await), (0, 1));
}

#[tokio::test]
async fn others_text_cannot_steer_the_terminal() {
    let app = App::start().await;
    let sly = "a\x1b]0;title\x07\x1b[2J\u{9b}31m\r\nforged\tcolumn\u{202e}";
    app.frontend.create("t", packet("backend-agent", json!({"goal": sly, "known_facts": [sly]}))).await.ok();
    let shell = Shell::of(&app.backend);
    for command in ["show t", "list", "log t", "context t", "me", "show t --json"] {
        let printed = shell.run(&format!("CLICOLOR_FORCE=1 taskledger {command}")).await.ok();
        assert!(
            !["\x1b]", "\x1b[2J", "\u{9b}", "\x07", "\r", "\nforged"].iter().any(|steering| printed.contains(steering)),
            "{command}: {printed:?}"
        );
    }
}

#[tokio::test]
async fn every_operation_has_a_subcommand_with_an_example_and_completions() {
    let shell = Shell::of(&Agent::new("", ""));
    let script: String = OPERATIONS
        .iter()
        .map(|operation| format!("taskledger {} --help &&", operation.variant_of.unwrap_or(operation.name)))
        .collect();
    assert_eq!(shell.run(&format!("{script} true")).await.ok().matches("Example:").count(), OPERATIONS.len());
    assert!(shell.run("taskledger completions bash").await.ok().contains("--criteria-met"));
}
