//! A user's message as a prompt. One that is sent again gets its turn replayed, unless the user asks for another try.

use std::time::Duration;

use candor_agent::{Idempotency, Refusal, SessionHandle};
use candor_protocol::{FailureCode, IfBusy, PromptRequest, ResumeRequest, Retry, Stage, Turn, TurnId, TurnStatus};

use super::{
    entry::Entry,
    input::{CONTEXT, Options, UserMessage},
};
use crate::problem::Problem;

pub struct Prompt {
    request: PromptRequest,
    /// The prompt without its context.
    text: String,
    key: String,
    regenerate: bool,
    has_reply: bool,
}

impl Prompt {
    pub fn new(message: UserMessage, options: &Options) -> Result<Self, Problem> {
        if message.id.is_empty() {
            return Err(Problem::invalid("messages", "the user's message needs an id, so that it never runs twice"));
        }
        if message.text.trim().is_empty() {
            return Err(Problem::invalid("messages", "the user's message needs some text"));
        }
        // A frontend's stop button only drops the connection, so the next message must be able to get through.
        let if_busy = options.if_busy.unwrap_or(IfBusy::Interrupt);
        if if_busy == IfBusy::Steer {
            return Err(Problem::invalid(
                "if_busy",
                "expected interrupt, queue or reject: a message gets its own turn",
            ));
        }
        let (key, UserMessage { text, images, context, regenerate, has_reply, .. }) = (message.key(), message);
        let request = PromptRequest {
            prompt: text.clone() + &context,
            images,
            stream: None,
            if_busy,
            output_schema: options.output_schema.clone(),
            budget: options.budget,
        };
        Ok(Self { request, text, key, regenerate, has_reply })
    }

    /// Each try at a message is named by the turn that it follows, so two requests for it make one turn.
    fn idempotency(&self, after: TurnId) -> Idempotency {
        Idempotency { key: format!("{}{} {after}", Idempotency::OF_MESSAGE, self.key), digest: self.key.clone() }
    }

    fn is_prompt_of(&self, turn: &Turn) -> bool {
        turn.prompt.strip_prefix(&self.text).is_some_and(|rest| rest.is_empty() || rest.starts_with(CONTEXT))
    }

    /// An old message whose id is unknown may have run by another route, or under another id.
    async fn find_by_text(&self, session: &SessionHandle) -> Result<Option<TurnId>, Refusal> {
        let is_old = self.regenerate || self.has_reply;
        if is_old && !session.knows_key(&self.idempotency(TurnId::default()).key).await? {
            for (id, _) in session.turn_ids().await?.into_iter().rev() {
                if self.is_prompt_of(&session.turn(id, Duration::ZERO).await?) {
                    return Ok(Some(id));
                }
            }
        }
        Ok(None)
    }

    pub async fn send(self, session: &SessionHandle) -> Result<Entry, Problem> {
        if let Some(turn) = self.find_by_text(session).await? {
            return self.send_again(session, turn).await;
        }
        let accepted = session.prompt(self.request.clone(), Some(self.idempotency(TurnId::default()))).await?;
        if accepted.turn_id.0 > session.row().head {
            return Ok(Entry::accepted(session, accepted));
        }
        self.send_again(session, accepted.turn_id).await
    }

    async fn send_again(self, session: &SessionHandle, first: TurnId) -> Result<Entry, Problem> {
        let (mut latest, mut is_last) = (session.turn(first, Duration::ZERO).await?, true);
        for (id, is_in_conversation) in session.turn_ids().await?.into_iter().filter(|(id, _)| *id > first) {
            let turn = session.turn(id, Duration::ZERO).await?;
            if turn.resumed_from == Some(latest.turn_id) || (self.regenerate && self.is_prompt_of(&turn)) {
                latest = turn;
            } else if is_in_conversation {
                is_last = false;
                break;
            }
        }
        if !self.regenerate || latest.ended_at.is_none() {
            return Ok(Entry::replay(session, latest.turn_id));
        }
        if !is_last {
            let detail = "Only the last message can be regenerated. Send a new message, or restore a checkpoint.";
            return Err(Refusal::conflict("not_last_message", detail).into());
        }
        self.regenerate(session, latest).await
    }

    /// No call that could change something is ever repeated by this.
    async fn regenerate(self, session: &SessionHandle, last: Turn) -> Result<Entry, Problem> {
        let idempotency = Some(self.idempotency(last.turn_id));
        if last.status != TurnStatus::Completed && !was_withdrawn(&last) {
            match session.resume(ResumeRequest::default(), idempotency.clone()).await {
                // A restore leaves nothing to carry on from.
                Err(refusal) if refusal.code == "nothing_to_resume" => {}
                resumed => {
                    let mut entry = Entry::accepted(session, resumed?);
                    entry.place.carried = Some(last.effects.abridged());
                    return Ok(entry);
                }
            }
        }
        if last.effects.retry == Retry::Unsafe {
            let detail = format!(
                "This answer cannot be regenerated: it ran tools that change things, and they would run again. \
                 /sessions/{}/turns/{} lists them. Send a new message instead.",
                session.row().id,
                last.turn_id
            );
            return Err(Refusal::conflict("retry_unsafe", detail).into());
        }
        let request = PromptRequest { if_busy: IfBusy::Reject, ..self.request };
        Ok(Entry::accepted(session, session.prompt(request, idempotency).await?))
    }
}

/// A turn that never left the queue has nothing to carry on from.
fn was_withdrawn(turn: &Turn) -> bool {
    let failure = turn.failure.as_ref().filter(|failure| failure.code == FailureCode::Cancelled);
    failure.is_some_and(|failure| failure.origin.stage == Stage::ResolveSession) && turn.effects.retry == Retry::Safe
}
