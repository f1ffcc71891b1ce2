//! The operations, each written once. Doors call these; these call the domain and the store.

mod admission;
mod batch;
mod call;
mod claim;
mod commands;
mod directory;
mod evidence;
mod facts;
mod feed;
pub mod metrics;
pub mod outbound;
mod paging;
mod queue;
mod reads;
mod recent;
mod sessions;
pub mod signals;
mod stats;
mod team;
mod ticks;
mod wait;
mod webhooks;
mod writer;

pub use call::{Call, Upload, random_secret};
pub use feed::notice;
pub use sessions::SESSION_TIME;
pub use webhooks::EVENT_TYPE_PREFIX;

use crate::domain::Time;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::store;
use chrono::{SubsecRound, TimeDelta};
use ipnet::IpNet;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgConnectOptions;
use sqlx::{PgPool, Postgres};
use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const TRY_AGAIN: &str = "The database is not answering, so a write may or may not have been stored. Send it again with the same Idempotency-Key.";

/// Gives up on `work` well after it should have ended, taking the database for lost.
pub async fn in_time<T>(waiting: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(waiting + Duration::from_secs(25), work)
        .await
        .map_err(|_| Code::Unavailable.because(TRY_AGAIN))?
}

#[derive(Clone)]
pub struct Settings {
    pub admin_token: String,
    /// Non-public addresses that outgoing calls may reach.
    pub webhook_allow: Vec<IpNet>,
    pub retry_delays: Vec<Duration>,
    pub clock: Clock,
}

/// The real time plus an offset, which only tests and the demo move.
#[derive(Debug, Clone, Default)]
pub struct Clock(Arc<AtomicI64>);

impl Clock {
    pub fn now(&self) -> Time {
        self.shifted(chrono::Utc::now().trunc_subsecs(6))
    }

    pub fn advance(&self, by: TimeDelta) {
        self.0.fetch_add(by.num_milliseconds(), Ordering::Relaxed);
    }

    fn shifted(&self, real: Time) -> Time {
        real + TimeDelta::milliseconds(self.0.load(Ordering::Relaxed))
    }
}

#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

pub struct Shared {
    pub settings: Settings,
    pub metrics: metrics::Metrics,
    pub signals: signals::Signals,
    pub outbound: outbound::Outbound,
    /// Canceled when the server starts to drain: waits then return what they have.
    pub draining: CancellationToken,
    /// For requests. The task writers and the background have their own pool, so that slow reads cannot starve them.
    readers: PgPool,
    workers: PgPool,
    directory: directory::Directory,
    queue: queue::Queue,
    recent: recent::Recent,
    admission: admission::Admission,
    /// Tasks that a `claim` on this replica is trying for, which other claims pass over.
    being_claimed: Mutex<HashSet<String>>,
    settling: tokio::sync::Mutex<()>,
}

impl std::ops::Deref for Ledger {
    type Target = Shared;
    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Ledger {
    /// Migrates the database. Nothing is written until [`Ledger::write_until`] runs.
    pub async fn open(database: &PgConnectOptions, settings: Settings) -> anyhow::Result<Ledger> {
        store::migrate(database).await?;
        let ledger = Ledger(Arc::new(Shared {
            metrics: metrics::Metrics::default(),
            signals: signals::Signals::default(),
            outbound: outbound::Outbound::new(settings.webhook_allow.clone()),
            draining: CancellationToken::new(),
            readers: store::pool(database, 6),
            workers: store::pool(database, 8),
            directory: directory::Directory::default(),
            queue: queue::Queue::default(),
            recent: recent::Recent::default(),
            admission: admission::Admission::default(),
            being_claimed: Mutex::default(),
            settling: Default::default(),
            settings,
        }));
        // An earlier run may have left events in the outbox, which readers must wait for too.
        ledger.signals.committed.send_replace(1);
        let head = store::feed::head(&mut *ledger.worker().await?).await?;
        ledger.signals.relayed.send_replace((0, head));
        ledger.roster().await?;
        Ok(ledger)
    }

    pub async fn close(&self) {
        tokio::join!(self.readers.close(), self.workers.close());
    }

    pub fn now(&self) -> Time {
        self.settings.clock.now()
    }

    pub async fn check_ready(&self) -> Result<()> {
        store::team::revision(&mut *self.reader().await?).await?;
        Ok(())
    }

    async fn reader(&self) -> Result<PoolConnection<Postgres>> {
        Ok(self.readers.acquire().await?)
    }

    pub async fn worker(&self) -> sqlx::Result<PoolConnection<Postgres>> {
        self.workers.acquire().await
    }
}

/// The database's own words go to the log, never to the caller.
impl From<sqlx::Error> for Refusal {
    fn from(error: sqlx::Error) -> Refusal {
        let class = error.as_database_error().and_then(|error| Some(error.code()?.get(..2)?.to_owned()));
        match (class.as_deref(), &error) {
            (Some("22"), _) => {
                Refusal::invalid("A value, such as a cursor, is out of range. Send cursors back unchanged.")
            }
            (Some("42"), _) | (_, sqlx::Error::Decode(_) | sqlx::Error::ColumnDecode { .. }) => {
                tracing::error!(%error, "a query is faulty");
                Code::Internal.because("The ledger met a fault of its own, and changed nothing. Its log has the cause.")
            }
            _ => {
                tracing::warn!(%error, "the database is unavailable");
                Code::Unavailable.because(TRY_AGAIN)
            }
        }
    }
}
