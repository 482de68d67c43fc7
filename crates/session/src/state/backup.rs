//! Closes a journal that came from a backup. The server went on after the backup was made, so whatever was open or
//! could be resumed then may since have done anything.

use std::sync::Arc;

use candor_protocol::{AgentId, CallState, Effects, EffectsState, Retry, ToolKind, TurnId};

use super::{Closing, State};
use crate::record::{Author, Prompt, Record};

impl State {
    /// The next record that closes the session, or nothing once all is closed. Unlike [`Self::close_orphan`], it gives
    /// every turn the ending of `closing`, and never says that a queued one did not run.
    pub fn close_restored(&self, closing: &Closing) -> Option<(Author, Record)> {
        let running = || self.close_run(Author::root(self.turns.running_id()?), closing);
        self.close_lost_command(closing).or_else(running).or_else(|| self.close_restored_queue(closing))
    }

    fn close_restored_queue(&self, closing: &Closing) -> Option<(Author, Record)> {
        let waiting = self.turns.queue.front()?;
        let record = match self.turns.all.get(&waiting.id)?.began {
            None => Record::Withdrawn(waiting.prompt.clone()),
            Some(_) => {
                let closing = Closing { after: None, ..closing.clone() };
                Record::Ended(Box::new(self.ended(waiting.id, AgentId::ROOT, &closing)))
            }
        };
        Some((Author::root(waiting.id), record))
    }

    /// The record that ends a revert which was under way, without finishing it. A `repo_path` is not in the backup, and
    /// to finish the revert there would replace whatever has been done since.
    pub fn give_up_revert(&self) -> Option<(Author, Record)> {
        let work = self.file_work.as_ref()?;
        let error = Some(
            "The session was restored from a backup that was made meanwhile. Some files may not be put back.".into(),
        );
        let (skipped, left_out) = (work.skipped.clone(), work.left_out.clone());
        Some((Author::SESSION, Record::FilesRestored { skipped, error, left_out, revert: self.last_revert() }))
    }

    /// Whether a restore has ended a turn that carries on from this one, which may so have done more than it reported.
    pub fn is_resumed_unvouched(&self, id: TurnId) -> bool {
        let mut later = self.turns.all.range(id..).skip(1).map(|(_, turn)| turn);
        later.find(|turn| turn.effects_from <= id.0 && turn.began.is_some()).is_some_and(|turn| turn.is_unvouched)
    }

    /// Begins a turn that stands for a resume of the last one, which a client may have asked for after the backup.
    /// Closing it then takes back that turn's word that a retry is harmless, and changes no event that was shown.
    pub fn presume_resumed(&self) -> Option<(Author, Record)> {
        let (earlier, asked) = self.turns.resumable.as_ref().filter(|_| !self.turns.in_progress())?;
        let (output_schema, budget) = (asked.output_schema.clone(), asked.budget);
        let prompt = Prompt { resumed_from: Some(*earlier), output_schema, budget, ..Prompt::default() };
        Some((Author::root(TurnId(self.next_id())), Record::Began(Arc::new(prompt))))
    }
}

/// Whether stored effects say more than their calls account for, as those of a restored turn do.
pub(super) fn is_unvouched(effects: &Effects) -> bool {
    let has_unknown_call = effects.calls.iter().any(|call| call.state == CallState::Unknown);
    let has_changed = effects.calls.iter().any(|call| call.state.has_started() && call.kind != ToolKind::Read);
    (effects.state == EffectsState::Unknown && !has_unknown_call) || (effects.retry == Retry::Unsafe && !has_changed)
}
