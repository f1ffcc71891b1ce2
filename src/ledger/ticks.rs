//! Ticking the tasks whose timers are due, or that something outside them has nudged.

use super::Ledger;
use crate::domain::command::Command;
use crate::domain::decide::{Halt, Request};
use crate::domain::refusal::Result;
use crate::store;
use futures_util::future::join_all;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

const TICKS_AT_ONCE: i64 = 128;

impl Ledger {
    /// Fires the timers that are due, and applies what other tasks' changes and CI's news have left owing.
    pub async fn catch_up(&self) -> Result<()> {
        loop {
            let mut db = self.worker().await?;
            let now = self.settings.clock.shifted(store::snapshot::of_keys(&mut db, &[]).await?.moment.now());
            let due = store::tasks::with_timer_due(&mut db, now, TICKS_AT_ONCE).await?;
            drop(db);
            self.tick(&due).await?;
            // By turns, so that a backlog of one kind does not make the other late.
            if !self.settle_some().await? && due.len() < TICKS_AT_ONCE as usize {
                return Ok(());
            }
        }
    }

    /// Lets a caller see its write's consequences at once. They are durable, so the timers would apply them anyway.
    pub(super) async fn settle_quietly(&self) {
        let ledger = self.clone();
        // In a task of its own, so that a caller who hangs up does not cut a round short.
        let settling =
            async move { while let Ok(Ok(true)) = timeout(Duration::from_secs(20), ledger.settle_some()).await {} };
        let _ = timeout(Duration::from_secs(2), tokio::spawn(settling)).await;
    }

    /// Ticks some of the tasks that have been nudged. False if there were none.
    async fn settle_some(&self) -> Result<bool> {
        let _one_at_a_time = self.settling.lock().await;
        let (ids, mut tasks): (Vec<_>, Vec<_>) =
            store::links::nudges(&mut *self.worker().await?, TICKS_AT_ONCE).await?.into_iter().unzip();
        if ids.is_empty() {
            return Ok(false);
        }
        tasks.sort();
        tasks.dedup();
        self.tick(&tasks).await?;
        store::links::drop_nudges(&mut *self.worker().await?, &ids).await?;
        Ok(true)
    }

    async fn tick(&self, task_ids: &[String]) -> Result<()> {
        let ticks = task_ids.iter().map(|id| self.submit(Arc::new(Request::new(id, Command::Tick)), None, None));
        join_all(ticks).await.into_iter().try_for_each(|outcome| match outcome.reply {
            Err(Halt::Refused(refusal)) => Err(refusal),
            _ => Ok(()),
        })
    }
}
