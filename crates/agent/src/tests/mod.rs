//! Properties of the folds, over generated journals, and the order of imports. Everything else is tested through the real binary.

mod format;
mod generate;
mod layers;
mod next_prompt;
mod rate_limits;
mod recovery;
mod rendering;
mod rules;
