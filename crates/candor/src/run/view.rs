//! Turns a turn's events into what a person reads, and its ending into an exit status.

use std::time::Instant;

use candor_protocol::{
    CallEffect, Completion, Effects, Event, EventBody, Failure, Phase, Retry, Session, Usage, wire_name,
};

use super::{Status, answer::Answer, calls::Calls, keyboard};
use crate::{
    ask::Ask,
    client::Frame,
    report::{self, speaker},
    target::ServerLink,
    terminal::{self, Line, Tone, gist},
};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MAX_STEER_LETTERS: usize = 100;
const MAX_DENIALS_NAMED: usize = 20;

/// What stdout gets, and whether more turns follow.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// The model's text.
    Text,
    /// Only the answer that fits the output schema.
    Output,
    /// Every event, as JSON.
    Events,
    /// As `Text`, for one turn among several.
    Conversation,
}

pub struct View<'a> {
    link: &'a ServerLink,
    session: &'a Session,
    style: Style,
    answer: Answer,
    calls: Calls,
    began: Instant,
    /// For the progress line: what the model is at, and what it has used.
    activity: &'static str,
    spent: String,
    /// The first of the calls that were denied because nobody could be asked, and how many there were.
    unasked: (Vec<String>, usize),
}

impl<'a> View<'a> {
    pub fn new(link: &'a ServerLink, session: &'a Session, style: Style) -> Self {
        let (answer, calls, began) = (Answer::new(), Calls::default(), Instant::now());
        let (spent, unasked) = Default::default();
        Self { link, session, style, answer, calls, began, activity: "Starting", spent, unasked }
    }

    pub fn begin(&self) {
        if matches!(self.style, Style::Text | Style::Output) {
            report::heading(self.session).iter().for_each(|line| terminal::say(line));
        }
    }

    /// There is no terminal, so `ask` is turned down.
    pub fn nobody_to_ask(&mut self, ask: &Ask) {
        let approval = match ask {
            Ask::Approval(approval) => approval,
            Ask::Question(question) => {
                keyboard::show_question(question);
                return terminal::say(&[
                    Tone::Doubt.of("  There is no terminal to ask on, so the model goes on without an answer.")
                ]);
            }
        };
        let (call, (named, count)) = (&approval.tool_call, &mut self.unasked);
        terminal::say(&[
            Tone::Doubt.of(format_args!("  {} needs approval, and there is no terminal to ask on.", call.tool_name))
        ]);
        named.extend((*count < MAX_DENIALS_NAMED).then(|| self.calls.describe(call.call_id)));
        *count += 1;
    }

    /// Gives the exit status if this was the turn's last event.
    pub fn show(&mut self, frame: &Frame) -> Option<Status> {
        if self.style == Style::Events {
            self.answer.json(&frame.json);
        }
        if frame.is_last() {
            return Some(self.end(frame.event.as_ref().map(|event| &event.body)));
        }
        let event = frame.event.as_ref()?;
        match &event.body {
            EventBody::ToolCallDelta { call_id, tool_name, arguments, .. } => {
                if event.agent_id.is_root() {
                    self.answer.end_reply();
                }
                self.calls.remember(*call_id, event.agent_id, tool_name, arguments);
            }
            EventBody::ApprovalRequest { approval } => self.calls.announce(approval.tool_call.call_id),
            EventBody::QuestionAsked { question } => self.calls.announce(question.call_id),
            _ if self.style == Style::Events => {}
            _ => self.narrate(event),
        }
        None
    }

    fn narrate(&mut self, event: &Event) {
        let (is_root, who) = (event.agent_id.is_root(), speaker(event.agent_id));
        match &event.body {
            EventBody::TurnStatusDelta { phase, tokens_in, tokens_out, context_percent, .. } => {
                self.activity = "Waiting for the model";
                if is_root && *tokens_in > 0 {
                    self.spent =
                        format!(" · {} tokens · context {context_percent:.0}%", tokens_in.saturating_add(*tokens_out));
                }
                if is_root && *phase == Phase::Replied {
                    self.answer.end_reply();
                }
            }
            EventBody::ThinkingDelta { .. } => self.activity = "Thinking",
            EventBody::StreamDelta { content, .. } => {
                self.activity = "Writing";
                if is_root && self.style != Style::Output {
                    self.calls.interrupt();
                    self.answer.add(content);
                }
            }
            EventBody::ToolCallOpened { check: Some(when), .. } => {
                self.note(Tone::Faint, format!("· {who}A check ({}):", wire_name(when)));
            }
            EventBody::ToolCallOpened { .. } => self.activity = "Writing a call",
            EventBody::ToolStarted { call_id, kind, .. } => self.calls.start(*call_id, *kind),
            EventBody::ToolOutputDelta { call_id, stream, text } => self.calls.output(*call_id, *stream, text),
            EventBody::ToolResultDelta { call_id, result, .. } => self.calls.finish(*call_id, result),
            EventBody::TaskEnded { call_id, task } => self.calls.end_task(*call_id, task),
            EventBody::ProviderRetry { .. } => {
                self.activity = "Waiting to try again";
                let voids_text = is_root && self.answer.void_reply();
                self.notice(event, voids_text);
            }
            EventBody::PromptSteered { prompt, .. } => {
                self.note(Tone::Accent, format!("> Another client added: {}", gist(prompt, MAX_STEER_LETTERS)));
            }
            EventBody::TurnEnd { completion_status: Completion::Completed, .. } => {
                self.note(Tone::Good, format!("✓ {who}Reported."));
            }
            EventBody::TurnEnd { reason, .. } => {
                self.note(Tone::Doubt, format!("■ {who}Blocked ({}).", wire_name(reason)))
            }
            EventBody::SubagentFailed { failure: Failure { code, error, .. } } => {
                self.note(Tone::Bad, format!("✗ {who}Failed ({}). {error}", wire_name(code)));
            }
            _ => self.notice(event, false),
        }
    }

