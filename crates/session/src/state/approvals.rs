//! Who waits for an answer, what was answered, and what is granted for the rest of the session.

use std::collections::VecDeque;

use candor_protocol::{Approval, ApprovalScope, PendingApproval};

use crate::record::{Answer, Entry, Grant};

/// How many answers are kept, to know a repeat by.
const MAX_ANSWERS: usize = 256;
/// Past this, the oldest grant lapses and asks again.
const MAX_GRANTS: usize = 256;

#[derive(Debug, Default)]
pub struct Approvals {
    pending: Vec<(PendingApproval, Option<Grant>)>,
    answers: VecDeque<Answer>,
    grants: VecDeque<(Grant, ApprovalScope)>,
}

impl Approvals {
    pub fn pending(&self) -> impl Iterator<Item = &PendingApproval> {
        self.pending.iter().map(|(pending, _)| pending)
    }

    pub fn answer(&self, request_id: &str) -> Option<&Answer> {
        self.answers.iter().rfind(|answer| answer.request_id == request_id)
    }

    pub fn covers(&self, wanted: &Grant) -> bool {
        self.grants.iter().any(|(held, scope)| held.covers(*scope, wanted))
    }

    pub(super) fn asked(&mut self, entry: &Entry, approval: &Approval, grant: Option<Grant>) {
        let (turn_id, agent_id) = (entry.by.turn, entry.by.agent);
        self.pending
            .push((PendingApproval { approval: approval.clone(), turn_id, agent_id, requested_at: entry.at }, grant));
    }

    pub(super) fn answered(&mut self, answer: &Answer) {
        let asked = self.pending.extract_if(.., |(pending, _)| pending.approval.request_id == answer.request_id);
        let grants = asked.filter_map(|(_, grant)| Some((grant?, answer.scope)));
        self.grants.extend(grants.filter(|_| answer.approved && answer.scope != ApprovalScope::Once));
        self.grants.drain(..self.grants.len().saturating_sub(MAX_GRANTS));
        self.answers.push_back(answer.clone());
        self.answers.drain(..self.answers.len().saturating_sub(MAX_ANSWERS));
    }
}
