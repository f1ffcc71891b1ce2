//! A real server on a database of its own, and typed callers, so that a test reads as a story.

mod agent;
pub mod process;
pub mod proxy;
pub mod receiver;

pub use agent::{Agent, Reply};
pub use serde_json::{Value, json};

use chrono::TimeDelta;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, PgConnection};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use taskledger::embedded::Postgres;
use taskledger::ledger::{Clock, Settings};
use taskledger::server::{self, Server};
use tokio::sync::{Semaphore, SemaphorePermit};

pub const ADMIN_TOKEN: &str = "the-admin-token-of-the-tests";
pub const HANDOFF: &str = include_str!("../../../examples/handoff.yaml");
/// The id in `HANDOFF`.
pub const TASK: &str = "export-stall-23";
pub const COMMIT: &str = "4d7e9b1";

/// Never dropped: its watcher stops and removes it when the tests end.
pub static CLUSTER: LazyLock<Postgres> =
    LazyLock::new(|| std::thread::spawn(Postgres::scratch).join().unwrap().unwrap());

pub struct Database {
    pub options: PgConnectOptions,
    /// Keeps a machine with many cores within the cluster's connections.
    _slot: SemaphorePermit<'static>,
}

impl Database {
    pub async fn create() -> Database {
        static SLOTS: Semaphore = Semaphore::const_new(5);
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let slot = SLOTS.acquire().await.unwrap();
        let name = format!("test_{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let mut db = taskledger::store::connect(&CLUSTER.options).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("create database {name}"))).execute(&mut db).await.unwrap();
        // The cluster's user has the schema's name, which would put it on the search path and hide a statement that forgot it.
        sqlx::raw_sql(AssertSqlSafe(format!("alter database {name} set search_path = public")))
            .execute(&mut db)
            .await
            .unwrap();
        Database { options: CLUSTER.options.clone().database(&name), _slot: slot }
    }

    /// With the ledger's schema on its search path.
    pub async fn connect(&self) -> PgConnection {
        taskledger::store::connect(&self.options.clone().options([("search_path", "public,taskledger")])).await.unwrap()
    }

    pub async fn run(&self, statements: &str) {
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut self.connect().await).await.unwrap();
    }

    /// Each row of a query, as an object.
    pub async fn rows(&self, query: &str) -> Vec<Value> {
        let query = AssertSqlSafe(format!("select to_json(found)::text from ({query}) found"));
        let rows: Vec<String> = sqlx::query_scalar(query).fetch_all(&mut self.connect().await).await.unwrap();
        rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect()
    }

    pub async fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        taskledger::store::audit::run(&mut self.connect().await, |fault| faults.push(fault)).await.unwrap();
        faults
    }

    pub async fn number(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&mut self.connect().await).await.unwrap()
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://taskledger@localhost/{}?host={}",
            self.options.get_database().unwrap(),
            CLUSTER.socket_folder.display()
        )
    }
}

pub struct App {
    pub server: Server,
    pub database: Database,
    pub settings: Settings,
    pub admin: Agent,
    pub frontend: Agent,
    pub backend: Agent,
}

pub fn settings() -> Settings {
    Settings {
        admin_token: ADMIN_TOKEN.into(),
        public_url: None,
        webhook_allow: vec!["127.0.0.0/8".parse().unwrap()],
        retry_delays: vec![Duration::ZERO; 3],
        retention: None,
        attachment_quota: 1 << 30,
        clock: Clock::default(),
        telemetry: None,
    }
}

pub async fn serve(database: &Database, settings: &Settings) -> Server {
    Server::start(server::bind(([127, 0, 0, 1], 0).into()).unwrap(), &database.options, settings.clone()).await.unwrap()
}

impl App {
    /// With the roles `frontend-agent` and `backend-agent`, who may hand off to anyone.
    pub async fn start() -> App {
        Self::start_with(|_| {}).await
    }

