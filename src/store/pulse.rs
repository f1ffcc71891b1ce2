//! All that the background waits for, in one statement, so that an idle ledger asks little of its database.

use super::Result;
use super::parameters::named_query;
use super::schema::FORMAT;
use crate::domain::Time;
use sqlx::{FromRow, PgConnection};

#[derive(Debug, Clone, Copy, Default, sqlx::FromRow)]
pub struct Pulse {
    /// By the database's clock.
    pub time: Time,
    pub is_read_only: bool,
    pub team_revision: i64,
    /// The time of an event that is still in the outbox, and among the oldest there.
    pub unpublished_since: Option<Time>,
    pub head: i64,
    pub next_timer: Option<Time>,
    pub owes_ticks: bool,
    pub owes_recounts: bool,
    /// The feed position that the subscription furthest behind has queued up to.
    pub queued_to: Option<i64>,
    pub next_delivery: Option<Time>,
}

pub async fn take(db: &mut PgConnection) -> Result<Pulse> {
    let query = named_query!(
        "select clock_timestamp() as time, current_setting('transaction_read_only')::bool as is_read_only, team_revision,
            (select at from taskledger.outbox limit 1) as unpublished_since,
            (select coalesce(max(position), 0) from taskledger.feed) as head,
            least((select min(timer_at) from taskledger.task), (select min(lost_at) from taskledger.report)) as next_timer,
            (select min(id) from taskledger.pending_tick) is not null or exists (select from taskledger.retiming) as owes_ticks,
            (select min(task_id) from taskledger.recount) is not null as owes_recounts,
            (select min(queued_to) from taskledger.subscription where not disabled) as queued_to,
            (select min(greatest(due_at, paused_until)) from taskledger.subscription s, lateral (
                select min(next_at) as due_at from taskledger.delivery where subscription_id = s.id and status = 'pending'
            ) first where due_at is not null) as next_delivery
        from taskledger.ledger_state where taskledger.require_format($format)",
        format = FORMAT,
    );
    Pulse::from_row(&query.fetch_one(db).await?)
}
