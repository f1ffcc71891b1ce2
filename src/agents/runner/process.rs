//! The agent's process, and everything that it starts.

use crate::client::paths::SECRET_VARIABLES;
use crate::client::tee::Tee;
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

/// Leads the agent's process group, and kills it when its input closes: that is, when the runner dies, however it dies.
const WATCHER: &str = "trap '' TERM; read -r _; kill -KILL 0";
const GRACE: Duration = Duration::from_secs(5);
/// Of each stream. An answer can be 1 MiB, and a program's usage is spread over all that it prints.
const OUTPUT_KEPT: usize = 32 << 20;

pub struct Process {
    child: Child,
    /// Holds the watcher's input open.
    watcher: Child,
    group: Pid,
    streams: [Tee; 2],
}

pub struct Printed {
    pub out: String,
    pub err: String,
}

impl Process {
    pub fn start(words: &[String], variables: &[(&str, String)], folder: &Path, input: String) -> Result<Process> {
        let watcher = Command::new("/bin/sh")
            .args(["-c", WATCHER])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = watcher.id().context("the watcher has already gone")? as i32;
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(group);
        for name in SECRET_VARIABLES {
            command.env_remove(name);
        }
        // Some programs believe PWD over their working folder.
        command.envs(variables.iter().cloned()).env("PWD", folder).current_dir(folder);
        let mut child = command.spawn().with_context(|| format!("`{}` does not start", words[0]))?;
        let mut stdin = child.stdin.take().expect("it was piped");
        // An agent need not read its input.
        tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        let streams = [
            Tee::start(child.stdout.take().expect("it was piped"), tokio::io::stdout(), keep_the_end),
            Tee::start(child.stderr.take().expect("it was piped"), tokio::io::stderr(), keep_the_end),
        ];
        Ok(Process { child, watcher, group: Pid::from_raw(group), streams })
    }

    pub async fn exited(&mut self) -> std::io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Ends whatever is still running.
    pub async fn finish(mut self) -> Printed {
        let _ = killpg(self.group, Signal::SIGTERM);
        let _ = timeout(GRACE, self.child.wait()).await;
        // Waiting closes its input.
        let _ = self.watcher.wait().await;
        let _ = self.child.kill().await;
        let [out, err] = self.streams;
        let (out, err) = tokio::join!(out.finish(), err.finish());
        Printed { out: plain_text(&out), err: plain_text(&err) }
    }
}

fn keep_the_end(kept: &mut Vec<u8>, piece: &[u8]) {
    if kept.len() > 2 * OUTPUT_KEPT {
        kept.drain(..OUTPUT_KEPT);
    }
    kept.extend_from_slice(piece);
}

fn plain_text(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(printed).replace('\0', "");
    if text.contains('\x1b') { anstream::adapter::strip_str(&text).to_string() } else { text }
}
