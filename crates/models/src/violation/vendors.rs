//! The rules of one vendor or one family of models, beyond those of its API.

use serde_json::Value;

use super::{Verdict, require, string};

const MISTRAL_FIELDS: [&str; 7] =
    ["model", "stream", "messages", "tools", "max_tokens", "reasoning_effort", "prompt_cache_key"];
/// Fields that only some presets take, and those presets.
const EXTENSIONS: [(&str, &[&str]); 5] = [
    ("session_id", &["openrouter"]),
    ("tool_stream", &["glm"]),
    ("disable_tool_validation", &["groq"]),
    ("thinking", &["anthropic", "deepseek", "glm"]),
    ("reasoning", &["openai", "azure", "openrouter"]),
];
/// Models that answer 400 when told not to think, by a part of their names.
const ALWAYS_THINKING: [&str; 5] = ["claude-fable", "claude-opus-5-6", "claude-sonnet-5-6", "gpt-6.2", "glm-5.3"];
const GEMINI_KEYWORDS: &str = "type format title description nullable enum properties required items anyOf default \
    minimum maximum minItems maxItems minLength maxLength pattern";

/// Rules that follow a model to any server.
pub(super) fn of_model(body: &Value) -> Verdict {
    let model = string(&body["model"]);
    if ALWAYS_THINKING.iter().any(|name| model.contains(name)) {
        let is_off = body["thinking"]["type"] == "disabled"
            || body["reasoning"]["enabled"] == false
            || [&body["reasoning"]["effort"], &body["reasoning_effort"]].iter().any(|effort| *effort == "none");
        require(!is_off, "thinking turned off on a model that always thinks")?;
        let has_budget = body["thinking"]["budget_tokens"].is_number();
        require(!(has_budget && model.contains("claude")), "a thinking budget on an adaptive model")?;
    }
    if model.contains("claude-haiku-4-5") {
        require(body["thinking"]["type"] != "adaptive", "adaptive thinking on a model that needs a budget")?;
    }
    if model.contains("mistral") {
        mistral_history(body)?;
    }
    if model.contains("gemini") { gemini_tools(body) } else { Ok(()) }
}

/// Rules of the host that a preset leads to.
pub(super) fn of_preset(preset: &str, body: &Value) -> Verdict {
    for (field, presets) in EXTENSIONS {
        require(body.get(field).is_none() || presets.contains(&preset), "another vendor's field")?;
    }
    let mut replies = each(&body["messages"]).filter(|message| message["role"] == "assistant");
    match preset {
        "mistral" => {
            require(has_only(body, &MISTRAL_FIELDS), "a field that Mistral does not know")?;
            for message in each(&body["messages"]) {
                let is_known = has_only(message, &["role", "content", "tool_calls", "tool_call_id"])
                    && each(&message["tool_calls"]).all(|call| has_only(call, &["id", "type", "function"]));
                require(is_known, "a field that Mistral does not know")?;
            }
            mistral_history(body)
        }
        "gemini" => {
            let signed = |call: &Value| call["extra_content"]["google"]["thought_signature"].is_string();
            require(replies.all(|reply| reply["tool_calls"].get(0).is_none_or(signed)), "a call without a signature")?;
            gemini_tools(body)
        }
        "deepseek" => require(replies.all(|reply| reply["reasoning_content"].is_string()), "no reasoning_content"),
        "openai" | "azure" => require(body.get("max_tokens").is_none(), "max_tokens on OpenAI"),
        _ => Ok(()),
    }
}

fn mistral_history(body: &Value) -> Verdict {
    let messages = || each(&body["messages"]);
    let mut pairs = messages().zip(messages().skip(1));
    require(
        !pairs.any(|(one, next)| one["role"] == "tool" && next["role"] == "user"),
        "a user message after a result",
    )?;
    let mut ids = messages().flat_map(|message| each(&message["tool_calls"])).map(|call| string(&call["id"]));
    require(ids.all(|id| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric())), "an id that Mistral refuses")
}

fn gemini_tools(body: &Value) -> Verdict {
    let mut tools = each(&body["tools"]).map(|tool| tool.get("function").unwrap_or(tool));
    tools.try_for_each(|tool| gemini_schema(tool.get("parameters").unwrap_or(&tool["input_schema"])))
}

fn gemini_schema(schema: &Value) -> Verdict {
    let keywords: Vec<_> = GEMINI_KEYWORDS.split_whitespace().collect();
    require(has_only(schema, &keywords), "a keyword that Gemini does not know")?;
    if schema.get("anyOf").is_some() {
        require(has_only(schema, &["anyOf"]), "a keyword beside anyOf")?;
        return each(&schema["anyOf"]).try_for_each(gemini_schema);
    }
    require(schema["type"].is_string() && schema["type"] != "null", "a schema without one type")?;
    let is_word = |value: &Value| schema["type"] == "string" && !string(value).is_empty();
    require(each(&schema["enum"]).all(is_word), "an enum of anything but words")?;
    let is_defined = |name: &Value| schema["properties"].get(string(name)).is_some();
    require(each(&schema["required"]).all(is_defined), "a required property that is not defined")?;
    let properties = schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
    properties.chain((schema["type"] == "array").then_some(&schema["items"])).try_for_each(gemini_schema)
}

fn has_only(object: &Value, fields: &[&str]) -> bool {
    object.as_object().is_some_and(|object| object.keys().all(|field| fields.contains(&field.as_str())))
}

pub(super) fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
