//! Runs a session's shell commands, and tells the truth about how they end.
//!
//! ```text
//!  server                          │ supervisor: this binary again, one per session, in the sandbox if there is one
//!  Shell ─▶ handle ◀─── socket ────┼─▶ a shell per command ─▶ whatever that starts
//!            ├─▶ logs on disk      │
//!            └─▶ Running           │
//! ```
//!
//! The supervisor owns the processes, their pipes and every deadline, so commands end on time whether the server is
//! busy, frozen or dead. The server owns the logs, so nothing in the sandbox can reach them.

mod capture;
mod cpu;
mod dial;
mod disk;
mod environment;
mod guarded_stream;
mod handover;
mod init;
mod launch;
mod log;
mod network;
mod peer;
mod plain_text;
mod running;
mod sandbox;
mod script;
mod settings;
mod shell;
mod supervisor;
mod supervisor_handle;
mod survivors;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod tracker;
mod transcript;
mod trial;
mod wire;

pub use candor_protocol::task_text::describe;
pub use dial::{PortError, PortStream};
pub use disk::{check_disk_limit, limit_disk};
pub use environment::check as check_env;
pub use init::reap_as_init;
pub use log::{Stretch, read_log, read_terminal_log, read_transcript, recover};
pub use peer::{PeerError, PeerStream, Program};
pub use running::{Progress, Running};
pub use script::{Shape, SimpleCommand, is_variable_name, shape, spellings, understand};
pub use settings::{CommandSettings, SandboxSettings, Seccomp};
pub use shell::{Command, Shell, ShellOptions, StartError};
pub use supervisor::{SUPERVISOR_ARG, supervise};
pub use survivors::may_have_survivors;
pub use terminal::{InputError, LogState, Terminal};
pub use trial::{check_limits, check_sandbox};
pub use wire::Unenforced;
