//! Gives a pipeline the status that its writer means, and has each stage that fails say so.
//!
//! `pipefail` makes `make | tee log` fail when `make` does. Alone, it also fails `git log | head`, since `git` dies of
//! SIGPIPE, fails `grep x file | wc -l` when the count is 0, and sends `pytest | grep -q FAILED && …` down the wrong
//! branch. Mending the exit code afterwards would not run what `&&` skipped. So each stage is wrapped, on its own line,
//! to turn the statuses that do not count into success.

use std::ops::Range;

use tree_sitter::{Node, Tree};

use super::{
    stages::Words,
    syntax::{self, RESERVED, ancestors, stays_on_its_line},
};

/// The status of a program that SIGPIPE killed.
const SIGPIPE: i32 = 141;
/// The subshell is there for builtins, whose SIGPIPE kills the shell that runs them.
const OPEN: &str = "{ ( ";
/// Builtins that report on the shell that runs them, and would have nothing to say in a subshell.
const INTROSPECTIVE: [&str; 3] = ["jobs", "times", "trap"];
/// Builtins that run shell code.
const EVALUATING: [&str; 3] = [".", "eval", "source"];

/// A stage that has been wrapped. Its number is its place in the list.
pub struct Stage {
    /// Where it begins in the script.
    pub start: usize,
    /// As it is written.
    pub command: String,
    /// The statuses that are no failure of it.
    pub harmless: Vec<i32>,
    /// A later stage may exit without reading all that this one writes.
    pub may_lose_reader: bool,
}

/// The script with its stages wrapped, and those stages. One that fails writes a line `NUMBER:STATUS` to the descriptor
/// `report`. `None` if the script was not fully understood, and has to run as it is.
pub fn wrap(tree: &Tree, script: &str, report: Option<i32>) -> Option<(String, Vec<Stage>)> {
    if tree.root_node().has_error() {
        return None;
    }
    let mut found = Found { script, pipes: Vec::new(), functions: Vec::new() };
    found.visit(tree.root_node());

    let (mut insertions, mut stages) = (Vec::new(), Vec::new());
    let writers = found.pipes.iter().map(|pipe| (pipe.writer, pipe.end));
    let last_stages = found.pipes.iter().filter_map(|pipe| pipe.reader).filter(|&it| found.reader_of(it).is_none());
    let last_stages = last_stages.filter(|_| report.is_some()).map(|last| (last, found.end_of_last(last)));
    for (command, end) in writers.chain(last_stages) {
        let Some((span, is_shell_code)) = end.and_then(|end| found.span(command, end)) else { continue };
        let (stage, status) = found.judge(command);
        // `||` keeps `set -e` from ending the wrapper first, but around shell code it would switch `set -e` off inside.
        let then = if is_shell_code { ";" } else { " ||" };
        let tell = |fd| format!("trap '' PIPE; [ $1 = 0 ] || echo {}:$1 >&{fd} || :; ", stages.len());
        let tell = report.map(tell).unwrap_or_default();
        let close = format!(" ){then} {{ set -- $?; {tell}exit {status}; }} 2>/dev/null; }}");
        insertions.extend([(span.start, OPEN.to_owned()), (span.end, close)]);
        stages.push(stage);
    }
    insertions.sort_by_key(|&(at, _)| at);

    let (mut wrapped, mut from) = (String::new(), 0);
    for (at, text) in insertions {
        wrapped.extend([script.get(from..at)?, &text]);
        from = at;
    }
    Some((wrapped + script.get(from..)?, stages))
}

/// A `|` and the commands on either side.
struct Pipe<'a> {
    writer: Node<'a>,
    /// Where the writer's redirections end. `None` if it cannot be wrapped.
    end: Option<usize>,
    reader: Option<Node<'a>>,
}

struct Found<'a> {
    script: &'a str,
    pipes: Vec<Pipe<'a>>,
    functions: Vec<&'a str>,
}

