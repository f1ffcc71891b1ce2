//! CI's reports, deployments and merges, keyed by commit.

use super::{Result, documents, tags};
use crate::domain::Time;
use crate::domain::evidence::{Deployment, Evidence, Merge, Report, Verdict, commit_prefix};
use crate::domain::names::{Project, TaskId};
use crate::heavy::{self, TooHeavy};
use crate::to_json;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use sqlx::PgConnection;
use std::collections::BTreeSet;

/// More rows than this, and a few for each commit that is asked about, make a heavy read.
const LIGHT_ROWS: usize = 200;
/// Each can take a further query to follow.
const MERGE_WEIGHT: usize = 10;

/// Everything about these commits and what they were merged as, and the latest deployment at `places` and wherever
/// the commits were deployed. Only what counts for one of `projects`, unless that is `None`.
pub async fn load(
    db: &mut PgConnection,
    projects: Option<&BTreeSet<&Project>>,
    commits: &[String],
    places: &[String],
) -> Result<Evidence> {
    #[derive(sqlx::FromRow)]
    struct Found {
        reports: Vec<String>,
        deployments: Vec<String>,
        merges: Vec<String>,
    }
    if commits.is_empty() && places.is_empty() {
        return Ok(Evidence::default());
    }
    // `+ 0` keeps the planner from walking every report in order of number to spare itself a sort.
    let sql = "
        with deployed as (
            select number, ref_sha256, doc from taskledger.deployment
            where commit_prefix = any($1) and (project = any($3)) is not false limit $4
        )
        select array(
                select doc from (
                    select number, doc from taskledger.report where commit_prefix = any($1) and (project = any($3)) is not false limit $4
                ) found order by number
            ) as reports,
            array(
                select doc from taskledger.merged where commit_prefix = any($1) and (project = any($3)) is not false
                order by number + 0 limit $4
            ) as merges,
            array(select doc from (
                select number, doc from deployed
                union select latest.* from (select ref_sha256 from deployed union all select unnest($2::bytea[])) place, lateral (
                    select number, doc from taskledger.deployment where ref_sha256 = place.ref_sha256 and (project = any($3)) is not false
                    order by number desc limit 1
                ) latest
            ) found order by number) as deployments";
    let projects: Option<Vec<&Project>> = projects.map(|projects| projects.iter().copied().collect());
    let places: Vec<_> = places.iter().map(|place| Sha256::digest(place).to_vec()).collect();
    let most = (!heavy::is_aside()).then_some(LIGHT_ROWS + 20 * commits.len());
    let mut commits = commits.to_vec();
    // Few commits have been merged by the time that they are asked about, so most take one round.
    loop {
        let prefixes: Vec<_> = commits.iter().map(|commit| commit_prefix(commit)).collect();
        let query = sqlx::query_as(sql).bind(&prefixes).bind(&places).bind(&projects);
        let found: Found = query.bind(most.map(|most| most as i64)).fetch_one(&mut *db).await?;
        if most.is_some_and(|most| {
            found.reports.len() + found.deployments.len() + found.merges.len() * MERGE_WEIGHT >= most
        }) {
            return Err(TooHeavy { kib: 0 }.into());
        }
        let key = prefixes.join(" ");
        let evidence = Evidence {
            reports: decode_all("report", &key, &found.reports)?,
            deployments: decode_all("deployment", &key, &found.deployments)?,
            merges: decode_all("merged", &key, &found.merges)?,
        };
        let successors = evidence.merges.iter().map(|merge| &merge.successor);
        let unread: Vec<_> = successors.filter(|hash| !prefixes.contains(&commit_prefix(hash))).cloned().collect();
        if unread.is_empty() {
            return Ok(evidence);
        }
        commits.extend(unread);
    }
}

/// A damaged report may be a failure, so it is not passed over.
fn decode_all<T: DeserializeOwned>(table: &'static str, key: &str, docs: &[String]) -> Result<Vec<T>> {
    docs.iter().map(|doc| documents::decode(table, key, doc)).collect()
}

