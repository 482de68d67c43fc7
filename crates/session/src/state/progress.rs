//! How far one agent's present run has got. With its open calls, this is all that [`State::next_step`] goes by.
//!
//! [`State::next_step`]: super::State::next_step

use std::time::Duration;

use candor_protocol::{EventId, Timestamp};

use super::{checks::CheckProgress, repeats::Repeats};
use crate::record::{
    AttemptOutcome, CheckedOutput, Entry, LearntLimits, RATE_LIMIT_WAIT, RESTART, Record, STALLED, StopReason, UNUSABLE,
};

/// It starts afresh with each turn, and with each run of a child.
#[derive(Debug, Default)]
pub struct RunProgress {
    /// The failures of the request that is being tried.
    pub faults: Faults,
    /// How often its present model has stalled, in any request.
    pub stalls: u32,
    /// How that request has been mended. The session learns it if a reply comes.
    pub on_trial: Option<Box<LearntLimits>>,
    pub(super) has_asked: bool,
    /// The `Asked` of a request that has been neither answered nor voided.
    pub(super) open_request: Option<EventId>,
    /// When a request that failed may be sent again, and what to add to it.
    pub(super) retry: Option<(Timestamp, Option<String>)>,
    /// The latest reply, until the next request.
    pub(super) reply: Option<LatestReply>,
    pub(super) replies: u32,
    /// How often the model has been told that its answer does not fit the `output_schema`.
    pub(super) bad_outputs: u32,
    pub(super) repeats: Repeats,
    pub(super) checks: CheckProgress,
    /// The last attempt was at a summary, so a retry that follows is the summary's and not the request's.
    is_summarising: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Faults {
    /// Those that may pass, such as an overload.
    pub transient: u32,
    /// Replies that came whole, but could not be used.
    pub unusable: u32,
    /// Refusals after which the request was changed.
    pub repaired: u32,
    /// How often it was put off for a rate limit that another request met. Those were no attempts.
    pub put_off: u32,
}

#[derive(Debug)]
pub(super) struct LatestReply {
    pub stop: StopReason,
    pub has_calls: bool,
    pub output: Option<CheckedOutput>,
    /// Its calls whose `CallMade` is yet to come. The request stays open until there is none.
    calls_due: usize,
}

impl Faults {
    /// The number of the attempt that is under way, from 1.
    pub fn attempt(self) -> u32 {
        self.transient + self.unusable + self.repaired + 1
    }
}

impl RunProgress {
    /// Folds in one of this agent's records.
    pub(super) fn apply(&mut self, entry: &Entry) {
        self.stalls += u32::from(matches!(&entry.record, Record::Retrying { code, .. } if code == STALLED));
        match &entry.record {
            Record::Asked { nudge, .. } => {
                let was_invalid = |reply: LatestReply| matches!(reply.output, Some(CheckedOutput::Invalid(_)));
                self.bad_outputs += u32::from(self.reply.take().is_some_and(was_invalid) && nudge.is_some());
                (self.has_asked, self.open_request, self.retry) = (true, Some(entry.id), None);
            }
            Record::Attempted(attempt) => {
                self.is_summarising = matches!(attempt.outcome, AttemptOutcome::Summary { .. });
                if let AttemptOutcome::Replied { stop, calls, output, .. } = &attempt.outcome {
                    let (stop, output) = (*stop, output.clone());
                    self.reply = Some(LatestReply { stop, has_calls: *calls > 0, output, calls_due: *calls });
                    self.close_request_if_whole();
                }
            }
            Record::CallMade { .. } if entry.by.turn.is_some() => {
                if let Some(reply) = &mut self.reply {
                    reply.calls_due = reply.calls_due.saturating_sub(1);
                }
                self.close_request_if_whole();
            }
            Record::Retrying { code, .. } if code == RESTART => (self.open_request, self.reply) = (None, None),
            Record::Retrying { code, delay_ms, .. } if code == RATE_LIMIT_WAIT => {
                self.faults.put_off += 1;
                (self.open_request, self.retry) = (None, Some((entry.at.plus(Duration::from_millis(*delay_ms)), None)));
            }
            Record::Retrying { code, delay_ms, repaired, nudge, .. } if !self.is_summarising => {
                *match repaired {
                    true => &mut self.faults.repaired,
                    false if UNUSABLE.contains(&code.as_str()) => &mut self.faults.unusable,
                    false => &mut self.faults.transient,
                } += 1;
                // A record's time is rounded down, and a provider's `Retry-After` must not be undercut.
                let delay = Duration::from_millis(delay_ms.saturating_add(u64::from(*delay_ms > 0)));
                (self.open_request, self.retry) = (None, Some((entry.at.plus(delay), nudge.clone())));
            }
            _ => {}
        }
    }

    /// Another model has taken over. It has attempts of its own, and no wait for the one before holds it up.
    pub(super) fn switched(&mut self, now: Timestamp) {
        (self.faults, self.stalls) = Default::default();
        if let Some((at, _)) = &mut self.retry {
            *at = now;
        }
    }

    /// Whether the journal holds a reply, but not all of its calls.
    pub(super) fn has_partial_reply(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.calls_due > 0)
    }

    fn close_request_if_whole(&mut self) {
        if !self.has_partial_reply() && self.open_request.take().is_some() {
            (self.replies, self.faults) = (self.replies + 1, Faults::default());
        }
    }
}
