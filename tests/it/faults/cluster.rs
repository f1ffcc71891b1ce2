//! One PostgreSQL and three replicas, each with a proxy on both sides, and what can go wrong with them.

use super::checker::Stored;
use super::observers::Receiver;
use crate::support::process::{self, Ran, Served};
use crate::support::proxy::{Proxy, Target};
use crate::support::*;
use nix::sys::signal::Signal;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use sqlx::PgConnection;
use std::time::Duration;
use taskledger::embedded::Postgres;

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    KillReplica,
    CrashPostgres,
    CutConnections,
    StallDatabase,
    LoseCommitReplies,
    LoseHttpReplies,
    LongTransaction,
    FailReceiver,
}

/// Each kind equally often, in a seeded order.
pub fn schedule(count: usize, dice: &mut StdRng) -> Vec<Fault> {
    use Fault::*;
    let kinds = [
        KillReplica,
        CrashPostgres,
        CutConnections,
        StallDatabase,
        LoseCommitReplies,
        LoseHttpReplies,
        LongTransaction,
        FailReceiver,
    ];
    let mut faults: Vec<_> = kinds.into_iter().cycle().take(count).collect();
    faults.shuffle(dice);
    faults
}

struct Replica {
    served: Served,
    front: Proxy,
    back: Proxy,
}

pub struct Cluster {
    /// Those that format 1 stored, each with the number of its events.
    pub older_tasks: std::collections::HashMap<String, i32>,
    replicas: Vec<Replica>,
    /// Open until the next fault but one.
    long_transactions: [Option<PgConnection>; 2],
    postgres: Postgres,
    home: tempfile::TempDir,
}

fn url_through(proxy: &Proxy) -> String {
    format!("postgres://taskledger@{}/postgres?sslmode=disable", proxy.address)
}

async fn serve(home: &std::path::Path, back: &Proxy) -> (Served, Target) {
    let mut command = process::serve(home);
    command
        .env("TASKLEDGER_DATABASE_URL", url_through(back))
        .env("TASKLEDGER_WEBHOOK_ALLOW", "127.0.0.1")
        .env("TASKLEDGER_RETRY_SECONDS", "0.5,".repeat(500));
    back.stall(false);
    back.lose_replies_to(b"", 0);
    let served = Served::start(&mut command).await;
    let target = Target::Tcp(served.admin.url.trim_start_matches("http://").parse().unwrap());
    (served, target)
}

impl Cluster {
    /// The replicas start on a ledger of format 1, and so upgrade it, at the same moment.
    pub async fn start() -> Cluster {
        let home = tempfile::tempdir().unwrap();
        let postgres = tokio::task::block_in_place(|| Postgres::start(&home.path().join("data"))).unwrap();
        let mut db = taskledger::store::connect(&postgres.options).await.unwrap();
        // Its receivers are not this run's.
        let older = crate::formats::format_1_dump() + "; delete from public.delivery; delete from public.subscription";
        sqlx::raw_sql(sqlx::AssertSqlSafe(older)).execute(&mut db).await.unwrap();
        let query = sqlx::query_as("select task_id, max(seq) from public.event group by 1");
        let older_tasks = query.fetch_all(&mut db).await.unwrap().into_iter().collect();
        let replica = async |_| {
            let back = Proxy::start(Target::Postgres(postgres.socket_folder.clone())).await;
            let (served, target) = serve(home.path(), &back).await;
            Replica { served, front: Proxy::start(target).await, back }
        };
        let replicas = futures_util::future::join_all((0..3).map(replica)).await;
        Cluster { older_tasks, replicas, long_transactions: [None, None], postgres, home }
    }

    pub fn urls(&self) -> Vec<String> {
        self.replicas.iter().map(|replica| format!("http://{}", replica.front.address)).collect()
    }

