//! Whatever a session has been through, its next request is one that each provider takes, and it fits.

use std::sync::Arc;

use candor_models::{
    Image, Limits, Loading, Message, Model, Providers, Request, ToolSpec, preset_violation, violation,
};
use candor_protocol::stored::Mends;
use candor_session::{
    State,
    record::{Record, Trim},
    state::Conversation,
};
use candor_tools::Definition;
use serde_json::{Value, json};

use super::generate::{FINDABLE, MODELS, journal};
use crate::{
    context::{self, ContextLimits, Plan, RequestSize},
    run::spec_for,
    tools,
};

const SEEDS: u64 = 30;

/// Every model, with `thinking` unset, on or off, as the seed says.
pub fn models(seed: u64) -> Vec<Model> {
    let thinking = [None, Some(true), Some(false)][seed as usize % 3];
    let table = |name: &str| {
        let provider = name.split('/').next().unwrap();
        let api = [("chat", "openai-chat"), ("responses", "openai-responses"), ("messages", "anthropic")];
        let table = match api.iter().find(|(name, _)| *name == provider) {
            Some((_, api)) => json!({"api": api, "base_url": "http://127.0.0.1/v1", "thinking": thinking}),
            None => json!({"preset": provider, "base_url": "http://127.0.0.1/v1", "thinking": thinking}),
        };
        (provider.to_owned(), serde_json::from_value(table).unwrap())
    };
    let providers = Providers::new(MODELS.map(table).into(), &Default::default(), false, &|_| None).unwrap();
    let is_tried = |provider: &&str| MODELS.iter().any(|name| name.starts_with(provider));
    assert!(providers.names().iter().all(is_tried), "add a model of the new preset to MODELS");
    MODELS.iter().map(|name| providers.model(name).unwrap()).collect()
}

/// Any valid schema, of the keywords that providers differ on.
fn schema(rng: &mut fastrand::Rng, depth: u8) -> Value {
    let roll = rng.u8(..if depth == 0 { 7 } else { 13 });
    let mut inner = || schema(rng, depth - 1);
    match roll {
        0 => json!({"type": ["string", "null"], "format": "uri"}),
        1 => json!({"type": "number", "exclusiveMinimum": 0}),
        2 => json!({"enum": ["", "a", 1, null]}),
        3 => json!({"const": "a"}),
        4 => json!({"type": "array"}),
        5 => json!({"$ref": "#/$defs/tree"}),
        6 => json!(true),
        7 => json!({"type": "array", "items": inner()}),
        8 | 9 => {
            json!({"properties": {"a": inner(), "b": inner()}, "required": ["a", "c"], "additionalProperties": inner()})
        }
        10 => json!({"oneOf": [inner(), inner()], "description": "One."}),
        11 => json!({"anyOf": [inner(), {"type": "null"}], "not": inner()}),
        _ => json!({"allOf": [inner(), inner()]}),
    }
}

/// The tools that a search may find, each with a schema of its own.
fn findable(seed: u64) -> [Arc<Definition>; 3] {
    let mut rng = fastrand::Rng::with_seed(seed);
    FINDABLE.map(|name| {
        let tree = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/tree"}}});
        let mut top = json!({"type": "object", "properties": {"own": schema(&mut rng, 3)}, "$defs": {"tree": tree}});
        top[["oneOf", "anyOf", "allOf"][rng.usize(..3)]] = json!([schema(&mut rng, 2), schema(&mut rng, 2)]);
        Arc::new(Definition::server(name, "A tool.", &top, candor_protocol::ToolKind::External, json!({})))
    })
}

/// The conversation at each point where a request was made.
fn requests(seed: u64) -> impl Iterator<Item = Conversation> {
    let mut state = State::default();
    journal(seed, 200).into_iter().filter_map(move |entry| {
        state.apply(&entry);
        matches!(entry.record, Record::Asked { .. }).then(|| state.agent(entry.by.agent).conversation.clone())
    })
}

/// What refusals may have taught, as the seed says.
fn mends(seed: u64) -> Mends {
    match seed % 5 {
        2 => Mends { tools: [FINDABLE[0].to_owned()].into(), images: true, ..Mends::default() },
        3 => Mends { strict_roles: true, ..Mends::default() },
        4 => Mends { fields: ["tools.defer_loading".to_owned()].into(), ..Mends::default() },
        _ => Mends::default(),
    }
}

