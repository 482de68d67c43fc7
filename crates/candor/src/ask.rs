//! What a turn may wait for a person to say: whether a call may run, or the answer to the model's question.

use candor_protocol::{Approval, ApprovalScope, ApproveRequest, CallId, EventBody};
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::client::{Client, Frame, Trouble};

pub enum Ask {
    Approval(Approval),
    Question(Question),
}

#[derive(Deserialize)]
pub struct Question {
    pub call_id: CallId,
    pub question: String,
    #[serde(default)]
    pub options: Vec<String>,
}

/// A person's response to an [`Ask`], ready to send.
pub struct Response {
    route: &'static str,
    body: Value,
}

impl Ask {
    pub fn of(frame: &Frame) -> Option<Self> {
        if frame.json["type"] == "QuestionAsked" {
            return Question::deserialize(&frame.json).ok().map(Self::Question);
        }
        match &frame.event.as_ref()?.body {
            EventBody::ApprovalRequest { approval } => Some(Self::Approval(approval.clone())),
            _ => None,
        }
    }

    /// Another client may answer first, or the wait may lapse.
    pub fn is_settled_by(&self, frame: &Frame) -> bool {
        match (self, frame.event.as_ref().map(|event| &event.body)) {
            (Self::Approval(approval), Some(EventBody::ApprovalResponse { request_id, .. })) => {
                *request_id == approval.request_id
            }
            (Self::Question(question), Some(EventBody::ToolResultDelta { call_id, .. })) => {
                *call_id == question.call_id
            }
            _ => frame.is_last(),
        }
    }

    /// What the model is told when there is nobody to ask.
    pub fn unattended(&self) -> Response {
        match self {
            Self::Approval(approval) => Response::deny(approval, "Nobody is there to approve this call, or any other."),
            Self::Question(question) => {
                Response::answer(question, "Nobody is there to answer. Use your own judgement.")
            }
        }
    }

    /// What the model is told when the person passes over it.
    pub fn dismissed(&self) -> Response {
        match self {
            Self::Approval(approval) => Response::deny(approval, ""),
            Self::Question(question) => Response::answer(question, "The user chose not to answer."),
        }
    }
}

impl Response {
    pub fn allow(approval: &Approval, scope: ApprovalScope) -> Self {
        let request = ApproveRequest { request_id: approval.request_id.clone(), approved: true, feedback: None, scope };
        Self { route: "approve", body: json!(request) }
    }

    pub fn deny(approval: &Approval, feedback: &str) -> Self {
        let (request_id, feedback) = (approval.request_id.clone(), (!feedback.is_empty()).then(|| feedback.to_owned()));
        let request = ApproveRequest { request_id, approved: false, feedback, scope: ApprovalScope::Once };
        Self { route: "approve", body: json!(request) }
    }

    pub fn answer(question: &Question, answer: &str) -> Self {
        Self { route: "answers", body: json!({"call_id": question.call_id, "answer": answer}) }
    }

    pub async fn send(self, client: &Client, session: &str) -> Result<(), Trouble> {
        let request = client.request(Method::POST, &["sessions", session, self.route]).json(&self.body);
        client.send::<IgnoredAny>(request).await.map(drop)
    }
}
