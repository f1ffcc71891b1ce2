//! This replica's copy of the team, which every request is authenticated against.

use crate::domain::Time;
use crate::domain::refusal::Result;
use crate::domain::team::{ADMIN, Team, Token};
use crate::store;
use sha2::{Digest, Sha256};
use sqlx::{PgConnection, PgPool};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// Under the second within which a revocation must reach every replica.
const MAX_AGE: Duration = Duration::from_millis(500);

pub struct TeamCache {
    team: watch::Sender<Arc<Team>>,
    times: Mutex<Times>,
    refreshing: tokio::sync::Mutex<()>,
    pool: PgPool,
    admin_token_sha256: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Times {
    /// The team was current at some moment after this.
    checked: Option<Instant>,
    /// Its revision had been committed before this.
    loaded: Option<Instant>,
}

impl TeamCache {
    pub(super) fn new(pool: PgPool, admin_token: &str) -> Self {
        TeamCache {
            team: Default::default(),
            times: Mutex::default(),
            refreshing: Default::default(),
            pool,
            admin_token_sha256: Sha256::digest(admin_token).to_vec(),
        }
    }

    /// Those that can take something from a caller. A new token cannot.
    pub(super) fn changes(&self) -> watch::Receiver<Arc<Team>> {
        self.team.subscribe()
    }

    pub async fn current(&self) -> Result<Arc<Team>> {
        self.since(Instant::now().checked_sub(MAX_AGE).unwrap_or_else(Instant::now)).await
    }

    /// The team as it was at some time at or after `moment`.
    pub async fn since(&self, moment: Instant) -> Result<Arc<Team>> {
        let cached = || (self.times.lock().unwrap().checked >= Some(moment)).then(|| self.team.borrow().clone());
        if let Some(team) = cached() {
            return Ok(team);
        }
        // Boxed, or every request's future would be as large as a database call's.
        let refresh = Box::pin(async {
            let _one_at_a_time = self.refreshing.lock().await;
            if let Some(team) = cached() {
                return Ok(team);
            }
            let asked = Instant::now();
            let mut db = self.pool.acquire().await?;
            let revision = store::team::revision(&mut db).await?;
            self.at(&mut db, revision, asked).await
        });
        Ok(tokio::time::timeout(Duration::from_secs(5), refresh).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))?)
    }

    /// The team, given that the database had `revision` at some moment after `asked`.
    pub async fn at(&self, db: &mut PgConnection, revision: i64, asked: Instant) -> sqlx::Result<Arc<Team>> {
        let (known, loaded) = {
            let times = self.times.lock().unwrap();
            (self.team.borrow().clone(), times.loaded)
        };
        // As when a failover has lost the last commits.
        let has_gone_back = loaded.is_none_or(|loaded| asked > loaded && revision < known.revision);
        let mut team = Arc::clone(&known);
        if has_gone_back {
            team = Arc::new(self.with_admin_token(store::team::load(db, None).await?));
        } else if revision > known.revision {
            team = Arc::new(store::team::load(db, Some(&*known)).await?);
        }
        let mut times = self.times.lock().unwrap();
        times.checked = times.checked.max(Some(asked));
        self.team.send_if_modified(|held| {
            // Two loads can finish out of order.
            let is_newer = has_gone_back || team.revision > held.revision.max(known.revision);
            if is_newer {
                times.loaded = Some(Instant::now());
            }
            is_newer && team.takes_from(std::mem::replace(held, team.clone()).as_ref())
        });
        Ok(team)
    }

    fn with_admin_token(&self, mut team: Team) -> Team {
        let token = Token {
            id: ADMIN.into(),
            role: ADMIN.into(),
            label: None,
            user: None,
            created_at: Time::UNIX_EPOCH,
            expires_at: None,
        };
        team.token_ids.insert(self.admin_token_sha256.clone(), token.id.clone());
        team.tokens.insert(token.id.clone(), token);
        team
    }
}
