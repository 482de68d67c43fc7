//! Keeps a command's secret variables out of what the supervisor reports by itself.
//!
//! A shell expands `curl -H "$TOKEN"` before it runs it, so the value is in the process's command line. And
//! `echo "$TOKEN" > .npmrc` puts it in the tail of a redirected file.

use std::ops::Range;

use candor_protocol::{
    TaskRequest,
    mask::{MIN_SECRET_BYTES, PLACEHOLDER},
};

/// The values to hide, each with what stands in for it.
#[derive(Clone, Default)]
pub struct ReportMask(Vec<(String, &'static str)>);

impl ReportMask {
    /// Each of a client's `values` is also hidden word by word, since the shell splits one that is not quoted.
    pub fn new(values: &[String], secrets: &[String]) -> Self {
        let parts = values.iter().flat_map(|value| value.split_whitespace().chain([value.as_str()]));
        let hidden = parts.filter(|part| part.len() >= MIN_SECRET_BYTES).map(|part| (part.into(), TaskRequest::HIDDEN));
        // In a command line, a NUL lies between two words.
        let split = secrets.iter().filter(|secret| secret.contains(' ')).map(|secret| secret.replace(' ', "\0"));
        Self(hidden.chain(secrets.iter().cloned().chain(split).map(|secret| (secret, PLACEHOLDER))).collect())
    }

    /// How far past a cut a text must be read, so that a value which the cut would split is still found.
    pub fn longest(&self) -> usize {
        self.0.iter().map(|(value, _)| value.len()).max().unwrap_or_default()
    }

    /// The `part` of `text`, with one placeholder for each stretch that values cover.
    pub fn apply(&self, text: &[u8], part: Range<usize>) -> Vec<u8> {
        let (mut shown, mut hidden_until) = (Vec::new(), 0);
        for (at, &byte) in text.iter().enumerate().take(part.end) {
            let here = self.0.iter().filter(|(value, _)| text[at..].starts_with(value.as_bytes()));
            let found = here.map(|(value, placeholder)| (value.len(), placeholder)).max();
            match (found, at < hidden_until) {
                _ if at < part.start => {}
                (Some((_, placeholder)), false) => shown.extend(placeholder.bytes()),
                (None, false) => shown.push(byte),
                (_, true) => {}
            }
            hidden_until = hidden_until.max(at + found.map_or(0, |(length, _)| length));
        }
        shown
    }
}
