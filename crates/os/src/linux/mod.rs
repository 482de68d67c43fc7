//! Linux 5.6 or later.

pub mod confinement;
pub mod files;
pub mod pipes;
pub mod processes;
mod quotas;
mod seccomp;
pub mod sockets;
pub mod watches;

/// As people write it.
pub const NAME: &str = "Linux";
