//! A compaction that a client asks for between turns: a summary takes the place of the conversation.

use std::sync::Arc;

use candor_protocol::{AgentId, LeftOut, TrimReason};
use candor_session::{
    ending::{Cancel, Cause, Ending},
    record::Author,
};

use super::{SessionHandle, admission::between_turns, command::Command};
use crate::{
    Refusal,
    context::{self, ContextLimits, Plan},
    live::LiveSession,
    pipeline,
    run::RunHandle,
};

impl SessionHandle {
    pub async fn compact(&self) -> Result<LeftOut, Refusal> {
        if self.tenant.is_out_of_tokens(self.manager.store()).await? {
            return Err(Refusal::over_limit("tokens_per_day", 3600));
        }
        self.send(Command::Compact).await
    }
}

pub async fn compact(session: &Arc<LiveSession>) -> Result<LeftOut, Refusal> {
    let _exclusive = between_turns(session).await?;
    let conversation = session.journal.read(|state| state.agent(AgentId::ROOT).conversation.clone());
    if conversation.items.len() < 2 {
        return Ok(LeftOut::default());
    }
    let handle = RunHandle::new(session, Author::SESSION, Arc::default());
    let summarise = async {
        let run = pipeline::prepare(&handle, &Default::default()).await?;
        let limits = session
            .journal
            .read(|state| ContextLimits::new(run.model(), state, AgentId::ROOT, &run.turn.system_prompt, &[]));
        let plan = Plan::Summarise { items: conversation.items.len() };
        context::carry_out(&run, &conversation, &limits, TrimReason::Tokens, plan).await
    };
    session.journal.write(|journal| journal.compaction = Some(handle.halt.clone()));
    let outcome = summarise.await;
    session.journal.write(|journal| journal.compaction = None);
    match outcome {
        Ok(left_out) => session.journal.commit(|_| Ok(left_out)).await?,
        Err(_) => Err(match handle.halt.ending(&handle.origin()) {
            Some(Ending::Failed(Cause::Cancelled(_) | Cause::Interrupted(_), _)) => {
                Refusal::conflict("cannot_compact", "The compaction was stopped, and the conversation is as it was.")
            }
            Some(Ending::Failed(cause, origin)) => Refusal::conflict("cannot_compact", cause.sentence(&origin)),
            _ => Refusal::moved(),
        }),
    }
}

/// For a deletion, which needs the lock that a compaction holds.
pub fn stop_compaction(session: &LiveSession) {
    session.journal.write(|journal| {
        if journal.compaction.is_some() {
            journal.stop_turn(Cause::Cancelled(Cancel::Deleted));
        }
    });
}
