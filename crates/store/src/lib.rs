//! Candor's journal, leases and tenants, on SQLite and PostgreSQL.
