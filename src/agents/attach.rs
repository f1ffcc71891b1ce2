//! `taskledger attach` and `download`: files by their paths.

use super::guard;
use crate::client::{Client, Connection, Sending, read_up_to, render};
use crate::domain::attachment::{self, MAX_ATTACHMENT_BYTES};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::operations::named;
use serde_json::{Map, Value, json};
use std::io::{IsTerminal, Write};
use std::path::Path;

/// Attach a file of up to 32 MiB to a task
#[derive(clap::Args)]
#[command(after_help = "Example:\n  taskledger attach export-stall-23 server.log")]
pub struct Attach {
    task_id: String,
    /// The file, or `-` for standard input
    path: String,
    /// What to call it [default: the file's name]
    #[arg(long)]
    name: Option<String>,
}

impl Attach {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let mut arguments = Map::from_iter([("task_id".into(), self.task_id.into())]);
        arguments.extend(self.name.map(|name| ("name".into(), name.into())));
        let reply = send(&connection.client()?, &self.path, arguments).await?;
        if connection.json { render::print_json(&reply) } else { render::reply("attach", &reply) }
    }
}

/// The ledger's secrets are refused here as the hook refuses them, since no hook may be watching.
pub async fn send(client: &Client, path: &str, mut arguments: Map<String, Value>) -> Result<Value> {
    if let Some(denial) = guard::check_reading(Path::new(path)) {
        return Err(Code::Forbidden.because(denial));
    }
    let bytes = read_up_to(path, MAX_ATTACHMENT_BYTES, attachment::too_large)
        .map_err(|error| error.downcast().unwrap_or_else(|error| Refusal::invalid(format!("{error:#}"))))?;
    let file_name = Path::new(path).file_name().filter(|_| path != "-");
    arguments.entry("name").or_insert(json!(file_name.map_or("input".into(), |name| name.to_string_lossy())));
    client.send(named("attach"), Sending { arguments, upload: Some(bytes.into()), idempotency_key: None }).await
}

/// Write an attachment's bytes to standard output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  taskledger download export-stall-23 ID > server.log")]
pub struct Download {
    task_id: String,
    attachment_id: String,
}

impl Download {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        anyhow::ensure!(
            !std::io::stdout().is_terminal(),
            "a file's bytes could steer this terminal; add `> FILE`, or read it with `taskledger attachment`"
        );
        let bytes = connection.client()?.download(&self.task_id, &self.attachment_id).await?;
        Ok(std::io::stdout().write_all(&bytes)?)
    }
}
