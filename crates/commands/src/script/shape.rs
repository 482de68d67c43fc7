//! Reads a script into its [`Shape`], which is what approving it for a whole session grants.
//!
//! Only a small part of bash is understood: simple commands in lists, pipelines and groups. All else asks again.

pub use candor_protocol::stored::Shape;
use tree_sitter::Node;

use super::{
    subcommands::subcommand,
    syntax::{self, RESERVED, base_name, lists, literal, stays_on_its_line},
};

const MAX_SCRIPT_BYTES: usize = 8 << 10;

/// What these run, or what they do to later commands, cannot be read from the script.
const OPAQUE: &str = ". alias ash bash bind builtin busybox compgen complete csh dash declare doas enable eval \
    export fc fish getopts hash history jobs ksh let local mapfile parallel pkexec popd pushd pwsh read readarray \
    readonly runuser script set sh shopt source ssh su sudo tcsh trap typeset unset wait watch xargs zsh";
/// These run the program that their arguments name.
const WRAPPERS: &str = "bunx bwrap chroot chrt command env exec flock gdb ionice ltrace nice nohup npx nsenter perf \
    prlimit setpriv setsid stdbuf strace systemd-run taskset time timeout unshare uvx valgrind xvfb-run";
/// These run code from an option or from their input as readily as from a file.
const INTERPRETERS: &str = "bun deno lua node nodejs perl php pypy python ruby tclsh Rscript";
/// Arguments by which an everyday program runs another, or changes a variable. `None` stands for any.
const ESCAPES: [(&str, Option<&[&str]>); 8] = [
    ("awk", None),
    ("gawk", None),
    ("find", Some(&["-exec", "-ok", "-delete", "-fprint", "-fls"])),
    ("git", Some(&["-c", "--config-env", "--exec", "--upload-pack", "--receive-pack"])),
    ("printf", Some(&["-v"])),
    ("rg", Some(&["--pre", "--hostname-bin"])),
    ("tar", Some(&["-I", "--to-command", "--use-compress", "--checkpoint-action"])),
    ("test", Some(&["-v", "-R"])),
];

/// One command of a script that is fully understood.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SimpleCommand {
    /// Its words, with one space between them. Those that the shell expands are as written, and the rest lack quotes.
    pub text: String,
    /// Whether the shell expands none of them.
    pub is_literal: bool,
    /// Whether its arguments choose what runs, as with `timeout` or `find -exec`.
    pub runs_its_arguments: bool,
}

/// `None` if the script is not fully understood, so that it has to be approved each time.
pub fn shape(script: &str) -> Option<Shape> {
    understand(script).map(|(shape, _)| shape)
}

/// As [`shape`], with each of the script's commands.
pub fn understand(script: &str) -> Option<(Shape, Vec<SimpleCommand>)> {
    // The grammar and bash disagree on control characters, and on a line that is continued inside a word.
    let odd = script.contains(|c: char| c.is_control() && c != '\n' && c != '\t')
        || script.match_indices("\\\n").any(|(at, _)| !script[..at].ends_with(' '));
    if odd || script.len() > MAX_SCRIPT_BYTES || script.contains("<<") {
        return None;
    }
    let tree = syntax::parse(script).filter(|tree| !tree.root_node().has_error())?;
    let mut reader =
        ShapeReader { shape: Shape { subcommands: Some([].into()), ..Shape::default() }, commands: Vec::new() };
    reader.add(tree.root_node(), script)?;
    Some((reader.shape, reader.commands)).filter(|(shape, _)| !shape.programs.is_empty())
}

/// Collects a shape while it walks a script's syntax tree. Each method gives `None` for what it does not understand.
struct ShapeReader {
    shape: Shape,
    commands: Vec<SimpleCommand>,
}

impl ShapeReader {
    fn add(&mut self, node: Node, script: &str) -> Option<()> {
        match node.kind() {
            "program" | "list" | "pipeline" | "subshell" | "negated_command" | "redirected_statement" => {}
            // `(( … ))` has this kind too.
            "compound_statement" if syntax::text(node, script).starts_with('{') => {}
            "command" => return self.add_command(node, script),
            "file_redirect" => return self.add_redirection(node, script),
            "variable_assignment" => {
                let name = syntax::program(node, script).filter(|name| super::is_variable_name(name))?;
                let operator = syntax::children(node).get(1).map(Node::kind);
                let value = node.child_by_field_name("value").map_or(Some(String::new()), |v| literal(v, script))?;
                self.shape.variables.insert((name.into(), value));
                return (operator == Some("=")).then_some(());
            }
            _ => return None,
        }
        syntax::named_children(node).into_iter().try_for_each(|child| self.add(child, script))
    }

