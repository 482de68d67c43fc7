//! The [`SessionManager`], and the pipeline that it runs each turn through.
//!
//! Each session is one append-only journal (`journal`), and all that is known of it is a fold over that (`state`). A
//! turn (`pipeline`) only appends records and waits for their commit. This crate knows nothing of HTTP or SQL.

mod accounts;
mod calls;
mod coalesce;
mod context;
mod ending;
mod halt;
mod journal;
mod manager;
mod node;
mod pipeline;
mod refusal;
mod services;
mod session;
mod settings;
mod state;
mod tenant;
#[cfg(test)]
mod tests;
mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use accounts::Accounts;
pub use coalesce::coalesce_wakeups;
pub use journal::{Idempotency, Watch};
pub use manager::*;
pub use refusal::{Refusal, RefusalKind};
pub use settings::{ClusterSettings, Price, RetentionSettings, Settings, SubagentSettings};
pub use tenant::Tenant;
pub use text::digest;

/// A panic under a lock already ends the turn that caused it, and must not spread to everyone who locks next.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` off the async threads. If it panics, so does the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
