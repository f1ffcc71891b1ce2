//! Replies and refusals as HTTP.

use crate::api::reply::{Content, Reply};
use crate::api::views::Problem;
use crate::domain::attachment::Attachment;
use crate::domain::refusal::{Code, Refusal};
use crate::heavy::Turn;
use crate::operations::Operation;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;

fn respond(status: u16, content_type: &'static str, mut body: String) -> Response {
    if !body.ends_with('\n') {
        body.push('\n');
    }
    let headers = [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")]
        .map(|(name, value)| (name, HeaderValue::from_static(value)));
    (StatusCode::from_u16(status).expect("statuses come from tables"), headers, body).into_response()
}

/// Whatever the file holds, a browser saves it, and would run nothing in it.
fn file(attachment: &Attachment, body: Body) -> Response {
    let name: String = url::form_urlencoded::byte_serialize(attachment.name.as_bytes()).collect();
    let charset = if attachment.is_text() { "; charset=utf-8" } else { "" };
    let headers = [
        (CONTENT_TYPE, format!("{}{charset}", attachment.media_type)),
        (CONTENT_LENGTH, attachment.size.to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{}", name.replace('+', "%20").replace('*', "%2A"))),
        (CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".into()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ];
    (headers, body).into_response()
}

pub fn success(operation: &Operation, reply: Reply) -> Response {
    match reply.content() {
        Content::Json(json) => respond(operation.status, "application/json", json),
        Content::Markdown(text) => respond(operation.status, "text/markdown; charset=utf-8", text),
        Content::File(attachment, pieces) => file(&attachment, Body::from_stream(pieces)),
        Content::Empty => StatusCode::NO_CONTENT.into_response(),
    }
}

/// A large reply keeps its request's turn until its bytes have been sent, since they take the room until then.
pub fn holding(mut response: Response, turn: Option<Turn>) -> Response {
    struct Held {
        bytes: Bytes,
        _turn: Option<Turn>,
    }
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    let Some(length) = response.body().size_hint().exact() else { return response };
    let mut turn = turn.and_then(|turn| turn.for_reply(length));
    if turn.is_none() {
        return response;
    }
    // A mapped body no longer knows it.
    response.headers_mut().insert(CONTENT_LENGTH, length.into());
    let mut hold = move |bytes| Bytes::from_owner(Held { bytes, _turn: turn.take() });
    response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&mut hold))))
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = self.code;
        let problem = serde_json::to_string(&Problem::from(self)).expect("a problem has only text keys");
        let mut response = respond(code.status(), "application/problem+json", problem);
        response.headers_mut().extend(match code {
            Code::Unauthenticated => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            Code::Unavailable => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        });
        response
    }
}
