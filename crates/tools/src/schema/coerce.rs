//! Turns what a model sent into what it plainly meant. The result is validated again.

use serde_json::Value;

use super::{aliases, shape::Shape};

/// Strings that hold JSON can nest deeper than the parser alone would allow.
const MAX_DEPTH: usize = 32;
/// How many values of one call are looked at. The rest stay as they were sent.
const MAX_VALUES: usize = 2_000;
/// Up to here, a float holds every whole number exactly.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

pub(super) fn to_shape(value: &mut Value, shape: &Shape, takes_aliases: bool) {
    visit(value, shape, takes_aliases, 0, &mut { MAX_VALUES });
}

fn visit(value: &mut Value, shape: &Shape, takes_aliases: bool, depth: usize, budget: &mut usize) {
    if shape.is_unconstrained() || depth > MAX_DEPTH || *budget == 0 {
        return;
    }
    *budget -= 1;
    if let Some(meant) = choice(value, shape).or_else(|| retyped(value, shape)) {
        *value = meant;
    }
    // In a map such as `env`, the names are data.
    let has_fixed_names = || shape.all("additionalProperties").any(|others| others == false);
    if let Some(fields) = value.as_object_mut().filter(|_| takes_aliases && has_fixed_names()) {
        aliases::rename(fields, &shape.field_names());
    }
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            let field = shape.field(name);
            visit(value, &field, takes_aliases, depth + 1, budget);
            let means_absent = value.is_null() && !takes_null(&field);
            !means_absent || shape.required().any(|required| required == name)
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                visit(item, &shape.item(index), takes_aliases, depth + 1, budget);
            }
        }
        _ => {}
    }
}

fn takes_null(shape: &Shape) -> bool {
    shape.types().contains(&"null") || shape.choices().any(Value::is_null)
}

/// The one choice that `value` spells, apart from letter case, quotes and word separators.
fn choice(value: &Value, shape: &Shape) -> Option<Value> {
    let sent = value.as_str()?;
    let fold = |byte: u8| match byte {
        b'-' | b' ' => b'_',
        other => other.to_ascii_lowercase(),
    };
    let alike = |text: &str| text.bytes().map(fold).eq(sent.bytes().map(fold));
    let unquoted = serde_json::from_str::<Value>(sent).ok();
    let mut matches = shape.choices().filter(|choice| match choice {
        Value::String(text) => alike(text),
        other => unquoted.as_ref() == Some(other),
    });
    let first = matches.next()?;
    matches.all(|other| other == first).then(|| first.clone())
}

/// `value` with quotes taken off or put on, where the schema has no use for the type that was sent.
fn retyped(value: &Value, shape: &Shape) -> Option<Value> {
    let types = shape.types();
    let allows = |value: &Value| match value {
        Value::Null => types.contains(&"null"),
        Value::Bool(_) => types.contains(&"boolean"),
        Value::Number(_) => types.contains(&"number") || types.contains(&"integer"),
        Value::String(_) => types.contains(&"string"),
        Value::Array(_) => types.contains(&"array"),
        Value::Object(_) => types.contains(&"object"),
    };
    if allows(value) {
        return None;
    }
    let meant = match value {
        Value::String(text) if text.eq_ignore_ascii_case("true") => true.into(),
        Value::String(text) if text.eq_ignore_ascii_case("false") => false.into(),
        Value::String(text) => serde_json::from_str(text).ok()?,
        Value::Bool(flag) => flag.to_string().into(),
        // A fraction has lost its spelling by now: 1.10 would become "1.1".
        Value::Number(number) if !number.is_f64() => number.to_string().into(),
        _ => return None,
    };
    allows(&meant).then_some(meant)
}

/// Writes 5.0 as 5. To JSON Schema they are one number, but not to a typed reader.
pub(super) fn whole_numbers(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(whole_numbers),
        Value::Array(items) => items.iter_mut().for_each(whole_numbers),
        Value::Number(number) => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && float.abs() < MAX_EXACT
            {
                *number = (float as i64).into();
            }
        }
        _ => {}
    }
}
