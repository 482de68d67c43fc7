//! What the journal stores of a tool call: its approval and its result.

use std::collections::BTreeSet;

use candor_protocol::{
    ApprovalScope, Outcome, ScopeCoverage, TaskId,
    stored::{FileSeen, OneOrMany, Shape},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{StoredImage, is_default};

/// The tool whose calls the session's `checks` are.
pub const CHECK_TOOL: &str = "bash_run";

/// What an approval with the scope `session` or `subcommand` would allow from then on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Grant {
    Tool(String),
    Command(Shape),
}

impl Grant {
    /// Whether a call that needs `wanted` may run, once this is granted with `scope`.
    pub fn covers(&self, scope: ApprovalScope, wanted: &Self) -> bool {
        match (self, scope, wanted) {
            (_, ApprovalScope::Once, _) => false,
            (Self::Tool(held), _, Self::Tool(wanted)) => held == wanted,
            (Self::Command(held), ApprovalScope::Session, Self::Command(wanted)) => held.covers(wanted),
            (Self::Command(held), _, Self::Command(wanted)) => held.covers_by_subcommand(wanted),
            _ => false,
        }
    }

    /// [`Self::covers`], in words for the person who is asked.
    pub fn coverage(&self) -> ScopeCoverage {
        match self {
            Self::Tool(name) => {
                let calls = Some(format!("Every call of {name}"));
                ScopeCoverage { session: calls.clone(), subcommand: calls }
            }
            Self::Command(shape) => {
                let describe = |commands: &BTreeSet<Vec<String>>| {
                    let commands = Vec::from_iter(commands.iter().map(|words| format!("`{}`", words.join(" "))));
                    format!("Commands made of {}, with no new redirection or variable", commands.join(", "))
                };
                let subcommand = shape.subcommands.as_ref().map(describe);
                ScopeCoverage { session: Some(describe(&shape.programs)), subcommand }
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub request_id: String,
    pub approved: bool,
    pub feedback: Option<String>,
    pub scope: ApprovalScope,
    /// False for a timeout, or a turn that ended first.
    pub by_client: bool,
}

impl Answer {
    /// The server's own refusal of a request that nobody answered.
    pub fn lapsed(request_id: String, why: &str) -> Self {
        Self {
            request_id,
            approved: false,
            feedback: Some(why.to_owned()),
            scope: ApprovalScope::Once,
            by_client: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub outcome: Outcome,
    pub is_error: bool,
    /// What the model reads.
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<StoredImage>,
    #[serde(rename = "aside", default, skip_serializing_if = "Option::is_none")]
    pub update: Option<StateUpdate>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<OneOrMany<FileSeen>>,
    /// For a command: a process of the session was still alive when it ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_processes: bool,
}

impl CallResult {
    pub fn new(outcome: Outcome, is_error: bool, text: impl Into<String>) -> Self {
        Self {
            outcome,
            is_error,
            text: text.into(),
            data: None,
            images: Vec::new(),
            update: None,
            seen: None,
            left_processes: false,
        }
    }

    pub fn done(text: impl Into<String>) -> Self {
        Self::new(Outcome::Completed, false, text)
    }

    /// It ran to its end, and reported an error. So its outcome is `Completed`.
    pub fn failed(text: impl Into<String>) -> Self {
        Self::new(Outcome::Completed, true, text)
    }

    pub fn not_run(text: impl Into<String>) -> Self {
        Self::new(Outcome::NotRun, true, text)
    }

    /// For a call that a block, a person or a timeout kept from running.
    pub fn denied(text: impl Into<String>) -> Self {
        Self::not_run(text).with_update(StateUpdate::Denied)
    }

    pub fn unknown(why: &str) -> Self {
        let text = format!("Outcome unknown: {why}. It may have taken effect; check before you repeat it.");
        Self::new(Outcome::Unknown, true, text)
    }

    pub fn with_data(self, data: impl Serialize) -> Self {
        Self { data: serde_json::to_value(data).ok(), ..self }
    }

    pub fn with_update(self, update: StateUpdate) -> Self {
        Self { update: Some(update), ..self }
    }
}

/// What a result changes in the session, besides answering its call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum StateUpdate {
    Denied,
    Todos(String),
    /// Tools that a search found, to be offered from now on.
    Found(Vec<String>),
    /// `AGENTS.md` files that govern a path that the call touched.
    Rules(Vec<Rule>),
    /// The model has read how this task ended, and needs no notice of it.
    TaskRead(TaskId),
    /// A digest of the client's answer, to know a repeat by.
    Answered(String),
    /// The tool gave no result, and the server that took the turn over wrote this one. Only in format 2.
    SettledByRestart,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub path: String,
    pub text: String,
}
