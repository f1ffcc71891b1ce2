//! What CI posts: test reports and deployments.

use super::call::begin_write;
use super::paging::page_of_all;
use super::team::new_id;
use super::{Call, Ledger};
use crate::api::requests::{NewDeployment, ReportQuery, ReportsOf};
use crate::api::views::Page;
use crate::domain::evidence::{Deployment, Evidence, Failure, Findings, Report, Shard, hash_in, same_commit};
use crate::domain::permit;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::store::replies::Key;
use crate::{reports, store};

fn hash(commit: &str) -> String {
    hash_in(commit).expect("the schema's `commit` format checks this")
}

impl Ledger {
    pub async fn add_report(&self, call: &Call, query: ReportQuery) -> Result<Report> {
        let bad_shard = || Refusal::invalid("`shard` must be like `1/3`: counted from 1, of at most 1000.");
        let shard = query.shard.as_deref().map(|shard| Shard::parse(shard).ok_or_else(bad_shard)).transpose()?;
        permit::posts_evidence(&call.caller)?;
        let upload = call.upload.lock().unwrap().take().unwrap_or_else(|| Box::new(std::io::empty()));
        let (read, sha256) =
            tokio::task::spawn_blocking(|| reports::read(upload)).await.expect("the readers do not panic");
        let findings = match read {
            // A runner that failed often leaves no usable file, and that failure must not be lost.
            Err(refusal) if query.exit_code.is_some_and(|code| code != 0) && refusal.code == Code::UnreadableReport => {
                Findings {
                    failures: vec![Failure { name: "(report)".into(), message: refusal.detail }],
                    ..Findings::default()
                }
            }
            read => read?,
        };
        let file_digest = i64::from_be_bytes(*sha256.first_chunk().expect("SHA-256 has 32 bytes"));
        let key = call.key().map(|key| Key { request_digest: key.request_digest ^ file_digest, ..key });
        let mut write = begin_write!(self, call, key);
        let report = Report {
            id: new_id("rep"),
            commit: hash(&query.commit),
            name: query.name,
            shard,
            reference: query.reference,
            exit_code: query.exit_code,
            verdict: findings.verdict(query.exit_code),
            totals: findings.totals,
            failures: findings.failures,
            sha256: hex::encode(sha256),
            posted_by: call.caller.role.clone(),
            at: write.now,
        };
        store::evidence::add_report(write.db(), &report).await?;
        store::links::nudge_commit(write.db(), &report.commit).await?;
        let report = write.commit(report).await?;
        self.settle_quietly().await;
        Ok(report)
    }

    pub async fn reports(&self, _: &Call, ReportsOf { commit, paging }: ReportsOf) -> Result<Page<Report>> {
        page_of_all(self.evidence_for(&[hash(&commit)]).await?.reports, &paging, |report| {
            (report.at, report.id.clone())
        })
    }

    /// Every report and deployment of these commits.
    pub async fn evidence_for(&self, commits: &[String]) -> Result<Evidence> {
        let mut evidence = store::evidence::load(&mut *self.reader().await?, commits, &[]).await?;
        let is_wanted = |hash: &str| commits.iter().any(|commit| same_commit(commit, hash));
        evidence.reports.retain(|report| is_wanted(&report.commit));
        evidence.deployments.retain(|deployed| is_wanted(&deployed.commit));
        Ok(evidence)
    }

    pub async fn add_deployment(
        &self,
        call: &Call,
        NewDeployment { commit, reference }: NewDeployment,
    ) -> Result<Deployment> {
        permit::posts_evidence(&call.caller)?;
        let mut write = begin_write!(self, call);
        let commit = hash(&commit);
        let reference = reference.trim().to_owned();
        let posted_by = call.caller.role.clone();
        let deployment = Deployment { id: new_id("dep"), commit, reference, posted_by, at: write.now };
        store::evidence::add_deployment(write.db(), &deployment).await?;
        store::links::nudge_commit(write.db(), &deployment.commit).await?;
        let deployment = write.commit(deployment).await?;
        self.settle_quietly().await;
        Ok(deployment)
    }
}
