//! What a bystander feels while someone else does something heavy.

use super::Busy;
use crate::client::{Connection, Times};
use crate::features::held_task;
use crate::load::{self, each};
use crate::rig::{ADMIN, Rig};
use crate::show;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// Short work is watched for this long all the same, since it may go on in the background.
const LEAST_TIME: Duration = Duration::from_secs(4);

struct Bystander<'a> {
    rig: &'a Rig,
    token: &'static str,
    task_id: String,
    quiet: [f64; 3],
}

impl Bystander<'_> {
    /// The p99 of its `/authorize`, write and inbox. It has a thread of its own, so that it times the server alone.
    async fn feel(&self, work: impl Future) -> [f64; 3] {
        let is_done = Arc::new(AtomicBool::new(false));
        let (address, token, id, stop) = (self.rig.address, self.token, self.task_id.clone(), is_done.clone());
        let calling = async move {
            let calls = [
                ("POST /authorize".to_owned(), json!({"task_id": id, "tool": "repo_read"}).to_string()),
                (format!("POST /tasks/{id}/usage"), json!({"tokens": 1}).to_string()),
                ("GET /inbox".to_owned(), String::new()),
            ];
            let mut connection = Connection::open(address).await;
            let mut times = calls.each_ref().map(|_| Times::default());
            while !stop.load(Ordering::Relaxed) {
                for ((route, body), times) in calls.iter().zip(&mut times) {
                    times.0.push(connection.timed(token, route, body).await);
                    sleep(Duration::from_millis(2)).await;
                }
            }
            times.map(|mut times| times.percentile(0.99))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let thread = std::thread::spawn(move || runtime.block_on(calling));
        tokio::join!(work, sleep(LEAST_TIME));
        is_done.store(true, Ordering::Relaxed);
        thread.join().unwrap()
    }

    async fn beside(&self, name: &str, work: impl Future) {
        self.rig.until_indexed().await;
        self.rig.forget_peak_memory();
        let mut seconds = 0.0;
        let timed = async {
            let started = Instant::now();
            work.await;
            seconds = started.elapsed().as_secs_f64();
        };
        let felt = self.feel(timed).await;
        let ratios = [0, 1, 2].map(|call| format!("{:.1}x", felt[call] / self.quiet[call])).join(", ");
        show(name, format!("{ratios}; took {seconds:.2} s, peak {:.0} MB", self.rig.memory("VmHWM")));
    }
}

async fn repeat(rig: &Rig, token: &str, route: &str, body: &str) {
    let mut connection = rig.connect().await;
    let started = Instant::now();
    while started.elapsed() < LEAST_TIME {
        connection.send(token, route, body).await;
    }
}

async fn once(rig: &Rig, token: &str, route: &str, body: Value) -> Value {
    rig.connect().await.json(token, route, body).await
}

/// A task held by the backend at version 4, with a record of about this size.
async fn bulky_task(rig: &Rig, mebibytes: usize) -> String {
    let mut connection = rig.connect().await;
    let id = held_task(&mut connection, rig.team, 0, 1).await;
    for _ in 0..mebibytes * 3 {
        let facts: Vec<_> = (0..100).map(|_| load::sentence(460)).collect();
        connection.json(rig.team.backend, &format!("POST /tasks/{id}/record"), json!({"known_facts": facts})).await;
    }
    id
}

