//! CI's word on a commit, and the gates that rest on it.

use crate::support::process::Shell;
use crate::support::*;

const GREEN: &str = r#"<testsuite><testcase name="exports"/></testsuite>"#;
const RED: &str = r#"<testsuite><testcase name="exports"><failure message="took 9 s"/></testcase></testsuite>"#;
const EMPTY: &str = "<testsuite/>";
const FULL_HASH: &str = "4D7E9B1000000000000000000000000000000abc";

async fn with_ci() -> (App, Agent) {
    let app = App::start().await;
    let ci = app.admin.role("ci", json!({"kind": "ci"})).await;
    (app, ci)
}

async fn upload(ci: &Agent, query: &str, file: &str) -> Value {
    ci.post_text(&format!("/reports?commit={query}"), file).await.ok()
}

#[tokio::test]
async fn a_result_needs_its_evidence_and_a_retest_its_criteria() {
    let app = App::start().await;
    app.in_progress().await;
    let missing = async |body| {
        app.backend.send(TASK, "submit-result", body).await.refused(422, "missing_evidence")["missing"].clone()
    };
    assert_eq!(missing(json!({"summary": "Fixed"})).await, json!(["commit", "test_report"]));
    for vague in ["main", "4d7e9b", "fix-deadbeef"] {
        assert_eq!(missing(result(vague)).await, json!(["commit"]));
    }
    app.backend.send(TASK, "submit-result", result(FULL_HASH)).await.ok();
    let partial = json!({"passed": true, "tested": COMMIT, "criteria_met": ["C1"]});
    assert_eq!(
        app.frontend.send(TASK, "retest", partial).await.refused(422, "criteria_unmet")["missing"],
        json!(["C2", "C3"])
    );
    for other in ["ci://run-1", "4d7e9b1f"] {
        app.frontend.send(TASK, "retest", passing(other)).await.refused(409, "wrong_version_tested");
    }
    app.frontend.send(TASK, "retest", passing(COMMIT)).await.ok();
}

#[tokio::test]
async fn a_failure_stands_until_the_same_job_passes() {
    let (app, ci) = with_ci().await;
    let report = upload(&ci, &format!("{FULL_HASH}&name=unit"), RED).await;
    assert_has(
        &report,
        json!({"verdict": "fail", "tests": 1, "failed": 1, "failures": [{"name": "exports", "message": "took 9 s"}]}),
    );
    app.in_progress().await;
    for (query, file) in [
        ("4d7e9b1&name=lint", GREEN),
        ("4d7e9b1&name=unit&shard=1/1", GREEN),
        ("4d7e9b1&name=unit", EMPTY),
        ("4d7e9b1f&name=unit", GREEN),
    ] {
        upload(&ci, query, file).await;
        app.backend.send(TASK, "submit-result", result(COMMIT)).await.refused(409, "failing_evidence");
    }
    upload(&ci, "4d7e9b1&name=unit", GREEN).await;
    app.backend.send(TASK, "submit-result", json!({"artifacts": [{"type": "commit", "ref": COMMIT}]})).await.ok();
    assert_eq!(app.task(TASK).await["result"]["evidence"], "verified");
}

#[tokio::test]
async fn a_late_failure_blocks_the_pass_and_raises_attention_even_after_the_close() {
    let (app, ci) = with_ci().await;
    app.submitted().await;
    upload(&ci, "4d7e9b1&name=unit", RED).await;
    assert_has(
        &app.task(TASK).await,
        json!({"attention": ["failing_evidence"], "version": 5, "result": {"evidence": "failing"}}),
    );
    app.frontend.send(TASK, "retest", passing(COMMIT)).await.refused(409, "failing_evidence");
    upload(&ci, "4d7e9b1&name=unit", GREEN).await;
    assert_eq!(app.task(TASK).await["attention"], json!([]));
    app.frontend.send(TASK, "retest", passing(COMMIT)).await.ok();

    upload(&ci, "4d7e9b1&name=nightly", RED).await;
    assert_has(
        &app.admin.get("/inbox").await.ok()["items"][0],
        json!({"state": "CLOSED", "version": 6, "attention": ["failing_evidence"]}),
    );
    app.admin.note(TASK, "dismiss", json!({"reason": "A flaky runner"})).await.ok();
    upload(&ci, "4d7e9b1&name=unit", GREEN).await;
    assert_eq!(app.task(TASK).await["attention"], json!([]));
}

