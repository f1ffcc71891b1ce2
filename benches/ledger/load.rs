//! The closed-loop load. Many tasks are in flight, and each client makes the next write of the one that has waited longest.

use crate::client::{Connection, Times};
use crate::rig::{Rig, Team};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub const CLIENTS: usize = 64;
pub const IN_FLIGHT: usize = 5000;

const WORDS: &str = "export order stall timeout cache index query lock proxy schema tenant invoice retry queue worker deploy \
    latency payload session token browser gateway replica migration cursor webhook refund checkout search upload";
const CHINESE: [&str; 8] =
    ["订单导出", "支付超时", "缓存失效", "索引变更", "登录失败", "库存同步", "接口卡住", "数据迁移"];

/// Common words mixed with rare ones, so that the search index sees new terms all the time.
pub fn sentence(words: usize) -> String {
    static COMMON: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| WORDS.split(' ').collect());
    let mut text = format!("w{}", rand::random_range(0..50_000));
    for _ in 1..words {
        text.push(' ');
        text += COMMON[rand::random_range(0..COMMON.len())];
    }
    text
}

/// The fields of a packet with the shape and size of `examples/handoff.yaml`.
pub fn packet(to_role: &str) -> String {
    let [request, frontend, backend]: [u32; 3] = rand::random();
    let [fact, hypothesis, decision, why, rejected, because, question, first, second, next] =
        [10, 10, 7, 14, 3, 9, 8, 6, 5, 12].map(sentence);
    let chinese = CHINESE[request as usize % CHINESE.len()];
    format!(
        r#""to_role":"{to_role}","known_facts":[{{"request_id":"req-{request}"}},{{"frontend_version":"{frontend:08x}"}},{{"backend_version":"{backend:08x}"}},
{{"statement":"{fact}","evidence":"trace://req-{backend}"}}],"hypotheses":[{{"statement":"{hypothesis}","status":"unverified"}}],
"decisions":[{{"statement":"{decision}","why":"{why}"}}],"rejected_paths":[{{"statement":"{rejected}","why":"{because}"}}],
"open_questions":["{question}"],"artifacts":[{{"uri":"trace://req-{request}","version":"1"}}],
"authority":{{"allowed_repositories":["backend-orders"],"allowed_tools":["repo_read","patch_write","test_run"],"denied_actions":["production_write"]}},
"acceptance":["{chinese}在 5 秒内完成","{first}","{second}"],"next_required":"{next}""#
    )
}

pub fn goal() -> String {
    format!("查明{}的原因并修复 {}", CHINESE[rand::random_range(0..CHINESE.len())], sentence(4))
}

/// A write that reaches beyond its task, made while the task is in progress.
#[derive(Clone, Copy)]
enum Extra {
    Report,
    Link,
    Lock,
}

/// A task on its way through six writes.
#[derive(Default)]
struct Handoff {
    id: String,
    version: usize,
    commit: String,
    extra: Option<Extra>,
}

impl Handoff {
    const WRITES: usize = 6;
    const IN_PROGRESS: usize = 4;

    /// `extras` is their share of all writes.
    fn new(extras: f64) -> Handoff {
        let extra = [Extra::Report, Extra::Link, Extra::Lock][rand::random_range(0..3)];
        Handoff {
            commit: format!("{:010x}", rand::random::<u64>() >> 24),
            extra: rand::random_bool(Self::WRITES as f64 * extras / (1.0 - extras)).then_some(extra),
            ..Handoff::default()
        }
    }

    async fn step(&mut self, connection: &mut Connection, team: Team) -> Duration {
        let (token, route, body) = match self.extra.take_if(|_| self.version == Self::IN_PROGRESS) {
            Some(extra) => self.extra_write(extra, team),
            None => self.next_write(team),
        };
        let started = Instant::now();
        let reply = connection.send(token, &route, &body).await;
        if self.id.is_empty() {
            self.id = reply.split('"').nth(3).unwrap().into();
        }
        started.elapsed()
    }

