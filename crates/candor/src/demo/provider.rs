//! Plays a scene's reply in the Chat Completions format.

use std::{
    collections::VecDeque,
    convert::Infallible,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{cue::Cue, scenes};

const MAX_REQUEST_BYTES: usize = 64 << 20;
const MAX_REMEMBERED_CUTS: usize = 1024;
const BYTES_PER_TOKEN: usize = 4;

/// What the model does with one request.
pub enum Reply {
    Speak(Speech),
    /// The first is cut off, and the second answers the retry.
    Stumble(Speech, Speech),
    /// A status, with the provider's code for the error.
    Refuse(StatusCode, &'static str),
}

#[derive(Default)]
pub struct Speech {
    pub thinking: &'static str,
    pub text: String,
    /// Each tool's name and arguments.
    pub calls: Vec<(String, Value)>,
    /// The wait before each word.
    pub pace: Duration,
}

/// Requests that were cut off and are due again. A retry is the same bytes, so nothing in it says that it is one.
#[derive(Default)]
struct Cuts(Mutex<VecDeque<u64>>);

impl Cuts {
    fn is_retry(&self, request: &[u8]) -> bool {
        let mut hasher = DefaultHasher::new();
        request.hash(&mut hasher);
        let (hash, mut cuts) = (hasher.finish(), self.0.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(at) = cuts.iter().position(|cut| *cut == hash) {
            cuts.remove(at);
            return true;
        }
        cuts.push_front(hash);
        cuts.truncate(MAX_REMEMBERED_CUTS);
        false
    }
}

pub async fn serve(listener: TcpListener) {
    let router = Router::new()
        .route("/v1/chat/completions", post(complete))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(Arc::<Cuts>::default());
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    if let Err(error) = axum::serve(listener, router).await {
        tracing::error!(%error, "the scripted model has stopped");
    }
}

async fn complete(State(cuts): State<Arc<Cuts>>, body: Bytes) -> Response {
    let Ok(request) = serde_json::from_slice(&body) else { return StatusCode::BAD_REQUEST.into_response() };
    match scenes::play(&Cue::of(&request)) {
        Reply::Stumble(start, _) if !cuts.is_retry(&body) => stream(start, None),
        Reply::Speak(speech) | Reply::Stumble(_, speech) => {
            let ending = ending(&speech, body.len());
            stream(speech, Some(ending))
        }
        Reply::Refuse(status, code) => {
            (status, Json(json!({"error": {"code": code, "message": "The demo's script says so."}}))).into_response()
        }
    }
}

fn ending(speech: &Speech, request_bytes: usize) -> Value {
    let call_bytes: usize = speech.calls.iter().map(|(_, arguments)| arguments.to_string().len()).sum();
    let reply_bytes = speech.thinking.len() + speech.text.len() + call_bytes;
    let reason = if speech.calls.is_empty() { "stop" } else { "tool_calls" };
    json!({
        "choices": [{"index": 0, "delta": {}, "finish_reason": reason}],
        "usage": {"prompt_tokens": request_bytes / BYTES_PER_TOKEN, "completion_tokens": reply_bytes / BYTES_PER_TOKEN},
    })
}

/// Without an `ending`, the stream just stops.
fn stream(speech: Speech, ending: Option<Value>) -> Response {
    let delta =
        |delta: Value| Ok::<_, Infallible>(format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]})));
    let events = async_stream::stream! {
        for (field, text) in [("reasoning_content", speech.thinking), ("content", &speech.text)] {
            for word in text.split_inclusive(' ') {
                if !speech.pace.is_zero() {
                    tokio::time::sleep(speech.pace).await;
                }
                yield delta(json!({field: word}));
            }
        }
        for (index, (name, arguments)) in speech.calls.iter().enumerate() {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let id = format!("call_{}", uuid::Uuid::new_v4().simple());
            yield delta(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}));
        }
        if let Some(ending) = ending {
            yield Ok(format!("data: {ending}\n\ndata: [DONE]\n\n"));
        }
    };
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response()
}
