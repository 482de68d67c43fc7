//! What a turn may wait for a person to say: whether a call may run, or the answer to the model's question.

use candor_protocol::{AnswerRequest, Approval, ApprovalScope, ApproveRequest, EventBody, Question};
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::client::{Client, Frame, Trouble};

pub enum Ask {
    Approval(Approval),
    Question(Question),
}

/// An answer that allows later calls too.
pub struct WiderScope<'a> {
    pub scope: ApprovalScope,
    /// Which calls, in words. An older server does not say.
    pub covers: Option<&'a str>,
}

/// A person's response to an [`Ask`], ready to send.
pub struct Response {
    route: &'static str,
    body: Value,
}

impl Ask {
    pub fn of(frame: &Frame) -> Option<Self> {
        match &frame.event.as_ref()?.body {
            EventBody::ApprovalRequest { approval } => Some(Self::Approval(approval.clone())),
            EventBody::QuestionAsked { question } => Some(Self::Question(question.clone())),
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
                Response::decline(question, "Nobody is there to answer this question, or any other.")
            }
        }
    }

    /// What the model is told when the person passes over it.
    pub fn dismissed(&self) -> Response {
        match self {
            Self::Approval(approval) => Response::deny(approval, ""),
            Self::Question(question) => Response::decline(question, ""),
        }
    }
}

/// The scopes that would cover something, the narrowest first.
pub fn wider_scopes(approval: &Approval) -> Vec<WiderScope<'_>> {
    let Some(covers) = &approval.covers else {
        return vec![WiderScope { scope: ApprovalScope::Session, covers: None }];
    };
    let narrower = covers.subcommand.as_deref().filter(|_| covers.subcommand != covers.session);
    let scopes = [(ApprovalScope::Subcommand, narrower), (ApprovalScope::Session, covers.session.as_deref())];
    scopes
        .into_iter()
        .filter(|(_, covers)| covers.is_some())
        .map(|(scope, covers)| WiderScope { scope, covers })
        .collect()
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
        let request = AnswerRequest { call_id: question.call_id, answer: answer.to_owned(), declined: false };
        Self { route: "answers", body: json!(request) }
    }

    fn decline(question: &Question, why: &str) -> Self {
        let request = AnswerRequest { call_id: question.call_id, answer: why.to_owned(), declined: true };
        Self { route: "answers", body: json!(request) }
    }

    pub async fn send(self, client: &Client, session: &str) -> Result<(), Trouble> {
        let request = client.request(Method::POST, &["sessions", session, self.route]).json(&self.body);
        client.send::<IgnoredAny>(request).await.map(drop)
    }
}
