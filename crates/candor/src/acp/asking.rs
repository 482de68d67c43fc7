//! Approvals as requests for permission, and the model's questions as forms.

use candor_protocol::{Approval, ApprovalScope, Question, TurnId};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{calls::Calls, updates::Abilities};
use crate::{
    ask::{Ask, Response, WiderScope, wider_scopes},
    client::Frame,
};

/// What a session's turns are waiting for a person to say.
pub struct Asking {
    session: String,
    abilities: Abilities,
    open: Vec<Open>,
}

struct Open {
    turn: TurnId,
    ask: Ask,
    /// The id of the JSON-RPC request that the editor has. It begins with the session's, so that a response finds its way.
    request: Option<String>,
}

pub enum Step {
    Request {
        id: String,
        method: &'static str,
        params: Value,
    },
    /// The editor has no way to ask it.
    Decline(Response),
}

pub fn session_of(request_id: &str) -> &str {
    request_id.split_once('/').unwrap_or_default().0
}

impl Asking {
    pub fn new(session: String, abilities: Abilities) -> Self {
        Self { session, abilities, open: Vec::new() }
    }

    /// Gives the ids of the requests that this event has made pointless.
    pub fn note(&mut self, frame: &Frame) -> Vec<String> {
        let settled = self.open.extract_if(.., |open| frame.concerns(open.turn) && open.ask.is_settled_by(frame));
        let withdrawn = settled.filter_map(|open| open.request).collect();
        let turn = frame.json["turn_id"].as_str().and_then(|turn| turn.parse().ok());
        if let (Some(ask), Some(turn)) = (Ask::of(frame), turn) {
            self.open.push(Open { turn, ask, request: None });
        }
        withdrawn
    }

    /// Gives the ids of the requests that the editor has. Each is sent again by a later [`Self::next`].
    pub fn withdraw(&mut self) -> Vec<String> {
        self.open.iter_mut().filter_map(|open| open.request.take()).collect()
    }

    /// What to do about the next thing that `turn` waits for, and that the editor has not been asked.
    pub fn next(&mut self, turn: TurnId, calls: &Calls) -> Option<Step> {
        let place = self.open.iter().position(|open| open.turn == turn && open.request.is_none())?;
        let (method, mut params) = match &self.open[place].ask {
            Ask::Approval(approval) => ("session/request_permission", permission(approval, calls)),
            Ask::Question(question) if self.abilities.has_forms => ("elicitation/create", form(question)),
            Ask::Question(_) => return Some(Step::Decline(self.open.remove(place).ask.unattended())),
        };
        params["sessionId"] = json!(self.session);
        let id = format!("{}/{}", self.session, Uuid::new_v4().simple());
        self.open[place].request = Some(id.clone());
        Some(Step::Request { id, method, params })
    }

    /// Only a plain yes allows a call. An error, or a result that makes no sense, is a no.
    pub fn response(&mut self, id: &str, result: Option<Value>) -> Option<Response> {
        let ask = self.open.remove(self.open.iter().position(|open| open.request.as_deref() == Some(id))?).ask;
        let result = result.unwrap_or_default();
        let given = match &ask {
            Ask::Approval(approval) => scope(&result["outcome"]).map(|scope| Response::allow(approval, scope)),
            Ask::Question(question) => answer(&result).map(|answer| Response::answer(question, &answer)),
        };
        Some(given.unwrap_or_else(|| ask.dismissed()))
    }
}

fn permission(approval: &Approval, calls: &Calls) -> Value {
    let always = wider_scopes(approval).into_iter().map(|WiderScope { scope, covers }| {
        let name = covers
            .map_or_else(|| "Allow for this session".to_owned(), |covers| format!("Allow for this session: {covers}"));
        json!({"optionId": scope, "kind": "allow_always", "name": name})
    });
    let mut options = vec![json!({"optionId": ApprovalScope::Once, "kind": "allow_once", "name": "Allow"})];
    options.extend(always);
    options.push(json!({"optionId": "deny", "kind": "reject_once", "name": "Deny"}));
    json!({"toolCall": calls.for_approval(approval), "options": options})
}

fn scope(outcome: &Value) -> Option<ApprovalScope> {
    (outcome["outcome"] == "selected").then(|| serde_json::from_value(outcome["optionId"].clone()).ok())?
}

/// The options are suggestions, so there is always a field for the person's own words.
fn form(Question { call_id, question, options, .. }: &Question) -> Value {
    let schema = match options[..] {
        [] => {
            json!({"type": "object", "properties": {"answer": {"type": "string", "title": "Answer"}}, "required": ["answer"]})
        }
        _ => json!({"type": "object", "properties": {
            "choice": {"type": "string", "title": "Choose one", "enum": options},
            "answer": {"type": "string", "title": "Or answer in your own words"},
        }}),
    };
    json!({"mode": "form", "toolCallId": call_id, "message": question, "requestedSchema": schema})
}

fn answer(result: &Value) -> Option<String> {
    let fields = ["choice", "answer"].into_iter().filter_map(|name| result["content"][name].as_str());
    let answer = fields.map(str::trim).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n");
    (result["action"] == "accept" && !answer.is_empty()).then_some(answer)
}
