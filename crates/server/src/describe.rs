//! The API description, generated from the handlers.

use candor_protocol::{TerminalEvent, TerminalRequest, WebhookMessage};
use serde_json::json;
use utoipa::{
    OpenApi,
    openapi::{
        self, ContentBuilder, ObjectBuilder, Ref, RefOr, Response, ResponseBuilder, Type,
        security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme},
    },
};

use crate::{auth::TOKEN_PARAMETER, problem::Problem, route, routes};

#[derive(OpenApi)]
#[openapi(
    info(title = "Candor", description = "An HTTP/SSE session server for coding agents. Every enumeration is open."),
    components(schemas(Problem, candor_protocol::Event, candor_protocol::OutputStream, TerminalEvent, TerminalRequest, WebhookMessage)),
    security(("bearer" = []), ("api_key" = []), ("session_token" = [])),
)]
struct Base;

/// What `openapi.yaml` holds.
pub fn openapi() -> openapi::OpenApi {
    let mut api = Base::openapi().merge_from(route::describe(&routes::all()));
    let components = api.components.get_or_insert_default();
    components.add_security_scheme("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.add_security_scheme("api_key", SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new("X-API-Key"))));
    let token = ApiKeyValue::with_description(TOKEN_PARAMETER, "A token for one session. It also works as a bearer.");
    components.add_security_scheme("session_token", SecurityScheme::ApiKey(ApiKey::Query(token)));
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let refusal = ResponseBuilder::new()
        .description("Refused. Below 500, nothing was changed.")
        .content("application/problem+json", problem);
    components.responses.insert("Refusal".to_owned(), refusal.into());

    for item in api.paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.put, &mut item.post, &mut item.delete, &mut item.patch].into_iter().flatten()
        {
            operation.responses.responses.insert("default".to_owned(), Ref::from_response_name("Refusal").into());
            operation.responses.responses.values_mut().for_each(frame_events);
        }
    }
    api
}

/// A stream's schema is that of one server-sent event, whose `data` holds the JSON that the handler names, if it does.
fn frame_events(response: &mut RefOr<Response>) {
    let RefOr::T(response) = response else { return };
    let Some(RefOr::T(stream)) = response.content.get_mut("text/event-stream") else { return };
    let text = || ObjectBuilder::new().schema_type(Type::String);
    let mut data = text().build();
    if let Some(RefOr::Ref(named)) = &stream.schema {
        data.content_media_type = "application/json".to_owned();
        data.extensions.get_or_insert_default().insert("contentSchema".to_owned(), json!(named));
    }
    let frame = ObjectBuilder::new().property("id", text()).property("event", text()).property("data", data);
    stream.schema = Some(frame.required("data").into());
}
