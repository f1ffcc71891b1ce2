//! The tasks that are owed a tick: because a timer is due, or because something outside them has changed.

use super::{Result, evidence};
use crate::domain::Time;
use crate::domain::names::{RoleName, TaskId};
use sqlx::PgConnection;

#[derive(sqlx::FromRow)]
pub struct PendingTick {
    pub id: i64,
    pub task_id: TaskId,
}

pub async fn timers_due(db: &mut PgConnection, now: Time, limit: i64) -> Result<Vec<TaskId>> {
    let sql = "select id from taskledger.task where timer_at <= $1 order by timer_at limit $2";
    sqlx::query_scalar(sql).bind(now).bind(limit).fetch_all(db).await
}

/// Moves tasks that cannot be ticked out of the way of those that can.
pub async fn put_off(db: &mut PgConnection, ids: &[TaskId], until: Time) -> Result<()> {
    let query = sqlx::query("update taskledger.task set timer_at = $2 where id = any($1)");
    query.bind(ids).bind(until).execute(db).await.map(drop)
}

pub async fn pending(db: &mut PgConnection, limit: i64) -> Result<Vec<PendingTick>> {
    sqlx::query_as("select id, task_id from taskledger.pending_tick order by id limit $1")
        .bind(limit)
        .fetch_all(db)
        .await
}

pub async fn remove(db: &mut PgConnection, done: &[PendingTick]) -> Result<()> {
    let sql = "delete from taskledger.pending_tick
        where id = any(array(select id from taskledger.pending_tick where id = any($1) for update skip locked))";
    sqlx::query(sql).bind(done.iter().map(|tick| tick.id).collect::<Vec<_>>()).execute(db).await.map(drop)
}

/// For the live tasks that these roles own or are waited on for, whose timers depend on the roles' settings.
pub async fn add_for_roles(db: &mut PgConnection, roles: &[RoleName]) -> Result<()> {
    let sql = "insert into taskledger.pending_tick (task_id)
        select id from taskledger.task where waiting_on is not null and (waiting_on = any($1) or owner = any($1))";
    sqlx::query(sql).bind(roles).execute(db).await.map(drop)
}

pub async fn add_for_holder(db: &mut PgConnection, token_id: &str) -> Result<()> {
    let sql = "insert into taskledger.pending_tick (task_id)
        select id from taskledger.task where waiting_on is not null and holder >= $1 || ' ' and holder < $1 || '!'";
    sqlx::query(sql).bind(token_id).execute(db).await.map(drop)
}

pub async fn add_for_commit(db: &mut PgConnection, commit: &str) -> Result<()> {
    let tasks = evidence::tasks_naming(db, commit).await?;
    if !tasks.is_empty() {
        let sql = "insert into taskledger.pending_tick (task_id) select unnest($1::text[])";
        sqlx::query(sql).bind(tasks).execute(db).await?;
    }
    Ok(())
}
