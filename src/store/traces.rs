//! What has happened since tasks' traces were last exported.

use super::{Result, documents, evidence};
use crate::domain::names::TaskId;
use sqlx::{Executor, PgConnection};
use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

/// A place in the feed, and the numbers of reports and deployments.
#[derive(Default)]
pub struct Traced {
    position: i64,
    reports: Vec<i64>,
    deployments: Vec<i64>,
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
    let sql = "insert into taskledger.traced (position) select coalesce(max(position), 0) from taskledger.feed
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
    let position = sqlx::query_scalar("select position from taskledger.traced").fetch_one(&mut *db).await?;
    let mut reached = Traced { position, ..Traced::default() };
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
    let reports = "select number, doc from taskledger.report where is_untraced order by number limit $1";
    let deployments = "select number, doc from taskledger.deployment where is_untraced order by number limit $1";
    let mut evidence_ids = HashSet::new();
    for (table, sql, numbers) in
        [("report", reports, &mut reached.reports), ("deployment", deployments, &mut reached.deployments)]
    {
        for (number, doc) in sqlx::query_as::<_, (i64, String)>(sql).bind(limit).fetch_all(&mut *db).await? {
            numbers.push(number);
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
    let sql =
        "with reports as (update taskledger.report set is_untraced = false where is_untraced and number = any($2)),
        deployments as (update taskledger.deployment set is_untraced = false where is_untraced and number = any($3))
        update taskledger.traced set position = $1";
    sqlx::query(sql).bind(to.position).bind(to.reports).bind(to.deployments).execute(db).await.map(drop)
}
