//! Candor's HTTP and SSE interface.