#[tokio::test]
async fn verified_evidence_takes_a_pass_from_every_shard() {
    let (app, ci) = with_ci().await;
    app.frontend
        .create("t", packet("backend-agent", json!({"required_evidence": ["commit", "verified_test_report"]})))
        .await
        .ok();
    app.backend.take("t").await;
    let claim =
        json!({"artifacts": [{"type": "commit", "ref": COMMIT}, {"type": "verified_test_report", "ref": "trust-me"}]});
    for (shard, file) in [("1/3", GREEN), ("3/3", GREEN), ("2/3", EMPTY), ("2/3", GREEN)] {
        app.backend.send("t", "submit-result", claim.clone()).await.refused(422, "missing_evidence");
        upload(&ci, &format!("4d7e9b1&name=unit&shard={shard}"), file).await;
    }
    app.backend.send("t", "submit-result", claim).await.ok();
    ci.post_text("/reports?commit=4d7e9b1&name=unit&shard=4/3", GREEN).await.invalid("`shard`");
    ci.post_text("/reports?commit=main&name=unit", GREEN).await.invalid("not a branch");
}

#[tokio::test]
async fn an_exit_code_outranks_the_file() {
    let (_app, ci) = with_ci().await;
    ci.post_text("/reports?commit=4d7e9b1&name=unit&exit_code=0", "<testsuite>")
        .await
        .refused(422, "unreadable_report");
    assert_eq!(ci.get("/reports?commit=4d7e9b1").await.ok()["items"], json!([]));
    for file in [GREEN, "<testsuite>", ""] {
        assert_eq!(upload(&ci, "4d7e9b1&name=unit&exit_code=1", file).await["verdict"], "fail");
    }
    let keyed = ci.keyed("upload-1");
    assert_eq!(upload(&keyed, "4d7e9b1&name=unit", GREEN).await, upload(&keyed, "4d7e9b1&name=unit", GREEN).await);
    keyed.post_text("/reports?commit=4d7e9b1&name=unit", RED).await.refused(422, "idempotency_mismatch");
    ci.post_text("/reports?commit=4d7e9b1&name=unit", vec![b' '; (64 << 20) + 1]).await.refused(413, "too_large");
}

#[tokio::test]
async fn a_deployment_stands_for_the_commit_that_runs_there_now() {
    let (app, ci) = with_ci().await;
    let deploy = async |commit| {
        ci.post("/deployments", json!({"commit": commit, "ref": "https://staging.example.com"})).await.ok()
    };
    app.in_progress().await;
    deploy(FULL_HASH).await;
    app.backend.note(TASK, "record", json!({"artifacts": [{"type": "commit", "ref": COMMIT}]})).await.ok();
    assert_eq!(app.task(TASK).await["attention"], json!(["deployed_without_result"]));
    assert_eq!(app.backend.send(TASK, "submit-result", result(COMMIT)).await.ok()["attention"], json!([]));
    deploy("9999999").await;
    app.frontend
        .send(TASK, "retest", passing("https://staging.example.com"))
        .await
        .refused(409, "wrong_version_tested");
    deploy(COMMIT).await;
    app.frontend.send(TASK, "retest", passing("https://staging.example.com")).await.ok();
}

