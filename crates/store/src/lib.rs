//! Everything that Candor keeps: journals, leases, blobs, tenants and their keys.
//!
//! One set of SQL runs on SQLite and on PostgreSQL. The store does not know what a record means: bodies are opaque
//! text. Every query on a tenant's behalf is a method of [`Scope`], which cannot be made without a tenant.

mod append;
mod backup;
mod blobs;
mod counters;
mod create;
mod db;
mod erase;
mod error;
mod ids;
mod journal;
mod keys;
mod labels;
mod ledger;
mod nodes;
mod options;
mod outbox;
mod peers;
mod placements;
mod previews;
mod replies;
mod requests;
mod reservations;
mod restore;
mod search;
mod sessions;
mod signals;
mod spare;
mod store;
mod strays;
mod tenants;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod totals;
mod vault;
mod volume;
mod waking;
mod webhooks;

pub use append::{Append, Appended};
pub use backup::{BackupError, SessionMark, Unmigrated};
pub use blobs::Blobs;
pub use create::{Created, NewSession, Reserved};
pub use db::SQLITE_FILE;
pub use error::{JoinError, OpenError, StoreError, VolumeError};
pub use ids::{BadName, NodeId, SessionKey, TenantId};
pub use keys::{ApiKey, Identity, KEY_PREFIX, NewKey, READ_ONLY_PREFIX, Role, TOKEN_PREFIX};
pub use labels::Labels;
pub use ledger::{BadCursor, Charge, UsageCursor, UsageFilter, UsageRow};
pub use nodes::Membership;
pub use outbox::{Announcement, Attempted, Backlog, Message, Queue, Wakeups};
pub use placements::{Placement, PlacementLock};
pub use previews::{LABEL_BYTES, LabelHash, NewPreview, PreviewOutcome};
pub use replies::{Claim, ReplyKey};
pub use reservations::Reservation;
pub use search::{SessionCursor, SessionSearch};
pub use sessions::{SessionRow, Status};
pub use signals::Signal;
pub use store::{Scope, Store};
pub use strays::{KEEP_STRAYS, SESSION_FOLDERS, StrayError, Strays};
pub use tenants::Tenant;
pub use vault::{Vault, WeakSecret};
pub use volume::NODE_MARKS;
pub use webhooks::StoredWebhook;
