//! Asks the database what there is to do, which is how other replicas' writes and the passing of time are noticed.
//! Polling needs no LISTEN, so it works through PgBouncer.

use crate::ledger::Ledger;
use crate::store;
use crate::store::pulse::Pulse;
use std::time::{Duration, Instant};

const WHILE_CLIENTS_WAIT: Duration = Duration::from_millis(100);
const OTHERWISE: Duration = Duration::from_millis(250);

pub async fn take(ledger: &Ledger) -> anyhow::Result<bool> {
    let asked = Instant::now();
    let mut db = ledger.worker().await?;
    let pulse = store::pulse::take(&mut db).await?;
    if pulse.is_read_only {
        store::renew_connections();
        anyhow::bail!("the database is read-only");
    }
    // So that a revocation reaches the open streams of a replica that gets no requests.
    ledger.team.at(&mut db, pulse.team_revision, asked).await?;
    let lag = pulse.unpublished_since.map(|at| (ledger.settings.clock.shifted(pulse.time) - at).as_seconds_f64());
    ledger.metrics.outbox_lag_seconds.set(lag.unwrap_or_default().max(0.0));
    let is_behind = pulse.queued_to.is_some_and(|position| position < pulse.head);
    if is_behind || pulse.next_delivery.is_some_and(|due| due <= ledger.now()) {
        ledger.signals.deliveries_wanted.notify_one();
    }
    if pulse.owes_recounts {
        ledger.signals.index_wanted.notify_one();
    }
    ledger.signals.pulse.send_replace(pulse);
    Ok(false)
}

pub async fn pause(ledger: &Ledger) {
    let is_awaited = ledger.signals.has_listeners() || ledger.window.is_in_use();
    tokio::time::sleep(if is_awaited { WHILE_CLIENTS_WAIT } else { OTHERWISE }).await
}

pub fn has_ticks(ledger: &Ledger, pulse: &Pulse) -> bool {
    pulse.owes_ticks || pulse.next_timer.is_some_and(|due| due <= ledger.settings.clock.shifted(pulse.time))
}
