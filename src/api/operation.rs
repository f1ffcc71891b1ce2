//! One operation: its route, its types and the ledger call behind it. Every door's writes go through [`Operation::invoke`].

use super::shape::{Field, Shape, inline_schema, typed};
use crate::domain::refusal::Result;
use crate::ledger::{Call, Ledger, in_time};
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use std::sync::OnceLock;
use std::time::Duration;

pub struct Operation {
    /// Also its CLI subcommand, such as `role set`.
    pub name: &'static str,
    pub method: &'static str,
    pub path: &'static str,
    pub summary: &'static str,
    pub status: u16,
    /// A body, as YAML.
    pub example: Option<&'static str>,
    /// The body is a file to stream, not a document.
    pub takes_upload: bool,
    pub params: Input,
    pub body: Input,
    pub reply_schema: fn(&mut SchemaGenerator) -> Schema,
    run: Box<Run>,
}

type Run = dyn Fn(Ledger, Call, Value, Value) -> BoxFuture<'static, Result<Reply>> + Send + Sync;

pub struct Input {
    pub schema: fn() -> Value,
    shape: OnceLock<Shape>,
}

impl Input {
    fn of<T: JsonSchema>() -> Self {
        Input { schema: inline_schema::<T>, shape: OnceLock::new() }
    }

    /// Made on first use, so that a CLI call pays for one operation only.
    pub fn shape(&self) -> &Shape {
        self.shape.get_or_init(|| Shape::of(&(self.schema)()))
    }
}

#[derive(Debug)]
pub enum Reply {
    Json(String),
    Markdown(String),
    Empty,
}

impl Reply {
    /// No content is null, and Markdown a string.
    pub fn into_value(self) -> Value {
        match self {
            Reply::Json(json) => serde_json::from_str(&json).expect("it was just written"),
            Reply::Markdown(text) => text.into(),
            Reply::Empty => Value::Null,
        }
    }

    fn of(value: &impl Serialize) -> Reply {
        let json = crate::to_json(value);
        match json.as_bytes()[0] {
            b'n' => Reply::Empty,
            b'"' => Reply::Markdown(serde_json::from_str(&json).expect("it was just written")),
            _ => Reply::Json(json),
        }
    }
}

impl Operation {
    /// `route` is a method and a path. `P` holds the path's and the query's parameters.
    pub fn new<P, B, R, F>(
        name: &'static str,
        route: &'static str,
        summary: &'static str,
        handler: impl Fn(Ledger, Call, P, B) -> F + Send + Sync + 'static,
    ) -> Self
    where
        P: JsonSchema + DeserializeOwned,
        B: JsonSchema + DeserializeOwned,
        R: JsonSchema + Serialize,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let (method, path) = route.split_once(' ').expect("a route is a method and a path");
        let run = move |ledger, call, params, body| -> BoxFuture<'static, Result<Reply>> {
            let running = typed(params).and_then(|params| Ok(handler(ledger, call, params, typed(body)?)));
            Box::pin(async move { Ok(Reply::of(&running?.await?)) })
        };
        let params = Input::of::<P>();
        let body = Input::of::<B>();
        let reply_schema = SchemaGenerator::subschema_for::<R>;
        Operation {
            name,
            method,
            path,
            summary,
            status: 200,
            example: None,
            takes_upload: false,
            params,
            body,
            reply_schema,
            run: Box::new(run),
        }
    }

    pub fn creating(self) -> Self {
        Operation { status: 201, ..self }
    }

    pub fn uploading(self) -> Self {
        Operation { takes_upload: true, ..self }
    }

    pub fn example(self, body: &'static str) -> Self {
        Operation { example: Some(body), ..self }
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }

    pub fn path_params(&self) -> impl Iterator<Item = &'static str> {
        self.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
    }

    /// Its parameters, then its body's fields.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        let params = self.params.shape();
        params
            .fields()
            .iter()
            .chain(self.body.shape().fields().iter().filter(|field| params.field(&field.name).is_none()))
    }

    /// Sorts one flat map of arguments into parameters and body.
    pub fn split(&self, arguments: Map<String, Value>) -> (Map<String, Value>, Map<String, Value>) {
        arguments.into_iter().partition(|(name, _)| !self.is_write() || self.params.shape().field(name).is_some())
    }

    pub async fn invoke(&self, ledger: &Ledger, mut call: Call, mut params: Value, mut body: Value) -> Result<Reply> {
        self.params.shape().conform(&mut params, "the query")?;
        self.body.shape().conform(&mut body, "the body")?;
        if call.idempotency_key.is_some() {
            let mut digest = Sha256::new_with_prefix(self.name);
            [&params, &body].into_iter().for_each(|input| absorb(&mut digest, input));
            call.request_digest = i64::from_be_bytes(*digest.finalize().first_chunk().expect("SHA-256 has 32 bytes"));
        }
        let waiting =
            Duration::from_secs_f64(params["wait"].as_f64().unwrap_or(if self.takes_upload { 300.0 } else { 0.0 }));
        in_time(waiting, (self.run)(ledger.clone(), call, params, body)).await
    }

    /// For doors that have one map of arguments.
    pub async fn invoke_flat(&self, ledger: &Ledger, call: Call, arguments: Map<String, Value>) -> Result<Reply> {
        let (params, body) = self.split(arguments);
        self.invoke(ledger, call, params.into(), body.into()).await
    }
}

/// Hashes a value so that the order of a map's keys does not matter.
fn absorb(digest: &mut Sha256, value: &Value) {
    match value {
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(key, _)| *key);
            digest.update("{");
            for (key, member) in members {
                digest.update(key);
                digest.update([0]);
                absorb(digest, member);
            }
        }
        Value::Array(items) => {
            digest.update("[");
            items.iter().for_each(|item| absorb(digest, item));
        }
        Value::String(text) => {
            digest.update("\"");
            digest.update(text);
        }
        other => digest.update(other.to_string()),
    }
    digest.update([0]);
}
