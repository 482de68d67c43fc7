//! Bounds on what a schema may cost.
//!
//! A validator cannot be interrupted, and a short schema can make it do exponential work. So
//! before it runs, we walk every pair of subschema and value that it could visit, on a budget.
//! That lets honest recursive schemas, such as trees, through.

use std::collections::HashSet;
use std::ptr;

use serde_json::Value;

use super::shape::{list, resolve};
use crate::clip;

pub(crate) const MAX_SCHEMA_BYTES: usize = 64 * 1024;
/// How deeply a schema's JSON may nest.
const MAX_SCHEMA_DEPTH: usize = 32;
/// How deeply subschemas may nest with references followed. This bounds the survey's stack.
const MAX_REFERENCE_DEPTH: usize = 96;
const MAX_PATTERNS: usize = 64;
/// How many subschemas may be open at once in a validation. This bounds its stack.
const MAX_NESTING: usize = 128;
/// The budget of one validation, in bytes looked at. An error may copy the value that it is about,
/// so this bounds memory as well as time.
const MAX_WORK: usize = 128 * 1024 * 1024;
const WORK_PER_VISIT: usize = 512;
const WORK_PER_VALUE: usize = 32;
/// Matching is linear in the text, but a large pattern makes each byte dear.
const WORK_PER_MATCHED_BYTE: usize = 1024;

/// Keywords whose subschemas apply to the same value.
const SAME_VALUE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const SAME_VALUE_BY_NAME: [&str; 2] = ["dependentSchemas", "dependencies"];
const ANY_FIELD: [&str; 2] = ["additionalProperties", "unevaluatedProperties"];
const ANY_ITEM: [&str; 3] = ["additionalItems", "unevaluatedItems", "contains"];
const OTHER: [&str; 4] = ["items", "prefixItems", "propertyNames", "contentSchema"];
const OTHER_BY_NAME: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

/// Refuses a schema that is too large, reaches outside itself, or could never be applied.
pub(super) fn check_schema(root: &Value) -> Result<(), String> {
    if is_deeper(root, MAX_SCHEMA_DEPTH) {
        return Err(format!("it nests over {MAX_SCHEMA_DEPTH} levels deep; flatten it"));
    }
    if root.to_string().len() > MAX_SCHEMA_BYTES {
        return Err(format!("it is over {MAX_SCHEMA_BYTES} bytes; shorten it"));
    }
    let mut survey = Survey { work: Work { root, left: MAX_WORK }, seen: HashSet::new(), patterns: 0 };
    survey.visit(root, 0)
}

/// Refuses a value whose validation against `root` could take too long.
pub(super) fn check_work(root: &Value, value: &Value) -> Result<(), String> {
    let mut work = Work { root, left: MAX_WORK };
    work.apply(root, value, 0)
        .ok_or_else(|| "- The value is too large or too deeply nested to check. Send a smaller one.".to_owned())
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    let mut inner = list(value).iter().chain(by_name(value));
    inner.any(|inner| levels == 0 || is_deeper(inner, levels - 1))
}

fn by_name(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_object().into_iter().flat_map(|map| map.values())
}

/// The subschemas under `keywords`, each of which holds one or a list.
fn under<'a>(schema: &'a Value, keywords: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let held = keywords.iter().filter_map(|keyword| schema.get(keyword));
    held.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice))
}

fn same_value(schema: &Value) -> impl Iterator<Item = &Value> {
    under(schema, &SAME_VALUE).chain(under(schema, &SAME_VALUE_BY_NAME).flat_map(by_name))
}

/// One pass over each subschema, those that only a reference reaches included.
struct Survey<'a> {
    work: Work<'a>,
    seen: HashSet<*const Value>,
    patterns: usize,
}

