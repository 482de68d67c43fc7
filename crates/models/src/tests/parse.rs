//! Streams as real servers send them, and as no server should.

use candor_protocol::Usage;
use proptest::{prelude::*, sample::Index};

use super::*;
use crate::{draft, sse::MAX_EVENT_BYTES};

macro_rules! captures {
    ($($api:ident $name:literal),*) => {
        [$((Api::$api, include_str!(concat!("../../fixtures/", $name, ".sse")))),*]
    };
}

const TEXTS: [(Api, &str); 3] =
    captures!(OpenaiChat "chat-text", OpenaiResponses "responses-text", Anthropic "messages-text");
const PARALLEL: [(Api, &str); 3] = captures!(
    OpenaiChat "chat-parallel-calls", OpenaiResponses "responses-parallel-calls", Anthropic "messages-parallel-calls"
);
const CUT: [(Api, &str); 3] = captures!(
    OpenaiChat "chat-tool-call-cut", OpenaiResponses "responses-tool-call-cut", Anthropic "messages-tool-call-cut"
);

#[track_caller]
fn chat(events: &[Value]) -> Heard {
    hear_all(&compatible(Api::OpenaiChat), &sse(events))
}

fn transient(cause: Transient) -> Result<Reply, FaultKind> {
    Err(FaultKind::Transient(cause))
}

#[test]
fn captured_text() {
    for (api, stream) in TEXTS {
        let heard = hear_all(&compatible(api), stream);
        assert_eq!(heard.text, "The capital of France is Paris.");
        let Reply { stop, native, usage, .. } = heard.reply();
        assert_eq!((*stop, native, usage.input_tokens, usage.output_tokens), (Stop::Done, &None, 39, 8));
    }
}

#[test]
fn a_chunk_that_resembles_the_last_is_still_read_whole() {
    let text = |content: Value| json!({"choices": [{"delta": {"content": content}}]});
    let with_thought = |content| json!({"choices": [{"delta": {"content": content, "reasoning": "hm "}}]});
    // It begins and ends as the plain chunks do.
    let with_refusal = json!({"choices": [{"delta": {"content": "c", "refusal": "d"}}]});
    let heard = chat(&[
        with_thought(""),
        with_thought(""),
        text(json!("a")),
        text(json!("\"b\"\n")),
        text(json!(null)),
        text(json!([{"text": "é"}])),
        with_refusal,
        text(json!("e")),
        json!({"choices": [{"delta": {"content": "f"}, "finish_reason": "stop"}]}),
    ]);
    assert_eq!((&*heard.thinking, &*heard.text), ("hm hm ", "a\"b\"\nécdef"));
    assert_eq!(heard.reply().stop, Stop::Refusal);
}

