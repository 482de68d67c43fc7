//! What reverts and restores do to the state, and what is remembered so that each can be undone.

use std::collections::BTreeSet;

use candor_protocol::{CallId, CheckpointId, EventId, RevertId, TaskId, Timestamp, TurnId, stored::SnapshotId};

use super::{Call, Conversation, State, conversation::Urgency, notices};
use crate::record::{Entry, FileWork};

/// A change to the files that was the session's own doing.
#[derive(Debug, Clone)]
pub struct FileSpan {
    /// The turn's ending, or the record that began the revert.
    pub id: EventId,
    pub from: SnapshotId,
    pub to: SnapshotId,
    /// When the turn began and ended, if it was one.
    pub turn: Option<(Timestamp, Timestamp)>,
}

#[derive(Debug, Default)]
pub struct Reverts {
    /// Every revert, restore and undo.
    all: BTreeSet<RevertId>,
    /// Only the latest is kept, since only it can come back.
    replaced: Option<Box<ReplacedHistory>>,
}

/// The conversation that a restore, or the undo of one, took away.
#[derive(Debug)]
struct ReplacedHistory {
    by: RevertId,
    conversation: Conversation,
    turns: Vec<TurnId>,
}

/// What undoing a revert or a restore would bring back.
pub struct Undoable<'a> {
    pub files: Option<&'a FileSpan>,
    pub conversation: bool,
}

impl State {
    /// `None` if there is no such revert.
    pub fn undoable(&self, id: RevertId) -> Option<Undoable<'_>> {
        // Bringing the old conversation back would drop the turns that have run since.
        let has_gone_on = self.turns.all.keys().any(|turn| turn.0 > id.0);
        let conversation = !has_gone_on && self.reverts.replaced.as_ref().is_some_and(|old| old.by == id);
        self.reverts.all.contains(&id).then(|| Undoable { files: self.file_span(id.0), conversation })
    }

    /// The change that the record `id` tells of.
    pub fn file_span(&self, id: EventId) -> Option<&FileSpan> {
        self.file_history.binary_search_by_key(&id, |span| span.id).ok().map(|at| &self.file_history[at])
    }

    /// The revert, restore or undo that was begun last.
    pub fn last_revert(&self) -> Option<RevertId> {
        self.reverts.all.last().copied()
    }

    pub(super) fn begin_file_work(&mut self, id: EventId, files: &Option<FileWork>) {
        self.reverts.all.insert(RevertId(id));
        self.file_work = files.clone();
        if let Some(FileWork { from, to, .. }) = files {
            self.file_history.push(FileSpan { id, from: from.clone(), to: to.clone(), turn: None });
        }
    }

    pub(super) fn restored(&mut self, entry: &Entry, id: CheckpointId, notice: &str) {
        let Some(checkpoint) = self.checkpoints.get(&id) else { return };
        self.go_back(entry, id.0, (checkpoint.conversation.clone(), checkpoint.history.clone()), notice);
    }

    pub(super) fn revert_undone(&mut self, entry: &Entry, id: RevertId, files: &Option<FileWork>, conversation: bool) {
        self.begin_file_work(entry.id, files);
        let notice = notices::revert_undone(files.is_some());
        match self.reverts.replaced.take_if(|old| conversation && old.by == id) {
            Some(old) => self.go_back(entry, id.0, (old.conversation, old.turns), notice),
            None => self.root.conversation.notify(entry.id, notice, Urgency::Later),
        }
    }

    /// Puts in place the conversation and the turns that the session had at the record `then`.
    fn go_back(&mut self, entry: &Entry, then: EventId, history: (Conversation, Vec<TurnId>), notice: &str) {
        self.reverts.replaced = Some(Box::new(ReplacedHistory {
            by: RevertId(entry.id),
            conversation: std::mem::replace(&mut self.root.conversation, history.0),
            turns: std::mem::replace(&mut self.turns.history, history.1),
        }));
        self.turns.resumable = None;
        self.root.files_seen.clear();
        // Going back in the conversation undoes no command, so the warnings stay.
        let doubts = notices::doubts(self.calls.in_doubt(..), &self.root.conversation).unwrap_or_default();
        self.root.conversation.notify(entry.id, format!("{notice}\n{doubts}").trim_end(), Urgency::Later);
        let ended_since = |call: &Call| call.in_background && !call.is_quiet && call.outcome_at > Some(then);
        for (call_id, call) in self.calls.range(..CallId(then)).filter(|(_, call)| ended_since(call)) {
            let task = TaskId(call_id.0);
            self.root.conversation.notify(entry.id, &notices::task_ended_unread(task, call), Urgency::TaskNews(task));
        }
    }
}
