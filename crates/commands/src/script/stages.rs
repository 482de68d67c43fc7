//! What a stage of a pipeline is for, as far as its words say: a search, a test, or a reader that may stop early.

use tree_sitter::Node;

use super::syntax::{self, base_name};

/// Programs that exit with 1 when they find nothing.
const SEARCHES: [&str; 8] = ["ack", "ag", "egrep", "fgrep", "grep", "pgrep", "rg", "zgrep"];
/// Programs that run the one named after them.
const LAUNCHERS: [&str; 9] = ["command", "env", "git", "nice", "stdbuf", "sudo", "time", "timeout", "xargs"];
/// What `xargs` exits with when its program failed for any batch.
const XARGS_FAILED: i32 = 123;

/// A stage's program and arguments. A word that only running the script could tell is empty.
pub struct Words {
    program: String,
    arguments: Vec<String>,
    is_under_xargs: bool,
}

impl Words {
    /// For a group, those of its last command, whose status the group has.
    pub fn of(stage: Node, script: &str) -> Self {
        let last = || syntax::named_children(stage).into_iter().rfind(|part| part.kind() != "comment");
        let inner = match stage.kind() {
            "subshell" | "compound_statement" => last(),
            "redirected_statement" => stage.child_by_field_name("body"),
            _ => None,
        };
        if let Some(inner) = inner {
            return Self::of(inner, script);
        }
        let words = syntax::words(stage).into_iter();
        let mut words: Vec<_> = words.map(|word| syntax::literal(word, script).unwrap_or_default()).collect();
        if stage.kind() == "test_command" {
            words = vec!["test".into()];
        }
        let mut is_under_xargs = false;
        while let Some(start) = launched(&words) {
            is_under_xargs |= base_name(&words[0]) == "xargs";
            words.drain(..start);
        }
        let mut words = words.into_iter();
        let program = base_name(&words.next().unwrap_or_default()).to_owned();
        Self { program, arguments: words.take_while(|word| word != "--").collect(), is_under_xargs }
    }

    /// For a search: the status with which it says that it found nothing.
    pub fn nothing_found(&self) -> Option<i32> {
        SEARCHES.contains(&self.program.as_str()).then_some(if self.is_under_xargs { XARGS_FAILED } else { 1 })
    }

    /// Whether it is run for its status, and not for what it prints.
    pub fn is_test(&self) -> bool {
        match self.program.as_str() {
            "test" => true,
            "cmp" => self.has_option('s', &["--quiet", "--silent"]),
            "diff" => self.has_option('q', &["--brief"]),
            "jq" => self.has_option('e', &["--exit-status"]),
            _ => self.nothing_found().is_some() && self.has_option('q', &["--quiet", "--silent"]),
        }
    }

    /// Whether it looks for something. With `-v`, a search only takes noise away.
    pub fn looks_for_match(&self) -> bool {
        self.nothing_found().is_some() && !self.has_option('v', &["--invert-match"])
    }

    /// Whether it may exit before it has read all of its input.
    pub fn may_stop_reading(&self) -> bool {
        let mentions = |text: &str| self.arguments.iter().any(|word| word.contains(text));
        match self.program.as_str() {
            "cmp" | "head" | "read" | "test" | "true" | ":" => true,
            "sed" => self.arguments.iter().any(|word| word.trim_end_matches([';', '}', ' ']).ends_with(['q', 'Q'])),
            "awk" => mentions("exit"),
            _ if self.nothing_found().is_none() => false,
            _ => self.is_test() || self.has_option('l', &[]) || self.has_option('m', &[]) || mentions("--max-count"),
        }
    }

    fn has_option(&self, short: char, long: &[&str]) -> bool {
        let is_in_cluster = |word: &str| {
            let letters = word.strip_prefix('-').unwrap_or_default().chars();
            // All that follows `-e` is a pattern.
            letters.take_while(|&it| it == short || (it.is_ascii_alphabetic() && it != 'e')).any(|it| it == short)
        };
        self.arguments.iter().any(|word| long.contains(&word.as_str()) || is_in_cluster(word))
    }
}

/// Where the program begins that the first word runs, if it runs another.
fn launched(words: &[String]) -> Option<usize> {
    let is_program = |pair: &[String]| match base_name(&words[0]) {
        // Only with `+` does `find` fail when its program does.
        "find" => pair[0] == "-exec" && words.last().is_some_and(|end| end == "+"),
        "git" if pair[0] == "-C" => false,
        launcher => LAUNCHERS.contains(&launcher) && pair[1].starts_with(char::is_alphabetic) && !pair[1].contains('='),
    };
    words.windows(2).position(is_program).map(|before| before + 1)
}
