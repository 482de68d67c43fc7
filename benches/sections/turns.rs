//! What the server itself costs. Each target is opencode 2.2.5's figure on two cores, over the ratio that we want.

use std::{fs, time::Duration};

use anyhow::Result;
use futures_util::future::try_join_all;

use super::streams;
use crate::{
    Bench,
    model::{Script, Tool},
    report::{Figure, percentile},
    server::Server,
};

const SIDE_BY_SIDE: usize = 20;
/// Each reads 16 KB more, so the history ends at about 100,000 tokens.
const TOOL_STEPS: usize = 25;
const MAX_HOLD_MS: f64 = 50.0;

pub async fn run(bench: &Bench) -> Result<Vec<Figure>> {
    let mut server = Server::launch(bench, &[("CANDOR_PROVIDERS__SCRIPTED__CONTEXT_WINDOW", "1000000")]).await?;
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
    let memory = server.resident_bytes()?;
    let step = cpu_per_tool_step(&server, bench.size(TOOL_STEPS, 2), enough).await?;
    Ok(vec![
        Figure::millis("Start until ready", start).at_most(376.0 / 25.0),
        Figure::millis("Prompt to first delta, p50", first_delta).at_most(45.0 / 16.0),
        Figure::millis("CPU per short turn", short).at_most(53.0 / 50.0),
        Figure::new("CPU per delta, in a burst", burst, "µs").at_most(52.0 / 18.0),
        Figure::new("CPU per delta, 20 ms apart", paced, "µs").at_most(369.0 / 4.0),
        Figure::new("Memory after those", memory / 1e6, "MB").at_most(393.0 / 14.0),
        Figure::millis("CPU per tool step, on a growing history", step).at_most(43.0 / 45.0),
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

async fn cpu_per_tool_step(server: &Server, count: usize, enough: Duration) -> Result<Duration> {
    for step in 1..=count {
        let lines = (0..200).map(|line| format!("file {step:2} line {line:3} {}\n", "x".repeat(62)));
        fs::write(server.workspace.join(format!("{step}.txt")), lines.collect::<String>())?;
    }
    Ok(cpu_per_turn(server, Script::Steps { tool: Tool::Read, count }, 1, enough).await? / count as u32)
}

/// Merging deltas saves CPU, so this shows that the figures above were not bought by holding text back.
async fn longest_hold(server: &Server) -> Result<Figure> {
    let delays = streams::stream(server.session().await?, Duration::ZERO, 200).await?.delays;
    let longest = delays.into_iter().max().unwrap_or_default();
    Ok(Figure::millis("Longest that a delta is held back", longest).at_most(MAX_HOLD_MS))
}
