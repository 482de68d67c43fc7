//! Values that one crate makes and a session's journal keeps. Clients never see them.
//!
//! They are part of the storage format: a new field needs a default, and none is ever renamed or removed.

mod file;
mod mends;
pub mod native;
mod one_or_many;
mod shape;

pub use file::{FileEdit, FileSeen, SeenPart};
pub use mends::Mends;
pub use one_or_many::OneOrMany;
use serde::{Deserialize, Serialize};
pub use shape::Shape;

/// Names a snapshot by its content: two snapshots of an unchanged workspace have one id.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SnapshotId(pub String);
