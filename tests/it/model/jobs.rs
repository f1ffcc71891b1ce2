//! Whatever order CI's reports arrive in, "verified" agrees with each job's latest attempt.

use super::typed;
use crate::support::json;
use chrono::TimeDelta;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use taskledger::domain::Time;
use taskledger::domain::evidence::{Evidence, Report};

/// For each leg, how each of its attempts ends.
fn legs() -> impl Strategy<Value = Vec<Vec<&'static str>>> {
    let verdict = prop::sample::select(&["pass", "pass", "pass", "fail", "running", "lost"][..]);
    prop::collection::vec(prop::collection::vec(verdict, 1..4), 1..5)
}

#[derive(Debug, Clone, Copy)]
enum ToldApartBy {
    Name,
    Variant,
    Shard,
    Fingerprint,
}

fn report(by: ToldApartBy, leg: usize, legs: usize, attempt: usize, verdict: &str) -> Report {
    let mut report = json!({
        "id": format!("{leg}.{attempt}"), "commit": "aaaaaaa", "name": "test", "run": 7, "attempt": attempt, "verdict": verdict,
        "tests": 1, "passed": u32::from(verdict == "pass"), "failed": u32::from(verdict == "fail"), "errored": 0, "skipped": 0,
        "failures": [], "sha256": "", "posted_by": "ci", "at": Time::UNIX_EPOCH,
    });
    match by {
        ToldApartBy::Name => report["name"] = json!(leg.to_string()),
        ToldApartBy::Variant => report["variant"] = json!(leg.to_string()),
        ToldApartBy::Shard => report["shard"] = json!({"index": leg + 1, "of": legs}),
        ToldApartBy::Fingerprint => report["fingerprint"] = json!(leg.to_string()),
    }
    typed(report)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_commit_is_verified_while_a_latest_attempt_has_failed_or_is_running(
        legs in legs(),
        by in prop::sample::select(&[ToldApartBy::Name, ToldApartBy::Variant, ToldApartBy::Shard, ToldApartBy::Fingerprint][..]),
        order in prop::collection::vec(any::<u16>(), 12),
    ) {
        let mut arrivals = Vec::new();
        for (leg, attempts) in legs.iter().enumerate() {
            for (attempt, verdict) in attempts.iter().enumerate() {
                arrivals.push((order[arrivals.len()], leg, attempt, *verdict));
            }
        }
        arrivals.sort_unstable();
        // A fingerprint may change between attempts, so it is known only from a leg's first.
        if matches!(by, ToldApartBy::Fingerprint) {
            arrivals.sort_by_key(|(_, _, attempt, _)| *attempt > 0);
        }
        let result = typed(json!({"artifacts": [{"type": "commit", "ref": "aaaaaaa"}], "submitted_by": "a", "token_id": "t", "reviewer": "b"}));
        let mut evidence = Evidence::default();
        let mut latest = vec![None; legs.len()];
        for (second, (_, leg, attempt, verdict)) in arrivals.into_iter().enumerate() {
            let at = Time::UNIX_EPOCH + TimeDelta::seconds(second as i64);
            evidence.reports.push(Report { at, ..report(by, leg, legs.len(), attempt, verdict) });
            latest[leg] = latest[leg].max(Some((attempt, verdict)));
            let all_pass = latest.iter().flatten().all(|(_, verdict)| *verdict == "pass");
            prop_assert!(all_pass || !evidence.assess(&result).is_verified());
        }
        let all_pass = legs.iter().all(|attempts| attempts.last() == Some(&"pass"));
        prop_assert_eq!(evidence.assess(&result).is_verified(), all_pass);
    }
}
