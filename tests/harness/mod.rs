//! Runs the real binary against a scripted model. Every call blocks, and panics with the reason when it fails.
//!
//! ```ignore
//! let rig = Setup::new().toml("retry.max_attempts = 2").start();
//! let session = rig.session(script![reply!["Looking.", bash("ls")], Http::error(500), "Done."]);
//! let turn = session.prompt("Go.").ok();
//! assert_eq!(turn.text(), "Looking.Done.");
//! assert!(rig.model.last().news().contains("exit"));
//! ```
//!
//! Much is checked without being asked for: each request to the model against a strict provider's rules, each
//! refusal's form, each turn against the promises that hold for all turns, and at the end each journal and the log.
//!
//! With `CANDOR_TEST_STORE=postgres`, a server whose test does not pin its database runs on PostgreSQL. With
//! `CANDOR_TEST_WORKSPACES=runner`, each session of a [`Rig`] has its workspace on a runner, unless the test says
//! [`Setup::on_server`].

mod bare;
mod client;
mod encode;
mod model;
mod outsider;
mod relay;
mod request;
mod rig;
mod runner;
mod s3;
mod scan;
mod script;
mod server;
mod session;
mod site;
mod socket;
mod stream;
mod support;
mod tls;
mod turn;

pub use bare::{send_head, stall_before_body, status, status_after_large_body};
pub use candor_models::Api;
pub use client::{Client, Response, block_on};
pub use encode::{DONE, chunk, frame};
pub use model::Model;
pub use outsider::Outsider;
pub use relay::{Fate, Relay};
pub use request::Request;
pub use rig::{Database, PROVIDER_KEY, PROVIDERS, Rig, Setup};
pub use runner::{RUNNER_TOKEN, Runner};
pub use rustix::process::Signal;
pub use s3::{Bucket, S3, S3_SECRET};
pub use scan::ScanTrap;
pub use script::{CUT, Gate, Http, Part, Reply, bash, call, pause, raw, raw_call, thinking};
pub(crate) use script::{reply, script};
pub use serde_json::{Value, json};
pub use server::{BINARY, Ran, Server};
pub use session::Session;
pub use site::Site;
pub use socket::{Frame, Socket};
pub use stream::Stream;
pub use support::{Json, PATIENCE, Port, assert_contains, assert_lacks, eventually, image, is_alive, png, wait_until};
pub use tls::{Authority, Proxy, listen};
pub use turn::{Turn, is_ending};
