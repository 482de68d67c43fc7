//! What a reply comes to on each API: its reason for stopping, its thinking in tags, and its calls' arguments.

use super::*;

/// A reply of some pieces of text, then a call to `f` if it has any fragments of arguments.
#[track_caller]
fn reply(api: Api, texts: &[&str], arguments: &[&str], reason: &str) -> Heard {
    let text = |text: &&str| match api {
        Api::OpenaiChat => delta(json!({"content": text})),
        Api::OpenaiResponses => json!({"type": "response.output_text.delta", "delta": text}),
        Api::Anthropic => json!({"type": "content_block_delta", "delta": {"text": text}}),
    };
    let fragment = |text: &&str| match api {
        Api::OpenaiChat => delta(json!({"tool_calls": [{"function": {"arguments": text}}]})),
        Api::OpenaiResponses => json!({"type": "response.function_call_arguments.delta", "delta": text}),
        Api::Anthropic => json!({"type": "content_block_delta", "delta": {"partial_json": text}}),
    };
    let (call, end) = match api {
        Api::OpenaiChat => (delta(json!({"tool_calls": [{"function": {"name": "f"}}]})), finish(reason)),
        Api::OpenaiResponses => (
            json!({"type": "response.output_item.added", "item": {"type": "function_call", "name": "f"}}),
            json!({"type": "response.completed", "response": {"incomplete_details": {"reason": reason}}}),
        ),
        Api::Anthropic => (
            json!({"type": "content_block_start", "content_block": {"type": "tool_use", "name": "f", "input": {}}}),
            json!({"type": "message_delta", "delta": {"stop_reason": reason}}),
        ),
    };
    let call = arguments.first().map(|_| call).into_iter().chain(arguments.iter().map(fragment));
    hear_events(api, &texts.iter().map(text).chain(call).chain([end]).collect::<Vec<_>>())
}

#[track_caller]
fn hear_events(api: Api, events: &[Value]) -> Heard {
    hear_all(&compatible(api), &sse(events))
}

fn stop(heard: Heard) -> Result<Stop, FaultKind> {
    heard.ending.map(|reply| reply.stop)
}

fn fault(cause: Transient) -> Result<Stop, FaultKind> {
    Err(FaultKind::Transient(cause))
}

