//! macOS 13 or later.

pub mod confinement;
pub mod files;
mod libproc;
pub mod pipes;
pub mod processes;
pub mod sockets;
pub mod watches;

use std::io;

pub const NAME: &str = "macOS";

fn lacks(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("macOS has no {what}"))
}
