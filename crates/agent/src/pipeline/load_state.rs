//! The stage `load_state`: the turn's tools and system prompt. They stay fixed for the turn, so that its requests share
//! a prefix.

use candor_files::Introduction;
use candor_protocol::{SessionOptions, Stage, mask::PLACEHOLDER};
use candor_session::{
    ending::{Cause, Fatal},
    record::Prompt,
    state::notices,
};
use candor_tools::Schema;

use super::{resolve_session::Resolved, surroundings};
use crate::{
    halt::Halted,
    run::{RunHandle, Toolbox, TurnSetup, storage_failed},
    tools,
};

const SYSTEM_PROMPT: &str = include_str!("system_prompt.md");

#[tracing::instrument(skip_all)]
pub async fn load_state(handle: &RunHandle, resolved: Resolved, prompt: &Prompt) -> Result<TurnSetup, Halted> {
    let Resolved { tenant, options, models } = resolved;
    let settled = handle.session.settle_mcp(&tenant, &options);
    settled.map_err(|error| handle.fail_in(Stage::LoadState, storage_failed(error)))?;
    let mask = handle.session.mask().map_err(|error| handle.fail_in(Stage::LoadState, storage_failed(error)))?;
    let toolbox = Toolbox::gather(&tools::definitions_for(&options), &handle.session, &tenant, &options, &mask).await;
    report_missing_tools(handle, &toolbox, &options)?;
    // It compiled when the prompt was admitted. Its error would quote the schema, which is payload, and is not logged.
    let Ok(output_schema) = prompt.output_schema.as_ref().map(Schema::compile).transpose() else {
        return Err(handle.fail(Cause::Internal));
    };
    let ceiling = surroundings::ceiling(handle, &tenant, &options).await;
    let introduction = handle.session.workspace.introduction(ceiling).await;
    let Introduction { text, branch, problems } =
        introduction.map_err(|error| handle.fail_for(Stage::LoadState, error))?;
    let mut workspace = format!("{} {text}", handle.session.journal.read(|state| surroundings::first_day(state)));
    mask.apply(&mut workspace);
    tools::warn_of_instructions(handle, &problems, &mask);
    let branch = branch.map(|branch| mask.text(&branch).into_owned());
    let mut servers = tools::mcp_instructions(&handle.session, &toolbox);
    mask.apply(&mut servers);
    let secrets = about_secrets(&options);
    let mut checks = notices::checks(&options.checks).unwrap_or_default();
    mask.apply(&mut checks);
    let parts =
        [SYSTEM_PROMPT, &servers, &workspace, &secrets, &checks, options.instructions.as_deref().unwrap_or_default()];
    let system_prompt =
        parts.map(str::trim).into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
    Ok(TurnSetup { tenant, options, models, toolbox, system_prompt, branch, output_schema, before: Default::default() })
}

/// Fails the turn if a required MCP server cannot be reached, and tells clients of any other tool that is missing.
fn report_missing_tools(handle: &RunHandle, toolbox: &Toolbox, options: &SessionOptions) -> Result<(), Halted> {
    // A compaction has no turn, and calls no tool.
    if handle.by.turn.is_none() {
        return Ok(());
    }
    let unreachable = toolbox.unreachable_servers();
    if let Some(required) = unreachable.iter().find(|it| options.requires_mcp_server(it.server())) {
        return Err(handle.fail_in(Stage::LoadState, Cause::ToolFatal(Fatal::McpUnreachable(required.to_string()))));
    }
    unreachable
        .iter()
        .for_each(|it| handle.warn("mcp_unreachable", format!("{it} The turn goes on without its tools.")));
    toolbox.left_out().iter().for_each(|sentence| handle.warn("tool_left_out", sentence));
    Ok(())
}

/// Without this, a model takes the placeholder for what a file or a variable really holds.
fn about_secrets(options: &SessionOptions) -> String {
    let Some(sealed) = &options.sealed_secrets else { return String::new() };
    let mut text = format!("Where output or a file holds a secret, you see {PLACEHOLDER} in its place.");
    if !sealed.names.is_empty() {
        text += &format!(" Commands have these secrets as variables: {}.", sealed.names.join(", "));
    }
    if sealed.has_git_token {
        text += " git has credentials for its origin.";
    }
    text
}
