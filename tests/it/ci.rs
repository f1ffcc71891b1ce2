//! `taskledger report`, under each CI service's variables.

use crate::evidence::{GREEN, RED, with_ci};
use crate::support::process::{Shell, signal};
use crate::support::*;
use nix::sys::signal::Signal;
use std::process::Stdio;
use taskledger::domain::evidence::Evidence;

/// Writes `junit.xml` and exits as the variable `OUTCOME` says, so that a job's command is the same in every attempt.
const TESTS: &str = r#"sh -c 'cp $OUTCOME.xml junit.xml; test $OUTCOME = green'"#;

fn shell_of(ci: &Agent) -> Shell {
    let shell = Shell::of(ci);
    shell.write("red.xml", RED);
    shell.write("green.xml", GREEN);
    shell
}

async fn reports(ci: &Agent, commit: &str) -> Vec<Value> {
    ci.all(&format!("/reports?commit={commit}")).await
}

async fn proof(ci: &Agent, commit: &str) -> String {
    let evidence =
        Evidence { reports: serde_json::from_value(reports(ci, commit).await.into()).unwrap(), ..Evidence::default() };
    let submitted = json!({"artifacts": [{"type": "commit", "ref": commit}], "submitted_by": "a", "token_id": "t", "reviewer": "b"});
    evidence
        .assess(&serde_json::from_value(submitted).unwrap())
        .proof()
        .map_or("none".into(), |proof| proof.to_string())
}

/// The variables and flags of leg `leg` (from 1) of `legs`, in that attempt.
type Variables = fn(leg: u32, legs: u32, attempt: u32) -> String;

const GITHUB: &str = "GITHUB_JOB=test GITHUB_WORKFLOW=CI GITHUB_EVENT_NAME=push";

/// Each with whether the ledger can tell that a leg has yet to start, and which leg a re-run is of.
const SERVICES: &[(&str, Variables, bool, bool)] = &[
    (
        "GitHub matrix",
        |_, _, attempt| format!("{GITHUB} GITHUB_RUN_ID=7 GITHUB_RUN_ATTEMPT={attempt} taskledger report"),
        false,
        false,
    ),
    (
        "GitHub matrix of versions",
        |leg, _, attempt| {
            format!(
                "{GITHUB} GITHUB_RUN_ID=7 GITHUB_RUN_ATTEMPT={attempt} PATH=/python/3.{leg}:$PATH taskledger report"
            )
        },
        false,
        true,
    ),
    (
        "GitHub shards",
        |leg, legs, attempt| {
            format!("{GITHUB} GITHUB_RUN_ID=7 GITHUB_RUN_ATTEMPT={attempt} taskledger report --shard {leg}/{legs}")
        },
        true,
        true,
    ),
    (
        "GitHub workflows of one name",
        |leg, _, attempt| {
            format!(
                "{GITHUB} GITHUB_WORKFLOW_REF=o/r/.github/workflows/{leg}.yaml@refs/heads/a GITHUB_RUN_ID={leg} GITHUB_RUN_ATTEMPT={attempt} taskledger report"
            )
        },
        false,
        true,
    ),
    (
        "GitHub push and pull request",
        |leg, _, attempt| {
            let event = ["push", "pull_request"][leg as usize - 1];
            format!(
                "{GITHUB} GITHUB_EVENT_NAME={event} GITHUB_RUN_ID={leg} GITHUB_RUN_ATTEMPT={attempt} taskledger report"
            )
        },
        false,
        true,
    ),
    (
        "GitLab parallel",
        |leg, legs, attempt| {
            format!(
                "CI_JOB_NAME='test {leg}/{legs}' CI_NODE_INDEX={leg} CI_NODE_TOTAL={legs} CI_PIPELINE_ID=7 CI_JOB_ID={attempt}{leg} taskledger report"
            )
        },
        true,
        true,
    ),
    (
        "GitLab matrix",
        |leg, legs, attempt| {
            format!(
                "CI_JOB_NAME='test: [3.{leg}]' CI_NODE_INDEX={leg} CI_NODE_TOTAL={legs} CI_PIPELINE_ID=7 CI_JOB_ID={attempt}{leg} taskledger report"
            )
        },
        true,
        true,
    ),
    (
        "CircleCI nodes",
        |leg, legs, attempt| {
            format!(
                "CIRCLE_JOB=test CIRCLE_NODE_INDEX={} CIRCLE_NODE_TOTAL={legs} CIRCLE_BUILD_NUM={attempt} taskledger report",
                leg - 1
            )
        },
        true,
        true,
    ),
    (
        "CircleCI matrix",
        |leg, _, attempt| {
            format!(
                "CIRCLE_JOB=test-{leg} CIRCLE_NODE_INDEX=0 CIRCLE_NODE_TOTAL=1 CIRCLE_BUILD_NUM={attempt}{leg} taskledger report"
            )
        },
        false,
        true,
    ),
    (
        "Jenkins matrix",
        |_, _, attempt| format!("JOB_NAME=r/PR-1 STAGE_NAME=test BUILD_NUMBER={attempt} taskledger report"),
        false,
        false,
    ),
    (
        "Jenkins stages",
        |leg, _, attempt| format!("JOB_NAME=r/PR-1 STAGE_NAME=s{leg} BUILD_NUMBER={attempt} taskledger report"),
        false,
        true,
    ),
];

