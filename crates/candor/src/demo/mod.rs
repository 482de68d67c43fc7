//! The demo: a scripted model behind a real provider endpoint, so that all else runs as it does in earnest.

mod cue;
mod provider;
mod scenes;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::Path,
};

use anyhow::{Context, Result};
use candor_models::ProviderSettings;
use candor_protocol::OnRestart;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::config::Config;

const PROVIDER: &str = "demo";
const MODEL: &str = "demo/scripted";

/// The scripted model's endpoint is up, and the temporary data folder lasts as long as this does.
pub struct Demo {
    _data: Option<TempDir>,
}

impl Demo {
    /// Points `config` at the scripted model and away from any real data: at `kept_in`, or else a temporary folder.
    pub async fn start(config: &mut Config, kept_in: Option<&Path>) -> Result<Self> {
        let data = kept_in.is_none().then(|| tempfile::Builder::new().prefix("candor-demo-").tempdir()).transpose();
        let data = data.context("cannot make a temporary folder for the demo. Set TMPDIR to a folder you can write")?;
        let folder = kept_in.or(data.as_ref().map(TempDir::path));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot start the scripted model")?;
        let base_url = Some(format!("http://{}/v1", listener.local_addr()?));
        tokio::spawn(provider::serve(listener));

        config.providers.insert(PROVIDER.to_owned(), ProviderSettings { base_url, ..ProviderSettings::default() });
        config.model = Some(MODEL.to_owned());
        // The demo's outage is part of the show, and must not lead to a model that costs money.
        config.fallback_models.clear();
        (config.data_dir, config.database_url) = (folder.map(|folder| folder.join("candor-demo")), None);
        config.blobs.url = None;
        (config.retry.max_attempts, config.retry.base_delay_ms, config.retry.max_delay_ms) = (3, 200, 400);
        // Shorter than the `slow` scene, so that stopping the server cuts its turn.
        (config.cluster.drain_ms, config.cluster.on_restart) = (500, OnRestart::Continue);
        Ok(Self { _data: data })
    }
}

/// What to try. The first line is for programs too.
pub fn welcome(address: SocketAddr, needs_key: bool, kept_in: Option<&Path>) -> String {
    let (storage, restart) = match kept_in {
        Some(folder) => (folder.display().to_string(), "restart this server to see the turn go on"),
        None => (
            "a temporary folder, which is removed when you stop the server".to_owned(),
            "start with --demo-dir DIR and restart, to see the turn go on",
        ),
    };
    let curl = if needs_key { r#"curl -s -H "X-API-Key: $CANDOR_API_KEY""# } else { "curl -s" };
    let scenes: String = scenes::SCENES.iter().map(|scene| format!("  {:<12} {}\n", scene.word, scene.shows)).collect();
    format!(
        r#"Console: http://{address}/

This is a demo. The model, {MODEL}, follows a script; the tools are real.
Everything is kept in {storage}.

Try it:
  ID=$({curl} http://{address}/sessions -d '{{"approval_policy": "yolo"}}' | jq -r .id)
  {curl} -N http://{address}/sessions/$ID/prompt -d '{{"prompt": "edit"}}'
  {curl} -N http://{address}/sessions/$ID/prompt -d '{{"prompt": "crash"}}'
  {curl} -N -X POST http://{address}/sessions/$ID/resume
  candor run --url http://{address} edit

A word in the prompt chooses the scene:
{scenes}
During `slow`, cancel the turn to see `cancelled`, or {restart}."#
    )
}
