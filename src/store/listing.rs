//! Lists of the tasks that a role has or can have, most urgent first.

use super::{Result, documents};
use crate::domain::Time;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::task::{State, Task};
use crate::domain::team::Caller;
use crate::domain::visibility::Visibility;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};
use strum::VariantArray;

/// A place in a list.
pub struct ListedRow {
    pub priority: i16,
    pub created_at: Time,
    pub id: TaskId,
    /// `None` if it is unreadable or hidden. The place still counts, so that paging goes on past it.
    pub task: Option<Task>,
}

impl ListedRow {
    pub fn urgency(&self) -> Urgency {
        (self.priority, self.created_at, self.id.clone())
    }
}

pub(super) fn listed(rows: Vec<PgRow>, visibility: &Visibility) -> Result<Vec<ListedRow>> {
    let read = |row: &PgRow| {
        let id = row.try_get("id")?;
        let task = documents::task(&id, row.try_get("doc")?).ok().filter(|task| visibility.admits(task));
        Ok(ListedRow { priority: row.try_get("priority")?, created_at: row.try_get("created_at")?, id, task })
    };
    rows.iter().map(read).collect()
}

pub(super) fn live_states() -> Vec<&'static str> {
    State::VARIANTS.iter().filter(|state| !state.is_final()).map(Into::into).collect()
}

/// A task's place in an inbox: priority, creation, id.
pub type Urgency = (i16, Time, TaskId);

/// The live tasks that this agent holds, most urgent first. With `or_its_token`, also those of its token's other instances.
pub async fn held_by(db: &mut PgConnection, caller: &Caller, or_its_token: bool, limit: u32) -> Result<Vec<ListedRow>> {
    let sql = "select priority, created_at, id, doc from taskledger.task
        where holder between $1 and $2 and waiting_on is not null order by priority + 0, created_at, id limit $3";
    let token_id = &caller.seat.token_id;
    let (first, last) = if or_its_token {
        (format!("{token_id} "), format!("{token_id}!"))
    } else {
        (caller.seat.key(), caller.seat.key())
    };
    listed(sqlx::query(sql).bind(first).bind(last).bind(i64::from(limit)).fetch_all(db).await?, &caller.visibility)
}

/// What a role can claim, most urgent first.
pub async fn claimable(
    db: &mut PgConnection,
    caller: &Caller,
    after: Option<Urgency>,
    limit: u32,
) -> Result<Vec<ListedRow>> {
    let sql = "select priority, created_at, id, doc from taskledger.task
        where claimable and waiting_on = $1 and (priority, created_at, id) > ($2, $3, $4) order by 1, 2, 3 limit $5";
    let (priority, created_at, id) = after.unwrap_or((-1, Time::UNIX_EPOCH, TaskId::default()));
    let query = sqlx::query(sql).bind(&caller.role).bind(priority).bind(created_at).bind(id).bind(i64::from(limit));
    listed(query.fetch_all(db).await?, &caller.visibility)
}

/// The live tasks that a role owns, most urgent first.
pub async fn owned_by(
    db: &mut PgConnection,
    visibility: &Visibility,
    role: &RoleName,
    limit: u32,
) -> Result<Vec<ListedRow>> {
    let sql = "select place.*, (select doc from taskledger.task where id = place.id) from (
            select own.* from unnest($3::text[]) s(name), lateral (
                select priority, created_at, id from taskledger.task where owner = $1 and state = s.name order by 1, 2, 3 limit $2
            ) own where s.name <> 'OPEN' order by 1, 2, 3 limit $2
        ) place order by 1, 2, 3";
    listed(sqlx::query(sql).bind(role).bind(i64::from(limit)).bind(live_states()).fetch_all(db).await?, visibility)
}
