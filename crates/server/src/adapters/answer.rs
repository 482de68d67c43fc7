//! Passes a client's answer on to its turn, and finds the event that asked for it.

use candor_agent::{Refusal, SessionHandle};
use candor_protocol::{AnswerRequest, Event, EventBody, EventId, TurnId};

use super::{
    entry::Entry,
    input::{Answer, never_asked},
};
use crate::problem::Problem;

/// An answer that comes too late is no error: the response tells what happened instead.
pub async fn carry_on(session: &SessionHandle, answer: Answer) -> Result<Entry, Problem> {
    let (turn, asked_at, is_ask_user) = question(session, &answer).await?;
    let given = match answer.clone() {
        Answer::Approval(_, request) => session.approve(request).await,
        Answer::Question(request) => session.answer_question(request).await,
        Answer::ToolResult(result) if is_ask_user => {
            let request = AnswerRequest { call_id: result.call_id, answer: result.content, declined: result.is_error };
            session.answer_question(request).await
        }
        Answer::ToolResult(result) => session.answer_call(result).await,
    };
    let answer = match given {
        Ok(()) => Some(answer),
        Err(refusal) if refusal.code == "not_pending" => None,
        Err(refusal) => return Err(refusal.into()),
    };
    let mut entry = Entry::replay(session, turn);
    (entry.place.shown_through, entry.place.answer) = (asked_at, answer);
    Ok(entry)
}

/// The turn and the event that `answer` answers, and whether that is a `QuestionAsked`. It lies
/// between the opening of its call and that call's result.
async fn question(session: &SessionHandle, answer: &Answer) -> Result<(TurnId, EventId, bool), Problem> {
    let (call, client_tools) = (answer.call(), session.describe()?.client_tools);
    let asks = |event: &Event| match (&event.body, answer) {
        (EventBody::ApprovalRequest { approval }, Answer::Approval(_, given)) => {
            approval.request_id == given.request_id && approval.tool_call.call_id == call
        }
        (EventBody::ToolStarted { call_id, tool_name, .. }, Answer::ToolResult(_)) => {
            *call_id == call && client_tools.contains(tool_name)
        }
        (EventBody::QuestionAsked { question }, Answer::Question(_) | Answer::ToolResult(_)) => {
            question.call_id == call
        }
        _ => false,
    };
    let mut watch = session.watch(call.0).through(session.row().head);
    while let Some(events) = watch.next().await {
        for event in events.iter() {
            match &event.body {
                body if asks(event) => {
                    let (turn, id) = event.turn_id.zip(event.id).ok_or_else(never_asked)?;
                    return Ok((turn, id, matches!(body, EventBody::QuestionAsked { .. })));
                }
                EventBody::ToolResultDelta { call_id, .. } if *call_id == call => return Err(never_asked()),
                EventBody::Error { failure, provisional: true } => {
                    return Err(Refusal::unavailable("storage_unavailable", &failure.error).into());
                }
                _ => {}
            }
        }
    }
    Err(never_asked())
}
