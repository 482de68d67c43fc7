//! Puts the model's question to a person.

use candor_protocol::{AnswerRequest, Question};

use super::approval::Keyboard;
use crate::terminal::{self, Tone};

pub fn show(question: &Question) {
    question.question.lines().for_each(|line| terminal::say(&[Tone::Faint.of("  │ "), Tone::Plain.of(line)]));
    for (number, option) in (1..).zip(&question.options) {
        terminal::say(&[Tone::Faint.of(format_args!("  │ {number}. ")), Tone::Plain.of(option)]);
    }
}

pub fn ask(keyboard: &Keyboard, question: &Question) {
    keyboard.discard_typed();
    show(question);
    prompt(question);
}

/// It is safe to drop this future and call again.
pub async fn answer(keyboard: &Keyboard, question: &Question) -> AnswerRequest {
    loop {
        let Some(line) = keyboard.line().await else { return declined(question, "") };
        terminal::answered();
        match chosen(line.trim(), &question.options) {
            "" => prompt(question),
            answer => return AnswerRequest { call_id: question.call_id, answer: answer.to_owned(), declined: false },
        }
    }
}

pub fn decline_unattended(question: &Question) -> AnswerRequest {
    show(question);
    terminal::say(&[Tone::Doubt.of("  There is no terminal to ask on, so the model goes on without an answer.")]);
    declined(question, "Nobody is there to answer this question, or any other.")
}

/// A number picks that option, unless it is itself one of them.
fn chosen<'a>(typed: &'a str, options: &'a [String]) -> &'a str {
    let numbered = || options.get(typed.parse::<usize>().ok()?.checked_sub(1)?);
    options.iter().find(|option| *option == typed).or_else(numbered).map_or(typed, String::as_str)
}

fn declined(question: &Question, why: &str) -> AnswerRequest {
    AnswerRequest { call_id: question.call_id, answer: why.to_owned(), declined: true }
}

fn prompt(question: &Question) {
    let hint = if question.options.is_empty() { "" } else { "(a number, or your own words) " };
    terminal::ask(&[Tone::Doubt.of("  Your answer "), Tone::Faint.of(hint), Tone::Strong.of("› ")]);
}
