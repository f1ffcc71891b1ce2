//! Follows the feed to keep the search index and the statistics' sums current, within two seconds. A task that
//! changes several times in a round is read once.

use crate::domain::event::Event;
use crate::domain::record::Record;
use crate::domain::search::Tokenizer;
use crate::domain::stats::Contribution;
use crate::ledger::Ledger;
use crate::store;
use crate::store::search::Indexed;
use crate::store::tallies::Changes;
use futures_util::TryStreamExt;
use sqlx::{Connection, PgConnection};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(600);
const EVENTS_AT_ONCE: i64 = 12_000;
const TASKS_AT_ONCE: usize = 200;
const BYTES_AT_ONCE: usize = 2 << 20;
/// Far more than other work gets, since a round that ran out of time would be tried again for ever.
pub const ROUND_LIMIT: Duration = Duration::from_secs(300);

/// One round, after a pause that a reader of statistics can cut short.
pub async fn catch_up(ledger: Ledger) -> anyhow::Result<()> {
    let _ = tokio::time::timeout(PAUSE, ledger.signals.index_wanted.notified()).await;
    let mut db = ledger.worker().await?;
    loop {
        let mut db = db.begin().await?;
        let from = store::search::take_turn(&mut db).await?;
        let (mut ids, reached) = store::search::stale(&mut db, from, EVENTS_AT_ONCE).await?;
        let mut changes = Changes::default();
        while !ids.is_empty() {
            let chunk = ids.split_off(ids.len().saturating_sub(TASKS_AT_ONCE));
            // A new follow-up changes the figures of the task that it follows.
            for followed in index(&mut db, chunk, &mut changes).await? {
                crate::domain::push_new(&mut ids, &followed);
            }
        }
        if reached > from {
            store::tallies::apply(&mut db, changes).await?;
            store::search::advance(&mut db, reached).await?;
        }
        db.commit().await?;
        ledger.signals.indexed.send_replace(reached);
        if reached < from + EVENTS_AT_ONCE {
            return Ok(());
        }
    }
}

/// Gives the tasks that these have newly come to follow.
async fn index(db: &mut PgConnection, ids: Vec<String>, changes: &mut Changes) -> anyhow::Result<Vec<String>> {
    let counted = store::tallies::contributions(db, &ids).await?;
    let followed = Arc::new(store::tallies::followed(db, &ids).await?);
    let mut rows = store::events::unparsed(db, &ids);
    let mut tasks = Vec::new();
    let mut docs = Vec::new();
    let mut bytes = 0;
    loop {
        let row = rows.try_next().await?;
        // Whole tasks only, and few at a time if they are large.
        if row.as_ref().is_none_or(|(seq, _)| *seq == 1 && bytes > BYTES_AT_ONCE) {
            let docs = std::mem::take(&mut docs);
            let followed = followed.clone();
            tasks.extend(tokio::task::spawn_blocking(move || read(&docs, &followed)).await??);
            bytes = 0;
        }
        let Some((_, doc)) = row else { break };
        bytes += doc.len();
        docs.push(doc);
    }
    drop(rows);
    for (indexed, _) in &tasks {
        counted.get(&indexed.task_id).into_iter().for_each(|outdated| changes.count(indexed.created_at, outdated, -1));
        changes.count(indexed.created_at, &indexed.contribution, 1);
    }
    let (indexed, follows): (Vec<_>, Vec<_>) = tasks.into_iter().unzip();
    store::search::index(db, &indexed).await?;
    Ok(follows.into_iter().flatten().filter(|id| !ids.contains(id)).collect())
}

fn read(docs: &[String], followed: &HashSet<String>) -> serde_json::Result<Vec<(Indexed, Option<String>)>> {
    let events: Vec<Event> = docs.iter().map(|doc| serde_json::from_str(doc)).collect::<Result<_, _>>()?;
    let mut tokenizer = Tokenizer::default();
    let tasks = events.chunk_by(|a, b| a.task_id == b.task_id).map(|events| {
        let (contribution, task) = Contribution::of(events, followed.contains(&events[0].task_id));
        let terms = tokenizer.terms_of(&task, &Record::from_events(events));
        (Indexed { task_id: task.id, created_at: task.created_at, terms, contribution }, task.terms.follows)
    });
    Ok(tasks.collect())
}
