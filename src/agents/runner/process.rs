//! The agent's process, and everything that it starts.

use crate::client::Client;
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

/// Leads the agent's process group, and kills it when its input closes: that is, when the runner dies, however it dies.
const WATCHER: &str = "trap '' TERM; read -r _; kill -KILL 0";
const GRACE: Duration = Duration::from_secs(5);
/// Twice the most that an answer can be.
const OUTPUT_KEPT: usize = 2 << 20;

pub struct Agent {
    child: Child,
    /// Holds the watcher's input open.
    watcher: Child,
    group: Pid,
    output: Arc<Mutex<Vec<u8>>>,
    reading: JoinHandle<()>,
}

impl Agent {
    pub fn start(
        words: &[String],
        client: &Client,
        task_id: &str,
        folder: Option<&Path>,
        input: String,
    ) -> Result<Agent> {
        let watcher = Command::new("/bin/sh")
            .args(["-c", WATCHER])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = watcher.id().context("the watcher has already gone")? as i32;
        // A relative path means what it meant where the runner was started, not in the worktree.
        let mut command = Command::new(if words[0].contains('/') {
            std::path::absolute(&words[0])?
        } else {
            words[0].as_str().into()
        });
        command
            .args(&words[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(group)
            .env_remove("TASKLEDGER_ADMIN_TOKEN");
        command
            .env("TASKLEDGER_URL", client.url.as_str().trim_end_matches('/'))
            .env("TASKLEDGER_TOKEN", &client.token)
            .env("TASKLEDGER_TASK", task_id);
        command
            .envs(client.instance.iter().map(|instance| ("TASKLEDGER_INSTANCE", instance)))
            .current_dir(folder.unwrap_or(Path::new(".")));
        let mut child = command.spawn().with_context(|| format!("`{}` does not start", words[0]))?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both were piped");
        // An agent need not read its input.
        tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        let output = Arc::default();
        Ok(Agent {
            child,
            watcher,
            group: Pid::from_raw(group),
            reading: tokio::spawn(pass_on(stdout, Arc::clone(&output))),
            output,
        })
    }

    pub async fn exited(&mut self) -> std::io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Ends whatever is still running, and gives the last line that was printed.
    pub async fn finish(mut self) -> String {
        let _ = killpg(self.group, Signal::SIGTERM);
        let _ = timeout(GRACE, self.child.wait()).await;
        // Waiting closes its input.
        let _ = self.watcher.wait().await;
        let _ = self.child.kill().await;
        let _ = timeout(Duration::from_secs(1), self.reading).await;
        let output = anstream::adapter::strip_bytes(&self.output.lock().unwrap()).into_vec();
        // Models like to fence their JSON.
        let is_answer = |line: &&str| !line.is_empty() && *line != "```";
        String::from_utf8_lossy(&output).lines().map(str::trim).rfind(is_answer).unwrap_or_default().into()
    }
}

async fn pass_on(mut from: ChildStdout, kept: Arc<Mutex<Vec<u8>>>) {
    let mut piece = vec![0; 16 * 1024];
    let mut stdout = tokio::io::stdout();
    while let Ok(count @ 1..) = from.read(&mut piece).await {
        {
            let mut kept = kept.lock().unwrap();
            if kept.len() > 2 * OUTPUT_KEPT {
                kept.drain(..OUTPUT_KEPT);
            }
            kept.extend_from_slice(&piece[..count]);
        }
        let _ = stdout.write_all(&piece[..count]).await;
        let _ = stdout.flush().await;
    }
}
