use serde_json::{Map, json};

use super::*;

fn verdict() -> Schema {
    let schema = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]});
    Schema::compile(&schema).unwrap()
}

/// Definitions `0` to `count`, each made from a reference to the next.
fn chain(count: usize, link: fn(Value) -> Value) -> Value {
    let reference = |to: usize| json!({"$ref": format!("#/$defs/{to}")});
    let mut definitions: Map<_, _> = (0..count).map(|at| (at.to_string(), link(reference(at + 1)))).collect();
    definitions.insert(count.to_string(), json!({"type": "integer"}));
    json!({"$ref": "#/$defs/0", "$defs": definitions})
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!({}), |inner, _| json!({"a": inner}))
}

#[test]
fn json_is_found_bare_fenced_or_after_prose() {
    for reply in [
        r#"{"ok": true}"#,
        "```json\n{\"ok\": true}\n```",
        "See [the log] and {this}:\r\n```JSON\r\n{\"ok\": \"true\"}\r\n```\r\nThat is all.",
        "At first:\n{\"ok\": false}\nBut now:\n{\n  \"ok\": true\n}\n",
        "At first:\n```json\n{\"ok\": false}\n```\nBut now:\n```json\n{\"ok\": true}```",
        "At first:\n```json\n{\"ok\": false}\n```\nBut now:\n{\"ok\": true}",
    ] {
        assert_eq!(verdict().extract(reply), Ok(json!({"ok": true})), "{reply}");
    }
    let number = Schema::compile(&json!({"type": "integer"})).unwrap();
    assert_eq!(number.extract("```\n42\n```"), Ok(json!(42)));
}

#[test]
fn a_wrong_reply_is_explained() {
    for (reply, wanted) in [
        ("All done.", "no JSON"),
        ("Here:\n{\"fine\": true}", "`ok` is missing"),
        (r#"{"parts": [{"ok": true}], "ok": fal"#, "cut off"),
        ("Not\n{\"ok\": true}\nbut\n{\"ok\": fal", "cut off"),
        (r#"{ok: false, "inner": {"ok": true}}"#, "no valid JSON"),
    ] {
        let told = verdict().extract(reply).unwrap_err();
        assert!(told.contains(wanted), "{reply}: {told}");
    }
}

#[test]
fn neither_a_draft_nor_brackets_in_prose_are_an_answer() {
    let anything = Schema::compile(&json!({})).unwrap();
    for reply in [
        "I could not run the scanner. To do:\n- [ ] run it",
        "I failed: see args[0]",
        "I gave up, as `fn main() {}` does not build.",
        "This does not build:\n```rust\n{}\n```",
        "The goal was\n{\"ok\": true}\nbut I failed.",
        "The goal was\n```json\n{\"ok\": true}\n```\nbut it is {\"ok\": false}.",
        "```json\n{\"ok\": true}\n```\nFinal:\n```json\n{ok: false}\n```",
    ] {
        assert!(anything.extract(reply).is_err(), "{reply}");
    }
    let reply = "Goal was {\"ok\":true}. Final:\n```json\n{\"ok\":\"no, tests fail\"}\n```";
    assert!(verdict().extract(reply).unwrap_err().contains("does not fit"));
}

#[test]
fn a_costly_or_outward_schema_is_refused() {
    let cases = [
        (json!({"$ref": "#"}), "loop"),
        (json!({"properties": {"a": {"not": {"$ref": "#/properties/a"}}}}), "loop"),
        (chain(40, |next| json!({"allOf": [next, next]})), "expand too far"),
        (chain(500, |next| json!({"items": next})), "expand too far"),
        (json!({"$ref": "#/hidden", "hidden": {"$ref": "other.json"}}), "point into this schema"),
        (json!({"items": {"$id": "other.json"}}), "`$id`"),
        (json!({"$dynamicRef": "#a"}), "`$dynamicRef`"),
        (json!({"pattern": "(a+)\\1"}), "refer back"),
        (json!({"pattern": "((a{999}){999}){999}"}), "not a valid"),
        (json!({"anyOf": vec![json!({"pattern": "a"}); 65]}), "patterns"),
        (nested(40), "levels deep"),
        (json!({"description": "x".repeat(MAX_SCHEMA_BYTES)}), "bytes"),
        (json!("object"), "not a valid"),
    ];
    for (schema, wanted) in cases {
        let refusal = Schema::compile(&schema).map(drop).unwrap_err();
        assert!(refusal.contains(wanted), "{wanted}: {refusal}");
    }
}

#[test]
fn recursion_is_allowed_until_it_blows_up() {
    let tree = json!({"type": "object", "properties": {"a": {"$ref": "#"}}});
    assert_eq!(Schema::compile(&tree).unwrap().accept(nested(50)), Ok(nested(50)));

    let doubling = Schema::compile(&json!({"allOf": [tree, tree]})).unwrap();
    assert_eq!(doubling.accept(nested(3)), Ok(nested(3)));
    assert!(doubling.accept(nested(40)).unwrap_err().contains("too deeply nested"));
}

#[test]
fn shared_definitions_are_compiled_once() {
    let schema = chain(45, |next| json!({"properties": {"a": next, "b": next}}));
    assert_eq!(Schema::compile(&schema).unwrap().accept(nested(9)), Ok(nested(9)));
}

#[test]
fn a_pattern_takes_linear_time() {
    let schema = Schema::compile(&json!({"pattern": "^(a+)+$"})).unwrap();
    assert!(schema.accept(json!("a".repeat(5000) + "b")).unwrap_err().contains("does not match"));
}

#[test]
fn a_long_chain_hidden_behind_shortcuts_overflows_no_stack() {
    // The compiler skips a `then` that has no `if`, and so meets the chain from its far end.
    let mut schema = chain(1300, |next| json!({"items": next}));
    let shortcuts = (0..65).rev().map(|at| json!({"$ref": format!("#/$defs/{}", at * 20)}));
    schema["items"] = json!({"$ref": schema.as_object_mut().unwrap().remove("$ref")});
    schema["then"] = json!({"anyOf": shortcuts.collect::<Vec<_>>()});
    assert_eq!(Schema::compile(&schema).unwrap().extract("[[]]"), Ok(json!([[]])));
}
