//! Sends deliveries as CloudEvents in Standard Webhooks, at least once.

use super::{ROUND_LIMIT, round};
use crate::domain::event::EVENT_TYPE_PREFIX;
use crate::ledger::Ledger;
use crate::operations::feed::notice;
use crate::outbound::{TIME_LIMIT, read_reply};
use crate::store::deliveries::{Attempted, Claimed};
use crate::store::{self, Exclusion};
use reqwest::StatusCode;
use serde_json::json;
use std::collections::HashMap;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// Calls in flight to one subscriber. Each has its own window, so a slow one delays no other.
const WINDOW: i32 = 64;
/// If this replica dies mid-call, another sends the delivery again after this long.
const LEASE: Duration = TIME_LIMIT.saturating_add(Duration::from_secs(5));
const POLL: Duration = Duration::from_millis(200);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
struct Dispatcher {
    calls: JoinSet<Finished>,
    in_flight: HashMap<String, i32>,
    unrecorded: Vec<Attempted>,
    gone: Vec<String>,
}

struct Finished {
    subscription_id: String,
    attempt: Attempted,
    receiver_is_gone: bool,
}

pub async fn run(ledger: Ledger, stop: CancellationToken) {
    let mut dispatcher = Dispatcher::default();
    let forever = async {
        loop {
            round("deliveries", ROUND_LIMIT, dispatcher.turn(&ledger, true)).await;
            tokio::select! {
                Some(Ok(finished)) = dispatcher.calls.join_next() => dispatcher.collect(finished),
                () = ledger.signals.deliveries_queued.notified() => {}
                () = sleep(POLL) => {}
            }
        }
    };
    stop.run_until_cancelled(forever).await;
    // Calls that are nearly done get to finish, which spares their receivers a repeat.
    let draining = async {
        while let Some(Ok(finished)) = dispatcher.calls.join_next().await {
            dispatcher.collect(finished);
        }
    };
    let _ = timeout(Duration::from_secs(1), draining).await;
    let _ = timeout(Duration::from_secs(1), dispatcher.turn(&ledger, false)).await;
}

impl Dispatcher {
    /// Stores how the finished calls ended and, if it `claims`, starts those that are due.
    async fn turn(&mut self, ledger: &Ledger, claims: bool) -> anyhow::Result<()> {
        let mut connection = ledger.worker().await?;
        let mut db = store::begin(&mut connection, Exclusion::Nobody).await?;
        self.record(&mut db, ledger).await?;
        self.in_flight.retain(|_, count| *count > 0);
        let now = ledger.now();
        let busy: Vec<_> = self.in_flight.clone().into_iter().collect();
        let due =
            if claims { store::deliveries::claim(&mut db, now, now + LEASE, WINDOW, &busy).await? } else { vec![] };
        db.commit().await?;
        for attempt in self.unrecorded.drain(..) {
            ledger.metrics.deliveries.get_or_create(&[("status", attempt.status)]).inc();
        }
        self.gone.clear();
        for claimed in due {
            *self.in_flight.entry(claimed.subscription_id.clone()).or_default() += 1;
            self.calls.spawn(attempt(ledger.clone(), claimed));
        }
        Ok(())
    }

    fn collect(&mut self, Finished { subscription_id, attempt, receiver_is_gone }: Finished) {
        self.in_flight.entry(subscription_id.clone()).and_modify(|count| *count -= 1);
        self.gone.extend(receiver_is_gone.then_some(subscription_id));
        self.unrecorded.push(attempt);
    }

    async fn record(&mut self, db: &mut sqlx::PgConnection, ledger: &Ledger) -> anyhow::Result<()> {
        while let Some(Ok(finished)) = self.calls.try_join_next() {
            self.collect(finished);
        }
        if self.unrecorded.is_empty() {
            return Ok(());
        }
        store::deliveries::record(db, &self.unrecorded).await?;
        for subscription_id in &self.gone {
            store::deliveries::disable(db, subscription_id, ledger.now()).await?;
        }
        Ok(())
    }
}

async fn attempt(
    ledger: Ledger,
    Claimed { id, subscription_id, url, secret, attempts, tries, event }: Claimed,
) -> Finished {
    let data = notice(event);
    let event = json!({
        "specversion": "1.0",
        "id": format!("{}:{}", data.task_id, data.seq),
        "source": "/taskledger",
        "type": format!("{EVENT_TYPE_PREFIX}{}", data.kind),
        "subject": data.task_id,
        "time": data.at,
        "datacontenttype": "application/json",
        "data": data,
    });
    let (status, retry_after, error) =
        match ledger.outbound.post(&url, &secret, &id, "application/cloudevents+json", event.to_string()).await {
            Ok(response) => {
                let status = response.status();
                let retry_after = response.headers().get("retry-after").and_then(|value| delay(value.to_str().ok()?));
                read_reply(response).await;
                (Some(status), retry_after, (!status.is_success()).then(|| format!("the receiver answered {status}")))
            }
            Err(error) => (None, None, Some(error)),
        };
    let receiver_is_gone = status == Some(StatusCode::GONE);
    let (status, wait) = match ledger.settings.retry_delays.get(tries as usize - 1) {
        _ if error.is_none() => ("delivered", Duration::ZERO),
        Some(delay) if !receiver_is_gone => {
            ("pending", delay.mul_f64(rand::random_range(1.0..1.2)).max(retry_after.unwrap_or_default()))
        }
        _ => ("dead", Duration::ZERO),
    };
    Finished {
        subscription_id,
        attempt: Attempted { id, attempts, status, next_at: ledger.now() + wait, error },
        receiver_is_gone,
    }
}

/// `Retry-After` is seconds or a date.
fn delay(retry_after: &str) -> Option<Duration> {
    let until =
        || (chrono::DateTime::parse_from_rfc2822(retry_after).ok()?.to_utc() - chrono::Utc::now()).to_std().ok();
    Some(retry_after.trim().parse().ok().map(Duration::from_secs).or_else(until)?.min(LONGEST_RETRY_AFTER))
}
