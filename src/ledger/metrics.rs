//! This replica's Prometheus metrics. No label holds a task id, a role or a secret.

use crate::domain::refusal::Code;
use crate::store::documents::UNREADABLE_ROWS;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use std::sync::atomic::AtomicU64;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    requests: Family<Labels<2>, Counter>,
    request_seconds: Family<Labels<1>, Histogram>,
    pub conflicts: Counter,
    pub batch_size: Histogram,
    pub outbox_lag_seconds: Gauge<f64, AtomicU64>,
    pub deliveries: Family<Labels<1>, Counter>,
    pub escalations: Counter,
    waiting_clients: Gauge,
    job_unfinished_seconds: Family<Labels<1>, Gauge<f64, AtomicU64>>,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        // Each status is there from the start, so that a rate of zero is not a missing series.
        let deliveries = Family::<Labels<1>, Counter>::default();
        for status in ["pending", "delivered", "dead"] {
            deliveries.get_or_create(&[("status", status)]).inc_by(0);
        }
        let mut registry = Registry::with_prefix("taskledger");
        let r = &mut registry;
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0005, 4.0, 9));
        add(
            r,
            "unreadable_rows",
            "Times that a stored row could not be read; the log names it",
            UNREADABLE_ROWS.clone(),
        );
        Metrics {
            requests: add(r, "requests", "Operations, by outcome: ok or a refusal's code", Family::default()),
            request_seconds: add(
                r,
                "request_seconds",
                "Time an operation took, waits included",
                Family::new_with_constructor(seconds),
            ),
            conflicts: add(r, "conflicts", "Commands refused for a stale expected_version", Counter::default()),
            batch_size: add(
                r,
                "batch_size",
                "Commands committed together",
                Histogram::new(exponential_buckets(1.0, 2.0, 8)),
            ),
            outbox_lag_seconds: add(
                r,
                "outbox_lag_seconds",
                "Age of the oldest event that is not yet in the feed",
                Gauge::default(),
            ),
            deliveries: add(
                r,
                "deliveries",
                "Webhook attempts, by the status that they left the delivery in",
                deliveries,
            ),
            escalations: add(r, "escalations", "Tasks escalated to a human", Counter::default()),
            waiting_clients: add(r, "waiting_clients", "Long polls and streams that are open", Gauge::default()),
            job_unfinished_seconds: add(
                r,
                "job_unfinished_seconds",
                "How long a background job has been trying to finish a round",
                Family::default(),
            ),
            registry,
        }
    }
}

impl Metrics {
    pub fn count_request(&self, operation: &'static str, refused: Option<Code>, seconds: f64) {
        self.requests.get_or_create(&[("operation", operation), ("outcome", refused.map_or("ok", Into::into))]).inc();
        self.request_seconds.get_or_create(&[("operation", operation)]).observe(seconds);
    }
    pub(super) fn render(&self, waiting_clients: usize, unfinished: Vec<(&'static str, chrono::TimeDelta)>) -> String {
        for (job, time) in unfinished {
            self.job_unfinished_seconds.get_or_create(&[("job", job)]).set(time.as_seconds_f64());
        }
        self.waiting_clients.set(waiting_clients as i64);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("writing to a String cannot fail");
        text
    }
}
