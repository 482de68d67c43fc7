//! The files of one workspace, for a model's tools and for an editor.
//!
//! Every function blocks. Every path is opened relative to the workspace's own descriptor, through `cap-std`, so a
//! folder that is swapped for a link half-way leads nowhere outside. The crate knows no session, journal or HTTP.

mod atomic;
mod document;
mod edit;
mod editor;
mod error;
mod formats;
mod instructions;
mod large;
mod paths;
mod picture;
mod read;
mod search;
mod seen;
mod suggest;
#[cfg(test)]
mod tests;
mod tool;
mod transaction;
mod tree;
mod watch;
mod workspace;

pub use edit::Plan;
pub use editor::{Condition, Content, Entry, EntryKind, Listing, MAX_PAGE};
pub use error::{FileError, WorkspaceGone};
pub use instructions::{Instructions, Introduction};
pub use paths::{PathGlobs, Reached};
pub use picture::{BadImage, MAX_IMAGE_BYTES, MAX_IMAGE_SIDE, Picture, picture};
pub use search::{Match, Matches, Search};
pub use seen::Seen;
pub use tool::{Edit, GlobArgs, GrepArgs, Mistake, Output, PatchArgs, ReadArgs, ReplaceArgs, WriteArgs};
pub use watch::{Changed, InotifyPools, Watcher};
pub use workspace::{MAX_FILE_BYTES, Workspace};
