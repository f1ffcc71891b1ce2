//! Clients that take tasks from creation to close, and retry each write under one key until it is answered.

use super::checker::Acknowledged;
use super::text;
use crate::support::*;
use rand::RngExt;
use rand::rngs::StdRng;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::watch;

pub struct Workload {
    pub admin: Agent,
    /// Each of these has an agent for each replica.
    frontend: Vec<Agent>,
    backend: Vec<Agent>,
    acknowledged: watch::Sender<Vec<Acknowledged>>,
    retries: AtomicUsize,
    is_stopping: AtomicBool,
}

impl Workload {
    pub async fn prepare(urls: Vec<String>) -> Workload {
        let admin = Agent::new(&urls[0], ADMIN_TOKEN);
        let (frontend, backend) = admin.standard_roles().await;
        admin.role("sleeper", json!({"respond_within_seconds": 1})).await;
        let [frontend, backend] = [frontend, backend].map(|agent| urls.iter().map(|url| agent.at(url)).collect());
        Workload {
            admin,
            frontend,
            backend,
            acknowledged: Default::default(),
            retries: 0.into(),
            is_stopping: false.into(),
        }
    }

    pub async fn until_acknowledged(&self, count: usize) {
        self.acknowledged.subscribe().wait_for(|writes| writes.len() >= count).await.unwrap();
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    pub fn results(&self) -> (Vec<Acknowledged>, usize) {
        (self.acknowledged.borrow().clone(), self.retries.load(Relaxed))
    }

    /// Tries replica after replica. Now and then it repeats a write that was answered, as a client that missed the answer would.
    async fn write(&self, agents: &[Agent], path: &str, body: Value, kind: &'static str, dice: &mut StdRng) -> Value {
        let key = format!("{:x}", rand::random::<u128>());
        let mut repeats = dice.random_ratio(1, 12);
        let mut first = None;
        for agent in agents.iter().cycle().skip(dice.random_range(0..agents.len())) {
            let request =
                agent.request("POST", path).header("idempotency-key", &key).json(&body).timeout(Duration::from_secs(4));
            let reply =
                async { request.send().await?.json::<Value>().await }.await.ok().filter(|reply| reply["status"] != 503);
            let Some(reply) = reply else {
                self.retries.fetch_add(1, Relaxed);
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            if reply["code"] == "locked" {
                return reply;
            }
            assert!(reply["code"].is_null(), "{path}: {reply}");
            let mark = text(&body["goal"]) + &text(&body["text"]);
            let write = Acknowledged { task: text(&reply["task_id"]), seq: reply["seq"].as_u64().unwrap(), kind, mark };
            // A repeat must get the first answer, so it is noted again only if it differs.
            if first.replace((write.task.clone(), write.seq)) != Some((write.task.clone(), write.seq)) {
                self.acknowledged.send_modify(|writes| writes.push(write));
            }
            if !std::mem::take(&mut repeats) {
                return reply;
            }
        }
        unreachable!("the replicas cycle")
    }

    pub async fn client(self: Arc<Self>, client: u64, mut dice: StdRng) {
        let frontend = &self.frontend[..];
        let backend = &self.backend[..];
        let dice = &mut dice;
        for round in (0..).take_while(|_| !self.is_stopping.load(Relaxed)) {
            let mut task = self
                .write(frontend, "/tasks", json!({"goal": format!("Task {client}-{round}")}), "created", dice)
                .await;
            let id = text(&task["task_id"]);
            let is_left_to_stall = dice.random_ratio(1, 15);
            let offer = json!({"to_role": if is_left_to_stall { "sleeper" } else { "backend-agent" }, "acceptance": ["It works"], "next_required": "A fix"});
            let mut steps = vec![(frontend, "offer", offer, "offered")];
            if !is_left_to_stall {
                steps.extend([(backend, "accept", json!({}), "accepted"), (backend, "start", json!({}), "started")]);
                steps.push((frontend, "messages", json!({"text": format!("Message {client}-{round}")}), "message"));
                steps.extend(dice.random_ratio(1, 8).then(|| {
                    (backend, "locks", json!({"resources": [format!("env-{}", dice.random_range(0..3))]}), "locked")
                }));
                for passed in [false, true].into_iter().skip(dice.random_ratio(4, 5).into()) {
                    let verdict =
                        json!({"passed": passed, "tested": COMMIT, "criteria_met": ["C1"], "reason": "Because"});
                    steps.push((backend, "submit-result", result(COMMIT), "result_submitted"));
                    steps.push((frontend, "retest", verdict, if passed { "retest_passed" } else { "retest_failed" }));
                }
            }
            for (agents, command, mut body, kind) in steps {
                let is_step = !matches!(command, "messages" | "locks");
                if is_step {
                    body["expected_version"] = task["version"].clone();
                }
                let reply = self.write(agents, &format!("/tasks/{id}/{command}"), body, kind, dice).await;
                task = if is_step { reply } else { task };
            }
        }
    }
}
