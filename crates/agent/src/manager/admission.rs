//! Which prompts get in, and how turns are called off. Each decision is made and journalled under one lock.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use candor_protocol::{AgentId, Budget, IfBusy, TenantLimits, TurnId};
use candor_session::{
    ending::{Cancel, Cause},
    record::{Author, Idempotency, Prompt, Record},
    state::Admitted,
};
use candor_store::{SessionKey, SessionRow, Store, TenantId};
use serde::{Deserialize, Serialize};

use super::uploads::Staged;
use crate::{
    HookPoint, Refusal, RefusalKind, Tenant, hooks::Topic, journal::JournalWriter, live::LiveSession, lock, pipeline,
};

const MAX_QUEUED: usize = 32;
const MAX_STEERS: usize = 100;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Admission {
    pub admitted: Admitted,
    /// Its `Idempotency-Key` had been seen, and nothing new was journalled.
    pub is_repeat: bool,
}

/// The sessions that have a prompt on its way in. They count as running, so a burst cannot slip past a limit together.
#[derive(Default)]
pub struct Arrivals(Mutex<Vec<(TenantId, SessionKey)>>);

pub struct Arrival<'a>(&'a Arrivals, SessionKey);

impl Arrivals {
    /// Also returns the tenant's sessions that arrived ahead of this one.
    pub fn join(&self, row: &SessionRow) -> (Arrival<'_>, HashSet<SessionKey>) {
        let mut all = lock(&self.0);
        let ahead = all.iter().filter(|(tenant, _)| *tenant == row.tenant).map(|(_, key)| *key).collect();
        all.push((row.tenant.clone(), row.key));
        (Arrival(self, row.key), ahead)
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        let mut all = lock(&self.0.0);
        all.iter().position(|(_, key)| *key == self.1).map(|place| all.swap_remove(place));
    }
}

/// The limit that one more turn in `session` would pass, if any.
pub async fn over_limit(
    store: &Store,
    tenant: &Tenant,
    limits: &TenantLimits,
    session: SessionKey,
    mut running: HashSet<SessionKey>,
) -> Result<Option<Refusal>, Refusal> {
    if tenant.is_out_of_tokens(store).await? {
        return Ok(Some(Refusal::over_limit("tokens_per_day", 3600)));
    }
    running.extend(store.tenant(tenant.id().clone()).running_sessions().await.map_err(Refusal::storage)?);
    running.remove(&session);
    Ok((running.len() as u64 >= limits.running_turns).then(|| Refusal::over_limit("running_turns", 5)))
}

/// `refusal`, such as that of a tenant's limit, applies only if the prompt is not a repeat, which costs nothing.
pub async fn prompt(
    session: &Arc<LiveSession>,
    mut prompt: Arc<Prompt>,
    images: Option<Staged>,
    if_busy: IfBusy,
    mut refusal: Option<Refusal>,
) -> Result<Admission, Refusal> {
    if if_busy == IfBusy::Reject
        && prompt.idempotency.is_none()
        && session.journal.read(|journal| journal.compaction.is_some())
    {
        return Err(Refusal::conflict("compacting", "The session is being compacted. Wait for that, or cancel it."));
    }
    if session.services.settings.hooks.has(HookPoint::Prompt, None) {
        // Hooks hear only of a prompt that is new, and that nothing else would refuse.
        if let Some(repeat) = check_ahead(session, &prompt, if_busy, refusal).await? {
            return Ok(repeat);
        }
        // The same request may get in while they think, and then this one is its repeat.
        refusal = ask_hooks(session, Arc::make_mut(&mut prompt), if_busy).await.err();
    }
    let _exclusive = session.exclusive.lock().await;
    if let Some(images) = images {
        // Images must be in place before a record names them, and a refused prompt must leave none. So decide first.
        if let Some(repeat) = check_ahead(session, &prompt, if_busy, refusal.clone()).await? {
            return Ok(repeat);
        }
        images.give_to(session, &prompt.images).await?;
    }
    admit(session, prompt.idempotency.clone(), refusal, |journal| {
        let (id, mut prompt) = (TurnId(journal.next_id()), prompt);
        Arc::make_mut(&mut prompt).on_restart = session.services.settings.on_restart_of(journal.options());
        match placement(journal, if_busy)? {
            Placement::Begin => pipeline::begin(session, journal, id, prompt),
            Placement::Steer(running) => {
                journal.append(Author::root(running), Record::Steered(prompt));
                return Ok(running);
            }
            Placement::Queue => {
                let interrupts = if_busy == IfBusy::Interrupt;
                journal.append(Author::root(id), Record::Queued { prompt, interrupts });
                if interrupts {
                    journal.stop_turn(Cause::Cancelled(Cancel::ByPrompt));
                }
            }
        }
        Ok(id)
    })
    .await
}

