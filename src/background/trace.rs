//! Follows the feed and CI's news, and exports the spans of tasks' traces that they complete, at least once.

use crate::domain::event::Event;
use crate::domain::task::Task;
use crate::domain::trace::{Span, spans, trace_id};
use crate::ledger::Ledger;
use crate::store::{self, Exclusion};

const AT_ONCE: i64 = 1000;
pub async fn round(ledger: &Ledger) -> anyhow::Result<bool> {
    let Some(telemetry) = &ledger.settings.telemetry else { return Ok(false) };
    let team = ledger.team.current().await?;
    let mut connection = ledger.worker().await?;
    let mut db = store::begin(&mut connection, Exclusion::OtherTracers).await?;
    let untraced = store::traces::untraced(&mut db, AT_ONCE).await?;
    let Some(reached) = untraced.reached else { return Ok(db.commit().await.map(|()| false)?) };
    let mut due = Vec::new();
    for (task_id, new_events) in &untraced.tasks {
        // A damaged row has been logged, and costs only this task its spans.
        let events = match store::events::history(&mut db, task_id).await {
            Err(sqlx::Error::Decode(_)) => continue,
            events => events?,
        };
        let commits: Vec<_> = events.iter().flat_map(Event::commits).collect();
        let projects = team.projects_of(&Task::replay(&events).participants);
        let evidence = match store::evidence::load(&mut db, Some(&projects), &commits, &[]).await {
            Err(sqlx::Error::Decode(_)) => continue,
            evidence => evidence?,
        };
        let is_new = |span: &Span| {
            new_events.as_ref().is_some_and(|seqs| seqs.contains(&span.seq))
                || span.evidence_id.as_ref().is_some_and(|id| untraced.evidence_ids.contains(id))
        };
        let Some(trace) = events.first().map(|first| trace_id(task_id, first.at)) else { continue };
        due.extend(spans(&events, &evidence).into_iter().filter(is_new).map(|span| (trace, span)));
    }
    let telemetry = telemetry.clone();
    tokio::task::spawn_blocking(move || telemetry.export(due)).await??;
    store::traces::advance(&mut db, reached).await?;
    db.commit().await?;
    Ok(true)
}
