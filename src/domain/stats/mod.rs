//! Whether handing off pays. Each task's history gives counts that add up; the figures are made from their sums.

mod count;
mod figures;

pub use count::Counter;
pub use figures::{Figures, Mean, Rate, amount};

use crate::domain::Time;
use crate::domain::names::RoleName;
use chrono::{TimeDelta, Weekday};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use strum::EnumCount;

/// Tallies are stored as lists in this order, so new counts go at the end.
#[derive(Debug, Clone, Copy, strum::EnumCount)]
enum Count {
    Tasks,
    Closed,
    CloseMs,
    Hops,
    AcceptMs,
    WaitingMs,
    HandedOff,
    FirstRetests,
    FirstPasses,
    DecisionsPassedOn,
    DecisionsWithEvidence,
    DecisionsOverturned,
    Canceled,
    CameBack,
    Escalations,
    LimitHits,
    Interventions,
    Answered,
    Repeated,
    SlaMet,
    SlaMissed,
    MoodBetter,
    MoodSame,
    MoodWorse,
    FirstFacts,
    FirstFactMs,
    Tokens,
    CostMillionths,
    Escalated,
    Unaccepted,
}

/// Counts by [`Count`], less any zeros at the end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally(Vec<i128>);

impl Tally {
    pub fn add(&mut self, other: &Tally, sign: i128) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own += other * sign);
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|count| *count == 0)
    }

    fn bump(&mut self, count: Count, by: i128) {
        if by != 0 {
            self.0.reserve(Count::COUNT - self.0.len());
            self.0.resize(self.0.len().max(count as usize + 1), 0);
            self.0[count as usize] += by;
        }
    }

    fn get(&self, count: Count) -> i128 {
        self.0.get(count as usize).copied().unwrap_or(0)
    }
}

/// The grouping whose one group is every task.
pub const TOTAL: &str = "";

/// A grouping by when tasks were created, in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Period {
    Hour,
    Day,
    Week,
}

impl Period {
    pub fn length(self) -> TimeDelta {
        match self {
            Period::Hour => TimeDelta::hours(1),
            Period::Day => TimeDelta::days(1),
            Period::Week => TimeDelta::weeks(1),
        }
    }

    /// The name of the one that `moment` is in, which is its start. A week starts on Monday.
    pub fn name_of(self, moment: Time) -> String {
        match self {
            Period::Hour => moment.format("%FT%H:00:00Z").to_string(),
            Period::Day => moment.date_naive().to_string(),
            Period::Week => moment.date_naive().week(Weekday::Mon).first_day().to_string(),
        }
    }
}

/// What one task adds to the statistics.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Contribution {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
    total: Tally,
    by_role: BTreeMap<RoleName, Tally>,
}

impl Contribution {
    /// Each grouping, the task's group in it, and what it adds there.
    pub fn groups(&self) -> impl Iterator<Item = (String, &str, &Tally)> {
        let way = match [Count::HandedOff, Count::Unaccepted].map(|count| self.total.get(count) > 0) {
            [true, _] => "handed_off",
            [_, true] => "unaccepted",
            _ => "solo",
        };
        ([(TOTAL.into(), "", &self.total), ("handoff".into(), way, &self.total)].into_iter())
            .chain(self.by_role.iter().map(|(role, tally)| ("role".into(), role.as_str(), tally)))
            .chain(self.labels.iter().map(|(key, value)| (format!("label:{key}"), value.as_str(), &self.total)))
    }
}
