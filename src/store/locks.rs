//! Tasks' locks on shared resources.

use super::Result;
use super::changes::TaskChange;
use crate::domain::facts::LockHolder;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::task::Task;
use sqlx::PgConnection;
use std::collections::HashMap;

fn resources(task: &Task) -> Vec<&str> {
    task.locks.iter().map(|lock| lock.resource.as_str()).collect()
}

pub(super) fn differ(change: &TaskChange) -> bool {
    change.old().map(resources).unwrap_or_default() != resources(&change.after)
}

pub(super) async fn sync(db: &mut PgConnection, change: &TaskChange) -> Result<()> {
    if differ(change) {
        let old = change.old().map(resources).unwrap_or_default();
        let removing = sqlx::query("delete from taskledger.lock where resource = any($1) and task_id = $2");
        removing.bind(old).bind(&change.after.id).execute(&mut *db).await?;
        let adding = sqlx::query("insert into taskledger.lock select distinct unnest($1::text[]), $2");
        adding.bind(resources(&change.after)).bind(&change.after.id).execute(db).await?;
    }
    Ok(())
}

/// For each resource, in every project.
pub async fn holders(db: &mut PgConnection, resources: &[String]) -> Result<HashMap<String, Vec<LockHolder>>> {
    let sql = "select resource, task_id, (select owner from taskledger.task where id = task_id)
        from taskledger.lock where resource = any($1)";
    let rows: Vec<(String, TaskId, RoleName)> = sqlx::query_as(sql).bind(resources).fetch_all(db).await?;
    let mut holders: HashMap<_, _> = resources.iter().map(|resource| (resource.clone(), vec![])).collect();
    for (resource, task_id, owner) in rows {
        holders.entry(resource).or_default().push(LockHolder { task_id, owner });
    }
    Ok(holders)
}

pub async fn next_fence(db: &mut PgConnection) -> Result<i64> {
    sqlx::query_scalar("select nextval('taskledger.fence')").fetch_one(db).await
}
