//! Any history makes a valid request.

use proptest::{collection::vec, option, prelude::*, sample::select};

use super::*;

#[derive(Debug, Clone)]
enum Entry {
    User(String, usize),
    /// Text, thinking and calls, under the record of some other reply, which seldom fits them.
    Reply(String, String, Vec<Called>, Option<usize>),
    /// One of the replies with reasoning, just as it was heard.
    Heard(usize),
}

#[derive(Debug, Clone)]
struct Called {
    id: u64,
    native_id: Option<String>,
    name: String,
    arguments: String,
    result: String,
    is_error: bool,
    images: usize,
}

fn one_of(odd: &[&str]) -> impl Strategy<Value = String> + use<> {
    prop_oneof![4 => select(odd.iter().map(|&text| text.to_owned()).collect::<Vec<_>>()), 1 => any::<String>()]
}

fn text() -> impl Strategy<Value = String> {
    one_of(&["", " \n\t", "\0", "a\0b", "\u{1c}\u{a0}", "Looking.", "Hmé.", "\"\\"])
}

fn called() -> impl Strategy<Value = Called> {
    let (long, deep) = ("x".repeat(200), format!("{}1{}", "{\"a\":".repeat(126), "}".repeat(126)));
    let native_id = option::of(one_of(&["", "same", "c00000001", "functions.f:0", &long[..50], &long]));
    let name = one_of(&["", "file_read", "a.b c", &long]);
    let arguments =
        one_of(&["", " {\"a\": 1} ", "{\"a\":", "[]", "null", "{}{}", r#"{"a":"\ud800"}"#, r#"{"a":1e999}"#, &deep]);
    (select(vec![0, 1, 2, u64::MAX]), native_id, name, arguments, text(), any::<bool>(), 0..3_usize).prop_map(
        |(id, native_id, name, arguments, result, is_error, images)| Called {
            id,
            native_id,
            name,
            arguments,
            result,
            is_error,
            images,
        },
    )
}

fn entry() -> impl Strategy<Value = Entry> {
    prop_oneof![
        2 => (text(), 0..3_usize).prop_map(|(text, images)| Entry::User(text, images)),
        3 => (text(), text(), vec(called(), 0..3), option::of(0..4_usize))
            .prop_map(|(text, thinking, calls, native)| Entry::Reply(text, thinking, calls, native)),
        1 => (0..4_usize).prop_map(Entry::Heard),
    ]
}

fn images(count: usize) -> Vec<Image> {
    vec![Image { media_type: "image/png".into(), base64: "UElYRUxT".into() }; count]
}

impl Called {
    fn exchange(&self) -> Exchange<'_> {
        Exchange {
            id: CallId(self.id),
            native_id: self.native_id.as_deref(),
            name: &self.name,
            arguments: &self.arguments,
            result: self.result.as_str().into(),
            rendered: None,
            is_error: self.is_error,
            images: images(self.images),
        }
    }
}

impl Entry {
    fn message<'a>(&'a self, heard: &'a [Heard]) -> Message<'a> {
        match self {
            Self::User(text, count) => Message::User { text: text.into(), images: images(*count) },
            Self::Reply(text, thinking, calls, native) => {
                let native = native.and_then(|which| heard[which].reply().native.as_ref());
                Message::Assistant { text, thinking, calls: calls.iter().map(Called::exchange).collect(), native }
            }
            Self::Heard(which) => heard[*which].message(),
        }
    }

    fn images(&self) -> usize {
        match self {
            Self::User(_, count) => *count,
            Self::Reply(_, _, calls, _) => calls.iter().map(|call| call.images).sum(),
            Self::Heard(_) => 0,
        }
    }
}

/// Every dialect under the name that made the replies, as after a change of settings, and one under another name.
fn dialects() -> Vec<Model> {
    let presets =
        ["anthropic', thinking_budget = 4096, reasoning_effort = 'low", "openai", "deepseek", "gemini", "mistral"];
    let renamed = presets.map(|preset| offline("local/m", &format!("local = {{ preset = '{preset}' }}")));
    APIS.map(compatible).into_iter().chain(renamed).chain([offline("anthropic/m", "")]).collect()
}

/// The conversation, without the cache marks that move from request to request.
fn turns(body: &Value) -> Vec<String> {
    let turns = body.get("messages").unwrap_or(&body["input"]).as_array().unwrap().iter();
    turns.map(|turn| turn.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "")).collect()
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn any_history_is_valid_loses_no_image_and_keeps_its_prefix(
        system in text(),
        entries in vec(entry(), 0..7),
        strict_roles in any::<bool>(),
        cap in option::of(0..5000_u64),
    ) {
        let heard = replay::reasoned_streams().map(|(api, stream)| hear(&compatible(api), &[], [stream.as_bytes()]));
        let tools = [tool("file_read"), tool("a.b"), tool("a b"), tool(&"x".repeat(200))];
        let messages = entries.iter().map(|entry| entry.message(&heard)).collect();
        let request = Request { system: &system, messages, tools: &tools, cache_key: "", max_output_tokens: cap };
        let mut longer = request.clone();
        longer.messages.extend([heard[0].message(), user("More.")]);

        for model in dialects() {
            let model = model.mended(Mends { strict_roles, ..Mends::default() });
            let sent = body(&model, &request);
            let images = sent.to_string().matches("UElYRUxT").count();
            prop_assert_eq!(images, entries.iter().map(Entry::images).sum::<usize>());
            prop_assert!(turns(&body(&model, &longer)).starts_with(&turns(&sent)));
        }
    }
}

