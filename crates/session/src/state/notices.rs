//! The server's own words to a model.

use std::fmt::Write;

use candor_protocol::{
    AgentId, BlockReason, CallId, Check, CheckTime, Failure, Task, TaskId, TaskStatus, task_text::describe,
};

use super::{Call, Conversation, SkillRead};
use crate::{
    record::{Prompt, Rule, StoredImage},
    text::start,
};

/// `file_read` takes this before a blob's id.
pub const BLOB_PREFIX: &str = "blob:";
/// Older calls in doubt are named without their arguments.
const DOUBTS_IN_FULL: usize = 20;
const MAX_DOUBTS: usize = 500;
/// How much of a check's command the system prompt shows.
const CHECK_BYTES: usize = 200;

const DOUBT: &str = "- unknown: ";

const FILES_PUT_BACK: &str = "The files that you changed are put back, but for ignored files and what others or \
    background tasks wrote. Read files again before you edit.";

pub const RESUME: &str = "Carry on with the request from where you stopped. Do not repeat work that is done.";
pub const WOKEN: &str = "The user has sent nothing new: a background task's end woke you. Carry on with the request if \
    that calls for it, or else say briefly how the task went.";
pub const PROCESSES_ENDED: &str =
    "The server restarted. Every process that earlier commands left running has ended: start again any that you need.";
pub const READ_ONLY: &str = "In this turn the session is read-only: edits and commands will not run. Read and search, \
    and then say what you would do.";
pub const REFUSED: &str = "What stood here is left out, because the provider refused a request that held it.";

/// Sets the server's words apart from the user's.
pub fn marked(text: &str) -> String {
    format!("<notice>\n{text}\n</notice>")
}

pub fn is_marked(text: &str) -> bool {
    text.starts_with("<notice>\n")
}

/// What takes the place of a message that was refused. Of a notice, it keeps the tools whose calls are in doubt, and with
/// `keeps_heading` the first line, which says what has ended.
pub(super) fn withheld(text: &str, keeps_heading: bool) -> String {
    let lines = || text.lines().skip(1).take_while(|_| is_marked(text));
    let heading = lines().next().filter(|line| keeps_heading && *line != REFUSED).map(str::to_owned);
    let tools = lines().filter_map(|line| line.strip_prefix(DOUBT)?.split(' ').next());
    let kept = heading.into_iter().chain([REFUSED.to_owned()]).chain(tools.map(|tool| format!("{DOUBT}{tool}")));
    marked(&kept.collect::<Vec<_>>().join("\n"))
}

pub fn prompt(prompt: &Prompt) -> String {
    let context = prompt.context.as_ref().map(|context| format!("A hook says of this request: {context}"));
    let ask = prompt.output_schema.as_ref().map(|schema| {
        format!("When the work is done, reply with only a JSON value that satisfies this JSON Schema:\n{schema}")
    });
    context.into_iter().chain(ask).fold(prompt.text.clone(), |text, notice| format!("{text}\n\n{}", marked(&notice)))
}

pub fn failed(failure: &Failure) -> String {
    format!("Your work was cut short. {}", failure.error)
}

pub fn blocked(reason: BlockReason) -> Option<&'static str> {
    match reason {
        BlockReason::MaxOutput => Some("Your last reply was cut off at the output limit."),
        BlockReason::RepeatedCalls => Some("You were stopped for repeating a call. Take another approach."),
        BlockReason::ChecksFailed => Some("You were stopped, because the checks kept failing."),
        _ => None,
    }
}

/// Names each call whose outcome nobody knows.
pub fn doubts<'a>(
    calls: impl DoubleEndedIterator<Item = (&'a CallId, &'a Call)>,
    reader: &Conversation,
) -> Option<String> {
    let mut lines = String::new();
    for (newness, (&id, call)) in calls.rev().take(MAX_DOUBTS).enumerate() {
        let arguments = if newness < DOUBTS_IN_FULL { reader.brief_of(id, call) } else { "" };
        let _ = write!(lines, "\n{DOUBT}{} {arguments}", call.name);
    }
    let lead =
        "These calls started, but their outcome is unknown. They may have taken effect; check before you repeat one:";
    (!lines.is_empty()).then(|| format!("{lead}{lines}"))
}

