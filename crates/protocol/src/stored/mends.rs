//! What a request goes without, because a model's provider refuses it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Changes to a request's rendered body.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mends {
    /// Each by its path, with no indices: `stream_options`, `messages.reasoning_content`.
    pub fields: BTreeSet<String>,
    /// By the names under which they are sent.
    pub tools: BTreeSet<String>,
    /// A note takes the place of each image.
    pub images: bool,
}

impl Mends {
    pub fn len(&self) -> usize {
        self.fields.len() + self.tools.len() + usize::from(self.images)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The changes of both.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        Self {
            fields: &self.fields | &other.fields,
            tools: &self.tools | &other.tools,
            images: self.images || other.images,
        }
    }
}
