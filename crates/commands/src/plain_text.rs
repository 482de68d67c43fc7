//! Turns what a program prints for a terminal into plain text: no escape codes, and of a line that is redrawn, only
//! how it ends up.
//!
//! A terminal's parser would not do. There, one stray escape in binary output can swallow all that follows; here, every
//! sequence ends with its line.

use std::collections::VecDeque;

use crate::text;

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;
/// A longer line is no progress bar, and is passed on in pieces.
const MAX_LINE_BYTES: usize = 4096;
/// How far up the cursor can go.
const MAX_ROWS: usize = 64;

/// How far an escape sequence has got.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Sequence {
    #[default]
    None,
    Begun,
    /// `ESC [`, with its number so far.
    Control(usize),
    /// A title or a link, which runs to a bell or the next escape.
    Text,
}

/// One stream's lines, as far as they may still be redrawn.
#[derive(Default)]
pub struct PlainText {
    sequence: Sequence,
    /// The lines that have not been passed on. `None` stands for one that has, and that the cursor has gone back over.
    rows: VecDeque<Option<Vec<u8>>>,
    cursor: usize,
    /// How many whole lines are held back: as many as the cursor has gone up.
    height: usize,
    /// The cursor is at the start of its line, so the next text takes that line's place.
    is_at_start: bool,
    /// The last line has been drawn over, and so is likely to be again.
    is_redrawn: bool,
}

/// The whole of `bytes` as plain text.
pub fn of(bytes: &[u8]) -> Vec<u8> {
    let mut plain = PlainText::default();
    [plain.push(bytes), plain.pending()].concat()
}

