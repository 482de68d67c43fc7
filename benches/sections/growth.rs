//! Whether a turn costs more because its session is old. The context window is full long before the first sample.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::{Bench, client::Session, model::Script, report::Figure, server::Server};

/// With more than one, a sample spans enough ticks of the CPU clock.
const SESSIONS: usize = 2;
const SETTINGS: [(&str, &str); 2] = [
    ("CANDOR_PROVIDERS__SCRIPTED__CONTEXT_WINDOW", "16000"),
    ("CANDOR_PROVIDERS__SCRIPTED__MAX_OUTPUT_TOKENS", "1000"),
];

pub async fn run(bench: &Bench) -> Result<Vec<Figure>> {
    let (early, late) = (bench.size(200, 20), bench.size(2000, 60));
    // The turns on either side of each mark are its sample, so it takes in several compactions.
    let sample = early;
    let mut server = Server::launch(bench, &SETTINGS).await?;
    let mut sessions = server.sessions(SESSIONS).await?;

    cpu_per_turn(&server, &mut sessions, early - sample / 2).await?;
    let young = cpu_per_turn(&server, &mut sessions, sample).await?;
    cpu_per_turn(&server, &mut sessions, late - early - sample).await?;
    let old = cpu_per_turn(&server, &mut sessions, sample).await?;
    server.restart().await?;
    let cold = sessions[0].reconnect(server.address).await?.turn(Script::SHORT).await?.first_delta;
    Ok(vec![
        Figure::millis(format!("CPU of turn {late}"), old),
        Figure::new(format!("  against turn {early}"), old.div_duration_f64(young), "×").at_most(2.0),
        Figure::millis("Its first delta after a restart, which reads the journal", cold),
    ])
}

async fn cpu_per_turn(server: &Server, sessions: &mut [Session], turns: usize) -> Result<Duration> {
    let (filler, before) = ("Some more about the work. ".repeat(30), server.cpu()?);
    for _ in 0..turns {
        try_join_all(sessions.iter_mut().map(|session| session.turn_with(&filler, Script::SHORT))).await?;
    }
    Ok((server.cpu()? - before) / (turns * sessions.len()) as u32)
}
