//! Replaces a session's secrets with a placeholder, in a whole text or in a stream.

mod forms;
mod matcher;
mod stream;
#[cfg(test)]
mod tests;

use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use self::matcher::Matcher;
use crate::Task;

pub use stream::{MaskedReader, Masker};

/// Stands in for a secret, or for one line of it. Line ends stay, so a masked text has the same line numbers.
pub const PLACEHOLDER: &str = "[masked secret]";
/// A shorter value is part of too many other words to be masked.
pub const MIN_SECRET_BYTES: usize = 4;

/// The texts to hide. Clones share them, and an empty mask costs nothing.
#[derive(Clone, Default)]
pub struct Mask(Option<Arc<Patterns>>);

struct Patterns {
    texts: Vec<String>,
    /// Built on first use, since a node only passes most masks on to a runner.
    matcher: OnceLock<Matcher>,
}

impl Mask {
    /// Hides these values, each of their lines, and their usual encodings.
    pub fn of<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut texts: Vec<_> = secrets.into_iter().flat_map(forms::of).collect();
        // With the password `secret`, masking a second time would otherwise put a placeholder inside the first.
        if texts.iter().any(|text| PLACEHOLDER.contains(text.as_str())) {
            texts.push(PLACEHOLDER.to_owned());
        }
        Self::exactly(texts)
    }

    fn exactly(mut texts: Vec<String>) -> Self {
        texts.sort_unstable();
        texts.dedup();
        Self((!texts.is_empty()).then(|| Arc::new(Patterns { texts, matcher: OnceLock::new() })))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Every text that is hidden.
    pub fn patterns(&self) -> &[String] {
        self.0.as_ref().map_or(&[], |patterns| &patterns.texts)
    }

    fn matcher(&self) -> Option<&Matcher> {
        self.0.as_ref().map(|patterns| patterns.matcher.get_or_init(|| Matcher::new(&patterns.texts)))
    }

    /// Borrowed exactly when `text` holds no secret.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.matcher().is_some_and(|matcher| matcher.finds_any(text.as_bytes())) {
            return text.into();
        }
        let mut masker = Masker::new(self.clone());
        let masked = [masker.push(text.as_bytes()), masker.finish()].concat();
        // A pattern is whole characters, so nothing is lost here.
        String::from_utf8_lossy(&masked).into_owned().into()
    }

    pub fn apply(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.text(text) {
            *text = masked;
        }
    }

    /// Masks every string in `value`, the names of fields too.
    pub fn apply_to_json(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => self.apply(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply_to_json(item)),
            Value::Object(fields) => {
                for (mut name, mut field) in std::mem::take(fields) {
                    self.apply(&mut name);
                    self.apply_to_json(&mut field);
                    fields.insert(name, field);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Masks what a task says beside its two streams, which are masked as they arrive.
    pub fn apply_to_task(&self, task: &mut Task) {
        let files = task.redirected.iter_mut().flat_map(|file| [&mut file.path, &mut file.tail]);
        let processes = task.processes.iter_mut().map(|process| &mut process.command);
        let hosts = task.hosts.iter_mut().map(|contact| &mut contact.host);
        let stages = task.failed_stages.iter_mut().map(|stage| &mut stage.command);
        files.chain(processes).chain(hosts).chain(stages).for_each(|text| self.apply(text));
    }
}

impl PartialEq for Mask {
    fn eq(&self, other: &Self) -> bool {
        self.patterns() == other.patterns()
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mask({} patterns)", self.patterns().len())
    }
}

/// It holds the secrets in the clear, so it goes only where they do: to a runner or a supervisor.
impl Serialize for Mask {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.patterns().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Mask {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::exactly)
    }
}