/// Checks the top-level fields in `expected`, where null means that the field is absent.
#[track_caller]
pub(super) fn check_options(name: &str, tables: &str, expected: Value) {
    let tools = [tool("f")];
    let sent =
        body(&offline(name, tables), &Request { tools: &tools, max_output_tokens: Some(900), ..request(vec![]) });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&sent[field], value, "{name}: {field}");
    }
}

#[test]
fn each_vendor_gets_its_own_options_and_no_others() {
    let plain = json!({"model": "a/b", "max_tokens": 900, "prompt_cache_key": null, "thinking": null, "top_k": 5});
    check_options("ollama/a/b", "ollama.extra_body.top_k = 5", plain);
    check_options("ollama/m", "ollama.max_output_tokens = 100", json!({"max_tokens": 100}));
    let chat = json!({"max_completion_tokens": 900, "max_tokens": null, "prompt_cache_key": "session"});
    check_options("openai/m", "openai.api = 'OpenAI-Chat'", chat);
    let responses =
        json!({"store": false, "max_output_tokens": 900, "reasoning": {"effort": "high", "summary": "auto"}});
    check_options("openai/m", "openai = { thinking = true, reasoning_effort = 'High' }", responses);
    let routed =
        json!({"reasoning": {"effort": "low"}, "reasoning_effort": null, "cache_control": {"type": "ephemeral"}});
    check_options("openrouter/anthropic/m", "openrouter.reasoning_effort = 'low'", routed);
    check_options("deepseek/m", "deepseek.thinking = false", json!({"thinking": {"type": "disabled"}}));
    check_options("glm/m", "", json!({"tool_stream": true, "thinking": {"type": "enabled", "clear_thinking": false}}));
    let older = json!({"thinking": null, "output_config": {"effort": "max"}});
    check_options("anthropic/claude-opus-4-5", "anthropic.reasoning_effort = 'max'", older);
}

#[test]
fn cache_marks_end_the_system_prompt_and_the_last_two_user_turns() {
    let said = || Message::Assistant { text: "Yes.", thinking: "", calls: vec![], native: None };
    let sent = body(&compatible(Api::Anthropic), &request(vec![user("1"), said(), user("2"), said(), user("3")]));
    let is_marked = |blocks: &Value| blocks[0]["cache_control"] == json!({"type": "ephemeral"});
    let marks: Vec<_> = sent["messages"].as_array().unwrap().iter().map(|turn| is_marked(&turn["content"])).collect();
    assert_eq!((is_marked(&sent["system"]), marks), (true, vec![false, false, true, false, true]));
}

#[test]
fn the_checker_finds_what_it_is_for() {
    let cases = [
        (Api::OpenaiChat, "/messages/1/content", json!(" "), "blank text"),
        (Api::OpenaiChat, "/messages/2/tool_calls", json!([]), "a missing or empty list"),
        (
            Api::OpenaiChat,
            "/messages/2/tool_calls/0/function/arguments",
            json!("{"),
            "arguments that are not an object",
        ),
        (Api::OpenaiChat, "/messages/3/role", json!("user"), "a call without its result"),
        (Api::OpenaiResponses, "/input/2/name", json!("a.b"), "an illegal tool name"),
        (Api::OpenaiResponses, "/input/3/call_id", json!("other"), "a result that answers no call"),
        (Api::Anthropic, "/messages/1/content/0", json!({"type": "thinking"}), "thinking with no signature"),
        (Api::Anthropic, "/messages/1/content/1/id", json!("a:b"), "an illegal call id"),
        (Api::Anthropic, "/messages/2/content/0", json!({"type": "text", "text": "x"}), "a call without its result"),
    ];
    let (api, stream) = &replay::reasoned_streams()[0];
    let mut heard = hear_all(&compatible(*api), stream);
    heard.thinking.clear();
    for (api, pointer, value, why) in cases {
        let mut sent = body(&compatible(api), &request(vec![user("Go."), heard.message()]));
        *sent.pointer_mut(pointer).unwrap() = value;
        assert_eq!(violation(api, &sent).as_deref(), Some(why), "{pointer}");
    }
}

#[test]
fn the_checker_knows_each_vendors_rules() {
    let schema = |property| json!([{"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {"a": property}}}}]);
    let cases = [
        ("mistral", "stream_options", json!({}), "a field that Mistral does not know"),
        ("groq", "tool_stream", json!(true), "another vendor's field"),
        ("groq", "tools", schema(json!({"type": "array"})), "an array without items"),
        ("gemini", "tools", schema(json!({"const": 1})), "a keyword that Gemini does not know"),
    ];
    for (preset, field, value, why) in cases {
        let mut sent = body(&offline(&format!("{preset}/m"), ""), &request(vec![]));
        sent[field] = value;
        assert_eq!(preset_violation(preset, Api::OpenaiChat, &sent).as_deref(), Some(why));
    }
}
