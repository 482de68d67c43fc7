//! Bash's syntax, by tree-sitter, within bounds.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, Parser, Tree};

/// Walks of the tree recurse, so a deeper one is not used.
const MAX_DEPTH: usize = 200;
/// The parser reports progress about every hundred steps.
const MAX_PROGRESS_REPORTS: usize = 20_000;
/// The grammar is ambiguous on pipelines, so a long one can cost the square of its length.
const MAX_PIPES: usize = 256;
/// The grammar's scanner keeps open here-documents in a buffer of 1,024 bytes, and miscounts what fits.
const MAX_HEREDOC_STATE_BYTES: usize = 900;

/// Words that the grammar takes for a program's name where it has misread a compound command.
pub const RESERVED: [&str; 21] = [
    "!", "[[", "]]", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if",
    "select", "then", "time", "until", "while",
];

/// The tree, which may hold errors. `None` if the script is past a bound.
pub fn parse(script: &str) -> Option<Tree> {
    if script.matches('|').count() > MAX_PIPES {
        return None;
    }
    let heredoc_state = script.match_indices("<<").map(|(at, _)| 8 + delimiter_bound(&script[at + 2..]));
    if heredoc_state.take(MAX_HEREDOC_STATE_BYTES).sum::<usize>() > MAX_HEREDOC_STATE_BYTES {
        return None;
    }
    // The scanner passes characters to C functions that take only bytes. To bash, none beyond ASCII is special.
    let ascii: Vec<u8> = script.bytes().map(|byte| if byte.is_ascii() { byte } else { b'%' }).collect();
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut reports = 0;
    let mut budget = |_: &_| {
        reports += 1;
        if reports > MAX_PROGRESS_REPORTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut budget);
    let tree = parser.parse_with_options(&mut |at, _| ascii.get(at..).unwrap_or_default(), None, Some(options))?;
    is_shallow(tree.root_node(), MAX_DEPTH).then_some(tree)
}

/// As [`parse`], but also reads `python - <<EOF 2>&1 | tail`. The grammar has no rule for a redirection between a
/// here-document and a pipe, so the tree is made with blanks in its place, and lacks it.
pub fn parse_for_pipelines(script: &str) -> Option<Tree> {
    let tree = parse(script)?;
    if !tree.root_node().has_error() {
        return Some(tree);
    }
    let blanked = script.split_inclusive('\n').map(|line| {
        let found = line.find("<<").and_then(|start| Some(line[..start + line[start..].find('|')?].trim_end()));
        let stage = found.unwrap_or_default();
        let kept = [" 2>&1", " 2>/dev/null"].iter().find_map(|end| stage.strip_suffix(end)).unwrap_or(stage);
        [kept, &" ".repeat(stage.len() - kept.len()), &line[stage.len()..]].concat()
    });
    parse(&String::from_iter(blanked)).or(Some(tree))
}

/// No less than the length of the delimiter that `rest` begins with.
fn delimiter_bound(rest: &str) -> usize {
    let mut bytes = rest.trim_start().bytes().take(MAX_HEREDOC_STATE_BYTES + 1);
    let (mut length, mut escaped) = (0, false);
    while let Some(byte) = bytes.next().filter(|&byte| escaped || byte != b'\n') {
        (length, escaped) = (length + 1, !escaped && byte == b'\\');
    }
    length
}

fn is_shallow(node: Node, depth_left: usize) -> bool {
    depth_left > 0 && children(node).into_iter().all(|child| is_shallow(child, depth_left - 1))
}

/// Punctuation included.
pub fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

pub fn named_children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

pub fn fields<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

pub fn text<'s>(node: Node, script: &'s str) -> &'s str {
    script.get(node.byte_range()).unwrap_or_default()
}

/// The program that a simple command names, as written.
pub fn program<'s>(command: Node, script: &'s str) -> Option<&'s str> {
    command.child_by_field_name("name").map(|name| text(name, script))
}

/// What a word stands for, if that takes no more than removing quotes and looking up variables.
pub fn value(word: Node, script: &str, variable: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let written = text(word, script);
    let join = |parts: Vec<Node>| parts.into_iter().map(|part| value(part, script, variable)).collect();
    match word.kind() {
        "word" | "number" => match written.strip_prefix("~/") {
            _ if written.contains(['\\', '*', '?', '[', '{', '$', '`']) => None,
            Some(rest) => Some(format!("{}/{rest}", variable("HOME")?)),
            None if written == "~" => variable("HOME"),
            None => Some(written.into()),
        },
        "raw_string" => Some(written.strip_prefix('\'')?.strip_suffix('\'')?.into()),
        "string" => {
            let (mut whole, mut from) = (String::new(), word.start_byte() + 1);
            for part in named_children(word).into_iter().filter(|part| part.kind() != "string_content") {
                whole += unescaped(script.get(from..part.start_byte())?)?;
                whole += &value(part, script, variable)?;
                from = part.end_byte();
            }
            Some(whole + unescaped(script.get(from..word.end_byte() - 1)?)?)
        }
        "simple_expansion" | "expansion" => variable(variable_name(word, script)?),
        "concatenation" | "command_name" => join(children(word)),
        _ => None,
    }
}

fn unescaped(quoted: &str) -> Option<&str> {
    (!quoted.contains(['\\', '$', '`'])).then_some(quoted)
}

/// The name in `$NAME` or `${NAME}`. Any other expansion can do more than look a variable up.
pub fn variable_name<'s>(expansion: Node, script: &'s str) -> Option<&'s str> {
    let name = text(expansion, script).strip_prefix('$')?;
    let name = name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name);
    super::is_variable_name(name).then_some(name)
}

/// The nodes around `node`, innermost first.
pub fn ancestors(node: Node) -> impl Iterator<Item = Node> {
    std::iter::successors(node.parent(), Node::parent)
}

/// Whether no bare line break lies between a command's words. The grammar sometimes reads two commands as one.
pub fn stays_on_its_line(command: Node, script: &str) -> bool {
    let words = children(command);
    let breaks = |text: &str| text.replace("\\\n", "").contains('\n');
    let gap = |(word, next): (&Node, &Node)| script.get(word.end_byte()..next.start_byte()).is_none_or(breaks);
    !words.iter().zip(words.iter().skip(1)).any(gap) && !words.iter().any(|&w| text(w, script).starts_with('\n'))
}

/// A command's name, and then its arguments.
pub fn words(command: Node) -> Vec<Node> {
    [fields(command, "name"), fields(command, "argument")].concat()
}

/// As [`value`], for a word that needs no variable.
pub fn literal(word: Node, script: &str) -> Option<String> {
    value(word, script, &|_| None)
}

/// A program without its folder.
pub fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether `program` is among `names`, which have a space between them.
pub fn lists(names: &str, program: &str) -> bool {
    names.split(' ').any(|name| name == program)
}
