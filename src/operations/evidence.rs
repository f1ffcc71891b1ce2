//! What CI posts: test reports, deployments and merges.

use super::context::visible_task;
use super::paging::page_of_all;
use super::prelude::*;
use super::reads::record_of;
use crate::domain::evidence::{Deployment, Evidence, Merge, Report, Shard, Verdict, hash_in, same_commit};
use crate::domain::facts::Subject;
use crate::ledger::Transaction;
use crate::reports::Upload;
use crate::store::replies::Key;
use crate::{new_id, reports};

pub(super) fn rows() -> Vec<Operation> {
    use Callers::{AnyToken, CiAndHumans};
    vec![
        row(
            "report",
            "POST /reports",
            CiAndHumans,
            "Upload a job's test reports for a commit, or say that it is running",
        )
        .writes(Locks::Evidence, add_report)
        .creating()
        .uploading(reports::MAX_REPORT_BYTES, reports::too_large),
        row("reports", "GET /reports", AnyToken, "The reports uploaded for a commit").reads(reports).bare("commit"),
        row("deployed", "POST /deployments", CiAndHumans, "Say that a commit now runs somewhere")
            .writes(Locks::Evidence, add_deployment)
            .creating()
            .example("{commit: 4d7e9b1, ref: 'https://staging.example.com'}"),
        row("merged", "POST /merges", CiAndHumans, "Say what a commit became in a squash or a rebase")
            .writes(Locks::Evidence, add_merge)
            .creating()
            .bare("commit")
            .example("{commit: 4d7e9b1, as: 90c2f5e}"),
        row(
            "evidence",
            "GET /tasks/{task_id}/evidence",
            AnyToken,
            "CI's reports, deployments and merges of every commit that a task has named",
        )
        .reads(of_task),
    ]
}

fn hash(commit: &str) -> String {
    hash_in(commit).expect("the schema's `commit` format checks this")
}

async fn tell_tasks(write: &mut Transaction, commit: &str) -> Result<()> {
    let owed = store::ticks::add_for_commit(write.db(), commit).await?;
    write.owe(owed);
    Ok(())
}

async fn add_report(writing: Writing, query: ReportQuery, _: Nothing) -> Written<Report> {
    let bad_shard = || Refusal::invalid("`shard` must be like `1/3`: counted from 1, of at most 1000.");
    let shard = query.shard.as_deref().map(|shard| Shard::parse(shard).ok_or_else(bad_shard)).transpose()?;
    if query.running && query.key.is_none() {
        return Err(Refusal::invalid("`running` needs a `key`, by which the job's result will name it.").into());
    }
    let body = writing.call.take_upload();
    let read = match query.files.unwrap_or(Files::One) {
        Files::One if !query.running => reports::read_one,
        Files::Tar if !query.running => reports::read_archive,
        _ => |_| Ok(Upload::default()),
    };
    let mut upload = tokio::task::spawn_blocking(move || read(body)).await.expect("the readers do not panic")?;
    if let Some(why) = &query.missing {
        upload.findings.lack("(report)", why);
    }
    let verdict = if query.running { Verdict::Running } else { upload.findings.verdict(query.exit_code) };
    // A failure must not be lost for want of a usable file, and nor must the end of a job that is running.
    if let Some(refusal) = upload.unreadable.filter(|_| verdict != Verdict::Fail && query.key.is_none()) {
        return Err(refusal.into());
    }
    let file_digest = i64::from_be_bytes(*upload.sha256.first_chunk().expect("SHA-256 has 32 bytes"));
    let key = writing.call.key().map(|key| Key { request_digest: key.request_digest ^ file_digest, ..key });
    let failures = writing.without_own_tokens(upload.findings.failures).await?;
    let mut write = writing.begin_with(key, &[Subject::commit(&hash(&query.commit))]).await?;
    let project = write.team.bound_of(&writing.caller().role).cloned();
    let report = Report {
        id: new_id("rep"),
        commit: hash(&query.commit),
        name: query.name,
        shard,
        invocation: query.invocation,
        reference: query.reference,
        exit_code: query.exit_code,
        verdict,
        totals: upload.findings.totals,
        failures,
        sha256: hex::encode(upload.sha256),
        posted_by: writing.caller().role.clone(),
        started_at: query.running.then_some(write.now),
        at: write.now,
        traceparent: writing.call.traceparent.clone(),
    };
    let earlier = match &query.key {
        Some(key) => store::evidence::report_under(write.db(), project.as_ref(), &report.commit, key).await?,
        None => None,
    };
    let report = match earlier {
        Some(open) if open.is_open() => report.continuing(open),
        // It was overtaken by the job's result.
        Some(ended) if query.running => return write.commit(ended).await,
        _ => report,
    };
    store::evidence::add_report(write.db(), project.as_ref(), &report, query.key.as_deref()).await?;
    tell_tasks(&mut write, &report.commit).await?;
    write.commit(report).await
}

async fn reports(reading: Reading, ReportsOf { commit, paging }: ReportsOf, _: Nothing) -> Result<Page<Report>> {
    let commits = [hash(&commit)];
    let team = reading.team().await?;
    let own = team.bound_of(&reading.caller().role).map(|project| [project].into());
    let mut reports = store::evidence::load(&mut *reading.db().await?, own.as_ref(), &commits, &[]).await?.reports;
    reports.retain(|report| same_commit(&report.commit, &commits[0]));
    page_of_all(reports, &paging, |report| (report.at, report.id.clone()))
}

async fn add_deployment(
    writing: Writing,
    _: Nothing,
    NewDeployment { commit, reference }: NewDeployment,
) -> Written<Deployment> {
    let changes = [Subject::commit(&hash(&commit)), Subject::Place(reference.trim().into())];
    let mut write = writing.begin_with(writing.call.key(), &changes).await?;
    let deployment = Deployment {
        id: new_id("dep"),
        commit: hash(&commit),
        reference: reference.trim().into(),
        posted_by: writing.caller().role.clone(),
        at: write.now,
        traceparent: writing.call.traceparent.clone(),
    };
    let project = write.team.bound_of(&deployment.posted_by).cloned();
    store::evidence::add_deployment(write.db(), project.as_ref(), &deployment).await?;
    tell_tasks(&mut write, &deployment.commit).await?;
    write.commit(deployment).await
}

async fn add_merge(writing: Writing, _: Nothing, NewMerge { commit, successor }: NewMerge) -> Written<Merge> {
    let mut write = writing.begin_with(writing.call.key(), &[Subject::commit(&hash(&commit))]).await?;
    let merge = Merge {
        id: new_id("mrg"),
        commit: hash(&commit),
        successor: hash(&successor),
        posted_by: writing.caller().role.clone(),
        at: write.now,
    };
    let project = write.team.bound_of(&merge.posted_by).cloned();
    store::evidence::add_merge(write.db(), project.as_ref(), &merge).await?;
    tell_tasks(&mut write, &merge.commit).await?;
    write.commit(merge).await
}

async fn of_task(reading: Reading, on: OnTask, _: Nothing) -> Result<Evidence> {
    let team = reading.team().await?;
    let mut db = reading.db().await?;
    let task = visible_task(&mut db, reading.caller(), &on.task_id).await?;
    let record = record_of(&mut db, reading.caller(), &task).await?;
    let recorded = record.entries.iter().filter_map(|filed| filed.entry.commit());
    let commits: Vec<_> = recorded.chain(record.submitted_commits.clone()).collect();
    Ok(store::evidence::load(&mut db, Some(&team.projects_of(&task.participants)), &commits, &[]).await?.of(&commits))
}