    fn next_write(&mut self, team: Team) -> (&'static str, String, String) {
        let Handoff { id, version, commit, .. } = self;
        let expected = std::mem::replace(version, *version + 1);
        let (token, command, fields) = match expected {
            0 => return (team.frontend, "POST /tasks".into(), format!(r#"{{"goal":"{}"}}"#, goal())),
            1 => (team.frontend, "offer", format!(",{}", packet("backend"))),
            2 => (team.backend, "accept", String::new()),
            3 => (team.backend, "start", String::new()),
            4 => (
                team.backend,
                "submit-result",
                format!(
                    r#","artifacts":[{{"type":"commit","ref":"git://backend@{commit}"}},{{"type":"test_report","ref":"ci://run-305"}}]"#
                ),
            ),
            _ => (
                team.frontend,
                "retest",
                format!(r#","passed":true,"tested":"git://backend@{commit}","criteria_met":["C1","C2","C3"]"#),
            ),
        };
        (token, format!("POST /tasks/{id}/{command}"), format!(r#"{{"expected_version":{expected}{fields}}}"#))
    }

    fn extra_write(&self, extra: Extra, team: Team) -> (&'static str, String, String) {
        let Handoff { id, commit, .. } = self;
        match extra {
            Extra::Report => (team.ci, format!("POST /reports?commit={commit}&name=tests"), PASSING_REPORT.into()),
            Extra::Link => {
                (team.backend, "POST /tasks".into(), format!(r#"{{"goal":"{}","depends_on":["{id}"]}}"#, goal()))
            }
            Extra::Lock => {
                (team.backend, format!("POST /tasks/{id}/locks"), format!(r#"{{"resources":["{commit}"]}}"#))
            }
        }
    }
}

pub const PASSING_REPORT: &str = r#"<testsuite><testcase name="exports"/><testcase name="retries"/></testsuite>"#;

/// Creates a task, and takes it through the first `steps` of the other five writes.
pub async fn handoff(connection: &mut Connection, team: Team, steps: usize, times: &mut Times) -> String {
    let mut handoff = Handoff::new(0.0);
    for _ in 0..=steps {
        times.0.push(handoff.step(connection, team).await);
    }
    handoff.id
}

#[derive(Clone)]
pub struct Load {
    in_flight: Arc<Mutex<VecDeque<Handoff>>>,
    extras: f64,
}

impl Load {
    /// Its tasks start spread over all their steps. `extras` is the share of reports, links and locks.
    pub async fn prepare(rig: &Rig, tasks: usize, extras: f64) -> Load {
        let team = rig.team;
        let started = each(rig, tasks, move |mut connection, number| async move {
            let mut handoff = Handoff::new(extras);
            for _ in 0..number % Handoff::WRITES {
                handoff.step(&mut connection, team).await;
            }
            (connection, handoff)
        });
        Load { in_flight: Arc::new(Mutex::new(started.await.into())), extras }
    }

    /// Gives writes a second, and each write's time.
    pub async fn run(&self, rig: &Rig, clients: usize, seconds: u64) -> (f64, Times) {
        let started = Instant::now();
        let team = rig.team;
        let mut running = tokio::task::JoinSet::new();
        for _ in 0..clients {
            let mut connection = rig.connect().await;
            let Load { in_flight, extras } = self.clone();
            running.spawn(async move {
                let mut times = Vec::new();
                while started.elapsed().as_secs() < seconds {
                    let mut handoff = in_flight.lock().unwrap().pop_front().unwrap();
                    times.push(handoff.step(&mut connection, team).await);
                    let is_done = handoff.version == Handoff::WRITES;
                    in_flight.lock().unwrap().push_back(if is_done { Handoff::new(extras) } else { handoff });
                }
                times
            });
        }
        let times = running.join_all().await.concat();
        (times.len() as f64 / started.elapsed().as_secs_f64(), Times(times))
    }
}

/// Does `work` for each number below `count`, on many connections at once.
pub async fn each<T: Send + 'static, F: Future<Output = (Connection, T)> + Send>(
    rig: &Rig,
    count: usize,
    work: impl Fn(Connection, usize) -> F + Clone + Send + 'static,
) -> Vec<T> {
    let mut running = tokio::task::JoinSet::new();
    for first in 0..CLIENTS.min(count) {
        let mut connection = rig.connect().await;
        let work = work.clone();
        running.spawn(async move {
            let mut results = Vec::new();
            for number in (first..count).step_by(CLIENTS) {
                let (same, result) = work(connection, number).await;
                connection = same;
                results.push((number, result));
            }
            results
        });
    }
    let mut results: Vec<_> = running.join_all().await.into_iter().flatten().collect();
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}