#[tokio::test]
async fn only_a_later_attempt_of_the_same_job_clears_a_failure() {
    let (_app, ci) = with_ci().await;
    let shell = shell_of(&ci);
    for (number, (service, variables, counts_legs, tells_legs_apart)) in SERVICES.iter().enumerate() {
        let half_done = if *counts_legs { "incomplete" } else { "verified" };
        // Each step is a leg, an attempt, its outcome, and the proof after it.
        let mut stories = vec![
            ("plain", 1, vec![(1, 1, "red", "failing"), (1, 2, "green", "verified"), (1, 3, "red", "failing")]),
            ("late", 1, vec![(1, 2, "red", "failing"), (1, 1, "green", "failing")]),
            ("green", 2, vec![(1, 1, "green", half_done), (2, 1, "green", "verified")]),
            ("one again", 2, vec![(1, 1, "red", "failing"), (2, 1, "green", "failing"), (1, 2, "green", "verified")]),
            (
                "all again",
                2,
                vec![
                    (1, 1, "red", "failing"),
                    (2, 1, "red", "failing"),
                    (2, 2, "green", "failing"),
                    (1, 2, "green", "verified"),
                ],
            ),
        ];
        if *tells_legs_apart {
            stories.push((
                "other again",
                2,
                vec![(1, 1, "red", "failing"), (2, 1, "green", "failing"), (2, 2, "green", "failing")],
            ));
        }
        for (at, (story, legs, steps)) in stories.into_iter().enumerate() {
            let commit = format!("a{number:03}{at:03}");
            for (leg, attempt, outcome, expected) in steps {
                let job = format!(
                    "OUTCOME={outcome} {} --commit {commit} junit.xml -- {TESTS}",
                    variables(leg, legs, attempt)
                );
                assert_eq!(shell.run(&job).await.code, i32::from(outcome == "red"));
                assert_eq!(proof(&ci, &commit).await, expected, "{service}, {story}: leg {leg}, attempt {attempt}");
            }
        }
    }
}

#[tokio::test]
async fn one_invocation_is_one_job_however_many_files_it_has() {
    let (_app, ci) = with_ci().await;
    let shell = shell_of(&ci);
    for (commit, service) in [("aaaaaaa", ""), ("bbbbbbb", "GITHUB_JOB=test GITHUB_RUN_ID=7")] {
        let report = format!("{service} taskledger report --commit {commit}");
        shell.run(&format!("rm -f TEST-*; {report} TEST-*.xml --exit-code 1")).await.ok();
        assert_eq!(proof(&ci, commit).await, "failing");
        let again =
            format!("cp green.xml TEST-a.xml; cp green.xml TEST-b.xml; GITHUB_RUN_ATTEMPT=2 {report} TEST-*.xml");
        assert!(shell.run(&again).await.ok().contains("2 passed"));
        assert_eq!(proof(&ci, commit).await, "verified");
    }
    shell.run("taskledger report --commit ccccccc red.xml && taskledger report --commit ccccccc green.xml").await.ok();
    assert_eq!(proof(&ci, "ccccccc").await, "failing");

    let shard = "taskledger report --commit ddddddd --shard";
    shell.run(&format!("{shard} 1/2 TEST-a.xml TEST-b.xml && {shard} 2/2 green.xml")).await.ok();
    assert_eq!(proof(&ci, "ddddddd").await, "verified");

    shell.write("broken.xml", "<testsuite>");
    shell.run("taskledger report --commit eeeeeee broken.xml green.xml").await.failed(6, "`broken.xml` cannot be read");
    shell.run("taskledger report --commit eeeeeee absent.xml green.xml").await.failed(1, "cannot read absent.xml");
    assert_eq!(proof(&ci, "eeeeeee").await, "none");
    shell
        .run("taskledger report --commit eeeeeee broken.xml absent.xml red.xml")
        .await
        .failed(1, "cannot read absent.xml");
    assert_eq!(proof(&ci, "eeeeeee").await, "failing");
}

