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
    admins: Vec<Agent>,
    acknowledged: watch::Sender<Vec<Acknowledged>>,
    retries: AtomicUsize,
    is_stopping: AtomicBool,
}

impl Workload {
    pub async fn prepare(urls: Vec<String>) -> Workload {
        let admin = Agent::new(&urls[0], ADMIN_TOKEN);
        let (frontend, backend) = admin.standard_roles().await;
        admin.role("sleeper", json!({"respond_within_seconds": 1})).await;
        let [frontend, backend, admins] =
            [&frontend, &backend, &admin].map(|agent| urls.iter().map(|url| agent.at(url)).collect());
        Workload {
            admin,
            frontend,
            backend,
            admins,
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

    /// Tries replica after replica until one answers. `route` is a method and a path.
    async fn call(&self, agents: &[Agent], route: &str, key: &str, body: &Value) -> Value {
        let (method, path) = route.split_once(' ').unwrap();
        for agent in agents.iter().cycle().skip(rand::random_range(0..agents.len())) {
            let request = agent.request(method, path).header("idempotency-key", key).json(body);
            let answering = async { request.timeout(Duration::from_secs(4)).send().await?.json::<Value>().await };
            if let Some(reply) = answering.await.ok().filter(|reply| reply["status"] != 503) {
                assert!(reply["code"].is_null() || reply["code"] == "locked", "{route}: {reply}");
                return reply;
            }
            self.retries.fetch_add(1, Relaxed);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        unreachable!("the replicas cycle")
    }

    async fn tell_a_secret_and_redact_it(&self, id: &str, dice: &mut StdRng) {
        let secret = format!("hush-{id}");
        self.write(&self.backend, &format!("/tasks/{id}/record"), json!({"known_facts": [secret]}), "recorded", dice)
            .await;
        let redaction = json!({"text": secret, "reason": "A key"});
        self.call(&self.admins, &format!("POST /tasks/{id}/redact"), &secret, &redaction).await;
    }

    /// CI's report races the result that waits for it. If the task missed it, this would never end.
    async fn submit_beside_ci(&self, task: &Value, dice: &mut StdRng) -> Value {
        let id = text(&task["task_id"]);
        let commit = format!("{:010x}", dice.random::<u64>() >> 24);
        let body = merged(result(&commit), json!({"expected_version": task["version"], "await_ci": true}));
        let report = json!({"results": {"tests": [{"name": "exports", "status": "passed", "duration": 1}]}});
        let routes = [format!("/tasks/{id}/submit-result"), format!("POST /reports?commit={commit}&name=tests")];
        tokio::join!(
            self.write(&self.backend, &routes[0], body, "result_submitted", dice),
            self.call(&self.admins, &routes[1], &commit, &report)
        );
        loop {
            let task = self.call(&self.frontend, &format!("GET /tasks/{id}"), "", &json!({})).await;
            if task["state"] == "READY_FOR_RETEST" {
                return task;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Now and then it repeats a write that was answered, as a client that missed the answer would.
    async fn write(&self, agents: &[Agent], path: &str, body: Value, kind: &'static str, dice: &mut StdRng) -> Value {
        let key = format!("{:x}", rand::random::<u128>());
        let mut repeats = dice.random_ratio(1, 12);
        let mut first = None;
        loop {
            let reply = self.call(agents, &format!("POST {path}"), &key, &body).await;
            let kind = if reply["state"] == "AWAITING_CI" { "result_held" } else { kind };
            if reply["code"] == "locked" {
                return reply;
            }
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
    }

    pub async fn client(self: Arc<Self>, client: u64, mut dice: StdRng) {
        let frontend = &self.frontend[..];
        let backend = &self.backend[..];
        let dice = &mut dice;
        for round in (0..).take_while(|_| !self.is_stopping.load(Relaxed)) {
            let awaits_ci = dice.random_ratio(1, 6);
            let jobs = Vec::from_iter(awaits_ci.then_some("tests"));
            let creation = json!({"goal": format!("Task {client}-{round}"), "required_jobs": jobs});
            let mut task = self.write(frontend, "/tasks", creation, "created", dice).await;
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
                match command {
                    // Ever more seldom, since each takes a turn for heavy work.
                    "messages" if dice.random_ratio(1, 10 + round * 2) => {
                        self.tell_a_secret_and_redact_it(&id, dice).await
                    }
                    "submit-result" if awaits_ci => {
                        task = self.submit_beside_ci(&task, dice).await;
                        continue;
                    }
                    "retest" if awaits_ci => body["tested"] = task["result"]["artifacts"][0]["ref"].clone(),
                    _ => {}
                }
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
