//! A large ledger in use: against one of a hundredth its size, and beside heavy neighbours.

mod growth;
mod neighbours;

use crate::client::Times;
use crate::load::{self, each};
use crate::notifications::receive;
use crate::rig::{ADMIN, Rig};
use crate::show;
use serde_json::{Map, json};
use std::time::Duration;
use tokio::task::JoinSet;

const PROJECTS: usize = 20;
const SUBSCRIPTIONS: usize = 50;

/// The first half of its roles hand tasks to each other. The second half have none, and wait for some.
struct Busy {
    rig: Rig,
    /// In the order of the roles, and round again.
    tokens: &'static [&'static str],
    /// For a role that sees three tasks.
    loner: &'static str,
    /// For the human role of the first project.
    lead: &'static str,
    _waiting: JoinSet<()>,
}

impl Busy {
    /// `TASKS` shortens a trial run.
    async fn filled(divisor: usize) -> Busy {
        let tasks = std::env::var("TASKS").map_or(1_000_000, |count| count.parse().unwrap()) / divisor;
        let [roles, tokens, waiters] = [2000, 20_000, 1000].map(|count| count / divisor);
        let rig = Rig::start().await;
        let mut admin = rig.connect().await;
        for project in 0..PROJECTS {
            let own = (project..roles).step_by(PROJECTS);
            let own: Map<_, _> = own.map(|role| (format!("r{role}"), json!({"can_handoff_to": ["*"]}))).collect();
            admin.json(ADMIN, "PUT /roles", json!({"project": format!("p{project}"), "roles": own})).await;
        }
        let tokens = each(&rig, tokens, move |mut connection, number| async move {
            let issued = connection.json(ADMIN, "POST /tokens", json!({"role": format!("r{}", number % roles)})).await;
            (connection, &*issued["token"].as_str().unwrap().to_owned().leak())
        });
        let tokens = &*tokens.await.leak();
        // The first may have been idle for long enough to be closed.
        let mut admin = rig.connect().await;
        let loner = rig.role("loner", json!({})).await;
        let lead = rig.role("lead", json!({"kind": "human", "project": "p0"})).await;
        for _ in 0..3 {
            let task = json!({"goal": load::goal(), "to_role": "loner", "next_required": "Look", "acceptance": ["Seen"], "labels": {"area": "a0"}});
            admin.json(rig.team.frontend, "POST /tasks", task).await;
        }
        admin.json(loner, "POST /claim", json!(null)).await;
        add_tasks(&rig, tasks, &tokens[..roles / 2]).await;
        rig.until_indexed().await;
        // What autovacuum does within minutes, so that both sizes are measured in the same state.
        rig.sql("vacuum analyze").await;
        rig.sql("checkpoint").await;
        let _waiting = start_waiting(&rig, waiters, &tokens[roles / 2..roles]).await;
        Busy { rig, tokens, loner, lead, _waiting }
    }
}

/// Of every twenty, two stay on offer, one is handed over and closed, and the rest are canceled, which is quicker.
async fn add_tasks(rig: &Rig, count: usize, workers: &'static [&'static str]) {
    let team = rig.team;
    let adding = each(rig, count, move |mut connection, number| async move {
        let sender = number / 20 % workers.len();
        let own = format!(r#""goal":"{}","labels":{{"area":"a{}"}}"#, load::goal(), number / 20 % 4);
        let offer = |role: &str| format!("{{{own},{}}}", load::packet(role));
        let receiver = format!("r{}", (sender + PROJECTS) % workers.len());
        match number % 20 {
            0 => drop(load::handoff(&mut connection, team, 5, &mut Times::default()).await),
            1 => drop(connection.timed(team.frontend, "POST /tasks", &offer("backend")).await),
            2 => drop(connection.timed(workers[sender], "POST /tasks", &offer(&receiver)).await),
            _ => {
                let reply = connection.send(workers[sender], "POST /tasks", &format!("{{{own}}}")).await;
                let route = format!("POST /tasks/{}/cancel", reply.split('"').nth(3).unwrap());
                connection.send(workers[sender], &route, r#"{"expected_version":1,"reason":"Not needed"}"#).await;
            }
        }
        (connection, ())
    });
    adding.await;
}

/// Streams, claims and subscriptions. Nearly all of them are for roles that see none of the writes.
async fn start_waiting(rig: &Rig, count: usize, idle: &'static [&'static str]) -> JoinSet<()> {
    let mut waiting = JoinSet::new();
    for token in idle.iter().cycle().take(count) {
        waiting.spawn(rig.connect().await.follow(token, "/events?after=now"));
        let mut connection = rig.connect().await;
        waiting.spawn(async move {
            loop {
                connection.send(token, "POST /claim?wait=55", "").await;
            }
        });
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    waiting.spawn(receive(listener, tokio::sync::mpsc::unbounded_channel().0));
    let mut admin = rig.connect().await;
    for number in 0..SUBSCRIPTIONS {
        let role = format!("r{}", number % PROJECTS);
        admin.json(ADMIN, "POST /subscriptions", json!({"url": format!("{url}{number}"), "role": role})).await;
    }
    while !admin.send(ADMIN, "GET /metrics", "").await.contains(&format!("waiting_clients {}\n", 2 * count)) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    waiting
}

pub async fn run() {
    let large = Busy::filled(1).await;
    let small = Busy::filled(100).await;
    let gigabytes = large.rig.number("select pg_database_size(current_database())").await as f64 / 1e9;
    show("the large one", format!("{gigabytes:.1} GB on disk, {:.0} MB of memory", large.rig.memory("VmRSS")));
    growth::compare(&small, &large).await;
    drop(small);
    neighbours::run(&large).await;
}
