//! Workspaces on this machine. A node uses them directly, and a runner serves them.

mod archives;
mod commands;
mod editor;
mod host;
mod lease;
mod locks;
mod scans;
mod snapshots;
mod terminals;
mod tools;
mod trash;
mod watches;
mod workspace;

pub use commands::Confinement;
pub use host::{Host, HostSettings, Location};
pub(crate) use scans::Claim;
pub use snapshots::{Changes, DiffRequest};
pub use terminals::TerminalOutput;
pub use tools::{EditPlan, FileOutput};
pub use watches::WatchCursor;
pub use workspace::LocalWorkspace;
