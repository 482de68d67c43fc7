//! The measurements. Each starts servers of its own, so any can be run alone.

mod disk;
mod growth;
mod idle;
mod neighbours;
mod nodes;
pub mod preview;
mod runner;
mod snapshots;
mod stored;
mod streams;
mod terminal;
mod turns;
mod waiting;

use anyhow::Result;

use crate::{Bench, database::Engine, report::Figure};

#[derive(Clone, Copy)]
pub enum Section {
    Turns,
    Streams,
    Nodes,
    Idle,
    Stored,
    Growth,
    Disk,
    Snapshots,
    Neighbours,
    Waiting,
    Runner,
    Terminal,
    Preview,
}

impl Section {
    pub const ALL: [Self; 13] = [
        Self::Turns,
        Self::Streams,
        Self::Nodes,
        Self::Idle,
        Self::Stored,
        Self::Growth,
        Self::Disk,
        Self::Snapshots,
        Self::Neighbours,
        Self::Waiting,
        Self::Runner,
        Self::Terminal,
        Self::Preview,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Turns => "turns",
            Self::Streams => "streams",
            Self::Nodes => "nodes",
            Self::Idle => "idle",
            Self::Stored => "stored",
            Self::Growth => "growth",
            Self::Disk => "disk",
            Self::Snapshots => "snapshots",
            Self::Neighbours => "neighbours",
            Self::Waiting => "waiting",
            Self::Runner => "runner",
            Self::Terminal => "terminal",
            Self::Preview => "preview",
        }
    }

    /// The targets of `turns` are for a server with no outside database, and snapshots and keystrokes do not touch one.
    pub fn runs_on(self, engine: Engine) -> bool {
        match self {
            Self::Turns | Self::Snapshots | Self::Terminal => engine == Engine::Sqlite,
            Self::Nodes => engine == Engine::Postgres,
            _ => true,
        }
    }

    pub async fn run(self, bench: &Bench) -> Result<Vec<Figure>> {
        match self {
            Self::Turns => turns::run(bench).await,
            Self::Streams => streams::run(bench).await,
            Self::Nodes => nodes::run(bench).await,
            Self::Idle => idle::run(bench).await,
            Self::Stored => stored::run(bench).await,
            Self::Growth => growth::run(bench).await,
            Self::Disk => disk::run(bench).await,
            Self::Snapshots => snapshots::run(bench).await,
            Self::Neighbours => neighbours::run(bench).await,
            Self::Waiting => waiting::run(bench).await,
            Self::Runner => runner::run(bench).await,
            Self::Terminal => terminal::run(bench).await,
            Self::Preview => preview::run(bench).await,
        }
    }
}
