//! The parts of a role's inbox. Each task in it is in one of them.

use super::task::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// `escalations` has the role's own blocks too. `flags` has the flagged tasks that wait on someone else.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantArray, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    Escalations,
    Questions,
    Retests,
    Work,
    Flags,
}

impl Part {
    /// The states of its tasks that wait on the role.
    pub fn states(self) -> &'static [State] {
        match self {
            Part::Escalations => &[State::Blocked],
            Part::Questions => &[State::NeedsInfo],
            Part::Retests => &[State::ReadyForRetest],
            Part::Work => &[State::Open, State::Offered, State::Accepted, State::InProgress],
            Part::Flags => &[],
        }
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct PartCounts {
    pub escalations: i64,
    pub questions: i64,
    pub retests: i64,
    pub work: i64,
    pub flags: i64,
}

impl PartCounts {
    pub fn by(count: impl Fn(Part) -> i64) -> PartCounts {
        PartCounts {
            escalations: count(Part::Escalations),
            questions: count(Part::Questions),
            retests: count(Part::Retests),
            work: count(Part::Work),
            flags: count(Part::Flags),
        }
    }

    pub fn of(&self, part: Part) -> i64 {
        match part {
            Part::Escalations => self.escalations,
            Part::Questions => self.questions,
            Part::Retests => self.retests,
            Part::Work => self.work,
            Part::Flags => self.flags,
        }
    }

    pub fn total(&self) -> i64 {
        Part::VARIANTS.iter().map(|part| self.of(*part)).sum()
    }
}

/// A count costs what it counts, and nobody needs to know by how much a queue is past this.
pub const MOST_COUNTED: i64 = 1000;
