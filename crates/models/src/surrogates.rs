//! Joins the halves of a character that a server has split between two events.
//!
//! A server that counts in UTF-16 can end one delta with `\ud83d` and begin the next with `\ude00`. Neither string is
//! Unicode, so the JSON is mended before it is parsed.

use std::borrow::Cow;

const ESCAPE_BYTES: usize = r"\ud83d".len();

#[derive(Default)]
pub(crate) struct Surrogates {
    /// The first half that last ended a string.
    held: Option<u16>,
}

impl Surrogates {
    /// Moves a half that ends a string to the one that begins a string of a later event. Any other becomes U+FFFD.
    pub fn mend<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        let may_be_half = |at: usize| matches!(json.get(at..at + 3), Some(r"\ud" | r"\uD"));
        if !memchr::memchr_iter(b'\\', json.as_bytes()).any(may_be_half) {
            return json.into();
        }
        // It serves the whole event, which may have the same text in two fields.
        let earlier = self.held;
        let (mut mended, mut rest) = (String::with_capacity(json.len()), json);
        while let Some(at) = rest.find('\\') {
            mended += &rest[..at];
            rest = &rest[at..];
            let after = rest.get(ESCAPE_BYTES..).unwrap_or_default();
            let kept = match (unit(rest), unit(after)) {
                (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 2 * ESCAPE_BYTES,
                (Some(half @ 0xD800..0xDC00), _) if after.starts_with('"') => {
                    (self.held, rest) = (Some(half), after);
                    continue;
                }
                (Some(half @ 0xD800..0xE000), _) => {
                    let pair = earlier.filter(|_| mended.ends_with('"')).into_iter().chain([half]);
                    mended.push(char::decode_utf16(pair).find_map(Result::ok).unwrap_or(char::REPLACEMENT_CHARACTER));
                    rest = after;
                    continue;
                }
                _ => rest.ceil_char_boundary(2),
            };
            mended += &rest[..kept];
            rest = &rest[kept..];
        }
        (mended + rest).into()
    }
}

/// The value of the `\u` escape that `text` starts with.
fn unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.get(..ESCAPE_BYTES)?.strip_prefix(r"\u")?, 16).ok()
}
