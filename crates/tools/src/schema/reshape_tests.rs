use serde_json::{Value, json};

use super::{Dialect, reshape};
use crate::Definition;

#[track_caller]
fn check(dialect: Dialect, property: Value, expected: Value) {
    let schema = json!({"type": "object", "properties": {"a": property}, "$defs": {"n": {"type": "integer"}}});
    assert_eq!(reshape(&schema, dialect)["properties"]["a"], expected);
}

#[test]
fn choices_at_the_top_become_one_object_and_calls_are_still_checked_in_full() {
    let choice = |kind: &str, field: &str| json!({"properties": {"by": {"const": kind}, field: {"type": "string"}}, "required": ["by", field]});
    let schema =
        json!({"oneOf": [choice("id", "id"), {"$ref": "#/$defs/url"}], "$defs": {"url": choice("link", "url")}});
    let tool = Definition::client("open", "", &schema).unwrap();
    let expected = json!({
        "type": "object",
        "properties": {"by": {"anyOf": [{"const": "id"}, {"const": "link"}]}, "id": {"type": "string"}, "url": {"type": "string"}},
        "required": ["by"],
        "description": r#"Give one of these sets of fields: (by = "id", id), (by = "link", url)."#,
    });
    assert_eq!(serde_json::from_str::<Value>(tool.parameters_in(Dialect::JsonSchema).get()).unwrap(), expected);
    assert!(tool.check(r#"{"by": "link", "url": "x"}"#).is_ok() && tool.check(r#"{"by": "link", "id": "x"}"#).is_err());
}

#[test]
fn a_schema_that_needs_no_change_is_not_copied() {
    let schema = json!({"properties": {"oneOf": {"anyOf": [{"$ref": "#"}, {"const": {"type": "array"}}]}}});
    let tool = Definition::client("f", "", &schema).unwrap();
    assert!(std::sync::Arc::ptr_eq(tool.parameters_in(Dialect::JsonSchema), &tool.parameters));
}

#[test]
fn what_providers_refuse_below_the_top_is_mended() {
    let check = |property, expected| check(Dialect::JsonSchema, property, expected);
    check(json!({"type": "array"}), json!({"type": "array", "items": {}}));
    check(json!({"items": [{"type": "string"}]}), json!({"items": {"anyOf": [{"type": "string"}]}}));
    check(json!({"minimum": 0, "exclusiveMinimum": true, "required": true}), json!({"minimum": 0}));
    check(json!({"$ref": "https://example.com/a"}), json!({}));
    check(json!({"pattern": "(?!a)"}), json!({"description": r#"(pattern: "(?!a)")"#}));
}

#[test]
fn gemini_gets_its_subset_and_the_rest_in_words() {
    let check = |property, expected| check(Dialect::OpenApi, property, expected);
    check(json!({"$ref": "#/$defs/n", "x-order": 1}), json!({"type": "integer"}));
    check(json!({"type": ["string", "null"]}), json!({"type": "string", "nullable": true}));
    check(json!({"const": "a"}), json!({"type": "string", "enum": ["a"]}));
    check(json!({"enum": [1, 2]}), json!({"type": "number", "description": "(enum: [1,2])"}));
    check(json!({"type": "array", "items": true}), json!({"type": "array", "items": {"type": "string"}}));
    check(
        json!({"description": "A.", "oneOf": [{"type": "string"}, {"type": "number", "exclusiveMinimum": 0}]}),
        json!({"anyOf": [{"type": "string", "description": "A."}, {"type": "number", "description": "(exclusiveMinimum: 0)"}]}),
    );
    check(json!({"$ref": "#"}), json!({"type": "object"}));
}

#[test]
fn references_that_double_at_each_level_unfold_only_so_far() {
    let level = |at: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", at + 1)});
        (at.to_string(), json!({"properties": {"a": next, "b": next, "c": next, "d": next, "e": next}}))
    };
    let schema = json!({"$ref": "#/$defs/0", "$defs": (0..60).map(level).collect::<Value>()});
    for dialect in [Dialect::JsonSchema, Dialect::OpenApi] {
        assert!(reshape(&schema, dialect).to_string().len() < 2 * super::MAX_SCHEMA_BYTES);
    }
}