#[tokio::test]
async fn a_command_ends_as_it_would_have_and_only_its_own_files_count() {
    let (_app, ci) = with_ci().await;
    let shell = shell_of(&ci);
    let report = "taskledger report --commit";
    let stale = shell.run(&format!("{report} aaaaaaa green.xml -- true")).await;
    assert!(stale.code == 0 && stale.err.contains("left from an earlier run"), "{stale:?}");
    shell
        .run(&format!("{report} aaaaaaa --name other 'out/**/*.xml' -- sh -c 'mkdir -p out/a; cp -p green.xml out/a'"))
        .await
        .ok();
    assert_eq!(proof(&ci, "aaaaaaa").await, "incomplete");

    shell.run(&format!("{report} bbbbbbb --name lint -- sh -c 'exit 3'")).await.failed(3, "exit code 3");
    assert_eq!(proof(&ci, "bbbbbbb").await, "failing");
    shell.run(&format!("{report} bbbbbbb --name lint -- true")).await.ok();
    assert_eq!(proof(&ci, "bbbbbbb").await, "none");
    let printed =
        shell.run(&format!(r#"{report} bbbbbbb - -- sh -c 'echo 1..1; echo ok 1 $TASKLEDGER_TOKEN'"#)).await.ok();
    assert_eq!((printed.as_str(), proof(&ci, "bbbbbbb").await.as_str()), ("1..1\nok 1\n", "verified"));

    let leaves_one_behind = "sh -c 'sleep 600 2>&- & echo $! > pid; echo 1..1; echo ok 1'";
    shell.run(&format!("{report} eeeeeee - -- {leaves_one_behind} && kill $(cat pid)")).await.ok();
    assert_eq!(proof(&ci, "eeeeeee").await, "verified");

    shell.run(&format!("{report} ccccccc -- no-such-program")).await.failed(127, "does not start");
    shell.run(&format!("TASKLEDGER_TOKEN= {report} ddddddd -- sh -c 'exit 5'")).await.failed(5, "nothing is reported");
    shell.run(&format!("TASKLEDGER_TOKEN= {report} ddddddd red.xml")).await.failed(0, "nothing is reported");
    shell.run(&format!("TASKLEDGER_TOKEN=wrong {report} ddddddd -- true")).await.failed(0, "could not report");
    assert!(reports(&ci, "ddddddd").await.is_empty());
}

#[tokio::test]
async fn a_job_counts_as_running_until_it_ends_is_stopped_or_goes_silent() {
    let (app, ci) = with_ci().await;
    let shell = shell_of(&ci);
    for (commit, with, verdict) in [("aaaaaaa", Signal::SIGTERM, "fail"), ("bbbbbbb", Signal::SIGKILL, "lost")] {
        shell.run(&format!("taskledger report --commit {commit} --name lint green.xml")).await.ok();
        let job = format!("exec taskledger report --commit {commit} --name test -- sh -c 'echo > {commit}; exec cat'");
        let mut job = shell.command(&job).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let _input = job.stdin.take();
        eventually(async || !shell.read(commit).is_empty()).await;
        assert_eq!(proof(&ci, commit).await, "incomplete");
        signal(job.id().unwrap(), with);
        job.wait().await.unwrap();
        app.pass(181).await;
        assert_eq!(reports(&ci, commit).await[1]["verdict"], verdict);
        assert_ne!(proof(&ci, commit).await, "verified");
        shell.run(&format!("taskledger report --commit {commit} --name test green.xml")).await.ok();
        assert_eq!(proof(&ci, commit).await, "verified");
    }
}

#[tokio::test]
async fn a_report_is_filed_under_what_was_checked_out_or_merged_into_it() {
    let (_app, ci) = with_ci().await;
    let shell = shell_of(&ci);
    let history = "git init -q -b main origin && cd origin && c() { git commit -q --allow-empty -m $1; git rev-parse HEAD; } && c root >&2 \
        && git checkout -q -b fix && c head && git checkout -q main && c base \
        && git checkout -q -b github && git merge -q --no-edit fix >&2 && git rev-parse HEAD \
        && git checkout -q -b jenkins fix && git merge -q --no-edit main >&2";
    let hashes = shell.run(history).await.ok();
    let [head, base, merge] = hashes.lines().collect::<Vec<_>>()[..] else { panic!("{hashes}") };
    shell.write(
        "event.json",
        &json!({"pull_request": {"head": {"sha": head}}, "workflow_run": {"head_sha": head}}).to_string(),
    );
    let event =
        |name: &str, sha: &str| format!("GITHUB_EVENT_PATH=$HOME/event.json GITHUB_EVENT_NAME={name} GITHUB_SHA={sha}");
    for (branch, variables, expected) in [
        (Some("github"), event("pull_request", merge), head),
        (Some("fix"), event("pull_request", merge), head),
        (Some("main"), event("pull_request", merge), base),
        (Some("main"), event("pull_request_target", base), base),
        (Some("fix"), event("pull_request_target", base), head),
        (Some("github"), event("pull_request_target", base), head),
        (Some("main"), event("workflow_run", base), base),
        (Some("github"), format!("CI_COMMIT_SHA={merge} CI_MERGE_REQUEST_SOURCE_BRANCH_SHA={head}"), head),
        (Some("github"), format!("CI_COMMIT_SHA={merge}"), merge),
        (Some("jenkins"), "CHANGE_ID=1 GIT_COMMIT=ccccccc".into(), head),
        (None, event("pull_request", merge), head),
        (None, event("pull_request_target", base), base),
        (None, format!("CIRCLE_SHA1={head}"), head),
    ] {
        let clone = branch.map(|branch| format!("git clone -q --depth 1 -b {branch} file://$HOME/origin work"));
        let prepare = format!("rm -rf work; {}", clone.unwrap_or("mkdir work".into()));
        let told = shell.run(&format!("{prepare} && cd work && {variables} taskledger report ../green.xml")).await.ok();
        assert!(told.contains(expected), "{branch:?} with {variables}: {told}");
    }
    shell.run(&format!("{} taskledger report green.xml", event("workflow_run", base))).await.failed(1, "pass --commit");
}

#[tokio::test]
async fn the_curl_recipe_uploads_a_failed_run_and_keeps_its_exit_code() {
    let (_app, ci) = with_ci().await;
    let shell = shell_of(&ci);
    let recipe = "COMMIT=4d7e9b1 $EXAMPLES/ci/curl.sh 'unit & more' junit.xml";
    shell.run(&format!("{recipe} sh -c 'cp red.xml junit.xml; exit 3'")).await.failed(3, "took 9 s");
    shell.run(&format!("cp green.xml junit.xml; {recipe} true")).await.ok();
    assert_eq!(column(&reports(&ci, COMMIT).await.into(), "verdict"), ["fail", "no_evidence"]);
    shell.run(&format!("{recipe} cp green.xml junit.xml")).await.ok();
    assert_eq!(proof(&ci, COMMIT).await, "verified");
    shell.run(&format!("TASKLEDGER_TOKEN= {recipe} false")).await.failed(1, "nothing is reported");
}

#[tokio::test]
async fn no_other_job_and_no_unfinished_one_passes_for_a_jobs_success() {
    let app = App::start().await;
    let shell = crate::support::process::Shell::of(&app.admin);
    shell.write("green", "1..1\nok 1\n");
    shell.write("red", "1..1\nnot ok 1\n");
    let child_pipeline = "export CI_JOB_NAME=test CI_PIPELINE_SOURCE=parent_pipeline";
    let stopped = "trap 'cp green k.tap; exit 0' TERM; kill $PPID; sleep 30 > /dev/null 2>&1 & wait";
    let cases = [
        ("$R a.tap -- cp red a.tap; $R 'e2e-*.tap' -- cp green e2e-1.tap".to_owned(), "failing"),
        (
            format!("{child_pipeline}; CI_PIPELINE_ID=1 CI_JOB_ID=1 $R red; CI_PIPELINE_ID=2 CI_JOB_ID=2 $R green"),
            "failing",
        ),
        ("export CIRCLE_JOB=test; CIRCLE_BUILD_NUM=5 $R red; CIRCLE_BUILD_NUM=6 $R green".into(), "failing"),
        ("$R green --name unit; $R absent.xml --name e2e --exit-code 0".into(), "incomplete"),
        (format!("$R k.tap -- sh -c \"{}\"", stopped.replace('$', "\\$")), "failing"),
        ("$R t-*.tap --exit-code 1; cp green t-1.tap; $R t-*.tap".into(), "verified"),
    ];
    for (number, (script, expected)) in cases.into_iter().enumerate() {
        let id = format!("t{number}");
        let commit = format!("abcdef{number}");
        app.frontend.create(&id, packet("backend-agent", json!({}))).await.ok();
        app.backend.take(&id).await;
        app.backend.send(&id, "submit-result", result(&commit)).await.ok();
        shell.run(&format!("R='taskledger report --commit {commit}'; {script}")).await;
        assert_eq!(app.task(&id).await["result"]["evidence"], expected, "{script}");
    }
}