impl<'a> Found<'a> {
    fn visit(&mut self, node: Node<'a>) {
        let children = syntax::children(node);
        match node.kind() {
            // Text that may be on its way to a file is never touched.
            "heredoc_body" => return,
            "function_definition" => self.functions.extend(syntax::program(node, self.script)),
            "pipeline" => self.pipes.extend(children.iter().filter_map(|&bar| pipe_at(bar))),
            _ => {}
        }
        children.into_iter().for_each(|child| self.visit(child));
    }

    fn reader_of(&self, writer: Node<'a>) -> Option<Node<'a>> {
        self.pipes.iter().find(|pipe| pipe.writer == writer)?.reader
    }

    /// The stage, and the status that its wrapper exits with, where `$1` is the stage's own.
    fn judge(&self, command: Node<'a>) -> (Stage, String) {
        let later: Vec<_> = std::iter::successors(self.reader_of(command), |&stage| self.reader_of(stage)).collect();
        let words = Words::of(command, self.script);
        let mut harmless = Vec::from_iter([SIGPIPE].into_iter().chain(words.nothing_found()));
        let status = match later.last() {
            None => {
                harmless.extend(words.is_test().then_some(1));
                "$1".to_owned()
            }
            Some(&last) if self.is_test(last) => "0".to_owned(),
            Some(_) => {
                let cases: Vec<_> = harmless.iter().map(|status| format!("$1 == {status}")).collect();
                format!("$(({} ? 0 : $1))", cases.join(" || "))
            }
        };
        let may_lose_reader = later.iter().any(|&stage| Words::of(stage, self.script).may_stop_reading());
        let (start, command) = (command.start_byte(), syntax::text(command, self.script).to_owned());
        (Stage { start, command, harmless, may_lose_reader }, status)
    }

    /// Whether a pipeline's last stage asks a question. A plain search does if it is silenced, or is a condition.
    fn is_test(&self, last: Node<'a>) -> bool {
        let words = Words::of(last, self.script);
        let is_silenced = redirections(last).iter().any(|&redirection| {
            let text = syntax::text(redirection, self.script).replace(' ', "");
            matches!(text.as_str(), ">/dev/null" | "1>/dev/null" | "&>/dev/null")
        });
        words.is_test() || (words.looks_for_match() && (is_silenced || self.is_condition(last)))
    }

    /// Whether the pipeline that ends in `last` is negated, decides an `if` or a loop, or has an `||` for when it fails.
    fn is_condition(&self, last: Node<'a>) -> bool {
        let writer_of = |&stage: &Node<'a>| Some(self.pipes.iter().find(|pipe| pipe.reader == Some(stage))?.writer);
        let first = std::iter::successors(Some(last), writer_of).last().unwrap_or(last);
        let before = self.script.get(..first.start_byte()).unwrap_or_default();
        let is_keyword = |node: Node| matches!(node.kind(), "if" | "elif" | "while" | "until");
        let joined = |node: &Node| matches!(node.kind(), "list" | "pipeline" | "redirected_statement");
        let is_later_or = |part: &Node| part.kind() == "||" && part.start_byte() >= last.end_byte();
        before.trim_end().ends_with('!')
            || ancestors(last).take_while(joined).any(|list| syntax::children(list).iter().any(is_later_or))
            || ancestors(last).take_while(joined).last().and_then(|it| it.prev_sibling()).is_some_and(is_keyword)
    }

    /// Where the wrapper of a pipeline's last stage ends. That one only reports, so it is left out wherever it could matter.
    fn end_of_last(&self, last: Node<'a>) -> Option<usize> {
        // `$!` must be the program's own number, and under `lastpipe` the stage runs in the script's shell.
        let is_background = ancestors(last).any(|outer| outer.next_sibling().is_some_and(|next| next.kind() == "&"));
        let redirections = redirections(last);
        let is_safe = !is_background && !self.script.contains("lastpipe") && !redirections.iter().any(is_heredoc);
        is_safe.then(|| redirections.last().unwrap_or(&last).end_byte())
    }

    /// What to wrap of a stage, and whether that is shell code and not one program.
    fn span(&self, command: Node<'a>, end: usize) -> Option<(Range<usize>, bool)> {
        let whole = command.start_byte()..end;
        match command.kind() {
            "command" if stays_on_its_line(command, self.script) => match syntax::program(command, self.script) {
                // Only in front of the whole pipeline is `time` the shell's own word, and it has to stay there.
                Some("time") if self.pipes.iter().all(|pipe| pipe.reader != Some(command)) => {
                    let timed = command.child_by_field_name("argument")?;
                    let name = syntax::text(timed, self.script);
                    let is_program = name.starts_with(|first: char| first.is_alphabetic() || "./".contains(first));
                    let is_first_word = command.child(0).is_some_and(|first| first.kind() == "command_name");
                    (is_first_word && is_program && !RESERVED.contains(&name)).then(|| (timed.start_byte()..end, true))
                }
                Some(name) if RESERVED.contains(&name) || INTROSPECTIVE.contains(&name) => None,
                name => Some((whole, name.is_none_or(|it| EVALUATING.contains(&it) || self.functions.contains(&it)))),
            },
            "subshell"
            | "compound_statement"
            | "for_statement"
            | "c_style_for_statement"
            | "while_statement"
            | "if_statement"
            | "case_statement" => Some((whole, true)),
            _ => None,
        }
    }
}

fn pipe_at(bar: Node) -> Option<Pipe> {
    if !matches!(bar.kind(), "|" | "|&") {
        return None;
    }
    let after = std::iter::successors(bar.next_sibling(), Node::next_sibling).find(|node| node.kind() != "comment");
    let reader = after.and_then(|after| command_at_edge(after, |parts| parts.first().copied()));
    let Some(before) = bar.prev_sibling() else {
        // The grammar puts the `| b` of `a <<EOF | b` inside the here-document.
        let statement = bar.parent()?.parent().filter(is_heredoc)?.parent()?;
        // Bash prints the text of these anew, and can misplace a here-document that has been wrapped.
        let is_reprinted = |it: Node| it.kind().ends_with("_substitution") || it.kind() == "function_definition";
        let can_wrap = bar.kind() == "|" && !ancestors(bar).any(is_reprinted);
        return Some(Pipe {
            writer: command_at_edge(statement, Vec::pop)?,
            end: can_wrap.then(|| bar.start_byte()),
            reader,
        });
    };
    let writer = command_at_edge(before, Vec::pop)?;
    let redirections = redirections(writer);
    // `|&` acts after the stage's own redirections, and would act before them once they are wrapped.
    let can_wrap = (bar.kind() == "|" || redirections.is_empty()) && !redirections.iter().any(is_heredoc);
    Some(Pipe { writer, end: can_wrap.then(|| before.end_byte()), reader })
}

fn is_heredoc(redirection: &Node) -> bool {
    redirection.kind() == "heredoc_redirect"
}

/// The grammar reads `a && b 2>&1 | c` as if all of `a && b` were piped. To bash, only `b` is.
fn command_at_edge<'a>(node: Node<'a>, edge: fn(&mut Vec<Node<'a>>) -> Option<Node<'a>>) -> Option<Node<'a>> {
    match node.kind() {
        "redirected_statement" => command_at_edge(node.child_by_field_name("body")?, edge),
        "list" | "pipeline" | "negated_command" => command_at_edge(edge(&mut syntax::named_children(node))?, edge),
        _ => Some(node),
    }
}

/// Those that follow a command. The grammar gives them to the largest statement that ends with it.
fn redirections(command: Node) -> Vec<Node> {
    let statement = ancestors(command).find(|outer| outer.end_byte() > command.end_byte());
    let parts = statement.filter(|it| it.kind() == "redirected_statement").map(syntax::named_children);
    parts.into_iter().flatten().filter(|part| part.start_byte() >= command.end_byte()).collect()
}
