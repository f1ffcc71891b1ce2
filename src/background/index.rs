//! Follows the feed to keep the search index and the statistics' sums current, within two seconds. A task that
//! changes several times in a round is read once.

use crate::domain::names::TaskId;
use crate::domain::record::Record;
use crate::domain::search::Tokenizer;
use crate::domain::stats::Contribution;
use crate::ledger::Ledger;
use crate::store::events::UnparsedHistory;
use crate::store::search::Indexed;
use crate::store::tallies::Changes;
use crate::store::{self, Exclusion};
use futures_util::TryStreamExt;
use sqlx::PgConnection;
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
        let mut db = store::begin(&mut db, Exclusion::OtherIndexers).await?;
        let from = store::search::indexed_to(&mut db).await?;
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
async fn index(db: &mut PgConnection, ids: Vec<TaskId>, changes: &mut Changes) -> anyhow::Result<Vec<TaskId>> {
    let counted = store::tallies::contributions(db, &ids).await?;
    let followed = Arc::new(store::tallies::followed(db, &ids).await?);
    let mut rows = store::events::histories(db, &ids);
    let mut tasks = Vec::new();
    let mut is_done = false;
    while !is_done {
        // Few at a time if they are large.
        let mut histories = Vec::new();
        let mut bytes = 0;
        while bytes <= BYTES_AT_ONCE && !is_done {
            let history = rows.try_next().await?;
            is_done = history.is_none();
            bytes += history.as_ref().map_or(0, UnparsedHistory::bytes);
            histories.extend(history);
        }
        let followed = followed.clone();
        tasks.extend(tokio::task::spawn_blocking(move || read(&histories, &followed)).await?);
    }
    drop(rows);
    for (indexed, _) in &tasks {
        if let Some(outdated) = counted.get(&indexed.task_id) {
            changes.count(indexed.created_at, outdated, -1);
        }
        changes.count(indexed.created_at, &indexed.contribution, 1);
    }
    let (indexed, follows): (Vec<_>, Vec<_>) = tasks.into_iter().unzip();
    store::search::index(db, &indexed).await?;
    Ok(follows.into_iter().flatten().filter(|id| !ids.contains(id)).collect())
}

/// A task whose history is damaged keeps the terms and the counts that it had.
fn read(histories: &[UnparsedHistory], followed: &HashSet<TaskId>) -> Vec<(Indexed, Option<TaskId>)> {
    let mut tokenizer = Tokenizer::default();
    let tasks = histories.iter().filter_map(|history| {
        let events = history.parse().ok()?;
        let (contribution, task) = Contribution::of(&events, followed.contains(&history.task_id));
        let terms = tokenizer.terms_of(&task, &Record::from_events(&events));
        let task_id = history.task_id.clone();
        Some((Indexed { task_id, created_at: task.created_at, terms, contribution }, task.terms.follows))
    });
    tasks.collect()
}
