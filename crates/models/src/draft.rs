//! A reply as it is being written. Each API's parser fills one in, and the rules for all of them are here.

use std::{collections::VecDeque, mem};

use candor_protocol::Usage;
use candor_protocol::stored::native::{Part, PartKind};

use crate::{
    Call, FaultKind, Native, Piece, Reply, Stop, ToolSpec, Transient, arguments, history, json,
    reason::Reason,
    think_tags::{Parted, ThinkTags},
};

/// Text, thinking, arguments and signatures together: about two million tokens.
pub(crate) const MAX_REPLY_BYTES: usize = 8 << 20;
pub(crate) const MAX_CALLS: usize = 256;
const MAX_PARTS: usize = 16_384;
/// For a tool's name, which is cut there, and for ids, which are dropped.
const MAX_LABEL_BYTES: usize = 256;

#[derive(Default)]
pub(crate) struct Draft {
    /// What the caller has yet to be told.
    pub pieces: VecDeque<Piece>,
    pub usage: Usage,
    /// Set once the provider has said why the reply ends. From then on it is complete.
    pub stop: Option<Reason>,
    pub native: Native,
    /// The reasoning came in parts of `content`, where Mistral wants it back.
    pub thought_in_content: bool,
    calls: Vec<Call>,
    /// How many calls the caller has been told of.
    opened: usize,
    /// Tools that were offered under another name: that name, and the real one.
    aliases: Vec<(String, String)>,
    tags: ThinkTags,
    has_text: bool,
    /// The model has said, in a field for that purpose, that it declines.
    has_refusal: bool,
    size: usize,
}

impl Draft {
    pub fn new(model: &str, tools: &[ToolSpec]) -> Self {
        let names = tools.iter().map(|tool| (history::tool_name(&tool.name), &tool.name));
        let aliases = names.filter(|(alias, name)| alias != *name);
        Self {
            native: Native { model: model.to_owned(), ..Native::default() },
            aliases: aliases.map(|(alias, name)| (alias.into_owned(), name.clone())).collect(),
            ..Self::default()
        }
    }

    /// How much the model has written. Growth of this, and nothing else, is progress.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Counts bytes that a parser keeps by itself.
    pub fn grow(&mut self, bytes: usize) {
        self.size += bytes;
    }

    pub fn check_bounds(&self) -> Result<(), FaultKind> {
        let fits = self.size <= MAX_REPLY_BYTES && self.native.parts.len() <= MAX_PARTS;
        if fits { Ok(()) } else { Err(FaultKind::Transient(Transient::Oversized)) }
    }

    /// Begins a part, even if the last one is of the same kind.
    pub fn begin(&mut self, kind: PartKind) {
        if kind != PartKind::Text {
            self.flush_text();
        }
        self.native.parts.push(Part { kind, ..Part::default() });
        self.size += 1;
    }

    /// The newest part of a kind. Some servers finish a part only after others have begun.
    pub fn last(&mut self, kind: PartKind) -> Option<&mut Part> {
        self.native.parts.iter_mut().rfind(|part| part.kind == kind)
    }

    /// Notes a reason for the reply's end. A provider may give several.
    pub fn stop_for(&mut self, reason: Reason) {
        self.stop = Some(self.stop.map_or(reason, |earlier| earlier.or_graver(reason)));
    }

    /// Whether no text has come yet, not even thinking in tags.
    pub fn is_wordless(&self) -> bool {
        self.tags.is_at_start()
    }

    /// Adds text, which may begin with thinking in tags.
    pub fn text(&mut self, text: &str) {
        if self.tags.is_in_answer() {
            self.answer(text);
        } else {
            let parted = self.tags.part(text);
            self.add_parted(&parted);
        }
    }

    /// Adds the words with which the model declines.
    pub fn refusal(&mut self, text: &str) {
        self.has_refusal |= !text.is_empty();
        self.text(text);
    }

    fn flush_text(&mut self) {
        let parted = self.tags.flush();
        self.add_parted(&parted);
    }

    fn add_parted(&mut self, parted: &Parted) {
        self.thinking(&parted.thinking);
        self.answer(&parted.answer);
    }

    fn answer(&mut self, text: &str) {
        self.has_text = self.has_text || !history::is_blank(text);
        match self.pieces.back_mut() {
            _ if text.is_empty() => return,
            Some(Piece::Text(earlier)) => earlier.push_str(text),
            _ => self.pieces.push_back(Piece::Text(text.to_owned())),
        }
        self.lengthen(PartKind::Text, text.len());
    }

    pub fn thinking(&mut self, text: &str) {
        match self.pieces.back_mut() {
            _ if text.is_empty() => return,
            Some(Piece::Thinking(earlier)) => earlier.push_str(text),
            _ => self.pieces.push_back(Piece::Thinking(text.to_owned())),
        }
        self.lengthen(PartKind::Thinking, text.len());
    }

    fn lengthen(&mut self, kind: PartKind, bytes: usize) {
        match self.native.parts.last_mut() {
            Some(part) if part.kind == kind => part.bytes += bytes,
            _ => self.native.parts.push(Part { kind, bytes, ..Part::default() }),
        }
        self.size += bytes;
    }

