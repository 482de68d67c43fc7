//! What a frontend's request comes down to, whichever protocol it is in.

use candor_protocol::{
    AnswerRequest, ApproveRequest, Budget, CallId, IfBusy, ImageUpload, SessionOptions, ToolResultRequest,
};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::problem::Problem;

/// How each piece of a message's context starts.
pub const CONTEXT: &str = "\n\nContext from the page";

/// Candor's own part of a frontend's request.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
#[schema(as = FrontendOptions)]
pub struct Options {
    /// Used only by the request that makes the session.
    pub session: SessionOptions,
    /// What a new message does to a running turn: `interrupt` (the default), `queue` or `reject`.
    pub if_busy: Option<IfBusy>,
    /// A JSON Schema that the turn's final answer must satisfy.
    #[schema(value_type = Option<Object>)]
    pub output_schema: Option<Value>,
    /// For the turn.
    pub budget: Budget,
}

pub enum Input {
    Message(UserMessage),
    Answer(Answer),
}

/// The user's latest message. Those before it are not read: the journal is the history.
pub struct UserMessage {
    pub id: String,
    pub text: String,
    pub images: Vec<ImageUpload>,
    /// What the page tells the model beside the message. It may differ when the message is sent again.
    pub context: String,
    /// Whether the user wants another try at a message that already has a turn.
    pub regenerate: bool,
    /// Whether the client already shows a reply to it.
    pub has_reply: bool,
}

/// The client's answer to the question that ended its last response.
#[derive(Clone)]
pub enum Answer {
    Approval(CallId, ApproveRequest),
    /// Of a client tool, or of `ask_user` where the protocol hands that out as one.
    ToolResult(ToolResultRequest),
    Question(AnswerRequest),
}

impl UserMessage {
    pub fn new(id: String, regenerate: bool) -> Self {
        Self { id, text: String::new(), images: Vec::new(), context: String::new(), regenerate, has_reply: false }
    }

    pub fn add_text(&mut self, text: &str) {
        if !self.text.is_empty() {
            self.text.push_str("\n\n");
        }
        self.text.push_str(text);
    }

    /// The server never fetches a URL for a client, so the image must be in the URL.
    pub fn add_image_url(&mut self, url: String) -> Result<(), Problem> {
        if !url.starts_with("data:image/") {
            return Err(unusable_attachment());
        }
        self.add_image(url);
        Ok(())
    }

    pub fn add_image(&mut self, data: String) {
        self.images.push(ImageUpload { media_type: String::new(), data });
    }

    /// The same whenever this message is sent. An edited message keeps its id, but is a new prompt.
    pub fn key(&self) -> String {
        let images: Vec<_> = self.images.iter().map(|image| candor_agent::digest(image.data.as_bytes())).collect();
        candor_agent::digest(serde_json::json!([self.id, self.text, images]).to_string().as_bytes())
    }
}

impl Answer {
    pub fn call(&self) -> CallId {
        match self {
            Self::Approval(call, _) => *call,
            Self::ToolResult(result) => result.call_id,
            Self::Question(answer) => answer.call_id,
        }
    }
}

pub fn unusable_attachment() -> Problem {
    let fix = "only images can be attached, as base64 or a data: URL. Put other files in the session's workspace";
    Problem::invalid("messages", fix)
}

pub fn never_asked() -> Problem {
    Problem::invalid(
        "messages",
        "this answers an approval, a question or a client tool's call that the session never asked for",
    )
}
