//! Calls that models print as text, and answers that only look like them.

use crate::is_printed_call;

fn is_call(text: &str) -> bool {
    is_printed_call(text, |name| name == "file_read")
}

#[test]
fn calls_in_every_dialect() {
    let calls = [
        "<tool_call>\n{\"name\": \"file_read\", \"arguments\": {\"path\": \"a\"}}\n</tool_call>",
        "<tool_call>{\"arguments\": {\"path\": \"a\"}, \"name\": \"file_read\"",
        "<tool_call>file_read\n<arg_key>path</arg_key><arg_value>a</arg_value></tool_call>",
        "<function=file_read>\n<parameter=path>\na\n</parameter>\n</function>",
        "<function_calls>\n<invoke name=\"file_read\">\n<parameter name=\"path\">a</parameter>\n</invoke>",
        "<|python_tag|>{\"name\": \"file_read\", \"parameters\": {}}",
        "<TOOLCALL>[{\"name\": \"file_read\", \"arguments\": {}}]</TOOLCALL>",
        "[TOOL_CALLS]file_read[ARGS]{\"path\": \"a\"}",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>file_read\n```json\n{}\n```<｜tool▁call▁end｜>",
        "<|tool_call_begin|>functions.file_read:0<|tool_call_argument_begin|>{}<|tool_call_end|>",
        "<|channel|>commentary to=functions.file_read <|constrain|>json<|message|>{}",
        "```tool_code\nprint(default_api.file_read(path='a'))\n```",
        "{\"name\": \"file_read\", \"parameters\": {\"path\": \"a\"}}",
        "[\n  {\"name\": \"file_read\", \"arguments\": {}}\n]",
    ];
    for call in calls {
        for lead in ["", "I will `read` it.\r\n\r\n", "Given\n```sh\nls\n```\n"] {
            assert!(is_call(&format!("{lead}{call}\n")), "{lead}{call}");
        }
    }
    for text in [
        "Reading it. <tool_call>{\"name\": \"file_read\", \"arguments\": {}}</tool_call>",
        "<function=file_read>{}</function>\nThe file is empty.",
        "<tool_call>{\"name\": \"made_up\", \"arguments\": {}}</tool_call>",
        "```json\n{\"name\": \"file_read\", \"arguments\": {}}\n```",
    ] {
        assert!(is_call(text), "{text}");
    }
}

#[test]
fn answers_about_calls() {
    let call = "<tool_call>{\"name\": \"file_read\", \"arguments\": {}}</tool_call>";
    let answers = [
        format!("Qwen writes:\n```xml\n{call}\n```"),
        format!("Qwen writes:\n~~~\n{call}\n~~~"),
        format!("In Markdown:\n````\n```\n{call}\n```\n````"),
        format!("Qwen writes:\n\n    {call}"),
        format!("    {call}"),
        format!("The log says:\n> {call}"),
        format!("Qwen writes `{call}` (as XML)"),
        format!("Qwen writes ``{call}`` (as XML)"),
        format!("Qwen writes {call} to read a file."),
        "<tool_call> tags wrap a call, such as one to file_read.".to_owned(),
        "<tool_call> is the tag (see the template)".to_owned(),
        "<tools>\n  <hammer/>\n</tools>".to_owned(),
        "For example:\n<tool_call>{\"name\": \"get_weather\", \"arguments\": {}}</tool_call>".to_owned(),
        "Send:\n```json\n{\"name\": \"file_read\", \"arguments\": {}}\n```".to_owned(),
        "{\"name\": \"file_read\", \"description\": \"Reads.\", \"parameters\": {}}".to_owned(),
        "{\"name\": \"Ada\", \"input\": 3}".to_owned(),
        "[[\"file_read\", 3, 4, 5]]".to_owned(),
        String::new(),
    ];
    for answer in answers {
        assert!(!is_call(&answer), "{answer}");
    }
}
