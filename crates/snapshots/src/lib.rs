//! Candor's workspace snapshots and archives.
