//! Many sessions that stream at once. Each delta carries the time at which the provider sent it.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::{
    Bench,
    client::Session,
    cpu,
    model::{Script, clock},
    report::{Figure, percentile},
    server::Server,
};

const PER_SECOND: usize = 50;
/// The prompts are spread over this time.
const RAMP: Duration = Duration::from_secs(2);

pub struct Stream {
    pub delays: Vec<Duration>,
    /// From the first delta's sending to the last one's.
    span: Duration,
}

pub async fn run(bench: &Bench) -> Result<Vec<Figure>> {
    let count = std::env::var("BENCH_STREAMS").map_or(Ok(1500), |count| count.parse())?;
    let (count, deltas) = (bench.size(count, 10), bench.size(12, 1) * PER_SECOND);
    let server = Server::launch(bench, &[]).await?;
    let sessions = server.sessions(count).await?;
    let cpu = async || anyhow::Ok([server.cpu()?, server.database.cpu().await?, cpu::of_load()?]);
    let (began, before) = (clock(), cpu().await?);
    let tasks = (0..).zip(sessions).map(|(n, session)| tokio::spawn(stream(session, RAMP * n / count as u32, deltas)));
    let streams = try_join_all(tasks).await?.into_iter().collect::<Result<Vec<_>>>()?;
    let (after, time) = (cpu().await?, clock() - began);
    let [own, database, load] = [0, 1, 2].map(|n| after[n].saturating_sub(before[n]).div_duration_f64(time));

    // A provider that fell behind would make the load lighter than it claims to be.
    let slowest = streams.iter().map(|stream| stream.span).max().unwrap_or_default();
    let rate = (deltas - 1) as f64 / slowest.as_secs_f64();
    let mut delays: Vec<_> = streams.into_iter().flat_map(|stream| stream.delays).collect();
    Ok(vec![
        Figure::new(format!("Deltas sent, in the slowest of {count} sessions"), rate, "/s").at_least(49.0),
        Figure::millis("Provider to client, p50", percentile(&mut delays, 50)),
        Figure::millis("Provider to client, p99", percentile(&mut delays, 99)).at_most(100.0),
        Figure::new("Peak memory", server.peak_resident_bytes()? / 1e6, "MB").at_most(300.0),
        Figure::new("CPU of the server", own, "cores"),
        Figure::new("CPU of PostgreSQL", database, "cores"),
        Figure::new("CPU of the model and the clients", load, "cores"),
    ])
}

pub async fn stream(mut session: Session, wait: Duration, count: usize) -> Result<Stream> {
    tokio::time::sleep(wait).await;
    let (mut sent, mut delays) = (Vec::with_capacity(count), Vec::with_capacity(count));
    let on_text = |text: &str| {
        let now = clock();
        for stamp in text.split_ascii_whitespace().flat_map(str::parse).map(Duration::from_micros) {
            sent.push(stamp);
            delays.push(now.saturating_sub(stamp));
        }
    };
    session.prompt(&Script::Stamps { count, gap_ms: 1000 / PER_SECOND }.to_string(), on_text).await?;
    ensure!(sent.len() == count && sent.is_sorted(), "text was lost or reordered: {} of {count} came", sent.len());
    Ok(Stream { delays, span: sent[count - 1] - sent[0] })
}
