//! What goes to stdout: the root agent's text, its validated output, or with `--json` every event.

use std::{
    io::{self, IsTerminal},
    mem,
};

use serde_json::Value;

use crate::terminal;

/// The server's own bound on a reply is lower.
const MAX_HELD_BYTES: usize = 16 << 20;

/// A terminal gets text as it comes. A pipe gets each reply once it stands, so that it never holds a voided attempt.
pub struct Answer {
    is_live: bool,
    held: String,
    /// The last character that was written of this reply.
    last: Option<char>,
    /// The first write that failed. The turn goes on without its reader.
    pub error: Option<io::Error>,
}

impl Answer {
    pub fn new() -> Self {
        Self { is_live: io::stdout().is_terminal(), held: String::new(), last: None, error: None }
    }

    pub fn json(&mut self, value: &Value) {
        self.keep(terminal::show_json(value));
    }

    pub fn add(&mut self, text: &str) {
        self.held.push_str(text);
        if self.is_live || self.held.len() > MAX_HELD_BYTES {
            self.write_held();
        }
    }

    pub fn end_reply(&mut self) {
        self.write_held();
        if self.last.take().is_some_and(|last| last != '\n') {
            self.keep(terminal::end_text());
        }
    }

    /// Drops the reply, and tells whether any of it had been written.
    pub fn void_reply(&mut self) -> bool {
        self.held.clear();
        let was_written = self.last.is_some();
        self.end_reply();
        was_written
    }

    fn write_held(&mut self) {
        let text = mem::take(&mut self.held);
        if let Some(last) = text.chars().next_back() {
            self.last = Some(last);
            self.keep(terminal::show_text(&text));
        }
    }

    fn keep(&mut self, written: io::Result<()>) {
        self.error = self.error.take().or(written.err());
    }
}
