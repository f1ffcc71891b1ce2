//! The board: where a person sees who has what, and steps in. Rendered on the server; one small script keeps it live.

mod attachments;
mod forms;
mod home;
mod lanes;
mod layout;
mod login;
mod stats;
mod submit;
mod task;
mod tasks;
mod timeline;
mod widgets;

use crate::api::reply::View;
use crate::api::views::{Page, Teammate};
use crate::domain::names::RoleName;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::doors::http::request::Incoming;
use crate::doors::http::sse;
use crate::ledger::{Call, Ledger, in_time, sessions};
use crate::operations;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodFilter, MethodRouter, get, on};
use maud::html;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use std::time::Duration;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A form's or a query's fields, in order.
#[derive(Debug, Clone, Default)]
struct Fields(Vec<(String, String)>);

impl Fields {
    fn parse(encoded: &[u8]) -> Fields {
        // Browsers send every line break as CRLF.
        Fields(
            url::form_urlencoded::parse(encoded)
                .map(|(name, value)| (name.into(), value.replace("\r\n", "\n")))
                .collect(),
        )
    }

    fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    fn get<'a>(&'a self, name: &'a str) -> &'a str {
        self.all(name).next().unwrap_or_default()
    }
}

/// A signed-in person's request.
struct Visit {
    ledger: Ledger,
    call: Call,
    session: String,
    path: Map<String, Value>,
    /// The query's for a GET, and the form's for a POST.
    fields: Fields,
    /// Where the feed stood before the page was read.
    cursor: String,
    last_event_id: Option<String>,
}

impl Visit {
    /// Calls an operation that gives a `T`, as the person who is signed in.
    async fn read<T: View>(&self, operation: &str, arguments: Value) -> Result<T> {
        Ok(operations::named(operation).invoke_flat(&self.ledger, self.call.another(), arguments).await?.into_view())
    }

    /// The roles that a form can name.
    async fn roles(&self) -> Result<Vec<RoleName>> {
        let mut roles = Vec::new();
        let mut cursor = None;
        loop {
            let page: Page<Teammate> = self.read("team", json!({"limit": 500, "cursor": cursor})).await?;
            roles.extend(page.items.into_iter().map(|role| role.name));
            cursor = page.next_cursor;
            if cursor.is_none() {
                return Ok(roles);
            }
        }
    }

    fn segment(&self, name: &str) -> &str {
        self.path.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    /// Another site cannot read the session's cookie, so it cannot know this.
    fn csrf_token(&self) -> String {
        hex::encode(&Sha256::digest(format!("csrf {}", self.session))[..16])
    }

    async fn admit(ledger: &Ledger, incoming: &mut Incoming) -> Result<Visit> {
        let session = login::session_cookie(incoming).unwrap_or_default();
        let cursor = operations::feed::current_cursor(ledger);
        let call = sessions::resume(ledger, &session).await?;
        incoming.attribute_to(&call);
        let is_post = !incoming.parts.method.is_safe();
        let body = incoming.bytes(ledger, &call).await?;
        let fields =
            Fields::parse(if is_post { &body } else { incoming.parts.uri.query().unwrap_or_default().as_bytes() });
        let path = incoming.path_params().await?;
        let last_event_id = incoming.header("last-event-id").map(Into::into);
        let visit = Visit { ledger: ledger.clone(), call, session, path, fields, cursor, last_event_id };
        if is_post && (incoming.is_from_another_site() || visit.fields.get("_csrf") != visit.csrf_token()) {
            return Err(Code::Forbidden.because(
                "This form did not come from the board, or from this session. Reload the page, and send it again.",
            ));
        }
        Ok(visit)
    }
}

fn signed_in<F>(method: MethodFilter, page: fn(Visit) -> F) -> MethodRouter<Ledger>
where
    F: Future<Output = Result<Response>> + Send + 'static,
{
    on(method, move |State(ledger): State<Ledger>, request: Request| async move {
        let mut incoming = Incoming::new(request);
        let admitted = in_time(Duration::ZERO, Visit::admit(&ledger, &mut incoming)).await;
        let outcome = match admitted.inspect_err(|refusal| incoming.count_refusal(&ledger, "board", refusal)) {
            Ok(visit) => in_time(Duration::ZERO, page(visit)).await,
            Err(refusal) => Err(refusal),
        };
        let response = outcome.unwrap_or_else(|refusal| match refusal.code {
            Code::Unauthenticated => login::redirect(&incoming),
            _ => trouble(&refusal),
        });
        incoming.finish("board", Ok(response))
    })
}

fn status_of(refusal: &Refusal) -> StatusCode {
    StatusCode::from_u16(refusal.code.status()).unwrap_or(StatusCode::BAD_REQUEST)
}

fn trouble(refusal: &Refusal) -> Response {
    let title = if refusal.code == Code::NotFound { "Not found" } else { "That did not work" };
    let body = html! { h1 { (title) } p { (refusal.detail) } p { a href="/board" { "Back to the board" } } };
    (status_of(refusal), layout::bare(title, body)).into_response()
}

pub fn routes() -> Router<Ledger> {
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=300")], text) })
    };
    let read = MethodFilter::GET;
    let write = MethodFilter::POST;
    Router::new()
        .route("/", get(|| async { Redirect::temporary("/board") }))
        .route("/board", signed_in(read, home::page))
        .route("/board/", get(|| async { Redirect::permanent("/board") }))
        .route("/board/tasks", signed_in(read, tasks::page))
        .route("/board/tasks/{task_id}", signed_in(read, task::page))
        .route("/board/tasks/{task_id}/{form}", signed_in(write, submit::to_task))
        .route("/board/tasks/{task_id}/attachments/{attachment_id}", signed_in(read, attachments::download))
        .route("/board/new", signed_in(read, submit::new_task_page).merge(signed_in(write, submit::new_task)))
        .route("/board/stats", signed_in(read, stats::page))
        .route("/board/live", signed_in(read, live))
        .route("/board/login", get(login::page).post(login::with_token))
        .route("/board/logout", signed_in(write, login::out))
        .route("/board/board.css", asset("text/css; charset=utf-8", include_str!("board.css")))
        .route("/board/board.js", asset("text/javascript; charset=utf-8", include_str!("board.js")))
        .route("/board/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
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
