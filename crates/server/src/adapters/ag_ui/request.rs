//! What `HttpAgent` sends. The protocol is open, so fields of no use here are passed over.

use candor_protocol::{AnswerRequest, ApprovalScope, ApproveRequest, ClientTool, ToolResultRequest};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use utoipa::ToSchema;

use super::transcript::event_of;
use crate::{
    adapters::input::{Answer, CONTEXT, Input, Options, UserMessage, never_asked, unusable_attachment},
    body::shorten,
    problem::Problem,
};

/// In the id of a question's interrupt, it takes the place of an approval's request id.
pub const QUESTION: &str = "question";

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunAgentInput {
    /// A session's id, or else the name of a session that the first message makes.
    pub thread_id: String,
    pub run_id: String,
    /// All that the client shows. Only the latest is acted on, but a `MESSAGES_SNAPSHOT` gives the rest back.
    #[schema(value_type = Vec<Object>)]
    pub messages: Vec<Value>,
    /// They become the `client_tools` of a new session. A run is handed calls only of the tools that it lists.
    #[serde(default)]
    tools: Vec<AgUiTool>,
    /// Added to the prompt.
    #[serde(default)]
    context: Vec<AgUiContext>,
    #[serde(default)]
    forwarded_props: ForwardedProps,
    /// The answer to the interrupt that ended the last run.
    #[serde(default)]
    resume: Vec<ResumeEntry>,
}

#[derive(Default, Deserialize, ToSchema)]
struct ForwardedProps {
    #[serde(default)]
    candor: Options,
    /// Asks for another try at the last message, in place of a replay of its turn.
    #[serde(default)]
    regenerate: bool,
}

#[derive(Deserialize, ToSchema)]
struct AgUiTool {
    name: String,
    #[serde(default)]
    description: String,
    #[schema(value_type = Option<Object>)]
    parameters: Option<Value>,
}