impl<'a> Survey<'a> {
    fn visit(&mut self, schema: &'a Value, depth: usize) -> Result<(), String> {
        if !schema.is_object() || !self.seen.insert(ptr::from_ref(schema)) {
            return Ok(());
        }
        // Each of these changes where a reference leads.
        let rebases = ["$id", "id"].into_iter().filter(|_| depth > 0);
        let mut banned = rebases.chain(["$dynamicRef", "$recursiveRef"]);
        if let Some(keyword) = banned.find(|keyword| schema[keyword].is_string()) {
            return Err(format!("`{keyword}` is not supported here; use `$ref` and `$defs`"));
        }
        self.patterns += usize::from(schema["pattern"].is_string());
        self.patterns += by_name(&schema["patternProperties"]).count();
        if self.patterns > MAX_PATTERNS {
            return Err(format!("it has over {MAX_PATTERNS} patterns; share them through `$defs`"));
        }
        if depth > MAX_REFERENCE_DEPTH || self.work.apply(schema, &Value::Null, 0).is_none() {
            return Err("its `$ref`s loop, or expand too far; simplify them".to_owned());
        }
        if let Some(reference) = schema["$ref"].as_str() {
            let target = resolve(self.work.root, reference).ok_or_else(|| {
                format!("the `$ref` {:?} must point into this schema, as in \"#/$defs/name\"", clip(reference, 100))
            })?;
            self.visit(target, depth + 1)?;
        }
        same_value(schema)
            .chain(under(schema, &ANY_FIELD))
            .chain(under(schema, &ANY_ITEM))
            .chain(under(schema, &OTHER))
            .chain(under(schema, &OTHER_BY_NAME).flat_map(by_name))
            .try_for_each(|inner| self.visit(inner, depth + 1))
    }
}

/// A dry run of validation that takes every branch. `None` means that it ran out.
struct Work<'a> {
    root: &'a Value,
    left: usize,
}

impl Work<'_> {
    fn apply(&mut self, schema: &Value, value: &Value, nesting: usize) -> Option<()> {
        let nesting = Some(nesting + 1).filter(|&open| open <= MAX_NESTING)?;
        self.spend(WORK_PER_VISIT)?;
        if !schema.is_object() {
            return Some(());
        }
        self.look_at(value)?;
        for keyword in ["enum", "const", "required", "dependentRequired", "not", "pattern"] {
            schema.get(keyword).map_or(Some(()), |it| self.look_at(it))?;
        }
        if let (Some(_), Some(text)) = (schema.get("pattern"), value.as_str()) {
            self.spend(text.len().saturating_mul(WORK_PER_MATCHED_BYTE))?;
        }
        // To learn what is unevaluated, the validator goes through the other keywords again.
        let repeats = under(schema, &["unevaluatedProperties", "unevaluatedItems"]).count();
        for _ in 0..=repeats {
            let target = schema["$ref"].as_str().and_then(|it| resolve(self.root, it));
            for inner in target.into_iter().chain(same_value(schema)) {
                self.apply(inner, value, nesting)?;
            }
            self.apply_inside(schema, value, nesting)?;
        }
        Some(())
    }

    fn apply_inside(&mut self, schema: &Value, value: &Value, nesting: usize) -> Option<()> {
        for (name, field) in value.as_object().into_iter().flatten() {
            let patterns = by_name(&schema["patternProperties"]).count();
            self.spend(name.len().saturating_mul(patterns * WORK_PER_MATCHED_BYTE))?;
            let named = schema["properties"].get(name);
            let unnamed = under(schema, &ANY_FIELD).filter(|_| named.is_none());
            for inner in unnamed.chain(named).chain(by_name(&schema["patternProperties"])) {
                self.apply(inner, field, nesting)?;
            }
            if let Some(inner) = schema.get("propertyNames") {
                self.apply(inner, &name.as_str().into(), nesting)?;
            }
        }
        for (index, item) in list(value).iter().enumerate() {
            let positional = [&schema["prefixItems"][index], &schema["items"][index]];
            let inners = under(schema, &ANY_ITEM).chain(schema.get("items")).chain(positional);
            for inner in inners.filter(|inner| inner.is_object() || inner.is_boolean()) {
                self.apply(inner, item, nesting)?;
            }
        }
        Some(())
    }

    fn look_at(&mut self, value: &Value) -> Option<()> {
        self.spend(WORK_PER_VALUE)?;
        match value {
            Value::String(text) => self.spend(text.len()),
            Value::Array(items) => items.iter().try_for_each(|item| self.look_at(item)),
            Value::Object(fields) => fields.iter().try_for_each(|(name, field)| {
                self.spend(name.len())?;
                self.look_at(field)
            }),
            _ => Some(()),
        }
    }

    fn spend(&mut self, work: usize) -> Option<()> {
        self.left = self.left.checked_sub(work)?;
        Some(())
    }
}