    fn add_redirection(&mut self, redirect: Node, script: &str) -> Option<()> {
        // The grammar gives the words after a target to the redirection, where bash gives them to the program.
        let [destination] = syntax::fields(redirect, "destination")[..] else { return None };
        let operator = script.get(redirect.start_byte()..destination.start_byte())?.trim();
        let copies_descriptor = operator.ends_with('&') && destination.kind() == "number";
        let target = format!("{}{}", if copies_descriptor { "&" } else { "" }, literal(destination, script)?);
        self.shape.redirections.insert((operator.into(), target));
        Some(())
    }

    fn add_command(&mut self, command: Node, script: &str) -> Option<()> {
        let name = command.child_by_field_name("name").filter(|_| stays_on_its_line(command, script))?;
        let arguments = syntax::fields(command, "argument");
        for part in syntax::children(command).into_iter().filter(|&part| part != name) {
            if arguments.contains(&part) { is_inert(part, script).then_some(())? } else { self.add(part, script)? }
        }
        let program = literal(name, script)?;
        if is_opaque(&program) || (RESERVED.contains(&program.as_str()) && program != "time") || program.contains('=') {
            return None;
        }
        let shown = |&word: &Node| literal(word, script).unwrap_or_else(|| syntax::text(word, script).to_owned());
        // A program with a space in its name must not pass for a program and its argument.
        let text = arguments.iter().map(shown).fold(program.replace(' ', "\\ "), |text, word| text + " " + &word);
        let arguments: Vec<_> = arguments.into_iter().map(|argument| literal(argument, script)).collect();
        if program == "cd" {
            let [Some(folder)] = &arguments[..] else { return None };
            self.shape.folders.push(folder.clone());
        }
        let runs_its_arguments = arguments_choose_what_runs(base_name(&program), &arguments)?;
        self.commands.push(SimpleCommand { text, is_literal: !arguments.contains(&None), runs_its_arguments });
        let mut with_subcommand = subcommand(&program, &arguments);
        let mut words = vec![program];
        if runs_its_arguments {
            words.extend(arguments.into_iter().collect::<Option<Vec<_>>>()?);
            with_subcommand = Some(words.clone());
        }
        self.shape.programs.insert(words);
        match (&mut self.shape.subcommands, with_subcommand) {
            (Some(all), Some(words)) => _ = all.insert(words),
            (all, _) => *all = None,
        }
        Some(())
    }
}

/// `None` if not even the arguments tell. An argument is `None` where its value is not known.
fn arguments_choose_what_runs(program: &str, arguments: &[Option<String>]) -> Option<bool> {
    let known = || arguments.iter().flatten().map(String::as_str);
    if lists(WRAPPERS, program) {
        return (!known().flat_map(str::split_whitespace).any(is_opaque)).then_some(true);
    }
    if lists(INTERPRETERS, program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) {
        return match arguments.first()?.as_deref()? {
            "-" | "/dev/stdin" => None,
            first => Some(first == "eval" || (first.starts_with('-') && first != "-m")),
        };
    }
    Some(match ESCAPES.iter().find(|(name, _)| *name == program) {
        Some((_, Some(escapes))) => {
            arguments.contains(&None) || known().any(|word| escapes.iter().any(|escape| word.starts_with(escape)))
        }
        Some((_, None)) => true,
        None => false,
    })
}

/// Whether expanding an argument runs nothing and sets nothing.
fn is_inert(word: Node, script: &str) -> bool {
    let written = syntax::text(word, script);
    match word.kind() {
        "raw_string" => true,
        "word" | "number" => !written.contains(['$', '`', '\n']),
        "string_content" => !written.contains(['$', '`']),
        "simple_expansion" | "expansion" => written == "$?" || syntax::variable_name(word, script).is_some(),
        "string" | "concatenation" => {
            syntax::children(word).into_iter().all(|part| part.kind() == "\"" || is_inert(part, script))
        }
        _ => false,
    }
}

/// Whether another command may stand among this program's arguments.
pub(super) fn may_run_its_arguments(program: &str) -> bool {
    is_opaque(program) || lists(WRAPPERS, base_name(program)) || base_name(program) == "find"
}

fn is_opaque(program: &str) -> bool {
    lists(OPAQUE, base_name(program))
}
