//! One row of the table: its route, who may call it, what it locks, its types and its handler.

use super::context::{Commanding, Reading, Writing, Written, ids_like};
use crate::api::document::{self, Syntax};
use crate::api::reply::{Reply, View};
use crate::api::shape::{Field, Shape, inline_schema, typed};
use crate::domain::names::TaskId;
use crate::domain::permit::Callers;
use crate::domain::refusal::{Refusal, Result};
use crate::domain::text::check_format;
use crate::domain::visibility::Visibility;
use crate::ledger::{Call, Ledger, Locks, NotWritten, in_time};
use crate::{heavy, telemetry};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use tracing::Instrument;
use tracing::field::Empty;

pub struct Operation {
    /// Also its CLI subcommand, such as `role set`.
    pub name: &'static str,
    pub method: &'static str,
    pub path: &'static str,
    pub summary: &'static str,
    pub callers: Callers,
    pub status: u16,
    /// A body, as YAML.
    pub example: Option<&'static str>,
    /// Present if the body is a file to stream, not a document.
    pub upload: Option<UploadLimit>,
    /// It may go through whole files, and so is given minutes.
    pub is_slow: bool,
    /// The one field of its body that may hold a token of the ledger's, since it is never stored.
    pub unstored: Option<&'static str>,
    /// The field that a command line may give without its flag, after the path's. `file` stands for the whole body.
    pub bare: Option<&'static str>,
    /// It has no subcommand of its own, and is what this one does when its path's parameter is left out.
    pub variant_of: Option<&'static str>,
    /// Its `task_id` is a new one, which is taken as typed or refused, and never tidied.
    coins_task_id: bool,
    pub params: Input,
    pub body: Input,
    pub reply_schema: fn(&mut SchemaGenerator) -> Schema,
    run: Box<Run>,
}

#[derive(Clone, Copy)]
pub struct UploadLimit {
    pub bytes: u64,
    pub refusal: fn() -> Refusal,
}

type Run = dyn Fn(Reading, Value, Value) -> BoxFuture<'static, Result<Reply>> + Send + Sync;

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

/// A row that is yet to say what it locks, which it does by the way that it takes its handler.
pub(super) struct Row {
    name: &'static str,
    route: &'static str,
    summary: &'static str,
    callers: Callers,
}

/// `route` is a method and a path.
pub(super) fn row(name: &'static str, route: &'static str, callers: Callers, summary: &'static str) -> Row {
    Row { name, route, summary, callers }
}

/// A handler's parameters, from the path and the query, or its body.
pub(super) trait Arguments: JsonSchema + DeserializeOwned + Send + 'static {}
impl<T: JsonSchema + DeserializeOwned + Send + 'static> Arguments for T {}

impl Row {
    /// It changes one task, through the writer.
    pub fn commands<P: Arguments, B: Arguments, R: View + JsonSchema, F>(
        self,
        handler: impl Fn(Commanding, P, B) -> F + Send + Sync + 'static,
    ) -> Operation
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        self.reads(move |reading, params, body| handler(Commanding(reading), params, body))
    }

    /// It changes something else, in a transaction that takes `locks`.
    pub fn writes<P: Arguments, B: Arguments, R: View + JsonSchema + DeserializeOwned, F>(
        self,
        locks: Locks,
        handler: impl Fn(Writing, P, B) -> F + Send + Sync + 'static,
    ) -> Operation
    where
        F: Future<Output = Written<R>> + Send + 'static,
    {
        self.reads(move |reading, params, body| {
            handler(Writing(reading, locks), params, body).map(|written| written.or_else(NotWritten::into_reply))
        })
    }

    /// It locks nothing.
    pub fn reads<P: Arguments, B: Arguments, R: View + JsonSchema, F>(
        self,
        handler: impl Fn(Reading, P, B) -> F + Send + Sync + 'static,
    ) -> Operation
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let Row { name, route, summary, callers } = self;
        let (method, path) = route.split_once(' ').expect("a route is a method and a path");
        let run = move |reading, params, body| -> BoxFuture<'static, Result<Reply>> {
            // An `async` block here would be three times the handler's size, in every request that waits.
            match typed(params).and_then(|params| Ok((params, typed(body)?))) {
                Ok((params, body)) => Box::pin(handler(reading, params, body).map(|view| view.map(Reply::new))),
                Err(refusal) => Box::pin(std::future::ready(Err(refusal))),
            }
        };
        Operation {
            name,
            method,
            path,
            summary,
            callers,
            status: 200,
            example: None,
            upload: None,
            is_slow: false,
            unstored: None,
            bare: None,
            variant_of: None,
            coins_task_id: false,
            params: Input::of::<P>(),
            body: Input::of::<B>(),
            reply_schema: SchemaGenerator::subschema_for::<R>,
            run: Box::new(run),
        }
    }
}

impl Operation {
    pub fn creating(self) -> Self {
        Operation { status: 201, ..self }
    }

    pub fn uploading(self, bytes: u64, refusal: fn() -> Refusal) -> Self {
        Operation { upload: Some(UploadLimit { bytes, refusal }), ..self.slow() }
    }

    pub fn slow(self) -> Self {
        Operation { is_slow: true, ..self }
    }

    pub fn never_storing(self, field: &'static str) -> Self {
        Operation { unstored: Some(field), ..self }
    }

    pub fn bare(self, field: &'static str) -> Self {
        Operation { bare: Some(field), ..self }
    }

    pub fn coining_task_id(self) -> Self {
        Operation { coins_task_id: true, ..self }
    }

