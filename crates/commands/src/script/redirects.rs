//! Works out which files a script sends its output to, following `cd` and plain variables.
//!
//! It is a guess, and a wrong one does no harm: a file that the command did not write to is never shown.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use tree_sitter::{Node, Tree};

use super::syntax;

/// No path is longer. Without a bound, a few lines of `a=$a$a` would fill the memory.
const MAX_VALUE_BYTES: usize = 4096;
const MAX_ASSIGNMENTS: usize = 1024;
const MAX_TARGETS: usize = 1024;

pub fn targets(tree: &Tree, script: &str, cwd: &Path, env: &BTreeMap<String, String>) -> Vec<PathBuf> {
    let mut reader = Reader { script, env, cwd: cwd.into(), assigned: Vec::new(), targets: Vec::new() };
    reader.visit(tree.root_node());
    reader.targets
}

struct Reader<'a> {
    script: &'a str,
    env: &'a BTreeMap<String, String>,
    cwd: PathBuf,
    /// Newest last. `None` is a value that only running the script would tell.
    assigned: Vec<(&'a str, Option<String>)>,
    targets: Vec<PathBuf>,
}

impl Reader<'_> {
    fn visit(&mut self, node: Node) {
        match node.kind() {
            "subshell" | "command_substitution" => {
                let (cwd, assignments) = (self.cwd.clone(), self.assigned.len());
                self.visit_children(node);
                self.cwd = cwd;
                self.assigned.truncate(assignments);
            }
            "variable_assignment" => {
                self.visit_children(node);
                if let Some(name) = syntax::program(node, self.script)
                    && self.assigned.len() < MAX_ASSIGNMENTS
                {
                    let value = node.child_by_field_name("value").and_then(|value| self.value(value));
                    self.assigned.push((name, value));
                }
            }
            "command" if matches!(syntax::program(node, self.script), Some("cd" | "pushd")) => {
                if let Some(folder) = syntax::fields(node, "argument").pop().and_then(|folder| self.path(folder)) {
                    self.cwd = folder;
                }
            }
            // What `cat > file <<EOF` writes is not output: whoever wrote the script has just seen it.
            "redirected_statement" if self.writes_out_a_heredoc(node) => {
                node.child_by_field_name("body").into_iter().for_each(|body| self.visit(body));
            }
            "file_redirect" => self.note(node),
            "heredoc_body" => {}
            _ => self.visit_children(node),
        }
    }

    fn visit_children(&mut self, node: Node) {
        syntax::named_children(node).into_iter().for_each(|child| self.visit(child));
    }

    fn writes_out_a_heredoc(&self, statement: Node) -> bool {
        let mut last = statement.child_by_field_name("body");
        while let Some(list) = last.filter(|node| node.kind() == "list") {
            last = syntax::named_children(list).pop();
        }
        last.is_some_and(|command| syntax::text(command, self.script) == "cat")
            && syntax::children(statement).iter().any(|part| part.kind() == "heredoc_redirect")
    }

    fn note(&mut self, redirect: Node) {
        let Some(destination) = redirect.child_by_field_name("destination") else { return };
        let writes = syntax::children(redirect).iter().any(|part| match part.kind() {
            ">" | ">>" | ">|" | "&>" | "&>>" => true,
            ">&" => destination.kind() != "number",
            _ => false,
        });
        if writes && self.targets.len() < MAX_TARGETS {
            self.targets.extend(self.path(destination));
        }
    }

    fn path(&self, word: Node) -> Option<PathBuf> {
        let path: PathBuf = self.cwd.join(self.value(word)?).components().collect();
        (path.as_os_str().len() <= MAX_VALUE_BYTES).then_some(path)
    }

    fn value(&self, word: Node) -> Option<String> {
        let variable = |name: &str| match self.assigned.iter().rfind(|(assigned, _)| *assigned == name) {
            Some((_, value)) => value.clone(),
            None if name == "PWD" => self.cwd.to_str().map(String::from),
            None => self.env.get(name).filter(|value| value.len() <= MAX_VALUE_BYTES).cloned(),
        };
        let short = word.byte_range().len() <= MAX_VALUE_BYTES;
        short.then(|| syntax::value(word, self.script, &variable))?.filter(|value| value.len() <= MAX_VALUE_BYTES)
    }
}
