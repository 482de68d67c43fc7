//! Traces, sent as OTLP over HTTP. The standard `OTEL_*` variables say where to, and how many.

use std::sync::OnceLock;

use anyhow::{Context, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{
    Resource,
    resource::{EnvResourceDetector, ResourceDetector},
    trace::SdkTracerProvider,
};
use tracing::{Metadata, Subscriber};
use tracing_subscriber::{Layer, filter::filter_fn, registry::LookupSpan};

use crate::config::variable;

const NAME: &str = "candor";

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

/// Spans wait in a bounded queue for a thread of their own, so a slow collector loses spans and never slows a turn.
pub fn layer<S: Subscriber + for<'span> LookupSpan<'span>>() -> Result<impl Layer<S>> {
    // The exporter builds an HTTP client of its own.
    candor_models::install_tls();
    let exporter =
        SpanExporter::builder().with_http().build().context("the OTEL_EXPORTER_OTLP_* variables are wrong")?;
    let among_attributes = EnvResourceDetector::new().detect().get(&"service.name".into()).map(|name| name.to_string());
    let service = variable("OTEL_SERVICE_NAME").or(among_attributes).unwrap_or_else(|| NAME.to_owned());
    let resource = Resource::builder().with_service_name(service).build();
    let provider = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
    let tracer = PROVIDER.get_or_init(|| provider).tracer(NAME);
    let layer = tracing_opentelemetry::layer().with_tracer(tracer).with_location(false).with_threads(false);
    Ok(layer.with_filter(filter_fn(is_free_of_payload)))
}

/// Candor's own spans hold only ids and names. Log lines and libraries' spans can hold payload.
fn is_free_of_payload(metadata: &Metadata) -> bool {
    metadata.is_span() && metadata.target().starts_with(NAME)
}

/// Waits at most five seconds for the collector.
pub fn flush() {
    if PROVIDER.get().is_some_and(|provider| provider.shutdown().is_err()) {
        tracing::warn!("the last spans did not reach the collector");
    }
}
