//! One interface to a session's files, commands and snapshots: on this machine, or on a runner.
//!
//! ```text
//!  Workspace ─▶ local
//!      └──────▶ remote ─── HTTP, as `wire` says ───▶ runner ─▶ local
//! ```
//!
//! Each method of [`Workspace`] is a whole operation, with plain data in and out, so it crosses a network in one round
//! trip. No other crate opens a workspace by its path. This one knows nothing of turns or journals.

mod commands;
mod decoders;
mod error;
mod local;
mod operations;
mod peers;
mod ports;
mod remote;
mod runner;
#[cfg(test)]
mod tests;
mod tls;
mod transfers;
mod wire;
mod workspace;

use candor_share::lock;
pub use commands::Running;
pub use decoders::IMAGE_DECODERS;
pub use error::{LostTask, RunnerError, WorkspaceError};
pub use local::{
    Changes, Confinement, DiffRequest, EditPlan, FileOutput, Host, HostSettings, LocalWorkspace, Location,
    TerminalOutput, WatchCursor,
};
pub use peers::Peer;
pub use ports::Socket;
pub use remote::{Endpoint, Locator, Owner, Remote, RunnerClient};
pub use runner::{Runner, RunnerSettings};
pub use tls::tls_acceptor;
pub use transfers::{Claim, Export};
pub use workspace::Workspace;
