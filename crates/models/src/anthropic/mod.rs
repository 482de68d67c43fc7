//! Anthropic's Messages.

mod parse;
mod render;

pub(crate) use parse::Parser;
pub(crate) use render::{MIN_THINKING_BUDGET, PLACEHOLDER_TOOL, default_output_cap, render, with_headers};
