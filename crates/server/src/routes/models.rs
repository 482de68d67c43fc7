//! The models that a caller may use.

use axum::{Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;

use super::Reply;
use crate::{
    App,
    auth::KeyHolder,
    route::{Route, routes},
};

pub fn routes() -> Vec<Route> {
    routes![list_models]
}

#[derive(Serialize, ToSchema)]
struct ModelList {
    /// In the order of their ids.
    models: Vec<ListedModel>,
}

#[derive(Serialize, ToSchema)]
struct ListedModel {
    /// `PROVIDER/NAME`, as a session's `model` takes it.
    id: String,
    provider: String,
    /// Whether a session that names no model gets this one.
    default: bool,
    /// Tokens, input and output together. Null if unknown.
    context_window: Option<u64>,
    /// The cap that requests carry. Null leaves it to the provider.
    max_output_tokens: Option<u64>,
    /// Whether it takes images. Null if unknown.
    images: Option<bool>,
}

/// Lists the known models that you are allowed and have a key for. A provider may serve others, which work too.
#[utoipa::path(get, path = "/models", tag = "tenant", responses((status = 200, description = "All of them.", body = ModelList)))]
async fn list_models(KeyHolder(caller): KeyHolder, State(app): State<App>) -> Reply<ModelList> {
    let models = app.manager.models(&caller.tenant).await?.into_iter().map(|model| ListedModel {
        id: model.name().to_owned(),
        provider: model.provider().to_owned(),
        default: model.name() == app.manager.settings().model,
        context_window: model.limits().context_window,
        max_output_tokens: model.limits().max_output_tokens,
        images: model.takes_images(),
    });
    Ok(Json(ModelList { models: models.collect() }))
}
