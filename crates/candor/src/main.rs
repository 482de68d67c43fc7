//! The `candor` binary: the command line, configuration and wiring.

mod accounts;
mod acp;
mod ask;
mod backup;
mod blobs;
mod chat;
mod client;
mod config;
mod demo;
mod doctor;
mod flags;
#[cfg(target_env = "gnu")]
mod memory;
mod report;
mod run;
mod runner;
mod serve;
mod sessions;
mod target;
mod telemetry;
mod terminal;
mod undo;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::{config::Config, terminal::print};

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
    /// Run one prompt: here on the current folder, or on a server
    Run(run::Run),
    /// Hold a conversation in this terminal. `candor` alone does the same
    Chat(chat::Chat),
    /// Be an editor's agent, by the Agent Client Protocol on stdin and stdout
    Acp(acp::Acp),
    /// Hold workspaces and run their commands, for servers on other machines
    Runner(runner::Runner),
    /// List, show and delete sessions
    Sessions(sessions::Sessions),
    /// Check the configuration, database, providers and sandbox, or try a model
    Doctor(doctor::Doctor),
    /// Make, list and revoke API keys
    Keys(accounts::Keys),
    /// Set what tenants may do, and erase them
    Tenants(accounts::Tenants),
    /// Copy the database and the sessions' files to a folder, while the server runs
    Backup(backup::Backup),
    /// Fill an empty data folder from a backup, and end the turns that were open
    Restore(backup::Restore),
    /// Copy images from the data folder to an S3 bucket
    Blobs(blobs::Blobs),
    /// Rewrite the SQLite file, so that nothing of erased sessions is left in it
    Vacuum(ConfigFile),
    /// Print the API description
    Openapi,
    /// Print a script that completes candor's commands in a shell
    Completions { shell: clap_complete::Shell },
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
    let command = Cli::parse_from(arguments()).command;
    #[cfg(target_env = "gnu")]
    memory::limit_arenas();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().on_thread_park(candor_agent::coalesce_wakeups).build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(command));
        // All that must be durable is by now, so a thread that is stuck on a file or a terminal is not waited for.
        runtime.shutdown_background();
        outcome
    });
    telemetry::flush_traces();
    let status = *outcome.as_ref().unwrap_or(&ExitCode::FAILURE);
    telemetry::finish_logs(move || outcome.err().iter().for_each(terminal::complain));
    status
}

/// With no command, the flags are those of `chat`. A bare `candor` that has no terminal still prints its help.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let means_chat = match arguments.get(1).map(|first| first.to_string_lossy()) {
        Some(first) => first.starts_with('-') && !["-h", "--help", "-V", "--version", "--"].contains(&&*first),
        None => !arguments.is_empty() && chat::has_terminal(),
    };
    if means_chat {
        arguments.insert(1, "chat".into());
    }
    arguments
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(serve) => {
            #[cfg(target_env = "gnu")]
            memory::keep_trimming();
            // On a worker, since the main thread would have to wake one for each connection.
            tokio::spawn(serve.run()).await??;
        }
        Command::Run(run) => return Ok(run.run().await.into()),
        Command::Chat(chat) => return Ok(chat.run().await.into()),
        Command::Acp(acp) => acp.run().await?,
        Command::Runner(runner) => runner.run().await?,
        Command::Sessions(sessions) => sessions.run().await?,
        Command::Doctor(doctor) => return doctor.run().await,
        Command::Keys(keys) => keys.run().await?,
        Command::Tenants(tenants) => tenants.run().await?,
        Command::Backup(backup) => backup.run().await?,
        Command::Restore(restore) => restore.run().await?,
        Command::Blobs(blobs) => blobs.run().await?,
        Command::Vacuum(file) => file.load()?.open_store().await?.vacuum().await?,
        Command::Openapi => print(candor_server::openapi().to_yaml()?.trim_end())?,
        Command::Completions { shell } => {
            // Not straight to stdout, because the generator panics when a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "candor", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
