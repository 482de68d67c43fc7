//! The part of a file that the words after `@@` name. It goes by layout, and knows no language.

use std::collections::BTreeSet;
use std::ops::Range;

use super::budget::Budget;
use super::hunk::Hunk;
use crate::Mistake;

/// git cuts a heading at 80 bytes, so one this long may end in the middle of a word.
const LONG_HEADING_BYTES: usize = 76;
/// Lines that belong to a block though they are indented no deeper than its first.
const CONTINUATIONS: [&str; 7] = [")", "]", "}", "{", "public:", "private:", "protected:"];
/// The most blank lines and comments between the first line of a block and its body.
const MAX_GAP_LINES: usize = 50;

/// A line that a heading names, and the lines under it.
pub(super) struct Scope {
    lines: Range<usize>,
    /// The heading is a plain statement. It has the lines after it, but not the bodies of the blocks among them.
    is_flat: bool,
    /// The next line that git would take for a heading. It gives this one to a hunk that starts there at the latest.
    next_for_git: usize,
}

impl Scope {
    /// Whether the hunk is under the heading if its old lines begin at `start`.
    pub(super) fn holds(&self, lines: &[&str], hunk: &Hunk<'_>, start: usize) -> bool {
        let top = self.lines.start;
        let depth = || hunk.old_lines().map(|line| line.text()).find(|line| !is_blank(line)).map_or(0, indent);
        let is_inside = self.lines.contains(&start) && (!self.is_flat || depth() <= indent(lines[top]));
        let shows_heading = (start..=start + hunk.leading_context()).contains(&top);
        let is_as_git_has_it = hunk.stated_start.is_some() && (top..=self.next_for_git).contains(&start);
        is_inside || shows_heading || is_as_git_has_it || (self.is_flat && start == top + 1)
    }
}

/// Each part of the file that `headings` name, each inside the one before. The inner error is a heading that is not there.
pub(super) fn scopes<'a>(
    lines: &[&str],
    headings: &[&'a str],
    budget: &Budget,
) -> Result<Result<Vec<Scope>, &'a str>, Mistake> {
    let mut scopes = Vec::new();
    for (depth, &heading) in headings.iter().enumerate() {
        let mut tops = Vec::new();
        let inner = scopes.iter().map(|scope: &Scope| scope.lines.start + 1..scope.lines.end);
        for within in inner.chain((depth == 0).then_some(0..lines.len())) {
            budget.spend(lines[within.clone()].iter().map(|line| 1 + line.len() / 16).sum())?;
            tops.extend(lines_named(lines, within, heading));
        }
        tops.sort_unstable();
        tops.dedup();
        scopes.clear();
        for top in tops {
            let scope = scope_of(lines, top);
            let from = if underline(lines, top).is_some() { 0 } else { top };
            budget.spend(scope.lines.end.max(scope.next_for_git) - from)?;
            scopes.push(scope);
        }
        if scopes.is_empty() {
            return Ok(Err(heading));
        }
    }
    Ok(Ok(scopes))
}

/// The lines that are the heading. Failing that, those that hold its words and open a block, or else declare or title
/// something by them. A comment or a call that only mentions a function must not pass for that function.
fn lines_named(lines: &[&str], within: Range<usize>, heading: &str) -> Vec<usize> {
    let exact = Vec::from_iter(within.clone().filter(|&at| lines[at].trim() == heading));
    if !exact.is_empty() {
        return exact;
    }
    // `def load():` also stands for `def load(path):`.
    let words = heading.trim_end_matches(['(', ')', ':', '{', '.', ' ']);
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut openers, mut others) = (Vec::new(), Vec::new());
    for at in within {
        let line = lines[at].trim();
        let mut sides = line.match_indices(words).map(|(start, _)| (&line[..start], &line[start + words.len()..]));
        let ends_word = |after: &str| !after.starts_with(is_word) || heading.len() >= LONG_HEADING_BYTES;
        let Some((before, after)) = sides.find(|(before, after)| !before.ends_with(is_word) && ends_word(after)) else {
            continue;
        };
        let is_title = before.trim_end().chars().all(|c| c == '#') && after.is_empty();
        let is_in_comment = ["# ", "//", "/*"].iter().any(|mark| before.contains(mark));
        // As `export const` before a bare name, or the bracket of a section.
        let has_only_modifiers = words == heading && before.chars().all(|c| c.is_lowercase() || " [".contains(c));
        if !is_in_comment && opens_block(lines, at) {
            openers.push(at);
        } else if before.is_empty() || is_title || has_only_modifiers {
            others.push(at);
        }
    }
    if openers.is_empty() { others } else { openers }
}

