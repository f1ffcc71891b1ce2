//! A write to something other than a task.

use super::{Ledger, ticks, unauthenticated};
use crate::domain::Time;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::team::{Seat, Team};
use crate::store::replies::{Key, StoredReply};
use crate::store::{self, Exclusion};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::PgConnection;
use std::sync::Arc;
use std::time::Instant;

/// What a write keeps to itself while it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Locks {
    Nothing,
    Webhooks,
    /// The whole ledger, for a change that commands' decisions rest on.
    Ledger,
    /// The same, and every replica then reads the team again.
    Team,
}

/// Why a write stopped short of its commit.
pub enum NotWritten {
    Refused(Refusal),
    /// This very request has succeeded before.
    Repeat(StoredReply),
}

impl<T: Into<Refusal>> From<T> for NotWritten {
    fn from(refusal: T) -> Self {
        NotWritten::Refused(refusal.into())
    }
}

impl NotWritten {
    /// What the caller is told.
    pub fn into_reply<T: DeserializeOwned>(self) -> Result<T> {
        match self {
            NotWritten::Refused(refusal) => Err(refusal),
            NotWritten::Repeat(first) => first.decode().map_err(|_| {
                Code::Internal.because(
                    "This request has already succeeded under this Idempotency-Key, but its stored reply cannot be read. \
                     Do not send it again: read how things stand now.",
                )
            }),
        }
    }
}

/// Passes if `key` has not been used.
fn check_unused(key: Option<Key>, stored: &[StoredReply]) -> Result<(), NotWritten> {
    match key.and_then(|key| stored.iter().find(|stored| stored.key.id == key.id)) {
        None => Ok(()),
        Some(first) if Some(first.key) == key => Err(NotWritten::Repeat(first.clone())),
        Some(_) => Err(Code::IdempotencyMismatch
            .because("This Idempotency-Key was used for another request. Use a new key for each.")
            .into()),
    }
}

/// What a repeat is answered with, if `key` has been used.
pub fn first_reply<T: DeserializeOwned>(key: Option<Key>, stored: &[StoredReply]) -> Option<Result<T>> {
    check_unused(key, stored).err().map(NotWritten::into_reply)
}

pub struct Transaction {
    pub now: Time,
    /// As it stood when the transaction began.
    pub team: Arc<Team>,
    ledger: Ledger,
    locks: Locks,
    key: Option<Key>,
    db: sqlx::PgTransaction<'static>,
}

impl Transaction {
    pub async fn begin(ledger: &Ledger, locks: Locks, seat: &Seat, key: Option<Key>) -> Result<Self, NotWritten> {
        let exclusion = match locks {
            Locks::Nothing => Exclusion::Nobody,
            Locks::Webhooks => Exclusion::OtherWebhookChanges,
            Locks::Ledger | Locks::Team => Exclusion::AllWrites,
        };
        let mut db = ledger.readers.begin_with(store::begin_statement(exclusion)).await?;
        if exclusion == Exclusion::AllWrites {
            ledger.recent.expect_new_epoch();
        }
        let snapshot = store::snapshot::of_keys(&mut db, key.as_slice()).await?;
        let now = ledger.settings.clock.shifted(snapshot.ledger.now());
        let team = ledger.team.at(&mut db, snapshot.ledger.team_revision, snapshot.ledger.asked).await?;
        // The token may have been revoked since, as during a slow upload.
        team.caller_in(seat, now).ok_or_else(unauthenticated)?;
        check_unused(key, &snapshot.replies)?;
        Ok(Transaction { now, team, ledger: ledger.clone(), locks, key, db })
    }

    pub fn db(&mut self) -> &mut PgConnection {
        &mut self.db
    }

    /// The change bites on this replica before the caller hears of it.
    pub async fn commit<T: Serialize>(mut self, reply: T) -> Result<T, NotWritten> {
        if let Some(key) = self.key {
            store::replies::keep(&mut self.db, &StoredReply::new(key, &reply), self.now).await?;
        }
        if self.locks == Locks::Team {
            store::team::bump_revision(&mut self.db).await?;
        }
        self.db.commit().await?;
        match self.locks {
            Locks::Nothing => {}
            Locks::Webhooks => {
                self.ledger.signals.deliveries_wanted.notify_one();
                ticks::settle(&self.ledger).await;
            }
            Locks::Ledger => ticks::settle(&self.ledger).await,
            Locks::Team => {
                self.ledger.team.since(Instant::now()).await?;
                ticks::settle(&self.ledger).await;
            }
        }
        Ok(reply)
    }
}