pub async fn run(Busy { rig, tokens, .. }: &Busy) {
    let team = rig.team;
    let token = rig.role("bystander", json!({})).await;
    let task = once(rig, token, "POST /tasks", json!({"goal": load::goal()})).await;
    let task_id = task["task_id"].as_str().unwrap().to_owned();
    once(rig, token, &format!("POST /tasks/{task_id}/start"), json!({"expected_version": 1})).await;
    let mut bystander = Bystander { rig, token, task_id, quiet: [0.0; 3] };
    bystander.quiet = bystander.feel(sleep(2 * LEAST_TIME)).await;
    show("a bystander's quiet p99: authorize, write, inbox", format!("{:.2?} ms", bystander.quiet));

    let goal = json!({"goal": load::goal()}).to_string();
    bystander.beside("writes that no stream sees", repeat(rig, team.frontend, "POST /tasks", &goal)).await;
    bystander.beside("one client making tokens", repeat(rig, ADMIN, "POST /tokens", r#"{"role":"loner"}"#)).await;
    let scope = json!({"allowed_repositories": ["*"], "allowed_tools": ["*"]});
    let backend = json!({"can_handoff_to": ["*"], "scope": scope, "lease_seconds": 900});
    bystander
        .beside("a new lease for the role with half the tasks", once(rig, ADMIN, "PUT /roles/backend", backend))
        .await;
    let facts: String = (0..1000).map(|_| format!("  - {}\n", load::sentence(120))).collect();
    let yaml = format!("---\ngoal: Read it\nknown_facts:\n{facts}");
    bystander.beside("YAML bodies of 0.9 MB", repeat(rig, team.frontend, "POST /tasks", &yaml)).await;

    let parent = bulky_task(rig, 2).await;
    for _ in 0..128 {
        once(rig, team.backend, "POST /tasks", json!({"goal": load::goal(), "parent": parent})).await;
    }
    let cancel = json!({"expected_version": 4, "reason": "Not needed"});
    let route = format!("POST /tasks/{parent}/cancel");
    bystander.beside("canceling 128 children of 2 MiB", once(rig, ADMIN, &route, cancel.clone())).await;

    let commit = "5000c0ffee";
    let reporting = each(rig, 5000, move |mut connection, number| async move {
        let route = format!("POST /reports?commit={commit}&name=job-{}", number % 50);
        connection.send(team.ci, &route, load::PASSING_REPORT).await;
        (connection, ())
    });
    reporting.await;
    let id = held_task(&mut rig.connect().await, team, 0, 1).await;
    let artifacts = json!({"artifacts": [{"type": "commit", "ref": commit}]});
    once(rig, team.backend, &format!("POST /tasks/{id}/record"), artifacts).await;
    let route = format!("GET /tasks/{id}/context");
    bystander.beside("packs over 5,000 reports", repeat(rig, team.backend, &route, "")).await;

    let id = bulky_task(rig, 31).await;
    let route = format!("GET /tasks/{id}");
    let reading = (0..20).map(|_| async { rig.connect().await.timed(team.backend, &route, "").await });
    bystander.beside("twenty GETs of a 32 MiB task", futures_util::future::join_all(reading)).await;
    let log = (load::sentence(12) + "\n").repeat(1 << 20)[..(32 << 20) - 1].to_owned();
    let logged = held_task(&mut rig.connect().await, team, 0, 1).await;
    let route = format!("POST /tasks/{logged}/attachments?name=log");
    bystander.beside("a 32 MiB upload", async { rig.connect().await.timed(team.backend, &route, &log).await }).await;
    let redaction = json!({"text": log[..12], "reason": "A key"});
    bystander.beside("redacting that file", once(rig, ADMIN, &format!("POST /tasks/{logged}/redact"), redaction)).await;
    let child = json!({"goal": load::goal(), "parent": id});
    bystander.beside("a child of the 32 MiB task", once(rig, team.backend, "POST /tasks", child)).await;
    let redaction = json!({"text": "export order", "reason": "A key"});
    bystander.beside("redacting both", once(rig, ADMIN, &format!("POST /tasks/{id}/redact"), redaction)).await;
    once(rig, ADMIN, &format!("POST /tasks/{id}/cancel"), cancel).await;
    bystander.beside("erasing the parent", once(rig, ADMIN, &format!("DELETE /tasks/{id}"), json!(null))).await;

    let sender = tokens[0];
    let burst = each(rig, 25_000, move |mut connection, _| async move {
        connection.json(sender, "POST /tasks", json!({"goal": load::goal()})).await;
        (connection, ())
    });
    bystander.beside("a burst of 25,000 tasks from 64 clients", burst).await;
}
