//! A task's deadlines. Each runs only while the party that it times can act.

use super::Time;
use super::task::{Task, Turn};
use super::team::Team;
use chrono::TimeDelta;

fn seconds(count: u32) -> TimeDelta {
    TimeDelta::seconds(count.into())
}

impl Task {
    /// When the role that it waits on counts as stalled.
    pub fn respond_by(&self, team: &Team) -> Option<Time> {
        let (turn, role) = self.turn()?;
        let owes_response = !matches!(turn, Turn::Ruling | Turn::Dispatch | Turn::Work);
        let awaits_task = self.blocked_on().is_some() || (turn == Turn::Acceptance && self.awaits_dependencies());
        (owes_response && !awaits_task && !self.clocks.stalled)
            .then(|| self.clocks.waiting_since + seconds(team.role(role).respond_within_seconds))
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
        (matches!(turn, Turn::Work | Turn::Answer) && role == self.owner)
            .then(|| holder.last_seen.max(self.clocks.waiting_since) + seconds(team.role(role).lease_seconds))
    }

    /// When the holder's token stops working. For a revoked one that is the past.
    pub fn holder_token_ends(&self, team: &Team) -> Option<Time> {
        team.tokens.get(&self.holder.as_ref()?.seat.token_id).map_or(Some(self.updated_at), |token| token.expires_at)
    }

    pub fn next_timer(&self, team: &Team) -> Option<Time> {
        let timers = [self.respond_by(team), self.breach_at(team), self.lease_ends(team), self.holder_token_ends(team)];
        timers.into_iter().flatten().min()
    }
}
