//! Reading and locking task rows.

use super::{Result, documents, tags};
use crate::domain::names::{RoleName, TaskId};
use crate::domain::task::Task;
use crate::domain::visibility::{HIDDEN, Linking, Visibility};
use sqlx::PgConnection;
use std::collections::HashSet;

/// A task that a reader has been found to see. Reading anything else of a task takes one of these.
pub struct Visible(Task);

impl Visible {
    pub fn into_task(self) -> Task {
        self.0
    }
}

impl std::ops::Deref for Visible {
    type Target = Task;
    fn deref(&self) -> &Task {
        &self.0
    }
}

/// A hidden task is as good as absent.
pub async fn get(db: &mut PgConnection, visibility: &Visibility, id: &TaskId) -> Result<Option<Visible>> {
    let doc: Option<String> =
        sqlx::query_scalar("select doc from taskledger.task where id = $1").bind(id).fetch_optional(db).await?;
    let task = doc.map(|doc| documents::task(id, &doc)).transpose()?;
    Ok(task.filter(|task| visibility.admits(task)).map(Visible))
}

/// Those that exist, can be read and are not hidden.
pub async fn get_many(db: &mut PgConnection, visibility: &Visibility, ids: &[TaskId]) -> Result<Vec<Task>> {
    if ids.is_empty() {
        return Ok(vec![]);
    }
    let rows: Vec<(TaskId, String)> =
        sqlx::query_as("select id, doc from taskledger.task where id = any($1)").bind(ids).fetch_all(db).await?;
    Ok(rows
        .iter()
        .filter_map(|(id, doc)| documents::task(id, doc).ok())
        .filter(|task| visibility.admits(task))
        .collect())
}

/// Visible ids that `typed` may be a slip for: the newest, and some that start as it does.
pub async fn ids_near(db: &mut PgConnection, visibility: &Visibility, typed: &str) -> Result<Vec<TaskId>> {
    let sql = "(select task_id from taskledger.tag where tag = $1 order by created_at desc limit 500)
        union select id from unnest(array[$2, lower($2), upper($2)]) typed, lateral (
            select id, created_at from taskledger.task where id >= typed and id < typed || '~' order by id limit 50
        ) alike where (select true from taskledger.tag where (tag, created_at, task_id) = ($1, alike.created_at, id))";
    sqlx::query_scalar(sql).bind(tags::visible(visibility)).bind(typed).fetch_all(db).await
}

/// The tasks that follow this one, oldest first. One that the reader may not see is [`HIDDEN`].
pub async fn follow_ups(db: &mut PgConnection, visibility: &Visibility, id: &TaskId) -> Result<Vec<TaskId>> {
    let sql = "select coalesce((select task_id from taskledger.tag t where (t.tag, t.created_at, t.task_id) = ($2, f.created_at, f.task_id)), $3)
        from taskledger.tag f where tag = $1 order by created_at limit 100";
    sqlx::query_scalar(sql).bind(tags::follows(id)).bind(tags::visible(visibility)).bind(HIDDEN).fetch_all(db).await
}

/// Takes the tasks that the reader may not see out of the links of `item`.
pub async fn hide_links(
    db: &mut PgConnection,
    visibility: &Visibility,
    item: &mut (impl Linking + Send),
) -> Result<()> {
    if matches!(visibility, Visibility::All) {
        return Ok(());
    }
    let mut linked = HashSet::new();
    item.hide_links(&mut |id| {
        linked.insert(id.clone());
        false
    });
    if linked.is_empty() {
        return Ok(());
    }
    let sql = "select id from taskledger.task where id = any($1)
        and (select true from taskledger.tag where (tag, created_at, task_id) = ($2, task.created_at, task.id))";
    let query = sqlx::query_scalar(sql).bind(Vec::from_iter(linked)).bind(tags::visible(visibility));
    let seen: Vec<TaskId> = query.fetch_all(db).await?;
    item.hide_links(&mut |id| !seen.contains(id));
    Ok(())
}

/// Locks in the order of the ids, so that two writers cannot deadlock.
pub async fn lock(db: &mut PgConnection, ids: &[&TaskId]) -> Result<()> {
    let sql = "select from taskledger.task where id = any($1) and set_config('lock_timeout', $2, true) is not null
        order by id for no key update";
    sqlx::query(sql).bind(ids).bind(super::connection::row_patience()).execute(db).await.map(drop)
}

/// Candidates for a `claim`, which the command itself then checks.
pub async fn claimable(db: &mut PgConnection, role: &RoleName, except: &[TaskId], limit: i64) -> Result<Vec<TaskId>> {
    let sql = "select id from taskledger.task where claimable and waiting_on = $1 and id <> all($2)
        order by priority, created_at, id limit $3";
    sqlx::query_scalar(sql).bind(role).bind(except).bind(limit).fetch_all(db).await
}

/// The live tasks that have a holder or are being retested.
pub async fn in_hand(db: &mut PgConnection) -> Result<Vec<TaskId>> {
    let sql = "select id from taskledger.task where waiting_on is not null and (holder is not null or state = 'READY_FOR_RETEST')";
    sqlx::query_scalar(sql).fetch_all(db).await
}

pub async fn has_taken_part(db: &mut PgConnection, role: &RoleName) -> Result<bool> {
    let sql = "select exists (select from taskledger.tag where tag = $1)
        or exists (select from taskledger.task where waiting_on = $2) or exists (select from taskledger.flag where role = $2)";
    sqlx::query_scalar(sql).bind(tags::role(role)).bind(role).fetch_one(db).await
}

/// Whether a live task involves the role, or a flag is for it.
pub async fn is_involved(db: &mut PgConnection, role: &RoleName) -> Result<bool> {
    let sql = "select exists (select from taskledger.flag where role = $2) or exists (
        select from taskledger.task where waiting_on is not null and (waiting_on = $2
            or exists (select from taskledger.tag where (tag, created_at, task_id) = ($1, task.created_at, task.id))))";
    sqlx::query_scalar(sql).bind(tags::role(role)).bind(role).fetch_one(db).await
}
