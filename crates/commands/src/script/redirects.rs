//! Works out which files a script sends its output to, following `cd`, variables, `tee` and nested shells.
//!
//! It is a guess. A file that the command did not write to is never shown, and where the script may have kept or copied
//! older text in one, the guess leans to that.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use tree_sitter::{Node, Tree};

use super::{guards::is_guarded, syntax};

/// Stands in a path for what only running the script would tell. No real path holds it.
pub const UNKNOWN: &str = "\0";

/// No path is longer. Without a bound, a few lines of `a=$a$a` would fill the memory.
const MAX_VALUE_BYTES: usize = 4096;
const MAX_ASSIGNMENTS: usize = 1024;
const MAX_CHANGES: usize = 1024;
const MAX_NESTED_SCRIPTS: usize = 8;

/// A file that a script sends output to, and what else the script does to it.
#[derive(Clone, Default)]
pub struct Target {
    pub path: PathBuf,
    /// It is emptied or removed, as by `>`.
    pub emptied: bool,
    /// It is written to without being emptied, as by `>>`.
    pub appended: bool,
    /// It gets text that is not output, as from `cp` or `sed -i`.
    pub filled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Overwrite,
    Append,
    Remove,
    Fill,
}

/// Each file once, in the order of its last redirection.
pub fn targets(tree: &Tree, script: &str, cwd: &Path, env: &BTreeMap<String, String>) -> Vec<Target> {
    let mut state = State { cwd: cwd.into(), ..State::default() };
    Reader { script, env, state: &mut state }.visit(tree.root_node());
    let mut targets: Vec<Target> = Vec::new();
    for (path, _) in state.changes.iter().filter(|(_, change)| matches!(change, Change::Overwrite | Change::Append)) {
        let has = |wanted| state.changes.iter().any(|(other, change)| *change == wanted && other == path);
        targets.retain(|target| target.path != *path);
        let (emptied, appended) = (has(Change::Overwrite) || has(Change::Remove), has(Change::Append));
        // A copy into a folder may bring any file below it.
        let may_be_copied =
            state.changes.iter().any(|(other, change)| *change == Change::Fill && path.starts_with(other));
        targets.push(Target {
            path: path.clone(),
            emptied,
            appended,
            filled: has(Change::Fill) || (may_be_copied && !emptied),
        });
    }
    targets
}

struct Reader<'a> {
    script: &'a str,
    env: &'a BTreeMap<String, String>,
    state: &'a mut State,
}

/// What a script shares with those nested in it.
#[derive(Default)]
struct State {
    cwd: PathBuf,
    /// Newest last.
    assigned: Vec<(String, String)>,
    nested_scripts: usize,
    changes: Vec<(PathBuf, Change)>,
}