/// Refuses the prompt as admission would now, and journals nothing. If it is a repeat, this gives the first one's admission.
async fn check_ahead(
    session: &Arc<LiveSession>,
    prompt: &Prompt,
    if_busy: IfBusy,
    refusal: Option<Refusal>,
) -> Result<Option<Admission>, Refusal> {
    let decision =
        session.journal.commit(|journal| match screen(session, journal, prompt.idempotency.as_ref(), refusal)? {
            None => placement(journal, if_busy).map(|_| None),
            repeat => Ok(repeat),
        });
    decision.await?
}

/// Hooks are asked before anything is journalled, so a prompt that they refuse is never stored or shown to a model.
async fn ask_hooks(session: &LiveSession, prompt: &mut Prompt, if_busy: IfBusy) -> Result<(), Refusal> {
    let turn = session.journal.read(|state| state.turns.running_id()).filter(|_| if_busy == IfBusy::Steer);
    let verdict = session.ask_hooks(Author { turn, agent: AgentId::ROOT }, Topic::Prompt(&prompt.text)).await?;
    prompt.context = verdict.text();
    // There is nobody to ask but the sender, so `ask` refuses too.
    match (verdict.decision, &verdict.failure) {
        (None, _) => Ok(()),
        (_, Some(_)) => Err(Refusal::new(RefusalKind::Forbidden, "hook_failed", verdict.refusal("this prompt"))),
        (_, None) => Err(Refusal::new(RefusalKind::Forbidden, "denied_by_hook", verdict.refusal("this prompt"))),
    }
}

/// Where a new prompt goes.
enum Placement {
    Begin,
    Steer(TurnId),
    Queue,
}

fn placement(journal: &JournalWriter, if_busy: IfBusy) -> Result<Placement, Refusal> {
    let turns = &journal.turns;
    // A turn that has already chosen its ending can no longer be steered, so the prompt follows it instead.
    let steerable = turns.running_id().filter(|_| !journal.is_ending());
    match (if_busy, steerable) {
        _ if !turns.in_progress() => Ok(Placement::Begin),
        (IfBusy::Reject, _) => Err(busy()),
        (IfBusy::Steer, Some(_)) if journal.agent(AgentId::ROOT).conversation.requests.len() > MAX_STEERS => {
            Err(Refusal::conflict("queue_full", format!("A request can be steered at most {MAX_STEERS} times.")))
        }
        (IfBusy::Steer, Some(running)) => Ok(Placement::Steer(running)),
        _ if turns.queue.len() >= MAX_QUEUED => {
            Err(Refusal::conflict("queue_full", format!("At most {MAX_QUEUED} turns can wait.")))
        }
        _ => Ok(Placement::Queue),
    }
}

pub async fn resume(
    session: &Arc<LiveSession>,
    budget: Option<Budget>,
    idempotency: Option<Idempotency>,
    over_limit: Option<Refusal>,
) -> Result<Admission, Refusal> {
    let _exclusive = session.exclusive.lock().await;
    admit(session, idempotency.clone(), over_limit, |journal| {
        journal.check_idle()?;
        let nothing =
            || Refusal::conflict("nothing_to_resume", "The last turn neither failed nor was blocked. Send a prompt.");
        let (earlier, asked) = journal.turns.resumable.clone().ok_or_else(nothing)?;
        let prompt = Prompt {
            resumed_from: Some(earlier),
            output_schema: asked.output_schema.clone(),
            budget: budget.unwrap_or(asked.budget),
            idempotency,
            on_restart: session.services.settings.on_restart_of(journal.options()),
            ..Prompt::default()
        };
        let id = TurnId(journal.next_id());
        pipeline::begin(session, journal, id, Arc::new(prompt));
        Ok(id)
    })
    .await
}

