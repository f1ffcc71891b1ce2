//! The server's log on standard error: JSON lines, or text on a terminal.

use crate::telemetry::Telemetry;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::Duration;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

/// Lines gather here and are written ten times a second, so that a slow or stuck reader of the log never holds up a request.
static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());
const MAX_PENDING_BYTES: usize = 4 << 20;

struct Pending;

impl Write for Pending {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let mut pending = PENDING.lock().unwrap();
        if pending.len() < MAX_PENDING_BYTES {
            pending.extend_from_slice(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn start(telemetry: Option<&Telemetry>) {
    let filter = EnvFilter::try_from_env("TASKLEDGER_LOG").unwrap_or_else(|_| "warn,taskledger=info".into());
    let log = fmt::layer().with_target(false).with_writer(|| Pending);
    let log = match std::io::stderr().is_terminal() {
        true => log.boxed(),
        false => log.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(log.with_filter(filter)).with(telemetry.map(Telemetry::layer)).init();
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(Duration::from_millis(100));
            write_pending();
        }
    });
}

fn write_pending() {
    let mut stderr = std::io::stderr().lock();
    let lines = std::mem::take(&mut *PENDING.lock().unwrap());
    let _ = stderr.write_all(&lines);
}

pub async fn flush() {
    let _ = tokio::time::timeout(Duration::from_secs(1), tokio::task::spawn_blocking(write_pending)).await;
}
