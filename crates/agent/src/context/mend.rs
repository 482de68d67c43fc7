//! How a request is changed after a refusal: what the provider named, or else one guess after another.
//!
//! All of it is a trial. The session remembers it only once a request so mended has had a reply.

use std::collections::BTreeSet;

use candor_models::{Blame, Fault, FaultKind, Rejection, setting_behind};
use candor_protocol::stored::Mends;
use candor_session::{
    record::{LearntLimits, Trial},
    state::Conversation,
};

use crate::run::Run;

/// Fields and tools together, for one model.
const MAX_MENDS: usize = 256;
/// A provider that refuses more of Candor's own tools has a fault that leaving them out would only hide.
const MAX_BUILT_IN_LEFT_OUT: usize = 4;
/// Clients' and MCP servers' tools are left out in this many groups, to find the one at fault.
const TOOL_GROUPS: usize = 4;
const STRICT_ROLES: Mends =
    Mends { fields: BTreeSet::new(), tools: BTreeSet::new(), images: false, strict_roles: true };

/// Whether a tool is one of Candor's own.
pub type IsBuiltinTool = fn(&str) -> bool;

/// What to try next. Nothing, unless the request would differ from all that were tried.
pub fn mend(
    fault: &Fault,
    conversation: &Conversation,
    known: &LearntLimits,
    is_builtin_tool: IsBuiltinTool,
) -> Option<LearntLimits> {
    let unknown = Blame::default();
    let blame = fault.blame.as_deref().unwrap_or(&unknown);
    let mends = known.mends.and(&match fault.kind {
        FaultKind::RoleOrder => STRICT_ROLES,
        FaultKind::Rejected(Rejection::Invalid) if !fault.blames_extra_body() => blame.mends.clone(),
        _ => return None,
    });
    // One refusal may be chance, or about the prompt. So what is only likely waits until the next turn is refused too.
    let may_guess = conversation.was_refused() && !fault.is_outage_without_retry();
    let trial = known.trial.clone().unwrap_or_default();
    if mends != known.mends {
        let built_in = mends.tools.iter().filter(|name| is_builtin_tool(name)).count();
        let is_bounded = mends.len() <= MAX_MENDS && built_in <= MAX_BUILT_IN_LEFT_OUT;
        let may_be_all_tools = blame.names_first_tool && blame.mends.tools.iter().any(|name| is_builtin_tool(name));
        let is_worth_trying = is_bounded && (may_guess || !may_be_all_tools);
        return is_worth_trying.then(|| LearntLimits { mends, trial: Some(trial), ..known.clone() });
    }
    let guesses = may_guess.then(|| guesses(&blame.suspects, conversation, &known.mends, is_builtin_tool))?;
    let guess = guesses.into_iter().nth(trial.guesses)?;
    Some(LearntLimits { trial: Some(Trial { guesses: trial.guesses + 1, guess }), ..known.clone() })
}

/// What might get past a refusal that names nothing, the least loss first.
fn guesses(suspects: &Mends, conversation: &Conversation, made: &Mends, is_builtin_tool: IsBuiltinTool) -> Vec<Mends> {
    let has_images = conversation.images().next().is_some() && !made.images;
    let fields = &suspects.fields - &made.fields;
    let name = |path: &str| path.rsplit('.').next().unwrap_or_default().to_owned();
    let without_field = |wanted: String| Mends {
        fields: fields.iter().filter(|path| name(path) == wanted).cloned().collect(),
        ..Mends::default()
    };
    let tools = Vec::from_iter(suspects.tools.difference(&made.tools).filter(|name| !is_builtin_tool(name)).cloned());
    let without_tools = |group: &[String]| Mends { tools: group.iter().cloned().collect(), ..Mends::default() };

    let mut guesses = Vec::from_iter((suspects.strict_roles && !made.strict_roles).then_some(STRICT_ROLES));
    guesses.extend(BTreeSet::from_iter(fields.iter().map(|path| name(path))).into_iter().map(without_field));
    guesses.extend(has_images.then(|| Mends { images: true, ..Mends::default() }));
    guesses.extend(tools.chunks(tools.len().div_ceil(TOOL_GROUPS).max(1)).map(without_tools));
    if guesses.len() > 1 {
        guesses.push(guesses.iter().fold(Mends::default(), |all, guess| all.and(guess)));
    }
    guesses
}

/// So that the model does not take a tool that is left out for one that never was.
pub fn note_on_tools(fault: &Fault) -> Option<String> {
    let tools = Vec::from_iter(fault.blame.as_ref()?.mends.tools.iter().map(String::as_str)).join(", ");
    (!tools.is_empty()).then(|| format!("The provider refused these tools, so they may be missing: {tools}."))
}

/// Tells clients what a request that had a reply went without, if they or the operator had asked for it.
pub fn warn_of_mends(run: &Run, learnt: &LearntLimits) {
    let mends = learnt.all_mends();
    for tool in &mends.tools {
        run.warn(
            "tool_left_out",
            format!("The tool `{tool}` is left out, because the provider refused a request with it."),
        );
    }
    for (field, setting) in mends.fields.iter().filter_map(|field| Some((field, setting_behind(field, &mends)?))) {
        run.warn("setting_ignored", format!("The provider refuses the field `{field}`, so `{setting}` has no effect."));
    }
    if mends.images {
        run.warn("images_left_out", "Images are left out, because the provider refused a request with one.");
    }
}
