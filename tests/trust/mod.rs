//! Evidence for the promises: a crash storm, each stated limit at its bound, and the stored format pinned.

mod format;
pub mod limits;
mod storm;
