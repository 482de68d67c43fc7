//! Reasoning goes back to its own model as that vendor demands, and to no other.

use super::*;

fn messages_stream() -> String {
    let start = |index: u8, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let add = |index: u8, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    sse(&[
        start(0, json!({"type": "thinking", "thinking": ""})),
        add(0, json!({"type": "thinking_delta", "thinking": "Hmé."})),
        add(0, json!({"type": "signature_delta", "signature": "SECRET1"})),
        start(1, json!({"type": "redacted_thinking", "data": "SECRET2"})),
        start(2, json!({"type": "text", "text": ""})),
        add(2, json!({"type": "text_delta", "text": "Looking."})),
        start(3, json!({"type": "thinking", "thinking": ""})),
        add(3, json!({"type": "signature_delta", "signature": "SECRET3"})),
        start(4, json!({"type": "tool_use", "id": "SECRET4", "name": "f", "input": {}})),
        add(4, json!({"type": "input_json_delta", "partial_json": "{\"x\": 1}"})),
        json!({"type": "message_stop"}),
    ])
}

fn responses_stream() -> String {
    let item = |state, item| json!({"type": format!("response.output_item.{state}"), "item": item});
    fn call(arguments: &str) -> Value {
        json!({"type": "function_call", "id": "fc_1", "call_id": "SECRET2", "name": "f", "arguments": arguments})
    }
    sse(&[
        item("added", json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "SEC"})),
        json!({"type": "response.reasoning_summary_text.delta", "delta": "Hmé."}),
        item("done", json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "SECRET1"})),
        item("added", json!({"type": "message", "id": "msg_1"})),
        json!({"type": "response.output_text.delta", "delta": "Looking."}),
        item("done", json!({"type": "message", "id": "msg_1", "phase": "commentary"})),
        item("added", call("")),
        item("done", call("{}")),
        json!({"type": "response.completed", "response": {}}),
    ])
}

fn chat_stream(before: &[Value], after: &[Value]) -> String {
    let call = json!({"tool_calls": [{"id": "SECRET", "function": {"name": "f", "arguments": "{}"}}]});
    let deltas = [before, &[call], after].concat().into_iter().map(delta);
    sse(&deltas.chain([finish("stop")]).collect::<Vec<_>>())
}

fn openrouter_stream() -> String {
    let detail = |fields: Value| json!({"reasoning": fields["text"], "reasoning_details": [fields]});
    let details = [
        json!({"type": "reasoning.text", "index": 0, "text": "Hm", "signature": ""}),
        json!({"type": "reasoning.text", "index": 0, "text": "é."}),
        json!({"type": "reasoning.text", "index": 0, "signature": "SECRET1"}),
        json!({"type": "reasoning.encrypted", "index": 0, "data": "SECRET2"}),
    ];
    chat_stream(&details.map(detail), &[])
}

fn gemini_stream() -> String {
    chat_stream(&[], &[json!({"tool_calls": [{"extra_content": {"google": {"thought_signature": "SECRET1"}}}]})])
}

pub fn reasoned_streams() -> [(Api, String); 4] {
    [
        (Api::Anthropic, messages_stream()),
        (Api::OpenaiResponses, responses_stream()),
        (Api::OpenaiChat, openrouter_stream()),
        (Api::OpenaiChat, gemini_stream()),
    ]
}

/// The request to `next` that follows a reply from `first`.
#[track_caller]
fn follow_up(first: &Model, stream: &str, next: &Model) -> Value {
    body(next, &request(vec![user("Go."), hear_all(first, stream).message()]))
}

#[test]
fn signed_thinking_goes_back_unchanged_and_in_order() {
    let model = offline("anthropic/claude-opus-5-6", "");
    let sent = follow_up(&model, &messages_stream(), &model);
    let expected = json!([
        {"type": "thinking", "thinking": "Hmé.", "signature": "SECRET1"},
        {"type": "redacted_thinking", "data": "SECRET2"},
        {"type": "text", "text": "Looking."},
        {"type": "thinking", "thinking": "", "signature": "SECRET3"},
        {"type": "tool_use", "id": "SECRET4", "name": "f", "input": {"x": 1}},
    ]);
    assert_eq!(sent["messages"][1]["content"], expected);
    assert_eq!(sent["thinking"]["block_binding"]["prefix_mismatch_behavior"], "drop_block");
}

