//! What the file tools share: turning a workspace's output into a call's result.

use candor_files::{Instructions, Mistake, Output};
use candor_protocol::mask::Mask;
use candor_session::{
    record::{CallResult, Rule, StateUpdate},
    state::lists_tool,
};
use candor_workspace::{Confinement, FileOutput, WorkspaceError};

use super::{ToolError, ToolOutcome};
use crate::run::{Run, RunHandle};

/// A runner words these, so their number and length are bounded here.
const MAX_PROBLEMS: usize = 8;
const MAX_PROBLEM_BYTES: usize = 500;
/// What commands see of the system in the sandbox, and a model is likely to ask for.
const SEEN_IN_SANDBOX: [&str; 2] = ["/tmp/", "/usr/"];

/// The result, with its image stored.
pub(super) async fn result(run: &Run, output: Output) -> Result<CallResult, ToolError> {
    let mut result = CallResult { data: output.result, seen: output.seen, ..CallResult::done(output.text) };
    if let Some(picture) = output.image {
        let kept = run.session.images.keep(picture).await;
        let unstored = |error| format!("The server could not store the image: {error}.");
        result.images.push(kept.map_err(unstored).map_err(ToolError::Mistake)?);
    }
    Ok(result)
}

/// As [`result`], and teaches the agent the `AGENTS.md` files that govern the path, unless it knows them.
pub(super) async fn result_with_rules(run: &Run, FileOutput { output, instructions }: FileOutput) -> ToolOutcome {
    let mask = run.session.mask()?;
    warn_of_instructions(run, instructions.iter().filter_map(|found| found.problem.as_ref()), &mask);
    let rule = |found: Instructions| Rule { text: mask.text(&found.text).into_owned(), path: found.path };
    let mut rules: Vec<_> = instructions.into_iter().map(rule).collect();
    run.session.journal.read(|state| rules.retain(|rule| !state.agent(run.by.agent).conversation.knows_rule(rule)));
    let update = (!rules.is_empty()).then_some(StateUpdate::Rules(rules));
    Ok(Some(CallResult { update, ..result(run, output).await? }))
}

/// Tells clients of each `AGENTS.md` or skill that is not in force.
pub fn warn_of_instructions<'a>(handle: &RunHandle, problems: impl IntoIterator<Item = &'a String>, mask: &Mask) {
    for problem in problems.into_iter().take(MAX_PROBLEMS).map(|problem| mask.text(problem)) {
        handle.warn("instructions_unusable", &problem[..problem.floor_char_boundary(MAX_PROBLEM_BYTES)]);
    }
}

/// Adds a way forward to the refusal of a path outside the workspace, where a command could read it.
pub(super) fn or_by_command(run: &Run, mistake: Mistake) -> Mistake {
    let services = &run.session.services;
    let confinement = services.confinement(&run.turn.tenant, run.turn.options.runner.as_deref());
    let sees_all = matches!(confinement, Confinement::Owner) && !services.settings.sandbox.always;
    // A mistake begins with its path.
    let is_seen = sees_all || SEEN_IN_SANDBOX.iter().any(|folder| mistake.0.starts_with(folder));
    let has_commands = !run.turn.options.read_only && !lists_tool(&run.turn.options.blocked_tools, "bash_run");
    if mistake.is_outside() && is_seen && has_commands {
        return Mistake(format!("{} A command can read it: use bash_run.", mistake.0));
    }
    mistake
}

/// Runs a search, which may be long, until the run is stopped.
pub(super) async fn search(
    run: &Run,
    search: impl Future<Output = Result<Result<Output, Mistake>, WorkspaceError>>,
) -> ToolOutcome {
    match run.halt.unless_tripped(search).await {
        Ok(found) => Ok(Some(result(run, found?.map_err(|mistake| or_by_command(run, mistake))?).await?)),
        Err(_) => Ok(Some(CallResult::done("The search was stopped before it was done."))),
    }
}
