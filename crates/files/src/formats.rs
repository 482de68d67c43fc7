//! Files that are not plain text: what a model can be shown of them, or how else it can read them.

use std::fmt::Write;

use crate::document::{SNIFF_BYTES, with_lf};

/// The length of a line of base64 where it is wrapped. Words and paths are seldom so long.
const MIN_BASE64: usize = 76;

/// Much of a PDF is ASCII, so it can pass for text.
pub(crate) fn is_pdf(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().starts_with(b"%PDF-")
}

/// What a file that is not text is, and how to get at its content.
pub(crate) fn way_to_read(head: &[u8], size: u64) -> String {
    let (what, how) = match head {
        _ if is_pdf(head) => {
            ("a PDF", "Get its text with a command, such as `pdftotext -layout FILE -`, or with pypdf")
        }
        [b'P', b'K', 3, 4, ..] => {
            ("a zip archive or an office document", "Use a command, such as `unzip -l FILE` or `unzip -p FILE PART`")
        }
        [0x1F, 0x8B, ..] => ("compressed with gzip", "Use a command, such as `zcat FILE | head`"),
        _ if head.starts_with(b"SQLite format 3") => ("a database", "Use a command, such as `sqlite3 FILE .schema`"),
        _ => ("binary data", "Inspect it with a command"),
    };
    format!("this is {what} ({size} bytes). {how}.")
}

/// Whether a file that has NUL bytes is text all the same, as source code with one in a string, or a log after a crash.
pub(crate) fn is_text_with_nuls(bytes: &[u8]) -> bool {
    let head = &bytes[..bytes.len().min(SNIFF_BYTES)];
    let is_utf8 = str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none());
    let is_text = |byte: &u8| matches!(byte, 0 | b'\t'..=b'\r' | 0x1B | b' '..);
    is_utf8 && head.iter().all(is_text) && head.iter().filter(|&&byte| byte == 0).count() * 3 < head.len()
}

/// Any bytes as text, with `␀` for NUL.
pub(crate) fn lossy_text(bytes: &[u8]) -> String {
    with_lf(&String::from_utf8_lossy(bytes)).replace('\0', "␀")
}

/// A notebook's JSON without the base64 of its images, and the first line, from 0, that has lost some. Every line keeps
/// its place and its other text, so that searches and edits agree with what was read.
pub(crate) fn without_base64(json: &str) -> Option<(String, usize)> {
    // Wrapped base64 has `\n` in it.
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/' | '=' | '\\');
    let (mut text, mut first_line) = (String::new(), None);
    for piece in json.split_inclusive(|c| !is_base64(c)) {
        let run = piece.trim_end_matches(|c| !is_base64(c)).trim_end_matches('\\');
        if run.len() < MIN_BASE64 || !run.contains(char::is_uppercase) || run.contains("\\u") {
            text.push_str(piece);
            continue;
        }
        first_line.get_or_insert_with(|| text.matches('\n').count());
        let _ = write!(text, "…{}", &piece[run.len()..]);
    }
    Some((text, first_line?))
}
