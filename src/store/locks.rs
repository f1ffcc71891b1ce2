//! Tasks' locks on shared resources.

use super::Result;
use crate::domain::facts::LockHolder;
use crate::domain::names::{RoleName, TaskId};
use sqlx::PgConnection;
use std::collections::HashMap;

/// For each resource, in every project. Also gives a fence that is above every earlier one.
pub async fn holders(db: &mut PgConnection, resources: &[String]) -> Result<(HashMap<String, Vec<LockHolder>>, i64)> {
    let sql = "select array(
            select (resource, task_id, (select owner from taskledger.task where id = task_id))
            from taskledger.lock where resource = any($1)
        ), nextval('taskledger.fence')";
    let (rows, fence): (Vec<(String, TaskId, RoleName)>, _) = sqlx::query_as(sql).bind(resources).fetch_one(db).await?;
    let mut holders: HashMap<_, _> = resources.iter().map(|resource| (resource.clone(), vec![])).collect();
    for (resource, task_id, owner) in rows {
        holders.entry(resource).or_default().push(LockHolder { task_id, owner });
    }
    Ok((holders, fence))
}