fn opens_block(lines: &[&str], top: usize) -> bool {
    let next = lines[top + 1..].iter().take(MAX_GAP_LINES).find(|line| !is_blank(line) && !is_remark(line));
    next.is_some_and(|next| indent(next) > indent(lines[top]) || is_continuation(next) && !is_closer(next))
}

fn scope_of(lines: &[&str], top: usize) -> Scope {
    let (heading, depth) = (lines[top].trim(), indent(lines[top]));
    let first = |ends: &mut dyn FnMut(&str) -> bool| {
        (top + 1..lines.len()).find(|&at| !is_blank(lines[at]) && ends(lines[at])).unwrap_or(lines.len())
    };
    let mut is_flat = false;
    let end = if let Some(level) = markdown_level(lines[top]) {
        let mut in_code = false;
        first(&mut |line| {
            in_code ^= line.starts_with("```");
            !in_code && markdown_level(line).is_some_and(|other| other <= level)
        })
    } else if let Some(mark) = underline(lines, top) {
        // A kind of underline ranks by where the file first uses it.
        let titles = (0..lines.len()).filter_map(|at| Some((at, underline(lines, at)?)));
        let outer = BTreeSet::from_iter(titles.clone().map(|(_, other)| other).take_while(|&other| other != mark));
        let mut peers = titles.filter(|(at, other)| *at > top && (*other == mark || outer.contains(other)));
        peers.next().map_or(lines.len(), |(at, _)| at)
    } else if heading.starts_with('[') && heading.ends_with(']') {
        first(&mut |line| indent(line) <= depth && line.trim_start().starts_with('['))
    } else if opens_block(lines, top) {
        let mut in_string = false;
        first(&mut |line| {
            let is_code = !in_string && !is_remark(line);
            in_string ^= (line.matches(r#"""""#).count() + line.matches("'''").count()) % 2 == 1;
            is_code && (indent(line) < depth || indent(line) == depth && !is_continuation(line))
        })
    } else if heading.ends_with('{') {
        // A body that is not indented.
        lines.len().min(first(&mut |line| indent(line) <= depth && is_closer(line)) + 1)
    } else if heading.ends_with(':') && lines.get(top + 1).is_some_and(|next| is_item(next)) {
        // YAML need not indent a key's list.
        first(&mut |line| !is_remark(line) && (indent(line) < depth || indent(line) == depth && !is_item(line)))
    } else {
        is_flat = true;
        first(&mut |line| indent(line) < depth)
    };
    let starts_with_name = |line: &str| line.trim_start().starts_with(|c: char| c.is_alphabetic() || "_$".contains(c));
    let next_for_git = match starts_with_name(heading) {
        true => first(&mut |line| indent(line) <= depth && starts_with_name(line)),
        false => top,
    };
    Scope { lines: top..end, is_flat, next_for_git }
}

fn markdown_level(line: &str) -> Option<usize> {
    let title = line.trim_start_matches('#');
    Some(line.len() - title.len()).filter(|&level| level > 0 && title.starts_with(' '))
}

/// The character that the line is underlined with, if it is a title in reStructuredText or Markdown.
fn underline(lines: &[&str], at: usize) -> Option<u8> {
    let (title, rule) = (lines[at].trim_end(), lines.get(at + 1)?.trim_end());
    let mark = rule.bytes().next().filter(|mark| b"=-~^*".contains(mark))?;
    let is_title = title.starts_with(char::is_alphanumeric) && rule.len() >= title.chars().count().max(3);
    (is_title && rule.bytes().all(|byte| byte == mark)).then_some(mark)
}

fn is_item(line: &str) -> bool {
    line.trim_start().starts_with("- ")
}

fn is_continuation(line: &str) -> bool {
    line.trim() == "where" || CONTINUATIONS.iter().any(|start| line.trim_start().starts_with(start))
}

/// A comment or a preprocessor's line, whose indentation says nothing.
fn is_remark(line: &str) -> bool {
    line.trim_start().starts_with('#') || line.trim_start().starts_with("//")
}

fn is_closer(line: &str) -> bool {
    line.trim_start().starts_with([')', ']', '}'])
}

fn is_blank(line: &str) -> bool {
    line.trim_start().is_empty()
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
