//! OpenAI's Responses, without its stored state: each request carries the whole conversation.

mod parse;
mod render;

pub(crate) use parse::Parser;
pub(crate) use render::render;
