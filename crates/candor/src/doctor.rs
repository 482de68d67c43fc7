//! `candor doctor`: checks the configuration, database, providers and sandbox, and says how to mend each.

use std::process::ExitCode;

use crate::ConfigFile;

pub async fn run(file: &ConfigFile) -> anyhow::Result<ExitCode> {
    file.load()?.open_store().await?.check().await?;
    Ok(ExitCode::SUCCESS)
}
