//! Splits bytes into server-sent events, however they were cut on the way.

use std::mem;

use crate::{FaultKind, Transient};

/// The last event of Responses repeats the whole reply, so this is above the bound on a reply.
pub(crate) const MAX_EVENT_BYTES: usize = 16 << 20;

pub(crate) struct Event<'a> {
    pub is_error: bool,
    pub data: &'a [u8],
}

#[derive(Default)]
pub(crate) struct Decoder {
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    /// Whether the last line ended in CR, so that a LF now belongs to it.
    after_cr: bool,
    fields: Fields,
}

/// The event being put together.
#[derive(Default)]
struct Fields {
    data: Vec<u8>,
    is_error: bool,
    is_ping: bool,
    delivered: bool,
}

impl Decoder {
    /// Consumes `input` up to the end of the next event that has data, or all of it if no event ends there.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event<'_>>, FaultKind> {
        if self.fields.delivered {
            self.fields.clear();
        }
        while !input.is_empty() {
            if mem::take(&mut self.after_cr) {
                *input = input.strip_prefix(b"\n").unwrap_or(input);
            }
            let (line, rest) = input.split_at(memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len()));
            if self.fields.data.len() + self.line.len() + line.len() > MAX_EVENT_BYTES {
                return Err(FaultKind::Transient(Transient::Oversized));
            }
            let Some((&ending, rest)) = rest.split_first() else {
                self.line.extend_from_slice(line);
                *input = &[];
                break;
            };
            (*input, self.after_cr) = (rest, ending == b'\r');

            if !self.line.is_empty() {
                self.line.extend_from_slice(line);
                self.fields.read(&self.line);
                self.line.clear();
            } else if !line.is_empty() {
                self.fields.read(line);
            } else if self.fields.is_ping || self.fields.data.trim_ascii().is_empty() {
                self.fields.clear();
            } else {
                self.fields.delivered = true;
                return Ok(Some(Event { is_error: self.fields.is_error, data: self.fields.data.trim_ascii() }));
            }
        }
        Ok(None)
    }
}

impl Fields {
    fn read(&mut self, line: &[u8]) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if let Some(name) = line.strip_prefix(b"event:").map(<[u8]>::trim_ascii) {
            (self.is_error, self.is_ping) = (name == b"error", name == b"ping");
        } else if let Some(error) = line.strip_prefix(b"error:") {
            // Older llama.cpp has a field of its own for errors.
            self.data.extend_from_slice(error);
            self.is_error = true;
        }
    }

    fn clear(&mut self) {
        self.data.clear();
        (self.is_error, self.is_ping, self.delivered) = (false, false, false);
    }
}
