//! `candor serve`: wires the layers together, and stops them well.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use axum::Router;
use candor_agent::SessionManager;
use candor_models::Providers;
use candor_server::HttpSettings;
use clap::Args;
use metrics_exporter_prometheus::PrometheusHandle;
use rustix::process::{self, Resource, Rlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
};

use crate::{
    ConfigFile,
    config::Config,
    demo::{self, Demo},
    telemetry,
};

const BACKLOG: u32 = 4096;

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    file: ConfigFile,
    /// The address and port to listen on [default: 127.0.0.1:4180]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The default model
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// Try Candor with a scripted model and temporary data. It needs no key
    #[arg(long, conflicts_with = "model")]
    demo: bool,
    /// Keep the demo's data in this folder, so that its sessions and turns outlive a restart
    #[arg(long, value_name = "DIR", requires = "demo")]
    demo_dir: Option<std::path::PathBuf>,
}

/// A server that has recovered its sessions and holds its port.
pub struct Server {
    pub address: SocketAddr,
    manager: SessionManager,
    listener: TcpListener,
    router: Router,
    http: HttpSettings,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let mut config = self.file.load()?;
        (config.listen, config.model) = (self.listen.or(config.listen), self.model.or(config.model));
        telemetry::start_logs(&config.log)?;
        for name in &config.stray_variables {
            tracing::warn!("{name} is no setting, and is ignored");
        }
        let stop = stop_signal()?;
        let demo = if self.demo { Some(Demo::start(&mut config, self.demo_dir.as_deref()).await?) } else { None };
        let providers = config.providers()?;
        let model = config.model(&providers)?;
        let server = Server::start(&config, providers, model, Some(telemetry::start_metrics()?)).await?;
        let (model, keys_required) = (&server.manager.settings().model, config.access()?.required);
        tracing::info!(model, keys_required, "listening on http://{}", server.address);
        if demo.is_some() {
            crate::terminal::print(demo::welcome(server.address, keys_required, self.demo_dir.as_deref()))?;
        }
        server.run(stop).await
    }
}

impl Server {
    pub async fn start(
        config: &Config,
        providers: Providers,
        model: String,
        metrics: Option<PrometheusHandle>,
    ) -> Result<Self> {
        let (address, access, vault) = (config.address()?, config.access()?, Config::vault()?);
        let listener =
            bind(address).with_context(|| format!("cannot listen on {address}. Choose another with --listen"))?;
        adjust_process();
        let store = config.open_store().await?;
        let store = if config.cluster.is_short_lived { store.with_peers() } else { store };
        config.check_access(&store).await?;
        let manager = SessionManager::start(config.settings(&providers, model)?, store, providers, vault).await?;
        let router = candor_server::router(manager.clone(), &config.http, access, metrics);
        Ok(Self { address: listener.local_addr()?, manager, listener, router, http: config.http.clone() })
    }

    /// Serves until `stop`, then drains. If a core task dies, it fails at once: a drain needs those tasks, and open
    /// turns are recovered as after a crash.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        let drained = async {
            stop.await;
            tracing::info!("stopping: running turns get {} ms to finish", self.manager.settings().cluster.drain_ms);
            self.manager.drain().await;
        };
        tokio::select! {
            () = candor_server::serve(self.listener, self.router, &self.http, drained) => {}
            task = self.manager.core_task_death() => bail!("a bug ended the server's `{task}` task. Please report it"),
        }
        self.manager.store().close().await;
        Ok(())
    }
}

pub fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Both are improvements that the server can do without.
pub fn adjust_process() {
    let Rlimit { current, maximum } = process::getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(candor_os::MAX_OPEN_FILES);
    let _ =
        process::setrlimit(Resource::Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum });
    // So that a command which runs as the same user cannot read the server's keys from /proc.
    let _ = candor_os::hide_memory();
}

/// The handlers are in place when this returns, so a signal during start-up also leads to a drain.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // With a handler, a write past the file size limit is an error like a full disk, and does not kill the server.
    drop(signal(SignalKind::from_raw(process::Signal::XFSZ.as_raw()))?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        // Someone at a terminal who asks again means now. The next start gives open turns their endings.
        tokio::spawn(async move {
            interrupt.recv().await;
            std::process::exit(130);
        });
    })
}
