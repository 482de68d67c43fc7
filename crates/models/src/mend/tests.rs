//! Refusals in the forms that providers give them, against one body for each API.

use candor_protocol::stored::Mends;
use serde_json::{Value, json};

use super::{Body, Named, blame::explain_for};
use crate::{Api, Fault, FaultKind, Rejection, classify};

const CHAT: Api = Api::OpenaiChat;

fn body(api: Api) -> Value {
    let schema = json!({"type": "object", "properties": {"session_id": {}, "strict": {}, "cache_control": {}}});
    let tools = |tool: &dyn Fn(&str) -> Value| ["file_read", "search", "open_tab"].map(tool);
    let mark = json!({"type": "ephemeral"});
    match api {
        Api::OpenaiChat => json!({
            "model": "m", "stream": true, "max_tokens": 9, "stream_options": {"include_usage": true}, "session_id": "s",
            "prompt_cache_key": "s", "reasoning": {"effort": "low"}, "thinking": {"type": "disabled"}, "temperature": 0,
            "tool_stream": true,
            "tools": tools(&|name| json!({"type": "function", "function": {"name": name, "parameters": schema}})),
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "See."}, {"type": "image_url", "image_url": {"url": "u"}}]},
                {"role": "assistant", "content": "", "reasoning_content": "Hm.", "reasoning": "Hm."},
                {"role": "tool", "tool_call_id": "c", "content": "ok"},
            ],
        }),
        Api::OpenaiResponses => json!({
            "model": "m", "stream": true, "store": false, "max_output_tokens": 16, "reasoning": {"summary": "auto"},
            "tools": tools(&|name| json!({"type": "function", "name": name, "parameters": schema, "strict": false})),
            "input": [{"type": "function_call_output", "output": [{"type": "input_image", "image_url": "u"}]}],
        }),
        Api::Anthropic => json!({
            "model": "m", "stream": true, "max_tokens": 9, "thinking": {"type": "adaptive", "display": "summarized"},
            "tools": tools(&|name| json!({"name": name, "input_schema": schema, "eager_input_streaming": true})),
            "system": [{"type": "text", "text": "Be brief.", "cache_control": mark}],
            "messages": [
                {"role": "assistant", "content": [{"type": "tool_use", "input": {"cache_control": 1, "my_secret": 1}}]},
                {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "image", "source": {}}], "cache_control": mark}]},
            ],
        }),
    }
}

fn read(api: Api) -> Body {
    Body::read(api, body(api).to_string().as_bytes()).unwrap()
}

fn refuse(api: Api, made: &Mends, status: u16, response: &Value) -> Fault {
    let response = response.to_string().into_bytes();
    let fault = classify::refusal(status, &Default::default(), &response);
    explain_for(|| Some(read(api)), made, json!({"temperature": 0}).as_object().unwrap(), &response, fault)
}

fn saying(message: &str) -> Value {
    json!({"error": {"type": "invalid_request_error", "message": message}})
}

/// `wanted` is the fields and tools that go, and `images` if those do.
#[track_caller]
fn check(api: Api, status: u16, response: Value, wanted: &str) {
    let Mends { fields, tools, images, .. } =
        refuse(api, &Mends::default(), status, &response).blame.unwrap_or_default().mends;
    let gone = fields.into_iter().chain(tools).chain(images.then(|| "images".to_owned()));
    assert_eq!(Vec::from_iter(gone).join(" "), wanted, "{response}");
}

#[test]
fn images_go_only_if_the_refusal_is_about_them() {
    check(CHAT, 400, saying("messages[0]: unknown variant `image`, expected `text`"), "images");
    check(CHAT, 400, saying("messages[0]: unknown variant `audio`, expected `text`"), "");
    let listed = refuse(CHAT, &Mends::default(), 400, &saying("A part must be text or image_url."));
    assert_eq!(listed.kind, FaultKind::Rejected(Rejection::Invalid));
}

fn without(fields: &[&str]) -> Mends {
    Mends { fields: fields.iter().map(ToString::to_string).collect(), ..Mends::default() }
}

