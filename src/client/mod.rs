//! The caller's side, which the command line and the agents' tools share: a client of the HTTP API, what it keeps on
//! this machine, and how it prints. Every write carries an idempotency key, so every call is safe to try again.

pub mod exit;
pub mod git;
pub mod paths;
pub mod render;
pub mod shown;
pub mod tee;

use crate::domain::refusal::{Code, Refusal, Result};
use crate::operations::Operation;
use crate::operations::named;
use crate::outbound::{self, root_cause};
use anyhow::Context;
use axum::body::Bytes;
use paths::ADMIN_TOKEN_FILE;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::io::Read;
use std::time::Duration;
use url::Host;

pub const DEFAULT_URL: &str = "http://127.0.0.1:7420";
const RETRY_DELAYS_MS: [u64; 4] = [100, 300, 900, 1700];

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Connection", about = None, long_about = None)]
pub struct Connection {
    /// The ledger's address
    #[arg(id = "ledger_url", long = "ledger", value_name = "URL", global = true, env = "TASKLEDGER_URL", default_value = DEFAULT_URL)]
    pub url: String,
    /// Your token
    #[arg(long, global = true, env = "TASKLEDGER_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// Tells apart agents that share a token
    #[arg(long, global = true, env = "TASKLEDGER_INSTANCE")]
    pub instance: Option<String>,
    /// Print the reply as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Connection {
    pub fn client(&self) -> Result<Client> {
        let missing = || {
            Code::Unauthenticated
                .because("Set TASKLEDGER_TOKEN. An admin makes a token with `taskledger token create ROLE`.")
        };
        Client::new(&self.url, self.own_token().ok_or_else(missing)?, self.instance.as_deref())
    }

    /// Only administration falls back to the admin token, so that an agent with no token never becomes the admin by
    /// accident. The file's token belongs to this machine's ledger, and is sent to no other.
    pub fn admin_client(&self) -> Result<Client> {
        if self.own_token().is_some() {
            return self.client();
        }
        let file = paths::data_folder().join(ADMIN_TOKEN_FILE);
        let from_file =
            || std::fs::read_to_string(&file).ok().filter(|_| Url::parse(&self.url).is_ok_and(|url| is_local(&url)));
        let token = std::env::var("TASKLEDGER_ADMIN_TOKEN")
            .ok()
            .filter(|token| !token.is_empty())
            .or_else(from_file)
            .ok_or_else(|| {
            let detail = format!(
                "Set TASKLEDGER_TOKEN to the admin token. For a local ledger, `taskledger serve` writes it to {}.",
                file.display()
            );
            Code::Unauthenticated.because(detail)
        })?;
        Client::new(&self.url, token.trim(), self.instance.as_deref())
    }

    pub fn own_token(&self) -> Option<&str> {
        self.token.as_deref().map(str::trim).filter(|token| !token.is_empty())
    }
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: Url,
    pub token: String,
    pub instance: Option<String>,
    /// Give up at the first failure, and after this long.
    pub impatience: Option<Duration>,
    http: reqwest::Client,
}

#[derive(Default)]
pub struct Sending {
    /// Path and query parameters and body fields together.
    pub arguments: Map<String, Value>,
    pub upload: Option<Bytes>,
    pub idempotency_key: Option<String>,
}