    /// Waits out a crash's recovery.
    async fn connect(&self) -> PgConnection {
        loop {
            match taskledger::store::connect(&self.postgres.options).await {
                Ok(connection) => return connection,
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    pub async fn sql(&self, statements: &'static str) {
        sqlx::raw_sql(statements).execute(&mut self.connect().await).await.unwrap();
    }

    pub async fn number(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&mut self.connect().await).await.unwrap()
    }

    pub async fn inflict(&mut self, fault: Fault, receiver: &Receiver, longest_stall: Duration, dice: &mut StdRng) {
        self.long_transactions = [self.long_transactions[1].take(), None];
        let chosen = dice.random_range(0..3);
        let time = longest_stall.mul_f64(dice.random::<f64>().powi(3));
        let Replica { served, front, back } = &mut self.replicas[chosen];
        match fault {
            Fault::KillReplica => {
                served.child.kill().await.unwrap();
                let (restarted, target) = serve(self.home.path(), back).await;
                *served = restarted;
                front.retarget(target);
            }
            Fault::CrashPostgres => {
                let pid_file =
                    std::fs::read_to_string(self.home.path().join("data/postgres/data/postmaster.pid")).unwrap();
                // The postmaster, or a backend, after which the postmaster kills the rest. Either way it recovers from its log.
                let mut victim = self.connect().await;
                let backend: i32 = sqlx::query_scalar("select pg_backend_pid()").fetch_one(&mut victim).await.unwrap();
                process::signal(backend as u32, Signal::SIGKILL);
                if dice.random() {
                    process::signal(pid_file.lines().next().unwrap().parse().unwrap(), Signal::SIGKILL);
                }
                let recovered = async || sqlx::raw_sql("checkpoint").execute(&mut self.connect().await).await.is_ok();
                eventually(async || !process::is_running(backend as u32) && recovered().await).await;
            }
            Fault::CutConnections => [front, back].iter().for_each(|proxy| proxy.cut()),
            Fault::StallDatabase => {
                back.stall(true);
                tokio::time::sleep(time).await;
                back.stall(false);
            }
            Fault::LoseCommitReplies => back.lose_replies_to(b"COMMIT", 8),
            Fault::LoseHttpReplies => front.lose_replies_to(b"POST", 30),
            Fault::LongTransaction => {
                let mut connection = self.connect().await;
                sqlx::raw_sql("begin isolation level repeatable read; select pg_current_xact_id()")
                    .execute(&mut connection)
                    .await
                    .unwrap();
                self.long_transactions[1] = Some(connection);
            }
            Fault::FailReceiver => receiver.fail_next(dice.random_range(50..400)),
        }
    }

    /// Waits until timers, relay and deliveries have nothing left to do, and gives the feed's length.
    pub async fn settle(&mut self) -> usize {
        self.long_transactions = [None, None];
        let owed = "select (select count(*) from outbox) + (select count(*) from delivery where status = 'pending')
            + (select count(*) from task where waiting_on = 'sleeper' and id not in (select task_id from flag))
            + (select count(*) from subscription where queued_to < (select max(position) from feed))";
        while self.number(owed).await > 0 {
            // Moves the clock, in effect: a killed replica's leases would otherwise take 20 s to run out.
            self.sql("update delivery set next_at = now() where id in (select id from delivery where status = 'pending' and next_at > now() + '1 s' and next_at < now() + '18 s' for update skip locked)").await;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        self.number("select count(*) from feed").await as usize
    }

    pub async fn events(&self) -> Vec<Stored> {
        let sql = "select task_id as task, seq, (e->>'version')::int as version, type as kind, e->>'state' as state,
                (extract(epoch from (e->>'at')::timestamptz) * 1e6)::bigint as micros, (e->'data'->>'fence')::bigint as fence,
                coalesce(e->'data'->>'goal', e->'data'->>'text', e->'data'->'resources'->>0, '') as mark
            from (select *, doc::jsonb as e from event offset 0) parsed order by task_id, seq";
        sqlx::query_as(sql).fetch_all(&mut self.connect().await).await.unwrap()
    }

    /// What `taskledger verify` finds.
    pub async fn verify(&self) -> Option<String> {
        let ran = Ran::of(process::taskledger(self.home.path()).arg("verify")).await;
        (ran.code != 0).then(|| ran.err.chars().take(500).collect())
    }
}
