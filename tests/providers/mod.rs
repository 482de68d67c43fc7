//! Long sessions: the three APIs, retries, the image budget, compaction and the loop guard.

mod apis;
