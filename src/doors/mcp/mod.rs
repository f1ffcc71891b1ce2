//! The MCP door: twelve tools over the table of operations, stateless, in both protocol revisions.

mod replies;
mod tools;

use crate::api::reply::Reply;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::doors::http::request::{Incoming, step_aside_for};
use crate::doors::http::response::holding;
use crate::heavy;
use crate::ledger::{Call, Ledger};
use crate::operations::Operation;
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::routing::any;
use rmcp::model::*;
use rmcp::service::{RequestContext, RoleServer};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, ServerHandler, ServiceExt};
use serde_json::{Map, Value};
use std::sync::{Arc, Mutex};

/// One tool call, as an operation.
pub struct ToolCall {
    pub operation: &'static Operation,
    pub arguments: Map<String, Value>,
    pub idempotency_key: Option<String>,
    /// The agent program's id for the session that makes the call.
    pub session: Option<String>,
}

/// Where a hook puts the session's id, for programs that do not send it themselves.
pub const SESSION_ARGUMENT: &str = "_session";

/// Names the local file to upload, so that its bytes do not pass through the model.
pub const PATH_ARGUMENT: &str = "path";

/// What carries a tool call out: the ledger in this process, or a client of another.
pub trait Backend: Clone + Send + Sync + 'static {
    /// No content reads as null, and Markdown as a string.
    /// `call` is a refusal if the arguments name no operation.
    fn perform(&self, call: Result<ToolCall>, request: &Extensions) -> impl Future<Output = Result<Value>> + Send;
}

#[derive(Clone)]
struct Door<B>(B);

impl<B: Backend> ServerHandler for Door<B> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("taskledger", env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = tools::named(&request.name).ok_or_else(|| {
            ErrorData::invalid_params(
                "There is no such tool. Other commands are operations of the tools `command`, `guard` and `read`.",
                None,
            )
        })?;
        let session = context.meta.get("sessionId").and_then(Value::as_str).map(String::from);
        let call = tool.call(request.arguments.unwrap_or_default(), session);
        let asked = call.as_ref().ok().map(replies::Asked::of);
        let performing = self.0.perform(call, &context.extensions);
        // A claim that nobody is waiting for any more must not go on to take a task.
        let outcome = context
            .ct
            .run_until_cancelled(performing)
            .await
            .ok_or_else(|| ErrorData::internal_error("The call was canceled.", None))?;
        Ok(CallToolResponse::Complete(match outcome {
            Ok(mut reply) => {
                let asked = asked.expect("a call that succeeded named an operation");
                let image =
                    replies::take_image(&mut reply).map(|(data, media_type)| ContentBlock::image(data, media_type));
                CallToolResult::success([ContentBlock::text(asked.reply(reply))].into_iter().chain(image).collect())
            }
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(replies::refusal(&refusal))]),
        }))
    }
}

/// What passes between a request and its tool, which rmcp runs in another task.
struct Carried {
    call: Mutex<Option<Call>>,
    body_bytes: usize,
    /// If the tool's work was heavy.
    turn: Mutex<Option<heavy::Turn>>,
}

impl Backend for Ledger {
    async fn perform(&self, tool_call: Result<ToolCall>, request: &Extensions) -> Result<Value> {
        let carried = request.get::<Parts>().and_then(|parts| parts.extensions.get::<Arc<Carried>>());
        let carried = carried.expect("every request has it");
        let prepared = tool_call.and_then(|ToolCall { operation, arguments, idempotency_key, .. }| {
            if operation.upload.is_some() {
                return Err(Refusal::invalid(
                    "This server is not on your machine, and cannot read your files. Run `taskledger attach TASK PATH`, or POST the file to /tasks/TASK/attachments?name=NAME.",
                ));
            }
            let call = carried.call.lock().unwrap().take();
            let mut call = call.ok_or_else(|| Refusal::invalid("Send one call in each request."))?;
            if let Some(key) = idempotency_key {
                call.set_idempotency_key(&key)?;
            }
            Ok((operation, call, arguments))
        });
        let (operation, call, arguments) =
            prepared.inspect_err(|refusal| self.metrics.count_request("mcp", Some(refusal.code), 0.0))?;
        let ledger = self.clone();
        let body_bytes = carried.body_bytes;
        let performing = async move {
            step_aside_for(body_bytes, &call).await?;
            operation.invoke_flat(&ledger, call, arguments).await.map(Reply::into_value)
        };
        let (reply, turn) = heavy::movable(performing).await;
        *carried.turn.lock().unwrap() = turn;
        reply
    }
}

pub fn routes(ledger: &Ledger) -> Router<Ledger> {
    // Every request needs a bearer token, which a page that rebinds a name to this host cannot have.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let door = Door(ledger.clone());
    let service = Arc::new(StreamableHttpService::new(
        move || Ok(door.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    ));
    let handle = any(move |State(ledger): State<Ledger>, request: Request| async move {
        let mut incoming = Incoming::new(request);
        let outcome = async {
            let call = incoming.authenticate(&ledger).await?;
            if incoming.is_from_another_site() {
                return Err(Code::Forbidden.because("Pages on other origins may not call this."));
            }
            let body = incoming.bytes_here(&ledger, &call).await?;
            let carried = Arc::new(Carried { call: Some(call).into(), body_bytes: body.len(), turn: None.into() });
            let mut request = Request::from_parts(incoming.parts.clone(), Body::from(body));
            request.extensions_mut().insert(carried.clone());
            let response = service.handle(request).await.map(Body::new);
            Ok(holding(response, carried.turn.lock().unwrap().take()))
        };
        match outcome.await {
            Ok(response) => incoming.finish("mcp", Ok(response)),
            Err(refusal) => incoming.turn_away(&ledger, "mcp", refusal),
        }
    });
    Router::new().route("/mcp", handle)
}

/// Serves standard input and output until the client hangs up.
pub async fn serve_stdio(backend: impl Backend) -> anyhow::Result<()> {
    Door(backend).serve((tokio::io::stdin(), tokio::io::stdout())).await?.waiting().await?;
    Ok(())
}
