//! A client's answers to a running turn. Each goes straight into the journal, where the turn finds it.

use std::sync::Arc;

use candor_protocol::{ApproveRequest, CallId, CallState, Outcome, ToolResultRequest};

use crate::{
    Refusal, RefusalKind, calls,
    ending::Fatal,
    journal::{Answer, Aside, Author, CallResult, Ledger, Record},
    session::Session,
    state::Call,
    text::digest,
};

pub async fn approve(session: &Arc<Session>, request: ApproveRequest) -> Result<(), Refusal> {
    let ApproveRequest { request_id, approved, feedback, scope } = request;
    let decision = session.decide(|ledger| {
        let approvals = &ledger.state().approvals;
        if approvals.answer(&request_id).is_some_and(|given| given.by_client && given.approved == approved) {
            return Ok(());
        }
        let stale = || {
            let detail =
                "request_id: no such approval is pending. It was answered otherwise, timed out, or its turn ended.";
            Refusal::new(RefusalKind::Stale, "not_pending", detail)
        };
        let pending =
            approvals.pending().find(|pending| pending.approval.request_id == request_id).ok_or_else(stale)?;
        let by = Author { turn: pending.turn_id, agent: pending.agent_id };
        ledger.append(by, Record::ApprovalAnswered(Answer { request_id, approved, feedback, scope, by_client: true }));
        Ok(())
    });
    decision.await
}

pub async fn claim(session: &Arc<Session>, id: CallId) -> Result<(), Refusal> {
    let decision = session.decide(|ledger| {
        let call = pending_client_call(ledger, id)?;
        if call.claimed {
            return Err(Refusal::conflict("already_claimed", "call_id: this call is already claimed. Do not run it."));
        }
        ledger.append(call.by, Record::Claimed { call: id });
        Ok(())
    });
    decision.await
}

pub async fn answer_call(session: &Arc<Session>, request: ToolResultRequest) -> Result<(), Refusal> {
    let answer = digest(serde_json::json!(request).to_string().as_bytes());
    let ToolResultRequest { call_id, content, is_error, fatal } = request;
    let decision = session.decide(|ledger| {
        if ledger.state().calls.get(call_id).is_some_and(|call| call.answer.as_ref() == Some(&answer)) {
            return Ok(());
        }
        pending_client_call(ledger, call_id)?;
        if fatal {
            calls::fail_turn(ledger, call_id, Fatal::ClientSaidSo);
        } else if is_error {
            calls::fail_if_listed(ledger, call_id);
        }
        ledger.settle(
            call_id,
            CallResult::new(Outcome::Completed, is_error || fatal, content).with_aside(Aside::Answered(answer)),
        );
        Ok(())
    });
    decision.await
}

fn pending_client_call(ledger: &Ledger, id: CallId) -> Result<&Call, Refusal> {
    let is_clients = |call: &&Call| ledger.options().client_tools.iter().any(|tool| tool.name == call.name);
    let call = ledger.state().calls.get(id).filter(|call| call.state == CallState::Started).filter(is_clients);
    call.ok_or_else(|| {
        Refusal::conflict("not_pending", "call_id: no such call of a client tool is waiting for a result.")
    })
}
