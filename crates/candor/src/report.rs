//! How a turn's calls, notices and ending read, in a terminal or an editor.

use candor_protocol::{
    AgentId, BlockReason, CallEffect, CallState, Effects, Event, EventBody, Failure, Retry, Session, Usage, wire_name,
};
use serde_json::Value;

use crate::terminal::{Line, Span, Tone};

/// The argument that says most about a call is the first of these that it has.
const SUBJECTS: [&str; 7] = ["command", "path", "pattern", "goal", "query", "task_id", "url"];

pub fn heading(Session { id, model, workspace, .. }: &Session) -> [Line; 2] {
    [format!("Session {id} · {model}"), format!("Folder  {workspace}")].map(|text| vec![Tone::Faint.of(text)])
}

/// What a call is about, such as its command or its file.
pub fn subject(arguments: &Value) -> &str {
    SUBJECTS.iter().find_map(|name| arguments[name].as_str()).unwrap_or_default()
}

/// What stands before a child's lines.
pub fn speaker(agent: AgentId) -> String {
    if agent.is_root() { String::new() } else { format!("{agent} › ") }
}

pub fn diff_tone(line: &str) -> Tone {
    match line.chars().next() {
        Some('+') => Tone::Good,
        Some('-') => Tone::Bad,
        Some('@') => Tone::Accent,
        _ => Tone::Plain,
    }
}

/// A sentence for an event that tells how the turn is faring. `voids_text` is for a retry, of which some text was shown.
pub fn notice(event: &Event, voids_text: bool) -> Option<(Tone, String)> {
    let who = speaker(event.agent_id);
    Some(match &event.body {
        EventBody::ProviderRetry { attempt, delay_ms, code, .. } => {
            let void = if voids_text { " Its text above is void." } else { "" };
            let seconds = *delay_ms as f64 / 1000.0;
            let text = match code.as_str() {
                "restart" => format!("↻ {who}The restart cut the model's reply off.{void} Asking again."),
                "rate_limit_wait" => format!("↻ {who}The provider's rate limit is reached. Asking in {seconds:.1} s."),
                _ => format!("↻ {who}Attempt {attempt} failed ({code}).{void} Trying again in {seconds:.1} s."),
            };
            (Tone::Doubt, text)
        }
        EventBody::ModelSwitched { model, code } => {
            (Tone::Doubt, format!("⇄ {who}{model} takes over for this turn ({code})."))
        }
        EventBody::TurnContinued { reason } => {
            (Tone::Faint, format!("· The turn goes on, after a {}.", wire_name(reason)))
        }
        EventBody::ContextTrimmed { reason, left_out, .. } => {
            let digest = if left_out.by_digest { " The model wrote no summary, so a digest stands in." } else { "" };
            let limit = wire_name(reason);
            (Tone::Faint, format!("· {who}Older history is left out, to fit the limit on {limit}.{digest}"))
        }
        EventBody::Notice { message, .. } => (Tone::Doubt, format!("! {who}{message}")),
        _ => return None,
    })
}

/// The cause, each call's state, and whether the prompt may be sent again. `label` says what a call was.
pub fn failure(failure: &Failure, label: impl Fn(&CallEffect) -> String) -> Vec<Line> {
    let Effects { calls, tool_calls, retry, .. } = &failure.effects;
    let mut lines = vec![vec![
        Tone::Bad.of(format_args!("✗ Failed ({}). ", wire_name(failure.code))),
        Tone::Plain.of(&failure.error),
    ]];
    for (place, call) in calls.iter().enumerate() {
        let (tone, state) = match call.state {
            CallState::Emitted => (Tone::Faint, "never started"),
            CallState::Completed => (Tone::Plain, "completed"),
            CallState::Started => (Tone::Doubt, "still running"),
            CallState::Unknown => (Tone::Bad, "unknown"),
        };
        let mut line = field(if place == 0 { "Calls" } else { "" }, tone.of(format_args!("{state:<15}")));
        line.push(Tone::Plain.of(label(call)));
        lines.push(line);
    }
    let left_out = tool_calls.emitted.saturating_sub(calls.len() as u64);
    if left_out > 0 {
        lines.push(field("", Tone::Faint.of(format_args!("and {left_out} more, which `candor sessions show` lists"))));
    }
    let verdict = match retry {
        Retry::Safe => Tone::Good.of("safe: nothing ran"),
        Retry::RepeatsOutput => Tone::Good.of("safe, though output will repeat: nothing but reads ran"),
        Retry::Unsafe => Tone::Bad.of("unsafe: the same prompt again could repeat a change"),
    };
    lines.extend([field("Retry", verdict), field("Trace", Tone::Faint.of(&failure.trace_id))]);
    lines
}

pub fn blocked(reason: Option<BlockReason>) -> Line {
    let why = match reason {
        Some(BlockReason::MaxSteps) => "The turn used all of its steps.",
        Some(BlockReason::RepeatedCalls) => "The model kept making the same call.",
        Some(BlockReason::Budget) => "The budget is spent.",
        Some(BlockReason::MaxOutput) => "The reply reached the model's output limit.",
        Some(BlockReason::Refusal) => "The model or its provider refused.",
        Some(BlockReason::InvalidOutput) => "The reply could not be used, or did not fit the output schema.",
        Some(BlockReason::ChecksFailed) => "The checks still fail after three rounds.",
        None => "",
    };
    vec![Tone::Doubt.of(format_args!("■ Blocked ({}). ", wire_name(reason))), Tone::Plain.of(why)]
}

pub fn field(name: &str, value: Span) -> Line {
    vec![Tone::Faint.of(format_args!("  {name:<8}")), value]
}

pub fn tokens(usage: &Usage) -> String {
    format!("{} tokens in, {} out", usage.input_tokens, usage.output_tokens)
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// For a turn whose ending was not seen, of which nothing can be vouched.
pub fn unknown(why: &str, show_command: Option<String>) -> Vec<Line> {
    let mut lines = vec![
        vec![
            Tone::Bad.of("? The turn's ending is unknown: "),
            Tone::Plain.of(format_args!("{}.", why.trim_end_matches('.'))),
        ],
        field("Retry", Tone::Bad.of("unsafe: anything may have run, and may still")),
    ];
    lines.extend(show_command.map(|command| field("Check", Tone::Strong.of(command))));
    lines
}

/// A line of a command's live output, with no colour. Of a progress bar that redraws itself, the last state is enough.
pub fn output_line(line: &str) -> String {
    uncoloured(line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default())
}

/// Spelt out, a compiler's colours would bury its message. Any other sequence is left to be spelt out.
fn uncoloured(line: &str) -> String {
    let mut pieces = line.split("\x1b[");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ';').strip_prefix(['m', 'K'])
        {
            Some(rest) => text.push_str(rest),
            None => text.extend(["\x1b[", piece]),
        }
    }
    text
}
