//! Candor's HTTP and SSE interface. Handlers only admit and watch: all work is the session manager's.

mod adapters;
mod attach;
mod auth;
mod body;
mod console;
mod describe;
mod exchange;
mod extract;
mod guard;
mod handover;
mod idempotency;
mod limits;
mod listen;
mod previews;
mod problem;
mod route;
mod routes;
mod spool;
mod sse;
mod transfer;

use std::{net::SocketAddr, ops::Deref, sync::Arc};

use axum::{Router, middleware};
pub use body::decode_text;
use candor_agent::SessionManager;
use candor_share::lock;
pub use describe::openapi;
pub use listen::serve;
use metrics_exporter_prometheus::PrometheusHandle;
pub use previews::PreviewDomain;
use serde::Deserialize;
use tower_http::catch_panic::CatchPanicLayer;

use self::{exchange::Buffers, limits::Limits, previews::Previews, problem::Problem};

/// The `[http]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HttpSettings {
    /// Web pages that may call the server, as `https://host[:port]`.
    pub cors_origins: Vec<String>,
    /// Past this, new connections wait to be accepted. One tenant may have half of them.
    pub max_connections: usize,
    /// Each preview's host is a label under this.
    pub preview_domain: PreviewDomain,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self { cors_origins: Vec::new(), max_connections: 20_000, preview_domain: PreviewDomain::default() }
    }
}

/// Who may call.
#[derive(Clone, Default)]
pub struct Access {
    /// Whether every request needs a key. It must be, unless only this machine can connect.
    pub required: bool,
    /// The key of the one person whose server this is.
    pub owner_key: Option<String>,
}

impl Access {
    pub fn is_needed_on(listen: SocketAddr) -> bool {
        !listen.ip().to_canonical().is_loopback()
    }
}

/// What every handler can reach.
#[derive(Clone)]
struct App(Arc<Shared>);

struct Shared {
    manager: SessionManager,
    access: Access,
    cors_origins: Vec<String>,
    limits: Limits,
    buffers: Buffers,
    previews: Previews,
    metrics: Option<PrometheusHandle>,
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// All routes. Call it inside the runtime.
pub fn router(
    manager: SessionManager,
    http: &HttpSettings,
    access: Access,
    metrics: Option<PrometheusHandle>,
) -> Router {
    let cors_origins =
        http.cors_origins.iter().map(|origin| origin.trim_end_matches('/').to_ascii_lowercase()).collect();
    let (limits, buffers) = (Limits::default(), Buffers::new(manager.settings()));
    let previews = Previews::new(http.preview_domain.clone());
    let app = App(Arc::new(Shared { manager, access, cors_origins, limits, buffers, previews, metrics }));
    app.manager.spawn_core_task("revocation", limits::close_revoked_streams(Arc::downgrade(&app.0)));

    let mut router = route::serve(routes::all())
        .merge(console::routes())
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(async || Problem::no_method())
        .layer(CatchPanicLayer::custom(problem::after_panic));
    if !app.cors_origins.is_empty() {
        router = router.layer(guard::cors(&app.cors_origins));
    }
    let api: Router = router.layer(middleware::from_fn_with_state(app.clone(), guard::guard)).with_state(app.clone());
    // Around the router and not within it, so that no route has any say in a preview's reply.
    Router::new().fallback_service(api).layer(middleware::from_fn_with_state(app, previews::divert))
}
