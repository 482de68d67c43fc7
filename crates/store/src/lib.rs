//! Everything that Candor keeps: journals, leases, blobs, tenants and their keys.
//!
//! One set of SQL runs on SQLite and on PostgreSQL. The store does not know what a record means: bodies are opaque
//! text. Every query on a tenant's behalf is a method of [`Scope`], which cannot be made without a tenant.

mod append;
mod blobs;
mod db;
mod erase;
mod error;
mod ids;
mod journal;
mod keys;
mod ledger;
mod nodes;
mod requests;
mod sessions;
mod signals;
mod store;
mod tenants;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod vault;
mod volume;

pub use append::{Append, Appended};
pub use blobs::Blobs;
pub use error::{JoinError, OpenError, StoreError, VolumeError};
pub use ids::{BadName, NodeId, SessionKey, TenantId};
pub use keys::{ApiKey, Identity, KEY_PREFIX, NewKey, Role};
pub use ledger::{BadCursor, Charge, UsageCursor, UsageFilter, UsageRow};
pub use nodes::Membership;
pub use sessions::{Created, NewSession, SessionRow, Status};
pub use signals::Signal;
pub use store::{Scope, Store};
pub use tenants::Tenant;
pub use vault::{Vault, WeakSecret};
