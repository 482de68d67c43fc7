//! Subscribers that wait for events which do not come.

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    Bench,
    client::Client,
    model::{Script, WORD},
    report::Figure,
    server::Server,
};

const PER_SESSION: usize = 10;
const OPENED_AT_ONCE: usize = 16;

pub async fn run(bench: &Bench) -> Result<Vec<Figure>> {
    let count = bench.size(10_000, 100);
    let server = Server::launch(bench, &[]).await?;
    let mut sessions = server.sessions(count / PER_SESSION).await?;

    let before = server.resident_bytes()?;
    let subscribe = async |path: String| {
        let mut client = Client::connect(server.address).await.context("is `ulimit -Hn` above 12,000?")?;
        client.send("GET", &path, "").await.map(|_| client)
    };
    let paths = sessions.iter().flat_map(|session| vec![format!("{}/events", session.path); PER_SESSION]);
    let mut subscribers: Vec<_> = stream::iter(paths).map(subscribe).buffered(OPENED_AT_ONCE).try_collect().await?;

    // They count only if they work.
    sessions[0].turn(Script::SHORT).await?;
    for subscriber in &mut subscribers[..PER_SESSION] {
        let mut text = String::new();
        subscriber.read_turn(|piece| text.push_str(piece)).await?;
        ensure!(text == WORD.repeat(Script::SHORT.words()), "a subscriber lost text");
    }
    let each = (server.resident_bytes()? - before) / count as f64 / 1024.0;
    Ok(vec![Figure::new(format!("Memory for each of {count} subscribers"), each, "KiB").at_most(25.0)])
}
