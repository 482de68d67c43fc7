//! What a client tells a running turn: approvals, answers to questions, and the results of its own tools.

use axum::Json;
use candor_protocol::{AnswerRequest, ApproveRequest, CallId, ClaimRequest, PendingApproval, ToolResultRequest};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{Reply, SessionId};
use crate::{
    auth::Owned,
    body::{Body, Fields},
    extract::{Paging, Query},
    problem::Problem,
    route::{Route, routes},
};

pub fn routes() -> Vec<Route> {
    routes![approve, list_approvals, answer_question, claim_call, answer_call]
}

/// The body's fields, for clients that send them in the query.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ApproveQuery {
    request_id: Option<String>,
    #[param(value_type = Option<bool>)]
    approved: Option<String>,
    feedback: Option<String>,
    scope: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Decision {
    /// `ok`.
    status: &'static str,
    request_id: String,
    /// `approved` or `denied`.
    decision: &'static str,
}

/// Answers an `ApprovalRequest`. The same answer again is 200; any other to a request that is not pending is 400.
#[utoipa::path(post, path = "/sessions/{id}/approve", tag = "approvals", params(SessionId, ApproveQuery),
    request_body = Option<ApproveRequest>, responses((status = 200, description = "It is journalled.", body = Decision)))]
async fn approve(session: Owned, Query(query): Query<ApproveQuery>, mut body: Fields) -> Reply<Decision> {
    let approved = query.approved.map(|text| match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Value::Bool(true),
        "false" | "0" => Value::Bool(false),
        _ => Value::String(text),
    });
    let text = |text: Option<String>| text.map(Value::String);
    let given = [
        ("request_id", text(query.request_id)),
        ("approved", approved),
        ("feedback", text(query.feedback)),
        ("scope", text(query.scope)),
    ];
    for (field, value) in given.into_iter().filter_map(|(field, value)| Some((field, value?))) {
        if body.0.insert(field.to_owned(), value.clone()).is_some_and(|other| other != value) {
            return Err(Problem::invalid(field, "the body and the query disagree"));
        }
    }
    let request: ApproveRequest = body.parse()?;
    let (request_id, decision) = (request.request_id.clone(), if request.approved { "approved" } else { "denied" });
    session.approve(request).await?;
    Ok(Json(Decision { status: "ok", request_id, decision }))
}

#[derive(Serialize, ToSchema)]
struct ApprovalList {
    approvals: Vec<PendingApproval>,
    next_cursor: Option<String>,
}

/// Lists the approvals that wait for an answer, children's included.
#[utoipa::path(get, path = "/sessions/{id}/approvals", tag = "approvals", params(SessionId, Paging),
    responses((status = 200, description = "A page.", body = ApprovalList)))]
async fn list_approvals(session: Owned, Query(paging): Query<Paging>) -> Reply<ApprovalList> {
    let page = session.approvals(paging.cursor(), paging.limit()?).await?;
    Ok(Json(ApprovalList { approvals: page.items, next_cursor: page.next_cursor }))
}

#[derive(Serialize, ToSchema)]
struct CallRef {
    /// `ok`.
    status: &'static str,
    call_id: CallId,
}

/// Answers a `QuestionAsked`. The same answer again is 200; any other to a question that is not pending is 409.
#[utoipa::path(post, path = "/sessions/{id}/answers", tag = "approvals", params(SessionId), request_body = AnswerRequest,
    responses((status = 200, description = "It is journalled.", body = CallRef)))]
async fn answer_question(session: Owned, Body(request): Body<AnswerRequest>) -> Reply<CallRef> {
    let call_id = request.call_id;
    session.answer_question(request).await?;
    Ok(Json(CallRef { status: "ok", call_id }))
}

/// Claims a call of a client tool. Only the first to ask gets 200, and only it should run the call.
#[utoipa::path(post, path = "/sessions/{id}/tool-claims", tag = "client tools", params(SessionId), request_body = ClaimRequest,
    responses((status = 200, description = "The call is yours.", body = CallRef)))]
async fn claim_call(session: Owned, Body(ClaimRequest { call_id }): Body<ClaimRequest>) -> Reply<CallRef> {
    session.claim(call_id).await?;
    Ok(Json(CallRef { status: "ok", call_id }))
}

/// Answers a call of a client tool. The same answer again is 200; any other to a call that is not pending is 409.
#[utoipa::path(post, path = "/sessions/{id}/tool-results", tag = "client tools", params(SessionId), request_body = ToolResultRequest,
    responses((status = 200, description = "It is journalled.", body = CallRef)))]
async fn answer_call(session: Owned, Body(request): Body<ToolResultRequest>) -> Reply<CallRef> {
    let call_id = request.call_id;
    session.answer_call(request).await?;
    Ok(Json(CallRef { status: "ok", call_id }))
}
