//! Reading an HTTP request, and accounting for it afterwards.

use crate::api::document::{self, MAX_BODY_BYTES, Syntax};
use crate::api::shape::Shape;
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::text::excerpt;
use crate::heavy;
use crate::ledger::{Call, Ledger, Upload};
use crate::operations::Operation;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use serde_json::{Map, Value};
use std::time::{Duration, Instant};
use tokio::time::timeout;
use tokio_util::io::{StreamReader, SyncIoBridge};

/// For a whole document, and for each piece of an upload.
const BODY_TIME: Duration = Duration::from_secs(30);

/// About what reading an upload keeps in memory, whatever its size.
const UPLOAD_BUFFERS: usize = 200 * 1024;

/// About a millisecond's work, as YAML.
const LIGHT_BODY_BYTES: usize = 32 * 1024;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub struct Incoming {
    pub parts: Parts,
    body: Unread,
    started: Instant,
    role: Option<String>,
    trace_id: Option<String>,
}

pub type Pieces = stream::BoxStream<'static, std::io::Result<Bytes>>;

pub fn upload(pieces: Pieces) -> Upload {
    Box::new(SyncIoBridge::new(StreamReader::new(pieces)))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok().map(str::trim)
}

pub async fn step_aside_for(body_bytes: usize, call: &Call) -> Result<()> {
    if body_bytes > LIGHT_BODY_BYTES {
        Box::pin(heavy::aside(&call.caller.seat.token_id, (body_bytes / 1024) as u32, async {})).await?;
    }
    Ok(())
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The address that the client used, as far as it or a proxy in front says.
pub fn origin(headers: &HeaderMap) -> String {
    let scheme = if header(headers, "x-forwarded-proto") == Some("https") { "https" } else { "http" };
    format!(
        "{scheme}://{}",
        header(headers, "x-forwarded-host").or(header(headers, "host")).unwrap_or("127.0.0.1:7420")
    )
}

impl Incoming {
    pub fn new(request: Request) -> Self {
        let (parts, body) = request.into_parts();
        // A client that asked before sending has sent nothing that must be read away.
        let body = Unread { body, is_coming: !parts.headers.contains_key("expect") };
        Incoming { parts, body, started: Instant::now(), role: None, trace_id: None }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.parts.headers, name)
    }

    /// For headers that tell one caller or request from another, which must not be dropped for their encoding.
    fn identifying_header(&self, name: &str) -> Option<String> {
        let value = self.parts.headers.get(name)?.as_bytes();
        Some(std::str::from_utf8(value).map_or_else(|_| value.escape_ascii().to_string(), Into::into))
    }

    pub async fn authenticate(&mut self, ledger: &Ledger) -> Result<Call> {
        let bearer = bearer(&self.parts.headers).map(String::from);
        let instance = self.identifying_header("taskledger-instance");
        let mut call = ledger.authenticate(bearer.as_deref(), instance.as_deref()).await?;
        if let Some(traceparent) = self.header("traceparent") {
            call.set_traceparent(traceparent);
        }
        self.attribute_to(&call);
        if let Some(key) = self.identifying_header("idempotency-key").filter(|_| !self.parts.method.is_safe()) {
            call.set_idempotency_key(&key)?;
        }
        Ok(call)
    }

    /// Names the caller and its trace in the log.
    pub fn attribute_to(&mut self, call: &Call) {
        self.role = Some(call.caller.role.to_string());
        self.trace_id = call.traceparent.as_ref().map(|traceparent| traceparent[3..35].to_owned());
    }

    /// Whether a browser says that another site's page sent this.
    pub fn is_from_another_site(&self) -> bool {
        let host = |origin: &str| origin.split_once("://").map(|(_, host)| host.to_owned());
        match self.header("sec-fetch-site") {
            Some(site) => !matches!(site, "same-origin" | "none"),
            None => self.header("origin").is_some_and(|sender| host(sender) != host(&origin(&self.parts.headers))),
        }
    }

    pub async fn path_params(&mut self) -> Result<Map<String, Value>> {
        let path = RawPathParams::from_request_parts(&mut self.parts, &()).await;
        let path = path.map_err(|_| Refusal::invalid("The path is not UTF-8 once decoded."))?;
        Ok(path.iter().map(|(name, value)| (name.to_owned(), value.into())).collect())
    }

    pub async fn params(&mut self, operation: &Operation) -> Result<Value> {
        with_query(
            self.path_params().await?,
            self.parts.uri.query().unwrap_or_default().as_bytes(),
            operation.params.shape(),
        )
    }

    pub async fn body(&mut self, ledger: &Ledger, call: &mut Call, operation: &Operation) -> Result<Value> {
        if let Some(limit) = operation.upload {
            if self.body.body.size_hint().lower() > limit.bytes {
                return Err((limit.refusal)());
            }
            call.upload = Some(upload(self.pieces(ledger, call).await?)).into();
            return Ok(Map::new().into());
        }
        let media_type = self.header("content-type").and_then(|value| value.split(';').next()).unwrap_or_default();
        let syntax =
            if media_type.trim().eq_ignore_ascii_case("application/json") { Syntax::Json } else { Syntax::Yaml };
        document::parse(&self.bytes(ledger, call).await?, syntax)
    }

    /// A body that is too large to hold.
    pub async fn pieces(&mut self, ledger: &Ledger, call: &Call) -> Result<Pieces> {
        ledger.admission.admit(call, UPLOAD_BUFFERS).await?;
        let body = Unread { body: std::mem::take(&mut self.body.body), is_coming: true };
        Ok(stream::unfold(body, |mut body| async { Some((body.next().await?, body)) }).fuse().boxed())
    }

    /// A request with a large body goes on aside.
    pub async fn bytes(&mut self, ledger: &Ledger, call: &Call) -> Result<Vec<u8>> {
        let bytes = self.bytes_here(ledger, call).await?;
        step_aside_for(bytes.len(), call).await?;
        Ok(bytes)
    }

    /// Waits for admission first, so that a queued request holds no more than its connection.
    pub async fn bytes_here(&mut self, ledger: &Ledger, call: &Call) -> Result<Vec<u8>> {
        let size = self.body.body.size_hint();
        if size.lower() > MAX_BODY_BYTES as u64 {
            return Err(document::too_large());
        }
        ledger.admission.admit(call, size.upper().map_or(MAX_BODY_BYTES, |size| size as usize)).await?;
        self.body.read(MAX_BODY_BYTES).await
    }

    /// For a form that is sent before there is a caller.
    pub async fn few_bytes(&mut self) -> Result<Vec<u8>> {
        self.body.read(4096).await
    }

    /// Keeps a copy of what the log needs. The head itself would hold on to a buffer for as long as a request waits.
    pub fn let_go_of_head(&mut self) {
        let Parts { uri, headers, extensions, .. } = &mut self.parts;
        let request_id = headers.get(REQUEST_ID).and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok());
        *headers = request_id.map(|id| (REQUEST_ID, id)).into_iter().collect();
        *uri = uri.path().parse().unwrap_or_default();
        extensions.clear();
    }

    /// Counts a request that was refused before it reached any operation, which would have counted itself.
    pub fn count_refusal(&self, ledger: &Ledger, name: &'static str, refusal: &Refusal) {
        ledger.metrics.count_request(name, Some(refusal.code), self.started.elapsed().as_secs_f64());
    }

    pub fn turn_away(self, ledger: &Ledger, name: &'static str, refusal: Refusal) -> Response {
        self.count_refusal(ledger, name, &refusal);
        self.finish(name, Err(refusal))
    }

    /// Logs the request, without its query, body or token.
    pub fn finish(self, name: &'static str, outcome: Result<Response>) -> Response {
        let code = outcome.as_ref().err().map(|refusal| refusal.code);
        let mut response = outcome.into_response();
        let seconds = self.started.elapsed().as_secs_f64();
        let given = self
            .header(REQUEST_ID.as_str())
            .filter(|id| id.len() <= 128 && id.bytes().all(|byte| byte.is_ascii_graphic()));
        let request_id = given.map_or_else(|| format!("{:016x}", rand::random::<u64>()), Into::into);
        tracing::info!(
            operation = name,
            path = self.parts.uri.path(),
            status = response.status().as_u16(),
            code = code.map(<&str>::from),
            role = self.role,
            micros = (seconds * 1e6) as u64,
            request_id,
            trace_id = self.trace_id,
        );
        response.headers_mut().extend(HeaderValue::try_from(request_id).map(|id| (REQUEST_ID, id)));
        response
    }
}

