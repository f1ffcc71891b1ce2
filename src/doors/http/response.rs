//! Replies and refusals as HTTP.

use crate::api::reply::{Content, Json, Reply};
use crate::api::views::Problem;
use crate::domain::attachment::Attachment;
use crate::domain::refusal::{Code, Refusal};
use crate::heavy::{self, Turn};
use crate::operations::Operation;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use std::io::{BufWriter, Write};
use std::sync::Arc;
use tokio_util::io::{ReaderStream, SyncIoBridge};

const STREAMED_FROM_BYTES: usize = 1 << 20;
const PIECE_BYTES: usize = 128 * 1024;

fn respond(status: u16, content_type: &'static str, mut body: String) -> Response {
    if !body.ends_with('\n') {
        body.push('\n');
    }
    with_body(status, content_type, body.into())
}

fn with_body(status: u16, content_type: &'static str, body: Body) -> Response {
    let headers = [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")]
        .map(|(name, value)| (name, HeaderValue::from_static(value)));
    (StatusCode::from_u16(status).expect("statuses come from tables"), headers, body).into_response()
}

/// Written as it is sent, so that it is not in memory twice. The writing ends if the body is dropped.
fn streamed(status: u16, length: usize, json: Box<dyn Json>) -> Response {
    let (reader, writer) = tokio::io::duplex(PIECE_BYTES);
    let mut writer = BufWriter::with_capacity(PIECE_BYTES, SyncIoBridge::new(writer));
    heavy::detach(move || {
        json.write_to(&mut writer)?;
        writer.write_all(b"\n")?;
        writer.flush()
    });
    let body = Body::from_stream(ReaderStream::with_capacity(reader, PIECE_BYTES));
    ([(CONTENT_LENGTH, length + 1)], with_body(status, "application/json", body)).into_response()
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
        Content::Json(json) => match heavy::is_aside().then(|| json.length()) {
            Some(length @ STREAMED_FROM_BYTES..) => streamed(operation.status, length, json),
            _ => respond(operation.status, "application/json", json.text()),
        },
        Content::Markdown(text) => respond(operation.status, "text/markdown; charset=utf-8", text),
        Content::File(attachment, pieces) => file(&attachment, Body::from_stream(pieces)),
        Content::Empty => StatusCode::NO_CONTENT.into_response(),
    }
}

/// A large reply keeps its request's turn until its bytes have been sent, since they take the room until then.
pub fn holding(mut response: Response, turn: Option<Turn>) -> Response {
    struct Held {
        bytes: Bytes,
        _turn: Arc<Turn>,
    }
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    let Some(turn) = turn else { return response };
    let stated = || response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
    let Some(length) = response.body().size_hint().exact().or_else(stated) else { return response };
    let Some(turn) = turn.for_reply(length).map(Arc::new) else { return response };
    // A mapped body no longer knows it.
    response.headers_mut().insert(CONTENT_LENGTH, length.into());
    let mut hold = move |bytes| Bytes::from_owner(Held { bytes, _turn: turn.clone() });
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
