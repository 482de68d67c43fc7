//! End-to-end tests. They run the real binary with real databases and real processes; only the model is scripted.

#![allow(clippy::unwrap_used, reason = "in a test, a failed unwrap is a failed test")]

mod adapters;
mod checks;
mod cli;
mod commands;
mod control;
mod editor;
mod harness;
mod hosting;
mod ide;
mod isolation;
mod outbound;
mod own_mcp;
mod providers;
mod questions;
mod restarts;
mod runners;
mod trust;
mod turns;
mod web_fetch;
