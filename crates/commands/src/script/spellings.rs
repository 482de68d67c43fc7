//! Finds the commands that a script may run, for rules that deny or ask.
//!
//! Unlike a shape, this is read from any script, and errs on the side of finding too much.

use tree_sitter::Node;

use super::{
    shape::may_run_its_arguments,
    syntax::{self, RESERVED, base_name, lists},
};

const MAX_TOTAL_BYTES: usize = 1 << 20;
/// How deep a script may be quoted within a script.
const MAX_NESTING: usize = 4;
/// How far into a command's words another command, or its subcommand, is looked for.
const MAX_SKIPPED_WORDS: usize = 32;
/// These run text as a script. Where one is named, all quoted text may be one.
const SHELLS: &str = "ash bash dash eval fish ksh sh ssh su trap watch zsh";

/// Each command of `script` as its words without quotes, wherever it stands. One that is behind a wrapper, has a folder
/// before its program or options before its subcommand is also given without those. `None` if there are too many.
pub fn spellings(script: &str) -> Option<Vec<String>> {
    let mut found = Spellings::default();
    found.add_script(script, 0)?;
    Some(found.all)
}

/// Each method gives `None` once a bound is passed.
#[derive(Default)]
struct Spellings {
    all: Vec<String>,
    bytes: usize,
}

/// What a walk of one syntax tree finds.
#[derive(Default)]
struct Parts<'t> {
    commands: Vec<Vec<Node<'t>>>,
    quoted: Vec<Node<'t>>,
}

impl Spellings {
    fn add_script(&mut self, script: &str, depth: usize) -> Option<()> {
        self.count(script).filter(|()| depth <= MAX_NESTING)?;
        let script = &script.replace("\\\n", "");
        let Some(tree) = syntax::parse(script).filter(|tree| !tree.root_node().has_error()) else {
            return self.add_unparsed(script);
        };
        let (mut parts, mut names_a_shell) = (Parts::default(), false);
        parts.collect(tree.root_node());
        for command in parts.commands {
            let words = Vec::from_iter(command.into_iter().map(|word| value(word, script)));
            names_a_shell |= words.iter().any(|word| lists(SHELLS, base_name(word)));
            self.add_command(&words)?;
        }
        let mut quoted = parts.quoted.into_iter().filter(|_| names_a_shell);
        quoted.try_for_each(|text| self.add_script(&inner_text(text, script), depth + 1))
    }

    /// Takes everything between two operators for a command.
    fn add_unparsed(&mut self, script: &str) -> Option<()> {
        let mut commands = script.split([';', '&', '|', '(', ')', '`', '\n']);
        commands.try_for_each(|command| self.add_command(&Vec::from_iter(command.split_whitespace().map(unquoted))))
    }

    fn add_command(&mut self, words: &[String]) -> Option<()> {
        let Some(first) = words.first() else { return Some(()) };
        let is_prefix = may_run_its_arguments(first) || RESERVED.contains(&first.as_str()) || first.contains('=');
        let starts = if is_prefix { words.len().min(MAX_SKIPPED_WORDS) } else { 1 };
        (0..starts).try_for_each(|start| self.add_program(&words[start], &words[start + 1..]))
    }

    fn add_program(&mut self, program: &str, arguments: &[String]) -> Option<()> {
        let (name, is_option) = (base_name(program), |at: usize| arguments[at].starts_with(['-', '+']));
        if name != program {
            self.add(program, arguments)?;
        }
        self.add(name, arguments)?;
        // The word after an option may be its value, or the subcommand.
        let skippable = (0..arguments.len()).take_while(|&at| is_option(at) || (at > 0 && is_option(at - 1)));
        let starts = skippable.take(MAX_SKIPPED_WORDS).map(|at| at + 1);
        starts.filter(|&at| at < arguments.len()).try_for_each(|at| self.add(name, &arguments[at..]))
    }

    fn add(&mut self, program: &str, arguments: &[String]) -> Option<()> {
        let text = arguments.iter().fold(program.to_owned(), |text, word| text + " " + word);
        self.count(&text)?;
        self.all.push(text);
        Some(())
    }

    fn count(&mut self, text: &str) -> Option<()> {
        self.bytes += text.len() + 1;
        (self.bytes <= MAX_TOTAL_BYTES).then_some(())
    }
}

impl<'t> Parts<'t> {
    fn collect(&mut self, node: Node<'t>) {
        match node.kind() {
            "command" => self.commands.push(syntax::words(node)),
            "declaration_command" | "unset_command" => self.commands.push(syntax::children(node)),
            // The grammar gives the words after a target to the redirection, where bash gives them to the program.
            "file_redirect" => {
                if let Some(command) = self.commands.last_mut() {
                    command.extend(syntax::fields(node, "destination").into_iter().skip(1));
                }
            }
            "string" | "raw_string" | "heredoc_body" => self.quoted.push(node),
            _ => {}
        }
        syntax::named_children(node).into_iter().for_each(|child| self.collect(child));
    }
}

fn value(word: Node, script: &str) -> String {
    syntax::literal(word, script).unwrap_or_else(|| unquoted(syntax::text(word, script)))
}

fn unquoted(word: &str) -> String {
    word.replace("$'", "").replace(['\'', '"', '\\'], "")
}

fn inner_text(quoted: Node, script: &str) -> String {
    let text = syntax::text(quoted, script);
    match quoted.kind() {
        "heredoc_body" => text.to_owned(),
        _ => text.get(1..text.len().saturating_sub(1)).unwrap_or_default().replace("\\\"", "\""),
    }
}