#[derive(Deserialize, ToSchema)]
struct AgUiContext {
    description: String,
    value: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ResumeEntry {
    interrupt_id: String,
    status: ResumeStatus,
    payload: Option<ResumePayload>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

/// It refuses what it does not know: edited arguments must not be taken for permission to run the original ones.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ResumePayload {
    /// For an approval.
    approved: Option<bool>,
    /// For a question.
    answer: Option<String>,
    feedback: Option<String>,
    #[serde(default)]
    scope: ApprovalScope,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: String,
    content: Content,
    #[serde(default)]
    tool_call_id: String,
    error: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`content` must be text, or a list of parts")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text {
        text: String,
    },
    Image {
        source: Source,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Source {
    r#type: String,
    value: String,
}

impl RunAgentInput {
    /// No input means that the client only wants to follow the thread.
    pub fn read(&mut self) -> Result<(Option<Input>, Options), Problem> {
        if !self.messages.iter().all(Value::is_object) {
            return Err(Problem::invalid("messages", "expected a list of objects"));
        }
        let ForwardedProps { candor: mut options, regenerate } = std::mem::take(&mut self.forwarded_props);
        options.session.client_tools.extend(self.tools.drain(..).map(AgUiTool::into_client_tool));

        let last = self.messages.last().unwrap_or(&Value::Null);
        // `HttpAgent` insists on answering an interrupt even when the user has moved on and written again.
        let has_moved_on = last["role"] == "user" && self.messages.iter().any(|message| event_of(message).is_some());
        let input = if !self.resume.is_empty() && !has_moved_on && !regenerate {
            Some(Input::Answer(interrupt_answer(std::mem::take(&mut self.resume))?))
        } else if self.resume.iter().any(|entry| matches!(entry.status, ResumeStatus::Resolved)) {
            let fix = "with a new message or `regenerate`, an interrupt can only be `cancelled`. Resolve it in a run of its own";
            return Err(Problem::invalid("resume", fix));
        } else if last["role"] == "tool" && event_of(last).is_none() && !regenerate {
            Some(Input::Answer(tool_result(parse(last)?)?))
        } else if let Some(place) = self.messages.iter().rposition(|message| message["role"] == "user") {
            let message = user_message(parse(&self.messages[place])?, &self.context, regenerate)?;
            let has_reply = self.messages[place..].iter().any(|later| later["role"] == "assistant");
            Some(Input::Message(UserMessage { has_reply, ..message }))
        } else {
            None
        };
        Ok((input, options))
    }
}

impl AgUiTool {
    fn into_client_tool(self) -> ClientTool {
        let parameters = self.parameters.unwrap_or_else(|| serde_json::json!({"type": "object", "properties": {}}));
        ClientTool { name: self.name, description: self.description, parameters }
    }
}

fn parse<T: DeserializeOwned>(message: &Value) -> Result<T, Problem> {
    T::deserialize(message).map_err(|error| Problem::invalid("messages", shorten(&error.to_string())))
}

fn user_message(sent: Message, context: &[AgUiContext], regenerate: bool) -> Result<UserMessage, Problem> {
    let mut message = UserMessage::new(sent.id, regenerate);
    for part in sent.content.into_parts() {
        match part {
            Part::Text { text } => message.add_text(&text),
            Part::Image { source } if source.r#type == "data" => message.add_image(source.value),
            Part::Image { source } => message.add_image_url(source.value)?,
            Part::Other => return Err(unusable_attachment()),
        }
    }
    let paragraph = |each: &AgUiContext| format!("{CONTEXT} ({}):\n{}", each.description, each.value);
    message.context = context.iter().map(paragraph).collect();
    Ok(message)
}

fn tool_result(Message { content, tool_call_id, error, .. }: Message) -> Result<Answer, Problem> {
    let call_id = tool_call_id.parse().map_err(|_| never_asked())?;
    let mut texts = Vec::new();
    for part in content.into_parts() {
        let Part::Text { text } = part else {
            return Err(Problem::invalid("messages", "a tool's result must be text"));
        };
        texts.push(text);
    }
    let is_error = error.is_some();
    texts.extend(error);
    texts.retain(|text| !text.is_empty());
    Ok(Answer::ToolResult(ToolResultRequest { call_id, content: texts.join("\n"), is_error, fatal: false }))
}

/// An interrupt's id is `CALL_ID:REQUEST_ID`.
fn interrupt_answer(entries: Vec<ResumeEntry>) -> Result<Answer, Problem> {
    let Ok([ResumeEntry { interrupt_id, status, payload }]) = <[_; 1]>::try_from(entries) else {
        return Err(Problem::invalid("resume", "expected one entry, since a run ends with one interrupt"));
    };
    let named = interrupt_id.split_once(':').and_then(|(call, request)| Some((call.parse().ok()?, request.to_owned())));
    let (call, request_id) =
        named.ok_or_else(|| Problem::invalid("resume[0].interruptId", "expected the id of an interrupt"))?;
    let ResumePayload { approved, answer, feedback, scope } = payload.unwrap_or_default();
    let wrong = |fix| Err(Problem::invalid("resume[0].payload", fix));
    let question = |answer, declined| Ok(Answer::Question(AnswerRequest { call_id: call, answer, declined }));
    let is_question = request_id == QUESTION;
    let approval = |approved, feedback, scope| {
        Ok(Answer::Approval(call, ApproveRequest { request_id, approved, feedback, scope }))
    };
    match (status, approved, answer) {
        (ResumeStatus::Cancelled, ..) if is_question => question(String::new(), true),
        (ResumeStatus::Resolved, None, Some(answer)) if is_question => question(answer, false),
        _ if is_question => wrong(r#"expected {"answer": "some text"}"#),
        (ResumeStatus::Cancelled, ..) => approval(false, None, ApprovalScope::Once),
        (ResumeStatus::Resolved, Some(approved), None) => approval(approved, feedback, scope),
        _ => wrong(r#"expected {"approved": true} or {"approved": false}"#),
    }
}

impl Content {
    fn into_parts(self) -> Vec<Part> {
        match self {
            Self::Text(text) => vec![Part::Text { text }],
            Self::Parts(parts) => parts,
        }
    }
}
