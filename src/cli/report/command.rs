//! Running a job's command as if nothing stood between it and the CI service.

use crate::client::tee::Tee;
use crate::reports::MAX_REPORT_BYTES;
use futures_util::future::OptionFuture;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

pub struct Ended {
    /// As a shell gives it.
    pub code: u8,
    pub output: Vec<u8>,
    stopped_by: Option<Signal>,
}

impl Ended {
    /// A job that was stopped has not run all of its tests, however cleanly it shut down.
    pub fn reported_code(&self) -> u8 {
        self.stopped_by.filter(|_| self.code == 0).map_or(self.code, |signal| 128 + signal as u8)
    }
}

pub async fn run(words: &[String], keeps_output: bool) -> io::Result<Ended> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut command = Command::new(&words[0]);
    // The code under test has no business with the token that vouches for it.
    command.args(&words[1..]).env_remove("TASKLEDGER_TOKEN");
    let mut child = match command.stdout(if keeps_output { Stdio::piped() } else { Stdio::inherit() }).spawn() {
        Ok(child) => child,
        Err(error) => {
            anstream::eprintln!("taskledger: `{}` does not start: {error}", words[0]);
            return Ok(Ended {
                code: if error.kind() == ErrorKind::NotFound { 127 } else { 126 },
                output: vec![],
                stopped_by: None,
            });
        }
    };
    let passing_on = child.stdout.take().map(|output| Tee::start(output, tokio::io::stdout(), keep_the_start));
    let mut stopped_by = None;
    let status = loop {
        let received = tokio::select! {
            status = child.wait() => break status?,
            _ = terminate.recv() => Signal::SIGTERM,
            _ = interrupt.recv() => Signal::SIGINT,
        };
        stopped_by = Some(received);
        if let Some(id) = child.id() {
            let _ = kill(Pid::from_raw(id as i32), received);
        }
    };
    let output = OptionFuture::from(passing_on.map(Tee::finish)).await.unwrap_or_default();
    Ok(Ended { code: status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8, output, stopped_by })
}

/// Keeps enough to tell that it is over the limit.
fn keep_the_start(kept: &mut Vec<u8>, piece: &[u8]) {
    if kept.len() as u64 <= MAX_REPORT_BYTES {
        kept.extend_from_slice(piece);
    }
}
