//! Turns bytes into bounded text without splitting a character.

use std::{collections::VecDeque, ops::Range};

/// How much of a stream's start a [`Task`](candor_protocol::Task) holds.
pub const HEAD_BYTES: usize = 4 << 10;
/// How much of its end, which is where a build says what went wrong.
pub const TAIL_BYTES: usize = 12 << 10;

/// Leaves out a last character that is still incomplete.
pub fn whole_end(bytes: &[u8]) -> &[u8] {
    let last = bytes.len().saturating_sub(3);
    let incomplete = |&at: &usize| {
        str::from_utf8(&bytes[at..]).is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    &bytes[..(last..bytes.len()).find(incomplete).unwrap_or(bytes.len())]
}

/// Leaves out the rest of a character that began before these bytes.
pub fn whole_start(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80).count()..]
}

pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn keep_start(text: &mut String, max_bytes: usize) {
    text.truncate(text.floor_char_boundary(max_bytes));
}

pub fn keep_end(text: &mut String, max_bytes: usize) {
    text.drain(..text.ceil_char_boundary(text.len().saturating_sub(max_bytes)));
}

/// The start and the end of a stream of `total` bytes, with a `note` on the offsets that lie between.
pub fn join_ends(head: &[u8], tail: &[u8], total: u64, note: impl FnOnce(Range<u64>) -> String) -> String {
    if (head.len() + tail.len()) as u64 >= total {
        return lossy(&[head, tail].concat());
    }
    let (head, tail) = (whole_end(head), whole_start(tail));
    format!("{}\n{}\n{}", lossy(head), note(head.len() as u64..total - tail.len() as u64), lossy(tail))
}

/// The note in one stream's excerpt.
pub fn left_out(gap: Range<u64>) -> String {
    format!("[… {} bytes left out …]", gap.end - gap.start)
}

/// Keeps the two ends of a stream.
#[derive(Default)]
pub struct Excerpt {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Excerpt {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(&rest[rest.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn text(&mut self, note: impl FnOnce(Range<u64>) -> String) -> String {
        join_ends(&self.head, self.tail.make_contiguous(), self.total, note)
    }
}

/// Decodes a stream that arrives in pieces.
#[derive(Default)]
pub struct Decoder {
    incomplete: Vec<u8>,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let mut bytes = [&self.incomplete, bytes].concat();
        self.incomplete = bytes.split_off(whole_end(&bytes).len());
        lossy(&bytes)
    }

    pub fn finish(&mut self) -> String {
        lossy(&std::mem::take(&mut self.incomplete))
    }
}
