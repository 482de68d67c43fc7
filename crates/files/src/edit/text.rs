//! Changes one file's text: within the limits, keeping the bytes that stay, and without touching a secret.

use std::borrow::Cow;

use candor_protocol::mask::{Mask, PLACEHOLDER};

use super::diff;
use crate::Mistake;
use crate::document::{Document, Splice};
use crate::read::MAX_READ_BYTES;
use crate::seen::Knowledge;
use crate::workspace::check_size;

/// The most lines of a file that is edited, since comparing takes memory for each.
pub(super) const MAX_LINES: usize = 500_000;

/// A file's new bytes, and what the model should know of how they came about.
pub(super) type Edited = (Vec<u8>, Vec<String>);

/// What `edit` makes of the document. Its mistakes and its notes quote only masked text.
pub(super) fn edit_masked(
    document: &Document<'_>,
    mask: &Mask,
    edit: impl Fn(&Document<'_>) -> Result<Edited, Mistake>,
) -> Result<Edited, Mistake> {
    // The agent knows only the masked text. Tried on that first, an edit cannot quote a secret, or probe for one.
    let (after, notes) = match mask.text(&document.text) {
        Cow::Borrowed(_) => edit(document)?,
        Cow::Owned(masked) => {
            let (meant, notes) = edit(&Document::decode(masked.as_bytes()).unwrap_or(Document::EMPTY))?;
            let is_as_meant = |(after, _): &Edited| mask.text(&text_of(after)) == mask.text(&text_of(&meant));
            (edit(document).ok().filter(is_as_meant).ok_or_else(touches_secret)?.0, notes)
        }
    };
    check_size(after.len()).map_err(|error| Mistake(error.to_string()))?;
    let placeholders = |text: &str| text.matches(PLACEHOLDER).count();
    if !mask.is_empty() && placeholders(&text_of(&after)) > placeholders(&document.text) {
        return Err(touches_secret());
    }
    Ok((after, notes))
}

pub(super) fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    Document::decode(bytes).map_or_else(|| String::from_utf8_lossy(bytes), |document| document.text)
}

fn touches_secret() -> Mistake {
    Mistake(format!(
        "{PLACEHOLDER} only stands for a secret, so an edit can neither match nor write it. Change the text around it \
         with file_replace, or write the secret with a command, from its variable."
    ))
}

/// Refuses to overwrite `text` unless the agent knows all of it.
pub(super) fn check_seen(knowledge: Knowledge, text: &str) -> Result<(), Mistake> {
    let problem = match knowledge {
        Knowledge::All => return Ok(()),
        _ if text.split_inclusive('\n').any(|line| line.len() > MAX_READ_BYTES) => {
            "the file has a line too long for file_read to show. Remove the file with a command".to_owned()
        }
        Knowledge::Nothing => "the file exists, and you have not read it. Read it with file_read".to_owned(),
        Knowledge::Outdated => "the file has changed since you read it. Read it again with file_read".to_owned(),
        Knowledge::FirstLines(count) => {
            format!("you have read only part of the file. Read on from offset={}", count + 1)
        }
    };
    Err(Mistake(format!("{problem} before you overwrite it, or change a part of it with file_replace.")))
}

/// Even a whole new text is spliced in, so that the lines which stay the same keep their bytes.
pub(super) fn overwrite(document: &Document<'_>, content: &str) -> Result<Vec<u8>, Mistake> {
    let content = content.strip_prefix('\u{FEFF}').filter(|_| document.has_mark()).unwrap_or(content);
    // A model is never shown CRLF, so where it writes one it means it.
    if content.contains("\r\n") {
        check_lines(&document.text, [content])?;
        return document.rewrite(content);
    }
    splice(document, vec![Splice { range: 0..document.text.len(), text: content.to_owned() }])
}

pub(super) fn splice(document: &Document<'_>, splices: Vec<Splice>) -> Result<Vec<u8>, Mistake> {
    check_lines(&document.text, splices.iter().map(|splice| splice.text.as_str()))?;
    document.splice(&diff::narrow(&document.text, &splices))
}

pub(super) fn check_lines<'a>(old: &str, new: impl IntoIterator<Item = &'a str>) -> Result<(), Mistake> {
    let lines = |text: &str| text.bytes().filter(|byte| matches!(byte, b'\n')).count();
    if lines(old).max(new.into_iter().map(lines).sum()) > MAX_LINES {
        return Err(Mistake(format!("the text has more than {MAX_LINES} lines. Use a command to work on it.")));
    }
    Ok(())
}