#[test]
fn captured_parallel_calls() {
    for (api, stream) in PARALLEL {
        let heard = hear_all(&compatible(api), stream);
        assert_eq!(heard.calls(), [r#"read_file {"path": "a.txt"}"#, r#"read_file {"path": "b.txt"}"#]);
        assert_eq!((heard.reply().usage.input_tokens, heard.reply().usage.output_tokens), (712, 42));
        assert_eq!(json!(heard.reply().native), json!({"model": "local/m"}));
    }
}

#[test]
fn captured_calls_cut_by_the_output_limit() {
    for (api, stream) in CUT {
        let heard = hear_all(&compatible(api), stream);
        assert_eq!(heard.calls(), [r#"read_file {"path": cut"#]);
        assert_eq!(heard.reply().stop, Stop::MaxOutput);
    }
}

#[test]
fn a_stream_cut_anywhere_is_a_fault_or_has_every_call_whole() {
    for (api, stream) in PARALLEL {
        let model = compatible(api);
        let whole = hear_all(&model, stream).calls();
        for end in (0..stream.len()).step_by(7) {
            let heard = hear(&model, &[], [&stream.as_bytes()[..end]]);
            match heard.ending {
                Ok(_) => assert_eq!(heard.calls(), whole),
                Err(fault) => assert!(matches!(fault, FaultKind::Transient(_))),
            }
        }
    }
}

#[test]
fn framing_varies() {
    let plain = sse(&[delta(json!({"content": "é🦀"})), finish("stop")]);
    let variants = [
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace("data: ", "data:"),
        plain.replace(":[", ":\ndata: ["),
        plain.trim_end().to_owned(),
        format!("\u{feff}{plain}"),
        format!(": wait\n\nevent: ping\ndata: pong\n\nid: 1\ndata:\n\n{plain}data: {{\"usa"),
    ];
    for stream in variants {
        let heard = hear_all(&compatible(Api::OpenaiChat), &stream);
        assert_eq!((heard.text.as_str(), heard.reply().stop), ("é🦀", Stop::Done), "{stream}");
    }
}

#[test]
fn text_that_arrives_together_is_one_piece() {
    let mut reader = Reader::new(&compatible(Api::OpenaiChat), &[]);
    reader.feed(sse(&[delta(json!({"content": "a"})), delta(json!({"content": "b"}))]).as_bytes());
    assert_eq!((reader.next(), reader.next()), (Some(Ok(Piece::Text("ab".into()))), None));
}

#[test]
fn chat_calls_as_other_servers_send_them() {
    fn call(index: Value, id: Value, name: Value, arguments: Value) -> Value {
        json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}})
    }
    let cases = [
        ("all at index 0", json!([[0, "a", "f", "{}"], [0, "b", "g", "{}"]]), vec!["f {}", "g {}"]),
        ("no index or id", json!([[null, "", "f", "{}"], [null, "", "f", "{}"]]), vec!["f {}", "f {}"]),
        ("one id for all", json!([[0, "a", "f", "{}"], [1, "a", "g", ""]]), vec!["f {}", "g {}"]),
        ("an object", json!([[0, "a", "f", {"x": 1}]]), vec![r#"f {"x":1}"#]),
        ("a repeated name", json!([[0, "a", "f", "{\"x\":"], [0, "a", "f", "{}}"]]), vec![r#"f {"x":{}}"#]),
        ("a changing id", json!([[0, "a", "f", "{"], [0, "b", null, "}"]]), vec!["f {}"]),
        ("a placeholder first", json!([[0, "a", "f", "{}"], [0, null, null, "{\"x\":1}"]]), vec![r#"f {"x":1}"#]),
        ("the same, named twice", json!([[0, "a", "f", "{}"], [0, "a", "f", "{\"x\":1}"]]), vec![r#"f {"x":1}"#]),
        ("a placeholder last", json!([[0, "a", "f", {"x": 1}], [0, "a", "f", "{}"]]), vec![r#"f {"x":1}"#]),
        ("sent twice", json!([[0, "a", "f", {"x": 1}], [0, "a", "f", {"x": 1}]]), vec![r#"f {"x":1}"#]),
        ("an empty filler", json!([[0, "a", "f", "{}"], [1, "", "", ""]]), vec!["f {}"]),
        ("no name", json!([[0, "a", null, "{}"]]), vec![" {}"]),
        (
            "interleaved, with a late name",
            json!([[0, "a", null, "{"], [1, "b", "g", "{"], [0, null, "f", "}"], [1, null, null, " }"]]),
            vec!["f {}", "g { }"],
        ),
    ];
    for (case, deltas, expected) in cases {
        let deltas: Vec<(Value, Value, Value, Value)> = serde_json::from_value(deltas).unwrap();
        let events =
            deltas.into_iter().map(|(i, id, name, args)| delta(json!({"tool_calls": [call(i, id, name, args)]})));
        assert_eq!(chat(&events.chain([finish("stop")]).collect::<Vec<_>>()).calls(), expected, "{case}");
    }
}

#[test]
fn the_output_limit_cuts_only_unfinished_calls() {
    let call = |index: u8, arguments| json!({"index": index, "function": {"name": "f", "arguments": arguments}});
    let calls = delta(json!({"tool_calls": [call(0, ""), call(1, "{}"), call(2, "")]}));
    assert_eq!(chat(&[calls, finish("length"), finish("stop")]).calls(), ["f {}", "f {}", "f  cut"]);
}

#[test]
fn a_character_split_between_deltas_is_joined() {
    let chat = |field: &str, text: &str| delta(json!({field: text}));
    let chat_call = |text| delta(json!({"tool_calls": [{"index": 0, "function": {"name": "t", "arguments": text}}]}));
    let responses = |kind: &str, text: &str| json!({"type": format!("response.{kind}.delta"), "delta": text});
    let messages = |field: &str, text: &str| json!({"type": "content_block_delta", "delta": {field: text}});
    // `<` and `>` stand for the halves, which no Rust string can hold.
    let (words, arguments) = (["a<", "><", r"> \ud83d <> > <!"], [r#"{"a":"<"#, r#">"}"#]);
    let streams = [
        [
            &words.map(|text| chat("reasoning", text))[..],
            &words.map(|text| chat("content", text)),
            &arguments.map(chat_call),
            &[finish("stop")],
        ]
        .concat(),
        [
            &words.map(|text| responses("reasoning_text", text))[..],
            &words.map(|text| responses("output_text", text)),
            &[json!({"type": "response.output_item.added", "item": {"type": "function_call", "name": "t"}})],
            &arguments.map(|text| responses("function_call_arguments", text)),
            &[json!({"type": "response.completed", "response": {}})],
        ]
        .concat(),
        [
            &words.map(|text| messages("thinking", text))[..],
            &words.map(|text| messages("text", text)),
            &[json!({"type": "content_block_start", "content_block": {"type": "tool_use", "name": "t"}})],
            &arguments.map(|text| messages("partial_json", text)),
            &[json!({"type": "message_stop"})],
        ]
        .concat(),
    ];
    for (api, events) in APIS.into_iter().zip(streams) {
        let heard = hear_all(&compatible(api), &sse(&events).replace('<', r"\ud83d").replace('>', r"\uDE00"));
        let expected = "a😀😀 \\ud83d 😀 \u{FFFD} \u{FFFD}!";
        assert_eq!((heard.text.as_str(), heard.thinking.as_str()), (expected, expected));
        assert_eq!(heard.calls(), [r#"t {"a":"😀"}"#]);
    }
}

#[test]
fn chat_endings() {
    let hi = || delta(json!({"content": "hi"}));
    let stop = |events: &[Value]| chat(events).ending.map(|reply| reply.stop);
    assert_eq!(stop(&[hi(), json!("[DONE]")]), Ok(Stop::Done));
    assert_eq!(stop(&[finish("content_filter")]), Ok(Stop::Refusal));
    assert_eq!(stop(&[delta(json!({"refusal": "No."})), finish("stop")]), Ok(Stop::Refusal));
    assert_eq!(stop(&[delta(json!({"reasoning": "hm"})), finish("length")]), Ok(Stop::MaxOutput));
    let overflow = Err(FaultKind::ContextOverflow { window: None });
    assert_eq!(stop(&[hi(), finish("model_context_window_exceeded")]), overflow);

    assert_eq!(chat(&[hi(), finish("")]).ending, transient(Transient::Cut));
    assert_eq!(chat(&[hi(), finish("error")]).ending, transient(Transient::Server));
    assert_eq!(chat(&[hi(), json!("{broken"), finish("stop")]).ending, transient(Transient::Unreadable));
    let blank = delta(json!({"content": " \n", "reasoning": "hm"}));
    assert_eq!(chat(&[blank, finish("stop")]).ending, transient(Transient::Empty));
    let failed = chat(&[hi(), json!({"error": {"message": "overloaded"}})]);
    assert_eq!((failed.text.as_str(), failed.ending), ("hi", transient(Transient::Overloaded)));
}

#[test]
fn chat_content_in_parts_and_usage_in_every_dialect() {
    let parts = json!([{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "hi"}]);
    let usage =
        json!({"prompt_tokens": 90, "completion_tokens": 2, "total_tokens": 100, "prompt_cache_hit_tokens": 64});
    let heard = chat(&[delta(json!({"content": parts})), finish("stop"), json!({"usage": usage})]);
    assert_eq!((heard.thinking.as_str(), heard.text.as_str()), ("hm", "hi"));
    let expected = Usage { input_tokens: 90, output_tokens: 10, cache_read_tokens: 64, cache_write_tokens: 0 };
    assert_eq!(heard.reply().usage, expected);
}

#[test]
fn messages_endings_and_usage() {
    let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300});
    let ending = |reason| {
        let events = [
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "from_the_future", "delta": 1, "message": "x"}),
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "hi"}}),
            json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 4}}),
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}),
            json!({"type": "message_stop"}),
        ];
        hear_all(&compatible(Api::Anthropic), &sse(&events)).ending.map(|reply| (reply.stop, reply.usage))
    };
    let usage = Usage { input_tokens: 321, output_tokens: 5, cache_read_tokens: 20, cache_write_tokens: 300 };
    assert_eq!(ending("pause_turn"), Ok((Stop::Paused, usage)));
    assert_eq!(ending("refusal"), Ok((Stop::Refusal, usage)));
    assert_eq!(ending("schema_enforcement_failed"), Err(FaultKind::Transient(Transient::Server)));
}

#[test]
fn responses_endings() {
    let ending = |last: Value| {
        let item = json!({"type": "message", "content": [{"type": "output_text", "text": "hi"}]});
        let events = [json!({"type": "response.output_item.done", "item": item}), last];
        let heard = hear_all(&compatible(Api::OpenaiResponses), &sse(&events));
        assert_eq!(heard.text, "hi");
        heard.ending.map(|reply| reply.stop)
    };
    let incomplete = |why| json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": why}}});
    assert_eq!(ending(incomplete("max_output_tokens")), Ok(Stop::MaxOutput));
    assert_eq!(ending(incomplete("content_filter")), Ok(Stop::Refusal));
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}});
    assert_eq!(ending(failed), Err(FaultKind::ContextOverflow { window: None }));
    assert_eq!(ending(json!({"type": "error", "code": "insufficient_quota"})), Err(FaultKind::Quota));
    assert_eq!(ending(json!("[DONE]")), Err(FaultKind::Transient(Transient::Cut)));
}

#[test]
fn a_success_that_is_no_stream() {
    for model in APIS.map(compatible) {
        let ending = |body| hear_all(&model, body).ending;
        assert_eq!(ending(""), transient(Transient::Empty));
        assert_eq!(ending("<html>\n\ngateway</html>"), transient(Transient::Unreadable));
        assert_eq!(ending(r#"{"choices": []}"#), transient(Transient::Unreadable));
        assert_eq!(ending("{\n\"error\": {\"code\": 402}\n}"), Err(FaultKind::Quota));
        assert_eq!(ending("event: error\ndata: Overloaded\n\n"), transient(Transient::Overloaded));
    }
}

#[test]
fn events_replies_and_calls_are_bounded() {
    let ending = |chunk: &str, times| {
        hear(&compatible(Api::OpenaiChat), &[], std::iter::repeat_n(chunk.as_bytes(), times)).ending
    };
    let mebibyte = "x".repeat(1 << 20);
    assert_eq!(ending(&mebibyte, (MAX_EVENT_BYTES >> 20) + 1), transient(Transient::Oversized));
    let text = sse(&[delta(json!({"content": mebibyte}))]);
    assert_eq!(ending(&text, (draft::MAX_REPLY_BYTES >> 20) + 1), transient(Transient::Oversized));
    let call = sse(&[delta(json!({"tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}))]);
    assert_eq!(ending(&call, draft::MAX_CALLS), transient(Transient::Cut));
    assert_eq!(ending(&call, draft::MAX_CALLS + 1), transient(Transient::Oversized));
}

/// Every stream that these tests know, for the fuzzer to spoil.
fn corpus() -> Vec<(Api, String)> {
    let captured = [TEXTS, PARALLEL, CUT].concat().into_iter().map(|(api, stream)| (api, stream.to_owned()));
    captured.chain(replay::reasoned_streams()).collect()
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_spoilt_stream_reads_the_same_however_it_is_split_and_can_be_sent_back(
        (api, stream) in prop::sample::select(corpus()),
        moves in prop::collection::vec(any::<(Index, Index, bool)>(), 0..6),
        flips in prop::collection::vec(any::<(Index, u8)>(), 0..2),
        size in 1..200_usize,
    ) {
        let mut events: Vec<_> = stream.split_inclusive("\n\n").collect();
        for (from, to, is_copy) in moves {
            let (from, to) = (from.index(events.len()), to.index(events.len()));
            if is_copy { events.insert(to, events[from]) } else { events.swap(from, to) }
        }
        let mut bytes = events.concat().into_bytes();
        for (at, byte) in flips {
            *at.get_mut(&mut bytes) = byte;
        }

        let model = compatible(api);
        let heard = hear(&model, &[], [bytes.as_slice()]);
        prop_assert_eq!(&heard, &hear(&model, &[], bytes.chunks(size)));
        if heard.ending.is_ok() {
            body(&model, &request(vec![user("Go."), heard.message()]));
        }
    }
}
