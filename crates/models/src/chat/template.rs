//! Many servers send each piece of text in a chunk that is otherwise the same as the last, byte for byte. Only the text
//! of such a chunk needs parsing.

use crate::json::Str;

/// A larger chunk is not kept, which bounds a reply's memory.
const MAX_CHUNK_BYTES: usize = 1024;

/// What stood before and after the text, in the last chunk that held nothing but text.
#[derive(Default)]
pub(super) struct Template {
    before: String,
    after: String,
}

impl Template {
    /// `content` is the slice of `chunk` that holds its text, as JSON.
    pub fn learn(&mut self, chunk: &str, content: &str) {
        if chunk.len() <= MAX_CHUNK_BYTES {
            let start = content.as_ptr().addr() - chunk.as_ptr().addr();
            chunk[..start].clone_into(&mut self.before);
            chunk[start + content.len()..].clone_into(&mut self.after);
        }
    }

    /// The text of `chunk`, if that is the template with one JSON string in the gap.
    pub fn text_of<'a>(&self, chunk: &'a str) -> Option<Str<'a>> {
        if self.before.is_empty() {
            return None;
        }
        serde_json::from_str(chunk.strip_prefix(&self.before)?.strip_suffix(&self.after)?).ok()
    }
}
