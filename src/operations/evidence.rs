//! What CI posts: test reports and deployments.

use super::context::visible_task;
use super::paging::page_of_all;
use super::prelude::*;
use super::reads::record_of;
use crate::domain::evidence::{Deployment, Evidence, Failure, Findings, Report, Shard, hash_in};
use crate::store::replies::Key;
use crate::{new_id, reports};

pub(super) fn rows() -> Vec<Operation> {
    use Callers::{AnyToken, CiAndHumans};
    vec![
        row("report", "POST /reports", CiAndHumans, "Upload a JUnit XML, TRX, TAP or CTRF test report for a commit")
            .writes(Locks::Ledger, add_report)
            .creating()
            .uploading(),
        row("reports", "GET /reports", AnyToken, "The reports uploaded for a commit").reads(reports),
        row("deployed", "POST /deployments", CiAndHumans, "Say that a commit now runs somewhere")
            .writes(Locks::Ledger, add_deployment)
            .creating()
            .example("{commit: 4d7e9b1, ref: 'https://staging.example.com'}"),
        row(
            "evidence",
            "GET /tasks/{task_id}/evidence",
            AnyToken,
            "CI's reports and deployments of every commit that a task has named",
        )
        .reads(of_task),
    ]
}

fn hash(commit: &str) -> String {
    hash_in(commit).expect("the schema's `commit` format checks this")
}

async fn add_report(writing: Writing, query: ReportQuery, _: Nothing) -> Written<Report> {
    let bad_shard = || Refusal::invalid("`shard` must be like `1/3`: counted from 1, of at most 1000.");
    let shard = query.shard.as_deref().map(|shard| Shard::parse(shard).ok_or_else(bad_shard)).transpose()?;
    let upload = writing.call.upload.lock().unwrap().take().unwrap_or_else(|| Box::new(std::io::empty()));
    let (read, sha256) = tokio::task::spawn_blocking(|| reports::read(upload)).await.expect("the readers do not panic");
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
    let key = writing.call.key().map(|key| Key { request_digest: key.request_digest ^ file_digest, ..key });
    let mut write = writing.begin_under(key).await?;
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
        posted_by: writing.caller().role.clone(),
        at: write.now,
        traceparent: writing.call.traceparent.clone(),
    };
    store::evidence::add_report(write.db(), &report).await?;
    store::ticks::add_for_commit(write.db(), &report.commit).await?;
    write.commit(report).await
}

async fn reports(reading: Reading, ReportsOf { commit, paging }: ReportsOf, _: Nothing) -> Result<Page<Report>> {
    let commits = [hash(&commit)];
    let evidence = store::evidence::load(&mut *reading.db().await?, &commits, &[]).await?.of(&commits);
    page_of_all(evidence.reports, &paging, |report| (report.at, report.id.clone()))
}

async fn add_deployment(
    writing: Writing,
    _: Nothing,
    NewDeployment { commit, reference }: NewDeployment,
) -> Written<Deployment> {
    let mut write = writing.begin().await?;
    let deployment = Deployment {
        id: new_id("dep"),
        commit: hash(&commit),
        reference: reference.trim().into(),
        posted_by: writing.caller().role.clone(),
        at: write.now,
        traceparent: writing.call.traceparent.clone(),
    };
    store::evidence::add_deployment(write.db(), &deployment).await?;
    store::ticks::add_for_commit(write.db(), &deployment.commit).await?;
    write.commit(deployment).await
}

async fn of_task(reading: Reading, on: OnTask, _: Nothing) -> Result<Evidence> {
    let mut db = reading.db().await?;
    let task = visible_task(&mut db, reading.caller(), &on.task_id).await?;
    let record = record_of(&mut db, reading.caller(), &task).await?;
    let recorded = record.entries.iter().filter_map(|filed| filed.entry.commit());
    let commits: Vec<_> = recorded.chain(record.submitted_commits.clone()).collect();
    Ok(store::evidence::load(&mut db, &commits, &[]).await?.of(&commits))
}