fn mended(api: Api, mends: &Mends) -> Value {
    serde_json::from_slice(&read(api).mended(mends).write().unwrap()).unwrap()
}

#[test]
fn a_message_names_what_must_go() {
    let marks = "messages.content.cache_control system.cache_control";
    for (api, message, wanted) in [
        (CHAT, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", "max_tokens"),
        (CHAT, "Unrecognized request argument supplied: stream_options", "stream_options"),
        (CHAT, "Validation error at #/stream_options: Extra inputs are not permitted", "stream_options"),
        (CHAT, "include_usage is not available", "stream_options"),
        (CHAT, "extraneous key [promptCacheKey] is not permitted", "prompt_cache_key"),
        (CHAT, "Unknown name \"session_id\"\nUnknown name \"thinking\"", "session_id thinking"),
        (CHAT, "Unknown field session_id. Known are: max_tokens, stream_options", "session_id"),
        (CHAT, "\"m\" does not support thinking", "thinking"),
        (CHAT, "This model does not support tool_stream", "tool_stream"),
        (CHAT, "property 'reasoning' is unsupported", "reasoning"),
        (CHAT, "'messages.1' : property 'reasoning' is unsupported", "messages.reasoning"),
        (CHAT, "property 'messages.1.assistant.reasoning_content' is unsupported", "messages.reasoning_content"),
        (CHAT, "[{'loc': ('body', 'session_id'), 'input': 'thinking'}]", "session_id"),
        (Api::OpenaiResponses, "Unknown parameter: 'tools[0].strict'.", "tools.strict"),
        (Api::OpenaiResponses, "Unsupported parameter: 'reasoning.summary'", "reasoning.summary"),
        (Api::OpenaiResponses, "Unsupported parameter: max_output_tokens", "max_output_tokens"),
        (
            Api::Anthropic,
            "tools.0.custom.eager_input_streaming: Extra inputs are not permitted",
            "tools.eager_input_streaming",
        ),
        (Api::Anthropic, "system.0.cache_control: Extra inputs are not permitted", marks),
        (Api::Anthropic, "thinking.adaptive.display: Extra inputs are not permitted", "thinking.display"),
        (Api::Anthropic, "adaptive thinking is not supported on this model", "thinking"),
        // Tools.
        (Api::Anthropic, "tools.2.custom.input_schema: JSON schema is invalid", "open_tab"),
        (CHAT, "Invalid 'tools[1].function.description': string too long.", "search"),
        (CHAT, "* request.tools[0].function_declarations[2].parameters.properties[strict]: missing field.", "open_tab"),
        (CHAT, "Invalid schema for function 'search': In context=('properties', 'session_id'), no type.", "search"),
        (CHAT, "Tool search has an invalid definition", "search"),
        // Images.
        (CHAT, "messages.content.type is invalid, allowed values: ['text']", "images"),
        (CHAT, "messages[0].content must be a string", "images"),
        (Api::OpenaiResponses, "This is a text-only model", "images"),
        (Api::Anthropic, "The model has no vision", "images"),
        // Nothing that can go.
        (CHAT, "The reasoning_content in the thinking mode must be passed back", ""),
        (CHAT, "Invalid value. Check your thinking, or search the docs of this function.", ""),
        (CHAT, "messages.2: the call of the tool file_read has no result", ""),
        (CHAT, "tools.7: no such tool", ""),
        (CHAT, "Unsupported parameter: top_k", ""),
        (Api::Anthropic, "max_tokens: unsupported", ""),
    ] {
        check(api, 400, saying(message), wanted);
    }
}

#[test]
fn an_error_is_read_in_any_wrapping() {
    let extra = |place: Value| json!({"type": "extra_forbidden", "loc": place, "msg": "Extra inputs are not permitted", "input": "thinking"});
    let detail = [
        extra(json!(["body", "stream_options"])),
        extra(json!(["body", "messages", 1, "assistant", "reasoning_content"])),
    ];
    check(CHAT, 422, json!({"message": {"detail": detail}}), "messages.reasoning_content stream_options");
    check(
        CHAT,
        422,
        json!({"detail": [{"loc": ["body", "tools", 1, "function", "parameters"], "msg": "No."}]}),
        "search",
    );
    check(CHAT, 400, json!({"error": {"message": "No.", "param": "thinking"}}), "thinking");
    let upstream = saying("tools.2.input_schema: no").to_string();
    check(
        CHAT,
        400,
        json!([{"error": {"message": "Provider returned error", "metadata": {"raw": upstream}}}]),
        "open_tab",
    );
    check(CHAT, 500, saying("session_id: Extra inputs are not permitted"), "session_id");
    check(CHAT, 500, saying("Unexpected failure while thinking"), "");
    check(CHAT, 401, saying("Unknown session_id"), "");
}

#[test]
fn only_what_was_sent_is_named() {
    let field = |path: &str| Some(Named::Field(path.to_owned()));
    for (api, message, wanted) in [
        (CHAT, "temperature must be 1", Some(Named::Extra("temperature".to_owned()))),
        (CHAT, "Invalid 'messages[2].tool_call_id': CANARY", field("messages.tool_call_id")),
        (CHAT, "Invalid 'tools': array too long", field("tools")),
        (CHAT, "'stream_options' is still wrong", field("stream_options")),
        (CHAT, "The model took offence at 'CANARY'", None),
        (Api::Anthropic, "'my_secret' is wrong", None),
    ] {
        let fault = refuse(api, &without(&["stream_options"]), 400, &saying(message));
        assert_eq!(fault.kind, FaultKind::Rejected(Rejection::Invalid));
        assert!(wanted.iter().all(|named| fault.sentence().contains(&named.to_string())), "{fault}");
        let blame = fault.blame.unwrap();
        assert_eq!((blame.named, blame.mends), (wanted, Mends::default()), "{message}");
    }
}

#[test]
fn other_words_for_a_known_fault_are_that_fault() {
    let kind = |message| refuse(CHAT, &Mends::default(), 400, &saying(message)).kind;
    assert_eq!(kind("Range of max_tokens should be [1, 8]"), FaultKind::OutputCapTooHigh { limit: None });
    assert_eq!(kind("The image's width does not meet the restrictions"), FaultKind::BadImage);
}

#[test]
fn an_index_counts_the_tools_that_were_sent() {
    let made = Mends { tools: ["search".to_owned()].into(), ..Mends::default() };
    let blame = refuse(CHAT, &made, 400, &saying("tools.1: no")).blame.unwrap();
    assert_eq!(blame.named, Some(Named::Tool("open_tab".to_owned())));
}

#[test]
fn the_cap_takes_its_other_name_before_it_goes() {
    let caps = |body: Value| [body["max_tokens"].as_u64(), body["max_completion_tokens"].as_u64()];
    assert_eq!(caps(mended(CHAT, &without(&["max_tokens"]))), [None, Some(9)]);
    assert_eq!(caps(mended(CHAT, &without(&["max_completion_tokens"]))), [Some(9), None]);
    assert_eq!(caps(mended(CHAT, &without(&["max_tokens", "max_completion_tokens"]))), [None, None]);
}

#[test]
fn a_mend_changes_nothing_else() {
    let mut wanted = body(Api::Anthropic);
    wanted["messages"][1]["content"][0].as_object_mut().unwrap().remove("cache_control");
    assert_eq!(mended(Api::Anthropic, &without(&["messages.content.cache_control", "tools.strict"])), wanted);
    assert_eq!(mended(Api::OpenaiResponses, &without(&["reasoning.summary"])).get("reasoning"), None);
}

#[test]
fn a_note_stands_in_for_each_image() {
    let mends = Mends { images: true, ..Mends::default() };
    for (api, note) in [
        (CHAT, "/messages/0/content"),
        (Api::OpenaiResponses, "/input/0/output/0/text"),
        (Api::Anthropic, "/messages/1/content/0/content/0/text"),
    ] {
        assert!(mended(api, &mends).pointer(note).unwrap().as_str().unwrap().ends_with("is left out.]"));
    }
}