#[test]
fn the_stored_form_is_stable_and_repeats_no_words() {
    let stored = json!({"model": "local/m", "parts": [
        {"kind": "thinking", "bytes": 5, "seal": "SECRET1", "id": "rs_1"},
        {"kind": "text", "bytes": 8, "id": "msg_1", "phase": "commentary"},
        {"kind": "call", "id": "fc_1"},
    ]});
    let native = hear_all(&compatible(Api::OpenaiResponses), &responses_stream()).ending.unwrap().native;
    assert_eq!(json!(native), stored);
    assert_eq!(native, serde_json::from_value(stored).unwrap());
}

#[test]
fn thinking_that_was_altered_is_left_out() {
    let model = compatible(Api::Anthropic);
    let mut heard = hear_all(&model, &messages_stream());
    heard.thinking.push('!');
    let sent = body(&model, &request(vec![user("Go."), heard.message()]));
    assert!(!sent["messages"].to_string().contains("thinking"));
}

#[test]
fn a_budget_waits_for_a_run_of_calls_that_began_with_thinking() {
    let model = offline("anthropic/claude-haiku-4-5", "anthropic.thinking_budget = 2000");
    assert_eq!(follow_up(&model, &messages_stream(), &model)["thinking"]["budget_tokens"], 2000);
    assert_eq!(follow_up(&compatible(Api::Anthropic), &messages_stream(), &model)["thinking"], Value::Null);
}

#[test]
fn reasoning_items_go_back_in_their_final_form_with_the_phase() {
    let model = offline("openai/gpt", "");
    let expected = json!([
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Go."}]},
        {"type": "reasoning", "id": "rs_1", "encrypted_content": "SECRET1",
         "summary": [{"type": "summary_text", "text": "Hmé."}]},
        {"type": "message", "role": "assistant", "id": "msg_1", "status": "completed", "phase": "commentary",
         "content": [{"type": "output_text", "text": "Looking.", "annotations": []}]},
        {"type": "function_call", "id": "fc_1", "call_id": "SECRET2", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "SECRET2", "output": "ok"},
    ]);
    assert_eq!(follow_up(&model, &responses_stream(), &model)["input"], expected);
}

#[test]
fn chat_reasoning_goes_back_in_the_field_that_it_came_in() {
    let model = compatible(Api::OpenaiChat);
    for (field, other) in [("reasoning", "reasoning_content"), ("reasoning_content", "reasoning")] {
        let sent = follow_up(&model, &chat_stream(&[json!({field: "Hm."})], &[]), &model);
        assert_eq!((&sent["messages"][2][field], &sent["messages"][2][other]), (&json!("Hm."), &Value::Null));
    }
    let to_deepseek = follow_up(&model, &chat_stream(&[json!({"reasoning": "Hm."})], &[]), &offline("deepseek/m", ""));
    assert_eq!(to_deepseek["messages"][2]["reasoning_content"], "");
}

#[test]
fn openrouter_gets_its_details_back_joined() {
    let model = offline("openrouter/anthropic/claude", "");
    let expected = json!([
        {"type": "reasoning.text", "index": 0, "text": "Hmé.", "signature": "SECRET1"},
        {"type": "reasoning.encrypted", "index": 0, "data": "SECRET2"},
    ]);
    assert_eq!(follow_up(&model, &openrouter_stream(), &model)["messages"][2]["reasoning_details"], expected);
}

#[test]
fn gemini_gets_its_signature_or_the_waiver() {
    let gemini = offline("gemini/m", "");
    let signature = |first: &Model| {
        let sent = follow_up(first, &gemini_stream(), &gemini);
        sent["messages"][2]["tool_calls"][0]["extra_content"]["google"]["thought_signature"].clone()
    };
    assert_eq!(signature(&gemini), "SECRET1");
    assert_eq!(signature(&compatible(Api::OpenaiChat)), "skip_thought_signature_validator");
}

#[test]
fn no_other_model_sees_reasoning_or_ids() {
    for (api, stream) in reasoned_streams() {
        for other in ["anthropic/m", "openai/m", "openrouter/m", "deepseek/m", "gemini/m"] {
            let sent = follow_up(&compatible(api), &stream, &offline(other, "")).to_string();
            assert!(!sent.contains("SECRET") && !sent.contains("Hmé") && sent.contains("c00000001"), "{sent}");
        }
    }
}

#[test]
fn a_tool_with_an_illegal_name_is_called_by_its_own() {
    let (model, tools) = (compatible(Api::OpenaiChat), [tool("github.search"), tool("github/search")]);
    let sent = body(&model, &Request { tools: &tools, ..request(vec![]) });
    let call = delta(json!({"tool_calls": [{"function": {"name": sent["tools"][1]["function"]["name"]}}]}));
    assert_eq!(hear(&model, &tools, [sse(&[call, finish("stop")]).as_bytes()]).calls(), ["github/search {}"]);
}
