//! Three real replicas under seeded faults, judged by a checker that shares no code with them.

mod checker;
mod cluster;
mod observers;
mod workload;

use crate::support::*;
use checker::Observed;
use cluster::Cluster;
use rand::SeedableRng;
use rand::rngs::StdRng;
use std::sync::Arc;
use std::time::{Duration, Instant};
use workload::Workload;

struct Plan {
    seed: u64,
    faults: usize,
    writes: usize,
    clients: usize,
    longest_stall: Duration,
    time_limit: Duration,
    /// SQL that plants a bug.
    sabotage: &'static str,
}

const SHORT: Plan = Plan {
    seed: 7420,
    faults: 8,
    writes: 1500,
    clients: 12,
    longest_stall: Duration::from_millis(400),
    time_limit: Duration::from_secs(240),
    sabotage: "",
};

async fn run(plan: Plan) -> Vec<String> {
    let started = Instant::now();
    let mut cluster = Cluster::start().await;
    cluster.sql(plan.sabotage).await;
    let workload = Arc::new(Workload::prepare(cluster.urls()).await);
    let receiver = observers::Receiver::subscribe(&workload.admin, Value::Null).await;
    let of_closes = observers::Receiver::subscribe(&workload.admin, json!(["retest_passed"])).await;
    let reader = observers::Reader::follow(cluster.urls());
    let mut clients = tokio::task::JoinSet::new();
    (0..plan.clients as u64).for_each(|client| {
        drop(clients.spawn(workload.clone().client(client, StdRng::seed_from_u64(plan.seed ^ client))))
    });
    let running = async {
        let mut dice = StdRng::seed_from_u64(plan.seed);
        for (number, fault) in cluster::schedule(plan.faults, &mut dice).into_iter().enumerate() {
            workload.until_acknowledged(plan.writes * (number + 1) / (plan.faults + 1)).await;
            cluster.inflict(fault, &receiver, plan.longest_stall, &mut dice).await;
        }
        workload.until_acknowledged(plan.writes).await;
        workload.stop();
        clients.join_all().await;
        reader.until_at(cluster.settle().await).await;
    };
    tokio::time::timeout(plan.time_limit, running).await.expect("the run ends within its time limit");
    let (acknowledged, retries) = workload.results();
    let mut observed =
        Observed { acknowledged, events: cluster.events().await, feed: reader.heard(), webhooks: receiver.heard() };
    // The older tasks took other steps than the checker knows. `verify` judges those.
    let older = &cluster.older_tasks;
    let kept =
        observed.events.iter().filter(|event| older.get(&event.task).is_some_and(|last| event.seq <= *last as u64));
    assert_eq!(kept.count() as i32, older.values().sum::<i32>());
    observed.events.retain(|event| !older.contains_key(&event.task));
    observed.feed.retain(|(task, _)| !older.contains_key(task));
    let writes = observed.acknowledged.len();
    let events = observed.events.len();
    let calls = observed.webhooks.len();
    let mut violations = checker::check(&observed);
    violations.extend(checker::hears_each_close(&observed, &of_closes.heard()));
    violations.extend(cluster.verify().await);
    let secrets = cluster
        .number(
            "select count(*) from (select doc from event union all select doc from reply) d where doc like '%hush-%'",
        )
        .await;
    violations.extend((secrets > 0).then(|| format!("{secrets} rows have a text that was redacted")));
    println!(
        "{} faults, {writes} acknowledged writes, {retries} retries, {events} events, {calls} webhook calls, {} violations, {:.0} s",
        plan.faults,
        violations.len(),
        started.elapsed().as_secs_f64()
    );
    violations
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_acknowledged_is_lost_or_doubled() {
    assert_eq!(run(SHORT).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_checker_catches_planted_bugs() {
    // The ledger forgets the idempotency keys of some writes, and loses some outbox rows.
    let sabotage = "create function lose() returns trigger language plpgsql as 'begin return null; end';
        create trigger forget before insert on reply for each row when (new.doc like '%\"OPEN\"%') execute function lose();
        create trigger drop_row before insert on outbox for each row when (new.seq = 3) execute function lose()";
    let violations = run(Plan { faults: 0, writes: 400, sabotage, ..SHORT }).await.join("\n");
    for words in ["stored 2 times", "the feed has", "was never delivered"] {
        assert!(violations.contains(words), "`{words}` is missing from:\n{violations}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes up to twenty minutes, in a release build"]
async fn long_run() {
    let plan = Plan {
        faults: 200,
        writes: 1_000_000,
        clients: 96,
        longest_stall: Duration::from_secs(7),
        time_limit: Duration::from_secs(1800),
        ..SHORT
    };
    let violations =
        run(Plan { seed: std::env::var("SEED").map_or(plan.seed, |seed| seed.parse().unwrap()), ..plan }).await;
    assert!(violations.is_empty(), "{:#?}", &violations[..violations.len().min(20)]);
}

fn describe(task: &str, seq: u64) -> String {
    format!("{task} #{seq}")
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
