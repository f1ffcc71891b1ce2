//! CI's word on a commit, and the gates that rest on it.

use crate::support::*;

pub const GREEN: &str = r#"<testsuite><testcase name="exports"/></testsuite>"#;
pub const RED: &str = r#"<testsuite><testcase name="exports"><failure message="took 9 s"/></testcase></testsuite>"#;
const EMPTY: &str = "<testsuite/>";
const FULL_HASH: &str = "4D7E9B1000000000000000000000000000000abc";

pub async fn with_ci() -> (App, Agent) {
    let app = App::start().await;
    let ci = app.admin.role("ci", json!({"kind": "ci"})).await;
    (app, ci)
}

pub async fn upload(ci: &Agent, query: &str, file: &str) -> Value {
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

fn commits(hashes: &[&str]) -> Value {
    let commits =
        hashes.iter().enumerate().map(|(at, hash)| json!({"type": "commit", "ref": format!("repo-{at}@{hash}")}));
    json!({"artifacts": commits.chain([json!({"type": "test_report", "ref": "ci://run-1"})]).collect::<Vec<_>>()})
}

#[tokio::test]
async fn a_short_hash_that_fits_two_commits_proves_nothing() {
    let (app, ci) = with_ci().await;
    upload(&ci, "cbcdef1222&name=unit", RED).await;
    app.in_progress().await;
    app.backend.send(TASK, "submit-result", result("cbcdef1000")).await.ok();
    for tested in ["cbcdef1", "cbcdef1222"] {
        app.frontend.send(TASK, "retest", passing(tested)).await.refused(409, "wrong_version_tested");
    }
    upload(&ci, "abcdef1222&name=unit", GREEN).await;
    upload(&ci, "abcdef1333&name=unit", EMPTY).await;
    app.backend.send(TASK, "submit-result", result("abcdef1")).await.ok();
    assert_eq!(app.task(TASK).await["result"]["evidence"], "claimed");
}

#[tokio::test]
async fn a_fix_in_two_repositories_is_tested_in_both() {
    let (app, ci) = with_ci().await;
    ci.post("/deployments", json!({"commit": "bbbbbbb", "ref": "https://api.example.com"})).await.ok();
    let ways =
        [json!("aaaaaaa, bbbbbbb"), json!("repo-1@bbbbbbb and aaaaaaa"), json!(["aaaaaaa", "https://api.example.com"])];
    for (at, both) in ways.into_iter().enumerate() {
        let id = format!("t{at}");
        app.frontend.create(&id, packet("backend-agent", json!({}))).await.ok();
        app.backend.take(&id).await;
        app.backend.send(&id, "submit-result", commits(&["aaaaaaa", "bbbbbbb"])).await.ok();
        assert!(app.frontend.context(&id, "").await.contains(r#""tested":"aaaaaaa, bbbbbbb""#));
        let retest = async |tested: Value| {
            app.frontend.send(&id, "retest", json!({"passed": true, "tested": tested, "criteria_met": ["C1"]})).await
        };
        for partial in ["aaaaaaa", "https://api.example.com", "aaaaaaa bbbbbbb ccccccc"] {
            retest(json!(partial)).await.refused(409, "wrong_version_tested");
        }
        retest(Value::Null).await.invalid("`tested` is required");
        retest(both).await.ok();
    }
}

#[tokio::test]
async fn required_jobs_come_from_the_task_or_else_the_role_and_are_named_with_the_proof() {
    let (app, ci) = with_ci().await;
    let dev = app.admin.role("dev", json!({"required_jobs": ["lint", "test"]})).await;
    app.frontend.create("own", packet("dev", json!({"required_jobs": ["lint"]}))).await.ok();
    app.frontend.create("t", packet("dev", json!({}))).await.ok();
    app.frontend.create("prose", packet("dev", json!({"required_evidence": ["resolution"]}))).await.ok();
    for id in ["own", "t", "prose"] {
        dev.take(id).await;
    }
    upload(&ci, "4d7e9b1&name=lint&exit_code=0&files=none", "").await;
    dev.send("own", "submit-result", result(COMMIT)).await.ok();
    assert_eq!(app.task("own").await["result"]["evidence"], "claimed", "a job with no test cases verifies nothing");

    upload(&ci, "4d7e9b1&name=docs", GREEN).await;
    for (query, file) in [("test: [a]&shard=1/2&exit_code=0", GREEN), ("test: [b]&shard=2/2", RED)] {
        let refused = dev.send("t", "submit-result", result(COMMIT)).await.refused(422, "missing_evidence");
        assert_eq!(refused["missing"], json!(["required_jobs"]));
        upload(&ci, &format!("4d7e9b1&name={query}"), file).await;
    }
    upload(&ci, "4d7e9b1&name=test: [b]&shard=2/2", GREEN).await;
    dev.send("t", "submit-result", result(COMMIT)).await.ok();
    let told = "verified by CI: test: [b] (shard 2/2), only on a re-run; docs; lint, with no test cases; test";
    assert_has(&app.task("t").await["result"], json!({"evidence": "verified", "tests": told}));
    assert!(app.frontend.context("t", "").await.contains("only on a re-run"));

    dev.send("prose", "submit-result", json!({"artifacts": [{"type": "resolution", "ref": "Refunded"}]})).await.ok();
    app.frontend.send("prose", "retest", json!({"passed": true, "criteria_met": ["C1"]})).await.ok();
}

#[tokio::test]
async fn a_slip_in_required_evidence_is_pointed_out() {
    let app = App::start().await;
    let create =
        async |kind: &str| app.frontend.post("/tasks", json!({"goal": "Fix it", "required_evidence": [kind]})).await;
    for (typed, meant) in
        [("comit", "commit"), ("test-report", "test_report"), ("verifed_test_reprot", "verified_test_report")]
    {
        create(typed).await.invalid(&format!("Did you mean `{meant}`?"));
    }
    for own in ["comment", "load_report", "test_export", "Commit"] {
        create(own).await.ok();
    }
}

#[tokio::test]
async fn what_a_commit_was_merged_as_stands_for_it_also_after_the_close() {
    let (app, ci) = with_ci().await;
    app.submitted().await;
    let merged = async |who: &Agent, old, new| who.post("/merges", json!({"commit": old, "as": new})).await;
    merged(&app.backend, COMMIT, "aaaaaaa").await.refused(403, "forbidden");
    app.frontend.send(TASK, "retest", passing("aaaaaaa")).await.refused(409, "wrong_version_tested");
    for (old, new) in [("aaaaaaa", "bbbbbbb"), (FULL_HASH, "aaaaaaa"), ("bbbbbbb", "aaaaaaa")] {
        merged(&ci, old, new).await.ok();
    }
    assert!(app.frontend.context(TASK, "").await.contains(r#""tested":"bbbbbbb""#));
    ci.post("/deployments", json!({"commit": "bbbbbbb", "ref": "production"})).await.ok();
    app.frontend.send(TASK, "retest", passing("production")).await.ok();

    upload(&ci, "bbbbbbb&name=unit", RED).await;
    assert_has(&app.task(TASK).await, json!({"attention": ["failing_evidence"], "result": {"evidence": "failing"}}));
    upload(&ci, "4d7e9b1&name=unit", GREEN).await;
    assert_eq!(app.task(TASK).await["attention"], json!(["failing_evidence"]));
    upload(&ci, "bbbbbbb&name=unit", GREEN).await;
    assert_eq!(app.task(TASK).await["attention"], json!([]));

    upload(&ci, "ccccccc&name=unit", RED).await;
    merged(&ci, "bbbbbbb", "ccccccc").await.ok();
    assert_eq!(
        app.task(TASK).await["attention"],
        json!(["failing_evidence"]),
        "its failure came before the merge was told"
    );
}
