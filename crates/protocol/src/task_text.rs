//! A task in the words that the model reads.

use std::ops::Range;

use crate::{FailedStage, LogSlice, Task, TaskId, TaskStatus};

/// Put before the command line of a process that has left its command's session.
pub const DAEMON_LABEL: &str = "[daemon] ";

/// Programs that only pass on what they read, so that on their own they do no work.
const READERS: [&str; 15] =
    ["awk", "cat", "cut", "egrep", "grep", "head", "jq", "less", "sed", "sort", "tail", "tee", "tr", "uniq", "wc"];

const OUTLIVED: &str = "These processes outlived the shell. The exit code is not theirs, the output below is as of the \
    shell's exit, and you will not be told how they end. For that, use run_in_background without `&`.";

const REFUSED: &str = "It reaches only the hosts that the operator allows, so trying again will not help. If the work \
    needs one of these, tell the user which.";

/// What holds for a running task in any session.
pub const WHILE_RUNNING: &str = "Its end is reported only at a later step, so if the result matters, wait for it before \
    your last reply: call task_output with wait_seconds. To end it, task_stop.";

/// How much is shown of a file to which a command that succeeded sent its output.
const BRIEF_LINES: usize = 2;
const BRIEF_BYTES: usize = 400;

/// The status, failed stages, output, redirected files, refused hosts, what is alive or was left running, and what to do next.
///
/// A running task's text holds times, so two looks at it never read as a repeated result.
pub fn describe(task: &Task) -> String {
    let verdict: Vec<_> = [headline(task)].into_iter().chain(task.failed_stages.iter().map(failed_stage)).collect();
    let mut parts = vec![verdict.join("\n")];
    let outlived = task.status != TaskStatus::Running && !task.processes.is_empty();
    if outlived {
        let lines: Vec<_> = task.processes.iter().map(|process| format!("  {}", process.command)).collect();
        parts.push(format!("{OUTLIVED}\n{}", lines.join("\n")));
    }
    let output = task.output.clone().unwrap_or_else(|| [&*task.stdout, &task.stderr].concat());
    parts.push(match output.as_str() {
        "" => no_output(task).into(),
        output => format!("Output:\n{}", output.trim_end_matches('\n')),
    });
    let went_well = task.succeeded() && task.failed_stages.is_empty() && !outlived;
    for file in &task.redirected {
        parts.push(match file.tail.trim_end_matches('\n') {
            "" if outlived => format!("Output is redirected to {}, which was empty when the shell exited.", file.path),
            "" => format!("Output is redirected to {}, which is empty.", file.path),
            _ if output.ends_with(&file.tail) => format!("{} ends as the output does.", file.path),
            tail if went_well => format!("Output is redirected to {}, which ends:\n{}", file.path, last_lines(tail)),
            tail => format!("Output is redirected to {}, which ends:\n{tail}", file.path),
        });
    }
    if !outlived && !task.processes.is_empty() {
        let lines: Vec<_> = task.processes.iter().map(|p| format!("  {} {}", p.pid, p.command)).collect();
        parts.push(format!("Its live processes:\n{}", lines.join("\n")));
    }
    let refused: Vec<_> = task.hosts.iter().filter(|host| !host.allowed).map(|host| host.host.as_str()).collect();
    if !refused.is_empty() {
        parts.push(format!("The sandbox refused connections to: {}. {REFUSED}", refused.join(", ")));
    }
    parts.extend(next_step(task).map(String::from));
    parts.join("\n\n")
}

/// The status, and a part of the output that was asked for by its offset.
pub fn describe_slice(task: &Task, asked: u64, slice: &LogSlice) -> String {
    let LogSlice { offset, text, next_offset, total_bytes } = slice;
    let mut text = match text.as_str() {
        "" => format!("{}\n\nNothing at offset {asked}: the log holds {total_bytes} bytes.", headline(task)),
        text => format!("{}\n\nOutput from offset {offset}, of {total_bytes} bytes:\n{text}", headline(task)),
    };
    // A slice also moves on past the rest of a character.
    if *offset > asked.saturating_add(3) {
        text += &format!("\n[The log was too long to keep what lay between offsets {asked} and {offset}.]");
    }
    if next_offset < total_bytes {
        text += &format!("\n[… To read on, call task_output with offset {next_offset} …]");
    }
    text
}

/// Stands for the offsets `gap` of a task's output. `stderr_end` is given if the last of stderr lies in there.
pub fn left_out(task: TaskId, gap: Range<u64>, stderr_end: Option<&str>) -> String {
    let stderr = stderr_end.map(|end| format!(". In them, stderr ends:\n{}\n", end.trim_end()));
    let (bytes, stderr) = (gap.end - gap.start, stderr.unwrap_or(" ".into()));
    format!("[… {bytes} bytes left out; {} and offset {} reads them{stderr}…]", way_to_read(task), gap.start)
}

/// The only words in a finished command's result that differ from one run of it to the next.
pub fn way_to_read(task: TaskId) -> String {
    format!("task_output with task_id {task}")
}

fn failed_stage(FailedStage { command, exit_code, may_have_lost_reader }: &FailedStage) -> String {
    let doubt = if *may_have_lost_reader { ", perhaps only because a later stage had stopped reading" } else { "" };
    format!("In a pipeline, `{command}` failed with exit code {exit_code}{doubt}.")
}

