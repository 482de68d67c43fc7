//! Which server a command talks to: the one at a URL, or one inside this process that lasts as long as the command.

use std::{borrow::Cow, time::Duration};

use anyhow::{Context, Result, ensure};
use candor_protocol::OnRestart;
use candor_store::JoinError;
use clap::Args;
use reqwest::Url;
use tokio::{sync::oneshot, task::JoinHandle};
use uuid::Uuid;

use crate::{
    ConfigFile,
    client::Client,
    config::{Config, variable},
    demo::Demo,
    serve::Server,
    terminal::{self, Tone},
};

#[derive(Args)]
pub struct Target {
    /// A running server. Its key comes from CANDOR_API_KEY [env: CANDOR_URL] [default: none; work in this process]
    #[arg(long, value_name = "URL", global = true)]
    url: Option<String>,
    #[command(flatten)]
    file: ConfigFile,
    /// How long to keep trying when the server goes away [default: 1m; 5m for a turn that outlives its server]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, global = true)]
    reconnect_for: Option<Duration>,
}

/// Where a server inside this process gets its default model.
pub enum Model {
    /// No session will be made, and each that exists has its own.
    Unneeded,
    /// The one that is named here, or else in the settings.
    Real(Option<String>),
    Demo,
}

/// The way to a server: one that is already running, or one that this process hosts.
pub struct ServerLink {
    pub client: Client,
    /// The flags that lead a later command to the same sessions. A demo's are gone by then.
    flags: Option<String>,
    hosted: Option<Hosted>,
}

struct Hosted {
    stop: oneshot::Sender<()>,
    stopped: JoinHandle<Result<()>>,
    _demo: Option<Demo>,
}

/// A server holds the data folder. It may not for long.
#[derive(Debug)]
pub struct FolderInUse(String);

impl Target {
    pub async fn connect(&self, model: Model) -> Result<ServerLink> {
        match self.url.clone().or_else(|| variable("CANDOR_URL")).filter(|_| !matches!(model, Model::Demo)) {
            Some(url) => Ok(ServerLink {
                client: Client::new(parse_url(&url)?, variable("CANDOR_API_KEY").as_deref(), self.reconnect_for)?,
                flags: Some(format!(" --url {}", quoted(&url))),
                hosted: None,
            }),
            None => self.host(model).await,
        }
    }

    /// No logger is installed, so the server says nothing but through its events.
    async fn host(&self, model: Model) -> Result<ServerLink> {
        let mut config = self.file.load()?;
        for name in &config.stray_variables {
            terminal::say(&[Tone::Doubt.of(format_args!("{name} is no setting, and is ignored."))]);
        }
        let usual_url = config.address().map(|address| format!("http://{address}"))?;
        // Any user of this machine can reach the port, but the key never leaves this process.
        let key = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        (config.listen, config.owner_key) = (Some("127.0.0.1:0".to_owned()), Some(key.clone()));
        let demo = if matches!(model, Model::Demo) { Some(Demo::start(&mut config, None).await?) } else { None };
        // The turns that this command begins end with it: nobody would be there to follow them later.
        (config.cluster.drain_ms, config.cluster.on_restart) = (0, OnRestart::Fail);
        config.cluster.is_short_lived = true;
        let server = start(config, model).await.map_err(|error| explain(error, &usual_url))?;

        let client = Client::new(parse_url(&format!("http://{}", server.address))?, Some(&key), self.reconnect_for)?;
        let (stop, asked) = oneshot::channel();
        let stopped = tokio::spawn(server.run(async { asked.await.unwrap_or_default() }));
        let file = self.file.config.as_ref().map(|file| format!(" --config {}", quoted(&file.to_string_lossy())));
        let flags = demo.is_none().then(|| file.unwrap_or_default());
        Ok(ServerLink { client, flags, hosted: Some(Hosted { stop, stopped, _demo: demo }) })
    }
}

async fn start(mut config: Config, model: Model) -> Result<Server> {
    if let Model::Real(Some(name)) = &model {
        config.model = Some(name.clone());
    }
    let providers = config.providers()?;
    let default = match model {
        Model::Unneeded => config.model(&providers).unwrap_or_default(),
        Model::Real(_) | Model::Demo => config.model(&providers)?,
    };
    Server::start(&config, providers, default, None).await
}

fn explain(error: anyhow::Error, usual_url: &str) -> anyhow::Error {
    let Some(JoinError::InUse(folder)) = error.downcast_ref() else { return error };
    anyhow::Error::msg(FolderInUse(format!(
        "a Candor server is using {}. Do one of these:\n  \
         - go through it: --url {usual_url}\n  \
         - to work beside it with sessions of your own, set CANDOR_DATA_DIR to another folder",
        folder.display()
    )))
}

impl std::fmt::Display for FolderInUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl ServerLink {
    pub fn is_in_process(&self) -> bool {
        self.hosted.is_some()
    }

    pub fn resume_command(&self, session: &str) -> Option<String> {
        Some(format!("candor run{} --session {} --resume", self.flags.as_ref()?, quoted(session)))
    }

    pub fn chat_command(&self, session: &str) -> Option<String> {
        Some(format!("candor{} --session {}", self.flags.as_ref()?, quoted(session)))
    }

    pub fn show_command(&self, session: &str) -> Option<String> {
        Some(format!("candor sessions show{} {}", self.flags.as_ref()?, quoted(session)))
    }

    /// Stops a server inside this process, and with it any command that its sessions left running.
    pub async fn close(self) {
        drop(self.client);
        if let Some(Hosted { stop, stopped, _demo }) = self.hosted {
            drop(stop);
            if let Ok(Err(error)) = stopped.await {
                terminal::complain(&error);
            }
        }
    }
}

/// The error does not quote the URL, which may hold a password.
fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("the server's URL is wrong: expected one such as http://127.0.0.1:4180")?;
    let is_bare = url.username().is_empty() && url.password().is_none() && url.query().is_none();
    ensure!(is_bare, "the server's URL cannot hold a user, a password or a query. A key goes in CANDOR_API_KEY");
    Ok(url)
}

/// Reads a session's id from the command line. One such as `..` would name another route.
pub fn session_id(text: &str) -> Result<String, &'static str> {
    let is_id = !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
    is_id.then(|| text.to_owned()).ok_or("expected a session's id, as `candor sessions list` prints it")
}

/// As one word of a POSIX shell.
fn quoted(word: &str) -> Cow<'_, str> {
    if word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./:".contains(letter)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}