    pub fn variant_of(self, subcommand: &'static str) -> Self {
        Operation { variant_of: Some(subcommand), ..self }
    }

    pub fn example(self, body: &'static str) -> Self {
        Operation { example: Some(body), ..self }
    }

    /// Its example, with the scalars typed as the server would read them.
    pub fn example_body(&self) -> Option<Value> {
        let mut example = document::parse(self.example?.as_bytes(), Syntax::Yaml).expect("examples are valid YAML");
        self.body.shape().conform(&mut example, "the example").expect("examples fit their operation");
        Some(example)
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

    /// The one entrance to the ledger. It checks the input and the caller, and traces and counts the call.
    pub async fn invoke(&self, ledger: &Ledger, call: Call, params: Value, body: Value) -> Result<Reply> {
        let started = Instant::now();
        let span = tracing::debug_span!(
            target: telemetry::OPERATION_SPANS,
            "operation",
            otel.name = self.name,
            otel.kind = "server",
            otel.status_code = Empty,
            taskledger.role = call.caller.role.as_str(),
            taskledger.outcome = Empty,
            taskledger.task.id = Empty,
        );
        let mut task_id = None;
        if !span.is_disabled() {
            task_id = params["task_id"].as_str().or(body["task_id"].as_str()).map(String::from);
            if let Some(traceparent) = &call.traceparent {
                telemetry::continue_trace(&span, traceparent);
            }
        }
        let outcome = self.check_and_run(ledger, call, params, body).instrument(span.clone()).await;
        let refused = outcome.as_ref().err().map(|refusal| refusal.code);
        ledger.metrics.count_request(self.name, refused, started.elapsed().as_secs_f64());
        span.record("taskledger.outcome", refused.map_or("ok", Into::into));
        match refused {
            // Only now is it known to be an id, and not any text that the caller sent.
            None => span.record("taskledger.task.id", task_id),
            Some(code) => span.record("otel.status_code", (code.status() >= 500).then_some("error")),
        };
        outcome
    }

    async fn check_and_run(
        &self,
        ledger: &Ledger,
        mut call: Call,
        mut params: Value,
        mut body: Value,
    ) -> Result<Reply> {
        if !self.coins_task_id {
            [&mut params, &mut body].into_iter().for_each(tidy_task_id);
        }
        if self.is_write() {
            let spared = self.unstored.and_then(|field| body.as_object_mut()?.shift_remove_entry(field));
            ledger.mask_own_tokens(&mut params).await?;
            ledger.mask_own_tokens(&mut body).await?;
            if let Some((field, text)) = spared {
                body[field] = text;
            }
        }
        self.params.shape().conform(&mut params, "the query")?;
        self.body.shape().conform(&mut body, "the body")?;
        self.callers.admit(&call.caller)?;
        if call.idempotency_key.is_some() {
            let mut digest = Sha256::new_with_prefix(self.name);
            [&params, &body].into_iter().for_each(|input| absorb(&mut digest, input));
            call.request_digest = i64::from_be_bytes(*digest.finalize().first_chunk().expect("SHA-256 has 32 bytes"));
        }
        let waiting =
            Duration::from_secs_f64(params["wait"].as_f64().unwrap_or(if self.is_slow { 300.0 } else { 0.0 }));
        let visibility = call.caller.visibility.clone();
        // A read that turns out to be heavy starts again, aside, and has done its waiting. The writer sees to a command.
        let again = (!self.is_write()).then(|| (call.another(), params.clone()));
        let run = |call, params, body| in_time(waiting, (self.run)(Reading::new(ledger.clone(), call), params, body));
        let mut outcome = run(call, params, body).await;
        let heavy_kib = outcome.as_ref().err().and_then(|refusal| refusal.heavy_kib);
        if let Some((kib, (call, mut params))) = heavy_kib.zip(again) {
            params.as_object_mut().and_then(|params| params.shift_remove("wait"));
            let token_id = call.caller.seat.token_id.clone();
            outcome = Box::pin(heavy::aside(&token_id, kib, run(call, params, Map::new().into()))).await?;
        }
        match outcome {
            Err(refusal) => Err(Box::pin(with_suggestion(refusal, ledger, &visibility)).await),
            reply => reply,
        }
    }

    /// For doors that have one object of arguments.
    pub async fn invoke_flat(&self, ledger: &Ledger, call: Call, arguments: impl Into<Value>) -> Result<Reply> {
        let Value::Object(arguments) = arguments.into() else { unreachable!("doors give their arguments by name") };
        let (params, body) = self.split(arguments);
        self.invoke(ledger, call, params.into(), body.into()).await
    }
}

fn tidy_task_id(input: &mut Value) {
    if let Some(Value::String(id)) = input.get_mut("task_id")
        && check_format("slug", id).is_err()
        && check_format("slug", TaskId::as_typed(id)).is_ok()
    {
        *id = TaskId::as_typed(id).into();
    }
}

/// Names the tasks that an id which was not found may be a slip for.
async fn with_suggestion(mut refusal: Refusal, ledger: &Ledger, visibility: &Visibility) -> Refusal {
    let Some(typed) = refusal.absent_task.take() else { return refusal };
    let finding = async { ids_like(&mut *ledger.reader().await?, visibility, TaskId::as_typed(&typed), 0.75).await };
    let mut ids = in_time(Duration::ZERO, finding).await.unwrap_or_default();
    ids.retain(|id| *id != *typed);
    if !ids.is_empty() {
        refusal.detail += &format!(" Did you mean `{}`?", ids.join("` or `"));
    }
    refusal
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
