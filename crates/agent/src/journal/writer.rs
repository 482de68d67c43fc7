//! The locked part of a journal: a session's state, with the records that are on their way to the store.

use std::{mem, ops::Deref, sync::Arc, time::Instant};

use candor_protocol::{CallId, SessionOptions, Timestamp, TurnId};
use candor_session::{
    State,
    ending::Cause,
    record::{Author, CallResult, Entry, Idempotency, Record, format_of},
};
use candor_store::Status;

use crate::{Refusal, halt::Halt};

/// Deltas stop merging at this size, which bounds an event.
const MAX_MERGED_BYTES: usize = 64 * 1024;

/// Whoever holds the journal's lock decides from the state and appends in one step, so admission is atomic.
///
/// The state runs ahead of the store. Nothing learnt from it may be shown, and no tool started, until it is committed.
pub struct JournalWriter {
    state: State,
    options: Arc<SessionOptions>,
    /// The stop signal of the running turn, while it has a task here.
    pub halt: Option<Arc<Halt>>,
    /// The stop signal of a compaction that a client asked for.
    pub compaction: Option<Arc<Halt>>,
    /// The session is being deleted, and admits nothing more.
    pub deleting: bool,
    /// This node has the lease, or is about to, so its state is the truth.
    pub held: bool,
    /// Why this copy of the session was given up. Nothing more of it reaches the store.
    pub abandoned: Option<Cause>,
    /// This node is about to stop, and has left the running turn for another.
    pub handed_over: bool,
    /// The turn that the store knows to be running on this node.
    pub committed_turn: Option<TurnId>,
    /// No turn is started for a task's end before this, since a try is under way or was refused.
    pub next_wake: Option<Instant>,
    /// The committer has taken what was pending, and the store has yet to confirm it.
    pub(super) is_committing: bool,
    pending: Pending,
}

/// What the next commit takes.
#[derive(Default)]
pub struct Pending {
    pub entries: Vec<Entry>,
    pub options: Option<Arc<SessionOptions>>,
    wanted: CommitUrgency,
    announced: CommitUrgency,
}

impl Pending {
    /// The format that the session's readers need from this commit on, if that is more than the first.
    pub fn format(&self) -> Option<u32> {
        let of_records = self.entries.iter().map(Entry::format);
        of_records.chain(self.options.as_deref().map(format_of)).max().filter(|&format| format > 1)
    }
}

/// How soon the pending records should be committed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommitUrgency {
    #[default]
    Nothing,
    /// Within the committer's linger, so that a burst of tokens costs one row.
    Soon,
    Now,
}

impl JournalWriter {
    pub fn new(options: SessionOptions) -> Self {
        Self {
            state: State::default(),
            options: Arc::new(options),
            halt: None,
            compaction: None,
            deleting: false,
            held: false,
            abandoned: None,
            handed_over: false,
            committed_turn: None,
            next_wake: None,
            is_committing: false,
            pending: Pending::default(),
        }
    }

    /// The summary that the store keeps beside the records.
    pub fn status(&self) -> Status {
        let pending_approval = self.approvals.pending().next().is_some();
        Status {
            turn_in_progress: self.turns.in_progress(),
            pending_approval,
            closed: self.closed,
            wake_at: self.parked_until().filter(|_| !self.handed_over).unwrap_or_default(),
        }
    }

    /// If the running turn has no task here, and needs none: when it next will.
    pub fn parked_until(&self) -> Option<Timestamp> {
        self.halt.is_none().then(|| self.waits_until(&self.options, self.head_at))?
    }

    /// Whether this node must have the session's lease once `pending` is committed.
    pub fn needs_node(&self, pending: &Pending) -> bool {
        // Two nodes can add the very same record to a parked turn, such as a claim. Only the lease shows whose went in,
        // so the first commit takes it, and a later one gives it back.
        if self.committed_turn.is_none() && self.turns.in_progress() && !pending.entries.is_empty() {
            return true;
        }
        if self.handed_over && self.halt.is_none() && self.goes_on() {
            // Background tasks on a runner go with the turn.
            return self.options.runner.is_none() && self.is_busy_outside_turn();
        }
        if self.parked_until().is_some() { self.is_busy_outside_turn() } else { self.is_busy() || self.is_wake_due() }
    }

    /// Whether a task's end has yet to start its turn.
    pub fn is_wake_due(&self) -> bool {
        self.wake_due(&self.options).is_some()
    }

