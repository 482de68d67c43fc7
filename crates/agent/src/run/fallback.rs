//! What a run does when its model is slow, limited or down: wait longer, wait with others, or go on with another model.

use std::time::{Duration, Instant};

use candor_models::{Fault, FaultKind, Model, Rejection, ReplyStream, Request, RetrySettings, Transient};
use candor_protocol::stored::Mends;
use candor_session::{
    State,
    record::{RATE_LIMIT_WAIT, Record},
    state::Conversation,
};

use super::Run;
use crate::rate_limits::{MAX_SHARED_WAIT, Sender};

/// A stall takes minutes to show, so a fallback does not wait for all attempts to end in one.
const STALLS_BEFORE_FALLBACK: u32 = 3;

/// The models that a turn may use, each with its key, in the order in which they are tried.
pub struct ModelChain {
    pub first: Model,
    pub fallbacks: Vec<Model>,
}

impl ModelChain {
    fn get(&self, place: usize) -> Option<&Model> {
        place.checked_sub(1).map_or(Some(&self.first), |place| self.fallbacks.get(place))
    }
}

impl Run {
    /// The model that this run asks. It stays the same for a whole request, whatever the turn's other runs do.
    pub fn model(&self) -> &Model {
        self.turn.models.get(self.model_place()).unwrap_or(&self.turn.models.first)
    }

    /// Between requests: goes over to the model that the journal says the turn has switched to.
    pub fn follow_switch(&self, state: &State) {
        // A compaction between turns starts with the first model, whatever the last turn ended with.
        let switched_to = state.turns.switched_to.as_deref().filter(|_| self.by.turn.is_some());
        if let Some(place) = self.turn.models.fallbacks.iter().position(|model| Some(model.name()) == switched_to) {
            self.set_model_place(place + 1);
        }
    }

    /// Makes one attempt, with more patience for each stall that this run has met.
    pub async fn stream(&self, request: &Request<'_>, mends: Mends) -> Result<ReplyStream, Fault> {
        let stalls = self.session.journal.read(|state| state.agent(self.by.agent).progress.stalls);
        self.model().after_stalls(stalls).mended(mends).stream(request).await
    }

    /// The wait after `failed_attempts` at a request of `tokens`. Other sessions hear of a rate limit from here.
    pub fn retry_delay(&self, failed_attempts: u32, fault: &Fault, tokens: u64) -> Duration {
        let services = &self.session.services;
        let delay = services.settings.retry.delay(failed_attempts, fault);
        // A compaction between turns waits for nobody, so nobody waits for it.
        if fault.kind != FaultKind::Transient(Transient::RateLimited) || self.by.turn.is_none() {
            return delay;
        }
        let in_line = services.rate_limits.refused(self.sender(tokens), delay, Instant::now());
        in_line.min(RetrySettings::MAX_PROVIDER_DELAY.max(delay))
    }

    /// Puts off the request that was just `Asked`, if another has met a rate limit that it would meet too.
    pub fn put_off_for_rate_limit(&self, measure: impl FnOnce(&Conversation) -> u64) -> bool {
        let services = &self.session.services;
        if !services.rate_limits.stands(self.model(), Instant::now()) {
            return false;
        }
        let (tokens, faults, head) = self.session.journal.read(|state| {
            let agent = state.agent(self.by.agent);
            (measure(&agent.conversation), agent.progress.faults, state.head)
        });
        let Some(hold) = services.rate_limits.hold(self.sender(tokens), Instant::now()) else { return false };
        if faults.put_off >= services.settings.retry.max_attempts {
            return false;
        }
        let retrying =
            |delay: Duration| Record::retrying(faults.attempt(), delay.as_millis() as u64, RATE_LIMIT_WAIT, head);
        let limited = Fault::new(FaultKind::Transient(Transient::RateLimited));
        if !(hold.is_long && self.fall_back(&limited, None, Some(retrying(Duration::ZERO)))) {
            self.append(retrying(hold.delay));
        }
        true
    }

    /// Goes on with the next model if `fault` shows this one to be unavailable or out of credit, and says whether it did.
    /// `wait` is the time until another attempt, if there would be one. `voiding` is journalled ahead of the switch.
    pub fn fall_back(&self, fault: &Fault, wait: Option<Duration>, voiding: Option<Record>) -> bool {
        let place = self.model_place();
        let Some(next) = self.turn.models.get(place + 1) else { return false };
        self.session.journal.write(|journal| {
            let progress = &journal.agent(self.by.agent).progress;
            let stalls = progress.stalls.min(progress.faults.transient) + 1;
            let is_out = gives_way(fault, wait, stalls, place > 0);
            self.follow_switch(journal);
            // Another of the turn's runs has given this model up while the request was on its way.
            let has_followed = self.model_place() != place;
            if !is_out && !has_followed {
                return false;
            }
            if let Some(record) = voiding {
                journal.append(self.by, record);
            }
            if !has_followed {
                journal.append(self.by, Record::Switched { model: next.name().into(), code: fault.code().into() });
                self.set_model_place(place + 1);
            }
            true
        })
    }

    /// The same for a request that was just `Asked`, and cannot be made to fit the model's window.
    pub fn fall_back_for_size(&self) -> bool {
        let fault = Fault::new(FaultKind::ContextOverflow { window: None });
        let (faults, head) =
            self.session.journal.read(|state| (state.agent(self.by.agent).progress.faults, state.head));
        self.fall_back(&fault, None, Some(Record::retrying(faults.attempt(), 0, fault.code(), head)))
    }

    /// Whether this run is on a fallback, and `fault` shows that one to be down as well.
    pub fn has_lost_fallback(&self, fault: &Fault) -> bool {
        use {Rejection::*, Transient::*};
        self.model_place() > 0
            && matches!(
                fault.kind,
                FaultKind::Transient(Connect | RateLimited | Overloaded | Server | Stalled)
                    | FaultKind::Rejected(NotFound | Certificate | Redirect)
            )
    }

    fn sender(&self, tokens: u64) -> Sender<'_> {
        let session = &self.session;
        Sender { model: self.model(), tenant: &session.tenant, session: &session.id, agent: self.by.agent, tokens }
    }
}

/// Whether a model makes way for the next after `fault`. `stalls` counts this attempt as one.
fn gives_way(fault: &Fault, wait: Option<Duration>, stalls: u32, is_fallback: bool) -> bool {
    match fault.kind {
        FaultKind::Transient(Transient::Stalled) if stalls >= STALLS_BEFORE_FALLBACK => true,
        FaultKind::Transient(_) => wait.is_none_or(|wait| wait > MAX_SHARED_WAIT),
        _ if wait.is_some() => false,
        FaultKind::Quota | FaultKind::ShortOfCredit { .. } | FaultKind::AboveTokenRate { .. } => true,
        FaultKind::Rejected(Rejection::Policy) => false,
        _ if fault.is_outage_without_retry() => true,
        // The first model's user must hear what to fix. A fallback that is of no use must not block the next.
        _ => is_fallback,
    }
}
