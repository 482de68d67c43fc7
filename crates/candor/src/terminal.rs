//! The one way for outside text to reach a terminal. Nothing that passes through here can move the cursor or hide text.

use std::{
    fmt::{Display, Write as _},
    io::{self, IsTerminal, Write},
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use serde_json::Value;

use crate::config::variable;

const ERASE_LINE: &str = "\r\x1b[K";
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";
const PLAIN_PASTE: &str = "\x1b[?2004l";

static STDOUT: LazyLock<Abilities> = LazyLock::new(|| Abilities::of(&io::stdout()));
static STDERR: LazyLock<Abilities> = LazyLock::new(|| Abilities::of(&io::stderr()));

// Atomics and not a lock: Ctrl-C must get its say while a write to stdout is blocked.
static PROGRESS_IS_SHOWN: AtomicBool = AtomicBool::new(false);
static LINE_IS_OPEN: AtomicBool = AtomicBool::new(false);

struct Abilities {
    is_terminal: bool,
    redraws: bool,
    colours: bool,
}

impl Abilities {
    fn of(stream: &impl IsTerminal) -> Self {
        let is_terminal = stream.is_terminal();
        let redraws = is_terminal && variable("TERM").is_none_or(|name| name != "dumb");
        Self { is_terminal, redraws, colours: redraws && variable("NO_COLOR").is_none() }
    }

    fn render(&self, spans: &[Span]) -> String {
        let render = |Span(tone, text): &Span| match tone.code().filter(|_| self.colours) {
            Some(code) => format!("\x1b[{code}m{text}\x1b[0m"),
            None => text.clone(),
        };
        spans.iter().map(render).collect()
    }
}

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Doubt,
    Bad,
    Accent,
}

/// Harmless text within one line.
#[derive(Clone)]
pub struct Span(Tone, String);

pub type Line = Vec<Span>;

impl Tone {
    pub fn of(self, text: impl Display) -> Span {
        Span(self, defuse(&text.to_string()).replace('\n', "␊"))
    }

    fn code(self) -> Option<u8> {
        match self {
            Self::Plain => None,
            Self::Strong => Some(1),
            Self::Faint => Some(2),
            Self::Bad => Some(31),
            Self::Good => Some(32),
            Self::Doubt => Some(33),
            Self::Accent => Some(36),
        }
    }
}

/// The lines with no colour, for a reader that is no terminal.
pub fn plain(lines: &[Line]) -> String {
    let text = |line: &Line| line.iter().map(|Span(_, text)| text.as_str()).collect::<String>();
    lines.iter().map(text).collect::<Vec<_>>().join("\n")
}

/// Writes a line to stderr.
pub fn say(line: &[Span]) {
    let opening = if LINE_IS_OPEN.swap(false, Relaxed) { "\n" } else { "" };
    to_stderr(&format!("{opening}{}\n", STDERR.render(line)));
}

/// Writes an error and its causes to stderr.
pub fn complain(error: &anyhow::Error) {
    format!("candor: {error:#}").lines().for_each(|line| say(&[Tone::Plain.of(line)]));
}

/// Writes a question to stderr, and leaves the cursor after it.
pub fn ask(line: &[Span]) {
    to_stderr(&STDERR.render(line));
    LINE_IS_OPEN.store(true, Relaxed);
}

/// The terminal has echoed the Enter that ends an answer.
pub fn answered() {
    LINE_IS_OPEN.store(false, Relaxed);
}

/// Ends a line that was being edited, and tells the terminal to stop marking what is pasted.
pub fn leave_line_editing() {
    to_stderr(&format!("{}\n", if STDERR.redraws { PLAIN_PASTE } else { "" }));
}

/// Draws a line that the next output replaces, where a terminal can do that.
pub fn progress(line: &[Span]) {
    if STDERR.redraws && !LINE_IS_OPEN.load(Relaxed) {
        to_stderr(&format!("{NO_WRAP}{}{WRAP}", STDERR.render(line)));
        PROGRESS_IS_SHOWN.store(true, Relaxed);
    }
}

/// Writes a line to stdout.
pub fn show(line: &[Span]) -> io::Result<()> {
    to_stdout(&(STDOUT.render(line) + "\n"))
}

/// Writes a piece of running text to stdout.
pub fn show_text(text: &str) -> io::Result<()> {
    let text = defuse(&text.replace('\r', ""));
    if STDOUT.is_terminal && STDERR.is_terminal && !text.is_empty() {
        LINE_IS_OPEN.store(!text.ends_with('\n'), Relaxed);
    }
    to_stdout(&text)
}

/// Writes a value to stdout as one line, which parses to exactly that value.
pub fn show_json(value: &Value) -> io::Result<()> {
    let mut line = String::new();
    for letter in value.to_string().chars() {
        let _ = if is_harmful(letter) { write!(line, "\\u{:04x}", u32::from(letter)) } else { line.write_char(letter) };
    }
    to_stdout(&(line + "\n"))
}

/// Ends the line of running text, unless something on stderr already has.
pub fn end_text() -> io::Result<()> {
    let shares_screen = STDOUT.is_terminal && STDERR.is_terminal;
    if shares_screen && !LINE_IS_OPEN.load(Relaxed) { Ok(()) } else { show_text("\n") }
}

/// Prints a line of the program's own, as it is. Unlike `println!`, it does not panic when the reader has gone.
pub fn print(line: impl std::fmt::Display) -> io::Result<()> {
    to_stdout(&format!("{line}\n"))
}

/// A reader that has gone, as `head` does, is no error.
fn to_stdout(text: &str) -> io::Result<()> {
    to_stderr("");
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// There is nowhere to report that this failed.
fn to_stderr(text: &str) {
    let erase = if PROGRESS_IS_SHOWN.swap(false, Relaxed) { ERASE_LINE } else { "" };
    let _ = io::stderr().write_all(format!("{erase}{text}").as_bytes());
}

/// Control characters, and those that reorder the text around them.
fn is_harmful(letter: char) -> bool {
    (letter.is_control() && !matches!(letter, '\n' | '\t'))
        || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells harmful characters out. To drop them would show a person something other than what they are approving.
fn defuse(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            _ if !is_harmful(letter) => safe.push(letter),
            ..' ' => safe.extend(char::from_u32(u32::from('␀') + u32::from(letter))),
            _ => safe.extend(letter.escape_unicode()),
        }
    }
    safe
}

/// The start of the first line that has text, with an ellipsis if there is more.
pub fn gist(text: &str, max_letters: usize) -> String {
    let text = text.trim();
    let start: String = text.lines().next().unwrap_or_default().chars().take(max_letters).collect();
    if start.len() < text.len() { start + "…" } else { start }
}
