//! Keeps the search index behind the feed by under two seconds. A task that changes several times in a round is indexed once.

use crate::domain::search::terms_of;
use crate::ledger::Ledger;
use crate::store;
use sqlx::Connection;

const EVENTS_AT_ONCE: i64 = 6000;
const TASKS_AT_ONCE: usize = 100;

pub async fn catch_up(ledger: Ledger) -> anyhow::Result<()> {
    let mut db = ledger.worker().await?;
    loop {
        let mut db = db.begin().await?;
        let Some(from) = store::search::take_turn(&mut db).await? else { return Ok(()) };
        let (ids, Some(reached)) = store::search::stale(&mut db, from, EVENTS_AT_ONCE).await? else { return Ok(()) };
        for ids in ids.chunks(TASKS_AT_ONCE) {
            let (tasks, records) =
                (store::tasks::get_many(&mut db, ids).await?, store::events::records(&mut db, ids).await?);
            let tokenising = tokio::task::spawn_blocking(move || {
                tasks
                    .iter()
                    .map(|task| (task.id.clone(), task.created_at, terms_of(task, &records[&task.id])))
                    .collect::<Vec<_>>()
            });
            store::search::index(&mut db, &tokenising.await?).await?;
        }
        store::search::advance(&mut db, reached).await?;
        db.commit().await?;
        if reached < from + EVENTS_AT_ONCE {
            return Ok(());
        }
    }
}