/// The tasks that have named this commit, or one that was merged as it.
pub async fn tasks_naming(db: &mut PgConnection, commit: &str) -> Result<Vec<TaskId>> {
    let sql = "
        with recursive origin(prefix) as (
            select $1::text collate \"C\"
            union select commit_prefix from origin join taskledger.merged on successor_prefix = prefix
        )
        select distinct task_id from origin, lateral (
            select task_id from taskledger.tag where tag between $2 || prefix || '#' and $2 || prefix || '#~' offset 0
        ) naming";
    sqlx::query_scalar(sql).bind(commit_prefix(commit)).bind(tags::COMMIT_PREFIX).fetch_all(db).await
}

/// The latest word of the invocation that `key` names.
pub async fn report_under(
    db: &mut PgConnection,
    project: Option<&Project>,
    commit: &str,
    key: &str,
) -> Result<Option<Report>> {
    let sql =
        "select doc from taskledger.report where commit_prefix = $1 and key = $2 and project is not distinct from $3
        order by number + 0 desc limit 1";
    let doc: Option<String> =
        sqlx::query_scalar(sql).bind(commit_prefix(commit)).bind(key).bind(project).fetch_optional(db).await?;
    doc.map(|doc| documents::decode("report", key, &doc)).transpose()
}

/// It takes the place of any earlier word that its invocation is running.
pub async fn add_report(
    db: &mut PgConnection,
    project: Option<&Project>,
    report: &Report,
    key: Option<&str>,
) -> Result<()> {
    let sql = "with replaced as (
            delete from taskledger.report where commit_prefix = $1 and key = $3 and is_open and project is not distinct from $6
        )
        insert into taskledger.report (commit_prefix, doc, key, is_open, lost_at, project, is_untraced)
        values ($1, $2, $3, $4, $5, $6, exists (select from taskledger.traced))";
    let query = sqlx::query(sql).bind(commit_prefix(&report.commit)).bind(to_json(report));
    query.bind(key).bind(report.is_open()).bind(report.lost_at()).bind(project).execute(db).await.map(drop)
}

pub async fn has_silent_job(db: &mut PgConnection, now: Time) -> Result<bool> {
    sqlx::query_scalar("select min(lost_at) <= $1 is true from taskledger.report").bind(now).fetch_one(db).await
}

/// Marks the jobs that have gone silent as lost, and gives their commits.
pub async fn lose_silent_jobs(db: &mut PgConnection, now: Time, limit: i64) -> Result<Vec<String>> {
    let sql = "select number, doc from taskledger.report where lost_at <= $1 order by lost_at limit $2 for update skip locked";
    let silent: Vec<(i64, String)> = sqlx::query_as(sql).bind(now).bind(limit).fetch_all(&mut *db).await?;
    let mut commits = Vec::new();
    for (number, doc) in silent {
        let report = documents::decode::<Report>("report", &number.to_string(), &doc).ok();
        let lost = report.map(|report| Report { verdict: Verdict::Lost, ..report });
        let query = sqlx::query("update taskledger.report set lost_at = null, doc = $2 where number = $1");
        query.bind(number).bind(lost.as_ref().map_or(doc, to_json)).execute(&mut *db).await?;
        commits.extend(lost.map(|report| report.commit));
    }
    Ok(commits)
}

pub async fn add_deployment(db: &mut PgConnection, project: Option<&Project>, deployment: &Deployment) -> Result<()> {
    let sql = "insert into taskledger.deployment (project, commit_prefix, ref_sha256, doc, is_untraced)
        values ($1, $2, $3, $4, exists (select from taskledger.traced))";
    let query = sqlx::query(sql).bind(project);
    let place = Sha256::digest(&deployment.reference).to_vec();
    query.bind(commit_prefix(&deployment.commit)).bind(place).bind(to_json(deployment)).execute(db).await.map(drop)
}

pub async fn add_merge(db: &mut PgConnection, project: Option<&Project>, merge: &Merge) -> Result<()> {
    let sql = "insert into taskledger.merged (project, commit_prefix, successor_prefix, doc) values ($1, $2, $3, $4)";
    let query = sqlx::query(sql).bind(project);
    let query = query.bind(commit_prefix(&merge.commit)).bind(commit_prefix(&merge.successor));
    query.bind(to_json(merge)).execute(db).await.map(drop)
}