#[test]
fn only_a_known_reason_finishes_a_reply() {
    let cases = [
        (&["stop", "STOP", "end_turn", "stop_sequence", "eos"][..], Ok(Stop::Done)),
        (&["length", "MAX_TOKENS"], Ok(Stop::MaxOutput)),
        (&["content_filter: RECITATION", "content_filter: OTHER", "SAFETY", "sensitive"], Ok(Stop::Refusal)),
        (&["function_call_filter: MALFORMED_FUNCTION_CALL", "tool_calls", "tool_use"], fault(Transient::LostCall)),
        (&["from_the_future", "OTHER", "stop: early"], fault(Transient::UnknownStop)),
        (&["error", "network_error", "aborted", "schema_enforcement_failed"], fault(Transient::Server)),
        (&["insufficient_system_resource"], fault(Transient::Overloaded)),
        (&["model_context_window_exceeded"], Err(FaultKind::ContextOverflow { window: None })),
    ];
    for api in APIS {
        for (reasons, expected) in cases {
            for reason in reasons {
                assert_eq!(stop(reply(api, &["Half of a"], &[], reason)), expected, "{api:?} {reason}");
            }
        }
        assert_eq!(reply(api, &[], &[r#"{"x":1}"#], "from_the_future").calls(), [r#"f {"x":1}"#]);
        assert_eq!(stop(reply(api, &[], &["{"], "from_the_future")), fault(Transient::UnknownStop));
    }
}

#[test]
fn the_gravest_of_several_reasons_holds() {
    let hi = || delta(json!({"content": "hi"}));
    let chat = |events: &[Value]| stop(hear_events(Api::OpenaiChat, events));
    let native = |word| json!({"choices": [{"finish_reason": "stop", "native_finish_reason": word}]});
    assert_eq!(chat(&[hi(), native("RECITATION")]), Ok(Stop::Refusal));
    assert_eq!(chat(&[hi(), native("MALFORMED_FUNCTION_CALL")]), fault(Transient::LostCall));
    assert_eq!(chat(&[hi(), native("its own word")]), Ok(Stop::Done));
    assert_eq!(chat(&[hi(), finish("tool_calls"), finish("stop")]), fault(Transient::LostCall));
    assert_eq!(chat(&[delta(json!({"refusal": "No."})), json!("[DONE]")]), Ok(Stop::Refusal));
    let again = json!({"error": {"code": 400, "message": "Token limit reached"}});
    assert_eq!(chat(&[hi(), finish("length"), again]), Ok(Stop::MaxOutput));
}

#[test]
fn a_response_that_is_not_complete() {
    let ending = |events: &[Value], response: Value| {
        let hi = json!({"type": "response.output_text.delta", "delta": "hi"});
        let end = json!({"type": "response.completed", "response": response});
        stop(hear_events(Api::OpenaiResponses, &[&[hi], events, &[end]].concat()))
    };
    assert_eq!(ending(&[], json!({"status": "cancelled"})), fault(Transient::UnknownStop));
    let stray = json!({"type": "response.function_call_arguments.delta", "delta": "{}"});
    assert_eq!(ending(&[stray], json!({"status": "completed"})), fault(Transient::LostCall));
}

#[test]
fn only_the_first_choice_is_read() {
    let choice = |index: u8, text, reason| json!({"index": index, "delta": {"content": text}, "finish_reason": reason});
    let events = [
        json!({"choices": [choice(1, "B", "length")]}),
        json!({"choices": [choice(1, "b", ""), choice(0, "a", "stop")]}),
    ];
    let heard = hear_events(Api::OpenaiChat, &events);
    assert_eq!((heard.text.as_str(), heard.reply().stop), ("a", Stop::Done));
}

#[test]
fn a_reply_that_comes_whole_in_its_first_or_last_event() {
    let content = json!([{"type": "text", "text": "hi"}, {"type": "tool_use", "name": "f", "input": {"x": 1}}]);
    let start = json!({"type": "message_start", "message": {"content": content, "stop_reason": "tool_use"}});
    let output = json!([
        {"type": "message", "content": [{"text": "hi"}]}, {"type": "function_call", "name": "f", "arguments": {"x": 1}}
    ]);
    let end = json!({"type": "response.completed", "response": {"output": output}});
    for heard in [hear_events(Api::Anthropic, &[start]), hear_events(Api::OpenaiResponses, &[end])] {
        assert_eq!((heard.text.as_str(), heard.calls()), ("hi", vec![r#"f {"x":1}"#.to_owned()]));
    }
}

#[test]
fn thinking_in_tags_however_it_is_split() {
    let cases = [
        ("\n<think>a < b</think>\n\nFour.", "a < b", "Four."),
        ("<think></think><thinking>é</think></thinking>Four <think>.", "é</think>", "Four <think>."),
        ("◁think▷hm◁/think▷Four.", "hm", "Four."),
        ("</think>\nFour.", "", "Four."),
        ("Use <think>hm</think> tags.", "", "Use <think>hm</think> tags."),
        ("`</think>` ends it, and so does </think>.", "", "`</think>` ends it, and so does </think>."),
        (" <thin", "", " <thin"),
    ];
    for api in APIS {
        for (text, thinking, answer) in cases {
            let letters: Vec<_> = text.split_inclusive(|_| true).collect();
            for pieces in [&[text][..], &letters] {
                let heard = reply(api, pieces, &[], "stop");
                assert_eq!((heard.thinking.as_str(), heard.text.as_str()), (thinking, answer), "{pieces:?}");
                body(&compatible(api), &request(vec![user("Go."), heard.message()]));
            }
        }
        let unopened = reply(api, &["Two and two.\n</think>\n", "Four."], &[], "stop");
        assert_eq!((unopened.thinking.as_str(), unopened.text.as_str()), ("Two and two.\n", "Four."));
        assert_eq!(stop(reply(api, &["<think>and never an answer"], &[], "stop")), fault(Transient::Empty));
    }
}

#[test]
fn text_is_held_back_only_while_it_may_be_a_tag() {
    let first = |text: &str| {
        let mut reader = Reader::new(&compatible(Api::OpenaiChat), &[]);
        reader.feed(sse(&[delta(json!({"content": text}))]).as_bytes());
        reader.next().map(Result::unwrap)
    };
    assert_eq!(first("<th"), None);
    assert_eq!(first("<ta"), Some(Piece::Text("<ta".into())));
    assert_eq!(first("a <th"), Some(Piece::Text("a <th".into())));
    assert_eq!(first("<think>a</th"), Some(Piece::Thinking("a".into())));
}

#[test]
fn arguments_among_placeholders() {
    let real = r#"{"x":{}}"#;
    let cases = [
        (&["{}", "", r#"{"x":"#, "{}", "}"][..], real),
        (&[r#"{ } {"x":{}}"#], real),
        (&["null", real, "{}"], real),
        (&[real, real], real),
        (&[r#""{\"x\":{}}""#], real),
        (&["{}", "{}"], "{}"),
        (&[real, r#"{"y":1}"#], r#"{"x":{}}{"y":1}"#),
    ];
    for api in APIS {
        for (fragments, expected) in cases {
            assert_eq!(reply(api, &[], fragments, "tool_calls").calls(), [format!("f {expected}")], "{fragments:?}");
        }
        assert_eq!(reply(api, &[], &["{}", r#"{"x":"#], "length").calls(), [r#"f {"x": cut"#]);
    }
}