/// Blank lines do not count: test runners set their summaries apart with them.
fn last_lines(text: &str) -> String {
    let mut lines = Vec::from_iter(text.lines().rev().filter(|line| !line.trim().is_empty()).take(BRIEF_LINES));
    lines.reverse();
    let mut brief = lines.join("\n");
    brief.split_off(brief.ceil_char_boundary(brief.len().saturating_sub(BRIEF_BYTES)))
}

fn headline(task: &Task) -> String {
    let (id, elapsed) = (task.task_id, duration(task.elapsed_ms));
    let killed = match task.may_have_survivors {
        true => "the processes that could be found. A daemon that it started may still run",
        false => "all that it had started",
    };
    // An exit names no id or time: a command that is repeated with the same result has to read the same.
    match (task.status, task.exit_code, task.signal) {
        (TaskStatus::Running, ..) => {
            let silence = task.silent_ms.map(|ms| format!(", and has been silent for {}", duration(ms)));
            format!("{id} is still running after {elapsed}{}.", silence.unwrap_or_default())
        }
        (TaskStatus::Exited, Some(0), _) => "Exit code 0.".into(),
        (TaskStatus::Exited, Some(code), _) => match signal_meaning(code.saturating_sub(128)) {
            Some(meaning) => format!("Failed with exit code {code}, which usually means {meaning}."),
            None => format!("Failed with exit code {code}."),
        },
        (TaskStatus::Exited, None, Some(signal)) => match signal_meaning(signal) {
            Some(meaning) => format!("Failed: ended by signal {signal}, {meaning}."),
            None => format!("Failed: ended by signal {signal}."),
        },
        (TaskStatus::Exited, None, None) => "Ended with no exit code.".into(),
        (TaskStatus::TimedOut, ..) => {
            format!("Timed out after {elapsed}, and was killed with {killed}.")
        }
        (TaskStatus::Stopped, ..) => format!("Stopped after {elapsed}, with {killed}."),
        (TaskStatus::Lost, ..) => format!("The server lost sight of {id}, so its outcome is unknown."),
    }
}

fn signal_meaning(signal: i32) -> Option<&'static str> {
    Some(match signal {
        6 => "an abort (SIGABRT)",
        9 => "a kill (SIGKILL), often for lack of memory",
        11 => "a segmentation fault (SIGSEGV)",
        13 => "a write to a pipe that its reader had closed (SIGPIPE)",
        15 => "a request to end (SIGTERM)",
        25 => "a file past the size limit (SIGXFSZ)",
        _ => return None,
    })
}

fn no_output(task: &Task) -> &'static str {
    match task.status {
        TaskStatus::Running => "Nothing on stdout or stderr so far.",
        TaskStatus::Lost => "No output was logged, which does not show that it did nothing.",
        _ if task.redirect_not_found => {
            "Nothing on stdout or stderr, but the script redirects output to a file that could not be determined or is \
             not there. Any errors may have gone to that file."
        }
        _ => "Nothing on stdout or stderr.",
    }
}

fn next_step(task: &Task) -> Option<&'static str> {
    Some(match task.status {
        TaskStatus::Exited => return None,
        TaskStatus::Running if waits_only_on_daemons(task) => {
            "Only daemons and programs that read a pipe are alive: the work itself is over, and the pipeline waits for \
             a daemon to close that pipe, which may never happen. End it with task_stop, and send the output to a file \
             instead of a pipe."
        }
        TaskStatus::Running => WHILE_RUNNING,
        TaskStatus::TimedOut => {
            "It may have done part of its work: check before you run it again, with a longer timeout or with \
             run_in_background."
        }
        TaskStatus::Stopped => "It may have done part of its work.",
        TaskStatus::Lost => "It may have done some or all of its work: check before you run it again.",
    })
}

fn waits_only_on_daemons(task: &Task) -> bool {
    let (daemons, others): (Vec<_>, Vec<_>) =
        task.processes.iter().map(|process| process.command.as_str()).partition(|line| line.starts_with(DAEMON_LABEL));
    !daemons.is_empty() && !others.is_empty() && others.into_iter().all(only_reads)
}

fn only_reads(command_line: &str) -> bool {
    let mut words = command_line.split(' ');
    match words.next().and_then(|program| program.rsplit('/').next()) {
        Some("pwsh") => command_line.contains("$input"),
        Some("tail") => !words.any(|word| matches!(word, "-f" | "-F" | "--follow")),
        program => program.is_some_and(|program| READERS.contains(&program)),
    }
}

fn duration(ms: u64) -> String {
    match ms / 1000 {
        seconds @ ..60 => format!("{seconds}.{} s", ms % 1000 / 100),
        seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min {} s", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kill_is_called_complete_only_where_the_host_knows_that() {
        for status in [TaskStatus::Stopped, TaskStatus::TimedOut] {
            for may_have_survivors in [false, true] {
                let text = describe(&Task { status, may_have_survivors, ..Task::default() });
                let claims = (text.contains("all that it had started"), text.contains("may still run"));
                assert_eq!(claims, (!may_have_survivors, may_have_survivors), "{text}");
            }
        }
    }
}
