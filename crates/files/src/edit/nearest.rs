//! Shows a model where its text nearly matches, so that its next try can be right without another read.

use std::collections::{HashMap, HashSet};

use crate::tool::clip;

/// The most lines that are compared, and shown.
const MAX_LINES: usize = 30;
const MAX_LINE_BYTES: usize = 200;
const MAX_LISTED: usize = 8;

/// A few sentences on the place in `text` that is most like the `wanted` lines.
pub(super) fn nearest(text: &str, wanted: &[&str]) -> String {
    let compared = &wanted[..wanted.len().min(MAX_LINES)];
    let Some(start) = by_whole_lines(text, compared).or_else(|| by_spelling(text, compared)) else {
        return "Nothing in it is similar. Read the file, and copy the text exactly.".to_owned();
    };
    let found = || text.lines().skip(start);
    let excerpt = Vec::from_iter(found().take(compared.len()).map(|line| clip(line, MAX_LINE_BYTES))).join("\n");
    let mut advice = format!("The nearest text is at line {}:\n{excerpt}\n", start + 1);
    let last = wanted.len().saturating_sub(1);
    // The first and the last line may be parts of lines.
    let fits =
        |at, has: &str, sent| has == sent || (at == 0 && has.ends_with(sent)) || (at == last && has.starts_with(sent));
    if let Some((at, (has, sent))) = found().zip(wanted).enumerate().find(|(at, (has, sent))| !fits(*at, has, **sent)) {
        // Quoting makes tabs, odd spaces and combining accents visible.
        let [has, sent] = [has, sent].map(|line| clip(line, MAX_LINE_BYTES));
        advice += &format!("Line {} is {has:?}, but you sent {sent:?}. ", start + at + 1);
    }
    advice + "Copy the text exactly."
}

/// The start at which the most lines agree, white space aside. Longer lines count for more.
fn by_whole_lines(text: &str, wanted: &[&str]) -> Option<usize> {
    let mut votes = HashMap::<usize, usize>::new();
    for (number, line) in text.lines().map(str::trim).enumerate().take(super::text::MAX_LINES) {
        for (at, _) in wanted.iter().enumerate().filter(|(_, wanted)| line.len() > 2 && wanted.trim() == line) {
            *votes.entry(number.saturating_sub(at)).or_default() += line.len();
        }
    }
    votes.into_iter().max_by_key(|&(start, votes)| (votes, std::cmp::Reverse(start))).map(|(start, _)| start)
}

/// The start at which the longest wanted line shares the most runs of three bytes, if that is half of them.
fn by_spelling(text: &str, wanted: &[&str]) -> Option<usize> {
    let (at, longest) = wanted.iter().map(|line| line.trim()).enumerate().max_by_key(|(_, line)| line.len())?;
    let runs: HashSet<_> = longest.as_bytes().windows(3).take(MAX_LINE_BYTES).collect();
    let shared = |line: &str| HashSet::<_>::from_iter(line.as_bytes().windows(3).filter(|r| runs.contains(r))).len();
    let scores = text.lines().enumerate().map(|(number, line)| (shared(line), std::cmp::Reverse(number)));
    let (best, number) = scores.max()?;
    (best > 0 && best * 2 >= runs.len()).then(|| number.0.saturating_sub(at))
}

/// Lines that are counted from 0, as a short list for people.
pub(super) fn line_list(lines: impl ExactSizeIterator<Item = usize>) -> String {
    let more = if lines.len() > MAX_LISTED { " and more" } else { "" };
    Vec::from_iter(lines.take(MAX_LISTED).map(|line| (line + 1).to_string())).join(", ") + more
}
