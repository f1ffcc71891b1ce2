//! The REST door: a route for each operation, and the few pages around them.

mod binary;
mod docs;
mod generators;
pub mod openapi;

use super::http::request::{self, Incoming};
use super::http::{response, sse};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::ledger::{Ledger, health};
use crate::operations::{OPERATIONS, Operation};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use std::sync::LazyLock;

pub fn routes() -> Router<Ledger> {
    static OPENAPI: LazyLock<String> = LazyLock::new(openapi::yaml);
    let operations = OPERATIONS.iter().fold(Router::new(), |router, operation| {
        let method = MethodFilter::try_from(operation.method.parse::<Method>().expect("the table has real methods"))
            .expect("and usual ones");
        router.route(operation.path, on(method, move |State(ledger), request| handle(operation, ledger, request)))
    });
    operations
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(ready))
        .route("/openapi.yaml", get(|| async { ([(CONTENT_TYPE, "application/yaml")], OPENAPI.as_str()) }))
        .route("/docs", get(docs::page))
        .route("/metrics", get(metrics))
        .route(binary::PATH, get(binary::send))
}

async fn handle(operation: &'static Operation, ledger: Ledger, request: Request) -> Response {
    let mut incoming = Incoming::new(request);
    let reading = async {
        let mut call = incoming.authenticate(&ledger).await?;
        let params = incoming.params(operation).await?;
        let body = incoming.body(&ledger, &mut call, operation).await?;
        Ok((call, params, body))
    };
    let (call, mut params, body) = match reading.await {
        Ok(input) => input,
        Err(refusal) => return incoming.turn_away(&ledger, operation.name, refusal),
    };
    let [takes_json, takes_markdown, takes_stream] = ["application/json", "text/markdown", "text/event-stream"]
        .map(|kind| incoming.header("accept").is_some_and(|accept| accept.contains(kind)));
    if operation.name == "context" && params["format"].is_null() && takes_json && !takes_markdown {
        params["format"] = "json".into();
    }
    let outcome = if operation.name == "events" && takes_stream {
        let last_event_id = incoming.header("last-event-id").map(String::from);
        Box::pin(sse::stream(ledger, call, params, last_event_id)).await
    } else {
        if !params["wait"].is_null() {
            incoming.let_go_of_head();
        }
        operation.invoke(&ledger, call, params, body).await.map(|reply| response::success(operation, reply))
    };
    incoming.finish(operation.name, outcome)
}

/// Without the relay, inboxes and the feed fail. Any other job that is stuck is named, and the replica still serves.
async fn ready(State(ledger): State<Ledger>) -> Result<String> {
    if !matches!(tokio::time::timeout(std::time::Duration::from_secs(2), ledger.check_ready()).await, Ok(Ok(()))) {
        return Err(Code::Unavailable.because("The database is not answering, or has been upgraded past this replica."));
    }
    match &ledger.health.stuck(ledger.now())[..] {
        [] => Ok("ready\n".into()),
        stuck if stuck.contains(&health::RELAY) => {
            Err(Code::Unavailable.because(format!("Stuck: {}. The log has the cause.", stuck.join(", "))))
        }
        stuck => Ok(format!("ready, but stuck: {}\n", stuck.join(", "))),
    }
}

async fn metrics(State(ledger): State<Ledger>, headers: HeaderMap) -> Result<Response> {
    ledger.authenticate(request::bearer(&headers), None).await?;
    let text = ledger.render_metrics();
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}

pub async fn no_such_path(State(ledger): State<Ledger>, headers: HeaderMap) -> Refusal {
    refuse(ledger, headers, Code::NotFound.because("There is no such path. GET /docs lists them.")).await
}

pub async fn no_such_method(State(ledger): State<Ledger>, headers: HeaderMap) -> Refusal {
    let detail = "The path does not take this method. The Allow header lists those that it does.";
    refuse(ledger, headers, Code::MethodNotAllowed.because(detail)).await
}

async fn refuse(ledger: Ledger, headers: HeaderMap, refusal: Refusal) -> Refusal {
    ledger.authenticate(request::bearer(&headers), None).await.err().unwrap_or(refusal)
}
