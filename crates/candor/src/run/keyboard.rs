//! Asks the person at the terminal whether a call may run, or what the model wants to know.

use std::io::{self, ErrorKind, IsTerminal};

use candor_protocol::{Approval, ApprovalScope, Question, ToolCall};
use rustix::{
    fs::{Mode, OFlags},
    termios::{QueueSelector, tcflush},
};
use tokio::net::unix::pipe::Receiver;

use crate::{
    ask::{Ask, Response, WiderScope, wider_scopes},
    report,
    terminal::{self, Tone},
};

/// The longest line that a terminal hands over.
const MAX_LINE_BYTES: usize = 4096;
const MAX_PASTE_BYTES: usize = 1 << 20;

/// The controlling terminal, and not stdin, which may have carried the prompt.
pub struct Keyboard(Receiver);

impl Keyboard {
    /// None unless a question would be seen and could be answered.
    pub fn open() -> Option<Self> {
        if !io::stderr().is_terminal() {
            return None;
        }
        let path = candor_os::terminal_path().ok()?;
        let tty = rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        // It is no pipe, but it is polled like one, and unlike a read of stdin the wait can be given up.
        Receiver::from_owned_fd_unchecked(tty.ok()?).ok().map(Self)
    }

    pub fn show(&self, ask: &Ask) {
        // What was typed before the question is no answer to it.
        let _ = tcflush(&self.0, QueueSelector::IFlush);
        match ask {
            Ask::Approval(approval) => show_approval(approval),
            Ask::Question(question) => show_question(question),
        }
        prompt(ask);
    }

    /// It is safe to drop this future and call again.
    pub async fn response(&self, ask: &Ask) -> Response {
        loop {
            let Some(line) = self.line().await else { return ask.dismissed() };
            terminal::answered();
            // Left unread, the other lines of a paste would each become a prompt.
            let rest = self.lines_waiting();
            let understood = match ask {
                Ask::Approval(approval) => decision(approval, line.trim()),
                Ask::Question(question) => answer(question, (line + &rest).trim()),
            };
            match understood {
                Some(response) => return response,
                None => prompt(ask),
            }
        }
    }

    /// Reads the whole lines that have been entered, and waits for no more.
    pub fn lines_waiting(&self) -> String {
        let (mut text, mut line) = (Vec::new(), [0; MAX_LINE_BYTES]);
        while text.len() < MAX_PASTE_BYTES
            && let Ok(length @ 1..) = rustix::io::read(&self.0, &mut line[..])
        {
            text.extend_from_slice(&line[..length]);
        }
        String::from_utf8_lossy(&text).into_owned()
    }

    /// None after Ctrl-D, or once the terminal is gone.
    async fn line(&self) -> Option<String> {
        let mut line = [0; MAX_LINE_BYTES];
        loop {
            self.0.readable().await.ok()?;
            match self.0.try_read(&mut line) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => return None,
                Ok(length) => return Some(String::from_utf8_lossy(&line[..length]).into_owned()),
            }
        }
    }
}

fn decision(approval: &Approval, line: &str) -> Option<Response> {
    let (word, rest) = line.split_once([' ', ',', ':']).unwrap_or((line, ""));
    // "yes, but not that file" is no plain yes, so it is asked again.
    match (word.to_lowercase().as_str(), rest.trim()) {
        ("y" | "yes", "") => Some(Response::allow(approval, ApprovalScope::Once)),
        ("a" | "always", "") => Some(Response::allow(approval, ApprovalScope::Session)),
        ("s" | "subcommand" | "site", "") => Some(Response::allow(approval, ApprovalScope::Subcommand)),
        ("n" | "no", feedback) => Some(Response::deny(approval, feedback)),
        _ => None,
    }
}

/// A number picks that option, unless it is itself one of the options.
fn answer(question: &Question, line: &str) -> Option<Response> {
    let number = line.parse::<usize>().ok().filter(|_| !question.options.iter().any(|option| option == line));
    let picked = number.and_then(|number| question.options.get(number.checked_sub(1)?));
    (!line.is_empty()).then(|| Response::answer(question, picked.map_or(line, String::as_str)))
}

fn show_approval(approval: &Approval) {
    match &approval.preview {
        Some(diff) if !diff.trim().is_empty() => diff.lines().for_each(|line| quote(report::diff_tone(line), line)),
        _ => show_arguments(&approval.tool_call),
    }
    for WiderScope { scope, covers } in wider_scopes(approval) {
        let (key, _) = choice(scope, &approval.tool_call);
        covers.iter().for_each(|covers| terminal::say(&[Tone::Faint.of(format_args!("  {key}: {covers}"))]));
    }
}

pub fn show_question(Question { question, options, .. }: &Question) {
    question.lines().for_each(|line| quote(Tone::Strong, line));
    (1..).zip(options).for_each(|(number, option)| quote(Tone::Plain, &format!("{number}. {option}")));
}

/// The key that allows a call with this scope, and its label.
fn choice(scope: ApprovalScope, call: &ToolCall) -> (char, &'static str) {
    match scope {
        ApprovalScope::Once => ('y', "[y]es, "),
        ApprovalScope::Subcommand if call.tool_name == "web_fetch" => ('s', "this [s]ite always, "),
        ApprovalScope::Subcommand => ('s', "this [s]ubcommand always, "),
        ApprovalScope::Session => ('a', "[a]lways in this session, "),
    }
}

fn prompt(ask: &Ask) {
    let (question, choices) = match ask {
        Ask::Approval(approval) => {
            let scopes =
                [ApprovalScope::Once].into_iter().chain(wider_scopes(approval).into_iter().map(|wider| wider.scope));
            let labels = scopes.map(|scope| choice(scope, &approval.tool_call).1).chain(["[n]o [and why] "]);
            (format!("Allow {}?", approval.tool_call.tool_name), labels.collect())
        }
        Ask::Question(question) if question.options.is_empty() => ("Your answer".to_owned(), String::new()),
        Ask::Question(_) => ("Your answer".to_owned(), "(a number, or your own words) ".to_owned()),
    };
    terminal::ask(&[Tone::Doubt.of(format_args!("  {question} ")), Tone::Faint.of(choices), Tone::Strong.of("› ")]);
}

/// All of them, whole: they are what is being approved.
fn show_arguments(call: &ToolCall) {
    for (name, value) in call.arguments.as_object().into_iter().flatten() {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let mut lead = format!("{name}: ");
        for line in text.split('\n') {
            terminal::say(&[Tone::Faint.of(format_args!("  │ {lead}")), Tone::Plain.of(line)]);
            lead = " ".repeat(lead.chars().count());
        }
    }
}

fn quote(tone: Tone, line: &str) {
    terminal::say(&[Tone::Faint.of("  │ "), tone.of(line)]);
}
