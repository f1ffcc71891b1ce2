//! The rows that put a task in the inbox of each role that it is flagged for.

use super::Result;
use super::parameters::column;
use crate::domain::Time;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::task::Task;
use sqlx::PgConnection;

#[derive(Clone, PartialEq)]
pub(super) struct FlagRow<'a> {
    pub role: &'a RoleName,
    pub priority: i16,
    pub created_at: Time,
    pub task_id: &'a TaskId,
}

pub(super) fn rows_of(task: &Task) -> Vec<FlagRow<'_>> {
    let row =
        |role| FlagRow { role, priority: task.terms.priority.into(), created_at: task.created_at, task_id: &task.id };
    task.flagged_for().into_iter().map(row).collect()
}

pub(super) async fn add(db: &mut PgConnection, tasks: &[Task]) -> Result<()> {
    let sql = "insert into taskledger.flag (role, priority, created_at, task_id)
        select * from unnest($1::text[], $2::smallint[], $3::timestamptz[], $4::text[])";
    let rows: Vec<_> = tasks.iter().flat_map(rows_of).collect();
    let query = sqlx::query(sql).bind(column(&rows, |row| row.role)).bind(column(&rows, |row| row.priority));
    query.bind(column(&rows, |row| row.created_at)).bind(column(&rows, |row| row.task_id)).execute(db).await.map(drop)
}
