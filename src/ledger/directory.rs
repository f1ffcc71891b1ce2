//! The cached team, and authentication against it.

use super::{Call, Ledger};
use crate::domain::Time;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::team::{ADMIN, Caller, Seat, Token};
use crate::domain::text::check_format;
use crate::store;
use crate::store::team::Roster;
use sha2::{Digest, Sha256};
use sqlx::PgConnection;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// Under the second within which a revocation must reach every replica.
const MAX_AGE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Directory {
    pub roster: watch::Sender<Arc<Roster>>,
    /// When the roster was last known to be current.
    checked: Mutex<Option<Instant>>,
    refreshing: tokio::sync::Mutex<()>,
}

pub(super) fn unauthenticated() -> Refusal {
    Code::Unauthenticated.because("The token is missing, unknown, revoked or expired. Send `Authorization: Bearer <token>`; an admin makes one with `taskledger token create`.")
}

impl Ledger {
    pub async fn authenticate(&self, bearer: Option<&str>, instance: Option<&str>) -> Result<Call> {
        let bearer = bearer.ok_or_else(unauthenticated)?;
        let instance = instance.filter(|instance| !instance.is_empty());
        let caller = self.caller_with(&Sha256::digest(bearer), instance).await?;
        if let Some(Err(rule)) = instance.map(|instance| check_format("line", instance)) {
            return Err(Refusal::invalid(format!("Taskledger-Instance must be {rule}.")));
        }
        Ok(Call::new(caller, bearer))
    }

    pub(super) async fn caller_with(&self, token_hash: &[u8], instance: Option<&str>) -> Result<Caller> {
        let mut roster = self.roster().await?;
        if !roster.token_ids.contains_key(token_hash) {
            // Another replica may have just made it.
            roster = self.roster_since(Instant::now()).await?;
        }
        let token_id = roster.token_ids.get(token_hash).ok_or_else(unauthenticated)?;
        roster.team.caller(token_id, instance.map(Into::into), self.now()).ok_or_else(unauthenticated)
    }

    /// The caller as the team stands now, for a request that has been open a while.
    pub(super) async fn reauthenticate(&self, seat: &Seat) -> Result<Caller> {
        self.roster().await?.team.caller_in(seat, self.now()).ok_or_else(unauthenticated)
    }

    pub async fn roster(&self) -> Result<Arc<Roster>> {
        self.roster_since(Instant::now().checked_sub(MAX_AGE).unwrap_or_else(Instant::now)).await
    }

    /// A roster that was current at or after `moment`.
    pub(super) async fn roster_since(&self, moment: Instant) -> Result<Arc<Roster>> {
        let directory = &self.directory;
        let cached = || (*directory.checked.lock().unwrap() >= Some(moment)).then(|| directory.roster.borrow().clone());
        if let Some(roster) = cached() {
            return Ok(roster);
        }
        // Boxed, or every request's future would be as large as a database call's.
        let refresh = async {
            let _one_at_a_time = directory.refreshing.lock().await;
            if let Some(roster) = cached() {
                return Ok(roster);
            }
            let asked = Instant::now();
            let mut db = self.worker().await?;
            let revision = store::team::revision(&mut db).await?;
            self.roster_at(&mut db, revision, asked).await
        };
        Ok(tokio::time::timeout(Duration::from_secs(5), Box::pin(refresh))
            .await
            .unwrap_or(Err(sqlx::Error::PoolTimedOut))?)
    }

    /// The roster, given that the database had `revision` at some moment after `asked`.
    pub(super) async fn roster_at(
        &self,
        db: &mut PgConnection,
        revision: i64,
        asked: Instant,
    ) -> sqlx::Result<Arc<Roster>> {
        let directory = &self.directory;
        let mut roster = directory.roster.borrow().clone();
        if roster.revision != revision || roster.token_ids.is_empty() {
            roster = Arc::new(self.with_admin_token(store::team::load(db).await?));
        }
        let mut checked = directory.checked.lock().unwrap();
        // Two loads can finish out of order, and the one that was asked for later is the newer.
        if *checked < Some(asked) {
            *checked = Some(asked);
            directory
                .roster
                .send_if_modified(|cached| !Arc::ptr_eq(&std::mem::replace(cached, roster.clone()), &roster));
        }
        Ok(roster)
    }

    fn with_admin_token(&self, mut roster: Roster) -> Roster {
        let token = Token {
            id: ADMIN.into(),
            role: ADMIN.into(),
            label: None,
            user: None,
            created_at: Time::UNIX_EPOCH,
            expires_at: None,
        };
        roster.token_ids.insert(Sha256::digest(&self.settings.admin_token).to_vec(), token.id.clone());
        roster.team.tokens.insert(token.id.clone(), token);
        roster
    }
}
