//! The web console's static files.

use axum::Router;

use crate::App;

pub fn routes() -> Router<App> {
    Router::new()
}
