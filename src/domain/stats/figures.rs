//! The figures, each with the counts behind it.

use super::{Count, Tally};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Rate {
    pub count: i64,
    pub of: i64,
    /// Null when `of` is 0.
    pub rate: Option<f64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Mean {
    pub total: f64,
    pub count: i64,
    /// Null when `count` is 0.
    pub mean: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    pub tasks: i64,
    pub closed: Rate,
    pub canceled: Rate,
    /// Tasks with at least one accepted handoff.
    pub handed_off: Rate,
    /// Tasks that were escalated at least once.
    pub escalated: Rate,
    /// Accepted handoffs, per task.
    pub hops: Mean,
    /// Escalations by a guard, per task.
    pub limit_hits: Mean,
    /// All escalations, per task.
    pub escalations: Mean,
    /// Times that a human stepped in, per task.
    pub human_interventions: Mean,
    /// Of the questions answered, those answered with `already_in`.
    pub repeated_questions: Rate,
    /// Of the decisions that reached a next holder, those that had evidence. All have a reason.
    pub decisions_with_evidence: Rate,
    /// Of the same, those later refuted or retracted.
    pub decisions_overturned: Rate,
    /// Of the stints under an SLA that have an outcome, those that kept it.
    pub sla_attainment: Rate,
    /// Of the stints with a mood before and a new one during, those that left it calmer.
    pub sentiment_improved: Rate,
    pub sentiment_worsened: Rate,
    pub seconds_to_accept: Mean,
    pub seconds_to_first_confirmed_fact: Mean,
    pub seconds_to_close: Mean,
    /// Finished waits for an accept, an answer, a block, a retest, a takeover or a human, per task.
    pub seconds_waiting: Mean,
    /// Of the tasks that were retested, those that passed the first time.
    pub first_time_passes: Rate,
    /// Of the closed tasks, those that another follows.
    pub came_back: Rate,
    pub tokens: Mean,
    pub cost: Mean,
}

/// A number for people to read. A small one keeps two digits, so that only nothing reads as 0.
pub fn amount(number: f64) -> String {
    let decimals = match number.abs() {
        0.0 | 100.0.. => 0,
        small @ ..0.1 => 1 - small.log10().floor() as i32,
        _ => 2,
    };
    let text = format!("{number:.*}", decimals as usize);
    if decimals > 2 { text.trim_end_matches('0').into() } else { text }
}

impl Figures {
    pub fn of(tally: &Tally) -> Figures {
        use Count::*;
        let sum = |counts: &[Count]| counts.iter().map(|count| tally.get(*count) as i64).sum::<i64>();
        let rate = |count, of: &[Count]| Rate {
            count: sum(&[count]),
            of: sum(of),
            rate: (sum(of) > 0).then(|| sum(&[count]) as f64 / sum(of) as f64),
        };
        let mean = |total, per_unit: f64, over| {
            let total = tally.get(total) as f64 / per_unit;
            let count = sum(&[over]);
            Mean { total, count, mean: (count > 0).then(|| total / count as f64) }
        };
        Figures {
            tasks: sum(&[Tasks]),
            closed: rate(Closed, &[Tasks]),
            canceled: rate(Canceled, &[Tasks]),
            handed_off: rate(HandedOff, &[Tasks]),
            escalated: rate(Escalated, &[Tasks]),
            hops: mean(Hops, 1.0, Tasks),
            limit_hits: mean(LimitHits, 1.0, Tasks),
            escalations: mean(Escalations, 1.0, Tasks),
            human_interventions: mean(Interventions, 1.0, Tasks),
            repeated_questions: rate(Repeated, &[Answered]),
            decisions_with_evidence: rate(DecisionsWithEvidence, &[DecisionsPassedOn]),
            decisions_overturned: rate(DecisionsOverturned, &[DecisionsPassedOn]),
            sla_attainment: rate(SlaMet, &[SlaMet, SlaMissed]),
            sentiment_improved: rate(MoodBetter, &[MoodBetter, MoodSame, MoodWorse]),
            sentiment_worsened: rate(MoodWorse, &[MoodBetter, MoodSame, MoodWorse]),
            seconds_to_accept: mean(AcceptMs, 1e3, Hops),
            seconds_to_first_confirmed_fact: mean(FirstFactMs, 1e3, FirstFacts),
            seconds_to_close: mean(CloseMs, 1e3, Closed),
            seconds_waiting: mean(WaitingMs, 1e3, Tasks),
            first_time_passes: rate(FirstPasses, &[FirstRetests]),
            came_back: rate(CameBack, &[Closed]),
            tokens: mean(Tokens, 1.0, Tasks),
            cost: mean(CostMillionths, 1e6, Tasks),
        }
    }
}
