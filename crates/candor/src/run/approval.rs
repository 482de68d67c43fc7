//! Asks a person whether a call may run.

use std::io::{self, ErrorKind, IsTerminal};

use candor_protocol::{Approval, ApprovalScope, ApproveRequest, ToolCall};
use rustix::{
    fs::{Mode, OFlags},
    termios::{QueueSelector, tcflush},
};
use tokio::net::unix::pipe::Receiver;

use crate::terminal::{self, Tone};

/// The longest line that a terminal hands over.
const MAX_LINE_BYTES: usize = 4096;

/// The controlling terminal, and not stdin, which may have carried the prompt.
pub struct Keyboard(Receiver);

impl Keyboard {
    /// None unless a question would be seen and could be answered.
    pub fn open() -> Option<Self> {
        if !io::stderr().is_terminal() {
            return None;
        }
        let tty = rustix::fs::open("/dev/tty", OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        // It is no pipe, but it is polled like one, and unlike a read of stdin the wait can be given up.
        Receiver::from_owned_fd_unchecked(tty.ok()?).ok().map(Self)
    }

    /// What was typed before a question is no answer to it.
    pub fn discard_typed(&self) {
        let _ = tcflush(&self.0, QueueSelector::IFlush);
    }

    pub fn ask(&self, approval: &Approval) {
        self.discard_typed();
        match &approval.preview {
            Some(diff) if !diff.trim().is_empty() => diff.lines().for_each(|line| quote(diff_tone(line), line)),
            _ => show_arguments(&approval.tool_call),
        }
        for (key, _, covers) in wider_scopes(approval).into_iter().filter(|(.., covers)| !covers.is_empty()) {
            terminal::say(&[Tone::Faint.of(format_args!("  {key}: {covers}"))]);
        }
        prompt(approval);
    }

    /// It is safe to drop this future and call again.
    pub async fn answer(&self, approval: &Approval) -> ApproveRequest {
        loop {
            let Some(line) = self.line().await else { return denial(approval, "") };
            terminal::answered();
            let (word, rest) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
            let allow = |scope| ApproveRequest { approved: true, scope, ..denial(approval, "") };
            // "yes, but not that file" is no plain yes, so it is asked again.
            match (word.to_lowercase().as_str(), rest.trim()) {
                ("y" | "yes", "") => return allow(ApprovalScope::Once),
                ("a" | "always", "") => return allow(ApprovalScope::Session),
                ("s" | "subcommand", "") => return allow(ApprovalScope::Subcommand),
                ("n" | "no", feedback) => return denial(approval, feedback),
                _ => prompt(approval),
            }
        }
    }

    /// None after Ctrl-D, or once the terminal is gone.
    pub async fn line(&self) -> Option<String> {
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

pub fn deny_unattended(approval: &Approval) -> ApproveRequest {
    let tool = &approval.tool_call.tool_name;
    terminal::say(&[Tone::Doubt.of(format_args!(
        "  {tool} needs approval, and there is no terminal to ask on. --approval-policy yolo allows every call."
    ))]);
    denial(approval, "Nobody is there to approve this call, or any other.")
}

fn denial(approval: &Approval, feedback: &str) -> ApproveRequest {
    let feedback = (!feedback.is_empty()).then(|| feedback.to_owned());
    ApproveRequest { request_id: approval.request_id.clone(), approved: false, feedback, scope: ApprovalScope::Once }
}

/// The answers that would cover later calls too: each one's key, its label, and what it covers.
fn wider_scopes(approval: &Approval) -> Vec<(char, &'static str, &str)> {
    const ALWAYS: &str = "[a]lways in this session, ";
    // An older server does not say.
    let Some(covers) = &approval.covers else { return vec![('a', ALWAYS, "")] };
    let narrower = covers.subcommand.as_deref().filter(|_| covers.subcommand != covers.session);
    let narrower = narrower.map(|text| ('s', "this [s]ubcommand always, ", text));
    narrower.into_iter().chain(covers.session.as_deref().map(|text| ('a', ALWAYS, text))).collect()
}

fn prompt(approval: &Approval) {
    let wider: String = wider_scopes(approval).into_iter().map(|(_, label, _)| label).collect();
    terminal::ask(&[
        Tone::Doubt.of(format_args!("  Allow {}? ", approval.tool_call.tool_name)),
        Tone::Faint.of(format_args!("[y]es, {wider}[n]o [and why] ")),
        Tone::Strong.of("› "),
    ]);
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

fn diff_tone(line: &str) -> Tone {
    match line.chars().next() {
        Some('+') => Tone::Good,
        Some('-') => Tone::Bad,
        Some('@') => Tone::Accent,
        _ => Tone::Plain,
    }
}
