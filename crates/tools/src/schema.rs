//! JSON Schemas from strangers, applied to JSON from models.

mod bounds;
mod coerce;
mod explain;
mod shape;

use jsonschema::{PatternOptions, Validator};
use serde_json::{Deserializer, Value};

use crate::clip;
pub(crate) use bounds::MAX_SCHEMA_BYTES;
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
        Ok(Self { source: schema.clone(), validator })
    }

    /// Finds the JSON in a model's final text, bare or fenced, and validates it.
    ///
    /// Of several values the last valid one wins, since a model shows its drafts first.
    pub fn extract(&self, reply_text: &str) -> Result<Value, String> {
        let mut worst: Option<(usize, String)> = None;
        for (length, found) in json_in(reply_text).into_iter().rev() {
            let problem = match found.map(|value| self.accept(value)) {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(problems)) => format!("The JSON does not fit the schema:\n{problems}"),
                Err(error) if error.is_eof() => return Err("The JSON is cut off.".to_owned()),
                Err(error) => format!("The reply holds no valid JSON: {error}."),
            };
            // The longest attempt is the answer; the rest are brackets in prose.
            if worst.as_ref().is_none_or(|(longest, _)| length > *longest) {
                worst = Some((length, problem));
            }
        }
        Err(worst.map_or_else(|| "The reply holds no JSON.".to_owned(), |(_, text)| text))
    }

    /// `value`, or what was plainly meant by it, or a list of its problems.
    pub(crate) fn accept(&self, mut value: Value) -> Result<Value, String> {
        if !self.fits(&value)? {
            coerce::to_shape(&mut value, &Shape::root(&self.source));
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

/// Each attempt at JSON in `text`, with its length. No part of a broken value counts as one.
fn json_in(text: &str) -> Vec<(usize, serde_json::Result<Value>)> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| rest.split_once('\n'));
    let fenced = fenced.and_then(|(_language, rest)| rest.strip_suffix("```"));
    if let Ok(value) = serde_json::from_str(fenced.unwrap_or(text)) {
        return vec![(text.len(), Ok(value))];
    }
    let mut found = Vec::new();
    let mut rest = text;
    while let Some(start) = rest.find(['{', '['])
        && found.len() < MAX_STARTS
    {
        rest = &rest[start..];
        let mut values = Deserializer::from_str(rest).into_iter::<Value>();
        let Some(value) = values.next() else { break };
        let length = match value {
            Ok(_) => values.byte_offset(),
            Err(_) => bracketed_length(rest),
        };
        found.push((length, value));
        rest = &rest[length..];
    }
    found
}

/// How far the bracket that starts `text` reaches: to its match, a code fence, or the end.
fn bracketed_length(text: &str) -> usize {
    let mut open = 0usize;
    for (at, character) in text.char_indices() {
        match character {
            '{' | '[' => open += 1,
            '}' | ']' if open == 1 => return at + 1,
            '}' | ']' => open -= 1,
            '\n' if text[at..].starts_with("\n```") => return at,
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests;
