//! Whether a part of a script runs only if some condition holds.

use tree_sitter::Node;

use super::syntax;

/// True in a branch of `if` or `case`, after `||`, and after a test and `&&`. Not after `cd build &&`, which nearly always
/// goes on.
pub fn is_guarded(node: Node, script: &str) -> bool {
    let at = node.start_byte();
    syntax::ancestors(node).any(|outer| match outer.kind() {
        "if_statement" => syntax::children(outer).iter().any(|part| part.kind() == "then" && part.end_byte() <= at),
        "case_item" => true,
        // A redirection at the end of a list is parsed as the whole list's.
        "list" | "redirected_statement" => has_guard_before(outer, at, script),
        _ => false,
    })
}

fn has_guard_before(list: Node, at: usize, script: &str) -> bool {
    let is_test = |part: Node| match part.kind() {
        "test_command" | "negated_command" => true,
        "command" => matches!(syntax::program(part, script), Some("test" | "grep")),
        _ => false,
    };
    let mut parts = syntax::children(list);
    while let Some(part) = parts.pop() {
        let is_followed_by_and =
            || part.next_sibling().is_some_and(|next| next.kind() == "&&" && next.end_byte() <= at);
        let ends_in_test =
            || is_test(part) || (part.kind() == "list" && syntax::children(part).pop().is_some_and(is_test));
        if part.end_byte() <= at && (part.kind() == "||" || (is_followed_by_and() && ends_in_test())) {
            return true;
        }
        if matches!(part.kind(), "list" | "redirected_statement") {
            parts.extend(syntax::children(part));
        }
    }
    false
}
