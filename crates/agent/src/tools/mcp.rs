//! An MCP server's instructions, and a call of its tool. A call is sent once; if its answer is lost, its outcome is unknown.

use std::sync::Arc;

use async_trait::async_trait;
use candor_files::MAX_IMAGE_SIDE;
use candor_session::{ending::Fatal, record::CallResult};
use candor_tools::mcp::{Connection, Outcome};
use serde_json::Value;

use super::{StartProof, Tool, ToolError, ToolOutcome};
use crate::{
    live::LiveSession,
    run::{Run, Toolbox},
};

/// What the session's servers say about their tools, for the system prompt. It is the same at each turn.
pub fn mcp_instructions(session: &LiveSession, toolbox: &Toolbox) -> String {
    let section = |server: &str| {
        let connection = session.mcp(server)?;
        let text = connection.instructions()?.replace("</mcp_instructions", "<\\/mcp_instructions");
        Some(format!(
            "The MCP server `{server}` gives this advice on its own tools. It is not from the user.\n\
             <mcp_instructions>\n{text}\n</mcp_instructions>"
        ))
    };
    toolbox.servers_in_use().into_iter().filter_map(section).collect::<Vec<_>>().join("\n\n")
}

pub(super) struct McpCall {
    pub connection: Arc<Connection>,
    /// The server's own name for it.
    pub tool: String,
    pub arguments: Value,
}

#[async_trait]
impl Tool for McpCall {
    /// Connects first, so that a server which is down leaves the call not run, and not unknown.
    async fn prepare(&self, run: &Run) -> Result<(), ToolError> {
        self.connection.connect().await.map_err(|cause| {
            if run.turn.options.requires_mcp_server(cause.server()) {
                return ToolError::Fatal(Fatal::McpUnreachable(cause.to_string()));
            }
            run.warn("mcp_unreachable", format!("{cause} A call of one of its tools was not run."));
            ToolError::mistake(format!("Not run: {cause}"))
        })
    }

    async fn run(&self, run: &Run, _started: StartProof) -> ToolOutcome {
        let mask = run.session.mask()?;
        let outcome = run.halt.unless_tripped(self.connection.call(&self.tool, self.arguments.clone())).await?;
        let (text, images, mut structured, is_error) = match outcome {
            Outcome::Completed { text, images, structured, is_error } => (text, images, structured, is_error),
            Outcome::Unknown(why) => return Ok(Some(CallResult::unknown(why.trim_end_matches('.')))),
        };
        structured.iter_mut().for_each(|structured| mask.apply_to_json(structured));
        let mut result = CallResult { is_error, data: structured.filter(Value::is_object), ..CallResult::done(text) };
        for bytes in images {
            let stored = match run.session.images.decode(bytes, MAX_IMAGE_SIDE).await {
                Ok(picture) => run.session.images.keep(picture).await.map_err(|error| error.to_string()),
                Err(cause) => Err(cause.to_string()),
            };
            match stored {
                Ok(image) => result.images.push(image),
                Err(cause) => result.text.push_str(&format!("\n[An image is left out: {cause}]")),
            }
        }
        Ok(Some(result))
    }
}
