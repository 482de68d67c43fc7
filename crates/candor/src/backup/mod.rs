//! `candor backup` and `candor restore`.
//!
//! A backup is a folder: the database as a SQLite file, `sessions/`, `workspaces/`, and a manifest that is written last.

mod make;
mod manifest;
mod mirror;
mod restore;

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

pub use make::Backup;
pub use restore::Restore;

fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn is_missing_or_empty(folder: &Path) -> io::Result<bool> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        entries => Ok(entries?.next().is_none()),
    }
}

/// Makes all that was written to the file system of `folder` durable.
fn sync_disk(folder: &Path) -> io::Result<()> {
    candor_os::sync_file_system(File::open(folder)?)
}
