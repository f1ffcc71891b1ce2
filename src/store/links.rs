//! The links between tasks, and the tasks at their other ends. The rules need these whoever may see them.

use super::snapshot::TaskRow;
use super::{Result, documents};
use crate::domain::Time;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::task::{State, Task};
use sqlx::PgConnection;
use std::collections::{HashMap, HashSet};

#[derive(sqlx::FromRow)]
struct LinkedRow {
    id: TaskId,
    doc: String,
    state: String,
    owner: RoleName,
    created_at: Time,
}

impl LinkedRow {
    /// If its document is damaged, its columns still say whether it has ended, which is what other tasks wait for.
    fn into_task(self) -> Task {
        documents::task(&self.id, &self.doc).unwrap_or_else(|_| Task {
            phase: self.state.parse().ok().filter(|state: &State| state.is_final()).unwrap_or_default(),
            goal: "(This task's row cannot be read.)".into(),
            id: self.id,
            owner: self.owner,
            created_at: self.created_at,
            ..Task::default()
        })
    }
}

/// Tasks that others are already linked to.
pub async fn linked(db: &mut PgConnection, ids: &[TaskId]) -> Result<Vec<Task>> {
    let sql = "select id, doc, state, owner, created_at from taskledger.task where id = any($1)";
    Ok(sqlx::query_as(sql).bind(ids).fetch_all(db).await?.into_iter().map(LinkedRow::into_task).collect())
}

/// By parent, oldest first.
pub async fn children(db: &mut PgConnection, parents: &[TaskId]) -> Result<HashMap<TaskId, Vec<Task>>> {
    #[derive(sqlx::FromRow)]
    struct ChildRow {
        parent: TaskId,
        #[sqlx(flatten)]
        child: LinkedRow,
    }
    let sql = "select waiter as parent, child.* from taskledger.link,
            lateral (select id, doc, state, owner, created_at from taskledger.task where id = awaited limit 1) child
        where waiter = any($1) and kind = 'child' order by created_at, id";
    let mut children: HashMap<TaskId, Vec<Task>> = HashMap::new();
    for ChildRow { parent, child } in sqlx::query_as(sql).bind(parents).fetch_all(db).await? {
        children.entry(parent).or_default().push(child.into_task());
    }
    Ok(children)
}

/// Every task that waits for this one, directly or not.
pub async fn waiters(db: &mut PgConnection, id: &TaskId) -> Result<HashSet<TaskId>> {
    let sql = "with recursive up(id) as (
            select waiter from taskledger.link where awaited = $1
            union select waiter from taskledger.link join up on awaited = up.id
        ) select id from up";
    Ok(sqlx::query_scalar(sql).bind(id).fetch_all(db).await?.into_iter().collect())
}

/// The task's parent first, and the root last.
pub async fn ancestors(db: &mut PgConnection, id: &TaskId) -> Result<Vec<TaskRow>> {
    let sql = "with recursive up(ancestor, level) as (
            select waiter, 1 from taskledger.link where awaited = $1 and kind = 'child'
            union all select waiter, level + 1 from taskledger.link join up on awaited = ancestor and kind = 'child'
        ) select ancestor, revision, doc from up, lateral (select revision, doc from taskledger.task where id = ancestor limit 1) task
        order by level";
    let rows: Vec<(TaskId, i64, String)> = sqlx::query_as(sql).bind(id).fetch_all(db).await?;
    let read = |(id, revision, doc): (_, _, String)| {
        Ok(TaskRow { task: documents::task(&id, &doc)?, revision, has_children: true })
    };
    rows.into_iter().map(read).collect()
}

/// How deep the task's children nest: 0 if it has none.
pub async fn levels_below(db: &mut PgConnection, id: &TaskId) -> Result<u32> {
    let sql = "with recursive down(id, level) as (
            select awaited, 1 from taskledger.link where waiter = $1 and kind = 'child'
            union all select awaited, level + 1 from taskledger.link join down on waiter = down.id and kind = 'child'
        ) select coalesce(max(level), 0) from down";
    Ok(sqlx::query_scalar::<_, i32>(sql).bind(id).fetch_one(db).await? as u32)
}

/// Every task that is or has been a child or a follow-up of this one, or of one of those.
pub async fn heirs(db: &mut PgConnection, id: &TaskId) -> Result<Vec<TaskId>> {
    let sql = "with recursive family(id) as (
            select $1::text collate \"C\"
            union select task_id from family, lateral (
                select task_id from taskledger.tag where tag between $2 || id || '#' and $2 || id || '#~' offset 0
            ) heir
        ) select id from family where id <> $1";
    sqlx::query_scalar(sql).bind(id).bind(super::tags::HEIR_PREFIX).fetch_all(db).await
}
