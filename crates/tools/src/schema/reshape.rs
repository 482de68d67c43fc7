//! Rewrites a tool's schema into one that a provider takes.
//!
//! The result only guides the model, and may allow more than the original, by which every call is still checked.
//! What cannot be said in keywords is said in a `description`.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    MAX_SCHEMA_BYTES,
    keywords::{Keywords, flatten, merge, put_in_words, subschemas},
    openapi,
    shape::{list, resolve},
};

/// Anthropic and OpenAI refuse these at the top of a schema.
const NOT_AT_THE_TOP: [&str; 7] = ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const"];
/// Parts of a `pattern` that some provider's regular expressions lack.
const UNPORTABLE: [&str; 5] = [r"\p", r"\P", "(?=", "(?!", "(?<"];
/// A reference that lies deeper than this is not followed.
const MAX_INLINE_DEPTH: usize = 16;

/// How much of JSON Schema a provider reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Nearly all of it, below a top that is a plain object.
    JsonSchema,
    /// Gemini's subset of OpenAPI 3.0.
    OpenApi,
}

/// `schema`, which describes an object, in `dialect`.
pub(crate) fn reshape(schema: &Value, dialect: Dialect) -> Value {
    let mut top = schema.as_object().cloned().unwrap_or_default();
    if dialect == Dialect::OpenApi || NOT_AT_THE_TOP.iter().any(|keyword| top.contains_key(*keyword)) {
        // A reference could point into a part that is about to move.
        Inliner { root: schema, open: vec!["#".to_owned()], bytes_left: MAX_SCHEMA_BYTES }.inline(&mut top, 0);
        flatten(&mut top);
        top.retain(|keyword, _| !NOT_AT_THE_TOP.contains(&keyword.as_str()));
    }
    mend(&mut top, schema);
    if dialect == Dialect::OpenApi {
        openapi::narrow(&mut top);
    }
    top.into()
}

/// Puts the target of each `$ref` in its place.
struct Inliner<'a> {
    root: &'a Value,
    /// The references that led here. One that leads back is cut.
    open: Vec<String>,
    /// A short schema can unfold to any size.
    bytes_left: usize,
}

impl Inliner<'_> {
    fn inline(&mut self, schema: &mut Keywords, depth: usize) {
        schema.retain(|keyword, _| !matches!(keyword.as_str(), "$defs" | "definitions"));
        subschemas(schema).for_each(|subschema| self.inline(subschema, depth + 1));
        let Some(Value::String(reference)) = schema.shift_remove("$ref") else { return };
        let Some(target @ Value::Object(keywords)) = resolve(self.root, &reference) else { return };
        if depth < MAX_INLINE_DEPTH && !self.open.contains(&reference) && self.can_afford(target) {
            let mut keywords = keywords.clone();
            self.open.push(reference);
            self.inline(&mut keywords, depth + 1);
            self.open.pop();
            merge(schema, keywords);
        } else if let Some(kind) = target["type"].as_str().filter(|kind| matches!(*kind, "object" | "array")) {
            schema.entry("type").or_insert(json!(kind));
        }
    }

    fn can_afford(&mut self, target: &Value) -> bool {
        if self.bytes_left > 0 {
            self.bytes_left = self.bytes_left.saturating_sub(target.to_string().len());
        }
        self.bytes_left > 0
    }
}

/// Mends, at every level, the habits of older drafts and what else providers refuse.
fn mend(schema: &mut Keywords, root: &Value) {
    schema.retain(|keyword, value| match keyword.as_str() {
        "required" => value.is_array(),
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "$ref" => value.as_str().is_some_and(|reference| resolve(root, reference).is_some()),
        _ => true,
    });
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        let mut seen = HashSet::new();
        required.retain(|name| seen.insert(name.clone()));
    }
    if let Some(items) = schema.get_mut("items").filter(|items| items.is_array()) {
        *items = if list(items).is_empty() { json!({}) } else { json!({"anyOf": items}) };
    }
    if schema.get("type").is_some_and(|kind| kind == "array" || list(kind).contains(&json!("array"))) {
        schema.entry("items").or_insert(json!({}));
    }
    let pattern = schema.get("pattern").and_then(Value::as_str);
    if pattern.is_some_and(|pattern| UNPORTABLE.iter().any(|part| pattern.contains(part))) {
        put_in_words(schema, "pattern");
    }
    subschemas(schema).for_each(|subschema| mend(subschema, root));
}
