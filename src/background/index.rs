//! Follows the feed to keep the search index and the statistics' sums current. A task that changes
//! several times in a round is read once.

use crate::domain::event::{Change, Event};
use crate::domain::names::TaskId;
use crate::domain::push_new;
use crate::domain::record::Record;
use crate::domain::search::{self, MAX_INDEXED_BYTES, Tokenizer};
use crate::domain::stats::Counter;
use crate::domain::team::Team;
use crate::domain::visibility::Sight;
use crate::ledger::Ledger;
use crate::store::search::{Counted, Terms};
use crate::store::tallies::Changes;
use crate::store::{self, Exclusion};
use futures_util::TryStreamExt;
use sqlx::PgConnection;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

const GATHER: Duration = Duration::from_millis(600);
/// While events come faster than this in each [`GATHER`], writes have the machine, and the index waits for a full round.
const BUSY: i64 = 1500;
const EVENTS_AT_ONCE: i64 = 32_000;
const RECOUNTS_AT_ONCE: i64 = 5000;
const TASKS_AT_ONCE: usize = 200;
const TERMS_AT_ONCE: usize = 500_000;

/// A search or a reader of statistics cuts it short.
pub async fn pause(ledger: &Ledger) {
    let signals = &ledger.signals;
    let indexed = *signals.indexed.borrow();
    let mut relayed = signals.relayed.subscribe();
    let gathering = async {
        let _ = relayed.wait_for(|(_, head)| head.position != indexed).await;
        loop {
            let before = relayed.borrow().1.position;
            sleep(GATHER).await;
            let after = relayed.borrow().1.position;
            if after - before < BUSY || after + (after - before) > indexed + EVENTS_AT_ONCE {
                break;
            }
        }
    };
    tokio::select! {
        () = gathering => {}
        () = signals.index_wanted.notified() => {}
    }
}

pub async fn round(ledger: &Ledger) -> anyhow::Result<bool> {
    let mut db = ledger.worker().await?;
    let mut db = store::begin(&mut db, Exclusion::OtherIndexers).await?;
    let from = store::search::indexed_to(&mut db).await?;
    let (mut stale, reached) = store::search::stale(&mut db, from, EVENTS_AT_ONCE).await?;
    stale.extend(store::search::take_recounts(&mut db, RECOUNTS_AT_ONCE).await?);
    stale.sort_unstable();
    stale.dedup();
    let has_work = !stale.is_empty();
    // After the tasks are known, so that it has the move that they are recounted for.
    let ledger_state = store::snapshot::of_keys(&mut db, &[]).await?.ledger;
    let team = ledger.team.at(&mut db, ledger_state.team_revision, ledger_state.asked).await?;
    let mut round = Round { team, ..Round::default() };
    round.index(&mut db, stale.clone()).await?;
    // A follow-up changes the figures of the task that it follows, and of none further back.
    let followed = round.followed.drain().filter(|id| stale.binary_search(id).is_err()).collect();
    round.index(&mut db, followed).await?;
    if has_work {
        store::tallies::apply(&mut db, round.changes).await?;
        store::search::advance(&mut db, reached).await?;
    }
    db.commit().await?;
    ledger.signals.indexed.send_replace(reached);
    Ok(reached == from + EVENTS_AT_ONCE)
}

#[derive(Default)]
struct Round {
    stale: Vec<TaskId>,
    /// By the tasks that have been read, now or before an amendment.
    followed: HashSet<TaskId>,
    team: Arc<Team>,
    tokenizer: Tokenizer,
    changes: Changes,
    /// Not yet stored.
    counted: Vec<(TaskId, Counted)>,
    terms: Vec<Terms>,
}

/// What one task's events come to.
#[derive(Default)]
struct Reading {
    counter: Counter,
    record: Record,
    text_bytes: usize,
    /// It then keeps the terms and the counts that it had.
    is_damaged: bool,
}

impl Reading {
    fn take(&mut self, event: Option<Event>) {
        self.is_damaged |= event.is_none();
        let Some(mut event) = event.filter(|_| !self.is_damaged) else { return };
        self.counter.take(&event);
        event.entries.retain(|entry| {
            self.text_bytes += entry.texts().into_iter().flatten().map(str::len).sum::<usize>();
            self.text_bytes <= MAX_INDEXED_BYTES
        });
        self.record.apply(&event);
    }
}

impl Round {
    async fn index(&mut self, db: &mut PgConnection, ids: Vec<TaskId>) -> anyhow::Result<()> {
        self.stale = ids;
        while !self.stale.is_empty() {
            self.index_some(db).await?;
        }
        Ok(())
    }

    async fn index_some(&mut self, db: &mut PgConnection) -> anyhow::Result<()> {
        let ids = self.stale.split_off(self.stale.len().saturating_sub(TASKS_AT_ONCE));
        let stored = store::search::counted(db, &ids).await?;
        let followed = store::tallies::followed(db, &ids).await?;
        let mut events = store::events::histories(db, &ids);
        let mut next = events.try_next().await?;
        while let Some((id, _)) = next.as_ref() {
            let id = id.clone();
            let mut reading = Reading::default();
            while let Some((_, event)) = next.take_if(|(own, _)| *own == id) {
                if let Some(Change::Created(charter) | Change::Amended { charter, .. }) =
                    event.as_ref().map(|event| &event.change)
                {
                    self.followed.extend(charter.terms.follows.clone());
                }
                reading.take(event);
                next = events.try_next().await?;
            }
            if self.terms.iter().map(|task| task.terms.len()).sum::<usize>() > TERMS_AT_ONCE {
                push_new(&mut self.stale, &id);
            } else if !reading.is_damaged {
                self.note(id, reading, &stored, &followed);
            }
        }
        drop(events);
        store::search::put_counted(db, &std::mem::take(&mut self.counted)).await?;
        Ok(store::search::put_terms(db, &std::mem::take(&mut self.terms)).await?)
    }

    fn note(
        &mut self,
        task_id: TaskId,
        reading: Reading,
        stored: &HashMap<TaskId, Counted>,
        followed: &HashSet<TaskId>,
    ) {
        let (contribution, task) = reading.counter.finish(followed.contains(&task_id));
        let texts = || search::texts_of(&task, &reading.record);
        let counted = Counted::new(contribution, search::digest(texts()), &Sight::onto(&task.participants, &self.team));
        let stored = stored.get(&task_id);
        if stored.is_none_or(|stored| stored.text_digest != counted.text_digest) {
            let terms = self.tokenizer.terms(texts());
            self.terms.push(Terms { task_id: task_id.clone(), created_at: task.created_at, terms });
        }
        if stored != Some(&counted) {
            stored.iter().for_each(|outdated| self.changes.count(task.created_at, outdated, -1));
            self.changes.count(task.created_at, &counted, 1);
            self.counted.push((task_id, counted));
        }
    }
}
