//! Signing in and out.

use super::widgets::query;
use super::{Fields, Visit, cookies, layout, status_of};
use crate::domain::refusal::{Code, Result};
use crate::doors::http::request::{Incoming, origin};
use crate::ledger::{Ledger, sessions};
use axum::extract::{Request, State};
use axum::http::Method;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};

/// Only a page of the board: anything else would make the sign-in an open redirect.
pub fn on_board(path: &str) -> Option<&str> {
    let is_inside = path.strip_prefix("/board").is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
    (is_inside && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\') && !path.contains("/.."))
        .then_some(path)
}

/// After the sign-in, a form that was sent is shown again at its own address, and the script brings its draft back.
pub fn redirect(incoming: &Incoming) -> Response {
    let wanted = incoming.parts.uri.path_and_query().map(|path| path.as_str()).filter(|path| *path != "/board");
    let query = wanted.map(|path| format!("?{}", query([("next", path)])));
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
            p.soft { "Or run " code { "taskledger board" } " for a link that signs you in once." @if !next.is_empty() { " It will lead to the page that you asked for." } }
        },
    )
}

pub async fn page(State(ledger): State<Ledger>, request: Request) -> Response {
    let incoming = Incoming::new(request);
    let asked = Fields::parse(incoming.parts.uri.query().unwrap_or_default().as_bytes());
    let Some(code) = asked.given("code").filter(|_| incoming.parts.method == Method::GET) else {
        let mut response = form(asked.get("next"), None).into_response();
        if let Some(next) = on_board(asked.get("next")) {
            cookies::NEXT.set(&mut response, &query([("next", next)]), false);
        }
        return response;
    };
    let remembered = Fields::parse(cookies::NEXT.read(&incoming).unwrap_or_default().as_bytes());
    let next = asked.given("next").unwrap_or(remembered.get("next"));
    let session = sessions::sign_in_with_link(&ledger, code).await;
    conclude(&ledger, incoming, session, next, "That link has been used, or has expired.")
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
            let mut response = Redirect::to(on_board(next).unwrap_or("/board")).into_response();
            cookies::SESSION.set(&mut response, &secret, came_over_tls(ledger, &incoming));
            if cookies::NEXT.read(&incoming).is_some() {
                cookies::NEXT.clear(&mut response);
            }
            response
        }
        Err(refusal) => {
            incoming.count_refusal(ledger, "board", &refusal);
            let fault = if refusal.code == Code::Unauthenticated { if_refused } else { &refusal.detail };
            (status_of(&refusal), form(next, Some(fault))).into_response()
        }
    };
    incoming.finish("board", Ok(response))
}

/// As a proxy says, or as follows from the host being the public one.
fn came_over_tls(ledger: &Ledger, incoming: &Incoming) -> bool {
    let origin = origin(&incoming.parts.headers);
    origin.starts_with("https:") || ledger.settings.public_url == Some(origin.replacen("http:", "https:", 1))
}

/// It asks for no CSRF token, so that it works from a page of any earlier sign-in. Another site's form is refused before this.
pub async fn out(visit: Visit) -> Result<Response> {
    sessions::sign_out(&visit.ledger, &visit.session).await?;
    let mut response = Redirect::to("/board/login").into_response();
    cookies::SESSION.clear(&mut response);
    Ok(response)
}
