//! The bound on the work of placing one patch, over all of its files.

use std::cell::Cell;

use crate::Mistake;

/// The most pairs of lines that are compared.
const MAX_COMPARISONS: usize = 50_000_000;

#[derive(Default)]
pub(super) struct Budget {
    spent: Cell<usize>,
}

impl Budget {
    pub(super) fn spend(&self, comparisons: usize) -> Result<(), Mistake> {
        self.spent.set(self.spent.get().saturating_add(comparisons));
        if self.spent.get() > MAX_COMPARISONS {
            return Err(Mistake::new("the patch takes too long to place. Send fewer and shorter hunks."));
        }
        Ok(())
    }
}
