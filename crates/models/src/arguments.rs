//! Finds a call's arguments among what gateways put around them.

use serde_json::{Deserializer, value::RawValue};

use crate::json;

/// Whether `text` is what servers send while they have no arguments to send.
pub(crate) fn is_placeholder(text: &str) -> bool {
    let text = text.trim();
    let inside = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    matches!(text, "null" | "\"\"") || inside.is_some_and(|inside| inside.trim().is_empty())
}

/// The arguments without placeholders before or after them, a repetition, or a second layer of quoting. `None` if they
/// are fine as they are, or if it would take a guess: the model is then told what it sent.
pub(crate) fn mend(text: &str) -> Option<String> {
    if json::is_object(text) || text.trim().is_empty() {
        return None;
    }
    let mut values = Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut found, mut rest) = (None, text);
    while let Some(value) = values.next() {
        match value.map(RawValue::get) {
            Ok(value) if is_placeholder(value) => {}
            Ok(value) if found.is_none_or(|earlier| earlier == value) => found = Some(value),
            // What follows the placeholders is broken, perhaps by the output limit.
            Err(_) if found.is_none() => return Some(rest.to_owned()),
            _ => return None,
        }
        rest = &text[values.byte_offset()..];
    }
    let found = found.unwrap_or("{}");
    Some(serde_json::from_str(found).unwrap_or_else(|_| found.to_owned())).filter(|mended| json::is_object(mended))
}
