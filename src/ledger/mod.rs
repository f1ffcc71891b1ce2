//! The engine that operations run on: authentication, the writer, signals and waits.

mod admission;
pub mod attachments;
mod batch;
mod call;
pub mod commands;
mod facts;
pub mod health;
pub mod metrics;
mod pasted;
mod queue;
pub mod removal;
pub mod sessions;
pub mod sightings;
pub mod signals;
mod team_cache;
pub mod ticks;
mod transaction;
mod wait;
pub mod window;
pub mod writer;

pub use call::{Call, Upload, random_secret};
pub use queue::WRITERS;
pub use transaction::{Locks, NotWritten, Transaction, first_reply};
pub use wait::Wait;

use crate::domain::Time;
use crate::domain::names::TaskId;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::team::{Caller, Seat};
use crate::domain::text::check_format;
use crate::outbound::Outbound;
use crate::store;
use crate::store::documents::UnreadableRow;
use crate::telemetry::Telemetry;
use chrono::{SubsecRound, TimeDelta};
use ipnet::IpNet;
use sha2::{Digest, Sha256};
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgConnectOptions;
use sqlx::{PgPool, Postgres};
use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

pub const DEFAULT_ATTACHMENT_QUOTA_MIB: u32 = 10 * 1024;
const TRY_AGAIN: &str = "The database is not answering, so a write may or may not have been stored. Send it again with the same Idempotency-Key.";

fn unauthenticated() -> Refusal {
    Code::Unauthenticated.because("The token is missing, unknown, revoked or expired. Send `Authorization: Bearer <token>`; an admin makes one with `taskledger token create`.")
}

/// Gives up on `work` well after it should have ended, taking the database for lost.
pub async fn in_time<T>(waiting: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(waiting + Duration::from_secs(25), work)
        .await
        .map_err(|_| Code::Unavailable.because(TRY_AGAIN))?
}

#[derive(Clone)]
pub struct Settings {
    pub admin_token: String,
    /// Where people reach the ledger, such as `https://ledger.example.com`, if not where it listens.
    pub public_url: Option<String>,
    /// Non-public addresses that outgoing calls may reach.
    pub webhook_allow: Vec<IpNet>,
    pub retry_delays: Vec<Duration>,
    /// How long after its end a task is erased, if ever.
    pub retention: Option<TimeDelta>,
    /// The bytes that one project's attachments may take.
    pub attachment_quota: u64,
    pub clock: Clock,
    /// Where tasks' traces go, if anywhere.
    pub telemetry: Option<Arc<Telemetry>>,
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

    pub fn shifted(&self, real: Time) -> Time {
        real + TimeDelta::milliseconds(self.0.load(Ordering::Relaxed))
    }
}

#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

pub struct Shared {
    pub id: uuid::Uuid,
    pub settings: Settings,
    pub metrics: metrics::Metrics,
    pub signals: signals::Signals,
    pub window: window::Window,
    pub health: health::Health,
    pub outbound: Outbound,
    pub team: team_cache::TeamCache,
    pub admission: admission::Admission,
    /// Tasks that a `claim` on this replica is trying for, which other claims pass over.
    pub being_claimed: Mutex<HashSet<TaskId>>,
    /// Canceled when the server starts to drain: waits then return what they have.
    pub draining: CancellationToken,
    /// For requests. The task writers and the background have their own pool, so that slow reads cannot starve them.
    readers: PgPool,
    workers: PgPool,
    own_url: String,
    sightings: sightings::Sightings,
    lanes: queue::Lanes,
    heavy_tick: tokio::sync::Mutex<()>,
    /// Files' pieces take turns, so that uploads and downloads leave the connections to everything else.
    moving_piece: tokio::sync::Mutex<()>,
}

