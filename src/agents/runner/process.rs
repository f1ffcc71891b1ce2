//! The agent's process, and everything that it starts.

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

/// Leads the agent's process group, and kills it when its input closes: that is, when the runner dies, however it dies.
const WATCHER: &str = "trap '' TERM; read -r _; kill -KILL 0";
const GRACE: Duration = Duration::from_secs(5);
/// Of each stream. An answer can be 1 MiB, and a program's usage is spread over all that it prints.
const OUTPUT_KEPT: usize = 32 << 20;
const SECRET_VARIABLES: [&str; 2] = ["TASKLEDGER_ADMIN_TOKEN", "TASKLEDGER_DATABASE_URL"];

pub struct Process {
    child: Child,
    /// Holds the watcher's input open.
    watcher: Child,
    group: Pid,
    streams: [Stream; 2],
}

struct Stream {
    kept: Arc<Mutex<Vec<u8>>>,
    reading: JoinHandle<()>,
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
            Stream::passing_on(child.stdout.take().expect("it was piped"), tokio::io::stdout()),
            Stream::passing_on(child.stderr.take().expect("it was piped"), tokio::io::stderr()),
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
        let (out, err) = tokio::join!(out.text(), err.text());
        Printed { out, err }
    }
}

impl Stream {
    fn passing_on(
        mut from: impl AsyncRead + Unpin + Send + 'static,
        mut to: impl AsyncWrite + Unpin + Send + 'static,
    ) -> Stream {
        let kept = Arc::<Mutex<Vec<u8>>>::default();
        let keeping = kept.clone();
        let reading = tokio::spawn(async move {
            let mut piece = vec![0; 16 * 1024];
            while let Ok(count @ 1..) = from.read(&mut piece).await {
                {
                    let mut kept = keeping.lock().unwrap();
                    if kept.len() > 2 * OUTPUT_KEPT {
                        kept.drain(..OUTPUT_KEPT);
                    }
                    kept.extend_from_slice(&piece[..count]);
                }
                let _ = to.write_all(&piece[..count]).await;
                let _ = to.flush().await;
            }
        });
        Stream { kept, reading }
    }

    async fn text(self) -> String {
        let _ = timeout(Duration::from_secs(1), self.reading).await;
        let text = String::from_utf8_lossy(&self.kept.lock().unwrap()).replace('\0', "");
        if text.contains('\x1b') { anstream::adapter::strip_str(&text).to_string() } else { text }
    }
}
