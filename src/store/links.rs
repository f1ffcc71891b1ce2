//! What ties tasks together: links, locks on shared resources, and the nudges that carry consequences.

use super::changes::TaskChange;
use super::{Result, from_doc, listing};
use crate::domain::task::Task;
use sqlx::PgConnection;
use std::collections::{HashMap, HashSet};

fn resources(task: &Task) -> Vec<String> {
    task.locks.iter().map(|lock| lock.resource.clone()).collect()
}

pub(super) fn differ(change: &TaskChange) -> bool {
    let ties = |task: &Task| (task.links(), resources(task));
    change.old().map(ties).unwrap_or_default() != ties(&change.after)
}

/// Brings the `link` and `lock` rows in line with a changed task.
pub(super) async fn sync(db: &mut PgConnection, change: &TaskChange) -> Result<()> {
    let before = change.old();
    let after = &change.after;
    let old = before.map(Task::links).unwrap_or_default();
    let new = after.links();
    let removals = old
        .iter()
        .filter(|link| !new.contains(link))
        .map(|link| ("delete from link where (waiter, awaited, kind) = ($1, $2, $3)", link));
    let additions =
        new.iter().filter(|link| !old.contains(link)).map(|link| ("insert into link values ($1, $2, $3)", link));
    for (sql, link) in removals.chain(additions).collect::<Vec<_>>() {
        sqlx::query(sql).bind(&link.waiter).bind(&link.awaited).bind(<&str>::from(link.kind)).execute(&mut *db).await?;
    }
    let old = before.map(resources).unwrap_or_default();
    let new = resources(after);
    if old != new {
        sqlx::query("delete from lock where resource = any($1)").bind(old).execute(&mut *db).await?;
        sqlx::query("insert into lock select unnest($1::text[]), $2").bind(new).bind(&after.id).execute(db).await?;
    }
    Ok(())
}

pub async fn children(db: &mut PgConnection, parents: &[String]) -> Result<HashMap<String, Vec<Task>>> {
    let sql =
        "select waiter, (select doc from task where id = awaited) from link where waiter = any($1) and kind = 'child'";
    let rows: Vec<(String, String)> = sqlx::query_as(sql).bind(parents).fetch_all(db).await?;
    let mut children: HashMap<String, Vec<Task>> = HashMap::new();
    for (parent, doc) in rows {
        children.entry(parent).or_default().push(from_doc(&doc)?);
    }
    children.values_mut().for_each(|tasks| tasks.sort_by(|a, b| (a.created_at, &a.id).cmp(&(b.created_at, &b.id))));
    Ok(children)
}

/// Every task that waits for this one, directly or not.
pub async fn waiters(db: &mut PgConnection, id: &str) -> Result<HashSet<String>> {
    let sql = "with recursive up(id) as (
            select waiter from link where awaited = $1 union select waiter from link join up on awaited = up.id
        ) select id from up";
    Ok(sqlx::query_scalar(sql).bind(id).fetch_all(db).await?.into_iter().collect())
}

/// By resource, the task that has locked it and that task's owner.
pub async fn lock_holders(db: &mut PgConnection, resources: &[String]) -> Result<HashMap<String, (String, String)>> {
    let sql =
        "select resource, task_id, (select owner from task where id = task_id) from lock where resource = any($1)";
    let rows: Vec<(String, String, String)> = sqlx::query_as(sql).bind(resources).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(resource, task_id, owner)| (resource, (task_id, owner))).collect())
}

pub async fn next_fence(db: &mut PgConnection) -> Result<i64> {
    sqlx::query_scalar("select nextval('fence')").fetch_one(db).await
}

pub async fn nudges(db: &mut PgConnection, limit: i64) -> Result<Vec<(i64, String)>> {
    sqlx::query_as("select id, task_id from nudge order by id limit $1").bind(limit).fetch_all(db).await
}

pub async fn drop_nudges(db: &mut PgConnection, ids: &[i64]) -> Result<()> {
    let sql = "delete from nudge where id = any(array(select id from nudge where id = any($1) for update skip locked))";
    sqlx::query(sql).bind(ids).execute(db).await.map(drop)
}

/// Nudges the live tasks that these roles own or are waited on for, whose timers depend on the roles' settings.
pub async fn nudge_roles(db: &mut PgConnection, roles: &[String]) -> Result<()> {
    let sql = "insert into nudge (task_id) select id from task where waiting_on is not null and (waiting_on = any($1) or owner = any($1))";
    sqlx::query(sql).bind(roles).execute(db).await.map(drop)
}

pub async fn nudge_held_by(db: &mut PgConnection, role: &str, token_id: &str) -> Result<()> {
    let sql = "insert into nudge (task_id) select id from task where waiting_on is not null and owner = $1 and strpos(doc, $2) > 0";
    sqlx::query(sql).bind(role).bind(token_id).execute(db).await.map(drop)
}

pub async fn nudge_commit(db: &mut PgConnection, commit: &str) -> Result<()> {
    sqlx::query("insert into nudge (task_id) select distinct task_id from tag where tag between $1 and $2")
        .bind(listing::commit_tag(commit, ""))
        .bind(listing::commit_tag(commit, "~"))
        .execute(db)
        .await
        .map(drop)
}
