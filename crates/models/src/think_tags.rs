//! Parts thinking from the answer, for servers that leave a model's `<think>` tags in its text.
//!
//! Only a tag that opens the reply counts: further on, the model is writing about tags. Text is held back only while it
//! could still turn out to be a tag.

use std::mem;

/// Each opening tag, and its closing one.
const TAGS: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
];
/// A reply that begins with more blanks than this has begun its answer.
const MAX_HELD_BYTES: usize = 64;

#[derive(Default)]
pub(crate) struct ThinkTags {
    place: Place,
    held: String,
}

#[derive(Default, Clone, Copy)]
enum Place {
    #[default]
    Start,
    /// Until this closing tag.
    Thinking(&'static str),
    /// The answer, or more thinking, is yet to begin. Blanks here belong to neither.
    AfterThinking,
    Answer,
}

/// What can be passed on, in this order.
#[derive(Default)]
pub(crate) struct Parted {
    pub thinking: String,
    pub answer: String,
}

impl ThinkTags {
    /// Whether nothing but blanks has come.
    pub fn is_at_start(&self) -> bool {
        matches!(self.place, Place::Start) && self.held.trim().is_empty()
    }

    /// Whether all further text is the answer's.
    pub fn is_in_answer(&self) -> bool {
        matches!(self.place, Place::Answer)
    }

    pub fn part(&mut self, text: &str) -> Parted {
        let text = mem::take(&mut self.held) + text;
        let (mut rest, mut parted) = (text.as_str(), Parted::default());
        while !rest.is_empty() {
            rest = match self.place {
                Place::Start => self.open(rest),
                Place::AfterThinking => self.open(rest.trim_start()),
                Place::Thinking(closing) => self.think(rest, closing, &mut parted.thinking),
                Place::Answer => {
                    parted.answer.push_str(rest);
                    ""
                }
            };
        }
        parted
    }

    /// Gives up what is held back, since the text is at an end.
    pub fn flush(&mut self) -> Parted {
        let held = mem::take(&mut self.held);
        match self.place {
            Place::Thinking(_) => Parted { thinking: held, ..Parted::default() },
            _ => Parted { answer: held, ..Parted::default() },
        }
    }

    /// Decides what `text` begins, and returns what is left to read.
    fn open<'a>(&mut self, text: &'a str) -> &'a str {
        let words = text.trim_start();
        for (opening, closing) in TAGS {
            if let Some(rest) = words.strip_prefix(opening) {
                self.place = Place::Thinking(closing);
                return rest;
            }
        }
        let may_be_tag = TAGS.iter().any(|(opening, closing)| opening.starts_with(words) || closing.starts_with(words));
        match TAGS.iter().find(|(opening, closing)| closes_unopened(words, opening, closing)) {
            Some((_, closing)) => self.place = Place::Thinking(closing),
            None if may_be_tag && text.len() <= MAX_HELD_BYTES => {
                text.clone_into(&mut self.held);
                return "";
            }
            None => self.place = Place::Answer,
        }
        text
    }

    /// Moves `text` to `thinking` as far as the closing tag, and returns what follows that.
    fn think<'a>(&mut self, text: &'a str, closing: &str, thinking: &mut String) -> &'a str {
        if let Some((thought, rest)) = text.split_once(closing) {
            thinking.push_str(thought);
            self.place = Place::AfterThinking;
            return rest;
        }
        let mut beginnings = closing.char_indices().rev().map(|(end, _)| &closing[..end]);
        let thought = beginnings.find_map(|beginning| text.strip_suffix(beginning)).unwrap_or(text);
        thinking.push_str(thought);
        text[thought.len()..].clone_into(&mut self.held);
        ""
    }
}

/// Some chat templates write the opening tag themselves, so that only the closing one comes. It then ends a line or a
/// sentence, whereas one that is spoken of stands after a space, a quote or a backtick.
fn closes_unopened(text: &str, opening: &str, closing: &str) -> bool {
    text.split_once(closing).is_some_and(|(before, _)| {
        let ends_thought =
            before.chars().next_back().is_none_or(|last| last.is_alphanumeric() || ".?!。\n".contains(last));
        ends_thought && !before.contains(opening) && before.matches('`').count().is_multiple_of(2)
    })
}
