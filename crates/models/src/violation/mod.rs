//! The rules by which hosted providers refuse a request, for tests. It shares no code with the renderers.

mod vendors;

use std::collections::HashSet;

use serde_json::Value;

use crate::Api;
use vendors::each;

type Verdict<T = ()> = Result<T, &'static str>;

/// Why a strict provider of `api` would refuse `body`, or `None` if it would not.
pub fn violation(api: Api, body: &Value) -> Option<String> {
    let verdict = require(body["model"].is_string(), "no model").and_then(|()| match api {
        Api::OpenaiChat => chat(body),
        Api::OpenaiResponses => responses(body),
        Api::Anthropic => anthropic(body),
    });
    verdict.and_then(|()| vendors::of_model(body)).err().map(str::to_owned)
}

/// The same, for the vendor that the preset of this name leads to.
pub fn preset_violation(preset: &str, api: Api, body: &Value) -> Option<String> {
    violation(api, body).or_else(|| vendors::of_preset(preset, body).err().map(str::to_owned))
}

fn chat(body: &Value) -> Verdict {
    tools(body, "/function/name", "/function/parameters")?;
    let mut calls = Calls::default();
    let mut last = "system";
    for message in list(&body["messages"])? {
        let (role, content) = (string(&message["role"]), &message["content"]);
        match role {
            "system" => require(last == "system", "a late system message").and(text(content))?,
            "tool" => text(content).and(calls.answer(&message["tool_call_id"]))?,
            "user" => {
                require(last != "user", "two user messages in a row")?;
                calls.all_answered().and(parts(content, "text", "image_url", "/image_url/url"))?;
            }
            "assistant" => {
                require(matches!(last, "user" | "tool"), "an assistant message that answers nothing")?;
                calls.all_answered()?;
                let made = message.get("tool_calls").map(list).transpose()?.unwrap_or_default();
                if content[0]["type"] == "thinking" {
                    parts(&content[0]["thinking"], "text", "no image", "")?;
                    require(!made.is_empty() || content[1]["type"] == "text", "a message that ends in thinking")?;
                } else if made.is_empty() || !content.is_null() {
                    text(content)?;
                }
                for call in made {
                    require(call["type"] == "function", "a call without its type")?;
                    calls.open(&call["id"], 40, &call["function"]["name"])?;
                    arguments(&call["function"]["arguments"])?;
                }
            }
            _ => return Err("an unknown role"),
        }
        last = role;
    }
    calls.all_answered().and(require(matches!(last, "user" | "tool"), "the user does not speak last"))
}

fn responses(body: &Value) -> Verdict {
    tools(body, "/name", "/parameters")?;
    let mut calls = Calls::default();
    let (mut users_turn, mut after_reasoning) = (None, false);
    for item in list(&body["input"])? {
        require(item.get("id").is_none_or(|id| !string(id).is_empty()), "an empty item id")?;
        let kind = (string(&item["type"]), string(&item["role"]));
        let is_users = matches!(kind, ("message", "user") | ("function_call_output", _));
        require(is_users || users_turn.is_some(), "the user does not speak first")?;
        require(!(is_users && after_reasoning), "reasoning without its following item")?;
        if kind.1 == "user" || (!is_users && users_turn == Some(true)) {
            calls.all_answered()?;
        }
        match kind {
            ("message", "user") => parts(&item["content"], "input_text", "input_image", "/image_url")?,
            ("message", "assistant") => parts(&item["content"], "output_text", "no image", "")?,
            ("reasoning", _) => {
                let is_whole = item["id"].is_string() && item["summary"].is_array();
                require(is_whole && !string(&item["encrypted_content"]).is_empty(), "reasoning that cannot be read")?;
            }
            ("function_call", _) => {
                calls.open(&item["call_id"], 64, &item["name"]).and(arguments(&item["arguments"]))?
            }
            ("function_call_output", _) => {
                calls.answer(&item["call_id"])?;
                parts(&item["output"], "input_text", "input_image", "/image_url")?;
            }
            _ => return Err("an unknown item"),
        }
        (users_turn, after_reasoning) = (Some(is_users), kind.0 == "reasoning");
    }
    calls.all_answered().and(require(users_turn == Some(true), "the user does not speak last"))
}

fn anthropic(body: &Value) -> Verdict {
    tools(body, "/name", "/input_schema")?;
    let cap = body["max_tokens"].as_u64().filter(|&cap| cap > 0).ok_or("no max_tokens")?;
    let budget = body["thinking"]["budget_tokens"].as_u64();
    require(budget.is_none_or(|budget| (1024..cap).contains(&budget)), "a thinking budget out of range")?;
    body.get("system").map_or(Ok(()), |system| parts(system, "text", "no image", ""))?;

    let messages = list(&body["messages"])?;
    require(messages.len() % 2 == 1, "the user does not speak last")?;
    let mut calls = Calls::default();
    let mut marks = body["system"].as_array().into_iter().flatten().filter(|b| b["cache_control"].is_object()).count();
    for (message, role) in messages.iter().zip(["user", "assistant"].into_iter().cycle()) {
        require(message["role"] == role, "roles do not alternate from the user")?;
        let blocks = list(&message["content"])?;
        for block in blocks {
            anthropic_block(role, block, &mut calls)?;
            marks += usize::from(block["cache_control"].is_object());
        }
        let ends_in_thinking = blocks.last().is_some_and(|block| string(&block["type"]).ends_with("thinking"));
        require(!ends_in_thinking, "a message that ends in thinking")?;
        if role == "user" {
            calls.all_answered()?;
        }
    }
    require(marks <= 4, "more than four cache marks").and_then(|()| deferred_tools(body))
}