    pub async fn start_with(adjust: impl FnOnce(&mut Settings)) -> App {
        let mut settings = settings();
        adjust(&mut settings);
        let database = Database::create().await;
        let server = serve(&database, &settings).await;
        let admin = Agent::new(&server.url(), ADMIN_TOKEN);
        let (frontend, backend) = admin.standard_roles().await;
        App { server, database, settings, admin, frontend, backend }
    }

    /// Another server on the same database.
    pub async fn replica(&self) -> Server {
        serve(&self.database, &self.settings).await
    }

    /// Moves the clock, and returns once every timer that is due has fired.
    pub async fn pass(&self, seconds: i64) {
        self.settings.clock.advance(TimeDelta::seconds(seconds));
        taskledger::ledger::ticks::catch_up(&self.server.ledger).await.unwrap();
    }

    /// Returns once this many long polls are open.
    pub async fn until_waiting(&self, count: usize) {
        eventually(async || self.server.ledger.waiting_clients() >= count).await;
    }

    /// `HANDOFF`, offered to the backend, at version 2.
    pub async fn offered(&self) {
        self.frontend.post_text("/tasks", HANDOFF).await.ok();
    }

    /// `HANDOFF`, in the backend's hands, at version 4.
    pub async fn in_progress(&self) {
        self.offered().await;
        self.backend.take(TASK).await;
    }

    /// `HANDOFF`, with `COMMIT` submitted, at version 5.
    pub async fn submitted(&self) {
        self.in_progress().await;
        self.backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    }

    pub async fn task(&self, id: &str) -> Value {
        self.admin.get(&format!("/tasks/{id}")).await.ok()
    }

    /// One series of `/metrics`, or 0 if it is not there.
    pub async fn metric(&self, series: &str) -> f64 {
        let metrics = self.admin.get("/metrics").await.text;
        let value = metrics.lines().find_map(|line| line.strip_prefix(&format!("taskledger_{series} ")));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    pub async fn event_types(&self, id: &str) -> Vec<String> {
        column(&self.admin.all(&format!("/tasks/{id}/events?limit=500")).await.into(), "type")
    }
}

/// Polls a condition that has no signal of its own, such as another process's state.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let deadline = std::time::Instant::now() + Duration::from_secs(60);
    while !holds().await {
        assert!(std::time::Instant::now() < deadline, "the condition did not come to hold");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// A complete packet, with `extra` laid over it.
pub fn packet(to_role: &str, extra: Value) -> Value {
    merged(json!({"goal": "Fix it", "to_role": to_role, "acceptance": ["It works"], "next_required": "A fix"}), extra)
}

/// What a holder must add to pass work on.
pub fn onward(to_role: &str) -> Value {
    json!({"to_role": to_role, "reason": format!("It is for {to_role}"), "known_facts": [format!("Fact {}", rand::random::<u64>())]})
}

pub fn result(commit: &str) -> Value {
    json!({"artifacts": [{"type": "commit", "ref": format!("git://backend@{commit}")}, {"type": "test_report", "ref": "ci://run-1"}]})
}

/// Passes `HANDOFF`'s three criteria.
pub fn passing(tested: &str) -> Value {
    json!({"passed": true, "tested": tested, "criteria_met": ["C1", "C2", "C3"]})
}

pub fn because(reason: &str) -> Value {
    json!({"reason": reason})
}

pub fn merged(mut base: Value, extra: Value) -> Value {
    base.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    base
}

/// One field of each item of a list or a page, as text.
pub fn column(list: &Value, field: &str) -> Vec<String> {
    let items = list.as_array().or(list["items"].as_array()).unwrap_or_else(|| panic!("not a list: {list}"));
    items.iter().map(|item| taskledger::client::scalar(&item[field])).collect()
}

/// Asserts that `actual` has every field of `expected`, at any depth of maps.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        expected
            .as_object()
            .map_or(actual == expected, |fields| fields.iter().all(|(name, value)| has(&actual[name], value)))
    }
    assert!(has(actual, &expected), "expected {expected}\n  within {actual}");
}
