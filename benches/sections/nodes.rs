//! How throughput grows from one node to two on PostgreSQL, in short turns that follow each other with no pause.
//!
//! On a small machine a second node finds no idle core. So each is also measured with a fraction of a core, which
//! leaves room for the other, the database and the load.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use rustix::process::Signal;

use crate::{Bench, model::Script, report::Figure, server::Server};

const SESSIONS_PER_NODE: usize = 32;
/// Sessions are replaced after this many turns, so that a faster run does not get longer conversations.
const TURNS_PER_SESSION: usize = 10;
const SMALL_NODE_CORES: f64 = 0.2;
const THROTTLE_INTERVAL: Duration = Duration::from_millis(5);

struct Throughput {
    turns_per_second: f64,
    node_cpu_per_turn: Duration,
    database_cpu_per_turn: Duration,
}

pub async fn run(bench: &Bench) -> Result<Vec<Figure>> {
    let first = Server::launch(bench, &[]).await?;
    let second = first.beside().await?;
    let (nodes, time) = ([first, second], Duration::from_millis(bench.size(8000, 300) as u64));
    let mut figures = Vec::new();
    for cores in [None, Some(SMALL_NODE_CORES)] {
        let name = cores.map_or("the whole machine".to_owned(), |cores| format!("{cores} cores each"));
        let (one, two) = (measure(&nodes[..1], cores, time).await?, measure(&nodes, cores, time).await?);
        for (count, Throughput { turns_per_second, node_cpu_per_turn, database_cpu_per_turn }) in [(1, &one), (2, &two)]
        {
            figures.extend([
                Figure::new(format!("Turns on {count} of the nodes, with {name}"), *turns_per_second, "/s"),
                Figure::millis("  The nodes' CPU per turn", *node_cpu_per_turn),
                Figure::millis("  PostgreSQL's CPU per turn", *database_cpu_per_turn),
            ]);
        }
        figures.push(Figure::new("Two, relative to one", two.turns_per_second / one.turns_per_second, "×"));
    }
    Ok(figures)
}

async fn measure(nodes: &[Server], cores: Option<f64>, time: Duration) -> Result<Throughput> {
    let (database, nodes_cpu) = (&nodes[0].database, || nodes.iter().map(Server::cpu).sum::<Result<Duration>>());
    let (database_before, nodes_before, began) = (database.cpu().await?, nodes_cpu()?, Instant::now());
    let clients = nodes.iter().flat_map(|node| (0..SESSIONS_PER_NODE).map(move |_| converse(node, began + time)));
    let throttles = cores.iter().flat_map(|&cores| nodes.iter().map(move |node| throttle(node, cores, began + time)));
    let (turns, _) = tokio::try_join!(try_join_all(clients), try_join_all(throttles))?;
    let turns = turns.into_iter().sum::<u32>().max(1);
    Ok(Throughput {
        turns_per_second: f64::from(turns) / began.elapsed().as_secs_f64(),
        node_cpu_per_turn: (nodes_cpu()? - nodes_before) / turns,
        database_cpu_per_turn: database.cpu().await?.saturating_sub(database_before) / turns,
    })
}

/// Gives the number of turns.
async fn converse(node: &Server, until: Instant) -> Result<u32> {
    let mut turns = 0;
    while Instant::now() < until {
        let mut session = node.session().await?;
        for _ in (0..TURNS_PER_SESSION).take_while(|_| Instant::now() < until) {
            session.turn(Script::SHORT).await?;
            turns += 1;
        }
    }
    Ok(turns)
}

/// Freezes the node whenever it is ahead of its share, as a container's CPU limit does. This needs no privilege.
async fn throttle(node: &Server, cores: f64, until: Instant) -> Result<()> {
    let (began, before) = (Instant::now(), node.cpu()?);
    while Instant::now() < until {
        let is_ahead = node.cpu()? - before > began.elapsed().mul_f64(cores);
        node.signal(if is_ahead { Signal::STOP } else { Signal::CONT })?;
        tokio::time::sleep(THROTTLE_INTERVAL).await;
    }
    node.signal(Signal::CONT)
}