#[tokio::test]
async fn the_report_command_finds_the_commit_and_loses_no_failure() {
    let (_app, ci) = with_ci().await;
    let shell = Shell::of(&ci);
    shell.write("red.xml", RED);
    shell.write("green.xml", GREEN);
    shell.write("event.json", r#"{"pull_request": {"head": {"sha": "aaaaaaa"}}}"#);
    let reports = async |commit: &str| {
        let page = ci.get(&format!("/reports?commit={commit}")).await.ok();
        column(&page, "name")
            .into_iter()
            .zip(column(&page, "verdict"))
            .map(|(name, verdict)| format!("{name} {verdict}"))
            .collect::<Vec<_>>()
    };
    let on_github = "GITHUB_SHA=bbbbbbb GITHUB_EVENT_PATH=event.json GITHUB_JOB=unit taskledger report red.xml absent.xml green.xml";
    shell.run(on_github).await.failed(1, "cannot read absent.xml");
    assert_eq!(reports("aaaaaaa").await, ["unit/red.xml fail", "unit/green.xml pass"]);

    let on_gitlab = "CI_COMMIT_SHA=bbbbbbb CI_MERGE_REQUEST_SOURCE_BRANCH_SHA=ccccccc CI_JOB_NAME='unit 2/3' CI_NODE_INDEX=2 CI_NODE_TOTAL=3";
    shell.run(&format!("{on_gitlab} taskledger report never-written.xml --exit-code 137")).await.ok();
    assert_has(
        &ci.get("/reports?commit=ccccccc").await.ok()["items"][0],
        json!({"name": "unit", "verdict": "fail", "shard": {"index": 2, "of": 3}}),
    );
    assert!(reports("bbbbbbb").await.is_empty(), "a merge commit gets no report");

    shell.run("taskledger report green.xml").await.failed(1, "pass --commit");
    let head = shell.run("git init -q && git commit -q --allow-empty -m x && taskledger report green.xml --name unit >&2 && git rev-parse HEAD").await.ok();
    assert_eq!(reports(head.trim()).await, ["unit pass"]);
}

#[tokio::test]
async fn the_curl_recipe_uploads_a_failed_run_and_keeps_its_exit_code() {
    let (_app, ci) = with_ci().await;
    let shell = Shell::of(&ci);
    shell.write("red.xml", RED);
    shell.run("COMMIT=4d7e9b1 $EXAMPLES/ci/curl.sh 'unit & more' red.xml sh -c 'exit 3'").await.failed(3, "took 9 s");
    assert_has(
        &ci.get("/reports?commit=4d7e9b1").await.ok()["items"][0],
        json!({"name": "unit & more", "exit_code": 3}),
    );
}

#[tokio::test]
async fn a_commit_named_again_and_again_still_gets_cis_news() {
    let app = App::start().await;
    let ci = app.admin.role("ci", json!({"kind": "ci"})).await;
    app.submitted().await;
    let twice = [format!("git://backend@{COMMIT}"), format!("git://mirror@{COMMIT}")];
    let twice = json!({"artifacts": twice.map(|place| json!({"type": "commit", "ref": place}))});
    app.backend.note(TASK, "record", twice).await.ok();
    app.backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    ci.post_text(&format!("/reports?commit={COMMIT}&name=unit"), "1..1\nnot ok 1 - exports\n").await.ok();
    assert_eq!(app.task(TASK).await["attention"], json!(["failing_evidence"]));
}

#[tokio::test]
async fn evidence_types_are_read_in_any_letter_case() {
    let app = App::start().await;
    let ci = app.admin.role("ci", json!({"kind": "ci"})).await;
    let required = json!({"required_evidence": ["Test_Report", "VERIFIED_TEST_REPORT"]});
    app.frontend.create("cased", packet("backend-agent", required)).await.ok();
    app.backend.take("cased").await;
    assert!(app.backend.context("cased", "").await.contains("<repository>@<hash>"));
    ci.post_text(&format!("/reports?commit={COMMIT}&name=unit"), "1..1\nok 1 - exports\n").await.ok();
    app.backend.send("cased", "submit-result", json!({"artifacts": [{"type": "commit", "ref": COMMIT}]})).await.ok();
}
