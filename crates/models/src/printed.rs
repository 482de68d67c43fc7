//! Recognises a call that a model printed as text, because its server failed to parse the model's own dialect.
//!
//! Such a call is never run, since text can quote anything. Markup in code or in a quotation is part of an answer, and
//! so is markup that a sentence only mentions.

use serde::{Deserialize, de::IgnoredAny};

/// What begins a call, in the dialects of the common open models.
const OPENERS: &[&str] = &[
    // Hermes, Qwen, GLM, Granite, Llama, Nemotron
    "<tool_call>",
    "<tool_calls>",
    "<toolcall>",
    "<tools>",
    "<function=",
    "<function_call>",
    "<|tool_call|>",
    "<|python_tag|>",
    // Claude, MiniMax, Seed
    "<function_calls>",
    "<invoke name=",
    "<tool_use>",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    // DeepSeek
    "<｜tool▁calls▁begin｜>",
    "<｜tool▁call▁begin｜>",
    "<｜tool▁sep｜>",
    "<｜DSML｜function_calls>",
    "<｜DSML｜invoke name=",
    // Kimi, Liquid, Gemma, gpt-oss
    "<|tool_calls_section_begin|>",
    "<|tool_call_begin|>",
    "<|tool_call_start|>",
    "<|tool_call>call:",
    "<start_function_call>call:",
    "<|channel|>commentary to=",
    "<|start|>assistant to=",
    // Mistral, LM Studio
    "[TOOL_CALLS]",
    "[TOOL_CALL]",
    "[TOOL_REQUEST]",
];
/// Gemini's dialect is a code block, in a language that exists for nothing else.
const CALL_FENCES: [&str; 2] = ["```tool_code", "```tool_call"];
/// How far into a reply a call may begin, how far into a call its tool's name may stand, and how many are looked at.
const MAX_SEARCHED_BYTES: usize = 256 << 10;
const MAX_HEAD_BYTES: usize = 4096;
const MAX_CANDIDATES: usize = 32;

/// Whether the text of a reply that made no call holds one. `is_tool` says whether a tool has that name.
pub fn is_printed_call(text: &str, is_tool: impl Fn(&str) -> bool) -> bool {
    let text = text.trim_end().trim_start_matches(['\r', '\n']);
    let names_tool = |call| names(start(call, MAX_HEAD_BYTES)).any(&is_tool);
    let ends_in_markup = text.ends_with(['>', '}', ']', ')']);
    let is_call = |(at, begins_line): (usize, bool)| {
        let rest = &text[at..];
        let Some(call) = after_opener(rest).map(str::trim_start) else {
            return if rest.starts_with('`') { names_tool(rest) } else { is_json_call(rest, &is_tool) };
        };
        let first_word = call.trim_start_matches(['"', '\'']).trim_start_matches("functions.").split(is_gap).next();
        let is_for_tool = first_word.is_some_and(&is_tool) || (call.starts_with(['{', '[', '<']) && names_tool(call));
        // A reply that is nothing but markup is a call even if the model made the tool up.
        let is_only_markup = at == 0 && text.ends_with('>') && start(call, MAX_HEAD_BYTES).contains("\"name\"");
        (is_for_tool && (begins_line || ends_in_markup)) || is_only_markup
    };
    let only_block =
        text.strip_prefix("```json").or(text.strip_prefix("```")).and_then(|rest| rest.strip_suffix("```"));
    only_block.is_some_and(|json| is_json_call(json, &is_tool))
        || candidates(start(text, MAX_SEARCHED_BYTES)).into_iter().any(is_call)
}

/// Where a call could begin, outside code and quotations, and whether each such place begins its line.
fn candidates(text: &str) -> Vec<(usize, bool)> {
    let (mut found, mut fence, mut end) = (Vec::new(), None, 0);
    for line in text.split_inclusive('\n') {
        end += line.len();
        let words = line.trim_start();
        let at = end - words.len();
        match (fence, fence_of(words)) {
            (Some(open), _) => fence = Some(open).filter(|open| !words.starts_with(open)),
            (None, Some(opened)) => {
                fence = Some(opened);
                found.extend(CALL_FENCES.contains(&words.trim_end()).then_some((at, true)));
            }
            _ if line.starts_with("    ") || line.starts_with('\t') || words.starts_with('>') => {}
            _ if words.starts_with('{') || words.starts_with("[{") || words.trim_end() == "[" => found.push((at, true)),
            _ => found.extend(openers_in(words).map(|column| (at + column, column == 0))),
        }
    }
    found.truncate(MAX_CANDIDATES);
    found
}

/// The run of backticks or tildes with which `line` opens a code block.
fn fence_of(line: &str) -> Option<&str> {
    let rest = line.trim_start_matches(['`', '~']);
    Some(&line[..line.len() - rest.len()]).filter(|fence| fence.len() >= 3 && !rest.contains('`'))
}

/// The columns of the openers that are not in a code span.
fn openers_in(line: &str) -> impl Iterator<Item = usize> {
    let mut is_code = false;
    line.match_indices(['`', '<', '[']).filter_map(move |(column, mark)| {
        is_code ^= mark == "`" && !line[..column].ends_with('`');
        (!is_code && after_opener(&line[column..]).is_some()).then_some(column)
    })
}

fn after_opener(text: &str) -> Option<&str> {
    OPENERS.iter().find_map(|opener| {
        text.split_at_checked(opener.len()).filter(|(head, _)| head.eq_ignore_ascii_case(opener)).map(|(_, rest)| rest)
    })
}

/// A call with no markup around it. A tool's description has more fields, and is no call.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonCall {
    #[serde(alias = "tool", alias = "tool_name", alias = "function")]
    name: String,
    #[serde(rename = "arguments", alias = "parameters", alias = "input", alias = "args")]
    _arguments: IgnoredAny,
    #[serde(rename = "type")]
    _kind: Option<IgnoredAny>,
    #[serde(rename = "id")]
    _id: Option<IgnoredAny>,
}

/// Whether `text` is a call or a list of calls in JSON, and nothing else.
fn is_json_call(text: &str, is_tool: impl Fn(&str) -> bool) -> bool {
    let calls = match text.trim_start().starts_with('[') {
        true => serde_json::from_str::<Vec<JsonCall>>(text),
        false => serde_json::from_str(text).map(|call| vec![call]),
    };
    calls.is_ok_and(|calls| calls.first().is_some_and(|call| is_tool(&call.name)))
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_gap).filter(|word| !word.is_empty())
}

fn is_gap(c: char) -> bool {
    !c.is_ascii_alphanumeric() && c != '_' && c != '-'
}

fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
