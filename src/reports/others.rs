//! Well-known files that the ledger does not read, and how to get one that it does.

/// Texts that the start of such a file all holds, what it is, and the remedy. A leading `^` means "at its very start".
const KNOWN: &[(&[&str], &str, &str)] = &[
    (&["^PK\x03\x04"], "a zip archive", "Unpack it, and send the reports in it"),
    (&["^\x1f\u{fffd}\x08"], "compressed with gzip", "Unpack it first"),
    (&["\0ustar"], "a tar archive", "Send it with `files=tar`"),
    (&["<testng-results"], "TestNG's own XML", "Send the JUnit files that TestNG writes to `junitreports/`"),
    (&["<robot "], "Robot Framework's XML", "Get JUnit with `robot --xunit junit.xml`"),
    (&["<Site ", "<Testing>"], "CTest's XML", "Get JUnit with `ctest --output-junit junit.xml`"),
    (&["<Catch"], "Catch2's XML", "Get JUnit with `--reporter junit`"),
    (&["<doctest "], "doctest's XML", "Get JUnit with `--reporters=junit`"),
    (&["<TestLog"], "Boost.Test's XML", "Get JUnit with `--log_format=JUNIT`"),
    (&["<checkstyle"], "Checkstyle XML, which has no tests", "Run the linter as `taskledger report -- COMMAND`"),
    (&["<coverage"], "a Cobertura or Clover coverage report", "Send the test runner's JUnit file"),
    (&["<report", "<sessioninfo"], "a JaCoCo coverage report", "Send the JUnit files, such as `TEST-*.xml`"),
    (&["<html"], "an HTML page", "Have the test runner write JUnit"),
    (
        &["\"numTotalTests\""],
        "Jest's or Vitest's JSON",
        "Get JUnit with `jest --reporters=jest-junit` or `vitest --reporter=junit`",
    ),
    (&["\"stats\"", "\"passes\""], "Mocha's JSON", "Get JUnit with `mocha --reporter xunit`"),
    (&["\"config\"", "\"rootDir\""], "Playwright's JSON", "Get JUnit with `playwright test --reporter=junit`"),
    (&["\"exitcode\"", "\"summary\""], "pytest's JSON report", "Get JUnit with `pytest --junitxml=junit.xml`"),
    (&["\"$report_type\""], "pytest's report log", "Get JUnit with `pytest --junitxml=junit.xml`"),
    (
        &["\"examples\""],
        "RSpec's JSON",
        "Get JUnit with `rspec --format RspecJunitFormatter`, from rspec_junit_formatter",
    ),
    (&["\"elements\"", "\"keyword\""], "Cucumber's JSON", "Get JUnit with Cucumber's `junit` formatter"),
    (
        &["\"suite\"", "\"test_count\""],
        "the JSON of Rust's libtest",
        "Get JUnit from cargo-nextest, with `junit.path` in its profile",
    ),
    (&["\"protocolVersion\""], "Dart's or Flutter's JSON", "Get JUnit with `tojunit`, from the package junitreport"),
    (&["\"testsuites\"", "\"testsuite\""], "GoogleTest's JSON", "Get JUnit with `--gtest_output=xml:junit.xml`"),
    (&["\"historyId\""], "an Allure result", "Send the JUnit file of the test runner itself"),
    (&["sarif", "\"runs\""], "SARIF, which has no tests", "Run the linter as `taskledger report -- COMMAND`"),
    (&["end_of_record"], "an LCOV coverage report", "Send the test runner's JUnit file"),
    (&["test session starts"], "pytest's console output", "Get JUnit with `pytest --junitxml=junit.xml`"),
    (
        &["=== RUN "],
        "the console output of `go test`",
        "Run `go test -json`, or get JUnit with `gotestsum --junitfile junit.xml`",
    ),
    (
        &["^ok  \t"],
        "the console output of `go test`",
        "Run `go test -json`, or get JUnit with `gotestsum --junitfile junit.xml`",
    ),
    (
        &["running ", "\ntest ", " ... "],
        "the console output of `cargo test`",
        "Get JUnit from cargo-nextest, with `junit.path` in its profile",
    ),
];

/// A report in a format that is read may quote any of those texts, and is then broken in its own way.
const READ: [&str; 7] = ["<testsuite", "<TestRun", "<test-run", "<test-results", "<assembl", "\"CTRF\"", "\"Action\""];

/// What to say of an unreadable file that begins with `head`, if it is of a known kind.
pub fn recognize(head: &str) -> Option<String> {
    let holds = |mark: &&str| mark.strip_prefix('^').map_or(head.contains(mark), |start| head.starts_with(start));
    let is_markup_or_json = head.trim_start().starts_with(['<', '{']);
    if is_markup_or_json && READ.iter().any(holds) {
        return None;
    }
    let (_, name, remedy) = KNOWN.iter().find(|(marks, ..)| marks.iter().all(holds))?;
    Some(format!("it is {name}. {remedy}"))
}
