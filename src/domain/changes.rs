//! When each part of a task last changed, so that a reader can be told only what is new to it.

use super::Time;
use super::event::{Change, Event};

/// Each is the `seq` of an event.
#[derive(Debug, Clone, Default)]
pub struct Changes {
    /// Whose move it is, and at which version.
    pub step: u32,
    /// The goals, `next_required` and the required jobs.
    pub terms: u32,
    pub authority: u32,
    /// The question, the block or the escalation.
    pub pause: u32,
    pub result: u32,
    pub flags: u32,
    pub locks: u32,
    is_escalated: bool,
    times: Vec<(u32, Time)>,
}

impl Changes {
    pub fn note(&mut self, event: &Event) {
        use Change::*;
        let seq = event.seq;
        self.times.push((seq, event.at));
        if event.change.is_step() {
            self.step = seq;
        }
        if event.sentiment.is_some() {
            self.flags = seq;
        }
        match event.change {
            Created(_) | Amended { .. } | Offered { .. } | Reassigned { .. } | Declined(_) | Withdrawn(_) => {
                self.terms = seq;
                self.authority = seq;
            }
            ResultHeld(_) | ResultSubmitted(_) => {
                self.result = seq;
                self.authority = seq;
            }
            Accepted { .. }
            | Started { .. }
            | CiFailed { .. }
            | RetestPassed { .. }
            | RetestFailed { .. }
            | Granted { .. }
            | Released { .. }
            | TakenOver
            | Canceled { .. }
            | DenialsInherited { .. } => self.authority = seq,
            Escalated(_) => {
                self.is_escalated = true;
                self.pause = seq;
                self.authority = seq;
            }
            Resumed { .. } if std::mem::take(&mut self.is_escalated) => self.authority = seq,
            Asked(_) | Blocked(_) => self.pause = seq,
            AttentionRaised(_) => self.flags = seq,
            Locked { .. } | Unlocked { .. } => self.locks = seq,
            DependenciesClosed { .. } => self.step = seq,
            Resumed { .. }
            | Recorded
            | Message(_)
            | UsageReported(_)
            | GateRefused { .. }
            | AttentionCleared { .. }
            | AttentionDismissed { .. }
            | LeaseRenewed
            | Redacted { .. }
            | Erased
            | ChildrenEnded { .. }
            | ActionBegun { .. }
            | ActionFinished { .. } => {}
        }
    }

    /// A time no later than the one at which a reader saw `seq`. CI's news and linked tasks have only times.
    pub fn time_of(&self, seq: u32) -> Time {
        self.times.iter().rfind(|(own, _)| *own <= seq).map_or(Time::MIN_UTC, |(_, at)| *at)
    }
}