    fn notice(&mut self, event: &Event, voids_text: bool) {
        if let Some((tone, text)) = report::notice(event, voids_text) {
            self.note(tone, text);
        }
    }

    fn note(&mut self, tone: Tone, text: String) {
        self.calls.interrupt();
        terminal::say(&[tone.of(text)]);
    }

    pub fn draw_progress(&self) {
        if self.style == Style::Events {
            return;
        }
        let elapsed = self.began.elapsed();
        let spinner = SPINNER[(elapsed.as_millis() / 100) as usize % SPINNER.len()];
        let activity = self.calls.running().map_or_else(|| self.activity.to_owned(), |tool| format!("Running {tool}"));
        let text = format!(" {activity} · {} s{}", elapsed.as_secs(), self.spent);
        terminal::progress(&[Tone::Accent.of(spinner), Tone::Faint.of(text)]);
    }

    /// The turn may have begun, and its ending will not be seen.
    pub fn lose_sight(&mut self, why: &str) -> Status {
        self.answer.end_reply();
        report::unknown(why, self.link.show_command(&self.session.id)).iter().for_each(|line| terminal::say(line));
        Status::Unsafe
    }

    fn end(&mut self, ending: Option<&EventBody>) -> Status {
        self.answer.end_reply();
        let (status, mut lines, effects) = match ending {
            Some(EventBody::TurnEnd {
                completion_status: Completion::Completed,
                effects,
                usage,
                denied_calls,
                output,
                ..
            }) => {
                if let Some(output) = output.as_ref().filter(|_| self.style == Style::Output) {
                    self.answer.json(output);
                }
                (Status::Completed, self.completed(effects, usage, *denied_calls), effects)
            }
            Some(EventBody::TurnEnd { reason, effects, .. }) => {
                (Status::Blocked, vec![report::blocked(*reason)], effects)
            }
            Some(EventBody::Error { failure, provisional: true }) => return self.lose_sight(&failure.error),
            Some(EventBody::Error { failure, .. }) => {
                let status = if failure.effects.retry == Retry::Unsafe { Status::Unsafe } else { Status::Repeatable };
                let label = |call: &CallEffect| self.calls.label(call.call_id, call.agent_id, &call.tool_name);
                (status, report::failure(failure, label), &failure.effects)
            }
            Some(_) => return self.lose_sight("the session was deleted"),
            None => return self.lose_sight("this version of candor cannot read it"),
        };
        lines.extend(self.unasked());
        let is_conversation = self.style == Style::Conversation;
        if effects.still_running {
            let stops_now = self.link.is_in_process() && !is_conversation;
            let fate = if stops_now { "stop now, with this command" } else { "may still be running" };
            lines.push(report::field("Note", Tone::Doubt.of(format_args!("the session's processes {fate}"))));
        }
        let resume =
            if is_conversation { Some("/resume".to_owned()) } else { self.link.resume_command(&self.session.id) };
        let resume = resume.filter(|_| status != Status::Completed);
        lines.extend(resume.map(|command| report::field("Resume", Tone::Strong.of(command))));
        lines.iter().for_each(|line| terminal::say(line));

        let Some(error) = self.answer.error.take() else { return status };
        terminal::complain(
            &anyhow::Error::new(error).context("cannot write to stdout. `candor sessions show` has the answer"),
        );
        match status {
            Status::Completed if effects.retry == Retry::Unsafe => Status::Unsafe,
            Status::Completed => Status::Repeatable,
            status => status,
        }
    }

    fn unasked(&self) -> Vec<Line> {
        let (named, count) = &self.unasked;
        let more = (*count > named.len()).then(|| format!("and {} more", count - named.len()));
        let calls = named.iter().chain(&more).enumerate();
        let mut lines: Vec<_> = calls
            .map(|(place, call)| report::field(if place == 0 { "Denied" } else { "" }, Tone::Doubt.of(call)))
            .collect();
        if !lines.is_empty() {
            let why = "because nobody could be asked. --allow permits some calls, and --approval-policy yolo all";
            lines.push(report::field("", Tone::Faint.of(why)));
        }
        lines
    }

    fn completed(&self, effects: &Effects, usage: &Usage, denied_calls: u64) -> Vec<Line> {
        let (seconds, calls) = (self.began.elapsed().as_secs_f64(), report::count(effects.tool_calls.started, "call"));
        let mut line = vec![
            Tone::Good.of("✓ Completed"),
            Tone::Faint.of(format_args!(" in {seconds:.1} s · {calls} · {}", report::tokens(usage))),
        ];
        if denied_calls > 0 {
            line.push(Tone::Doubt.of(format_args!(" · {} denied", report::count(denied_calls, "call"))));
        }
        if self.style == Style::Events { Vec::new() } else { vec![line] }
    }
}
