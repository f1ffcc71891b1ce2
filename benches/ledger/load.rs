//! The closed-loop load: each client takes one task after another through its six writes.

use crate::client::{Connection, Times};
use crate::rig::{Rig, Team};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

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

/// Creates a task, and takes it through the first `steps` of the other five writes.
pub async fn handoff(connection: &mut Connection, team: Team, steps: usize, times: &mut Times) -> String {
    let started = Instant::now();
    let id = connection
        .send(team.frontend, "POST /tasks", &format!(r#"{{"goal":"{}"}}"#, goal()))
        .await
        .split('"')
        .nth(3)
        .unwrap()
        .to_owned();
    times.0.push(started.elapsed());
    let commit = format!("git://backend@{:010x}", rand::random::<u64>() >> 24);
    let writes = [
        (team.frontend, "offer", format!(",{}", packet("backend"))),
        (team.backend, "accept", String::new()),
        (team.backend, "start", String::new()),
        (
            team.backend,
            "submit-result",
            format!(
                r#","artifacts":[{{"type":"commit","ref":"{commit}"}},{{"type":"test_report","ref":"ci://run-305"}}]"#
            ),
        ),
        (team.frontend, "retest", format!(r#","passed":true,"tested":"{commit}","criteria_met":["C1","C2","C3"]"#)),
    ];
    for (version, (token, command, fields)) in (1..).zip(writes).take(steps) {
        times.0.push(
            connection
                .timed(
                    token,
                    &format!("POST /tasks/{id}/{command}"),
                    &format!(r#"{{"expected_version":{version}{fields}}}"#),
                )
                .await,
        );
    }
    id
}

/// Runs until the time is up or `tasks` are done. Gives writes a second, and each write's time.
pub async fn run(rig: &Rig, clients: usize, time: Duration, tasks: i64) -> (f64, Times) {
    let started = Instant::now();
    let left = Arc::new(AtomicI64::new(tasks));
    let team = rig.team;
    let mut running = tokio::task::JoinSet::new();
    for _ in 0..clients {
        let mut connection = rig.connect().await;
        let left = left.clone();
        running.spawn(async move {
            let mut times = Times::default();
            while started.elapsed() < time && left.fetch_sub(1, Ordering::Relaxed) > 0 {
                handoff(&mut connection, team, 5, &mut times).await;
            }
            times.0
        });
    }
    let times = running.join_all().await.concat();
    (times.len() as f64 / started.elapsed().as_secs_f64(), Times(times))
}

pub async fn run_for(rig: &Rig, clients: usize, seconds: u64) -> (f64, Times) {
    run(rig, clients, Duration::from_secs(seconds), i64::MAX).await
}
