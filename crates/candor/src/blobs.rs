//! `candor blobs`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};

use crate::{ConfigFile, terminal::print};

#[derive(Args)]
pub struct Blobs {
    #[command(flatten)]
    file: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Copy the images in the data folder to the bucket that `blobs.url` names, while the server runs
    Upload,
}

impl Blobs {
    pub async fn run(self) -> Result<()> {
        let (config, Action::Upload) = (self.file.load()?, self.action);
        let bucket = config.bucket()?.context("there is no bucket to upload to. Set `blobs.url`")?;
        let data_dir = config.data_dir()?;
        std::fs::read_dir(&data_dir).with_context(|| format!("cannot use {}", data_dir.display()))?;
        let count = bucket.upload_all(&data_dir).await.context("not all images were uploaded. Run this again")?;
        Ok(print(format_args!("Uploaded from {} to {bucket}. Images: {count}.", data_dir.display()))?)
    }
}
