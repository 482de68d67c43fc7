//! Candor's command supervisor and sandbox.
