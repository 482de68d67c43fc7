//! What the operator decides.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Instant};

use candor_blobs::Bucket;
use candor_commands::{CommandSettings, SandboxSettings};
use candor_models::RetrySettings;
use candor_protocol::{OnRestart, SessionOptions, Usage};
use candor_snapshots::SnapshotSettings;
use candor_tools::mcp::ServerSettings;
use candor_webhooks::{OutboxSettings, Receivers};
use candor_workspace::HostSettings;
use serde::Deserialize;
use tokio::sync::watch;

pub const MAX_FALLBACK_MODELS: usize = 8;

pub struct Settings {
    /// Absolute.
    pub data_dir: PathBuf,
    /// Where new images go, if not to `data_dir`.
    pub bucket: Option<Bucket>,
    /// The default, as `PROVIDER/NAME`.
    pub model: String,
    /// For sessions that have no list of their own.
    pub fallback_models: Vec<String>,
    /// This binary, which is run again to supervise commands.
    pub program: PathBuf,
    /// Variables that hold the server's secrets. No command inherits them.
    pub secret_variables: Arc<[String]>,
    pub retry: RetrySettings,
    pub commands: Arc<CommandSettings>,
    pub sandbox: SandboxSettings,
    pub snapshots: SnapshotSettings,
    pub mcp: BTreeMap<String, Arc<ServerSettings>>,
    /// By `PROVIDER/NAME`.
    pub prices: BTreeMap<String, Price>,
    pub subagents: SubagentSettings,
    pub cluster: ClusterSettings,
    pub retention: RetentionSettings,
    pub memory: MemorySettings,
    pub runners: crate::Runners,
    pub hooks: crate::Hooks,
    pub webhooks: Receivers,
    pub outbox: OutboxSettings,
}

// Programs written for version 0.1.0 may use it in `catch_unwind`.
impl std::panic::UnwindSafe for Settings {}
impl std::panic::RefUnwindSafe for Settings {}

impl Settings {
    pub(crate) fn for_workspaces(&self, lease: Option<watch::Receiver<Instant>>) -> HostSettings {
        HostSettings {
            data_dir: self.data_dir.clone(),
            program: self.program.clone(),
            secret_variables: self.secret_variables.clone(),
            commands: self.commands.clone(),
            sandbox: self.sandbox.clone(),
            snapshots: self.snapshots.clone(),
            lease,
        }
    }

    /// False where new sessions keep nothing in `data_dir`, so that each node may have its own.
    pub fn needs_one_volume(&self) -> bool {
        self.runners.default.is_none() || self.bucket.is_none()
    }

    pub(crate) fn model_of<'a>(&'a self, options: &'a SessionOptions) -> &'a str {
        options.model.as_deref().unwrap_or(&self.model)
    }

    pub(crate) fn fallback_models_of<'a>(&'a self, options: &'a SessionOptions) -> &'a [String] {
        options.fallback_models.as_deref().unwrap_or(&self.fallback_models)
    }

    pub(crate) fn on_restart_of(&self, options: &SessionOptions) -> OnRestart {
        options.on_restart.unwrap_or(self.cluster.on_restart)
    }
}

/// Per million tokens, in any one currency.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// By default, as `input`.
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    pub(crate) fn of(&self, usage: Usage) -> f64 {
        let uncached =
            usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
        let parts = [
            (uncached, self.input),
            (usage.output_tokens, self.output),
            (usage.cache_read_tokens, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write_tokens, self.cache_write.unwrap_or(self.input)),
        ];
        parts.iter().map(|&(tokens, price)| tokens as f64 * price / 1e6).sum()
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SubagentSettings {
    /// With 0 there are no subagents; with 1, children have none of their own.
    pub max_depth: u32,
    /// Runs of children in one turn, at any depth.
    pub max_per_turn: usize,
    /// At one time, in one session.
    pub max_running: usize,
    /// For a call that names none.
    pub timeout_seconds: u64,
}

impl Default for SubagentSettings {
    fn default() -> Self {
        Self { max_depth: 2, max_per_turn: 32, max_running: 8, timeout_seconds: 3600 }
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ClusterSettings {
    pub lease_ms: u64,
    /// How long a turn waits for storage that cannot be written, before it fails.
    pub storage_patience_ms: u64,
    /// How long running turns get to finish after SIGTERM.
    pub drain_ms: u64,
    /// For sessions that do not choose.
    pub on_restart: OnRestart,
    /// For a server that lives only as long as one command. It leaves turns that continue to a server that stays.
    #[serde(skip)]
    pub is_short_lived: bool,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self {
            lease_ms: 15_000,
            storage_patience_ms: 5_000,
            drain_ms: 30_000,
            on_restart: OnRestart::Fail,
            is_short_lived: false,
        }
    }
}

/// How much clients can make a node hold.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct MemorySettings {
    /// A page of sessions, messages, turns or tasks ends with the item that takes it past this size.
    pub page_bytes: usize,
    /// Large request bodies that are being worked on. A tenant's share is a quarter.
    pub body_bytes: u64,
    /// Large bodies and replies that wait on disk for their client. A tenant's share is a quarter.
    pub spool_bytes: u64,
    /// Idle sessions that one tenant keeps in memory. All tenants together keep four times as many.
    pub idle_sessions: usize,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self { page_bytes: 4 << 20, body_bytes: 256 << 20, spool_bytes: 4 << 30, idle_sessions: 256 }
    }
}

/// By default, everything is kept.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RetentionSettings {
    /// Sessions are erased after this long without an event.
    pub session_days: Option<f64>,
    pub usage_days: Option<f64>,
}
