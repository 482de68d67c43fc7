//! What a request goes without after a refusal: what the provider named, or else one guess after another.
//!
//! All of it is a trial. The session remembers it only once a request so mended has had a reply.

use std::collections::BTreeSet;

use candor_models::{Blame, Fault, FaultKind, Named, Rejection, setting_behind};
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

/// Whether a tool is one of Candor's own.
pub type IsBuiltIn = fn(&str) -> bool;

/// What to try next. Nothing, unless the request would differ from all that were tried.
pub fn mend(
    fault: &Fault,
    conversation: &Conversation,
    known: &LearntLimits,
    is_built_in: IsBuiltIn,
) -> Option<LearntLimits> {
    let unknown = Blame::default();
    let blame = fault.blame.as_deref().unwrap_or(&unknown);
    // What the operator put in `extra_body` is theirs to take out.
    if fault.kind != FaultKind::Rejected(Rejection::Invalid) || matches!(blame.named, Some(Named::Extra(_))) {
        return None;
    }
    let trial = known.trial.clone().unwrap_or_default();
    let mends = known.mends.and(&blame.mends);
    if mends != known.mends {
        let built_in = mends.tools.iter().filter(|name| is_built_in(name)).count();
        let is_bounded = mends.len() <= MAX_MENDS && built_in <= MAX_BUILT_IN_LEFT_OUT;
        return is_bounded.then(|| LearntLimits { mends, trial: Some(trial), ..known.clone() });
    }
    let guess = guesses(&blame.suspects, conversation, &known.mends, is_built_in).into_iter().nth(trial.guesses)?;
    Some(LearntLimits { trial: Some(Trial { guesses: trial.guesses + 1, guess }), ..known.clone() })
}

/// What might get past a refusal that names nothing, the least loss first.
///
/// One such refusal may be chance, or about the prompt. So only images that the model has never taken are suspected at
/// once, and the rest when the turn before was refused too.
fn guesses(suspects: &Mends, conversation: &Conversation, made: &Mends, is_built_in: IsBuiltIn) -> Vec<Mends> {
    let images = conversation.images().count();
    let without_images = (images > 0 && !made.images).then(|| Mends { images: true, ..Mends::default() });
    if !conversation.was_refused() {
        let new_images = conversation.unanswered().iter().flat_map(|item| item.images()).count();
        return Vec::from_iter(without_images.filter(|_| new_images == images));
    }
    let fields = &suspects.fields - &made.fields;
    let name = |path: &str| path.rsplit('.').next().unwrap_or_default().to_owned();
    let without_field = |wanted: String| Mends {
        fields: fields.iter().filter(|path| name(path) == wanted).cloned().collect(),
        ..Mends::default()
    };
    let tools = Vec::from_iter(suspects.tools.difference(&made.tools).filter(|name| !is_built_in(name)).cloned());
    let without_tools = |group: &[String]| Mends { tools: group.iter().cloned().collect(), ..Mends::default() };

    let mut guesses =
        Vec::from_iter(BTreeSet::from_iter(fields.iter().map(|path| name(path))).into_iter().map(without_field));
    guesses.extend(without_images);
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
