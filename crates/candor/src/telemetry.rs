//! Logs and metrics. At the default level, nothing here holds payload.

use std::{io::IsTerminal, time::Duration};

use anyhow::{Context, Result, bail};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use serde::Deserialize;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

const COMMIT_BUCKETS: [f64; 9] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5];

/// The `[log]` table.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LogSettings {
    /// `error`, `warn`, `info`, `debug` or `trace`. It applies to Candor's own lines: libraries' can hold payload.
    pub level: String,
    /// `text` or `json`.
    pub format: String,
    /// Logs what is sent to providers and what they answer. That is payload.
    pub provider_bodies: bool,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self { level: "info".to_owned(), format: "text".to_owned(), provider_bodies: false }
    }
}

pub fn start_logs(settings: &LogSettings) -> Result<()> {
    let level: tracing::Level =
        settings.level.parse().ok().context("the setting `log.level` must be error, warn, info, debug or trace")?;
    // A full disk must not turn each log line into a panic.
    let lines = fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let lines = match settings.format.to_ascii_lowercase().as_str() {
        "text" => lines.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed(),
        "json" => lines.json().flatten_event(true).with_span_list(false).boxed(),
        _ => bail!("the setting `log.format` must be text or json"),
    };
    // A stage's span costs more than the stage of a short turn does, so lines get them only below `info`.
    let is_wanted = move |metadata: &tracing::Metadata| metadata.is_event() || level > tracing::Level::INFO;
    let lines = lines
        .with_filter(tracing_subscriber::filter::filter_fn(is_wanted))
        .with_filter(Targets::new().with_target("candor", level));
    tracing_subscriber::registry().with(lines).try_init()?;

    // A panic's message can quote any value, so only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(place = panic.location().map(tracing::field::display), "a bug in the server caused a panic");
    }));
    Ok(())
}

pub fn start_metrics() -> Result<PrometheusHandle> {
    let metrics = PrometheusBuilder::new().set_buckets(&COMMIT_BUCKETS)?.install_recorder()?;
    let upkeep = metrics.clone();
    tokio::spawn(async move {
        loop {
            // Samples pile up until they are folded into their buckets, whether or not anyone scrapes.
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });
    Ok(metrics)
}
