//! The proxy that is the only way out of a sandbox with a private network, and the record of which commands used it.
//!
//! ```text
//!  sandbox's network │ the process that owns the shell
//!  command ─▶ port ──┼─▶ proxy ─▶ ledger ─▶ a record on disk for each running command
//!                    │     └─▶ only then, the listed host
//! ```
//!
//! The supervisor opens the port and hands it over, so it closes when this process dies.

mod addresses;
mod ledger;
pub mod outbound;
pub mod port;
mod proxy;
mod record;
mod relay;
mod shown;

use std::{io, sync::Arc};

use candor_protocol::{TaskId, hosts::AllowedHosts};
use tokio::{net::TcpListener, task::JoinHandle};

use self::record::{Fact, Record};
pub use self::{
    ledger::Ledger,
    record::{Facts, recover},
    shown::Shown,
};
use crate::ShellOptions;

/// One sandbox's proxy. Dropping it cuts every connection.
pub struct Network {
    ledger: Arc<Ledger>,
    options: Arc<ShellOptions>,
    shown: Arc<Shown>,
    proxy: JoinHandle<()>,
}

impl Network {
    pub fn open(port: std::net::TcpListener, shown: Shown, options: Arc<ShellOptions>) -> io::Result<Self> {
        port.set_nonblocking(true)?;
        let ledger = Arc::new(Ledger::new(TcpListener::from_std(port)?));
        let proxy = tokio::spawn(proxy::serve(ledger.clone(), options.clone()));
        Ok(Self { ledger, options, shown: Arc::new(shown), proxy })
    }

    /// For a preview, whose connections are a way out too.
    pub fn ledger(&self) -> Arc<Ledger> {
        self.ledger.clone()
    }

    /// Replaces the list, which is empty at first, and cuts the connections that it no longer allows.
    pub fn allow(&self, hosts: AllowedHosts) {
        self.ledger.allow(hosts);
    }

    /// Call it before the command starts.
    pub async fn begin(&self, task: TaskId) {
        let record = Arc::new(Record::new(&self.options.log_dir, task));
        self.ledger.add_record(task, record.clone());
        if self.shown.is_empty() {
            record.note(Fact::Confined);
        }
        // Without its record the command still runs, and nothing is let through meanwhile.
        if !record.save().await {
            self.ledger.cut_all();
        }
    }

    /// What is known of a command that still runs.
    pub fn so_far(&self, task: TaskId) -> Facts {
        self.ledger.record(task).map(|record| record.facts().unfinished()).unwrap_or_default()
    }

    /// Call it once the command has ended.
    pub async fn end(&self, task: TaskId) -> Facts {
        let Some(record) = self.ledger.record(task) else { return Facts::default() };
        if self.ledger.has_undecided_client() {
            record.note(Fact::Doubt);
        }
        if !self.shown.is_empty() && self.shown.had_no_socket(&self.options.tenant, record.began).await {
            record.note(Fact::Confined);
        }
        record.save().await;
        self.ledger.remove_record(task);
        record.facts()
    }

    /// Nothing is let through after this.
    pub fn close(&self) {
        self.ledger.close();
        self.proxy.abort();
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.close();
    }
}
