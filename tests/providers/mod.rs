//! Long sessions: the three APIs, retries, the image budget, compaction and the loop guard.

mod allowances;
mod apis;
mod arguments;
mod compaction;
mod endings;
mod fallbacks;
mod filters;
mod images;
mod kept;
mod loops;
mod mending;
mod refusals;
mod requests;
mod retries;
mod soak;

use std::{collections::VecDeque, sync::Mutex};

use crate::harness::*;

fn on(provider: &str) -> Value {
    json!({"model": format!("{provider}/m")})
}

/// Makes the model a provider with limits: what `refuse` lets through gets the next of `steps`, and at last `Done.`
fn strict(rig: &Rig, steps: Vec<Part>, refuse: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) {
    let steps = Mutex::new(VecDeque::from(steps));
    rig.model.fallback(Reply::with(move |request| match refuse(request) {
        Some(refusal) => refusal,
        None if is_for_a_summary(request) => "The model's own summary.".into(),
        None => steps.lock().unwrap().pop_front().unwrap_or("Done.".into()).into(),
    }));
}

fn is_for_a_summary(request: &Request) -> bool {
    request.tools().is_empty()
}

fn too_long() -> Reply {
    Http::new(400, json!({"error": {"code": "context_length_exceeded", "message": "Too long."}})).into()
}

fn too_many_images() -> Reply {
    Http::new(400, json!({"error": {"code": "too_many_images", "message": "It takes at most 8 images."}})).into()
}

/// Saves a picture that is known by its width, 16 + `number`, and gives the call that reads it.
fn screenshot(rig: &Rig, number: u32) -> Part {
    rig.write(&format!("{number}.png"), png(16 + number, 16, 0));
    call("file_read", json!({"path": format!("{number}.png")}))
}

fn retry_codes(turn: &Turn) -> Vec<&str> {
    turn.all("ProviderRetry").into_iter().map(|retry| retry["code"].str()).collect()
}

/// The greatest of a measure, over every request so far.
fn most<T: Ord>(rig: &Rig, measure: impl Fn(&Request) -> T) -> T {
    rig.model.requests().iter().map(|request| measure(request)).max().unwrap()
}
