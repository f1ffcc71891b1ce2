//! Attachments, and taking text out again.

use crate::client::Times;
use crate::features::held_task;
use crate::rig::{ADMIN, Rig};
use crate::{load, show};
use serde_json::json;
use std::cell::Cell;
use std::time::{Duration, Instant};

fn milliseconds(time: Duration) -> String {
    format!("{:.0} ms", time.as_secs_f64() * 1e3)
}

pub async fn run() {
    let rig = Rig::start().await;
    let team = rig.team;
    let mut connection = rig.connect().await;
    let mut writer = rig.connect().await;
    for (bytes, entries) in [(20_000, 0), (30_000_000, 9500)] {
        let id = held_task(&mut connection, team, entries, 100).await;
        let mut log = String::new();
        while log.len() < bytes {
            log += &(load::sentence(12) + "\n");
        }
        log += "the needle-4471\n";
        let heartbeat = format!("POST /tasks/{id}/heartbeat");
        let [mut alone, mut beside] = [Times::default(), Times::default()];
        for _ in 0..200 {
            alone.0.push(writer.timed(team.backend, &heartbeat, "{}").await);
        }
        let is_done = Cell::new(false);
        let uploading = async {
            let started = Instant::now();
            let reply = connection.send(team.backend, &format!("POST /tasks/{id}/attachments?name=log"), &log).await;
            is_done.set(true);
            (serde_json::from_str::<serde_json::Value>(reply).unwrap(), started.elapsed())
        };
        let writing = async {
            while !is_done.get() {
                beside.0.push(writer.timed(team.backend, &heartbeat, "{}").await);
            }
        };
        let ((attached, time), ()) = tokio::join!(uploading, writing);
        show(&format!("attach {bytes} bytes to a task of {entries} entries"), milliseconds(time));
        let figures =
            |times: &mut Times| format!("median {:.2} ms, p99 {:.1} ms", times.median(), times.percentile(0.99));
        show("  its own writes, before and meanwhile", format!("{}; {}", figures(&mut alone), figures(&mut beside)));
        let path = format!("/tasks/{id}/attachments/{}", attached["id"].as_str().unwrap());
        for (what, rest) in
            [("download", ""), ("its first lines", "/excerpt"), ("search to its end", "/excerpt?q=needle-4471")]
        {
            show(
                &format!("  {what}"),
                format!("{:.1} ms", connection.median_get(team.backend, 5, &(path.clone() + rest)).await),
            );
        }
        show("  memory, peak", format!("{:.0} MB", rig.memory("VmHWM")));
        let redaction = json!({"text": "needle-4471", "reason": "A key"}).to_string();
        show("  redact", milliseconds(connection.timed(ADMIN, &format!("POST /tasks/{id}/redact"), &redaction).await));
        connection
            .json(ADMIN, &format!("POST /tasks/{id}/cancel"), json!({"expected_version": 4, "reason": "Done"}))
            .await;
        show("  erase", milliseconds(connection.timed(ADMIN, &format!("DELETE /tasks/{id}"), "").await));
    }
}
