//! The A2A 1.0 door, for requesters: JSON-RPC at `/a2a`, and the agent card.

mod card;
mod methods;
mod task;

use crate::domain::refusal::{Code, Refusal};
use crate::doors::http::request::Incoming;
use crate::ledger::{Call, Ledger};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::StreamExt;
use serde_json::{Value, json};
use std::convert::Infallible;

/// A JSON-RPC error.
struct Fault {
    code: i32,
    message: String,
    /// The ledger's own code and whether the task moved, if it is the ledger that refuses.
    metadata: Value,
}

const TASK_NOT_FOUND: i32 = -32001;
const NOT_CANCELABLE: i32 = -32002;
const NO_PUSH_NOTIFICATIONS: i32 = -32003;
const UNSUPPORTED_OPERATION: i32 = -32004;
const UNSUPPORTED_CONTENT: i32 = -32005;
const UNSUPPORTED_VERSION: i32 = -32009;
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;

fn reason_of(code: i32) -> &'static str {
    match code {
        TASK_NOT_FOUND => "TASK_NOT_FOUND",
        NOT_CANCELABLE => "TASK_NOT_CANCELABLE",
        NO_PUSH_NOTIFICATIONS => "PUSH_NOTIFICATION_NOT_SUPPORTED",
        UNSUPPORTED_OPERATION => "UNSUPPORTED_OPERATION",
        UNSUPPORTED_CONTENT => "CONTENT_TYPE_NOT_SUPPORTED",
        UNSUPPORTED_VERSION => "VERSION_NOT_SUPPORTED",
        PARSE_ERROR | INVALID_REQUEST => "INVALID_REQUEST",
        METHOD_NOT_FOUND => "METHOD_NOT_FOUND",
        INVALID_PARAMS => "INVALID_PARAMS",
        _ => "INTERNAL_ERROR",
    }
}

fn fault(code: i32, message: impl Into<String>) -> Fault {
    Fault { code, message: message.into(), metadata: json!({}) }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Fault {
        let has_ended = refusal.task.as_ref().is_some_and(|task| task.state.is_final());
        let code = match refusal.code {
            Code::NotFound => TASK_NOT_FOUND,
            Code::IllegalTransition if has_ended => UNSUPPORTED_OPERATION,
            Code::Internal | Code::Unavailable => INTERNAL_ERROR,
            _ => INVALID_PARAMS,
        };
        let name: &str = refusal.code.into();
        Fault {
            code,
            message: format!("{name}: {}", refusal.detail),
            metadata: json!({"code": name, "changed": refusal.changed.to_string()}),
        }
    }
}

fn envelope(id: &Value, outcome: Result<Value, Fault>) -> Value {
    match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(Fault { code, message, metadata }) => {
            let kind = "type.googleapis.com/google.rpc.ErrorInfo";
            let info =
                json!({"@type": kind, "reason": reason_of(code), "domain": "a2a-protocol.org", "metadata": metadata});
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message, "data": [info]}})
        }
    }
}

/// A parameter by its camelCase name or its snake_case one.
fn param<'a>(params: &'a Value, camel_case: &str) -> &'a Value {
    let snake = |c: char| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]);
    params.get(camel_case).unwrap_or_else(|| &params[camel_case.chars().flat_map(snake).collect::<String>()])
}

/// In protobuf's JSON, empty text is the same as none.
fn text<'a>(params: &'a Value, camel_case: &str) -> Option<&'a str> {
    param(params, camel_case).as_str().filter(|text| !text.is_empty())
}

pub fn routes() -> Router<Ledger> {
    Router::new()
        .route("/a2a", post(handle))
        .route("/a2a/", post(handle))
        .route("/.well-known/agent-card.json", get(card::card))
}

async fn handle(State(ledger): State<Ledger>, request: Request) -> Response {
    let mut incoming = Incoming::new(request);
    let outcome = async {
        let call = incoming.authenticate(&ledger).await?;
        let request = serde_json::from_slice::<Value>(&incoming.bytes(&ledger, &call).await?);
        let id = request.as_ref().map(|request| request["id"].clone()).unwrap_or_default();
        let in_query = || incoming.parts.uri.query()?.split('&').find_map(|pair| pair.strip_prefix("A2A-Version="));
        let version =
            incoming.header("a2a-version").or_else(in_query).filter(|version| !version.is_empty()).unwrap_or("0.3");
        let answer = match request {
            Err(error) => Err(fault(PARSE_ERROR, format!("The body is not JSON: {error}."))),
            Ok(request) if request["jsonrpc"] != "2.0" || !request["method"].is_string() => {
                Err(fault(INVALID_REQUEST, "Send one JSON-RPC 2.0 request."))
            }
            Ok(_) if !version.split('.').take(2).eq(["1", "0"]) => {
                Err(fault(UNSUPPORTED_VERSION, "Only A2A 1.0 is served. Send the header `A2A-Version: 1.0`."))
            }
            Ok(request) => dispatch(&ledger, call, &request).await,
        };
        Ok(answer.unwrap_or_else(|fault| Json(envelope(&id, Err(fault))).into_response()))
    };
    match outcome.await {
        Ok(response) => incoming.finish("a2a", Ok(response)),
        Err(refusal) => incoming.turn_away(&ledger, "a2a", refusal),
    }
}

async fn dispatch(ledger: &Ledger, call: Call, request: &Value) -> Result<Response, Fault> {
    let id = request["id"].clone();
    let params = &request["params"];
    let session = methods::Session { ledger: ledger.clone(), call };
    let method = request["method"].as_str().unwrap_or_default();
    let result = match method {
        "SendMessage" => session.send_and_wait(params).await?,
        "GetTask" => task::task(&session.get(params).await?, session.role()),
        "ListTasks" => session.list(params).await?,
        "CancelTask" => session.cancel(params).await?,
        "SendStreamingMessage" | "SubscribeToTask" => {
            let subscribes = method == "SubscribeToTask";
            let view = if subscribes { session.get(params).await? } else { session.send(params).await? };
            if subscribes && view.summary.state.is_final() {
                return Err(fault(UNSUPPORTED_OPERATION, "The task has ended, so there is nothing to subscribe to."));
            }
            let frame = move |update: Option<Value>| {
                update.map_or(": waiting\n\n".into(), |update| format!("data: {}\n\n", envelope(&id, Ok(update))))
            };
            return Ok(crate::doors::http::sse::respond(Body::from_stream(
                session.updates(view, subscribes).map(frame).map(Ok::<_, Infallible>),
            )));
        }
        "GetExtendedAgentCard" => return Err(fault(UNSUPPORTED_OPERATION, "There is no extended card.")),
        _ if method.contains("PushNotificationConfig") => {
            return Err(fault(NO_PUSH_NOTIFICATIONS, "Stream the task, or have an admin subscribe a webhook."));
        }
        _ => return Err(fault(METHOD_NOT_FOUND, "There is no such method.")),
    };
    Ok(Json(envelope(&id, Ok(result))).into_response())
}
