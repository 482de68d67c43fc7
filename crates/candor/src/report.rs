//! How a turn's ending reads.

use candor_protocol::{BlockReason, CallEffect, CallState, Effects, Failure, Retry, Usage, wire_name};

use crate::terminal::{Line, Span, Tone};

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
