//! The ways to read a pattern. Models write ripgrep's regular expressions, but also grep's, JavaScript's and plain code.

use grep_regex::RegexMatcher;
use unicode_normalization::UnicodeNormalization;

use super::matching::{self, bounded_regex};
use crate::FileError;

/// One way to read a pattern.
pub(super) struct Reading {
    pub(super) matcher: RegexMatcher,
    /// Completes "These lines match …".
    pub(super) how: &'static str,
    pub(super) spans_lines: bool,
}

/// A pattern as it is searched for, and what to try if that finds nothing.
pub(super) struct Pattern {
    pub(super) matcher: RegexMatcher,
    /// Why it is no regular expression, if it is taken as plain text.
    pub(super) fault: Option<String>,
    /// The likeliest first.
    pub(super) others: Vec<Reading>,
}

impl Pattern {
    pub(super) fn new(pattern: &str) -> Result<Self, FileError> {
        let (text, case_counts) = pattern.strip_prefix("(?i)").map_or((pattern, true), |text| (text, false));
        // Code such as `parse(` is no regular expression, and can only be meant as it stands.
        let (matcher, fault) = match matching::matcher(pattern, true, true) {
            Ok(matcher) => (matcher, None),
            Err(error) => {
                (matching::matcher(text, false, case_counts)?, Some(error.to_string().replace("`query`", "it")))
            }
        };
        let is_regex = fault.is_none();
        let changed = |other: String| Some(other).filter(|other| other != pattern);
        let has_syntax = is_regex && text.contains(|c| r"\.+*?()|[]{}^$".contains(c));
        let others = [
            (has_syntax.then(|| text.to_owned()), false, case_counts, "as plain text"),
            (changed(from_basic(pattern)), true, true, "in grep's basic syntax"),
            (from_slashes(pattern), true, true, "without its slashes"),
            (changed(pattern.nfd().collect()), is_regex, true, "with accents that are split from their letters"),
            (changed(pattern.nfc().collect()), is_regex, true, "with accents that are joined to their letters"),
            (Some(pattern.to_owned()), is_regex, false, "in another letter case"),
        ];
        let others = others.into_iter().filter_map(|(query, regex, case_sensitive, how)| {
            Some(Reading { matcher: matching::matcher(&query?, regex, case_sensitive).ok()?, how, spans_lines: false })
        });
        Ok(Self { matcher, fault, others: others.chain(across_lines(pattern)).collect() })
    }
}

/// A search goes line by line, which a pattern such as `struct A \{[\s\S]*?name` does not expect.
fn across_lines(pattern: &str) -> Option<Reading> {
    let may_span = [r"\n", r"\s", "(?s"].iter().any(|syntax| pattern.contains(syntax));
    let matcher = may_span.then(|| bounded_regex().build(pattern).ok())??;
    Some(Reading { matcher, how: "across line ends", spans_lines: true })
}

/// In grep's basic syntax, `\|`, `\(` and their like are the operators, and `|` and `(` stand for themselves.
fn from_basic(pattern: &str) -> String {
    let is_swapped = |c| matches!(c, '|' | '(' | ')' | '{' | '}' | '+' | '?');
    let (mut extended, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        match (c, (c == '\\').then(|| chars.next()).flatten()) {
            (_, Some(escaped)) if is_swapped(escaped) => extended.push(escaped),
            (_, Some(escaped)) => extended.extend([c, escaped]),
            (c, None) if is_swapped(c) => extended.extend(['\\', c]),
            (c, None) => extended.push(c),
        }
    }
    extended
}

/// JavaScript's `/plum/gi`. A path such as `/api/` has no flags, and is left alone.
fn from_slashes(pattern: &str) -> Option<String> {
    let (inner, flags) = pattern.strip_prefix('/')?.rsplit_once('/')?;
    let is_regex = !flags.is_empty() || inner.contains(['\\', '|', '^', '$', '*', '+']);
    let case = if flags.contains('i') { "(?i)" } else { "" };
    (is_regex && flags.chars().all(|flag| "gimu".contains(flag))).then(|| format!("{case}{inner}"))
}
