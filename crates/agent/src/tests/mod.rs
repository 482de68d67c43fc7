//! Properties of the folds, over generated journals. Everything else is tested through the real binary.

mod format;
mod generate;
mod recovery;
mod rendering;
