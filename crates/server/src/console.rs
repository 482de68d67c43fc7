//! The web console's static files. They are built from `web/` and committed, so that installing needs no Node.
//!
//! They hold no data, so they need no key.

use std::sync::OnceLock;

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use candor_agent::digest;

use crate::{App, PreviewDomain, extract::header_lists};

/// The console never makes markup from text. Should it ever, this still lets nothing run, load or frame it.
///
/// Inline styles are for xterm.js, which writes its sizes and colours that way. `'self'` covers a terminal's WebSocket.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

static ASSETS: [Asset; 10] = [
    Asset::new("/", "text/html; charset=utf-8", include_bytes!("../console/index.html")),
    Asset::new("/console/app.js", SCRIPT, include_bytes!("../console/app.js")),
    Asset::new("/console/app.css", "text/css; charset=utf-8", include_bytes!("../console/app.css")),
    Asset::new("/console/icon.svg", "image/svg+xml", include_bytes!("../console/icon.svg")),
    Asset::new("/console/licenses.txt", TEXT, include_bytes!("../console/licenses.txt")),
    // A page loads each of these chunks when it is first opened, if `build.txt` still names the page's own build.
    Asset::new("/console/build.txt", TEXT, include_bytes!("../console/build.txt")),
    Asset::new("/console/admin.js", SCRIPT, include_bytes!("../console/admin.js")),
    Asset::new("/console/files.js", SCRIPT, include_bytes!("../console/files.js")),
    Asset::new("/console/previews.js", SCRIPT, include_bytes!("../console/previews.js")),
    Asset::new("/console/terminal.js", SCRIPT, include_bytes!("../console/terminal.js")),
];

pub fn routes() -> Router<App> {
    ASSETS.iter().fold(Router::new(), |router, asset| {
        let serve = move |State(app): State<App>, request: HeaderMap| async move {
            asset.respond(&request, &policy(&app.previews.domain, &request))
        };
        router.route(asset.path, get(serve))
    })
}

/// The page may frame the preview links that this client would be given, and nothing else.
fn policy(previews: &PreviewDomain, request: &HeaderMap) -> String {
    format!("{POLICY}; frame-src {}", previews.url("*", request))
}

struct Asset {
    path: &'static str,
    media_type: &'static str,
    bytes: &'static [u8],
    /// Worked out when first asked for, so that start-up pays nothing for the console.
    etag: OnceLock<String>,
}

impl Asset {
    const fn new(path: &'static str, media_type: &'static str, bytes: &'static [u8]) -> Self {
        Self { path, media_type, bytes, etag: OnceLock::new() }
    }

    fn respond(&self, request: &HeaderMap, policy: &str) -> Response {
        // Weak, so that it survives a proxy that compresses.
        let etag = self.etag.get_or_init(|| format!("W/\"{}\"", digest(self.bytes)));
        let headers = [
            (header::ETAG, etag.as_str()),
            // A browser keeps its copy but asks each time, so an upgrade shows at the next load.
            (header::CACHE_CONTROL, "no-cache"),
            (header::CONTENT_SECURITY_POLICY, policy),
            (header::REFERRER_POLICY, "no-referrer"),
        ];
        if header_lists(request, header::IF_NONE_MATCH.as_str(), etag) {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        (headers, [(header::CONTENT_TYPE, self.media_type)], self.bytes).into_response()
    }
}
