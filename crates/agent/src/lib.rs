//! The [`SessionManager`], and the pipeline that it runs each turn through.
//!
//! Imports run one way: `manager → pipeline → {tools, context} → run → live → services → journal`. The records, their
//! fold and the choice of a run's next step are in `candor-session`. This crate knows no route and no SQL.

mod accounts;
mod backup;
mod coalesce;
mod context;
mod digest;
mod git;
mod halt;
mod hooks;
mod journal;
mod live;
mod manager;
mod node;
mod outage;
mod pipeline;
mod probe;
mod program;
mod rate_limits;
mod refusal;
mod rules;
mod run;
mod runners;
mod secrets;
mod services;
mod settings;
mod tenant;
#[cfg(test)]
mod tests;
mod tools;

pub use accounts::{Accounts, check_runners};
pub use backup::{RestoreError, Restored, end_restored_turns};
pub use candor_session::record::{Idempotency, LearntLimits};
pub use candor_share::blocking;
use candor_share::lock;
pub use candor_store::{
    BadName, KEY_PREFIX, LABEL_BYTES, READ_ONLY_PREFIX, TOKEN_PREFIX, TenantId, UsageFilter, UsageRow,
};
pub use coalesce::coalesce_wakeups;
pub use digest::digest;
pub use hooks::{HookPoint, HookSettings, Hooks};
pub use journal::Watch;
pub use manager::*;
pub use probe::{Probe, ProbeReply};
pub use refusal::{Refusal, RefusalKind};
pub use runners::{RunnerSettings, Runners};
pub use settings::{
    ClusterSettings, MAX_FALLBACK_MODELS, MemorySettings, Price, RetentionSettings, Settings, SubagentSettings,
};
pub use tenant::Tenant;
pub use tools::{is_builtin_tool, is_optional_tool};
