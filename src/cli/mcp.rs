//! `taskledger mcp`: the MCP door over standard input and output, in front of a running ledger.

use crate::agents::profiles::Identity;
use crate::client::{Client, Connection, Sending};
use crate::domain::refusal::Result;
use crate::doors::mcp::{self, Backend, ToolCall};
use serde_json::Value;

/// Serve MCP on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  TASKLEDGER_TOKEN=... taskledger mcp")]
pub struct Mcp {
    #[command(flatten)]
    identity: Identity,
}

/// With no usable token the server still starts, and each call tells the model what is wrong.
impl Backend for Result<Client> {
    async fn perform(&self, call: Result<ToolCall>, _: &rmcp::model::Extensions) -> Result<Value> {
        let ToolCall { operation, arguments, idempotency_key } = call?;
        self.as_ref().map_err(Clone::clone)?.send(operation, Sending { arguments, idempotency_key, upload: None }).await
    }
}

impl Mcp {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        mcp::serve_stdio(self.identity.client(connection)).await
    }
}
