//! The same requests against a small ledger and a large one, by turns, so that both meet the machine at the same speed.

use crate::client::{Connection, Times};
use crate::rig::{ADMIN, Rig};
use crate::{load, show};
use std::time::Duration;

const SMALL: i64 = 10_000;
const ON_OFFER: usize = 500;

/// Who asks, how many times, and for what. `{}` is a task picked at random from the whole ledger.
const READS: [(&str, Asker, usize, &str); 19] = [
    ("GET a task that nobody has read lately", Asker::Agent, 500, "/tasks/{}"),
    ("GET it again", Asker::Agent, 500, "/tasks/{}"),
    ("context", Asker::Agent, 500, "/tasks/{}/context"),
    ("inbox", Asker::Agent, 300, "/inbox"),
    ("list", Asker::Agent, 300, "/tasks"),
    ("list by state", Asker::Agent, 100, "/tasks?state=OFFERED"),
    ("list by owner", Asker::Admin, 100, "/tasks?owner=backend"),
    ("list by an owner that has few", Asker::Admin, 100, "/tasks?owner=frontend"),
    ("me", Asker::Agent, 100, "/me"),
    ("search, a common word", Asker::Agent, 20, "/tasks?q=export"),
    ("search, a rare word", Asker::Agent, 20, "/tasks?q=w4242"),
    ("search, Chinese", Asker::Agent, 20, "/tasks?q=%E5%AF%BC%E5%87%BA"),
    ("search, no match", Asker::Agent, 20, "/tasks?q=export+zebra"),
    ("stats by role", Asker::Admin, 10, "/stats?group_by=role"),
    ("stats since a moment in a busy minute", Asker::Admin, 5, "/stats?since=4m"),
    ("board: needs you", Asker::Browser, 20, "/board"),
    ("board: tasks", Asker::Browser, 20, "/board/tasks"),
    ("board: search", Asker::Browser, 20, "/board/tasks?q=export"),
    ("board: a task", Asker::Browser, 20, "/board/tasks/{}"),
];

#[derive(Clone, Copy)]
enum Asker {
    Agent,
    Admin,
    Browser,
}

async fn filled_with(tasks: i64) -> Rig {
    let rig = Rig::start().await;
    load::run(&rig, 64, Duration::from_secs(1800), tasks).await;
    let mut connection = rig.connect().await;
    for _ in 0..ON_OFFER {
        load::handoff(&mut connection, rig.team, 1, &mut Times::default()).await;
    }
    rig.until_indexed().await;
    // What autovacuum does within a minute, so that both sizes are measured in the same state.
    rig.sql("vacuum analyze task").await;
    rig
}

struct Side<'a> {
    rig: &'a Rig,
    connection: Connection,
    task_ids: Vec<String>,
    times: Times,
}

impl Side<'_> {
    async fn of(rig: &Rig) -> Side<'_> {
        let picked = "select task_id from feed where position = any(array(
            select ceil(random() * (select max(position) from feed))::bigint from generate_series(1, 600)
        )) order by random()";
        Side { rig, task_ids: rig.texts(picked).await, connection: rig.signed_in().await, times: Times::default() }
    }

    async fn time(&mut self, asker: Asker, route: &str) {
        let token = match asker {
            Asker::Agent => self.rig.team.backend,
            Asker::Admin => ADMIN,
            Asker::Browser => "",
        };
        self.times.0.push(self.connection.timed(token, route, "").await);
    }
}

fn compare(name: &str, [small, large]: [f64; 2]) {
    show(name, format!("{small:.2} ms, {large:.2} ms: {:.2}x", large / small));
}

fn medians(sides: &mut [Side; 2]) -> [f64; 2] {
    sides.each_mut().map(|side| std::mem::take(&mut side.times).median())
}

pub async fn run() {
    let size = std::env::var("TASKS").map_or(1_000_000, |count| count.parse().unwrap());
    let large = filled_with(size).await;
    let small = filled_with(SMALL).await;
    show("tasks", format!("{SMALL}, {size}"));
    let gigabytes = large.number("select pg_database_size(current_database())").await as f64 / 1e9;
    show("the large one on disk", format!("{gigabytes:.1} GB"));

    let mut sides = [Side::of(&small).await, Side::of(&large).await];
    for (name, asker, rounds, path) in READS {
        for round in 0..rounds {
            for side in &mut sides {
                side.time(asker, &format!("GET {}", path.replace("{}", &side.task_ids[round]))).await;
            }
        }
        compare(name, medians(&mut sides));
    }
    for _ in 0..ON_OFFER {
        for side in &mut sides {
            side.time(Asker::Agent, "POST /claim").await;
        }
    }
    compare("claim", medians(&mut sides));
    for _ in 0..300 {
        for side in &mut sides {
            load::handoff(&mut side.connection, side.rig.team, 5, &mut side.times).await;
        }
    }
    compare("write, one client", medians(&mut sides));
    let mut seconds = [0.0; 2];
    for _ in 0..3 {
        for (rig, seconds) in [&small, &large].into_iter().zip(&mut seconds) {
            *seconds += 1.0 / load::run_for(rig, 64, 5).await.0 / 3.0;
            rig.until_indexed().await;
        }
    }
    compare("1,000 writes, 64 clients", seconds.map(|each| each * 1e6));
}
