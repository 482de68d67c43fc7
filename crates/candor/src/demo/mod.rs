//! The demo: a scripted model behind a real provider endpoint, so that all else runs as it does in earnest.

mod cue;
mod provider;
mod scenes;

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use candor_models::ProviderSettings;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::config::Config;

const PROVIDER: &str = "demo";
const MODEL: &str = "demo/scripted";

/// The scripted model's endpoint is up, and the temporary data folder lasts as long as this does.
pub struct Demo {
    _data: TempDir,
}

impl Demo {
    /// Points `config` at the scripted model and away from any real data.
    pub async fn start(config: &mut Config) -> Result<Self> {
        let data = tempfile::Builder::new().prefix("candor-demo-").tempdir();
        let data = data.context("cannot make a temporary folder for the demo. Set TMPDIR to a folder you can write")?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot start the scripted model")?;
        let base_url = Some(format!("http://{}/v1", listener.local_addr()?));
        tokio::spawn(provider::serve(listener));

        config.providers.insert(PROVIDER.to_owned(), ProviderSettings { base_url, ..ProviderSettings::default() });
        config.model = Some(MODEL.to_owned());
        (config.data_dir, config.database_url) = (Some(data.path().join("data")), None);
        (config.retry.max_attempts, config.retry.base_delay_ms, config.retry.max_delay_ms) = (3, 200, 400);
        // Shorter than the `slow` scene, so that stopping the server shows an `interrupted` turn.
        config.cluster.drain_ms = 500;
        Ok(Self { _data: data })
    }
}

/// What to try. The first line is for programs too.
pub fn welcome(address: SocketAddr, needs_key: bool) -> String {
    let curl = if needs_key { r#"curl -s -H "X-API-Key: $CANDOR_API_KEY""# } else { "curl -s" };
    let scenes: String = scenes::SCENES.iter().map(|scene| format!("  {:<12} {}\n", scene.word, scene.shows)).collect();
    format!(
        r#"Console: http://{address}/

This is a demo. The model, {MODEL}, follows a script; the tools are real.
Everything is kept in a temporary folder, which is removed when you stop the server.

Try it:
  ID=$({curl} http://{address}/sessions -d '{{"approval_policy": "yolo"}}' | jq -r .id)
  {curl} -N http://{address}/sessions/$ID/prompt -d '{{"prompt": "edit"}}'
  {curl} -N http://{address}/sessions/$ID/prompt -d '{{"prompt": "crash"}}'
  {curl} -N -X POST http://{address}/sessions/$ID/resume
  candor run --url http://{address} edit

A word in the prompt chooses the scene:
{scenes}
During `slow`, cancel the turn to see `cancelled`, or stop this server to see `interrupted`."#
    )
}
