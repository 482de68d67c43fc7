//! Makes a pipeline fail when one of its programs fails, but not when a reader merely has had enough.
//!
//! `pipefail` gives the first half. Alone, it also fails `git log | head`, since `git` dies of SIGPIPE, and sends
//! `if git log | grep -q x` down the wrong branch. Mending the exit code afterwards would not run what `&&` skipped. So
//! each stage that writes to a pipe is wrapped, on its own line, to turn that one status into success.

use tree_sitter::{Node, Tree};

use super::syntax::{self, RESERVED};

/// The subshell is there for builtins, whose SIGPIPE kills the shell that runs them.
const OPEN: &str = "{ ( ";
/// `||` keeps `set -e` from ending the wrapper first.
const CLOSE_PROGRAM: &str = " ) || exit $(($? == 141 ? 0 : $?)); }";
/// Around shell code, `||` would switch `set -e` off inside it.
const CLOSE_SHELL_CODE: &str = " ); exit $(($? == 141 ? 0 : $?)); }";

/// Builtins that report on the shell that runs them, and would have nothing to say in a subshell.
const INTROSPECTIVE: [&str; 3] = ["jobs", "times", "trap"];
/// Builtins that run shell code.
const EVALUATING: [&str; 3] = [".", "eval", "source"];

/// `None` if the script was not fully understood, and has to run as it is.
pub fn forgive_sigpipe(tree: &Tree, script: &str) -> Option<String> {
    if tree.root_node().has_error() {
        return None;
    }
    let mut found = Found::default();
    found.visit(tree.root_node(), script);

    let mut insertions = Vec::new();
    for (command, end) in found.stages {
        let program = syntax::program(command, script).filter(|_| command.kind() == "command");
        let close = match program {
            Some(name) if RESERVED.contains(&name) || INTROSPECTIVE.contains(&name) => continue,
            Some(name) if !EVALUATING.contains(&name) && !found.functions.contains(&name) => CLOSE_PROGRAM,
            _ => CLOSE_SHELL_CODE,
        };
        insertions.extend([(command.start_byte(), OPEN), (end, close)]);
    }
    insertions.sort_by_key(|&(at, _)| at);

    let (mut wrapped, mut from) = (String::new(), 0);
    for (at, text) in insertions {
        wrapped.extend([script.get(from..at)?, text]);
        from = at;
    }
    Some(wrapped + script.get(from..)?)
}

#[derive(Default)]
struct Found<'a> {
    /// Each command that writes to a pipe, and where its redirections end.
    stages: Vec<(Node<'a>, usize)>,
    functions: Vec<&'a str>,
}

impl<'a> Found<'a> {
    fn visit(&mut self, node: Node<'a>, script: &'a str) {
        let children = syntax::children(node);
        match node.kind() {
            // Text that may be on its way to a file is never touched.
            "heredoc_body" => return,
            "function_definition" => self.functions.extend(syntax::program(node, script)),
            "pipeline" => {
                for (stage, next) in children.iter().zip(children.iter().skip(1)) {
                    // `|&` acts after the stage's own redirections, and would act before them once they are wrapped.
                    if (next.kind() == "|" || (next.kind() == "|&" && stage.kind() != "redirected_statement"))
                        && let Some(command) = last_command(*stage, script)
                    {
                        self.stages.push((command, stage.end_byte()));
                    }
                }
            }
            _ => {}
        }
        children.into_iter().for_each(|child| self.visit(child, script));
    }
}

/// The grammar reads `a && b 2>&1 | c` as if all of `a && b` were piped. To bash, only `b` is.
fn last_command<'a>(stage: Node<'a>, script: &str) -> Option<Node<'a>> {
    match stage.kind() {
        "redirected_statement" if syntax::children(stage).iter().any(|part| part.kind() == "heredoc_redirect") => None,
        "redirected_statement" => last_command(stage.child_by_field_name("body")?, script),
        "list" | "pipeline" | "negated_command" => last_command(syntax::named_children(stage).pop()?, script),
        "command" => stays_on_its_line(stage, script).then_some(stage),
        "subshell"
        | "compound_statement"
        | "for_statement"
        | "c_style_for_statement"
        | "while_statement"
        | "if_statement"
        | "case_statement" => Some(stage),
        _ => None,
    }
}

/// Whether no bare line break lies between a command's words. The grammar sometimes reads two commands as one.
pub fn stays_on_its_line(command: Node, script: &str) -> bool {
    let words = syntax::children(command);
    let breaks = |text: &str| text.replace("\\\n", "").contains('\n');
    let gap = |(word, next): (&Node, &Node)| script.get(word.end_byte()..next.start_byte()).is_none_or(breaks);
    !words.iter().zip(words.iter().skip(1)).any(gap)
        && !words.iter().any(|&w| syntax::text(w, script).starts_with('\n'))
}