impl Client {
    pub fn new(url: &str, token: &str, instance: Option<&str>) -> Result<Client> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = parsed
            .ok_or_else(|| Refusal::invalid(format!("TASKLEDGER_URL is `{url}`, which is not like {DEFAULT_URL}.")))?;
        let mut builder =
            outbound::client().connect_timeout(Duration::from_secs(5)).redirect(reqwest::redirect::Policy::none());
        if url.scheme() == "http" {
            // Loading the system's certificates would take longer than the call.
            builder = builder.tls_certs_only([]);
        }
        let http = if is_local(&url) { builder.no_proxy() } else { builder }
            .build()
            .map_err(|error| Code::Internal.because(root_cause(error)))?;
        let instance = instance.filter(|instance| !instance.is_empty()).map(Into::into);
        Ok(Client { url, token: token.into(), instance, impatience: None, http })
    }

    pub fn giving_up_after(self, limit: Duration) -> Client {
        Client { impatience: Some(limit), ..self }
    }

    /// Calls the operation of that name. No content reads as null, and Markdown as a string.
    pub async fn call<T: DeserializeOwned>(&self, name: &str, arguments: Value) -> Result<T> {
        self.call_with_key(name, arguments, None).await
    }

    /// Outlasts a restart of the ledger. Every try has the same key, so a write happens once.
    pub async fn call_patiently<T: DeserializeOwned>(&self, name: &str, arguments: Value) -> Result<T> {
        let key = uuid::Uuid::now_v7().to_string();
        loop {
            match self.call_with_key(name, arguments.clone(), Some(key.clone())).await {
                Err(refusal) if refusal.code == Code::Unavailable => {
                    anstream::eprintln!("{} Trying again.", refusal.detail)
                }
                outcome => return outcome,
            }
        }
    }

    async fn call_with_key<T: DeserializeOwned>(
        &self,
        name: &str,
        arguments: Value,
        idempotency_key: Option<String>,
    ) -> Result<T> {
        let arguments = if let Value::Object(arguments) = arguments { arguments } else { Map::new() };
        let reply = self.send(named(name), Sending { arguments, idempotency_key, upload: None }).await?;
        serde_json::from_value(reply).map_err(|error| {
            Code::Internal.because(format!("The ledger's reply is not what this version expects: {error}."))
        })
    }

    pub async fn send(&self, operation: &Operation, sending: Sending) -> Result<Value> {
        let (params, body) = operation.split(sending.arguments);
        let wait = params
            .get("wait")
            .and_then(|wait| scalar(wait).parse().ok())
            .and_then(|wait| Duration::try_from_secs_f64(wait).ok());
        let patience = self.impatience.unwrap_or(Duration::from_secs(if operation.is_slow { 330 } else { 30 }));
        let mut request = self
            .request(operation.method.parse().expect("the table has real methods"), self.url_of(operation, params)?);
        if operation.is_write() {
            request = request
                .header("idempotency-key", sending.idempotency_key.unwrap_or_else(|| uuid::Uuid::now_v7().to_string()));
            request = if let Some(file) = sending.upload { request.body(file) } else { request.json(&body) };
        }
        self.until_answered(request.timeout(patience.saturating_add(wait.unwrap_or_default()))).await
    }

    pub async fn download(&self, task_id: &str, attachment_id: &str) -> anyhow::Result<Bytes> {
        let params =
            Map::from_iter([("task_id".into(), task_id.into()), ("attachment_id".into(), attachment_id.into())]);
        let url = self.url_of(named("download"), params)?;
        let response = self.accepted(self.request(Method::GET, url)).await?;
        response.bytes().await.context("the file was cut short")
    }

    /// A request with this caller's identity and the trace that it runs in.
    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let headers =
            [("taskledger-instance", self.instance.clone()), ("traceparent", std::env::var("TRACEPARENT").ok())];
        let present = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        present.fold(self.http.request(method, url).bearer_auth(&self.token), |request, (name, value)| {
            request.header(name, value)
        })
    }

    fn url_of(&self, operation: &Operation, mut params: Map<String, Value>) -> Result<Url> {
        let mut segments = Vec::new();
        for segment in operation.path[1..].split('/') {
            let Some(name) = segment.strip_prefix('{').map(|name| name.trim_end_matches('}')) else {
                segments.push(segment.to_owned());
                continue;
            };
            // An empty or dotted segment would reach another route.
            let value = params
                .shift_remove(name)
                .map(|value| scalar(&value))
                .filter(|value| !matches!(value.as_str(), "" | "." | ".."));
            segments.push(value.ok_or_else(|| Refusal::invalid(format!("`{name}` is required.")))?);
        }
        let mut url = self.url.clone();
        url.path_segments_mut().expect("http URLs have paths").pop_if_empty().extend(segments);
        for (name, value) in params.iter().filter(|(_, value)| !value.is_null()) {
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                url.query_pairs_mut().append_pair(name, &scalar(item));
            }
        }
        Ok(url)
    }

    async fn until_answered(&self, request: RequestBuilder) -> Result<Value> {
        let mut delays = RETRY_DELAYS_MS.iter().filter(|_| self.impatience.is_none());
        loop {
            let attempt = request
                .try_clone()
                .ok_or_else(|| Refusal::invalid("The token, the instance or the key cannot go in a header."))?;
            match (self.once(attempt).await, delays.next()) {
                (Err(refusal), Some(delay)) if refusal.code == Code::Unavailable => {
                    tokio::time::sleep(Duration::from_millis(*delay)).await
                }
                (outcome, _) => return outcome,
            }
        }
    }

    async fn once(&self, request: RequestBuilder) -> Result<Value> {
        let response = self.accepted(request).await?;
        let media_type = response.headers().get("content-type");
        if response.status() == StatusCode::NO_CONTENT {
            Ok(Value::Null)
        } else if media_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/markdown")) {
            Ok(response.text().await.map_err(|error| self.unreachable(root_cause(error)))?.into())
        } else {
            self.json_of(response).await
        }
    }

    /// The response if it is a success, and otherwise the refusal that it holds.
    async fn accepted(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.unreachable(root_cause(error)))?;
        if response.status().is_success() { Ok(response) } else { Err(self.json_of(response).await?) }
    }

    async fn json_of<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let status = response.status();
        let bytes = response.bytes().await.map_err(|error| self.unreachable(root_cause(error)))?;
        serde_json::from_slice(&bytes).map_err(|_| self.unreachable(format!("something else answered {status}")))
    }

    fn unreachable(&self, why: String) -> Refusal {
        let origin = self.url.origin().ascii_serialization();
        Code::Unavailable.because(format!(
            "No ledger answers at {origin} ({why}). Start one with `taskledger serve`, or set TASKLEDGER_URL."
        ))
    }
}

/// A file, or standard input for `-`.
pub fn read_up_to(path: &str, limit: u64, too_large: fn() -> Refusal) -> anyhow::Result<Vec<u8>> {
    let cannot_read = || format!("cannot read {path}");
    let file: Box<dyn Read> = match path {
        "-" => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path).with_context(cannot_read)?),
    };
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
    if bytes.len() as u64 > limit { Err(too_large().into()) } else { Ok(bytes) }
}

pub fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
