//! Turns a turn's events into what a person reads, and its ending into an exit status.

use std::time::Instant;

use candor_protocol::{Completion, Effects, Event, EventBody, Failure, Phase, Retry, Session, Usage, wire_name};

use super::{
    Status,
    answer::Answer,
    calls::{Calls, speaker},
};
use crate::{
    client::Frame,
    report,
    target::ServerLink,
    terminal::{self, Line, Tone, gist},
};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MAX_STEER_LETTERS: usize = 100;

pub struct View<'a> {
    link: &'a ServerLink,
    session: &'a Session,
    is_json: bool,
    answer: Answer,
    calls: Calls,
    began: Instant,
    /// For the progress line: what the model is at, and what it has used.
    activity: &'static str,
    spent: String,
}

impl<'a> View<'a> {
    pub fn new(link: &'a ServerLink, session: &'a Session, is_json: bool) -> Self {
        let (answer, calls, began) = (Answer::new(), Calls::default(), Instant::now());
        Self { link, session, is_json, answer, calls, began, activity: "Starting", spent: String::new() }
    }

    pub fn begin(&self) {
        let Session { id, model, workspace, .. } = self.session;
        if !self.is_json {
            terminal::say(&[Tone::Faint.of(format_args!("Session {id} · {model}"))]);
            terminal::say(&[Tone::Faint.of(format_args!("Folder  {workspace}"))]);
        }
    }

    /// Gives the exit status if this was the turn's last event.
    pub fn show(&mut self, frame: &Frame) -> Option<Status> {
        if self.is_json {
            self.answer.event(&frame.json);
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
            _ if self.is_json => {}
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
                if is_root {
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
            EventBody::ProviderRetry { attempt, delay_ms, code, .. } => {
                self.activity = "Waiting to try again";
                let void = if is_root && self.answer.void_reply() { " Its text above is void." } else { "" };
                let seconds = *delay_ms as f64 / 1000.0;
                let text = if wire_name(code) == "restart" {
                    format!("↻ {who}The restart cut the model's reply off.{void} Asking again.")
                } else if code == "rate_limit_wait" {
                    format!("↻ {who}The provider's rate limit is reached. Asking in {seconds:.1} s.")
                } else {
                    format!("↻ {who}Attempt {attempt} failed ({code}).{void} Trying again in {seconds:.1} s.")
                };
                self.note(Tone::Doubt, text);
            }
            EventBody::ModelSwitched { model, code } => {
                self.note(Tone::Doubt, format!("⇄ {who}{model} takes over for this turn ({code})."));
            }
            EventBody::TurnContinued { reason } => {
                self.note(Tone::Faint, format!("· The turn goes on, after a {}.", wire_name(reason)));
            }
            EventBody::ContextTrimmed { reason, left_out, .. } => {
                let digest =
                    if left_out.by_digest { " The model wrote no summary, so a digest stands in." } else { "" };
                self.note(
                    Tone::Faint,
                    format!("· {who}Older history is left out, to fit the limit on {}.{digest}", wire_name(reason)),
                );
            }
            EventBody::Notice { message, .. } => self.note(Tone::Doubt, format!("! {who}{message}")),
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
            _ => {}
        }
    }

    fn note(&mut self, tone: Tone, text: String) {
        self.calls.interrupt();
        terminal::say(&[tone.of(text)]);
    }

    pub fn draw_progress(&self) {
        if self.is_json {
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
                completion_status: Completion::Completed, effects, usage, denied_calls, ..
            }) => (Status::Completed, self.completed(effects, usage, *denied_calls), effects),
            Some(EventBody::TurnEnd { reason, effects, .. }) => {
                (Status::Blocked, vec![report::blocked(*reason)], effects)
            }
            Some(EventBody::Error { failure, provisional: true }) => return self.lose_sight(&failure.error),
            Some(EventBody::Error { failure, .. }) => {
                let status = if failure.effects.retry == Retry::Unsafe { Status::Unsafe } else { Status::Repeatable };
                (status, report::failure(failure, |call| self.calls.label(call)), &failure.effects)
            }
            Some(_) => return self.lose_sight("the session was deleted"),
            None => return self.lose_sight("this version of candor cannot read it"),
        };
        if effects.still_running {
            let fate = if self.link.is_in_process() { "stop now, with this command" } else { "may still be running" };
            lines.push(report::field("Note", Tone::Doubt.of(format_args!("the session's processes {fate}"))));
        }
        let resume = self.link.resume_command(&self.session.id).filter(|_| status != Status::Completed);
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

    fn completed(&self, effects: &Effects, usage: &Usage, denied_calls: u64) -> Vec<Line> {
        let (seconds, calls) = (self.began.elapsed().as_secs_f64(), report::count(effects.tool_calls.started, "call"));
        let mut line = vec![
            Tone::Good.of("✓ Completed"),
            Tone::Faint.of(format_args!(" in {seconds:.1} s · {calls} · {}", report::tokens(usage))),
        ];
        if denied_calls > 0 {
            line.push(Tone::Doubt.of(format_args!(" · {} denied", report::count(denied_calls, "call"))));
        }
        if self.is_json { Vec::new() } else { vec![line] }
    }
}
