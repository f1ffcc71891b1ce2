//! Tracing over OTLP, under OpenTelemetry's standard variables: a span for each operation, in its caller's trace, and
//! each task's own trace.

use crate::domain::trace::Span;
use anyhow::{Context as _, Result};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{
    Link, SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId, TraceState, TracerProvider,
};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use opentelemetry_otlp::{Protocol, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Config, SamplingDecision, SdkTracerProvider, SpanData, SpanExporter as _, SpanLinks};
use serde_json::Value;
use std::collections::HashMap;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

const NAME: &str = "taskledger";
/// The target of the spans that are exported. Log lines never are, since they may quote a database's or a peer's words.
pub const OPERATION_SPANS: &str = "taskledger::operation";
const SPANS_PER_REQUEST: usize = 512;

pub struct Telemetry {
    provider: SdkTracerProvider,
    /// Tasks' spans go round the provider's queue, which drops what it cannot send: these are tried until they arrive.
    task_exporter: opentelemetry_otlp::SpanExporter,
    config: Config,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}

fn otlp_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl Telemetry {
    /// `None` unless the variables ask for traces.
    pub fn from_environment() -> Result<Option<Telemetry>> {
        let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
            Some(exporters) => exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
            None => otlp_variable("ENDPOINT").is_some(),
        };
        if !is_wanted || variable("OTEL_SDK_DISABLED").is_some_and(|value| value == "true") {
            return Ok(None);
        }
        // Chosen here, since the library's default is JSON and the standard's is protobuf.
        let protocol = match otlp_variable("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(_) => anyhow::bail!(
                "OTLP is sent over HTTP only; set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, and use the collector's HTTP port, usually 4318"
            ),
        };
        crate::outbound::prepare_tls();
        let exporter = || {
            opentelemetry_otlp::SpanExporter::builder()
                .with_http()
                .with_protocol(protocol)
                .build()
                .context("the OTEL_* variables are not valid")
        };
        let mut resource =
            Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let names_service = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name"));
        if !names_service {
            resource = resource.with_service_name(NAME);
        }
        let resource = resource.build();
        let mut task_exporter = exporter()?;
        task_exporter.set_resource(&resource);
        let provider = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter()?).build();
        Ok(Some(Telemetry { provider, task_exporter, config: Config::default() }))
    }

    pub fn layer<S: tracing::Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.provider.tracer(NAME));
        let layer = layer.with_location(false).with_threads(false).with_tracked_inactivity(false).with_target(false);
        layer.with_filter(filter_fn(|metadata| metadata.is_span() && metadata.target() == OPERATION_SPANS))
    }

    /// Sends what is still queued. It blocks.
    pub fn shut_down(&self) {
        let _ = self.provider.shutdown_with_timeout(std::time::Duration::from_secs(2));
    }

    /// Blocks until the receiver has them.
    pub fn export(&self, spans: Vec<([u8; 16], Span)>) -> Result<()> {
        let sampled = spans.into_iter().map(|(trace, span)| span_data(TraceId::from_bytes(trace), span));
        let mut sampled = sampled.filter(|span| self.is_sampled(span.span_context.trace_id())).peekable();
        while sampled.peek().is_some() {
            futures_executor::block_on(self.task_exporter.export(sampled.by_ref().take(SPANS_PER_REQUEST).collect()))?;
        }
        Ok(())
    }

    fn is_sampled(&self, trace: TraceId) -> bool {
        let sampling = self.config.sampler.should_sample(None, trace, "task", &SpanKind::Internal, &[], &[]);
        sampling.decision == SamplingDecision::RecordAndSample
    }
}

fn context_of(traceparent: &str) -> Context {
    let headers = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
}

/// Makes `span` a part of its caller's trace.
pub fn continue_trace(span: &tracing::Span, traceparent: &str) {
    let _ = span.set_parent(context_of(traceparent));
}

fn span_data(trace: TraceId, span: Span) -> SpanData {
    let mut links = SpanLinks::default();
    links.links =
        span.links.iter().map(|link| Link::with_context(context_of(link).span().span_context().clone())).collect();
    let attribute = |(name, value): (&'static str, Value)| match value {
        Value::String(text) => Some(KeyValue::new(name, text)),
        Value::Bool(flag) => Some(KeyValue::new(name, flag)),
        Value::Number(number) if number.is_f64() => Some(KeyValue::new(name, number.as_f64()?)),
        Value::Number(number) => Some(KeyValue::new(name, number.as_i64()?)),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    };
    SpanData {
        span_context: SpanContext::new(
            trace,
            SpanId::from_bytes(span.id),
            TraceFlags::SAMPLED,
            false,
            TraceState::NONE,
        ),
        parent_span_id: span.parent.map_or(SpanId::INVALID, SpanId::from_bytes),
        parent_span_is_remote: false,
        span_kind: SpanKind::Internal,
        name: span.name.into(),
        start_time: span.start.into(),
        end_time: span.end.into(),
        attributes: span.attributes.into_iter().filter_map(attribute).collect(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links,
        status: if span.failed { Status::error("") } else { Status::Unset },
        instrumentation_scope: InstrumentationScope::builder(NAME).build(),
    }
}
