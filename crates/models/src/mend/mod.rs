//! Gets a refused request through, by going without what the provider does not take.
//!
//! Both halves work on the rendered JSON, so they hold for every API and for any field that a renderer writes. `blame`
//! finds what a refusal names, and `body` takes it out. Nothing here runs until a request has been refused.
//!
//! Only what changes the conversation itself is left to the renderers: the order of roles, and references to tools.

mod blame;
mod body;
mod statement;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use blame::explain;
pub use blame::{Blame, Named};
pub use body::setting_behind;
use candor_protocol::stored::Mends;

use self::body::Body;
use crate::Model;

impl Model {
    /// This model, with `mends` made to each request that it sends.
    #[must_use]
    pub fn mended(mut self, mends: Mends) -> Self {
        self.mends = (!mends.is_empty()).then(|| Arc::new(mends));
        self
    }

    /// A rendered body as it is to be sent.
    pub(crate) fn mend(&self, rendered: Vec<u8>) -> Vec<u8> {
        let Some(mends) = &self.mends else { return rendered };
        let mended = Body::read(self.api(), &rendered).and_then(|body| body.mended(mends).write());
        mended.unwrap_or(rendered)
    }
}
