//! Measures the real binary from outside, with a scripted model. `docs/internals/performance.md` has the method.
//!
//! `cargo bench -p candor -- [SECTION]... [sqlite|postgres]`

mod client;
mod cpu;
mod database;
mod model;
mod report;
mod sections;
mod server;

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{database::Engine, model::Model, report::Table, sections::Section};

const SECTION_DEADLINE: Duration = Duration::from_secs(240);

/// What a section is given.
pub struct Bench {
    pub engine: Engine,
    pub model: Model,
    is_smoke_test: bool,
}

impl Bench {
    /// `cargo test` runs an unoptimised server, so it only proves that a section works, at a small size.
    pub fn size(&self, full: usize, smoke: usize) -> usize {
        if self.is_smoke_test { smoke } else { full }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    if let [role, address] = &std::env::args().skip(1).collect::<Vec<_>>()[..]
        && role == sections::preview::APP_ARG
    {
        return sections::preview::serve(address.parse()?).await.map(|()| ExitCode::SUCCESS);
    }
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    let is_smoke_test = !flags.iter().any(|flag| flag == "--bench");
    let known: Vec<_> = Section::ALL.map(Section::name).into_iter().chain(Engine::ALL.map(Engine::name)).collect();
    for name in &names {
        ensure!(
            known.contains(&name.as_str()),
            "`{name}` is no section or database. Choose from: {}",
            known.join(", ")
        );
    }
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .context("cannot raise the limit on open files")?;

    let (model, mut table) = (Model::start()?, Table::begin());
    for section in chosen(&Section::ALL, Section::name, &names) {
        for engine in chosen(&Engine::ALL, Engine::name, &names).into_iter().filter(|engine| section.runs_on(*engine)) {
            let bench = Bench { engine, model, is_smoke_test };
            let began = std::time::Instant::now();
            let figures = tokio::time::timeout(SECTION_DEADLINE, section.run(&bench)).await;
            let heading = format!("{} on {}, {:.0?}", section.name(), engine.name(), began.elapsed());
            table.add(&heading, figures.context("it ran out of time").flatten());
        }
    }
    Ok(table.end(is_smoke_test))
}

/// Those that are named, or all if none is.
fn chosen<T: Copy>(all: &[T], name: fn(T) -> &'static str, names: &[String]) -> Vec<T> {
    let named: Vec<_> = all.iter().copied().filter(|item| names.iter().any(|given| given == name(*item))).collect();
    if named.is_empty() { all.to_vec() } else { named }
}
