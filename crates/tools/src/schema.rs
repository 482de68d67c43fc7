//! JSON Schemas from strangers, applied to JSON from models.

mod aliases;
mod bounds;
mod coerce;
mod explain;
mod keywords;
mod openapi;
mod reshape;
#[cfg(test)]
mod reshape_tests;
mod shape;

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::clip;
pub(crate) use bounds::MAX_SCHEMA_BYTES;
pub use reshape::Dialect;
pub(crate) use reshape::reshape;
use shape::Shape;

/// The most memory for one compiled `pattern`, and as much again for its cache.
const MAX_PATTERN_BYTES: usize = 512 * 1024;
/// How many places in a reply are tried as the start of its JSON.
const MAX_STARTS: usize = 64;
const MAX_CAUSE_BYTES: usize = 300;

/// A compiled JSON Schema, whose cost is bounded whatever its author intended.
#[derive(Debug)]
pub struct Schema {
    source: Value,
    validator: Validator,
    /// Whether its fields may be called as other agents' tools call them.
    takes_aliases: bool,
}

impl Schema {
    /// Compiles `schema`, or says what to change in it. Nothing is ever fetched, and `format` is
    /// not checked.
    pub fn compile(schema: &Value) -> Result<Self, String> {
        bounds::check_schema(schema)?;
        let linear_time = PatternOptions::regex().size_limit(MAX_PATTERN_BYTES).dfa_size_limit(MAX_PATTERN_BYTES);
        let validator = jsonschema::options()
            .offline()
            .should_validate_formats(false)
            .with_pattern_options(linear_time)
            .build(schema)
            .map_err(|error| {
                let place = clip(error.instance_path().as_str(), MAX_CAUSE_BYTES);
                let cause = clip(&error.to_string(), MAX_CAUSE_BYTES);
                let hint = match error.kind().keyword() {
                    "format" | "pattern" => " (patterns cannot look around or refer back)",
                    _ => "",
                };
                format!("not a valid JSON Schema at `#{place}`: {cause}{hint}")
            })?;
        Ok(Self { source: schema.clone(), validator, takes_aliases: false })
    }

    /// For the server's own tools, whose fields are known to mean what those names do.
    pub(crate) fn with_aliases(self) -> Self {
        Self { takes_aliases: true, ..self }
    }

    /// Finds the JSON that ends a model's final text, bare or fenced, and validates it.
    pub fn extract(&self, reply_text: &str) -> Result<Value, String> {
        let answer = answer_in(reply_text.trim()).ok_or("The reply ends in no JSON on lines of its own.")?;
        match serde_json::from_str(answer) {
            Ok(value) => {
                self.accept(value).map_err(|problems| format!("The JSON does not fit the schema:\n{problems}"))
            }
            Err(error) if error.is_eof() => Err("The JSON is cut off.".to_owned()),
            Err(error) => Err(format!("The reply holds no valid JSON: {error}.")),
        }
    }

    /// `value`, or what was plainly meant by it, or a list of its problems.
    pub(crate) fn accept(&self, mut value: Value) -> Result<Value, String> {
        if !self.fits(&value)? {
            coerce::to_shape(&mut value, &Shape::root(&self.source), self.takes_aliases);
            if !self.fits(&value)? {
                let errors = self.validator.iter_errors(&value);
                return Err(explain::problems(errors, &self.source, &value));
            }
        }
        coerce::whole_numbers(&mut value);
        Ok(value)
    }

    /// A small valid value, if a simple guess finds one.
    pub(crate) fn example(&self) -> Option<Value> {
        self.accept(explain::example(&Shape::root(&self.source))).ok()
    }

    fn fits(&self, value: &Value) -> Result<bool, String> {
        bounds::check_work(&self.source, value)?;
        Ok(self.validator.is_valid(value))
    }
}

/// The one stretch of `text` that is offered as the answer. The schema has no say in the choice: a draft, or brackets
/// in an account of a failure, could fit it where the answer does not.
fn answer_in(text: &str) -> Option<&str> {
    let lines = std::iter::once(text).chain(text.match_indices('\n').map(|(at, _)| &text[at + 1..]));
    let starts = lines.filter(|rest| rest.starts_with(['{', '['])).take(MAX_STARTS);
    let runs_to_the_end = |rest: &&str| serde_json::from_str::<Value>(rest).err().is_none_or(|error| error.is_eof());
    let bare = std::iter::once(text).chain(starts.clone()).find(runs_to_the_end);
    // The last resort is known not to parse, and serves to say why.
    bare.or_else(|| last_fence(text)).or_else(|| starts.last())
}

/// What the last code fence holds, unless it is in another language or what follows may be a later answer.
fn last_fence(text: &str) -> Option<&str> {
    let (before, after) = text.rsplit_once("```")?;
    let opened = before.rsplit_once("\n```").or_else(|| before.split_once("```"))?.1;
    let (language, content) = opened.split_once('\n')?;
    let is_json = matches!(language.trim().to_ascii_lowercase().as_str(), "" | "json");
    (is_json && !after.contains(['{', '['])).then_some(content)
}

#[cfg(test)]
mod tests;
