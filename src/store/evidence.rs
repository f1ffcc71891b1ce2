//! CI's reports and deployments, keyed by commit.

use super::{Result, from_doc, to_doc};
use crate::domain::evidence::{Deployment, Evidence, Report, commit_prefix};
use sha2::{Digest, Sha256};
use sqlx::PgConnection;

/// Everything about these commits, and the latest deployment at `places` and wherever the commits were deployed.
pub async fn load(db: &mut PgConnection, commits: &[String], places: &[String]) -> Result<Evidence> {
    let mut evidence = Evidence::default();
    if commits.is_empty() && places.is_empty() {
        return Ok(evidence);
    }
    let sql = "
        with deployed as (select number, ref_sha256, doc from deployment where commit_prefix = any($1))
        select true, number, doc from report where commit_prefix = any($1)
        union all select false, number, doc from deployed
        union all select false, latest.* from (select ref_sha256 from deployed union all select unnest($2::bytea[])) place,
            lateral (select number, doc from deployment where ref_sha256 = place.ref_sha256 order by number desc limit 1) latest
        order by 1, 2";
    let prefixes: Vec<_> = commits.iter().map(|commit| commit_prefix(commit)).collect();
    let places: Vec<_> = places.iter().map(|place| Sha256::digest(place).to_vec()).collect();
    let mut rows: Vec<(bool, i64, String)> = sqlx::query_as(sql).bind(prefixes).bind(places).fetch_all(db).await?;
    rows.dedup();
    for (is_report, _, doc) in rows {
        match is_report {
            true => evidence.reports.push(from_doc(&doc)?),
            false => evidence.deployments.push(from_doc(&doc)?),
        }
    }
    Ok(evidence)
}

pub async fn add_report(db: &mut PgConnection, report: &Report) -> Result<()> {
    let query = sqlx::query("insert into report (commit_prefix, doc) values ($1, $2)");
    query.bind(commit_prefix(&report.commit)).bind(to_doc(report)).execute(db).await.map(drop)
}

pub async fn add_deployment(db: &mut PgConnection, deployment: &Deployment) -> Result<()> {
    let query = sqlx::query("insert into deployment (commit_prefix, ref_sha256, doc) values ($1, $2, $3)");
    let place = Sha256::digest(&deployment.reference).to_vec();
    query.bind(commit_prefix(&deployment.commit)).bind(place).bind(to_doc(deployment)).execute(db).await.map(drop)
}