    pub fn options(&self) -> &Arc<SessionOptions> {
        &self.options
    }

    /// Refuses a key that another node has used since the request was let in. Routed again, it gets that one's result.
    pub fn check_unused(&self, sent: Option<&Idempotency>) -> Result<(), Refusal> {
        if sent.is_some_and(|sent| self.requests.by_key(&sent.key).is_some()) { Err(Refusal::moved()) } else { Ok(()) }
    }

    pub fn append(&mut self, by: Author, record: Record) {
        // A reply's last records go with what follows them: the start of its calls, or the turn's ending.
        let can_wait = matches!(
            record,
            Record::Text(_)
                | Record::Thinking(_)
                | Record::Output { .. }
                | Record::CallOpened { .. }
                | Record::Asked { .. }
                | Record::Attempted(_)
                | Record::CallMade { .. }
        );
        self.want(if can_wait { CommitUrgency::Soon } else { CommitUrgency::Now });
        let mut entry = Entry { id: self.state.next_id(), at: Timestamp::now(), by, record };
        if let Some(last) = self.pending.entries.last_mut().filter(|last| last.by == by)
            && merge(&mut last.record, &entry.record)
        {
            entry.id = last.id;
            self.state.apply(&entry);
        } else {
            self.state.apply(&entry);
            self.pending.entries.push(entry);
        }
    }

    /// Appends what `next` asks for, until it asks for nothing.
    pub fn append_all(&mut self, next: impl Fn(&State) -> Option<(Author, Record)>) {
        while let Some((by, record)) = next(&self.state) {
            self.append(by, record);
        }
    }

    /// Gives a call its one result. A second is dropped.
    pub fn settle(&mut self, id: CallId, result: CallResult) {
        if let Some(call) = self.state.calls.get(id).filter(|_| self.state.calls.is_open(id)) {
            self.append(call.by, call.settled(id, result));
        }
    }

    /// Whether the session has run a command, or has an MCP server that runs as one.
    pub fn may_have_started_processes(&self) -> bool {
        self.calls.has_run_a_command() || self.options.has_mcp_programs()
    }

    /// Stored with the next commit.
    pub fn set_options(&mut self, options: SessionOptions) {
        self.options = Arc::new(options);
        self.pending.options = Some(self.options.clone());
    }

    /// Commits at once, even if there is nothing to write but the lease.
    pub fn hurry(&mut self) {
        self.want(CommitUrgency::Now);
    }

    fn want(&mut self, urgency: CommitUrgency) {
        self.held = true;
        self.pending.wanted = self.pending.wanted.max(urgency);
    }

    /// Folds in what another node, or an earlier run of the server, committed.
    pub fn catch_up(&mut self, entry: &Entry) {
        if !self.held && entry.id == self.state.next_id() {
            self.state.apply(entry);
        }
    }

    pub fn catch_up_options(&mut self, options: SessionOptions) {
        if !self.held {
            self.options = Arc::new(options);
        }
    }

    /// What the committer has yet to be told.
    pub fn announce(&mut self) -> CommitUrgency {
        let pending = &mut self.pending;
        if pending.wanted > mem::replace(&mut pending.announced, pending.wanted) {
            pending.wanted
        } else {
            CommitUrgency::Nothing
        }
    }

    pub fn has_pending(&self) -> bool {
        self.pending.wanted != CommitUrgency::Nothing
    }

    pub fn take_pending(&mut self) -> Option<Pending> {
        let pending = (self.has_pending() && self.abandoned.is_none()).then(|| mem::take(&mut self.pending))?;
        self.is_committing = true;
        Some(pending)
    }
}

/// The state can be read through the writer, but changes only by [`JournalWriter::append`].
impl Deref for JournalWriter {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

/// Adds `next` to `last`, if they are neighbouring deltas of one kind.
fn merge(last: &mut Record, next: &Record) -> bool {
    let (text, more) = match (last, next) {
        (Record::Text(text), Record::Text(more)) | (Record::Thinking(text), Record::Thinking(more)) => (text, more),
        (
            Record::Output { call, stream, text },
            Record::Output { call: next_call, stream: next_stream, text: more },
        ) if (*call, *stream) == (*next_call, *next_stream) => (text, more),
        _ => return false,
    };
    let fits = text.len() + more.len() <= MAX_MERGED_BYTES;
    if fits {
        text.push_str(more);
    }
    fits
}
