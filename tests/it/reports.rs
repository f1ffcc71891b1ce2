//! The readers of test reports.

use crate::support::process::{self, Served};
use crate::support::*;
use std::io::Read;
use taskledger::domain::evidence::{Findings, Totals};
use taskledger::reports::{Upload, read_archive, read_one};

fn read(file: impl Read) -> Result<Findings, String> {
    let Upload { findings, unreadable, .. } = read_one(file).unwrap();
    unreadable.map_or(Ok(findings), |refusal| Err(refusal.detail))
}

/// `tests passed failed errored skipped verdict`, as `expected.tsv` has them.
fn outcome(file: impl Read) -> String {
    match read(file) {
        Ok(findings @ Findings { totals: Totals { tests, passed, failed, errored, skipped }, .. }) => {
            format!("{tests} {passed} {failed} {errored} {skipped} {}", findings.verdict(None))
        }
        Err(_) => "0 0 0 0 0 unreadable".into(),
    }
}

/// Gives one byte at a time, so that every marker falls across a buffer's edge.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = buffer.len().min(1);
        self.0.read(&mut buffer[..count])
    }
}

const UNREADABLE: &str = "0 0 0 0 0 unreadable";
const CASES: &[(&str, &str)] = &[
    // Written by the real runners; tests/fixtures/reports/README.md says how.
    (include_str!("../fixtures/reports/nextest.xml"), "3 2 1 0 0 fail"),
    (include_str!("../fixtures/reports/pytest.xml"), "6 2 1 1 2 fail"),
    (include_str!("../fixtures/reports/node.xml"), "5 2 1 0 2 fail"),
    (include_str!("../fixtures/reports/node.tap"), "5 2 1 0 2 fail"),
    (
        "<testsuites tests='9'><testsuite><testsuite><testcase name='a'/><testcase name='a'/></testsuite></testsuite></testsuites>",
        "2 2 0 0 0 pass",
    ),
    (
        "<testsuite><testcase><skipped/><error/><failure/></testcase><testcase><failure/><skipped/></testcase></testsuite>",
        "2 0 1 1 0 fail",
    ),
    ("<testsuite><testcase status='notrun'/><testcase result='suppressed'/></testsuite>", "2 0 0 0 2 no_evidence"),
    ("<testsuite failures='1'><testcase><flakyFailure/></testcase></testsuite>", "1 1 0 0 0 pass"),
    ("<testsuite failures='1'><testcase/></testsuite>", "1 1 0 0 0 fail"),
    ("<testsuite failures='2'><testcase><flakyFailure/></testcase></testsuite>", "1 1 0 0 0 fail"),
    (
        "<testsuites><testsuite><testcase><flakyError/></testcase></testsuite><testsuite errors='1'/></testsuites>",
        "1 1 0 0 0 fail",
    ),
    (
        "<test-run result='Failed'><test-suite><test-case result='Passed'/><test-case result='Failed' label='Error'/>\
         <test-case result='Failed'/><test-case result='Inconclusive'/></test-suite></test-run>",
        "4 1 1 1 1 fail",
    ),
    (
        "<test-run><test-suite result='Failed' site='TearDown'><test-case result='Passed'/></test-suite></test-run>",
        "1 1 0 0 0 fail",
    ),
    (
        "<test-results><test-case executed='True' success='True'/><test-case executed='False' result='Ignored'/></test-results>",
        "2 1 0 0 1 pass",
    ),
    (
        "<test-results><test-case executed='True' success='False'/><test-case result='NotRunnable'/></test-results>",
        "2 0 1 1 0 fail",
    ),
    (
        "<assemblies><assembly><errors/><test result='Pass'/><test result='Skip'/></assembly></assemblies>",
        "2 1 0 0 1 pass",
    ),
    ("<assembly><errors><error name='cleanup'/></errors><test result='Pass'/></assembly>", "1 1 0 0 0 fail"),
    (include_str!("../fixtures/reports/go.json"), "5 2 1 1 1 fail"),
    (
        "go: downloading x\n{\"Action\":\"run\",\"Package\":\"p\",\"Test\":\"T\"}\n{\"Action\":\"pass\",\"Package\":\"p\",\"Test\":\"T\"}\n{\"Action\":\"pass\",\"Package\":\"p\"}",
        "1 1 0 0 0 pass",
    ),
    (
        "{\"Action\":\"run\",\"Package\":\"p\",\"Test\":\"T\"}\n{\"Action\":\"pass\",\"Package\":\"p\",\"Test\":\"T\"}",
        UNREADABLE,
    ),
    ("FAIL\tq [build failed]\n{\"Action\":\"skip\",\"Package\":\"p\"}", "0 0 0 0 0 fail"),
    ("1..3\nok 1\nok 2\nok 2\n", "3 3 0 0 0 fail"),
    ("ok 1\nok 2\nok 7\n1..3\n", "3 3 0 0 0 fail"),
    ("1..1\n    1..2\n    ok 1\n    ok 1\nok 1\n", "2 2 0 0 0 fail"),
    ("1..3\nok 3\nok 1\nok 2\n1..1\nok 1\n", "4 4 0 0 0 pass"),
    ("1..2\nnot\u{a0}ok\u{a0}1\nnot ok 2\u{a0}#\u{a0}TODO\u{a0}later\n", "2 0 1 0 1 fail"),
    (r#"{"results": {"summary": {"failed": 1, "flaky": 1}, "tests": [{"status": "passed"}]}}"#, "1 1 0 0 0 fail"),
    ("<testsuite><error message='setup'/><testcase/></testsuite>", "1 1 0 0 0 fail"),
    (
        "<testsuite><testcase name='\x1b[31m\0'><system-out>\x08 & <![CDATA[<testcase/>]]]]></system-out><!-- <failure/> --></testcase></testsuite>",
        "1 1 0 0 0 pass",
    ),
    ("<!DOCTYPE testsuite><testsuite><testcase/></testsuite>", "1 1 0 0 0 pass"),
    ("<testsuite><testcase/>", UNREADABLE),
    ("<testsuite><testcase></testsuite>", UNREADABLE),
    ("<testsuite><![CDATA[", UNREADABLE),
    ("<html/>", UNREADABLE),
    (
        "<TestRun><Results><UnitTestResult outcome='Failed'><InnerResults><UnitTestResult outcome='Passed'/><UnitTestResult outcome='Failed'/></InnerResults>\
         </UnitTestResult><UnitTestResult outcome='Timeout'/><UnitTestResult outcome='NotExecuted'/></Results></TestRun>",
        "4 1 1 1 1 fail",
    ),
    (
        "<TestRun><Results><UnitTestResult outcome='Passed'/></Results><ResultSummary outcome='Aborted'/></TestRun>",
        "1 1 0 0 0 fail",
    ),
    ("ok\nnot ok 2 # todo later\nok 3 a \\# SKIP b#skip\n1..3", "3 2 0 0 1 pass"),
    ("1..3\nok 1\nok 2\n", "2 2 0 0 0 fail"),
    ("1..1\nok 1\n  ---\n  log: |\n    not ok 7\n    ...\n    1..9\n  ...\n", "1 1 0 0 0 pass"),
    ("1..1\n    ok 1\n    1..1\nnot ok 1 - teardown\n", "1 1 0 0 0 fail"),
    ("TAP version 14\nok 1\nok 2\n", UNREADABLE),
    ("All tests passed\n", UNREADABLE),
    (r#"{"results": {"tests": [{"status": "passed"}, {"status": "pending"}, {"status": "other"}]}}"#, "3 1 0 0 2 pass"),
    (
        "{\"results\": {\"tests\": [{\"name\": \"a\\ud83d\", \"status\": \"failed\", \"trace\": \"\x1b\n\"}]}}",
        "1 0 1 0 0 fail",
    ),
    (r#"{"results": {"summary": {"failed": 1}, "tests": [{"status": "passed"}]}}"#, "1 1 0 0 0 fail"),
    (r#"{"results": {"tests": [{"status": "passed"}"#, UNREADABLE),
    (r#"{"name": "package"}"#, UNREADABLE),
    (" \n", UNREADABLE),
];

#[test]
fn totals_follow_the_rules_however_the_file_was_saved() {
    for (file, expected) in CASES {
        let utf16: Vec<u8> = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        for saved in [
            file.as_bytes(),
            format!("\u{feff}{}", file.replace('\n', "\r\n")).as_bytes(),
            format!("\n{file}\n\n").as_bytes(),
            file.replace('\n', "\r").as_bytes(),
            &utf16,
        ] {
            assert_eq!(outcome(saved), *expected, "{file}");
            assert_eq!(outcome(Trickle(saved)), *expected, "{file}");
        }
    }
}

#[test]
fn a_report_that_is_cut_short_never_passes() {
    for (file, _) in CASES.iter().filter(|(_, outcome)| outcome.ends_with("fail")) {
        let passing_cut =
            (0..file.trim_end().len()).find(|length| outcome(&file.as_bytes()[..*length]).ends_with("pass"));
        // These formats have no end mark, so a cut can leave a whole report of its own.
        let has_whole_prefix =
            ["1..1\n    ok", "1..3\nok 1\nok 2\nok 2", "{\"Time"].iter().any(|start| file.starts_with(start));
        assert!(passing_cut.is_none() || has_whole_prefix, "cut at {passing_cut:?}: {file}");
    }
}

#[test]
fn an_archive_counts_as_one_report_and_only_if_it_is_whole() {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, file) in [("a.xml", "<testsuite><testcase/></testsuite>"), ("b.tap", "1..1\nnot ok 1\n")] {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.len() as u64);
        archive.append_data(&mut header, name, file.as_bytes()).unwrap();
    }
    let archive = archive.into_inner().unwrap();
    let whole = read_archive(&archive[..]).unwrap();
    assert_eq!((whole.findings.totals.tests, whole.findings.totals.failed, whole.unreadable.is_none()), (2, 1, true));
    for length in 0..archive.len() {
        assert_ne!(
            read_archive(&archive[..length]).unwrap().findings.verdict(None).to_string(),
            "pass",
            "cut at {length}"
        );
    }
}

#[test]
fn a_well_known_format_is_named_with_the_way_to_junit() {
    for (file, words) in [
        ("<?xml version='1.0'?><testng-results total='1'/>", "TestNG's own XML. Send the JUnit files"),
        ("<robot generator='Robot 7'/>", "--xunit"),
        (r#"{"numFailedTests": 0, "numTotalTests": 3}"#, "jest-junit"),
        (r#"[{"keyword": "Feature", "elements": []}]"#, "Cucumber"),
        ("ok  \texample.com/p\t0.1s\n", "go test -json"),
        ("running 1 test\ntest adds ... ok\n", "nextest"),
        ("PK\x03\x04", "zip"),
        ("<testsuite><testcase><system-out><![CDATA[<html>]]></system-out>", "cut short"),
    ] {
        let detail = read(file.as_bytes()).unwrap_err();
        assert!(detail.contains(words), "{detail}");
    }
}

#[test]
fn failures_keep_their_words_and_resolve_no_entity() {
    let failure = |file: &[u8]| {
        read(file)
            .unwrap()
            .failures
            .into_iter()
            .map(|failure| format!("{}: {}", failure.name, failure.message))
            .collect::<String>()
    };
    let xml = "<testsuite><testcase classname='导出' name='a&lt;b'><failure message='&xxe; &#33;'>\x1b[31m1 &amp; 2<![CDATA[ &lt;]]></failure></testcase></testsuite>";
    assert_eq!(failure(xml.as_bytes()), "导出.a<b: &xxe; !\n1 & 2 &lt;");
    let gbk = encoding_rs::GBK.encode("<?xml version='1.0' encoding='GBK'?><testsuite><testcase name='导出'><error>超时</error></testcase></testsuite>").0;
    assert_eq!(failure(&gbk), "导出: 超时");
    assert_eq!(failure(b"<testsuite><testcase name='a\xff'><error/></testcase></testsuite>"), "a\u{fffd}: ");
    assert_eq!(failure(b"1..1\nnot ok 1 - adds\n# got 3\n"), "adds: got 3");
    let many =
        read(format!("<testsuite>{}</testsuite>", "<testcase><failure/></testcase>".repeat(500)).as_bytes()).unwrap();
    assert_eq!((many.totals.failed, many.failures.len()), (500, 20));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn hostile_and_huge_reports_leave_memory_flat() {
    let home = tempfile::tempdir().unwrap();
    let database = Database::create().await;
    let served = Served::start(process::serve(home.path()).env("TASKLEDGER_DATABASE_URL", database.url())).await;
    let peak_kilobytes = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", served.child.id().unwrap())).unwrap();
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok())
            .unwrap()
    };
    let upload = async |file: String| served.admin.post_text("/reports?commit=4d7e9b1&name=unit", file).await;
    upload("1..0".into()).await.ok();
    let before = peak_kilobytes();
    let bulk = "x".repeat(40 << 20);
    for file in [
        format!("<testsuite><testcase><failure>{bulk}</failure></testcase></testsuite>"),
        format!("<testsuite><testcase><failure><![CDATA[{bulk}]]></failure></testcase></testsuite>"),
        format!("1..1\nnot ok 1 {bulk}\n"),
        format!(r#"{{"results": {{"tests": [{{"status": "failed", "message": "{bulk}"}}]}}}}"#),
    ] {
        assert_eq!(upload(file).await.ok()["failed"], 1);
    }
    for (file, words) in [
        (format!("<testsuite name='{bulk}'/>"), "4 MiB"),
        ("<testsuite>".repeat(3 << 20), "nesting"),
        (format!("{{\"a\": {}", "[".repeat(30 << 20)), "nesting"),
        ((1..99).map(|depth| format!("{}ok\n", " ".repeat(depth))).collect(), "nesting"),
        ("<!DOCTYPE t [<!ENTITY a 'aaaa'><!ENTITY b '&a;&a;'>]><testsuite name='&b;'/>".into(), "entities"),
    ] {
        let problem = upload(file).await.refused(422, "unreadable_report");
        assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
    }
    let endless =
        futures_util::stream::iter(std::iter::repeat_n(vec![b'\n'; 1 << 20], 66).map(Ok::<_, std::io::Error>));
    let chunked =
        served.admin.request("POST", "/reports?commit=4d7e9b1&name=unit").body(reqwest::Body::wrap_stream(endless));
    Reply::of(chunked).await.refused(413, "too_large");
    assert!(peak_kilobytes() - before < 30 * 1024, "it grew from {before} to {} kB", peak_kilobytes());
}

#[test]
#[ignore = "needs a folder of public reports with an expected.tsv, named in TASKLEDGER_TEST_REPORTS"]
fn public_reports_give_their_expected_totals() {
    let folder = std::path::PathBuf::from(std::env::var_os("TASKLEDGER_TEST_REPORTS").unwrap());
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    assert!(table.lines().count() > 1);
    for row in table.lines().skip(1).map(|row| row.split('\t').collect::<Vec<_>>()) {
        let outcome = outcome(std::fs::File::open(folder.join(row[0])).unwrap());
        let agrees = outcome.split(' ').zip(&row[1..7]).all(|(found, stated)| stated.is_empty() || found == *stated);
        assert!(agrees, "{outcome} for {row:?}");
    }
}
