//! A file as text, and the way back from changed text to the file's own bytes.
//!
//! A model sees every file as Unicode with `\n` line ends. A change to that view is spliced into the original bytes,
//! so that what was not changed is copied and never encoded again.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use crate::Mistake;

/// How much of a file's start tells text from binary data.
pub(crate) const SNIFF_BYTES: usize = 8 << 10;

static WINDOWS_1252: LazyLock<Vec<char>> = LazyLock::new(|| {
    encoding_rs::WINDOWS_1252.decode_without_bom_handling(&Vec::from_iter(0..=u8::MAX)).0.chars().collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
    /// Any other code page. Windows-1252 gives each byte a character of its own, so nothing is lost in it.
    Legacy,
}

impl Encoding {
    /// The encoding, and the length of the byte order mark. `None` for binary data.
    pub(crate) fn detect(bytes: &[u8]) -> Option<(Self, usize)> {
        let head = &bytes[..bytes.len().min(SNIFF_BYTES)];
        let pairs = head.as_chunks::<2>().0;
        let mostly = |wanted: fn(&[u8; 2]) -> bool| pairs.iter().filter(|pair| wanted(pair)).count() * 2 > pairs.len();
        let utf16 = match head {
            [0xFF, 0xFE, ..] => (Self::Utf16Le, 2),
            [0xFE, 0xFF, ..] => (Self::Utf16Be, 2),
            [0xEF, 0xBB, 0xBF, ..] => return Some((Self::Utf8, 3)),
            _ if !head.contains(&0) => return Some((Self::without_mark(bytes), 0)),
            _ if mostly(|pair| matches!(pair, [b'\t'..=b'\r' | b' '..=b'~', 0])) => (Self::Utf16Le, 0),
            _ if mostly(|pair| matches!(pair, [0, b'\t'..=b'\r' | b' '..=b'~'])) => (Self::Utf16Be, 0),
            _ => return None,
        };
        (!pairs.contains(&[0, 0])).then_some(utf16)
    }

    /// Tells damaged UTF-8 from a code page: other encodings seldom form UTF-8's sequences by chance.
    fn without_mark(bytes: &[u8]) -> Self {
        if str::from_utf8(bytes).is_ok() {
            return Self::Utf8;
        }
        let (sound, broken) = bytes.utf8_chunks().fold((0, 0), |(sound, broken), chunk| {
            let wide = chunk.valid().chars().filter(|c| !c.is_ascii()).count();
            (sound + wide, broken + usize::from(!chunk.invalid().is_empty()))
        });
        if sound >= broken { Self::Utf8 } else { Self::Legacy }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "utf-8",
            Self::Utf16Le => "utf-16le",
            Self::Utf16Be => "utf-16be",
            Self::Legacy => "windows-1252",
        }
    }

    /// The first character (`None` if its bytes are invalid) and its length.
    fn decode(self, bytes: &[u8]) -> Option<(Option<char>, usize)> {
        let first = *bytes.first()?;
        let head = &bytes[..bytes.len().min(4)];
        let utf16 =
            |unit: fn([u8; 2]) -> u16| match char::decode_utf16(head.as_chunks().0.iter().map(|&pair| unit(pair)))
                .next()
            {
                Some(Ok(c)) => (Some(c), c.len_utf16() * 2),
                _ => (None, head.len().min(2)),
            };
        Some(match self {
            Self::Utf8 if first.is_ascii() => (Some(first.into()), 1),
            Self::Utf8 => {
                let chunk = head.utf8_chunks().next()?;
                chunk.valid().chars().next().map_or((None, chunk.invalid().len()), |c| (Some(c), c.len_utf8()))
            }
            Self::Utf16Le => utf16(u16::from_le_bytes),
            Self::Utf16Be => utf16(u16::from_be_bytes),
            Self::Legacy => (WINDOWS_1252.get(usize::from(first)).copied(), 1),
        })
    }

    fn encode(self, text: &str, out: &mut Vec<u8>) -> Result<(), Mistake> {
        match self {
            Self::Utf8 => out.extend(text.as_bytes()),
            Self::Utf16Le => out.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
            Self::Utf16Be => out.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
            Self::Legacy => {
                for c in text.chars() {
                    let byte = (0..=u8::MAX).zip(WINDOWS_1252.iter()).find(|(_, known)| **known == c);
                    out.push(byte.map(|(byte, _)| byte).ok_or_else(|| {
                        Mistake(format!(
                            "the file is not UTF-8, and its encoding, taken as Windows-1252, has no {c:?}. Leave \
                             that character out, or convert the file with iconv first."
                        ))
                    })?);
                }
            }
        }
        Ok(())
    }
}

/// Puts `text` in the place of a range of a document's text.
#[derive(Debug)]
pub(crate) struct Splice {
    pub(crate) range: Range<usize>,
    pub(crate) text: String,
}

/// A text file.
pub(crate) struct Document<'a> {
    mark: &'a [u8],
    body: &'a [u8],
    pub(crate) encoding: Encoding,
    /// With `\n` for each line end, and U+FFFD for each invalid sequence.
    pub(crate) text: Cow<'a, str>,
    /// Whether any sequence is invalid.
    pub(crate) damaged: bool,
    /// Whether a lone CR ends a line, which it does only in a file that has no LF.
    classic_mac: bool,
}

impl<'a> Document<'a> {
    /// What a file that does not exist yet is edited as.
    pub(crate) const EMPTY: Self = Self::plain(&[], "");

