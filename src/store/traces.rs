//! What has happened since tasks' traces were last exported.

use super::{Result, documents, evidence};
use crate::domain::names::TaskId;
use sqlx::{Executor, PgConnection};
use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

#[derive(sqlx::FromRow, Clone, Copy)]
pub struct Traced {
    position: i64,
    report: i64,
    deployment: i64,
}

pub struct Untraced {
    /// Each task that is touched, with the range of its new events if it has any.
    pub tasks: BTreeMap<TaskId, Option<RangeInclusive<u32>>>,
    /// The new reports and deployments.
    pub evidence_ids: HashSet<String>,
    /// Where the export stands once these are sent. `None` if there is nothing new.
    pub reached: Option<Traced>,
}

/// Tracing starts from now the first time that it is turned on, and after that from where it stopped.
pub async fn start(db: &mut PgConnection) -> Result<()> {
    let sql = "insert into taskledger.traced (position, report, deployment) select
            (select coalesce(max(position), 0) from taskledger.feed),
            (select coalesce(max(number), 0) from taskledger.report),
            (select coalesce(max(number), 0) from taskledger.deployment)
        on conflict do nothing";
    db.execute(sql).await.map(drop)
}

/// Up to `limit` each of events, reports and deployments. Needs the tracers' lock.
pub async fn untraced(db: &mut PgConnection, limit: i64) -> Result<Untraced> {
    #[derive(serde::Deserialize)]
    struct News {
        id: String,
        commit: String,
    }
    let mut reached: Traced = sqlx::query_as("select * from taskledger.traced").fetch_one(&mut *db).await?;
    let sql = "select task_id, min(seq), max(seq), max(position) from taskledger.feed
        where position > $1 and position <= $1 + $2 group by task_id";
    let moved: Vec<(TaskId, i32, i32, i64)> =
        sqlx::query_as(sql).bind(reached.position).bind(limit).fetch_all(&mut *db).await?;
    let mut has_news = !moved.is_empty();
    let mut tasks = BTreeMap::new();
    for (task_id, first, last, position) in moved {
        tasks.insert(task_id, Some(first as u32..=last as u32));
        reached.position = reached.position.max(position);
    }
    let reports = "select number, doc from taskledger.report where number > $1 order by number limit $2";
    let deployments = "select number, doc from taskledger.deployment where number > $1 order by number limit $2";
    let mut evidence_ids = HashSet::new();
    for (table, sql, cursor) in
        [("report", reports, &mut reached.report), ("deployment", deployments, &mut reached.deployment)]
    {
        for (number, doc) in
            sqlx::query_as::<_, (i64, String)>(sql).bind(*cursor).bind(limit).fetch_all(&mut *db).await?
        {
            *cursor = number;
            has_news = true;
            let Ok(News { id, commit }) = documents::decode(table, &number.to_string(), &doc) else { continue };
            evidence_ids.insert(id);
            for task_id in evidence::tasks_naming(db, &commit).await? {
                tasks.entry(task_id).or_insert(None);
            }
        }
    }
    Ok(Untraced { tasks, evidence_ids, reached: has_news.then_some(reached) })
}

pub async fn advance(db: &mut PgConnection, to: Traced) -> Result<()> {
    let query = sqlx::query("update taskledger.traced set position = $1, report = $2, deployment = $3");
    query.bind(to.position).bind(to.report).bind(to.deployment).execute(db).await.map(drop)
}