    /// Adds to the signature or encrypted content of the newest part of a kind.
    pub fn seal(&mut self, kind: PartKind, seal: &str) {
        if let Some(part) = self.last(kind).filter(|_| !seal.is_empty()) {
            part.seal.get_or_insert_default().push_str(seal);
            self.size += seal.len();
        }
    }

    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Begins a call, and returns its position.
    pub fn begin_call(&mut self) -> Result<usize, FaultKind> {
        if self.calls.len() == MAX_CALLS {
            return Err(FaultKind::Transient(Transient::Oversized));
        }
        self.begin(PartKind::Call);
        self.calls.push(Call::default());
        Ok(self.calls.len() - 1)
    }

    /// Gives a call the id and the name that it lacks, and announces every call that now can be, in order.
    pub fn identify_call(&mut self, position: usize, id: Option<&str>, name: Option<&str>) {
        let Some(call) = self.calls.get_mut(position) else { return };
        if call.native_id.is_none() {
            call.native_id = label(id);
        }
        if let Some(name) = name.filter(|_| call.name.is_empty()) {
            let name = self.aliases.iter().find(|(alias, _)| alias == name).map_or(name, |(_, real)| real);
            name[..name.floor_char_boundary(MAX_LABEL_BYTES)].clone_into(&mut call.name);
        }
        while let Some(call) = self.calls.get(self.opened).filter(|call| !call.name.is_empty()) {
            self.pieces.push_back(Piece::CallOpened { name: call.name.clone() });
            self.opened += 1;
        }
    }

    pub fn add_arguments(&mut self, position: usize, fragment: &str) {
        if let Some(call) = self.calls.get_mut(position) {
            call.arguments.push_str(fragment);
            self.size += fragment.len();
        }
    }

    pub fn replace_arguments(&mut self, position: usize, arguments: &str) {
        if let Some(call) = self.calls.get_mut(position) {
            self.size += arguments.len().saturating_sub(call.arguments.len());
            arguments.clone_into(&mut call.arguments);
        }
    }

    pub fn call_part(&mut self, position: usize) -> Option<&mut Part> {
        self.native.parts.iter_mut().filter(|part| part.kind == PartKind::Call).nth(position)
    }

    /// Ends the reply with its last piece.
    pub fn finish(&mut self) -> Result<(), FaultKind> {
        self.flush_text();
        for call in &mut self.calls {
            if let Some(mended) = arguments::mend(&call.arguments) {
                call.arguments = mended;
            }
        }
        let stop = self.judge_stop()?;
        let mut calls = mem::take(&mut self.calls);
        self.pieces.extend(calls.iter().skip(self.opened).map(|call| Piece::CallOpened { name: call.name.clone() }));

        let count = calls.len();
        for (position, call) in calls.iter_mut().enumerate() {
            let is_bare = call.arguments.trim().is_empty();
            // Of a call with no arguments yet, only one that another follows is known to be finished.
            let is_unfinished = if is_bare { position + 1 == count } else { json::is_unfinished(&call.arguments) };
            call.cut = is_unfinished && stop != Stop::Done;
            if is_bare && !call.cut {
                call.arguments = "{}".to_owned();
            }
        }
        let native = self.take_native(count > 0);
        self.pieces.push_back(Piece::Done(Reply { calls, stop, native, usage: self.usage }));
        Ok(())
    }

    /// What the provider's reason comes to, for the reply that came with it.
    fn judge_stop(&self) -> Result<Stop, FaultKind> {
        let fault = |cause| Err(FaultKind::Transient(cause));
        let has_calls = !self.calls.is_empty();
        // Some servers give no reason, and only the API's mark for the end.
        match self.stop.unwrap_or(Reason::Finished) {
            _ if self.has_refusal => Ok(Stop::Refusal),
            Reason::Filtered => Ok(Stop::Refusal),
            Reason::OutputLimit => Ok(Stop::MaxOutput),
            Reason::Failed(kind) => Err(kind),
            Reason::Called if !has_calls => fault(Transient::LostCall),
            // Whole calls are followed by another request, so they cannot pass for a finished turn.
            Reason::Unknown if !has_calls || !self.calls.iter().all(|call| json::is_object(&call.arguments)) => {
                fault(Transient::UnknownStop)
            }
            _ if !has_calls && !self.has_text => fault(Transient::Empty),
            Reason::Paused => Ok(Stop::Paused),
            Reason::Finished | Reason::Called | Reason::Unknown => Ok(Stop::Done),
        }
    }

    /// The least that must be stored to send this reply back.
    fn take_native(&mut self, has_calls: bool) -> Option<Native> {
        let mut native = mem::take(&mut self.native);
        if native.parts.iter().all(|part| part.seal.is_none()) {
            // An item's id ties it to reasoning, and is refused without it.
            native.parts.iter_mut().for_each(|part| part.id = None);
            if native.parts.iter().all(|part| part.phase.is_none()) {
                native.parts = Vec::new();
            }
        }
        let has_reasoning =
            self.thought_in_content || native.reasoning_field.is_some() || !native.reasoning_details.is_empty();
        (has_calls || has_reasoning || !native.parts.is_empty()).then_some(native)
    }
}

/// A provider's id or tag, if it is short enough to store.
pub(crate) fn label(text: Option<&str>) -> Option<String> {
    text.filter(|text| (1..=MAX_LABEL_BYTES).contains(&text.len())).map(str::to_owned)
}
