//! The `candor` binary: the command line, configuration and wiring.

mod accounts;
mod config;
mod demo;
mod doctor;
mod serve;
mod telemetry;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};

use crate::config::Config;

/// An HTTP/SSE session server for coding agents that tells the truth about failure.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Serve),
    /// Check the configuration, database, providers and sandbox
    Doctor(ConfigFile),
    /// Make, list and revoke API keys
    Keys(accounts::Keys),
    /// Set what tenants may do, and erase them
    Tenants(accounts::Tenants),
    /// Rewrite the SQLite file, so that nothing of erased sessions is left in it
    Vacuum(ConfigFile),
    /// Print the API description
    Openapi,
}

#[derive(Args, Clone, Default)]
struct ConfigFile {
    /// A TOML file of settings
    #[arg(long, env = "CANDOR_CONFIG", value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

impl ConfigFile {
    fn load(&self) -> anyhow::Result<Config> {
        Config::load(self.config.as_deref())
    }
}

fn main() -> ExitCode {
    // Both must come before any thread starts.
    if std::env::args_os().nth(1).is_some_and(|argument| argument == candor_commands::SUPERVISOR_ARG) {
        return candor_commands::supervise();
    }
    if let Some(status) = candor_commands::reap_as_init() {
        return status;
    }
    let command = Cli::parse().command;
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(command));
        // All that must be durable is by now, so a thread that is stuck on a file or a terminal is not waited for.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("candor: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(serve) => serve.run().await?,
        Command::Doctor(file) => return doctor::run(&file).await,
        Command::Keys(keys) => keys.run().await?,
        Command::Tenants(tenants) => tenants.run().await?,
        Command::Vacuum(file) => file.load()?.open_store().await?.vacuum().await?,
        Command::Openapi => print(candor_server::openapi().to_yaml()?.trim_end())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Unlike `println!`, it does not panic when the reader has gone, as `head` does.
fn print(line: impl std::fmt::Display) -> std::io::Result<()> {
    use std::io::{ErrorKind, Write};
    writeln!(std::io::stdout(), "{line}")
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}
