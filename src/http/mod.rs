//! The REST door: a route for each operation, and the few pages around them.

pub mod docs;
pub mod request;
pub mod response;
pub mod sse;

use crate::api::operation::Operation;
use crate::api::operations::OPERATIONS;
use crate::api::{openapi, shape};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::ledger::Ledger;
use crate::{a2a, board, mcp};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on, post};
use request::Incoming;
use std::sync::LazyLock;

pub fn router(ledger: Ledger) -> Router {
    static OPENAPI: LazyLock<String> = LazyLock::new(openapi::yaml);
    let operations = OPERATIONS.iter().fold(Router::new(), |router, operation| {
        let method = MethodFilter::try_from(operation.method.parse::<Method>().expect("the table has real methods"))
            .expect("and usual ones");
        router.route(operation.path, on(method, move |State(ledger), request| handle(operation, ledger, request)))
    });
    operations
        .route("/", get(|| async { axum::response::Redirect::temporary("/board") }))
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(ready))
        .route("/openapi.yaml", get(|| async { ([(CONTENT_TYPE, "application/yaml")], OPENAPI.as_str()) }))
        .route("/docs", get(docs::page))
        .route("/metrics", get(metrics))
        .route("/mcp", mcp::route(&ledger))
        .route("/a2a", post(a2a::handle))
        .route("/.well-known/agent-card.json", get(a2a::card))
        .merge(board::routes())
        .fallback(|State(ledger), headers| {
            refuse(ledger, headers, Code::NotFound.because("There is no such path. GET /docs lists them."))
        })
        .method_not_allowed_fallback(|State(ledger), headers| {
            refuse(
                ledger,
                headers,
                Code::MethodNotAllowed
                    .because("The path does not take this method. The Allow header lists those that it does."),
            )
        })
        .with_state(ledger)
}

async fn handle(operation: &'static Operation, ledger: Ledger, request: Request) -> Response {
    let mut incoming = Incoming::new(request);
    let outcome = async {
        let mut call = incoming.authenticate(&ledger).await?;
        let mut params = incoming.params(operation).await?;
        if operation.name == "events"
            && incoming.header("accept").is_some_and(|accept| accept.contains("text/event-stream"))
        {
            operation.params.shape().conform(&mut params, "the query")?;
            return Box::pin(sse::stream(
                ledger.clone(),
                call,
                shape::typed(params)?,
                incoming.header("last-event-id"),
            ))
            .await;
        }
        let body = incoming.body(&ledger, &mut call, operation).await?;
        Ok(response::success(operation, operation.invoke(&ledger, call, params, body).await?))
    };
    let outcome = outcome.await;
    incoming.finish(&ledger, operation.name, outcome)
}

async fn ready(State(ledger): State<Ledger>) -> Result<&'static str> {
    let checked = tokio::time::timeout(std::time::Duration::from_secs(2), ledger.check_ready()).await;
    checked
        .ok()
        .and_then(Result::ok)
        .map(|()| "ready\n")
        .ok_or_else(|| Code::Unavailable.because("The database is not answering."))
}

async fn metrics(State(ledger): State<Ledger>, headers: HeaderMap) -> Result<Response> {
    ledger.authenticate(request::bearer(&headers), None).await?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], ledger.render_metrics())
        .into_response())
}

async fn refuse(ledger: Ledger, headers: HeaderMap, refusal: Refusal) -> Refusal {
    ledger.authenticate(request::bearer(&headers), None).await.err().unwrap_or(refusal)
}
