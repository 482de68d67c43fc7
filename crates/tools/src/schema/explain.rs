//! Tells a model what is wrong with a value, in terms that let it send a right one.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ErrorIterator, ValidationError};
use serde_json::{Value, json};

use super::shape::Shape;
use crate::clip;

const MAX_PROBLEMS: usize = 5;
const MAX_PROBLEM_BYTES: usize = 600;
/// How much of a wrong value is quoted back.
const MAX_QUOTE_BYTES: usize = 60;
/// How many levels of a shape are described, and how many fields or choices on each.
const MAX_LEVELS: usize = 4;
const MAX_NAMES: usize = 12;

/// A line for each of the first few errors.
pub(super) fn problems(mut errors: ErrorIterator, schema: &Value, value: &Value) -> String {
    let line = |error| format!("- {}", clip(&problem(&error, schema, value), MAX_PROBLEM_BYTES));
    let mut lines: Vec<_> = errors.by_ref().take(MAX_PROBLEMS).map(line).collect();
    if errors.next().is_some() {
        lines.push("- There are more.".to_owned());
    }
    lines.join("\n")
}

fn problem(error: &ValidationError, schema: &Value, value: &Value) -> String {
    let (path, shape, sent) = locate(error.instance_path().as_str(), schema, value);
    let place = match path.as_str() {
        "" => "The value".to_owned(),
        path => format!("`{path}`"),
    };
    let quoted = || clip(&sent.to_string(), MAX_QUOTE_BYTES);
    let unknown = |names: Vec<&String>| {
        let names = names.iter().take(MAX_NAMES);
        let names: Vec<_> = names.map(|name| format!("`{}`", join(&path, name))).collect();
        let known = shape.field_names().join(", ");
        let known = if known.is_empty() { "none" } else { &known };
        format!("There is no field {}. The fields are: {known}.", names.join(" or "))
    };
    match (error.kind(), sent) {
        (Kind::Required { property }, _) => {
            let name = property.as_str().unwrap_or_default();
            let wanted = describe(&shape.field(name), 0);
            format!("`{}` is missing. It must be: {wanted}.", join(&path, name))
        }
        (Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected }, _) => {
            unknown(unexpected.iter().collect())
        }
        (Kind::FalseSchema, Value::Object(fields))
            if error.schema_path().as_str().ends_with("/additionalProperties") =>
        {
            unknown(fields.keys().collect())
        }
        (Kind::Type { .. } | Kind::Enum { .. } | Kind::AnyOf { .. } | Kind::OneOfNotValid { .. }, _) => {
            format!("{place} cannot be {}. It must be: {}.", quoted(), describe(&shape, 0))
        }
        _ => format!("{place}: {}.", error.masked_with(quoted())),
    }
}

/// Follows a JSON Pointer, for its path as people write it (`tasks[0].title`), shape and value.
fn locate<'a>(pointer: &str, schema: &'a Value, mut value: &'a Value) -> (String, Shape<'a>, &'a Value) {
    let (mut path, mut shape) = (String::new(), Shape::root(schema));
    for step in pointer.split('/').skip(1) {
        let name = step.replace("~1", "/").replace("~0", "~");
        (path, shape, value) = match name.parse::<usize>() {
            Ok(index) if value.is_array() => (format!("{path}[{index}]"), shape.item(index), &value[index]),
            _ => (join(&path, &name), shape.field(&name), &value[&name]),
        };
    }
    (path, shape, value)
}

fn join(path: &str, name: &str) -> String {
    let dot = if path.is_empty() { "" } else { "." };
    format!("{path}{dot}{}", clip(name, MAX_QUOTE_BYTES))
}

/// A shape in a notation like TypeScript's, which models read well.
fn describe(shape: &Shape, level: usize) -> String {
    let mut options: Vec<_> = shape.choices().take(MAX_NAMES + 1).map(Value::to_string).collect();
    if options.is_empty() {
        options.extend(shape.types().into_iter().map(|kind| match kind {
            "array" if level < MAX_LEVELS => format!("array of {}", describe(&shape.item(0), level + 1)),
            "object" if level < MAX_LEVELS => describe_object(shape, level + 2),
            other => other.to_owned(),
        }));
    }
    match options.is_empty() {
        true => "any value".to_owned(),
        false => abridge(options, " or "),
    }
}

fn describe_object(shape: &Shape, level: usize) -> String {
    let names = shape.field_names();
    if names.is_empty() {
        return format!("{{any name: {}}}", describe(&shape.field(""), level));
    }
    let fields = names.into_iter().take(MAX_NAMES + 1).map(|name| {
        let mark = if shape.required().any(|it| it == name) { "" } else { "?" };
        format!("{name}{mark}: {}", describe(&shape.field(name), level))
    });
    format!("{{{}}}", abridge(fields.collect(), ", "))
}

fn abridge(mut parts: Vec<String>, separator: &str) -> String {
    if let Some(one_too_many) = parts.get_mut(MAX_NAMES) {
        "…".clone_into(one_too_many);
    }
    clip(&parts.join(separator), MAX_PROBLEM_BYTES)
}

/// A guess at the smallest value of this shape.
pub(super) fn example(shape: &Shape) -> Value {
    guess(shape, 0, &mut (MAX_NAMES * MAX_LEVELS))
}

fn guess(shape: &Shape, level: usize, budget: &mut usize) -> Value {
    if level > MAX_LEVELS || *budget == 0 {
        return Value::Null;
    }
    *budget -= 1;
    let given = shape.all("examples").filter_map(|examples| examples.get(0));
    if let Some(value) = given.chain(shape.choices()).chain(shape.all("default")).next() {
        return value.clone();
    }
    match shape.types().first().copied() {
        Some("object") => {
            shape.required().take(MAX_NAMES).map(|name| (name, guess(&shape.field(name), level + 1, budget))).collect()
        }
        Some("array") => json!([guess(&shape.item(0), level + 1, budget)]),
        Some("integer" | "number") => shape.all("minimum").next().cloned().unwrap_or(json!(1)),
        Some("boolean") => json!(true),
        Some("null") => Value::Null,
        _ => json!("text"),
    }
}
