//! The rows that put a task in the inbox of each role that it is flagged for.

use super::Result;
use super::changes::TaskChange;
use crate::domain::task::Task;
use sqlx::PgConnection;

const ADD: &str = "insert into taskledger.flag (role, priority, created_at, task_id)
    select * from unnest($1::text[], $2::smallint[], $3::timestamptz[], $4::text[])";
const REMOVE: &str = "delete from taskledger.flag where (role, priority, created_at, task_id) in (
    select * from unnest($1::text[], $2::smallint[], $3::timestamptz[], $4::text[]))";

pub(super) fn differ(change: &TaskChange) -> bool {
    let roles = change.after.flagged_for();
    let has_moved = |before: &Task| before.terms.priority != change.after.terms.priority && !roles.is_empty();
    change.old().map(Task::flagged_for).unwrap_or_default() != roles || change.old().is_some_and(has_moved)
}

pub(super) async fn sync(db: &mut PgConnection, changes: &[TaskChange]) -> Result<()> {
    let changed = || changes.iter().filter(|change| differ(change));
    let before: Vec<_> = changed().filter_map(TaskChange::old).collect();
    let after: Vec<_> = changed().map(|change| &change.after).collect();
    for_each_flag(db, REMOVE, &before).await?;
    for_each_flag(db, ADD, &after).await
}

pub(super) async fn add(db: &mut PgConnection, tasks: impl Iterator<Item = &Task>) -> Result<()> {
    for_each_flag(db, ADD, &tasks.collect::<Vec<_>>()).await
}

async fn for_each_flag(db: &mut PgConnection, sql: &'static str, tasks: &[&Task]) -> Result<()> {
    let rows = tasks.iter().flat_map(|task| {
        task.flagged_for().into_iter().map(|role| (role, i16::from(task.terms.priority), task.created_at, &task.id))
    });
    let (roles, priorities, times, ids): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = rows.collect();
    if !roles.is_empty() {
        sqlx::query(sql).bind(roles).bind(priorities).bind(times).bind(ids).execute(db).await?;
    }
    Ok(())
}
