//! Edits of one schema's keywords, of which a schema for a provider is made.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::shape::list;

/// Keywords that hold a subschema, or a list of them.
const APPLICATORS: [&str; 12] = [
    "items",
    "prefixItems",
    "contains",
    "additionalProperties",
    "propertyNames",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];
/// Keywords that hold subschemas by name.
const NAMED: [&str; 5] = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];

pub(super) type Keywords = Map<String, Value>;

/// Makes one object of a schema's `allOf`, `oneOf` and `anyOf`.
pub(super) fn flatten(schema: &mut Keywords) {
    for mut part in take(schema, "allOf") {
        flatten(&mut part);
        merge(schema, part);
    }
    for keyword in ["oneOf", "anyOf"] {
        let mut choices = take(schema, keyword);
        choices.iter_mut().for_each(flatten);
        unite(schema, choices.into_iter().map(Value::Object).collect());
    }
}

/// Gives `schema` the properties of all `choices`, and requires those that each of them does.
fn unite(schema: &mut Keywords, choices: Vec<Value>) {
    let Some(first) = choices.first() else { return };
    let sets: Vec<HashSet<_>> = choices.iter().map(|choice| list(&choice["required"]).iter().collect()).collect();
    let is_common = |name: &&Value| sets.iter().all(|set| set.contains(name));
    let required: Vec<_> = list(&first["required"]).iter().filter(is_common).collect();

    let (mut variants, mut seen) = (Keywords::new(), HashSet::new());
    for (name, property) in choices.iter().filter_map(|choice| choice["properties"].as_object()).flatten() {
        // What one choice adds to a shared property does not hold for the others.
        let is_shared = schema.get("properties").is_some_and(|shared| shared.get(name).is_some());
        if !is_shared
            && seen.insert((name, property))
            && let Value::Array(known) = variants.entry(name).or_insert(json!([]))
        {
            known.push(property.clone());
        }
    }
    let united = variants.into_iter().map(|(name, variants)| match list(&variants) {
        [only] => (name, only.clone()),
        _ => (name, json!({"anyOf": variants})),
    });
    let mut union = Keywords::from_iter([("properties".to_owned(), united.collect())]);
    if !required.is_empty() {
        union.insert("required".to_owned(), json!(required));
    }
    merge(schema, union);

    let demands: Vec<_> = choices.iter().map(demands).collect();
    if demands.iter().any(|fields| *fields != demands[0]) {
        describe(schema, &format!("Give one of these sets of fields: ({}).", demands.join("), (")));
    }
}

/// The fields that a choice requires, each with its value if only one will do.
fn demands(choice: &Value) -> String {
    let field = |name: &str| match &choice["properties"][name]["const"] {
        Value::Null => name.to_owned(),
        value => format!("{name} = {value}"),
    };
    let mut names: Vec<_> = list(&choice["required"]).iter().filter_map(Value::as_str).collect();
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(field).collect::<Vec<_>>().join(", ")
}

/// Adds what `more` says to `schema`, which wins where they differ. A name may then be required twice.
pub(super) fn merge(schema: &mut Keywords, more: Keywords) {
    for (keyword, value) in more {
        match (keyword.as_str(), schema.get_mut(&keyword), value) {
            ("properties", Some(Value::Object(known)), Value::Object(added)) => {
                for (name, property) in added {
                    match (known.get_mut(&name), property) {
                        (Some(Value::Object(known)), Value::Object(property)) => merge(known, property),
                        (_, property) => drop(known.insert(name, property)),
                    }
                }
            }
            ("required" | "allOf", Some(Value::Array(known)), Value::Array(added)) => known.extend(added),
            (_, Some(_), _) => {}
            (_, None, value) => drop(schema.insert(keyword, value)),
        }
    }
}

pub(super) fn subschemas(schema: &mut Keywords) -> impl Iterator<Item = &mut Keywords> {
    let held = schema.iter_mut().flat_map(|(keyword, value)| {
        if NAMED.contains(&keyword.as_str()) {
            return value.as_object_mut().map(|named| named.values_mut().collect()).unwrap_or_default();
        }
        match value {
            _ if !APPLICATORS.contains(&keyword.as_str()) => Vec::new(),
            Value::Array(listed) => listed.iter_mut().collect(),
            single => vec![single],
        }
    });
    held.filter_map(Value::as_object_mut)
}

/// Removes a keyword that lists subschemas, and returns them.
pub(super) fn take(schema: &mut Keywords, keyword: &str) -> Vec<Keywords> {
    let Some(Value::Array(listed)) = schema.shift_remove(keyword) else { return Vec::new() };
    listed.into_iter().filter_map(|entry| if let Value::Object(entry) = entry { Some(entry) } else { None }).collect()
}

/// Moves a keyword into the description.
pub(super) fn put_in_words(schema: &mut Keywords, keyword: &str) {
    if let Some(value) = schema.shift_remove(keyword) {
        describe(schema, &format!("({keyword}: {value})"));
    }
}

fn describe(schema: &mut Keywords, more: &str) {
    let known = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let description = format!("{known} {more}").trim_start().to_owned();
    schema.insert("description".to_owned(), description.into());
}
