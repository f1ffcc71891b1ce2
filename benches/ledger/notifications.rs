//! Webhooks and waiting clients.

use crate::client::{Times, framing};
use crate::rig::{ADMIN, Rig};
use crate::{load, show};
use serde_json::json;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::sleep;

/// Answers 204, and tells when each request came.
pub async fn receive(listener: TcpListener, arrivals: mpsc::UnboundedSender<Instant>) {
    while let Ok((mut stream, _)) = listener.accept().await {
        let arrivals = arrivals.clone();
        tokio::spawn(async move {
            let mut request = Vec::with_capacity(4096);
            while stream.read_buf(&mut request).await.is_ok_and(|count| count > 0) {
                if framing(&request).is_some_and(|(start, length)| request.len() >= start + length) {
                    request.clear();
                    let _ = (arrivals.send(Instant::now()), stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await);
                }
            }
        });
    }
}

pub async fn webhooks() {
    let rig = Rig::start().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut connection = rig.connect().await;
    connection
        .json(ADMIN, "POST /subscriptions", json!({"url": format!("http://{}/", listener.local_addr().unwrap())}))
        .await;
    let (sender, mut arrivals) = mpsc::unbounded_channel();
    tokio::spawn(receive(listener, sender));
    let mut times = Times::default();
    for _ in 0..300 {
        let sent = Instant::now();
        connection.json(rig.team.frontend, "POST /tasks", json!({"goal": load::goal()})).await;
        times.0.push(arrivals.recv().await.unwrap() - sent);
        sleep(Duration::from_millis(rand::random_range(0..20))).await;
    }
    show(
        "from sending a write to its webhook, light load",
        format!("median {:.1} ms, p99 {:.1} ms", times.median(), times.percentile(0.99)),
    );
    let load = load::Load::prepare(&rig, load::CLIENTS, 0.0).await;
    let started = Instant::now();
    let (rate, times) = load.run(&rig, load::CLIENTS, 15).await;
    let delivered = arrivals.len();
    let seconds = started.elapsed().as_secs_f64();
    let figure = format!(
        "{:.0} deliveries a second beside {rate:.0} writes, {} behind",
        delivered as f64 / seconds,
        times.0.len().saturating_sub(delivered)
    );
    show("one subscriber, 64 clients for 15 s", figure);
}

pub async fn waiting() {
    const WAITERS: usize = 1000;
    let rig = Rig::start().await;
    let (sender, mut wakings) = mpsc::unbounded_channel();
    let mut waiters = tokio::task::JoinSet::new();
    for _ in 0..WAITERS {
        let mut connection = rig.connect().await;
        let sender = sender.clone();
        let token = rig.team.backend;
        waiters.spawn(async move {
            while sender
                .send((!connection.send(token, "POST /claim?wait=55", "").await.is_empty()).then(Instant::now))
                .is_ok()
            {}
        });
    }
    let mut connection = rig.connect().await;
    while !connection.send(ADMIN, "GET /metrics", "").await.contains(&format!("waiting_clients {WAITERS}\n")) {
        sleep(Duration::from_millis(50)).await;
    }
    sleep(Duration::from_secs(1)).await;
    let open = rig.number("select count(*) - 1 from pg_stat_activity where backend_type = 'client backend'").await;
    let busy = rig
        .number("select count(*) - 1 from pg_stat_activity where backend_type = 'client backend' and state <> 'idle'")
        .await;
    show(
        "1,000 clients waiting in claim",
        format!("{busy} of {open} pooled connections in use, {:.0} MB", rig.memory("VmRSS")),
    );
    let mut times = Times::default();
    for _ in 0..300 {
        let body = format!(r#"{{"goal":"{}",{}}}"#, load::goal(), load::packet("backend"));
        let sent = Instant::now();
        connection.send(rig.team.frontend, "POST /tasks", &body).await;
        times.0.push(wakings.recv().await.flatten().expect("no wait runs out") - sent);
        sleep(Duration::from_millis(rand::random_range(0..20))).await;
    }
    show(
        "from sending an offer to one of them holding it",
        format!("median {:.1} ms, p99 {:.1} ms", times.median(), times.percentile(0.99)),
    );
    waiters.shutdown().await;
}
