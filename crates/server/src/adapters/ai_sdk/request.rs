//! What `DefaultChatTransport` sends. The protocol is open, so fields and parts of no use here are passed over.

use candor_protocol::{ApprovalScope, ApproveRequest, ToolResultRequest};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    adapters::input::{Answer, Input, Options, UserMessage, never_asked},
    problem::Problem,
};

#[derive(Deserialize, ToSchema)]
pub struct ChatRequest {
    /// A session's id, or else the name of a session that the first message makes.
    pub id: String,
    /// Only the last is read.
    pub messages: Vec<UiMessage>,
    #[serde(default)]
    pub trigger: ChatTrigger,
    #[serde(default)]
    pub candor: Options,
}

#[derive(Default, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ChatTrigger {
    #[default]
    SubmitMessage,
    RegenerateMessage,
}

#[derive(Deserialize, ToSchema)]
pub struct UiMessage {
    id: String,
    role: String,
    parts: Vec<UiPart>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct UiPart {
    r#type: String,
    text: Option<String>,
    url: Option<String>,
    tool_call_id: Option<String>,
    state: Option<String>,
    provider_executed: Option<bool>,
    tool_metadata: Option<Value>,
    output: Option<Value>,
    error_text: Option<String>,
    approval: Option<UiApproval>,
}

#[derive(Deserialize, ToSchema)]
struct UiApproval {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

pub fn read(mut messages: Vec<UiMessage>, trigger: ChatTrigger) -> Result<Input, Problem> {
    match messages.pop() {
        Some(last) if last.role == "user" => user_message(last, trigger).map(Input::Message),
        Some(last) if last.role == "assistant" => answer(last).map(Input::Answer),
        _ => Err(Problem::invalid("messages", "expected the last to be the user's, or the assistant's with an answer")),
    }
}

fn user_message(UiMessage { id, parts, .. }: UiMessage, trigger: ChatTrigger) -> Result<UserMessage, Problem> {
    let mut message = UserMessage::new(id, trigger == ChatTrigger::RegenerateMessage);
    for part in parts {
        match part.r#type.as_str() {
            "text" => message.add_text(&part.text.unwrap_or_default()),
            "file" => message.add_image_url(part.url.unwrap_or_default())?,
            _ => {}
        }
    }
    Ok(message)
}

/// A response ends with one question, in its last step. Any answer before that one has already been given.
fn answer(message: UiMessage) -> Result<Answer, Problem> {
    let mut last_step = message.parts.into_iter().rev().take_while(|part| part.r#type != "step-start");
    let part = last_step.find(UiPart::is_answer).ok_or_else(|| {
        let fix = "the last holds no new answer to an approval or a tool call. To follow a turn, resume its stream";
        Problem::invalid("messages", fix)
    })?;
    let call_id = part.tool_call_id.and_then(|id| id.parse().ok()).ok_or_else(never_asked)?;
    let result = |content, is_error| Answer::ToolResult(ToolResultRequest { call_id, content, is_error, fatal: false });
    match (part.state.as_deref(), part.approval, part.output) {
        (Some("output-error"), ..) => Ok(result(part.error_text.unwrap_or_default(), true)),
        (Some("output-available"), _, Some(Value::String(text))) => Ok(result(text, false)),
        (Some("output-available"), _, output) => Ok(result(output.unwrap_or_default().to_string(), false)),
        (_, Some(UiApproval { id: request_id, approved: Some(approved), reason: feedback }), _) => {
            Ok(Answer::Approval(call_id, ApproveRequest { request_id, approved, feedback, scope: ApprovalScope::Once }))
        }
        _ => Err(Problem::invalid("messages", "an answered approval needs `approval.id` and `approval.approved`")),
    }
}

impl UiPart {
    fn is_answer(&self) -> bool {
        match self.state.as_deref() {
            Some("approval-responded") => true,
            Some("output-available" | "output-error") => {
                let was_claimed = self.tool_metadata.as_ref().is_some_and(|metadata| metadata["claimed"] == true);
                was_claimed || self.provider_executed != Some(true)
            }
            _ => false,
        }
    }
}
