//! Lets a caller end blocking work early.

use std::fmt;
use std::sync::Arc;

use crate::SnapshotError;

/// Asked before each file. By default it never stops anything.
#[derive(Clone, Default)]
pub struct Stop(Option<Arc<dyn Fn() -> bool + Send + Sync>>);

// Programs written for version 0.1.0 may use `Snapshots`, which holds one, in `catch_unwind`.
impl std::panic::UnwindSafe for Stop {}
impl std::panic::RefUnwindSafe for Stop {}

impl Stop {
    pub fn when(must_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(must_stop)))
    }

    pub fn check(&self) -> Result<(), SnapshotError> {
        if self.0.as_ref().is_some_and(|must_stop| must_stop()) { Err(SnapshotError::Stopped) } else { Ok(()) }
    }
}

impl fmt::Debug for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Stop")
    }
}
