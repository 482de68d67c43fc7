//! The questions of `ask_user`: which are open, and a person's answer to one.

use std::sync::Arc;

use candor_protocol::{AnswerRequest, PendingQuestion, Session};
use candor_session::{
    record::{CallResult, StateUpdate},
    state::notices,
};
use serde_json::json;

use super::{SessionHandle, answers::is_in_time, command::Command};
use crate::{Refusal, digest::digest, live::LiveSession};

const MAX_ANSWER_BYTES: usize = 64 << 10;

impl SessionHandle {
    /// Oldest first, children's included.
    pub async fn questions(&self) -> Result<Vec<PendingQuestion>, Refusal> {
        self.view(|state| Ok(state.calls.questions().cloned().collect())).await
    }

    /// As [`Self::describe`], with the `pending_questions`, which only the journal has.
    pub async fn describe_with_questions(&self) -> Result<Session, Refusal> {
        let session = self.describe()?;
        let pending_questions = match session.ask_user {
            true if session.turn_in_progress => Some(self.questions().await?),
            is_on => is_on.then(Vec::new),
        };
        Ok(Session { pending_questions, ..session })
    }

    pub async fn answer_question(&self, mut request: AnswerRequest) -> Result<(), Refusal> {
        Refusal::bound("answer", Some(&request.answer), MAX_ANSWER_BYTES)?;
        if request.answer.trim().is_empty() && !request.declined {
            return Err(Refusal::invalid("answer", "expected some text, unless the question is `declined`"));
        }
        // Here, since the way to another node leads through the database.
        self.mask()?.apply(&mut request.answer);
        self.send(Command::AnswerQuestion(request)).await
    }
}

/// The answer is the result of the question's call.
pub async fn answer(session: &Arc<LiveSession>, request: AnswerRequest) -> Result<(), Refusal> {
    let sent = digest(json!(request).to_string().as_bytes());
    let AnswerRequest { call_id, answer, declined } = request;
    let decision = session.journal.commit(|journal| {
        if journal.calls.get(call_id).is_some_and(|call| call.answer.as_ref() == Some(&sent)) {
            return Ok(());
        }
        let is_open = journal.calls.questions().any(|pending| pending.question.call_id == call_id);
        if !is_open || !is_in_time(journal, call_id) {
            let detail =
                "call_id: no such question is pending. It was answered otherwise, timed out, or its turn ended.";
            return Err(Refusal::conflict("not_pending", detail));
        }
        let result = match declined {
            true => CallResult::failed(notices::unanswered(format!("The question was declined. {answer}").trim_end())),
            false => CallResult::done(format!("The user answered: {answer}")).with_data(json!({"answer": answer})),
        };
        journal.settle(call_id, result.with_update(StateUpdate::Answered(sent)));
        Ok(())
    });
    decision.await?
}
