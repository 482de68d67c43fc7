//! How a request is changed, because a model's provider refuses it as it was.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The fields, tools and images that a request goes without, and the order that its messages keep.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mends {
    /// Each by its path, with no indices: `stream_options`, `messages.reasoning_content`.
    pub fields: BTreeSet<String>,
    /// By the names under which they are sent.
    pub tools: BTreeSet<String>,
    /// A note takes the place of each image.
    pub images: bool,
    /// Only the model may speak after a tool's result, so a short reply is put ahead of the user's message.
    pub strict_roles: bool,
}

impl Mends {
    pub fn len(&self) -> usize {
        self.fields.len() + self.tools.len() + usize::from(self.images) + usize::from(self.strict_roles)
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
            strict_roles: self.strict_roles || other.strict_roles,
        }
    }
}
