//! `file_replace`: exact text, in exactly the places meant.

use super::nearest::{line_list, nearest};
use crate::document::{Document, Splice, with_lf};
use crate::workspace::check_size;
use crate::{Mistake, ReplaceArgs};

/// The most matches that one call replaces.
const MAX_REPLACEMENTS: usize = 10_000;
/// The most matches that are looked for to explain an ambiguity.
const MAX_EXPLAINED: usize = 20;

pub(super) fn splices(document: &Document<'_>, args: &ReplaceArgs) -> Result<Vec<Splice>, Mistake> {
    let text = &*document.text;
    let (old, new) = (with_lf(&args.old), with_lf(&args.new));
    if old.is_empty() {
        return Err(Mistake::new("`old` is empty. Give the text to replace, or write the whole file with file_write."));
    }
    if old == new {
        return Err(Mistake::new("`old` and `new` are the same, line ends aside. Put the changed text in `new`."));
    }
    let starts: Vec<_> = if args.all == Some(true) {
        text.match_indices(&old).map(|(start, _)| start).take(MAX_REPLACEMENTS + 1).collect()
    } else {
        Vec::from_iter(only_match(text, &old)?)
    };
    if starts.is_empty() {
        return Err(Mistake(format!("`old` is not in the file. {}", nearest(text, &Vec::from_iter(old.lines())))));
    }
    if starts.len() > MAX_REPLACEMENTS {
        return Err(Mistake(format!("`old` has more than {MAX_REPLACEMENTS} matches. Use a command such as sed.")));
    }
    check_size(starts.len().saturating_mul(new.len())).map_err(|error| Mistake(error.to_string()))?;
    let splice = |start| Splice { range: start..start + old.len(), text: new.clone() };
    let splices = Vec::from_iter(starts.into_iter().map(splice));
    if document.may_split_character(&splices) {
        return Err(Mistake::new(
            "the file is not UTF-8, and a match of `old` may start in the middle of a two-byte character. Start `old` \
             at a space or the start of a line, or convert the file with iconv first.",
        ));
    }
    Ok(splices)
}

/// Matches that overlap count too: either could be the one meant.
fn only_match(text: &str, old: &str) -> Result<Option<usize>, Mistake> {
    let after = |&start: &usize| {
        let next = text.ceil_char_boundary(start + 1);
        text[next..].find(old).map(|found| next + found)
    };
    let starts: Vec<_> = std::iter::successors(text.find(old), after).take(MAX_EXPLAINED).collect();
    if starts.len() <= 1 {
        return Ok(starts.first().copied());
    }
    let lines = line_list(starts.iter().map(|&start| text[..start].matches('\n').count()));
    Err(Mistake(format!(
        "`old` matches in {}{} places, at lines {lines}. Add the lines around the one you mean to `old` and `new`, \
         or set `all` to true.",
        starts.len(),
        if starts.len() == MAX_EXPLAINED { " or more" } else { "" },
    )))
}
