//! Narrows a schema to the subset of OpenAPI 3.0 that Gemini reads. It refuses a request for one unknown keyword.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    keywords::{Keywords, flatten, merge, put_in_words, take},
    shape::list,
};

const KNOWN: [&str; 15] = [
    "type",
    "nullable",
    "description",
    "enum",
    "properties",
    "required",
    "items",
    "anyOf",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "pattern",
];
const TYPES: [&str; 6] = ["object", "array", "string", "number", "integer", "boolean"];
/// Unknown to Gemini, but worth telling the model.
const TOLD: [&str; 6] = ["format", "default", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"];

/// `schema` has no references left.
pub(super) fn narrow(schema: &mut Keywords) {
    let mut choices = take_choices(schema);
    if !choices.is_empty() {
        // `anyOf` may have no keyword beside it.
        for (keyword, value) in std::mem::take(schema) {
            match keyword.as_str() {
                "description" | "nullable" => {
                    choices[0].entry(keyword).or_insert(value);
                }
                "type" if TYPES.iter().any(|kind| value == *kind) => {
                    for choice in &mut choices {
                        choice.entry("type").or_insert(value.clone());
                    }
                }
                _ => {}
            }
        }
        choices.iter_mut().for_each(narrow);
        schema.insert("anyOf".to_owned(), json!(choices));
        return;
    }
    settle_type(schema);
    TOLD.into_iter().for_each(|keyword| put_in_words(schema, keyword));
    if schema.get("additionalProperties").is_some_and(Value::is_object) {
        put_in_words(schema, "additionalProperties");
    }
    let kind = schema["type"].clone();
    schema.retain(|keyword, _| match keyword.as_str() {
        "properties" | "required" => kind == "object",
        "items" => kind == "array",
        keyword => KNOWN.contains(&keyword),
    });
    if kind == "array" {
        narrow_any(schema.entry("items").or_insert(json!({})));
    }
    let mut names = HashSet::new();
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        narrow_any(property);
        names.insert(json!(name));
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| names.remove(name));
    }
}

/// Also for `true`, which is a schema too.
fn narrow_any(schema: &mut Value) {
    let mut keywords = if let Value::Object(keywords) = schema.take() { keywords } else { Keywords::new() };
    narrow(&mut keywords);
    *schema = keywords.into();
}

/// Leaves no combination in `schema`. Returns two or more alternatives, or none.
fn take_choices(schema: &mut Keywords) -> Vec<Keywords> {
    loop {
        if schema.contains_key("properties") {
            flatten(schema);
        }
        let mut parts = take(schema, "allOf");
        if parts.is_empty() {
            parts = [take(schema, "anyOf"), take(schema, "oneOf")].concat();
            if let Some(Value::Array(kinds)) = schema.get("type").filter(|_| parts.is_empty()) {
                parts.extend(kinds.iter().map(|kind| Keywords::from_iter([("type".to_owned(), kind.clone())])));
                schema.shift_remove("type");
            }
            if parts.extract_if(.., |part| part.get("type").is_some_and(|kind| kind == "null")).count() > 0 {
                schema.insert("nullable".to_owned(), json!(true));
            }
            if parts.len() != 1 {
                return parts;
            }
        }
        parts.into_iter().for_each(|part| merge(schema, part));
    }
}

/// Gives `schema` one type. Only strings that are not empty may be listed in an `enum`.
fn settle_type(schema: &mut Keywords) {
    if let Some(value) = schema.shift_remove("const") {
        schema.insert("enum".to_owned(), json!([value]));
    }
    let values = schema.get("enum").map(list).unwrap_or_default();
    let kind = match (schema.get("type").and_then(Value::as_str), values.first()) {
        (Some(kind), _) if TYPES.contains(&kind) => kind,
        _ if schema.contains_key("properties") => "object",
        _ if schema.contains_key("items") => "array",
        (_, Some(Value::Number(_))) => "number",
        (_, Some(Value::Bool(_))) => "boolean",
        _ => "string",
    };
    let are_words = values.iter().all(|value| value.as_str().is_some_and(|word| !word.is_empty()));
    let may_list = kind == "string" && are_words && !values.is_empty();
    schema.insert("type".to_owned(), json!(kind));
    if !may_list {
        put_in_words(schema, "enum");
    }
}