/// A reference must name a tool, and a deferred tool needs one that is not.
fn deferred_tools(body: &Value) -> Verdict {
    let tools = || each(&body["tools"]);
    let parts =
        each(&body["messages"]).flat_map(|message| each(&message["content"])).flat_map(|block| each(&block["content"]));
    for reference in parts.filter(|part| part["type"] == "tool_reference") {
        require(tools().any(|tool| tool["name"] == reference["tool_name"]), "a reference to no tool")?;
    }
    require(tools().count() == 0 || tools().any(|tool| tool["defer_loading"] != true), "only deferred tools")
}

fn anthropic_block<'a>(role: &str, block: &'a Value, calls: &mut Calls<'a>) -> Verdict {
    match (role, string(&block["type"])) {
        ("user", "text") => calls.all_answered().and(text(&block["text"])),
        ("user", "image") => calls.all_answered().and(text(&block["source"]["data"])),
        ("user", "tool_result") => {
            calls.answer(&block["tool_use_id"])?;
            if block["content"][0]["type"] == "tool_reference" {
                let is_pure = each(&block["content"]).all(|part| part["type"] == "tool_reference");
                return require(is_pure, "a reference beside other content");
            }
            let image = if block["is_error"] == true { "no image" } else { "image" };
            parts(&block["content"], "text", image, "/source/data")
        }
        ("assistant", "text") => text(&block["text"]),
        ("assistant", "thinking") => require(!string(&block["signature"]).is_empty(), "thinking with no signature"),
        ("assistant", "redacted_thinking") => require(!string(&block["data"]).is_empty(), "empty redacted thinking"),
        ("assistant", "tool_use") => {
            require(is_name(&block["id"]), "an illegal call id")?;
            calls.open(&block["id"], 64, &block["name"])?;
            require(block["input"].is_object(), "arguments that are not an object")
        }
        _ => Err("a block that does not belong in its message"),
    }
}

#[derive(Default)]
struct Calls<'a> {
    seen: HashSet<&'a str>,
    waiting: HashSet<&'a str>,
}

impl<'a> Calls<'a> {
    fn open(&mut self, id: &'a Value, longest: usize, name: &Value) -> Verdict {
        let id = string(id);
        require((1..=longest).contains(&id.len()), "an illegal call id")?;
        require(self.seen.insert(id) && self.waiting.insert(id), "a repeated call id")?;
        require(is_name(name), "an illegal tool name")
    }

    fn answer(&mut self, id: &Value) -> Verdict {
        require(self.waiting.remove(string(id)), "a result that answers no call")
    }

    fn all_answered(&self) -> Verdict {
        require(self.waiting.is_empty(), "a call without its result")
    }
}

fn tools(body: &Value, name: &str, schema: &str) -> Verdict {
    let mut names = HashSet::new();
    for tool in body.get("tools").map(list).transpose()?.unwrap_or_default() {
        let name = tool.pointer(name).filter(|name| is_name(name)).ok_or("an illegal tool name")?;
        require(names.insert(string(name)), "two tools of one name")?;
        let schema =
            tool.pointer(schema).filter(|schema| schema["type"] == "object").ok_or("a tool without a schema")?;
        let is_plain = ["oneOf", "anyOf", "allOf", "$ref", "not", "enum"].iter().all(|word| schema.get(word).is_none());
        require(is_plain, "a combination at the top of a schema").and_then(|()| arrays(schema))?;
    }
    Ok(())
}

fn arrays(schema: &Value) -> Verdict {
    require(schema["type"] != "array" || !schema["items"].is_null(), "an array without items")?;
    require(!schema["items"].is_array(), "a list as items")?;
    let properties = schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
    properties.chain(schema.get("items")).chain(each(&schema["anyOf"])).try_for_each(arrays)
}

/// Content: a string, or a list of parts of the two types named.
fn parts(content: &Value, text_type: &str, image_type: &str, image_data: &str) -> Verdict {
    if content.is_string() {
        return text(content);
    }
    list(content)?.iter().try_for_each(|part| match string(&part["type"]) {
        kind if kind == text_type => text(&part["text"]),
        kind if kind == image_type => text(part.pointer(image_data).ok_or("an image without data")?),
        _ => Err("a part that does not belong in its message"),
    })
}

fn text(value: &Value) -> Verdict {
    let text = value.as_str().ok_or("text that is not a string")?;
    require(!text.trim().is_empty(), "blank text").and(require(!text.contains('\0'), "a NUL in text"))
}

fn arguments(value: &Value) -> Verdict {
    let parsed = serde_json::from_str::<Value>(string(value));
    require(parsed.is_ok_and(|parsed| parsed.is_object()), "arguments that are not an object")
}

fn is_name(value: &Value) -> bool {
    let name = string(value);
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

fn list(value: &Value) -> Verdict<&[Value]> {
    value.as_array().map(Vec::as_slice).filter(|items| !items.is_empty()).ok_or("a missing or empty list")
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}
