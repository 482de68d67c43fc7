//! What Candor does differently on Linux and on macOS. No other crate asks which of them it is built for.
//!
//! Each system's folder has every name that is listed below. Linux's comments say what a name is for, and macOS's how it
//! differs. What macOS lacks is an error that says so, or a constant that makes the caller promise less.
//!
//! The macOS side is type-checked by `scripts/check-macos`, and has never been run. Its parts that need no call of
//! macOS's own are in `portable/`, where Linux's tests run them.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(any(target_os = "macos", test))]
mod portable;
#[cfg(test)]
mod tests;
mod types;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("Candor is written for Linux and macOS");

pub use system::{
    NAME,
    confinement::{SUPPORTS_CONFINEMENT, filter_system_calls, project_of, set_project, set_project_limit},
    files::{
        FILE_CLOCK, NAMES_IGNORE_CASE, born_at, copy_attributes, has_reliable_times, is_cached_folder, locate_folder,
        open_folder, reserve, sync_file_system, unlink,
    },
    pipes::{nonblocking_pipe, open_pty, terminal_path},
    processes::{
        ADOPTS_ORPHANS, LIST_MARKED_PROCESSES, MAX_OPEN_FILES, OWN_DESCRIPTORS, adopt_orphans, command_line,
        die_with_parent, file_at, follow_session, hide_memory, processes, proportional_bytes, resident_bytes,
        was_opened_to_overwrite,
    },
    sockets::{
        HOLD_PASSED_FILES, PEER_CLOSED, SEND_FLAGS, SocketName, listeners_on, receive_with_file,
        set_connector_write_timeout, set_write_timeout, socket_at, sockets_of, tcp_socket,
    },
    watches::{Watches, watch_limits},
};
pub use types::{Change, Listener, Process, ProcessState, SocketId, WatchEvent};
