//! No set of watches can be made, so the caller scans the tree, as it does on Linux for a network file system.
//!
//! kqueue needs an open descriptor for each file, and FSEvents watches by path, which could lead out of a workspace.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
};

use rustix::io::Errno;

use super::lacks;
use crate::WatchEvent;

pub fn watch_limits() -> (u32, u32) {
    (0, 0)
}

pub enum Watches {}

impl Watches {
    pub fn new(_root: impl AsFd) -> io::Result<Self> {
        Err(lacks("inotify"))
    }

    pub fn add(&self, _folder: impl AsFd) -> Result<i32, Errno> {
        match *self {}
    }

    pub fn remove(&self, _watch: i32) {
        match *self {}
    }

    pub fn read(&self, _note: impl FnMut(WatchEvent)) -> bool {
        match *self {}
    }
}

impl AsFd for Watches {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }
}
