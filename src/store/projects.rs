//! Keeping what is filed by project true when a role moves to another.

use super::{Result, tags};
use crate::domain::names::{Project, RoleName};
use crate::domain::team::{ADMIN, Team};
use sqlx::{AssertSqlSafe, PgConnection};

/// The role's tasks and what it posted go with it. `team` is as it stands afterwards.
pub async fn move_role(db: &mut PgConnection, name: &RoleName, from: &Project, team: &Team) -> Result<()> {
    let to = team.role(name).project();
    let staying: Vec<_> = team.members(from).iter().filter(|role| **role != ADMIN).map(tags::role).collect();
    let sql = "with its as (select created_at, task_id from taskledger.tag where tag = $1),
        joined as (insert into taskledger.tag (tag, created_at, task_id) select $3, * from its on conflict do nothing),
        recounted as (insert into taskledger.recount select task_id from its on conflict (task_id) do update set task_id = excluded.task_id)
        delete from taskledger.tag had using its where (had.tag, had.created_at, had.task_id) = ($2, its.created_at, its.task_id)
            and not exists (select from taskledger.tag where tag = any($4) and (created_at, task_id) = (its.created_at, its.task_id))";
    let query = sqlx::query(sql).bind(tags::role(name)).bind(tags::project(from)).bind(tags::project(to));
    query.bind(staying).execute(&mut *db).await?;
    for (table, poster) in
        [("report", "posted_by"), ("deployment", "posted_by"), ("merged", "posted_by"), ("attachment", "added_by")]
    {
        let sql = format!("update taskledger.{table} set project = $2 where project = $1 and strpos(doc, $3) > 0");
        let mention = format!("\"{poster}\":\"{name}\"");
        sqlx::query(AssertSqlSafe(sql)).bind(from).bind(to).bind(mention).execute(&mut *db).await?;
    }
    // Copied, since a key too many only ever holds an action back.
    let sql = "insert into taskledger.shared_action (project, key_sha256, task_id, outcome)
        select $2, key_sha256, task_id, outcome from taskledger.shared_action where project = $1
            and task_id in (select task_id from taskledger.tag where tag = $3) on conflict do nothing";
    sqlx::query(sql).bind(from).bind(to).bind(tags::role(name)).execute(db).await.map(drop)
}
