//! A handler with the path and method from its `#[utoipa::path]`.
//!
//! utoipa's own router builds every schema of the API as it is made. That would slow the server's start, so a
//! route is described only when someone asks.

use axum::{Router, handler::Handler, routing::MethodRouter};
use utoipa::openapi::OpenApi;
use utoipa_axum::{
    PathItemExt,
    router::{OpenApiRouter, UtoipaMethodRouter},
};

use crate::App;

pub struct Route {
    path: String,
    methods: MethodRouter<App>,
    describe: fn() -> UtoipaMethodRouter<App>,
}

/// A [`Route`] for each of these handlers.
macro_rules! routes {
    ($($handler:ident),+ $(,)?) => {
        pastey::paste! {
            vec![$($crate::route::Route::new::<[<__path_ $handler>], _>($handler, || utoipa_axum::routes!($handler))),+]
        }
    };
}
pub(crate) use routes;

impl Route {
    pub fn new<P: utoipa::Path, T: 'static>(
        handler: impl Handler<T, App>,
        describe: fn() -> UtoipaMethodRouter<App>,
    ) -> Self {
        let filters = P::methods().into_iter().map(|method| method.to_method_filter());
        let methods = filters.fold(MethodRouter::new(), |methods, filter| methods.on(filter, handler.clone()));
        Self { path: P::path(), methods, describe }
    }
}

pub fn serve(routes: Vec<Route>) -> Router<App> {
    routes.into_iter().fold(Router::new(), |router, route| router.route(&route.path, route.methods))
}

pub fn describe(routes: &[Route]) -> OpenApi {
    routes.iter().fold(OpenApiRouter::new(), |router, route| router.routes((route.describe)())).into_openapi()
}