    const fn plain(mark: &'a [u8], text: &'a str) -> Self {
        let (body, text) = (text.as_bytes(), Cow::Borrowed(text));
        Self { mark, body, encoding: Encoding::Utf8, text, damaged: false, classic_mac: false }
    }

    /// `None` for binary data.
    pub(crate) fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (encoding, mark_length) = Encoding::detect(bytes)?;
        let (mark, body) = bytes.split_at(mark_length);
        if encoding == Encoding::Utf8
            && !body.contains(&b'\r')
            && let Ok(text) = str::from_utf8(body)
        {
            return Some(Self::plain(mark, text));
        }
        let mut document = Self { body, encoding, ..Self::plain(mark, "") };
        let has_lf = document.characters().any(|(c, _)| c == Some('\n'));
        document.classic_mac = !has_lf;
        let (mut text, mut damaged) = (String::with_capacity(body.len()), false);
        for (c, _) in document.characters() {
            damaged |= c.is_none();
            text.push(c.unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        Some(Self { text: text.into(), damaged, ..document })
    }

    /// Each character of the text (`None` where it is invalid), with the bytes that it stands for.
    fn characters(&self) -> impl Iterator<Item = (Option<char>, &'a [u8])> {
        let mut rest = self.body;
        std::iter::from_fn(move || {
            let (mut c, mut length) = self.encoding.decode(rest)?;
            if c == Some('\r') {
                match self.encoding.decode(&rest[length..]) {
                    Some((Some('\n'), more)) => (c, length) = (Some('\n'), length + more),
                    _ if self.classic_mac => c = Some('\n'),
                    _ => {}
                }
            }
            Some((c, rest.split_off(..length)?))
        })
    }

    /// The file's bytes after `splices`, which are in order and apart. A new line ends as the one before it does.
    pub(crate) fn splice(&self, splices: &[Splice]) -> Result<Vec<u8>, Mistake> {
        let mut out = Vec::with_capacity(self.mark.len() + self.body.len());
        out.extend(self.mark);
        let mut line_end = self.characters().find(|(c, _)| *c == Some('\n')).map(|(_, bytes)| bytes);
        let mut characters = self.characters();
        let (mut in_text, mut in_body) = (0, 0);
        for Splice { range, text } in splices {
            while in_text < range.end
                && let Some((c, bytes)) = characters.next()
            {
                if in_text < range.start {
                    out.extend(bytes);
                }
                if c == Some('\n') {
                    line_end = Some(bytes);
                }
                in_text += c.unwrap_or(char::REPLACEMENT_CHARACTER).len_utf8();
                in_body += bytes.len();
            }
            for line in text.split_inclusive('\n') {
                match line.strip_suffix('\n').zip(line_end) {
                    Some((line, line_end)) => self.encode(line, &mut out).map(|()| out.extend(line_end))?,
                    None => self.encode(line, &mut out)?,
                }
            }
        }
        out.extend(&self.body[in_body..]);
        Ok(out)
    }

    /// `text`, with the line ends that it has, in this file's encoding.
    pub(crate) fn rewrite(&self, text: &str) -> Result<Vec<u8>, Mistake> {
        let mut out = self.mark.to_vec();
        self.encode(text, &mut out)?;
        Ok(out)
    }

    /// Whether a splice starts at the second byte of a character, should the file be in a double-byte code page. There,
    /// unlike in Latin-1, next to no byte that can begin a character stands before a space or a line end.
    pub(crate) fn may_split_character(&self, splices: &[Splice]) -> bool {
        let splits = |is_first: fn(u8) -> bool| {
            let (mut at, mut inside, mut whole, mut broken, mut split) = (0, false, 0, 0, false);
            for (c, bytes) in self.characters() {
                if inside && bytes[0] < b'0' {
                    broken += 1;
                } else if inside {
                    whole += 1;
                    split |= splices.binary_search_by_key(&at, |splice| splice.range.start).is_ok();
                }
                inside = !inside && is_first(bytes[0]);
                at += c.map_or(0, char::len_utf8);
            }
            split && broken * 20 <= whole
        };
        let shift_jis = |byte| matches!(byte, 0x81..=0x9F | 0xE0..=0xFC);
        let chinese_or_korean = |byte| matches!(byte, 0x81..=0xFE);
        self.encoding == Encoding::Legacy && (splits(shift_jis) || splits(chinese_or_korean))
    }

    /// The name of the file's line ends, unless they are the LF that its text shows.
    pub(crate) fn hidden_line_ends(&self) -> Option<&'static str> {
        let Cow::Owned(_) = self.text else { return None };
        let ends = || self.characters().filter(|(c, _)| *c == Some('\n')).map(|(_, bytes)| bytes.contains(&b'\r'));
        ends().any(|has_cr| has_cr).then(|| match ends().all(|has_cr| has_cr) {
            true if self.classic_mac => "CR",
            true => "CRLF",
            false => "mixed CRLF and LF",
        })
    }

    pub(crate) fn has_mark(&self) -> bool {
        !self.mark.is_empty()
    }

    fn encode(&self, text: &str, out: &mut Vec<u8>) -> Result<(), Mistake> {
        if self.damaged && text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Mistake::new(
                "\u{FFFD} stands for bytes of the file that are not valid text, and this edit would lose them. Edit \
                 the text on each side of it separately.",
            ));
        }
        self.encoding.encode(text, out)
    }
}

/// A model's text with the line ends of a document's text.
pub(crate) fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}
