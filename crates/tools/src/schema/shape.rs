//! A loose reading of a schema: all that it says about one place in a value.
//!
//! Good enough to guess what was meant and to describe what is wanted. Only the validator decides.

use std::collections::HashSet;

use serde_json::Value;

/// How many subschemas are read for one place.
const MAX_PARTS: usize = 64;

/// The subschemas that may apply at one place, with references and alternatives flattened.
pub(super) struct Shape<'a> {
    root: &'a Value,
    parts: Vec<&'a Value>,
}

/// Follows a `$ref` of the one kind that we allow: a JSON Pointer into the same schema.
pub(super) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = reference.strip_prefix('#')?;
    // The validator would decode `%41` where `pointer` does not, and so follow another path.
    (!pointer.contains('%')).then(|| root.pointer(pointer))?
}

/// The members of `value`, if it is an array.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl<'a> Shape<'a> {
    pub fn root(root: &'a Value) -> Self {
        Self::flatten(root, [root])
    }

    fn flatten(root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut parts: Vec<_> = schemas.into_iter().filter(|it| it.is_object()).collect();
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            let target = part["$ref"].as_str().and_then(|it| resolve(root, it));
            let branches = ["allOf", "anyOf", "oneOf"].map(|keyword| list(&part[keyword]));
            for inner in target.into_iter().chain(branches.into_iter().flatten()).take(MAX_PARTS) {
                if parts.len() < MAX_PARTS && !parts.iter().any(|&known| std::ptr::eq(known, inner)) {
                    parts.push(inner);
                }
            }
            next += 1;
        }
        Self { root, parts }
    }

    pub fn is_unconstrained(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn field(&self, name: &str) -> Self {
        let schemas = self.parts.iter().filter_map(|part| {
            let named = part["properties"].get(name);
            named.or(part.get("additionalProperties"))
        });
        Self::flatten(self.root, schemas)
    }

    pub fn item(&self, index: usize) -> Self {
        let schemas = self.parts.iter().filter_map(|part| {
            let positional = part["prefixItems"].get(index).or(part["items"].get(index));
            positional.or(part.get("items"))
        });
        Self::flatten(self.root, schemas)
    }

    /// Each value given for `keyword`.
    pub fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |&part| part.get(keyword))
    }

    pub fn types(&self) -> Vec<&'a str> {
        let names = self.all("type").flat_map(|it| std::iter::once(it).chain(list(it)));
        distinct(names.filter_map(Value::as_str))
    }

    pub fn field_names(&self) -> Vec<&'a str> {
        let maps = self.all("properties").filter_map(Value::as_object);
        distinct(maps.flat_map(|map| map.keys().map(String::as_str)))
    }

    pub fn required(&self) -> impl Iterator<Item = &'a str> {
        self.all("required").flat_map(list).filter_map(Value::as_str)
    }

    /// The values named by `enum` and `const`.
    pub fn choices(&self) -> impl Iterator<Item = &'a Value> {
        self.all("enum").flat_map(list).chain(self.all("const"))
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
