//! OpenAI's Chat Completions, as OpenAI and the servers that imitate it speak it.

mod parse;
mod render;
mod template;

pub(crate) use parse::Parser;
pub(crate) use render::render;
