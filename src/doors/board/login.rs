//! Signing in and out.

use super::{Fields, Visit, layout, status_of};
use crate::domain::refusal::{Code, Result};
use crate::doors::http::request::{Incoming, origin};
use crate::ledger::Ledger;
use crate::ledger::sessions::{self, SESSION_TIME};
use axum::extract::{Request, State};
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};

const COOKIE: &str = "taskledger_session";

pub fn session_cookie(incoming: &Incoming) -> Option<String> {
    incoming
        .header("cookie")?
        .split(';')
        .find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='))
        .map(Into::into)
}

fn cookie(secret: &str, seconds: i64, is_secure: bool) -> [(axum::http::HeaderName, String); 1] {
    [(
        SET_COOKIE,
        format!(
            "{COOKIE}={secret}; Path=/board; Max-Age={seconds}; HttpOnly; SameSite=Lax{}",
            if is_secure { "; Secure" } else { "" }
        ),
    )]
}

/// Only a page of the board: anything else would make the sign-in an open redirect.
pub fn on_board(path: &str) -> Option<&str> {
    let is_inside = path.strip_prefix("/board").is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
    (is_inside && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\') && !path.contains("/.."))
        .then_some(path)
}

pub fn redirect(incoming: &Incoming) -> Response {
    let wanted = incoming
        .parts
        .uri
        .path_and_query()
        .map(|path| path.as_str())
        .filter(|path| incoming.parts.method.is_safe() && *path != "/board");
    let query = wanted.map(|path| format!("?{}", super::widgets::query([("next", path)])));
    Redirect::to(&format!("/board/login{}", query.unwrap_or_default())).into_response()
}

fn form(next: &str, fault: Option<&str>) -> Markup {
    layout::bare(
        "Sign in",
        html! {
            h1 { "Sign in" }
            @if let Some(fault) = fault { p.alert role="alert" { (fault) } }
            form method="post" action="/board/login" {
                input type="hidden" name="next" value=(next);
                label { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
                button.primary { "Sign in" }
            }
            p.soft { "Or run " code { "taskledger board" } " for a link that signs you in once." }
        },
    )
}

pub async fn page(State(ledger): State<Ledger>, request: Request) -> Response {
    let incoming = Incoming::new(request);
    let query = Fields::parse(incoming.parts.uri.query().unwrap_or_default().as_bytes());
    if query.get("code").is_empty() {
        return form(query.get("next"), None).into_response();
    }
    let session = sessions::sign_in_with_link(&ledger, query.get("code")).await;
    conclude(&ledger, incoming, session, query.get("next"), "That link has been used, or has expired.")
}

pub async fn with_token(State(ledger): State<Ledger>, request: Request) -> Response {
    let mut incoming = Incoming::new(request);
    let fields = Fields::parse(&incoming.few_bytes().await.unwrap_or_default());
    let session = match incoming.is_from_another_site() {
        true => Err(Code::Forbidden.because("Sign in from this page, not from another site.")),
        false => sessions::sign_in_with_token(&ledger, fields.get("token").trim()).await,
    };
    conclude(&ledger, incoming, session, fields.get("next"), "That token is unknown, revoked or expired.")
}

fn conclude(ledger: &Ledger, incoming: Incoming, session: Result<String>, next: &str, if_refused: &str) -> Response {
    let response = match session {
        Ok(secret) => {
            let is_secure = origin(&incoming.parts.headers).starts_with("https:");
            (cookie(&secret, SESSION_TIME.num_seconds(), is_secure), Redirect::to(on_board(next).unwrap_or("/board")))
                .into_response()
        }
        Err(refusal) => {
            incoming.count_refusal(ledger, "board", &refusal);
            let fault = if refusal.code == Code::Unauthenticated { if_refused } else { &refusal.detail };
            (status_of(&refusal), form(next, Some(fault))).into_response()
        }
    };
    incoming.finish("board", Ok(response))
}

pub async fn out(visit: Visit) -> Result<Response> {
    sessions::sign_out(&visit.ledger, &visit.session).await?;
    Ok((cookie("", 0, false), Redirect::to("/board/login")).into_response())
}
