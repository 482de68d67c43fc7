//! A client's answers to a running turn. Each goes straight into the journal, where the turn finds it.

use std::sync::Arc;

use candor_protocol::{ApproveRequest, CallId, CallState, Outcome, Timestamp, ToolResultRequest};
use candor_session::{
    ending::Fatal,
    record::{Answer, Author, CallResult, Record, StateUpdate},
    state::Call,
};

use crate::{Refusal, RefusalKind, digest::digest, journal::JournalWriter, live::LiveSession};

pub async fn approve(session: &Arc<LiveSession>, request: ApproveRequest) -> Result<(), Refusal> {
    let ApproveRequest { request_id, approved, feedback, scope } = request;
    let decision = session.journal.commit(|journal| {
        let approvals = &journal.approvals;
        if approvals.answer(&request_id).is_some_and(|given| given.by_client && given.approved == approved) {
            return Ok(());
        }
        let stale = || {
            let detail =
                "request_id: no such approval is pending. It was answered otherwise, timed out, or its turn ended.";
            Refusal::new(RefusalKind::Stale, "not_pending", detail)
        };
        let pending = approvals.pending().find(|pending| pending.approval.request_id == request_id);
        let pending =
            pending.filter(|pending| is_in_time(journal, pending.approval.tool_call.call_id)).ok_or_else(stale)?;
        let by = Author { turn: pending.turn_id, agent: pending.agent_id };
        journal.append(by, Record::ApprovalAnswered(Answer { request_id, approved, feedback, scope, by_client: true }));
        Ok(())
    });
    decision.await?
}

pub async fn claim(session: &Arc<LiveSession>, id: CallId) -> Result<(), Refusal> {
    let decision = session.journal.commit(|journal| {
        let call = pending_client_call(journal, id)?;
        if call.claimed {
            return Err(Refusal::conflict("already_claimed", "call_id: this call is already claimed. Do not run it."));
        }
        journal.append(call.by, Record::Claimed { call: id });
        Ok(())
    });
    decision.await?
}

pub async fn answer_call(session: &Arc<LiveSession>, request: ToolResultRequest) -> Result<(), Refusal> {
    let answer = digest(serde_json::json!(request).to_string().as_bytes());
    let ToolResultRequest { call_id, content, is_error, fatal } = request;
    let decision = session.journal.commit(|journal| {
        if journal.calls.get(call_id).is_some_and(|call| call.answer.as_ref() == Some(&answer)) {
            return Ok(());
        }
        pending_client_call(journal, call_id)?;
        if fatal {
            journal.fail_turn(call_id, Fatal::ClientSaidSo);
        } else if is_error {
            journal.fail_if_listed(call_id);
        }
        journal.settle(
            call_id,
            CallResult::new(Outcome::Completed, is_error || fatal, content).with_update(StateUpdate::Answered(answer)),
        );
        Ok(())
    });
    decision.await?
}

fn pending_client_call(journal: &JournalWriter, id: CallId) -> Result<&Call, Refusal> {
    let is_pending = |call: &&Call| call.state == CallState::Started && !call.is_question() && is_in_time(journal, id);
    let call = journal.calls.get(id).filter(is_pending);
    call.ok_or_else(|| {
        Refusal::conflict("not_pending", "call_id: no such call of a client tool is waiting for a result.")
    })
}

/// Whether the call waits for an answer, and its time is not up. A parked turn may not have noticed that yet.
pub(super) fn is_in_time(journal: &JournalWriter, id: CallId) -> bool {
    journal.answer_deadline(id, journal.options()).is_some_and(|deadline| Timestamp::now() < deadline)
}