/// Names each background task and subagent that has not ended, with the call that began it.
pub fn still_running<'a>(
    tasks: impl Iterator<Item = (CallId, &'a Call)>,
    children: impl Iterator<Item = (AgentId, &'a Call)>,
    reader: &Conversation,
) -> Option<String> {
    let tasks = tasks.map(|(id, call)| format!("\n- {}: {}", TaskId(id.0), reader.brief_of(id, call)));
    let lines: String = tasks.chain(children.map(|(id, call)| format!("\n- {id}: {}", call.brief))).collect();
    (!lines.is_empty()).then(|| format!("These still run in the background, so do not start them again:{lines}"))
}

/// A skill's text, or only where to find it.
pub fn skill(read: &SkillRead, in_full: bool) -> String {
    match in_full {
        true => format!("You are using the skill {}, which says:\n{}", read.path, read.text),
        false => {
            format!("You are using the skill {}. It is too long to repeat: read the parts that you need.", read.path)
        }
    }
}

pub fn task_ended(task: &Task, call: &Call) -> String {
    let whose = if call.by.turn.is_some() { "Your background task" } else { "The user's command" };
    let doubt = if task.status == TaskStatus::Exited { "" } else { " It was cut off, so its outcome is unknown." };
    format!("{whose} {} has ended: {}{doubt}\n{}", task.task_id, call.brief, describe(task))
}

/// For the system prompt, so that the model neither runs them itself nor is surprised by their output.
pub fn checks(checks: &[Check]) -> Option<String> {
    let line = |check: &Check| match check.when {
        CheckTime::AfterEdit => format!("\n- After edits: {}", start(&check.command, CHECK_BYTES)),
        CheckTime::BeforeEnd => format!("\n- Before the work counts as done: {}", start(&check.command, CHECK_BYTES)),
    };
    let lines: String = checks.iter().map(line).collect();
    (!lines.is_empty()).then(|| format!("These checks are run for you, and you are told if one fails:{lines}"))
}

pub fn check_failed(arguments: &str, result: &str) -> String {
    format!("A check did not pass: {arguments}\n{result}")
}

pub fn not_done(rounds_left: u32) -> String {
    format!(
        "The work is not done until the checks pass. Fix the cause, not the check, and then give your whole answer \
         again. Tries left: {rounds_left}."
    )
}

/// The result of a question that has no answer. `why` is a sentence, or several.
pub fn unanswered(why: &str) -> String {
    format!("{why} Go on with your best judgement and say what you assumed, or stop if a wrong guess would do harm.")
}

pub fn approved_with(feedback: &str) -> String {
    format!("The user approved your call, and added: {feedback}")
}

pub fn rule(rule: &Rule) -> String {
    format!("Instructions from {}, for the files in its folder:\n{}", rule.path, rule.text)
}

pub fn output_left_out(result: &str) -> String {
    format!("{}\n[The rest of this old output is left out to save room.]", start(result, 120))
}

pub fn image_left_out(image: &StoredImage, for_good: bool) -> String {
    let blob = format!("file_read with the path {BLOB_PREFIX}{}", image.blob);
    match for_good {
        true => format!("\n[An image that cannot be sent to this model is left out. Another model can call {blob}]"),
        false => format!("\n[An older image is left out. To see it again, call {blob}]"),
    }
}

pub fn task_ended_unread(task: TaskId, call: &Call) -> String {
    format!("The background task {task} has ended since: {}\nRead how with task_output.", call.brief)
}

pub fn restored(files: bool, not_undone: usize) -> String {
    let files = if files { FILES_PUT_BACK } else { "The files stayed as they were, so they may have changed." };
    let calls = if not_undone > 0 {
        format!(" {not_undone} commands or external calls ran since, and stand.")
    } else {
        String::new()
    };
    format!("The user took this conversation back to this point. {files}{calls}")
}

pub fn revert_undone(files: bool) -> &'static str {
    match files {
        true => {
            "The user undid a revert or a restore, so the files that it replaced are back. Read files again before you edit."
        }
        false => "The user took this conversation elsewhere, and has come back to this point.",
    }
}

pub fn reverted(prompt: &str) -> String {
    format!("The user reverted your work on the request {prompt:?}. {FILES_PUT_BACK}")
}
