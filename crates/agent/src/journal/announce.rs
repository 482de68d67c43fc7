//! The webhook messages that go into the outbox with a commit. They are made from records, and hold no payload.

use candor_protocol::{Completion, WebhookEvent, WebhookMessage};
use candor_session::record::{Entry, Record, Verdict};
use candor_store::{Announcement, TenantId};
use candor_webhooks::Receivers;

/// One for each entry that a receiver may want. `receivers` are the operator's; only the store knows the tenant's.
pub fn announcements(
    receivers: &Receivers,
    tenant: &TenantId,
    session_id: &str,
    entries: &[Entry],
) -> Vec<Announcement> {
    let announce = |entry: &Entry| {
        let kind = kind_of(entry)?;
        let receivers = receivers.wanting(kind);
        (!receivers.is_empty() || !tenant.is_local()).then(|| {
            let body = serde_json::json!(message(kind, tenant, session_id, entry)).to_string();
            Announcement { tenant: tenant.clone(), event: entry.id, kind, body, receivers }
        })
    };
    entries.iter().filter_map(announce).collect()
}

/// A child's beginning and ending are not its turn's, but its approval or question needs a person as much as the root's does.
fn kind_of(entry: &Entry) -> Option<WebhookEvent> {
    Some(match &entry.record {
        Record::Began(_) | Record::Withdrawn(_) => WebhookEvent::TurnBegin,
        Record::Ended(ended) if entry.by.agent.is_root() => match ended.verdict {
            Verdict::Failed(_) => WebhookEvent::Error,
            _ => WebhookEvent::TurnEnd,
        },
        Record::ApprovalAsked { .. } => WebhookEvent::ApprovalRequest,
        Record::ApprovalAnswered(_) => WebhookEvent::ApprovalResponse,
        Record::QuestionAsked(_) => WebhookEvent::QuestionAsked,
        Record::TaskEnded(_) => WebhookEvent::TaskEnded,
        Record::Closed => WebhookEvent::SessionClosed,
        _ => return None,
    })
}

fn message(kind: WebhookEvent, tenant: &TenantId, session_id: &str, entry: &Entry) -> WebhookMessage {
    let (completion_status, code, effects) = match &entry.record {
        Record::Ended(ended) => match &ended.verdict {
            Verdict::Completed { effects, .. } => (Some(Completion::Completed), None, Some(effects)),
            Verdict::Blocked { effects, .. } => (Some(Completion::Blocked), None, Some(effects)),
            Verdict::Failed(failure) => (None, Some(failure.code), Some(&failure.effects)),
        },
        _ => (None, None, None),
    };
    WebhookMessage {
        kind,
        session_id: session_id.to_owned(),
        turn_id: entry.by.turn,
        event_id: entry.id,
        timestamp: entry.at,
        tenant: (!tenant.is_local()).then(|| tenant.to_string()),
        completion_status,
        code,
        effects: effects.map(|effects| effects.abridged()),
        task_id: if let Record::TaskEnded(task) = &entry.record { Some(task.task_id) } else { None },
    }
}
