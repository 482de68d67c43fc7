//! How a turn's ending reaches the editor: as a reason to stop, or as an error that has the failure.

use candor_protocol::{BlockReason, Completion, Effects, EventBody, Failure, FailureCode, Retry};
use serde_json::{Value, json};

use super::{
    calls::Calls,
    diffs::fenced,
    rpc::{Error, code},
};
use crate::{report, terminal};

pub fn stop(reason: &str) -> Value {
    json!({"stopReason": reason})
}

/// The response to the turn's prompt, and before it what a reason to stop cannot say.
pub fn respond(
    ending: Option<&EventBody>,
    was_cancelled_here: bool,
    calls: &Calls,
) -> (Option<String>, Result<Value, Error>) {
    let stop_with = |reason: &str| Ok(json!({"stopReason": reason, "_meta": {"candor": ending}}));
    match ending {
        Some(EventBody::TurnEnd { completion_status: Completion::Completed, .. }) => (None, stop_with("end_turn")),
        Some(EventBody::TurnEnd { reason, .. }) => {
            let nearest = match reason {
                Some(BlockReason::MaxOutput | BlockReason::Budget) => "max_tokens",
                Some(BlockReason::Refusal) => "refusal",
                _ => "max_turn_requests",
            };
            (Some(terminal::plain(&[report::blocked(*reason)])), stop_with(nearest))
        }
        // The protocol wants no error for the editor's own cancel.
        Some(EventBody::Error { failure, .. }) if was_cancelled_here && failure.code == FailureCode::Cancelled => {
            ((failure.effects.retry == Retry::Unsafe).then(|| describe(failure, calls)), stop_with("cancelled"))
        }
        Some(EventBody::Error { failure, provisional }) => {
            // Nor may a prompt that anyone has cancelled be sent again unasked, even if it failed first.
            let was_cancelled = was_cancelled_here || failure.code == FailureCode::Cancelled;
            let may_repeat = failure.effects.retry == Retry::Safe && !was_cancelled && !provisional;
            let code = if may_repeat { code::INTERNAL } else { code::TURN_FAILED };
            let message =
                format!("{}\nSend /resume to carry on. No call that started is run again.", describe(failure, calls));
            (None, Err(Error { code, message, data: Some(json!(failure)) }))
        }
        Some(_) => (None, Err(unknown("the session was deleted"))),
        None => (None, Err(unknown("this version of candor cannot read it"))),
    }
}

/// For a turn that may have begun, and whose ending was not seen.
pub fn unknown(why: &str) -> Error {
    let message = terminal::plain(&report::unknown(why, None));
    Error { code: code::TURN_FAILED, message, data: Some(json!({"error": why, "effects": Effects::unvouched()})) }
}

/// For a failure that answers no request: one in a replay, or of another client's turn. Only a call can be shown as failed.
pub fn as_call(failure: &Failure, calls: &Calls) -> Value {
    let title = if failure.code == FailureCode::Cancelled { "The turn was cancelled" } else { "The turn failed" };
    json!({
        "sessionUpdate": "tool_call", "toolCallId": format!("failure_{}", failure.trace_id), "title": title, "kind": "other",
        "status": "failed", "content": [fenced("text", &describe(failure, calls))], "rawOutput": failure,
    })
}

fn describe(failure: &Failure, calls: &Calls) -> String {
    terminal::plain(&report::failure(failure, |call| calls.label(call)))
}
