//! Tasks' locks on shared resources.

use super::Result;
use crate::domain::Time;
use crate::domain::facts::LockHolder;
use crate::domain::names::{RoleName, TaskId};
use sqlx::PgConnection;
use std::collections::HashMap;

pub struct Holders {
    /// In every project.
    pub by_resource: HashMap<String, Vec<LockHolder>>,
    /// Above every earlier one.
    pub fence: i64,
    pub read_at: Time,
}

pub async fn holders(db: &mut PgConnection, resources: &[String]) -> Result<Holders> {
    let sql = "select array(
            select (resource, task_id, (select owner from taskledger.task where id = task_id))
            from taskledger.lock where resource = any($1)
        ), nextval('taskledger.fence'), clock_timestamp()";
    let (rows, fence, read_at): (Vec<(String, TaskId, RoleName)>, _, _) =
        sqlx::query_as(sql).bind(resources).fetch_one(db).await?;
    let mut holders: HashMap<_, _> = resources.iter().map(|resource| (resource.clone(), vec![])).collect();
    for (resource, task_id, owner) in rows {
        holders.entry(resource).or_default().push(LockHolder { task_id, owner });
    }
    Ok(Holders { by_resource: holders, fence, read_at })
}
