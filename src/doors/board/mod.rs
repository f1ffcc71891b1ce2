//! The board: where a person sees who has what, and steps in. Rendered on the server; one small script keeps it live.

mod attachments;
mod causes;
mod chain;
mod cookies;
mod forms;
mod graph;
mod history;
mod home;
mod layout;
mod login;
mod notifications;
mod result;
mod stats;
mod submit;
mod task;
mod tasks;
mod team;
mod timeline;
mod visit;
mod widgets;

use crate::domain::refusal::{Code, Refusal, Result};
use crate::doors::http::request::Incoming;
use crate::doors::http::sse;
use crate::ledger::{Ledger, in_time};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodFilter, MethodRouter, any, get, on};
use maud::html;
use serde_json::json;
use std::time::Duration;
use visit::{Fields, Visit};

/// As long as the slowest operation may take, which has a limit of its own.
const FORM_TIME: Duration = Duration::from_secs(300);
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

fn signed_in<F>(method: MethodFilter, page: fn(Visit) -> F) -> MethodRouter<Ledger>
where
    F: Future<Output = Result<Response>> + Send + 'static,
{
    on(method, move |State(ledger): State<Ledger>, request: Request| async move {
        let mut incoming = Incoming::new(request);
        let patience = if incoming.parts.method.is_safe() { Duration::ZERO } else { FORM_TIME };
        let admitted = in_time(Duration::ZERO, Visit::admit(&ledger, &mut incoming)).await;
        let outcome = match admitted.inspect_err(|refusal| incoming.count_refusal(&ledger, "board", refusal)) {
            Ok(visit) => in_time(patience, page(visit)).await,
            Err(refusal) => Err(refusal),
        };
        let mut response = outcome.unwrap_or_else(|refusal| match refusal.code {
            Code::Unauthenticated => login::redirect(&incoming),
            _ => trouble(&refusal),
        });
        // It is told once, by the first page after the form.
        let is_page =
            response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        if is_page && cookies::SENT.read(&incoming).is_some() {
            cookies::SENT.clear(&mut response);
        }
        incoming.finish("board", Ok(response))
    })
}

fn status_of(refusal: &Refusal) -> StatusCode {
    StatusCode::from_u16(refusal.code.status()).unwrap_or(StatusCode::BAD_REQUEST)
}

fn trouble(refusal: &Refusal) -> Response {
    let title = if refusal.code == Code::NotFound { "Not found" } else { "That did not work" };
    let body = html! { h1 { (title) } p { (forms::plain(refusal.fault(), None)) } p { a href="/board" { "Back to the board" } } };
    (status_of(refusal), layout::bare(title, body)).into_response()
}

pub fn routes() -> Router<Ledger> {
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=300")], text) })
    };
    let to_team = || get(|| async { Redirect::to("/board/team") });
    let read = MethodFilter::GET;
    let write = MethodFilter::POST;
    Router::new()
        .route("/", get(|| async { Redirect::temporary("/board") }))
        .route("/board", signed_in(read, home::page))
        .route("/board/", get(|| async { Redirect::permanent("/board") }))
        .route("/board/tasks", signed_in(read, tasks::page))
        .route("/board/tasks/{task_id}", signed_in(read, task::page))
        .route("/board/tasks/{task_id}/{form}", signed_in(read, submit::open).merge(signed_in(write, submit::send)))
        .route("/board/tasks/{task_id}/attachments/{attachment_id}", signed_in(read, attachments::download))
        .route("/board/new", signed_in(read, submit::open).merge(signed_in(write, submit::send)))
        .route("/board/deliveries/{id}/retry", to_team().merge(signed_in(write, notifications::retry)))
        .route("/board/subscriptions/{id}/test", to_team().merge(signed_in(write, notifications::test)))
        .route("/board/team", signed_in(read, team::page))
        .route("/board/stats", signed_in(read, stats::page))
        .route("/board/live", signed_in(read, live))
        .route("/board/login", get(login::page).post(login::with_token))
        .route("/board/logout", get(|| async { Redirect::to("/board") }).merge(signed_in(write, login::out)))
        .route("/board/board.css", asset("text/css; charset=utf-8", include_str!("board.css")))
        .route("/board/board.js", asset("text/javascript; charset=utf-8", include_str!("board.js")))
        .route("/board/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .route("/board/drafts.js", asset("text/javascript; charset=utf-8", include_str!("drafts.js")))
        .route("/board/live.js", asset("text/javascript; charset=utf-8", include_str!("live.js")))
        .route("/board/{*rest}", any(|| async { trouble(&Code::NotFound.because("The board has no such page.")) }))
        .layer(axum::middleware::map_response(harden))
}

async fn harden(mut response: Response) -> Response {
    let rules = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in rules {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn live(visit: Visit) -> Result<Response> {
    let after = Some(visit.fields.get("after")).filter(|after| !after.is_empty()).unwrap_or("now").to_owned();
    sse::stream(visit.ledger, visit.call, json!({"after": after}), visit.last_event_id).await
}
