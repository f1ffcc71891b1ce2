//! The write path: against the baseline, and over time.

use crate::load::{CLIENTS, IN_FLIGHT, Load};
use crate::rig::Rig;
use crate::show;

const OUTBOX_ROWS: &str = "select count(*) from outbox";

pub async fn against_baseline() {
    let mut rig = Rig::start().await;
    show("memory, idle", format!("{:.0} MB", rig.memory("VmRSS")));
    // A connection reports its counts up to a second late, and taking one here is a transaction too.
    let transactions = async || {
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        rig.number("select pg_stat_get_db_xact_commit(oid) from pg_database where datname = current_database()").await
    };
    let idle = -transactions().await + transactions().await;
    show("transactions, idle", format!("{:.1} a second", idle as f64 / 5.0));
    let load = Load::prepare(&rig, IN_FLIGHT, 0.0).await;
    rig.until_indexed().await;
    let before = rig.baseline().await;
    let (rate, mut times) = load.run(&rig, CLIENTS, 20).await;
    let outbox = rig.number(OUTBOX_ROWS).await;
    let backlog = rig.index_backlog().await;
    // On both sides of the load, since a shared machine's speed drifts.
    rig.until_indexed().await;
    let after = rig.baseline().await;
    let baseline = f64::midpoint(before, after);
    show("baseline: a bare SQL transaction, 16 connections", format!("{before:.0} a second before, {after:.0} after"));
    show("64 clients for 20 s", format!("{rate:.0} writes a second, {:.2}x the baseline", rate / baseline));
    show("  latency", format!("median {:.1} ms, p99 {:.1} ms", times.median(), times.percentile(0.99)));
    show("  behind at the end", format!("{outbox} outbox rows, search by {:.1} s of writes", backlog as f64 / rate));
    show("  memory, peak", format!("{:.0} MB", rig.memory("VmHWM")));
    let (_, mut times) = load.run(&rig, 1, 5).await;
    show("one client", format!("median {:.2} ms, p99 {:.2} ms", times.median(), times.percentile(0.99)));
    show("ready after a restart on that data", format!("{:.2} s", rig.restart().as_secs_f64()));
}

/// By short turns, so that both meet the machine at the same speed.
pub async fn mixed() {
    const TURNS: usize = 30;
    let rig = Rig::start().await;
    let loads = [Load::prepare(&rig, IN_FLIGHT, 0.0).await, Load::prepare(&rig, IN_FLIGHT, 0.05).await];
    let mut rates = [0.0; 2];
    for turn in [0, 1, 1, 0].into_iter().cycle().take(2 * TURNS) {
        rates[turn] += loads[turn].run(&rig, CLIENTS, 1).await.0 / TURNS as f64;
    }
    let [plain, mixed] = rates;
    let figure = format!("{mixed:.0} writes a second, {:.0}% of the plain {plain:.0}", mixed / plain * 100.0);
    show("with 5% reports, links and locks", figure);
}

pub async fn soak() {
    let rig = Rig::start().await;
    let load = Load::prepare(&rig, IN_FLIGHT, 0.0).await;
    let mut first = None;
    for minute in 1..=10 {
        let (rate, mut times) = load.run(&rig, CLIENTS, 60).await;
        let outbox = rig.number(OUTBOX_ROWS).await;
        let backlog = rig.index_backlog().await;
        let share = rate / *first.get_or_insert(rate) * 100.0;
        let p99 = times.percentile(0.99);
        let memory = rig.memory("VmRSS");
        let behind = backlog as f64 / rate;
        println!(
            "  minute {minute:<2} {rate:.0} a second ({share:.0}%), p99 {p99:.1} ms, {outbox} outbox rows, search {behind:.1} s behind, {memory:.0} MB"
        );
    }
}
