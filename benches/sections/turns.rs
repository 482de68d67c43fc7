//! What the server itself costs. Each target is opencode 1.19.5's figure on two cores, over the ratio that we want.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;

use super::streams;
use crate::{
    Bench,
    model::Script,
    report::{Figure, percentile},
    server::Server,
};

const SIDE_BY_SIDE: usize = 20;
const MAX_HOLD_MS: f64 = 50.0;

pub async fn run(bench: &Bench) -> Result<Vec<Figure>> {
    let mut server = Server::launch(bench, &[]).await?;
    let start = server.restart().await?;
    let first_delta = first_delta(&server).await?;

    // Long enough that the clock's tick of 10 ms no longer matters.
    let enough = Duration::from_millis(bench.size(500, 10) as u64);
    let short = cpu_per_turn(&server, Script::SHORT, 4, enough).await?;
    let per_delta = async |script: Script| {
        let extra = cpu_per_turn(&server, script, 1, enough).await?.saturating_sub(short);
        anyhow::Ok(extra.as_secs_f64() * 1e6 / (script.words() - Script::SHORT.words()) as f64)
    };
    let burst = per_delta(Script::Words { count: bench.size(2000, 200), gap_ms: 0 }).await?;
    let paced = per_delta(Script::Words { count: bench.size(200, 20), gap_ms: 20 }).await?;
    Ok(vec![
        Figure::millis("Start until ready", start).at_most(1200.0 / 20.0),
        Figure::millis("Prompt to first delta, p50", first_delta).at_most(38.0 / 12.0),
        Figure::millis("CPU per short turn", short).at_most(45.0 / 30.0),
        Figure::new("CPU per delta, in a burst", burst, "µs").at_most(140.0 / 20.0),
        Figure::new("CPU per delta, 20 ms apart", paced, "µs").at_most(460.0 / 4.0),
        Figure::new("Memory after the run", server.resident_bytes()? / 1e6, "MB").at_most(800.0 / 20.0),
        longest_hold(&server).await?,
    ])
}

/// Of one turn at a time, leaving out each session's first.
async fn first_delta(server: &Server) -> Result<Duration> {
    let (mut sessions, mut waits) = (server.sessions(10).await?, Vec::new());
    for _ in 0..4 {
        for session in &mut sessions {
            waits.push(session.turn(Script::SHORT).await?.first_delta);
        }
    }
    Ok(percentile(&mut waits[sessions.len()..], 50))
}

/// Runs rounds of new sessions side by side, until they have cost `enough`.
async fn cpu_per_turn(server: &Server, script: Script, turns_each: usize, enough: Duration) -> Result<Duration> {
    let (mut spent, mut turns) = (Duration::ZERO, 0);
    while spent < enough {
        let mut sessions = server.sessions(SIDE_BY_SIDE).await?;
        let before = server.cpu()?;
        try_join_all(sessions.iter_mut().map(async |session| {
            for _ in 0..turns_each {
                session.turn(script).await?;
            }
            anyhow::Ok(())
        }))
        .await?;
        spent += server.cpu()? - before;
        turns += SIDE_BY_SIDE * turns_each;
    }
    Ok(spent / turns as u32)
}

/// Merging deltas saves CPU, so this shows that the figures above were not bought by holding text back.
async fn longest_hold(server: &Server) -> Result<Figure> {
    let delays = streams::stream(server.session().await?, Duration::ZERO, 200).await?.delays;
    let longest = delays.into_iter().max().unwrap_or_default();
    Ok(Figure::millis("Longest that a delta is held back", longest).at_most(MAX_HOLD_MS))
}
