//! What a streamed delta takes in the database, beyond its text.

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::{
    Bench,
    model::{Script, WORD},
    report::Figure,
    server::Server,
};

/// At the slower pace no two deltas share a row, which is the worst case.
const GAPS_MS: [usize; 2] = [20, 60];

pub async fn run(bench: &Bench) -> Result<Vec<Figure>> {
    let (sessions, count) = (bench.size(200, 10), bench.size(100, 20));
    let mut figures = Vec::new();
    for gap_ms in GAPS_MS {
        let server = Server::launch(bench, &[]).await?;
        let short = bytes_per_turn(&server, sessions, Script::SHORT).await?;
        let long = bytes_per_turn(&server, sessions, Script::Words { count, gap_ms }).await?;
        let each = (long - short) / (count - Script::SHORT.words()) as f64 - WORD.len() as f64;
        figures.push(Figure::new(format!("Disk per delta, {gap_ms} ms apart"), each, "bytes").at_most(100.0));
    }
    Ok(figures)
}

async fn bytes_per_turn(server: &Server, count: usize, script: Script) -> Result<f64> {
    let mut sessions = server.sessions(count).await?;
    let before = server.database.bytes().await?;
    try_join_all(sessions.iter_mut().map(|session| session.turn(script))).await?;
    Ok((server.database.bytes().await? - before) as f64 / count as f64)
}
