//! `taskledger serve` with its default settings, on an empty PostgreSQL that it reaches over TCP.

use crate::client::Connection;
use serde_json::json;
use sqlx::PgConnection;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use taskledger::embedded::Postgres;

pub const BINARY: &str = env!("CARGO_BIN_EXE_taskledger");
pub const ADMIN: &str = "the-benchmark-admin-token";

pub struct Rig {
    pub address: SocketAddr,
    pub team: Team,
    server: Child,
    postgres: Postgres,
    /// An address of its own on loopback, so that the usual port is free.
    postgres_host: Ipv4Addr,
    pub folder: tempfile::TempDir,
}

/// Tokens, leaked so that every client can hold them without counting.
#[derive(Clone, Copy, Default)]
pub struct Team {
    pub frontend: &'static str,
    pub backend: &'static str,
    pub ci: &'static str,
}

fn serve(folder: &tempfile::TempDir, postgres_host: Ipv4Addr) -> (Child, SocketAddr) {
    let mut command = Command::new(BINARY);
    command.args(["serve", "--listen", "127.0.0.1:0", "--admin-token", ADMIN, "--webhook-allow", "127.0.0.1"]);
    command.env("TASKLEDGER_DATABASE_URL", format!("postgres://taskledger@{postgres_host}/postgres?sslmode=disable"));
    let log = std::fs::File::create(folder.path().join("server.log")).unwrap();
    let mut server = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    let banner = BufReader::new(server.stdout.take().unwrap()).lines().next().expect("the server starts").unwrap();
    (server, banner.rsplit('/').next().unwrap().parse().unwrap())
}

impl Rig {
    pub async fn start() -> Rig {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let postgres_host = Ipv4Addr::new(127, rand::random_range(1..255), rand::random(), 1);
        let postgres = Postgres::start_with(folder.path(), vec![format!("listen_addresses={postgres_host}")]).unwrap();
        let (server, address) = serve(&folder, postgres_host);
        let mut rig = Rig { address, team: Team::default(), server, postgres, postgres_host, folder };
        let scope = json!({"allowed_repositories": ["*"], "allowed_tools": ["*"]});
        rig.team = Team {
            frontend: rig.role("frontend", json!({"can_handoff_to": ["*"]})).await,
            backend: rig.role("backend", json!({"can_handoff_to": ["*"], "scope": scope})).await,
            ci: rig.role("ci", json!({"kind": "ci"})).await,
        };
        // Statistics that say "empty" are the worst case for cached plans.
        rig.sql("analyze").await;
        rig
    }

    /// Makes a role, and gives a token for it.
    pub async fn role(&self, name: &str, settings: serde_json::Value) -> &'static str {
        let mut admin = self.connect().await;
        admin.json(ADMIN, &format!("PUT /roles/{name}"), settings).await;
        admin.json(ADMIN, "POST /tokens", json!({"role": name})).await["token"].as_str().unwrap().to_owned().leak()
    }

    pub async fn connect(&self) -> Connection {
        Connection::open(self.address).await
    }

    /// A connection with a board session.
    pub async fn signed_in(&self, token: &str) -> Connection {
        let client =
            taskledger::outbound::client().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let reply = client
            .post(format!("http://{}/board/login", self.address))
            .body(format!("token={token}"))
            .send()
            .await
            .unwrap();
        let mut browser = self.connect().await;
        browser.headers =
            format!("cookie: {}\r\n", reply.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap());
        browser
    }

    async fn database(&self) -> PgConnection {
        taskledger::store::connect(&self.postgres.options).await.unwrap()
    }

    pub async fn sql(&self, statement: &'static str) {
        sqlx::raw_sql(statement).execute(&mut self.database().await).await.unwrap();
    }

    pub async fn number(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&mut self.database().await).await.unwrap()
    }

    pub async fn texts(&self, query: &'static str) -> Vec<String> {
        sqlx::query_scalar(query).fetch_all(&mut self.database().await).await.unwrap()
    }

    /// How many published events the search index lacks.
    pub async fn index_backlog(&self) -> i64 {
        self.number("select (select coalesce(max(position), 0) from feed) - indexed_to from ledger_state").await
    }

    pub async fn until_indexed(&self) {
        while self.index_backlog().await > 0 {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Transactions a second of `benches/baseline`, on this server.
    pub async fn baseline(&self) -> f64 {
        self.sql("create database baseline").await;
        let options = self.postgres.options.clone().database("baseline");
        let mut database = taskledger::store::connect(&options).await.unwrap();
        sqlx::raw_sql(include_str!("../baseline/schema.sql")).execute(&mut database).await.unwrap();
        self.sql("checkpoint").await;
        let mut pgbench = Command::new(self.postgres.binaries.program("pgbench"));
        pgbench.args("-n -M prepared -c 16 -j 1 -T 10 -U taskledger -f benches/baseline/transition.sql -h".split(' '));
        let output =
            String::from_utf8(pgbench.arg(self.postgres_host.to_string()).arg("baseline").output().unwrap().stdout)
                .unwrap();
        self.sql("drop database baseline with (force)").await;
        self.sql("checkpoint").await;
        output
            .lines()
            .find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok())
            .expect("pgbench reports its rate")
    }

    /// A line of the server's `/proc/<pid>/status`, in MB: `VmRSS` now, or `VmHWM` at its peak.
    pub fn memory(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.server.id())).unwrap_or_default();
        let kilobytes =
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok());
        kilobytes.unwrap_or(f64::NAN) / 1024.0
    }

    /// Starts `VmHWM` again from what is in use now.
    pub fn forget_peak_memory(&self) {
        let _ = std::fs::write(format!("/proc/{}/clear_refs", self.server.id()), "5");
    }

    /// The time from starting the process to its being ready.
    pub fn restart(&mut self) -> Duration {
        self.stop();
        let started = Instant::now();
        (self.server, self.address) = serve(&self.folder, self.postgres_host);
        started.elapsed()
    }

    fn stop(&mut self) {
        let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.server.id() as i32), nix::sys::signal::SIGTERM);
        let _ = self.server.wait();
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.stop();
    }
}
