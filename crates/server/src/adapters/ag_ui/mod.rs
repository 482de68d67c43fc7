//! AG-UI. A turn is one run, or several if it needs the client on the way.

mod request;
mod transcript;
mod writer;

use axum::{extract::State, response::Response};

use self::{request::RunAgentInput, writer::RunWriter};
use super::{
    bookmark::{self, Resumption, ResumptionHeader},
    entry, relay,
};
use crate::{
    App,
    auth::Caller,
    body::Body,
    problem::Problem,
    route::{Route, routes},
    sse,
};

pub fn routes() -> Vec<Route> {
    routes![ag_ui_run]
}

/// Runs a thread's latest message, or carries its turn on with an answer. With neither, follows the running turn.
#[utoipa::path(post, path = "/ag-ui", tag = "frontends", params(ResumptionHeader), request_body = RunAgentInput,
    responses((status = 200, description = "AG-UI events, until the turn ends or needs the client.",
        content((Object = "text/event-stream")))))]
async fn ag_ui_run(
    caller: Caller,
    State(app): State<App>,
    resumption: Resumption,
    Body(mut request): Body<RunAgentInput>,
) -> Result<Response, Problem> {
    entry::check_name("threadId", &request.thread_id)?;
    entry::check_name("runId", &request.run_id)?;
    let (input, options) = request.read()?;
    let tools: Vec<_> = options.session.client_tools.iter().map(|tool| tool.name.clone()).collect();
    // Before the input is acted on, so that a refusal has changed nothing.
    let permit = app.limits.open_stream(&caller)?;
    let entry = match (resumption.bookmark(), input) {
        (Some(bookmark), input) => Some(entry::return_to(&app, &caller, &request.thread_id, bookmark, input).await?),
        (None, Some(input)) => Some(entry::enter(&app, &caller, &request.thread_id, input, options).await?),
        (None, None) => entry::rejoin(&app, &caller, &request.thread_id, None).await?,
    };
    let writer = RunWriter::new(request.thread_id, request.run_id, request.messages);
    Ok(match entry {
        Some(entry) => relay::respond(entry, writer, |name| tools.contains(name), resumption, permit),
        None => {
            let mut run = writer.empty_run();
            if matches!(resumption, Resumption::FromStart) {
                run.push_id(bookmark::END);
            }
            sse::respond(futures_util::stream::iter([run.0]), permit)
        }
    })
}