/// The caller holds the session's `exclusive` lock.
async fn admit(
    session: &Arc<LiveSession>,
    idempotency: Option<Idempotency>,
    refusal: Option<Refusal>,
    place: impl FnOnce(&mut JournalWriter) -> Result<TurnId, Refusal>,
) -> Result<Admission, Refusal> {
    let decision = session.journal.commit(|journal| {
        if let Some(repeat) = screen(session, journal, idempotency.as_ref(), refusal)? {
            return Ok(repeat);
        }
        let at = journal.next_id();
        Ok(Admission { admitted: Admitted { turn: place(journal)?, at }, is_repeat: false })
    });
    decision.await?
}

/// The checks that every request for a turn passes. If it is a repeat, this gives the first one's admission.
fn screen(
    session: &LiveSession,
    journal: &JournalWriter,
    idempotency: Option<&Idempotency>,
    refusal: Option<Refusal>,
) -> Result<Option<Admission>, Refusal> {
    if let Some((sent, (digest, admitted))) =
        idempotency.and_then(|sent| Some((sent, journal.turns.by_key(&sent.key)?)))
    {
        let repeat = Admission { admitted: *admitted, is_repeat: true };
        return if *digest == sent.digest { Ok(Some(repeat)) } else { Err(key_reused()) };
    }
    journal.check_open()?;
    if session.services.draining.is_cancelled() {
        return Err(Refusal::draining());
    }
    refusal.map_or(Ok(None), Err)
}

/// The turn that was stopped or withdrawn, if there was one.
pub async fn cancel(session: &Arc<LiveSession>, named: Option<TurnId>) -> Result<Option<TurnId>, Refusal> {
    let decision = session.journal.commit(|journal| {
        let turns = &journal.turns;
        if named.is_some_and(|id| !turns.all.contains_key(&id)) {
            return Err(Refusal::not_found("turn"));
        }
        let Some(id) = named.or(turns.running_id()).or(turns.queue.front().map(|waiting| waiting.id)) else {
            journal.stop_turn(Cause::Cancelled(Cancel::ByClient));
            return Ok(None);
        };
        if turns.running_id() == Some(id) {
            journal.stop_turn(Cause::Cancelled(Cancel::ByClient));
        } else if turns.queue.iter().any(|waiting| waiting.id == id) {
            let still_running = session.workspace.may_have_processes(journal.may_have_started_processes());
            journal.append_all(|state| state.close_queued(id, Cancel::ByClient, still_running));
        } else {
            return Ok(None);
        }
        Ok(Some(id))
    });
    decision.await?
}

/// Keeps turns out for as long as the guard lives.
pub async fn between_turns(session: &LiveSession) -> Result<tokio::sync::MutexGuard<'_, ()>, Refusal> {
    let exclusive = session.exclusive.lock().await;
    session.journal.read(|journal| journal.check_idle()).map(|()| exclusive)
}

pub fn key_reused() -> Refusal {
    Refusal::invalid("Idempotency-Key", "this key came with a different request. Use a new key")
}

pub fn busy() -> Refusal {
    Refusal::conflict(
        "turn_in_progress",
        "A turn is in progress. Wait for its ending, cancel it, or prompt with `if_busy`.",
    )
}

impl JournalWriter {
    pub fn check_open(&self) -> Result<(), Refusal> {
        if self.deleting || self.closed { Err(Refusal::not_found("session")) } else { Ok(()) }
    }

    pub fn check_idle(&self) -> Result<(), Refusal> {
        self.check_open()?;
        if self.turns.in_progress() { Err(busy()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use candor_protocol::Timestamp;
    use candor_session::record::Entry;

    use super::*;

    #[test]
    fn a_session_that_another_node_has_closed_admits_nothing() {
        let mut journal = JournalWriter::new(Default::default());
        assert_eq!(journal.check_idle(), Ok(()));
        journal.catch_up(&Entry { id: 1, at: Timestamp::now(), by: Author::SESSION, record: Record::Closed });
        assert_eq!(journal.check_idle(), Err(Refusal::not_found("session")));
    }
}
