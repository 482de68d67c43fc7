//! `candor doctor --model`: a short conversation with a real model, which shows what works and what to set.
//!
//! The report never quotes the model or its provider.

use anyhow::Result;
use candor_agent::{LearntLimits, Probe, ProbeReply, is_builtin_tool};
use candor_models::{Fault, Image, Model, Stop, setting_behind};
use serde_json::{Map, Value};

use super::{Finding, Verdict};
use crate::{config::Config, report, telemetry};

/// The length of the longest subject below.
pub const WIDTH: usize = "second turn".len();
/// What the file that the model is asked to read holds. No model would guess it.
const WORD: &str = "quince";
/// How often a model may call again, when it has the result that it needs.
const MAX_FURTHER_CALLS: usize = 2;
const GREEN_SQUARE: &str = "iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAATElEQVR42u3PQQkAAAgAseufxohG8C0MVmA1/SYgICAgICAgICAg\
    ICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgcFm9wQCm4tMdPQAAAABJRU5ErkJggg==";
const SQUARE_SIDE: u32 = 64;

/// Tells each finding as soon as it is known, since a model may take minutes.
pub async fn examine(config: &Config, name: &str, mut tell: impl FnMut(Finding)) {
    let model = match prepare(config, name) {
        Ok(model) => model,
        Err(error) => return tell(Verdict::Failed.on("model", error)),
    };
    let mut probe = Probe::new(model.clone(), config.retry.clone());
    if let Err(finding) = converse(&mut probe, &model, &mut tell).await {
        tell(finding);
    }
    advice(&model, probe.learnt()).into_iter().for_each(tell);
}

fn prepare(config: &Config, name: &str) -> Result<Model> {
    let model = config.providers()?.model(name.trim())?;
    let variable = model.key_variable().unwrap_or("the variable that `api_key_env` names");
    anyhow::ensure!(!model.lacks_key(), "There is no key. Set {variable}.");
    if config.log.provider_bodies {
        telemetry::start_logs(&config.log)?;
    }
    Ok(model)
}

/// Ends at the first request that fails, because each later one would hold it too.
async fn converse(probe: &mut Probe, model: &Model, tell: &mut impl FnMut(Finding)) -> Result<(), Finding> {
    let reply = whole("text", probe.say("Say hello. Use no tool.").await)?;
    tell(Verdict::Ok.on("text", format_args!("{} replies", model.name())));
    tell(match reply.usage.input_tokens {
        0 => Verdict::Warning.on("usage", "The provider reports no tokens, so budgets and costs go by a guess."),
        _ => Verdict::Ok.on("usage", report::tokens(&reply.usage)),
    });

    let reply = whole("call", probe.say("Read the file word.txt with file_read, and tell me the word in it.").await)?;
    let call = judge_call(&reply);
    let has_called = call.verdict == Verdict::Ok;
    tell(call);
    if has_called {
        let mut reply = whole("result", probe.answer(WORD).await)?;
        for _ in 0..MAX_FURTHER_CALLS {
            if !reply.calls.is_empty() {
                reply = whole("result", probe.answer(WORD).await)?;
            }
        }
        tell(expect("result", &reply, WORD, "reads a call's result", "did not repeat what the result said"));
    }

    let (prompt, word) =
        if has_called { ("Which word was in that file?", WORD) } else { ("Which file did I name?", "word") };
    let reply = whole("second turn", probe.say(&format!("{prompt} Use no tool.")).await)?;
    tell(expect("second turn", &reply, word, "remembers the first", "did not recall the first turn"));
    tell(try_image(probe, model).await?);
    Ok(())
}

/// A reply that came to its own end.
fn whole(subject: &str, outcome: Result<ProbeReply, Fault>) -> Result<ProbeReply, Finding> {
    let reply = outcome.map_err(|fault| Verdict::Failed.on(subject, fault))?;
    let problem = match reply.stop {
        Stop::MaxOutput => {
            "The output limit cut off a short reply. Raise `max_output_tokens`, or set `thinking = false`."
        }
        Stop::Refusal => "The model, or the provider's filter, refused a harmless prompt. Use another model.",
        _ => return Ok(reply),
    };
    Err(Verdict::Failed.on(subject, problem))
}

fn judge_call(reply: &ProbeReply) -> Finding {
    let is_sound = |(tool, arguments): &(String, String)| {
        is_builtin_tool(tool) && serde_json::from_str::<Map<String, Value>>(arguments).is_ok()
    };
    let problem = match reply.calls.as_slice() {
        [] => "The model made no call when it was asked to",
        calls if calls.iter().any(is_sound) => return Verdict::Ok.on("call", "calls a tool"),
        _ => "The model's call named no tool that it has, or its arguments were no JSON object",
    };
    Verdict::Failed.on("call", format_args!("{problem}. Turn tool calling on in its server, or use another model."))
}

/// A wrong answer is only a warning: the request went through, and a small model may simply err.
fn expect(subject: &str, reply: &ProbeReply, word: &str, success: &str, problem: &str) -> Finding {
    match reply.text.to_lowercase().contains(word) {
        true => Verdict::Ok.on(subject, success),
        false => Verdict::Warning.on(
            subject,
            format_args!(
                "The model replied, but {problem}. It may be too small, or its server may drop part of a request."
            ),
        ),
    }
}

async fn try_image(probe: &mut Probe, model: &Model) -> Result<Finding, Finding> {
    if model.limits().max_images == Some(0) {
        return Ok(Verdict::Ok.on("image", "not tried: the model is known to take none"));
    }
    let image = Image { media_type: "image/png".to_owned(), base64: GREEN_SQUARE.into() };
    let reply = whole("image", probe.show("Which colour fills this image? Use no tool.", image, SQUARE_SIDE).await)?;
    Ok(match reply.saw_image {
        true => expect("image", &reply, "green", "sees an image", "did not name the image's colour"),
        false => {
            Verdict::Warning.on("image", format_args!("The provider refuses images. {}", set(model, "max_images", 0)))
        }
    })
}

/// What each session would have to learn from a refusal, and the setting that spares it that.
fn advice(model: &Model, learnt: &LearntLimits) -> Vec<Finding> {
    let limits = [("context_window", learnt.window), ("max_output_tokens", learnt.output)];
    let limits = limits.into_iter().filter_map(|(setting, limit)| {
        Some(format!("The provider's limit is lower than Candor took it to be. {}", set(model, setting, limit?)))
    });
    let fields = learnt.mends.fields.iter().map(|field| match setting_behind(field, &learnt.mends) {
        Some(setting) => {
            format!("The provider refuses the field `{field}`, so `{setting}` has no effect. Leave it unset.")
        }
        None => {
            format!("The provider refuses the field `{field}`. Each session mends that by itself, after one refusal.")
        }
    });
    let tools = learnt.mends.tools.iter();
    let tools = tools.map(|tool| format!("The provider refuses the tool `{tool}`, so sessions go without it."));
    let unknown_window = (learnt.window.is_none() && model.limits().context_window.is_none()).then(|| {
        let table = model.provider();
        Verdict::Ok.on(
            "window",
            format_args!("not stated, so learnt from a refusal; [providers.{table}] takes `context_window`"),
        )
    });
    let warnings = limits.chain(fields).chain(tools).map(|advice| Verdict::Warning.on("request", advice));
    warnings.chain(unknown_window).collect()
}

fn set(model: &Model, setting: &str, value: u64) -> String {
    format!("Set `{setting} = {value}` in [providers.{}].", model.provider())
}