impl PlainText {
    /// Takes the next piece, and gives the text that can no longer change.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let is_plain = self.sequence == Sequence::None
            && self.height == 0
            && !self.is_at_start
            && [ESCAPE, BACKSPACE, b'\r'].iter().all(|special| !bytes.contains(special));
        let (mut done, mut rest) = (Vec::new(), bytes);
        if is_plain && let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') {
            done = self.take_all();
            done.extend(&bytes[..=last]);
            rest = &bytes[last + 1..];
        }
        rest.iter().for_each(|&byte| self.step(byte, &mut done));
        done
    }

    /// What is held back, as it stands.
    pub fn pending(&self) -> Vec<u8> {
        self.rows.iter().flatten().map(Vec::as_slice).collect::<Vec<_>>().join(&b'\n')
    }

    /// Gives up all that is held back.
    pub fn take_all(&mut self) -> Vec<u8> {
        let pending = self.pending();
        *self = Self { sequence: self.sequence, ..Self::default() };
        pending
    }

    /// Gives up what is held back, so that another stream's text can follow it. A progress bar goes on waiting.
    pub fn make_way(&mut self) -> Vec<u8> {
        if self.is_redrawn { Vec::new() } else { self.take_all() }
    }

    fn step(&mut self, byte: u8, done: &mut Vec<u8>) {
        match (std::mem::take(&mut self.sequence), byte) {
            (_, b'\n') => self.next_line(done),
            (_, ESCAPE) => self.sequence = Sequence::Begun,
            (Sequence::Text, BELL) => {}
            (Sequence::Text, _) | (Sequence::Begun, b']' | b'P' | b'_') => self.sequence = Sequence::Text,
            (Sequence::Begun, b'[') => self.sequence = Sequence::Control(0),
            (Sequence::Control(number), b'0'..=b'9') => {
                self.sequence = Sequence::Control((number * 10 + usize::from(byte - b'0')).min(MAX_LINE_BYTES));
            }
            (unfinished @ Sequence::Begun, b' '..=b'/') | (unfinished @ Sequence::Control(_), b' '..=b'?') => {
                self.sequence = unfinished;
            }
            (Sequence::Control(number), b'@'..=b'~') => self.control(byte, number),
            (Sequence::Begun, b'0'..=b'~') => {}
            (_, b'\r') => (self.is_at_start, self.is_redrawn) = (true, true),
            (_, BACKSPACE) => self.rub_out(1),
            _ => self.print(byte, done),
        }
    }

    fn print(&mut self, byte: u8, done: &mut Vec<u8>) {
        if std::mem::take(&mut self.is_at_start) {
            self.line().clear();
        }
        // A character is not split, since another stream's text may come next.
        let limit = if byte & 0xC0 == 0x80 { MAX_LINE_BYTES + 3 } else { MAX_LINE_BYTES };
        if self.line().len() >= limit {
            done.extend(self.take_all());
        }
        self.line().push(byte);
    }

    fn next_line(&mut self, done: &mut Vec<u8>) {
        self.reach_cursor();
        self.cursor += 1;
        self.is_at_start = self.cursor < self.rows.len();
        self.is_redrawn = self.is_at_start;
        self.reach_cursor();
        while self.cursor > self.height {
            done.extend(self.rows.pop_front().flatten().into_iter().flat_map(|line| line.into_iter().chain([b'\n'])));
            self.cursor -= 1;
        }
    }

    /// Acts on `ESC [ number command`. Colours and the rest change no text.
    fn control(&mut self, command: u8, number: usize) {
        match command {
            b'A' | b'F' => (0..number.clamp(1, MAX_ROWS)).for_each(|_| self.go_up()),
            b'B' | b'E' => self.cursor = (self.cursor + number.max(1)).min(self.rows.len().saturating_sub(1)),
            b'D' => self.rub_out(number.max(1)),
            b'G' if number <= 1 => (self.is_at_start, self.is_redrawn) = (true, true),
            b'J' | b'K' => {
                if self.is_at_start || (command == b'K' && number > 0) {
                    self.line().clear();
                }
                if command == b'J' {
                    self.rows.truncate(self.cursor + 1);
                }
            }
            _ => {}
        }
    }

    fn go_up(&mut self) {
        self.reach_cursor();
        if self.cursor > 0 {
            self.cursor -= 1;
        } else if self.rows.len() <= MAX_ROWS {
            self.rows.push_front(None);
        }
        (self.height, self.is_at_start, self.is_redrawn) = (self.height.max(self.rows.len() - 1), true, true);
    }

    fn rub_out(&mut self, characters: usize) {
        self.is_redrawn = true;
        let line = self.line();
        for _ in 0..characters.min(line.len()) {
            line.pop();
            line.truncate(text::whole_end(line).len());
        }
    }

    fn reach_cursor(&mut self) {
        if self.rows.len() <= self.cursor {
            self.rows.resize(self.cursor + 1, Some(Vec::new()));
        }
    }

    fn line(&mut self) -> &mut Vec<u8> {
        self.reach_cursor();
        self.rows[self.cursor].get_or_insert_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASES: [(&str, &str); 14] = [
        ("plain\n\nlast", "plain\n\nlast"),
        ("\x1b[1;31merror\x1b[0m\x1b[K: é\x1b(B\x1b[m\n", "error: é\n"),
        ("a\r\nb\r\r\n", "a\nb\n"),
        ("10%\r50%\r100%\ndone\n", "100%\ndone\n"),
        ("1%\r2%\r", "2%"),
        ("working\r\x1b[Kok\n", "ok\n"),
        ("\x1b[?25l1/2\x1b[2K\x1b[1G2/2\x1b[?25h\n", "2/2\n"),
        ("wait ⠋\x08⠙\x08ok\n", "wait ok\n"),
        ("\x1b]8;;http://a\x1b\\link\x1b]8;;\x07!\n", "link!\n"),
        ("\x1b]never ended\nnext\n", "\nnext\n"),
        ("\x1b\u{e9}\n", "\u{e9}\n"),
        ("a0\nb0\n\x1b[2Aa1\nb1\n\x1b[2Aa2\nb2\nend\n", "a0\nb0\na2\nb2\nend\n"),
        ("a0\nb0\n\x1b[2A\x1b[2Ka1\r\x1b[2B\x1b[1Ab1\r\x1b[1B\x1b[2Aa2\r\x1b[2Bend", "a0\nb0\na2\nb1\nend"),
        ("kept\n\x1b[Abar\n\x1b[A\x1b[Jdone\n", "kept\ndone\n"),
    ];

    #[test]
    fn the_text_is_the_same_wherever_the_stream_is_cut() {
        for (printed, meant) in CASES {
            for size in 1..=printed.len() {
                let mut plain = PlainText::default();
                let mut text: Vec<_> = printed.as_bytes().chunks(size).flat_map(|piece| plain.push(piece)).collect();
                text.extend(plain.take_all());
                assert_eq!(text::lossy(&text), meant, "{printed:?} in pieces of {size}");
            }
        }
    }

    #[test]
    fn any_bytes_leave_no_escape_and_little_in_memory() {
        let pieces = ["\x1b", "[", "]", "99", "A", "B", "J", "K", "D", "\r", "\n", "\x08", "é", &"x".repeat(3000)];
        let (mut random, mut plain) = (fastrand::Rng::with_seed(3), PlainText::default());
        for _ in 0..5000 {
            let piece = [random.choice(["", "\x1b["]), random.choice(pieces)].map(Option::unwrap).concat();
            assert!(!plain.push(piece.as_bytes()).contains(&ESCAPE));
            assert!(plain.rows.len() <= MAX_ROWS + 1);
            assert!(plain.rows.iter().flatten().all(|line| line.len() <= MAX_LINE_BYTES + 3));
        }
    }
}