impl Reader<'_> {
    fn visit(&mut self, node: Node) {
        match node.kind() {
            "subshell" | "command_substitution" => self.in_subshell(|reader| reader.visit_children(node)),
            "variable_assignment" => {
                self.visit_children(node);
                if let Some(name) = syntax::program(node, self.script)
                    && self.state.assigned.len() < MAX_ASSIGNMENTS
                {
                    let value = node.child_by_field_name("value").map(|value| self.value(value));
                    self.state.assigned.push((name.into(), value.unwrap_or_default()));
                }
            }
            "command" => {
                self.visit_children(node);
                self.visit_command(node);
            }
            // What `cat > file <<EOF` writes is not output: whoever wrote the script has just seen it.
            "redirected_statement" if self.writes_out_a_heredoc(node) => {
                node.child_by_field_name("body").into_iter().for_each(|body| self.visit(body));
            }
            "file_redirect" => self.visit_redirect(node),
            "heredoc_body" => {}
            _ => self.visit_children(node),
        }
    }

    fn visit_children(&mut self, node: Node) {
        syntax::named_children(node).into_iter().for_each(|child| self.visit(child));
    }

    fn in_subshell(&mut self, visit: impl FnOnce(&mut Self)) {
        let (cwd, assignments) = (self.state.cwd.clone(), self.state.assigned.len());
        visit(self);
        self.state.cwd = cwd;
        self.state.assigned.truncate(assignments);
    }

    fn visit_command(&mut self, command: Node) {
        let script = self.script;
        let text = |word: &Node| syntax::text(*word, script);
        let words = syntax::words(command);
        // A shell may stand behind `nohup`, `timeout` or the like.
        let is_shell = |word: &Node| matches!(syntax::base_name(text(word)), "sh" | "bash" | "dash" | "zsh");
        let takes_script = |word: &Node| text(word).starts_with('-') && text(word).ends_with('c');
        let nested = words.iter().skip_while(|word| !is_shell(word)).skip_while(|word| !takes_script(word)).nth(1);
        let (flags, operands): (Vec<Node>, Vec<Node>) =
            words.iter().skip(1).partition(|word| text(word).starts_with('-'));
        let has_flag = |short, long| {
            flags
                .iter()
                .map(text)
                .any(|flag| flag.starts_with(long) || (!flag.starts_with("--") && flag.contains(short)))
        };
        match (words.first().map(|name| syntax::base_name(text(name))), words.last(), nested) {
            (Some("cd" | "pushd"), Some(folder), _) if words.len() > 1 => {
                let folder = self.path(*folder);
                if !folder.to_string_lossy().contains(UNKNOWN) {
                    self.state.cwd = folder;
                }
            }
            (Some("tee"), ..) => {
                let change = if has_flag('a', "--append") { Change::Append } else { Change::Overwrite };
                operands.iter().for_each(|file| self.note(*file, change));
            }
            (Some("rm" | "truncate"), ..) => operands.iter().for_each(|file| self.note(*file, Change::Remove)),
            (Some("sed" | "perl"), ..) if has_flag('i', "--in-place") => {
                operands.iter().for_each(|file| self.note(*file, Change::Fill));
            }
            (Some("cp" | "mv" | "ln" | "install" | "rsync"), ..) => self.note_copy(&operands),
            (Some("eval"), Some(quoted), _) => self.visit_script(text(quoted)),
            (.., Some(quoted)) => self.in_subshell(|reader| reader.visit_script(text(quoted))),
            _ => {}
        }
    }

    fn visit_script(&mut self, quoted: &str) {
        let within = |quote| quoted.strip_prefix(quote)?.strip_suffix(quote);
        let unescaped = || Some(within('"')?.replace("\\\"", "\"").replace("\\$", "$"));
        if let Some(script) = within('\'').map(String::from).or_else(unescaped)
            && script.contains(['|', '>'])
            && self.state.nested_scripts < MAX_NESTED_SCRIPTS
        {
            self.state.nested_scripts += 1;
            if let Some(tree) = syntax::parse(&script) {
                Reader { script: &script, env: self.env, state: self.state }.visit(tree.root_node());
            }
        }
    }

    fn writes_out_a_heredoc(&self, statement: Node) -> bool {
        let mut last = statement.child_by_field_name("body");
        while let Some(list) = last.filter(|node| node.kind() == "list") {
            last = syntax::named_children(list).pop();
        }
        last.is_some_and(|command| syntax::text(command, self.script) == "cat")
            && syntax::children(statement).iter().any(|part| part.kind() == "heredoc_redirect")
    }

    fn visit_redirect(&mut self, redirect: Node) {
        let Some(destination) = redirect.child_by_field_name("destination") else { return };
        let change = syntax::children(redirect).iter().find_map(|part| match part.kind() {
            ">" | ">|" | "&>" => Some(Change::Overwrite),
            ">&" if destination.kind() != "number" => Some(Change::Overwrite),
            ">>" | "&>>" => Some(Change::Append),
            _ => None,
        });
        if destination.kind() == "process_substitution" {
            self.visit(destination);
        } else if let Some(change) = change {
            self.note(destination, change);
        }
    }

    fn note(&mut self, file: Node, change: Change) {
        let change = match change {
            // What may not have run cannot be trusted to have emptied the file.
            Change::Remove if is_guarded(file, self.script) => return,
            Change::Overwrite if is_guarded(file, self.script) => Change::Append,
            change => change,
        };
        // `$null` is PowerShell's `/dev/null`.
        if syntax::text(file, self.script) != "$null" {
            self.note_path(self.path(file), change);
        }
    }

    /// The last operand is the new file, or the folder that gets the others.
    fn note_copy(&mut self, operands: &[Node]) {
        let Some((last, sources)) = operands.split_last() else { return };
        let destination = self.path(*last);
        if destination.to_string_lossy().contains(UNKNOWN) || syntax::text(*last, self.script).contains([',', '*']) {
            return self.note_path("/".into(), Change::Fill);
        }
        for source in sources {
            if let Some(name) = self.path(*source).file_name() {
                self.note_path(destination.join(name), Change::Fill);
            }
        }
        self.note_path(destination, Change::Fill);
    }

    fn note_path(&mut self, path: PathBuf, change: Change) {
        if self.state.changes.len() < MAX_CHANGES {
            self.state.changes.push((path, change));
        }
    }

    fn path(&self, word: Node) -> PathBuf {
        let path: PathBuf = self.state.cwd.join(self.value(word)).components().collect();
        if path.as_os_str().len() <= MAX_VALUE_BYTES { path } else { UNKNOWN.into() }
    }

    fn value(&self, word: Node) -> String {
        let short = word.byte_range().len() <= MAX_VALUE_BYTES;
        let whole = || syntax::value(word, self.script, &|name| self.variable(name)).or_else(|| self.by_parts(word));
        short.then(whole).flatten().filter(|value| value.len() <= MAX_VALUE_BYTES).unwrap_or_else(|| UNKNOWN.into())
    }

    fn by_parts(&self, word: Node) -> Option<String> {
        match (word.kind(), &syntax::named_children(word)[..]) {
            ("string_content", _) => Some(syntax::text(word, self.script).into()),
            ("string" | "concatenation", parts) => Some(parts.iter().map(|&part| self.value(part)).collect()),
            ("expansion", &[name, default]) => {
                let operator = self.script.get(name.end_byte()..default.start_byte())?;
                let given = self.variable(syntax::text(name, self.script)).filter(|value| !value.is_empty());
                matches!(operator, ":-" | ":=" | "-" | "=").then(|| given.unwrap_or_else(|| self.value(default)))
            }
            _ => None,
        }
    }

    fn variable(&self, name: &str) -> Option<String> {
        match self.state.assigned.iter().rfind(|(assigned, _)| assigned == name) {
            Some((_, value)) => Some(value.clone()),
            None if name == "PWD" => self.state.cwd.to_str().map(String::from),
            None => self.env.get(name).filter(|value| value.len() <= MAX_VALUE_BYTES).cloned(),
        }
    }
}