/// The request's body, which must be valid.
#[track_caller]
pub fn check_request(model: &Model, conversation: &Conversation, tools: &[ToolSpec], seed: u64) -> Value {
    let messages = context::messages(conversation, None, |_| {
        Some(Image { media_type: "image/png".into(), base64: "AAAA".into() })
    });
    let request = Request { system: "Be brief.", messages, tools, cache_key: "s", max_output_tokens: None };
    let body = serde_json::from_slice(&model.clone().mended(mends(seed)).render(&request)).unwrap();
    let why = match model.provider() {
        "chat" | "responses" | "messages" => violation(model.api(), &body),
        preset => preset_violation(preset, model.api(), &body),
    };
    assert_eq!(why, None, "seed {seed}, {}", model.name());
    body
}

fn check_valid(models: &[Model], conversation: &Conversation, findable: &[Arc<Definition>], seed: u64) {
    for model in models {
        let finder = spec_for(model, &tools::definitions()[0], Loading::Finder);
        let found = findable
            .iter()
            .filter_map(|tool| Some(spec_for(model, tool, Loading::FoundBy(*conversation.found_by.get(&tool.name)?))));
        check_request(model, conversation, &found.chain([finder]).collect::<Vec<_>>(), seed);
    }
}

#[test]
fn any_journal_renders_to_a_valid_request_for_each_preset() {
    for seed in 0..SEEDS {
        let (models, findable) = (models(seed), findable(seed));
        for conversation in requests(seed) {
            check_valid(&models, &conversation, &findable, seed);
        }
    }
}

#[test]
fn results_that_were_kept_render_as_new_ones_do_through_any_trim() {
    let mut reused = 0;
    for seed in 0..SEEDS {
        let (models, mut kept) = (models(seed), context::RenderedResults::default());
        for conversation in requests(seed) {
            let [stale, fresh] = [false, true].map(|follows| {
                if follows {
                    kept.follow(&conversation);
                }
                let messages = context::messages(&conversation, Some(&kept), |_| None);
                let is_reused = |it: &&Message| matches!(it, Message::Assistant { calls, .. } if calls.iter().any(|call| call.rendered.is_some()));
                reused += messages.iter().filter(is_reused).count();
                render(&models, messages, seed)
            });
            let anew = render(&models, context::messages(&conversation, None, |_| None), seed);
            assert!(stale == anew && fresh == anew, "seed {seed}");
        }
    }
    assert!(reused > 0);
}

fn render(models: &[Model], messages: Vec<Message>, seed: u64) -> Vec<u8> {
    let request = Request { system: "", messages, tools: &[], cache_key: "s", max_output_tokens: None };
    models[seed as usize % models.len()].render(&request)
}

#[test]
fn any_tool_is_offered_in_a_form_that_each_preset_takes() {
    let all: Vec<_> = (0..200).map(|seed| findable(seed).to_vec()).chain([tools::definitions().to_vec()]).collect();
    for model in models(0) {
        for (tools, seed) in all.iter().zip(0..) {
            let specs: Vec<_> = tools.iter().map(|tool| spec_for(&model, tool, Loading::Listed)).collect();
            check_request(&model, &Conversation::default(), &specs, seed);
        }
    }
}

#[test]
fn trimming_comes_to_an_end_and_leaves_a_valid_request_within_the_limits() {
    let mut trims = 0;
    for seed in 0..SEEDS {
        let (models, findable) = (models(seed), findable(seed));
        let mut rng = fastrand::Rng::with_seed(seed);
        let limits = Limits {
            context_window: Some(rng.u64(6000..16_000)),
            max_output_tokens: None,
            max_images: Some(rng.usize(..5)),
            max_image_side: 2000,
            max_request_bytes: rng.usize(30_000..90_000),
        };
        let limits = ContextLimits::within(limits, 4000);
        for mut conversation in requests(seed) {
            let mut rounds = 0;
            while let Some((_, plan)) = context::plan(&conversation, &limits) {
                conversation.trim(&match plan {
                    Plan::Trim(trim) => trim,
                    Plan::Summarise { items } => Trim::Summary { items, text: "A summary.".into() },
                });
                rounds += 1;
                assert!(rounds < 8, "seed {seed}: trimming goes round in circles");
            }
            let load = RequestSize::of(&conversation, &limits);
            let mut requests_alone = Conversation::default();
            requests_alone.items.clone_from(&conversation.requests);
            let asked = RequestSize::of(&requests_alone, &limits);
            assert!(load.images <= limits.images, "seed {seed}: {load:?}");
            assert!(
                load.tokens <= limits.window || asked.tokens > limits.window / 2,
                "seed {seed}: {load:?} in {limits:?}"
            );
            if rounds > 0 {
                check_valid(&models, &conversation, &findable, seed);
                trims += 1;
            }
        }
    }
    assert!(trims > 100, "only {trims} requests needed trimming");
}
