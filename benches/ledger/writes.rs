//! The write path: against the baseline, as the data grows, and over time.

use crate::client::Times;
use crate::rig::{ADMIN, Rig};
use crate::{load, show};
use std::time::Duration;

const INDEX_BACKLOG: &str = "select (select coalesce(max(position), 0) from feed) - indexed_to from ledger";
const OUTBOX_ROWS: &str = "select count(*) from outbox";

async fn until_indexed(rig: &Rig) {
    while rig.number(INDEX_BACKLOG).await > 0 {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

pub async fn against_baseline() {
    let mut rig = Rig::start().await;
    show("memory, idle", format!("{:.0} MB", rig.memory("VmRSS")));
    let before = rig.baseline().await;
    let (rate, mut times) = load::run_for(&rig, 64, 20).await;
    let (outbox, backlog) = (rig.number(OUTBOX_ROWS).await, rig.number(INDEX_BACKLOG).await);
    // On both sides of the load, since a shared machine's speed drifts.
    until_indexed(&rig).await;
    let after = rig.baseline().await;
    let baseline = f64::midpoint(before, after);
    show("baseline: a bare SQL transaction, 16 connections", format!("{before:.0} a second before, {after:.0} after"));
    show("64 clients for 20 s", format!("{rate:.0} writes a second, {:.2}x the baseline", rate / baseline));
    show("  latency", format!("median {:.1} ms, p99 {:.1} ms", times.median(), times.percentile(0.99)));
    show("  behind at the end", format!("{outbox} outbox rows, search by {:.1} s of writes", backlog as f64 / rate));
    show("  memory, peak", format!("{:.0} MB", rig.memory("VmHWM")));
    let (_, mut times) = load::run_for(&rig, 1, 5).await;
    show("one client", format!("median {:.2} ms, p99 {:.2} ms", times.median(), times.percentile(0.99)));
    show("ready after a restart on that data", format!("{:.2} s", rig.restart().as_secs_f64()));
}

/// Medians in milliseconds, with `live` more tasks left on offer for the inbox and the claims.
async fn sample(rig: &Rig, live: usize) -> Vec<(&'static str, f64)> {
    let (team, mut ids, mut connection) = (rig.team, Vec::new(), rig.connect().await);
    for _ in 0..live {
        ids.push(load::handoff(&mut connection, team, 1, &mut Times::default()).await);
    }
    until_indexed(rig).await;
    // Tasks from all over the table, not only the newest.
    let old = rig.texts("select id from task tablesample system (5) order by random() limit 500").await;
    let mut figures = Vec::new();
    let mut connection = rig.connect().await;
    for (name, token, rounds, path) in [
        ("GET a task", team.backend, 500, "/tasks/{}"),
        ("context", team.backend, 500, "/tasks/{}/context"),
        ("inbox", team.backend, 300, "/inbox"),
        ("list", team.backend, 300, "/tasks"),
        ("list by state", team.backend, 100, "/tasks?state=OFFERED"),
        ("list by owner", ADMIN, 100, "/tasks?owner=backend"),
        ("list by an owner that has few", ADMIN, 100, "/tasks?owner=frontend"),
        ("me", team.backend, 100, "/me"),
        ("search, a common word", team.backend, 20, "/tasks?q=export"),
        ("search, a rare word", team.backend, 20, "/tasks?q=w4242"),
        ("search, Chinese", team.backend, 20, "/tasks?q=%E5%AF%BC%E5%87%BA"),
        ("search, no match", team.backend, 20, "/tasks?q=export+zebra"),
    ] {
        figures.push((
            name,
            connection.median_get(token, rounds, |round| path.replace("{}", &old[round % old.len()])).await,
        ));
    }
    figures.push(("stats by role", connection.median_get(ADMIN, 10, |_| "/stats?group_by=role".into()).await));
    figures.push((
        "stats since a moment in the busiest minute",
        connection.median_get(ADMIN, 5, |_| "/stats?since=70s".into()).await,
    ));
    let mut browser = rig.signed_in().await;
    for (name, path) in [
        ("board: needs you", "/board"),
        ("board: tasks", "/board/tasks"),
        ("board: search", "/board/tasks?q=export"),
        ("board: a task", "/board/tasks/{}"),
    ] {
        figures.push((name, browser.median_get("", 20, |round| path.replace("{}", &old[round])).await));
    }
    let mut claims = Times::default();
    for _ in &ids {
        claims.0.push(connection.timed(team.backend, "POST /claim", "").await);
    }
    figures.push(("claim", claims.median()));
    figures.push(("write, one client", load::run(rig, 1, Duration::from_secs(60), 300).await.1.median()));
    figures.push(("1,000 writes, 64 clients", 1e6 / load::run_for(rig, 64, 10).await.0));
    figures
}

pub async fn scale() {
    let (rig, mut samples) = (Rig::start().await, Vec::new());
    let large = std::env::var("TASKS").map_or(1_000_000, |count| count.parse().unwrap());
    for size in [10_000, large] {
        load::run(&rig, 64, Duration::from_secs(1800), size - rig.number("select count(*) from task").await).await;
        // What autovacuum does within a minute, so that both sizes are measured in the same state.
        rig.sql("vacuum analyze").await;
        samples.push(sample(&rig, 500).await);
    }
    for ((name, small), (_, large_time)) in samples[0].iter().zip(&samples[1]) {
        show(name, format!("{small:.2} ms at 10,000 tasks, {large_time:.2} ms at {large}: {:.2}x", large_time / small));
    }
}

pub async fn soak() {
    let rig = Rig::start().await;
    let mut first = None;
    for minute in 1..=10 {
        let (rate, mut times) = load::run_for(&rig, 64, 60).await;
        let (outbox, backlog) = (rig.number(OUTBOX_ROWS).await, rig.number(INDEX_BACKLOG).await);
        let (share, p99, memory) =
            (rate / *first.get_or_insert(rate) * 100.0, times.percentile(0.99), rig.memory("VmRSS"));
        let behind = backlog as f64 / rate;
        println!(
            "  minute {minute:<2} {rate:.0} a second ({share:.0}%), p99 {p99:.1} ms, {outbox} outbox rows, search {behind:.1} s behind, {memory:.0} MB"
        );
    }
}
