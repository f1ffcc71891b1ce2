//! A task's deadlines. Each runs only while the party that it times can act.

use super::Time;
use super::task::{Attention, Task, Turn};
use super::team::Team;
use chrono::TimeDelta;

/// However busy its agents are, no live task goes this long without a human being asked to look at it.
pub const LONGEST_UNATTENDED: TimeDelta = TimeDelta::days(7);

fn seconds(count: u32) -> TimeDelta {
    TimeDelta::seconds(count.into())
}

impl Task {
    /// When the role that it waits on counts as stalled.
    pub fn respond_by(&self, team: &Team) -> Option<Time> {
        let (turn, role) = self.turn()?;
        let owes_response = !matches!(turn, Turn::Ruling | Turn::Work | Turn::Ci);
        let must_take_it_on = matches!(turn, Turn::Acceptance | Turn::Dispatch);
        let awaits_task = self.blocked_on().is_some() || (must_take_it_on && self.awaits_dependencies());
        (owes_response && !awaits_task && !self.clocks.stalled)
            .then(|| self.clocks.waiting_since + seconds(team.role(role).respond_within_seconds))
    }

    /// When a human should know that CI has not finished with its result.
    pub fn ci_overdue_at(&self, team: &Team) -> Option<Time> {
        (self.turn()?.0 == Turn::Ci && !self.clocks.stalled)
            .then(|| self.clocks.waiting_since + seconds(team.role(&self.owner).respond_within_seconds))
    }

    /// When the owner's SLA runs out.
    pub fn finish_by(&self, team: &Team) -> Option<Time> {
        let allowed = seconds(team.role(&self.owner).finish_within_seconds?);
        matches!(self.turn()?.0, Turn::Work | Turn::Pickup)
            .then(|| self.clocks.waiting_since + allowed - TimeDelta::milliseconds(self.clocks.worked_ms))
    }

    pub fn breach_at(&self, team: &Team) -> Option<Time> {
        self.finish_by(team).filter(|_| !self.clocks.breached)
    }

    /// When the holder's silence lets another agent take over.
    pub fn lease_ends(&self, team: &Team) -> Option<Time> {
        let holder = self.holder.as_ref().filter(|holder| !holder.lapsed)?;
        let (turn, role) = self.turn()?;
        (matches!(turn, Turn::Work | Turn::Answer) && *role == self.owner)
            .then(|| holder.last_seen.max(self.clocks.waiting_since) + seconds(team.role(role).lease_seconds))
    }

    /// When the holder's token stops working. For a revoked one that is the past.
    pub fn holder_token_ends(&self, team: &Team) -> Option<Time> {
        team.tokens.get(self.holder_token()?).map_or(Some(self.updated_at), |token| token.expires_at)
    }

    /// When its locks have kept others out for long enough that a human should know.
    pub fn locked_too_long_at(&self, team: &Team) -> Option<Time> {
        Some(self.locked_since? + seconds(team.role(&self.owner).respond_within_seconds))
    }

    /// The last resort, for a task that no other timer or guard has brought to a human.
    pub fn overdue_at(&self) -> Option<Time> {
        let is_before_a_human =
            self.escalation.is_some() || self.attention.iter().any(|flag| flag.code != Attention::DeliveryFailed);
        (!self.has_ended() && !is_before_a_human)
            .then(|| self.attended_at.unwrap_or(self.created_at) + LONGEST_UNATTENDED)
    }

    pub fn next_timer(&self, team: &Team) -> Option<Time> {
        let timers = [
            self.respond_by(team),
            self.ci_overdue_at(team),
            self.breach_at(team),
            self.lease_ends(team),
            self.holder_token_ends(team),
            self.locked_too_long_at(team),
            self.overdue_at(),
        ];
        timers.into_iter().flatten().min()
    }
}
