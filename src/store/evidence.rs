//! CI's reports and deployments, keyed by commit.

use super::{Result, documents};
use crate::domain::evidence::{Deployment, Evidence, Report, commit_prefix};
use crate::to_json;
use sha2::{Digest, Sha256};
use sqlx::PgConnection;

/// Everything about these commits, and the latest deployment at `places` and wherever the commits were deployed.
pub async fn load(db: &mut PgConnection, commits: &[String], places: &[String]) -> Result<Evidence> {
    #[derive(sqlx::FromRow)]
    struct Found {
        reports: Vec<String>,
        deployments: Vec<String>,
    }
    if commits.is_empty() && places.is_empty() {
        return Ok(Evidence::default());
    }
    // `+ 0` keeps the planner from walking every report in order of number to spare itself a sort.
    let sql = "
        with deployed as (select number, ref_sha256, doc from taskledger.deployment where commit_prefix = any($1))
        select array(select doc from taskledger.report where commit_prefix = any($1) order by number + 0) as reports,
            array(select doc from (
                select number, doc from deployed
                union select latest.* from (select ref_sha256 from deployed union all select unnest($2::bytea[])) place, lateral (
                    select number, doc from taskledger.deployment where ref_sha256 = place.ref_sha256 order by number desc limit 1
                ) latest
            ) found order by number) as deployments";
    let prefixes: Vec<_> = commits.iter().map(|commit| commit_prefix(commit)).collect();
    let places: Vec<_> = places.iter().map(|place| Sha256::digest(place).to_vec()).collect();
    let found: Found = sqlx::query_as(sql).bind(&prefixes).bind(places).fetch_one(db).await?;
    // A damaged report may be a failure, so it is not passed over.
    let key = prefixes.join(" ");
    Ok(Evidence {
        reports: found.reports.iter().map(|doc| documents::decode("report", &key, doc)).collect::<Result<_>>()?,
        deployments: found
            .deployments
            .iter()
            .map(|doc| documents::decode("deployment", &key, doc))
            .collect::<Result<_>>()?,
    })
}

pub async fn add_report(db: &mut PgConnection, report: &Report) -> Result<()> {
    let query = sqlx::query("insert into taskledger.report (commit_prefix, doc) values ($1, $2)");
    query.bind(commit_prefix(&report.commit)).bind(to_json(report)).execute(db).await.map(drop)
}

pub async fn add_deployment(db: &mut PgConnection, deployment: &Deployment) -> Result<()> {
    let query = sqlx::query("insert into taskledger.deployment (commit_prefix, ref_sha256, doc) values ($1, $2, $3)");
    let place = Sha256::digest(&deployment.reference).to_vec();
    query.bind(commit_prefix(&deployment.commit)).bind(place).bind(to_json(deployment)).execute(db).await.map(drop)
}
