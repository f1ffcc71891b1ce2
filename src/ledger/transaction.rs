//! A write to something other than a task.

use super::{Ledger, ticks, unauthenticated};
use crate::domain::Time;
use crate::domain::facts::Subject;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::team::{Seat, Team};
use crate::store::replies::{Key, StoredReply};
use crate::store::ticks::PendingTick;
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
    /// The commits and places that it has CI's word on.
    Evidence,
    /// Other changes to the team, for one that takes nothing away, and so voids no decision.
    TeamAdditions,
    /// The whole ledger, for a change that any decision may rest on.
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
    owed: Vec<PendingTick>,
    db: sqlx::PgTransaction<'static>,
}

impl Transaction {
    pub async fn begin(
        ledger: &Ledger,
        locks: Locks,
        changes: &[Subject],
        seat: &Seat,
        key: Option<Key>,
    ) -> Result<Self, NotWritten> {
        let exclusion = match locks {
            Locks::Nothing => Exclusion::Nobody,
            Locks::Webhooks => Exclusion::OtherWebhookChanges,
            Locks::Evidence => Exclusion::RuleChanges,
            Locks::TeamAdditions => Exclusion::TeamChanges,
            Locks::Team => Exclusion::AllWrites,
        };
        let mut db = ledger.readers.begin_with(store::begin_statement(exclusion)).await?;
        if !changes.is_empty() {
            store::guards::change(&mut db, changes).await?;
        }
        let snapshot = store::snapshot::of_keys(&mut db, key.as_slice()).await?;
        let now = ledger.settings.clock.shifted(snapshot.ledger.now());
        let team = ledger.team.at(&mut db, snapshot.ledger.team_revision, snapshot.ledger.asked).await?;
        // The token may have been revoked since, as during a slow upload.
        team.caller_in(seat, now).ok_or_else(unauthenticated)?;
        check_unused(key, &snapshot.replies)?;
        Ok(Transaction { now, team, ledger: ledger.clone(), locks, key, owed: vec![], db })
    }

    pub fn db(&mut self) -> &mut PgConnection {
        &mut self.db
    }

    /// These are run before the caller is answered.
    pub fn owe(&mut self, ticks: Vec<PendingTick>) {
        self.owed.extend(ticks);
    }

    /// The change bites on this replica before the caller hears of it.
    pub async fn commit<T: Serialize>(mut self, reply: T) -> Result<T, NotWritten> {
        if let Some(key) = self.key {
            store::replies::keep(&mut self.db, &StoredReply::new(key, &reply), self.now).await?;
        }
        self.db.commit().await?;
        match self.locks {
            Locks::Nothing | Locks::Evidence => {}
            Locks::Webhooks => self.ledger.signals.deliveries_wanted.notify_one(),
            Locks::TeamAdditions | Locks::Team => drop(self.ledger.team.since(Instant::now()).await?),
        }
        ticks::settle(&self.ledger, self.owed).await;
        Ok(reply)
    }
}
