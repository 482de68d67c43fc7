//! macOS has nothing that holds a tenant's commands in as Linux does, so each of these is refused.

use std::{fs::File, io};

use super::lacks;

pub const SUPPORTS_CONFINEMENT: bool = false;

pub fn filter_system_calls(_is_strict: bool) -> io::Result<()> {
    Err(lacks("seccomp"))
}

pub fn project_of(_file: &File) -> io::Result<u32> {
    Err(lacks("project quotas"))
}

pub fn set_project(_file: &File, _project: u32, _is_folder: bool) -> io::Result<()> {
    Err(lacks("project quotas"))
}

pub fn set_project_limit(_folder: &File, _id: u32, _bytes: u64, _files: u64) -> io::Result<()> {
    Err(lacks("project quotas"))
}