/// Adds a query string's parameters. An empty one is absent, and one that is a list may be repeated.
fn with_query(mut params: Map<String, Value>, query: &[u8], shape: &Shape) -> Result<Value> {
    for (name, value) in url::form_urlencoded::parse(query) {
        let items: Vec<Value> = match shape.field(&name).map(|field| &field.shape) {
            Some(_) if value.is_empty() => continue,
            Some(Shape::List(item, _)) if matches!(**item, Shape::Choice(_)) => {
                value.split(',').map(Into::into).collect()
            }
            Some(Shape::List(..)) => vec![value.into()],
            _ if params.insert(name.to_string(), value.into()).is_none() => continue,
            _ => return Err(Refusal::invalid(format!("`{}` is given twice in the URL.", excerpt(&name)))),
        };
        if let Value::Array(list) = params.entry(name).or_insert(Value::Array(vec![])) {
            list.extend(items);
        }
    }
    Ok(params.into())
}

/// A body that is read away when dropped. Closing on unread data resets the connection, and the client would
/// then see a broken pipe in place of the refusal.
struct Unread {
    body: Body,
    is_coming: bool,
}

impl Unread {
    async fn next(&mut self) -> Option<std::io::Result<Bytes>> {
        self.is_coming = true;
        let Ok(frame) = timeout(BODY_TIME, self.body.frame()).await else {
            return Some(Err(std::io::ErrorKind::TimedOut.into()));
        };
        self.is_coming = frame.is_some();
        Some(frame?.map(|frame| frame.into_data().unwrap_or_default()).map_err(std::io::Error::other))
    }

    async fn read(&mut self, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let deadline = Instant::now() + BODY_TIME;
        while !self.body.is_end_stream() {
            let Some(piece) = self.next().await else { break };
            let piece = piece.ok().filter(|_| Instant::now() < deadline);
            bytes.extend_from_slice(
                &piece.ok_or_else(|| Code::MalformedBody.because("The body did not arrive whole within 30 s."))?,
            );
            if bytes.len() > limit {
                return Err(document::too_large());
            }
        }
        Ok(bytes)
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) =
            (self.is_coming && !self.body.is_end_stream(), tokio::runtime::Handle::try_current())
        {
            let mut body = std::mem::take(&mut self.body);
            runtime
                .spawn(timeout(Duration::from_secs(3), async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
    }
}
