//! The frontend protocols on the wire: auth, bad input and edge cases. `tests/frontends` runs the official clients.

mod access;
mod answers;
mod line_ends;
mod refusals;
mod resending;
mod restarts;
mod streams;

use crate::harness::*;

const CHAT: &str = "/ai-sdk/chat";
const AG_UI: &str = "/ag-ui";

/// An AI SDK request with one message, whose id is its text.
fn chat(id: &str, text: &str, options: Value) -> Value {
    let message = json!({"id": text, "role": "user", "parts": [{"type": "text", "text": text}]});
    json!({"id": id, "messages": [message], "trigger": "submit-message", "candor": options})
}

/// An AI SDK request whose last message ends with this tool part.
fn chat_answer(id: &str, part: Value) -> Value {
    json!({"id": id, "messages": [{"id": "reply", "role": "assistant", "parts": [{"type": "step-start"}, part]}]})
}

/// Answers a `tool-approval-request`.
fn chat_approval(id: &str, request: &Value, approved: bool) -> Value {
    let approval = json!({"id": request["approvalId"], "approved": approved});
    chat_answer(
        id,
        json!({"type": "tool-x", "toolCallId": request["toolCallId"], "state": "approval-responded", "approval": approval}),
    )
}

/// An AG-UI request with one message, whose id is its text.
fn run(id: &str, text: &str, options: Value) -> Value {
    let message = json!({"id": text, "role": "user", "content": text});
    json!({"threadId": id, "runId": "run", "messages": [message], "forwardedProps": {"candor": options}})
}

fn with(mut request: Value, field: &str, value: Value) -> Value {
    request[field] = value;
    request
}

/// How each protocol sends a message: its route, and its request.
type Protocol = (&'static str, fn(&str, &str, Value) -> Value);
const PROTOCOLS: [Protocol; 2] = [(CHAT, chat), (AG_UI, run)];

/// A whole response.
struct Chunks(Vec<Value>);

impl Chunks {
    #[track_caller]
    fn of(response: Response) -> Self {
        Self(response.stream().drain())
    }

    fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|chunk| chunk["type"] == kind).collect()
    }

    #[track_caller]
    fn one(&self, kind: &str) -> &Value {
        let [chunk] = self.all(kind)[..] else { panic!("not one {kind} in {:#?}", self.0) };
        chunk
    }

    /// In either protocol.
    fn text(&self) -> String {
        ["text-delta", "TEXT_MESSAGE_CONTENT"]
            .iter()
            .flat_map(|kind| self.all(kind))
            .map(|c| c["delta"].str())
            .collect()
    }

    /// In either protocol.
    fn session_id(&self) -> &str {
        let first = &self.0[0];
        first.get("messageMetadata").unwrap_or(&first["metadata"])["session_id"].str()
    }
}
