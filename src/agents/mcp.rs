//! `taskledger mcp`: the MCP door over standard input and output, in front of a running ledger.

use super::profiles::{Identity, task_under_runner};
use super::session::Session;
use crate::api::views::SessionView;
use crate::client::{Connection, Sending};
use crate::domain::refusal::{Refusal, Result};
use crate::doors::mcp::{self, Backend, PATH_ARGUMENT, ToolCall};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Serve MCP on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  TASKLEDGER_TOKEN=... taskledger mcp")]
pub struct Mcp {
    #[command(flatten)]
    identity: Identity,
}

/// One server can serve several sessions of a program.
#[derive(Clone)]
struct Sessions {
    identity: Identity,
    connection: Connection,
    known: Arc<Mutex<HashMap<Option<String>, Arc<Session>>>>,
}

impl Mcp {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let sessions = Sessions { identity: self.identity, connection: connection.clone(), known: Arc::default() };
        // With no usable token the server still starts, and each call tells the model what is wrong.
        let _ = sessions.named(None);
        mcp::serve_stdio(sessions).await
    }
}

impl Sessions {
    fn named(&self, id: Option<String>) -> Result<Arc<Session>> {
        let id = id.or_else(|| std::env::var(self.identity.program?.adapter().session_variable()?).ok());
        let mut known = self.known.lock().unwrap();
        if let Some(session) = known.get(&id) {
            return Ok(session.clone());
        }
        let session = Arc::new(Session::of(self.identity.client(&self.connection, id.as_deref())?));
        tokio::spawn(keep_leases(session.clone()));
        known.insert(id, session.clone());
        Ok(session)
    }
}

/// No hook runs during one long tool call. This process lives as long as the program, and so can speak for it.
async fn keep_leases(session: Arc<Session>) {
    let _running = session.mark_running();
    loop {
        let mut pause = Duration::from_millis(500);
        if task_under_runner().is_none()
            && session.is_busy()
            && session.memory().has_task()
            && let Ok(view) = session.client.call::<SessionView>("session", json!({})).await
        {
            session.renew_leases(&view).await;
            pause = super::session::heartbeat_pause(view.lease_seconds);
        }
        tokio::time::sleep(pause).await;
    }
}

impl Backend for Sessions {
    async fn perform(&self, call: Result<ToolCall>, _: &rmcp::model::Extensions) -> Result<Value> {
        let ToolCall { operation, mut arguments, idempotency_key, session } = call?;
        let session = self.named(session)?;
        if operation.upload.is_some() {
            let path = arguments.shift_remove(PATH_ARGUMENT).unwrap_or_default();
            // Standard input is the program's line to this server, and a pipe might never end.
            let path = path.as_str().filter(|path| *path != "-" && std::path::Path::new(path).is_file());
            let path = path.ok_or_else(|| Refusal::invalid("`path` must name a file. An absolute path is surest."))?;
            return super::attach::send(&session.client, path, arguments).await;
        }
        let reply = session.client.send(operation, Sending { arguments, idempotency_key, upload: None }).await?;
        if let Some(task) = operation.is_write().then(|| serde_json::from_value(reply.clone()).ok()).flatten() {
            session.note_written(&task);
        }
        Ok(reply)
    }
}
