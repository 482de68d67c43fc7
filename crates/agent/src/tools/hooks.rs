//! The operator's hooks around a call: before it starts, and once it has a result.

use std::collections::BTreeSet;

use candor_protocol::CallId;
use candor_session::{State, record::Record, state::Exchange};
use serde_json::{Value, json};

use super::{Tool, ToolError};
use crate::{
    blocking,
    halt::Halted,
    hooks::{Decision, HookPoint, Topic, Verdict},
    run::Run,
};

/// What the hooks make of a call that has yet to start.
pub(super) enum Screening {
    Pass,
    Ask,
    /// With what to tell the model.
    Deny(String),
}

/// A call that begins a subagent is also a prompt.
pub(super) async fn before_call(
    run: &Run,
    id: CallId,
    name: &str,
    arguments: &Value,
    tool: &dyn Tool,
) -> Result<Screening, ToolError> {
    let (hooks, mut screening) = (&run.session.services.settings.hooks, Screening::Pass);
    let call = Topic::Call { id, tool: name, arguments, result: None };
    let call = hooks.has(HookPoint::BeforeTool, Some(name)).then_some(call);
    let prompt = tool.prompt().filter(|_| hooks.has(HookPoint::Prompt, None)).map(Topic::Prompt);
    for topic in [call, prompt] {
        let Some(topic) = topic else { continue };
        // A hook must not hear of a call that a crash might yet erase.
        run.commit(|_| ()).await?;
        let verdict = run.halt.unless_tripped(run.session.ask_hooks(run.by, topic)).await??;
        warn_of_failure(run, &verdict);
        match verdict.decision {
            Some(Decision::Deny) => return Ok(Screening::Deny(format!("Not run. {}", verdict.refusal("this call")))),
            Some(Decision::Ask) => screening = Screening::Ask,
            None => {}
        }
        pass_on(run, name, &verdict)?;
    }
    Ok(screening)
}

/// Tells `after_tool` hooks of a run's results, wherever those came from: the server, a client or a child.
///
/// Which results they have had is kept only here, so a run that is taken up again repeats those of its latest reply.
#[derive(Default)]
pub struct ResultHooks {
    told: BTreeSet<CallId>,
}

impl ResultHooks {
    /// The calls of the run's latest reply that ran and have a result, and of which hooks have yet to be told.
    pub fn due(&mut self, run: &Run, state: &State) -> Vec<Exchange> {
        let hooks = &run.session.services.settings.hooks;
        if !hooks.has(HookPoint::AfterTool, None) {
            return Vec::new();
        }
        let latest = state.agent(run.by.agent).conversation.latest_calls();
        self.told.retain(|&id| latest.iter().any(|call| call.id == id));
        let has_run = |id| state.calls.get(id).is_some_and(|call| call.by == run.by && call.state.has_started());
        let done = latest.iter().filter(|call| has_run(call.id) && !state.calls.is_open(call.id));
        let new = done.filter(|call| self.told.insert(call.id));
        new.filter(|call| hooks.has(HookPoint::AfterTool, Some(&call.name))).cloned().collect()
    }

    /// The calls have happened, so no answer and no failure changes their results.
    pub async fn tell(run: &Run, calls: Vec<Exchange>) -> Result<(), Halted> {
        // A hook must not act on a result that the journal might yet refuse.
        run.commit(|_| ()).await?;
        for Exchange { id, name, arguments, result, is_error, .. } in calls {
            let definition = run.turn.toolbox.find(&name).cloned();
            let as_run = move || {
                let checked = definition.and_then(|definition| definition.check(&arguments).ok());
                checked.or_else(|| serde_json::from_str(&arguments).ok()).unwrap_or_default()
            };
            let (arguments, result) = (blocking(as_run).await, json!({"is_error": is_error, "display_result": result}));
            let topic = Topic::Call { id, tool: &name, arguments: &arguments, result: Some(&result) };
            let verdict = run.halt.unless_tripped(run.session.ask_hooks(run.by, topic)).await?;
            let verdict = verdict.unwrap_or_else(|it| Verdict { failure: Some(it.detail), ..Verdict::default() });
            warn_of_failure(run, &verdict);
            pass_on(run, &name, &verdict)?;
        }
        Ok(())
    }
}

fn warn_of_failure(run: &Run, verdict: &Verdict) {
    if let Some(failure) = &verdict.failure {
        run.warn("hook_failed", failure);
    }
}

/// Journals what the hooks said, for the model's next request.
fn pass_on(run: &Run, tool: &str, verdict: &Verdict) -> Result<(), Halted> {
    let Some(text) = verdict.text() else { return Ok(()) };
    run.session.journal.write(|journal| {
        run.halt.check()?;
        journal.append(run.by, Record::HookSaid(format!("A hook says of a {tool} call: {text}")));
        Ok(())
    })
}
