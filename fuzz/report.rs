//! Any bytes as a test report. The corpus decides which reader gets the work.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(taskledger::reports::Upload { findings, .. }) = taskledger::reports::read_one(file) {
        let totals = findings.totals;
        assert_eq!(totals.tests, totals.passed + totals.failed + totals.errored + totals.skipped);
        assert!(
            findings.failures.iter().all(|failure| !(failure.name.contains('\0') || failure.message.contains('\0')))
        );
    }
});