impl std::ops::Deref for Ledger {
    type Target = Shared;
    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Ledger {
    /// Migrates the database. Nothing is written until [`writer::run`] runs.
    pub async fn open(database: &PgConnectOptions, settings: Settings, own_url: String) -> anyhow::Result<Ledger> {
        store::migrate(database).await?;
        let workers = store::pool(database, 8);
        let ledger = Ledger(Arc::new(Shared {
            id: store::team::ledger_id(&mut *workers.acquire().await?).await?,
            own_url,
            sightings: sightings::Sightings::default(),
            metrics: metrics::Metrics::default(),
            signals: signals::Signals::default(),
            outbound: Outbound::new(settings.webhook_allow.clone()),
            draining: CancellationToken::new(),
            readers: store::pool(database, 8),
            team: team_cache::TeamCache::new(workers.clone(), &settings.admin_token),
            workers,
            lanes: queue::Lanes::default(),
            window: window::Window::default(),
            health: health::Health::default(),
            admission: admission::Admission::default(),
            being_claimed: Mutex::default(),
            heavy_tick: Default::default(),
            moving_piece: Default::default(),
            settings,
        }));
        ledger.signals.committed.send_replace(signals::LEFT_BY_EARLIER_RUN);
        let head = store::feed::head(&mut *ledger.worker().await?).await?;
        ledger.signals.relayed.send_replace((0, head));
        ledger.window.skip_to(head);
        ledger.team.current().await?;
        if ledger.settings.telemetry.is_some() {
            store::traces::start(&mut *ledger.worker().await?).await?;
        }
        Ok(ledger)
    }

    pub async fn close(&self) {
        tokio::join!(self.readers.close(), self.workers.close());
    }

    pub fn now(&self) -> Time {
        self.settings.clock.now()
    }

    pub fn board_url(&self) -> String {
        format!("{}/board", self.settings.public_url.as_ref().unwrap_or(&self.own_url))
    }

    pub async fn check_ready(&self) -> Result<()> {
        store::team::revision(&mut *self.reader().await?).await?;
        Ok(())
    }

    /// Long polls and streams.
    pub fn waiting_clients(&self) -> usize {
        self.signals.listener_count() + self.window.follower_count()
    }

    pub fn render_metrics(&self) -> String {
        self.metrics.render(self.waiting_clients(), self.health.unfinished(self.now()))
    }

    pub async fn authenticate(&self, bearer: Option<&str>, instance: Option<&str>) -> Result<Call> {
        let bearer = bearer.ok_or_else(unauthenticated)?;
        let instance = instance.filter(|instance| !instance.is_empty());
        let caller = self.caller_with(&Sha256::digest(bearer), instance).await?;
        if let Some(Err(rule)) = instance.map(|instance| check_format("line", instance)) {
            return Err(Refusal::invalid(format!("Taskledger-Instance must be {rule}.")));
        }
        if let Some(instance) = instance
            && self.holds_own_token(instance).await?
        {
            return Err(Refusal::invalid("Taskledger-Instance holds a token, and others can read it. Use a name."));
        }
        Ok(Call::new(caller, bearer))
    }

    async fn caller_with(&self, token_hash: &[u8], instance: Option<&str>) -> Result<Caller> {
        let mut team = self.team.current().await?;
        if !team.token_ids.contains_key(token_hash) {
            // Another replica may have just made it.
            team = self.team.since(Instant::now()).await?;
        }
        let token_id = team.token_ids.get(token_hash).ok_or_else(unauthenticated)?;
        let now = self.now();
        let caller = team.caller(token_id, instance.map(Into::into), now).ok_or_else(unauthenticated)?;
        self.sightings.note(token_id, now);
        Ok(caller)
    }

    /// The caller as the team stands now, for a request that has been open a while.
    pub async fn reauthenticate(&self, seat: &Seat) -> Result<Caller> {
        self.team.current().await?.caller_in(seat, self.now()).ok_or_else(unauthenticated)
    }

    /// Boxed, or a waiting request would keep room for the making of a connection.
    pub async fn reader(&self) -> Result<PoolConnection<Postgres>> {
        Ok(Box::pin(self.readers.acquire()).await?)
    }

    pub async fn worker(&self) -> sqlx::Result<PoolConnection<Postgres>> {
        self.workers.acquire().await
    }

    async fn begin_work(&self) -> sqlx::Result<sqlx::PgTransaction<'static>> {
        self.workers.begin_with(store::begin_statement(store::Exclusion::Nobody)).await
    }
}

/// The database's own words go to the log, never to the caller.
impl From<sqlx::Error> for Refusal {
    fn from(error: sqlx::Error) -> Refusal {
        if let Some(too_heavy) = store::too_heavy(&error) {
            let mut refusal = Refusal::from(crate::heavy::Crowded);
            refusal.heavy_kib = Some(too_heavy.kib);
            return refusal;
        }
        if store::is_read_only(&error) {
            store::renew_connections();
        }
        let class = error.as_database_error().and_then(|error| Some(error.code()?.get(..2)?.to_owned()));
        match (class.as_deref(), &error) {
            (Some("22"), _) => {
                Refusal::invalid("A value, such as a cursor, is out of range. Send cursors back unchanged.")
            }
            (_, sqlx::Error::Decode(cause)) if cause.is::<UnreadableRow>() => Code::Internal.because(
                "A stored row that this needs is damaged, and nothing was changed. The ledger's log names it, and so does `taskledger verify`.",
            ),
            (Some("42"), _) | (_, sqlx::Error::Decode(_) | sqlx::Error::ColumnDecode { .. }) => {
                tracing::error!(error = store::explain(&error), "a query is faulty");
                Code::Internal.because("The ledger met a fault of its own, and changed nothing. Its log has the cause.")
            }
            _ => {
                tracing::warn!(error = store::explain(&error), "the database is unavailable");
                Code::Unavailable.because(TRY_AGAIN)
            }
        }
    }
}
