//! The tasks that are owed a tick: because a timer is due, or because something outside them has changed.

use super::listing::{Urgency, live_states};
use super::{Result, evidence};
use crate::domain::Time;
use crate::domain::names::{RoleName, TaskId};
use sqlx::PgConnection;

#[derive(Debug, sqlx::FromRow)]
pub struct PendingTick {
    pub id: i64,
    pub task_id: TaskId,
}

pub async fn timers_due(db: &mut PgConnection, now: Time, limit: i64) -> Result<Vec<TaskId>> {
    let sql = "select id from taskledger.task where timer_at <= $1 order by timer_at limit $2";
    sqlx::query_scalar(sql).bind(now).bind(limit).fetch_all(db).await
}

/// Moves tasks that cannot be ticked out of the way of those that can, and drops their `pending` ticks.
pub async fn put_off(db: &mut PgConnection, ids: &[TaskId], pending: &[i64], until: Time) -> Result<()> {
    let sql = "with dropped as (delete from taskledger.pending_tick where id = any($3))
        update taskledger.task set timer_at = $2 where id = any($1)";
    sqlx::query(sql).bind(ids).bind(until).bind(pending).execute(db).await.map(drop)
}

pub async fn pending(db: &mut PgConnection, limit: i64) -> Result<Vec<PendingTick>> {
    sqlx::query_as("select id, task_id from taskledger.pending_tick order by id limit $1")
        .bind(limit)
        .fetch_all(db)
        .await
}

pub async fn add_for_holder(db: &mut PgConnection, token_id: &str) -> Result<Vec<PendingTick>> {
    let sql = "insert into taskledger.pending_tick (task_id)
        select id from taskledger.task where waiting_on is not null and holder >= $1 || ' ' and holder < $1 || '!'
        returning id, task_id";
    sqlx::query_as(sql).bind(token_id).fetch_all(db).await
}

pub async fn add_for_commit(db: &mut PgConnection, commit: &str) -> Result<Vec<PendingTick>> {
    let tasks = evidence::tasks_naming(db, commit).await?;
    if tasks.is_empty() {
        return Ok(vec![]);
    }
    let sql = "insert into taskledger.pending_tick (task_id) select unnest($1::text[]) returning id, task_id";
    sqlx::query_as(sql).bind(tasks).fetch_all(db).await
}

/// Has the live tasks that the role owns or is waited on for ticked, from the first, however many they are.
/// Gives ticks for a few of them, so that a short queue has followed by the time that the change is answered.
pub async fn start_retiming(db: &mut PgConnection, role: &RoleName) -> Result<Vec<PendingTick>> {
    let sql = "with started as (
            insert into taskledger.retiming (role, revision) values ($1, $2) on conflict (role)
            do update set revision = $2, priority = default, created_at = default, task_id = default
        )
        insert into taskledger.pending_tick (task_id) select id from taskledger.task where waiting_on = $1 limit 32
        returning id, task_id";
    sqlx::query_as(sql).bind(role).bind(rand::random::<i64>()).fetch_all(db).await
}

/// The next tasks of one role that is being retimed.
#[derive(sqlx::FromRow)]
pub struct Retiming {
    revision: i64,
    places: Vec<Urgency>,
}

impl Retiming {
    pub fn task_ids(&self) -> impl Iterator<Item = &TaskId> {
        self.places.iter().map(|(.., id)| id)
    }
}

/// The roles take turns.
pub async fn next_retiming(db: &mut PgConnection, limit: i64) -> Result<Option<Retiming>> {
    let sql = "select revision, array(
            select (priority, created_at, id) from unnest($1::text[]) s(name), lateral (
                (select priority, created_at, id from taskledger.task where waiting_on = r.role and state = s.name
                    and (priority, created_at, id) > (r.priority, r.created_at, r.task_id) order by 1, 2, 3 limit $2)
                union (select priority, created_at, id from taskledger.task where owner = r.role and state = s.name
                    and (priority, created_at, id) > (r.priority, r.created_at, r.task_id) order by 1, 2, 3 limit $2)
            ) place order by priority, created_at, id limit $2
        ) as places from (select * from taskledger.retiming order by random() limit 1) r";
    sqlx::query_as(sql).bind(live_states()).bind(limit).fetch_optional(db).await
}

/// It does nothing if the role has been changed again, or another replica has come this far.
pub async fn advance_retiming(db: &mut PgConnection, done: &Retiming) -> Result<()> {
    let query = match done.places.last() {
        None => sqlx::query("delete from taskledger.retiming where revision = $1").bind(done.revision),
        Some((priority, created_at, id)) => {
            let sql = "update taskledger.retiming set priority = $2, created_at = $3, task_id = $4, revision = $5 where revision = $1";
            sqlx::query(sql).bind(done.revision).bind(priority).bind(created_at).bind(id).bind(rand::random::<i64>())
        }
    };
    query.execute(db).await.map(drop)
}
