//! Where one command's output goes: to its logs, to the excerpts in its [`Task`], and live to its [`Running`].

use std::time::Instant;

use bytes::Bytes;
use candor_protocol::{
    FailedStage, OutputStream, Process, Redirected, Task, TaskId, TaskStatus,
    mask::{Mask, Masker},
};
use tokio::{
    sync::{mpsc, watch},
    task::spawn_blocking,
};

use crate::{
    Progress, Running, ShellOptions,
    log::Log,
    network::Facts,
    text::{self, Decoder, Excerpt},
    transcript::Transcript,
    wire::{self, CommandEnd, ProcessReport, millis},
};

const MAX_LIVE_BYTES: usize = 256 << 10;
/// What a piece of live output costs at least, so that the cap bounds the number of pieces too.
const MIN_LIVE_COST: usize = 32;
const LIVE_OUTPUT_ENDS: &str = "\n[Live output ends here. The task's log goes on.]\n";
/// A terminal shows up to this much of a secret's start at once, since prompts and escape codes often end in one by chance.
const MAX_UNHELD_BYTES: usize = 3;

struct Stream {
    masker: Masker,
    /// Given up after a failed write: a log with a hole would give wrong offsets.
    log: Option<Log>,
    excerpt: Excerpt,
    decoder: Decoder,
}

pub struct Capture {
    task_id: TaskId,
    /// Indexed by [`OutputStream`].
    streams: [Stream; 2],
    transcript: Transcript,
    transcript_log: Option<Log>,
    live: mpsc::UnboundedSender<Progress>,
    live_budget: usize,
    began: Instant,
    last_output: Instant,
}

impl Capture {
    pub fn new(task_id: TaskId, options: &ShellOptions) -> (Self, Running) {
        let streams = [OutputStream::Stdout, OutputStream::Stderr].map(|stream| Stream {
            masker: Masker::default(),
            log: Some(Log::new(&options.log_dir, task_id, stream, options.settings.max_log_bytes)),
            excerpt: Excerpt::default(),
            decoder: Decoder::default(),
        });
        let (live, updates) = mpsc::unbounded_channel();
        let now = Instant::now();
        let capture = Self {
            task_id,
            streams,
            transcript: Transcript::default(),
            transcript_log: Some(Log::of_transcript(&options.log_dir, task_id, options.settings.max_log_bytes)),
            live,
            live_budget: MAX_LIVE_BYTES,
            began: now,
            last_output: now,
        };
        (capture, Running::new(task_id, updates))
    }

    /// Turns live output off, since a terminal's readers follow its log. Returns how many bytes that has taken.
    pub fn for_terminal(&mut self) -> watch::Receiver<u64> {
        self.live_budget = 0;
        let (sender, logged_bytes) = watch::channel(0);
        if let Some(log) = &mut self.stream(OutputStream::Stdout).log {
            log.announce_to(sender);
        }
        logged_bytes
    }

    pub fn mask(&self) -> &Mask {
        self.streams[OutputStream::Stdout as usize].masker.mask()
    }

    pub fn set_mask(&mut self, mask: &Mask) {
        self.streams.iter_mut().for_each(|stream| stream.masker.set_mask(mask.clone()));
        self.transcript.set_mask(mask);
    }

    /// All output comes through here, and is masked before it goes anywhere else.
    pub async fn push(&mut self, which: OutputStream, bytes: Bytes) {
        self.last_output = Instant::now();
        let masker = &mut self.stream(which).masker;
        let is_idle = masker.mask().is_empty() && masker.held().is_empty();
        let masked = if is_idle { bytes } else { masker.push(&bytes).into() };
        self.record(which, masked).await;
    }

    /// Lets out what the mask holds back of a terminal's output, if that is very little or `was_typed`. Without this, in
    /// a session with a token that starts with `github_pat_`, a recalled `git log` would lack its last letter, and typing
    /// `github` would show nothing.
    pub async fn show_on_terminal(&mut self, was_typed: impl FnOnce(&[u8]) -> bool) {
        let masker = &mut self.stream(OutputStream::Stdout).masker;
        if masker.begun() <= MAX_UNHELD_BYTES || was_typed(masker.held()) {
            let shown = masker.show_held();
            self.record(OutputStream::Stdout, shown.into()).await;
        }
    }

    /// At the end of the output: lets out what the masks hold back.
    pub async fn flush(&mut self) {
        for which in [OutputStream::Stdout, OutputStream::Stderr] {
            let rest = self.stream(which).masker.finish();
            self.record(which, rest.into()).await;
        }
        append(&mut self.transcript_log, self.transcript.finish().into()).await;
    }

    fn stream(&mut self, which: OutputStream) -> &mut Stream {
        &mut self.streams[which as usize]
    }

    /// Output is logged before anyone is shown it.
    async fn record(&mut self, which: OutputStream, bytes: Bytes) {
        if bytes.is_empty() {
            return;
        }
        let stream = &mut self.streams[which as usize];
        let plain = self.transcript.push(which, &bytes).into();
        tokio::join!(append(&mut stream.log, bytes.clone()), append(&mut self.transcript_log, plain));
        stream.excerpt.push(&bytes);
        if self.live_budget > 0 {
            let text = stream.decoder.push(&bytes);
            self.show(which, text);
        }
    }

    fn show(&mut self, stream: OutputStream, mut text: String) {
        if text.is_empty() || self.live_budget == 0 {
            return;
        }
        let cost = text.len().max(MIN_LIVE_COST);
        if cost >= self.live_budget {
            text::keep_start(&mut text, self.live_budget);
            text.push_str(LIVE_OUTPUT_ENDS);
        }
        self.live_budget = self.live_budget.saturating_sub(cost);
        let _ = self.live.send(Progress::Output(stream, text));
    }

    /// The task as it runs, as far as the server can tell by itself.
    pub fn view(&mut self) -> Task {
        let [stdout, stderr] = self.streams.each_mut().map(|stream| stream.excerpt.text(text::left_out));
        let output = self.transcript.text(self.task_id);
        Task {
            task_id: self.task_id,
            status: TaskStatus::Running,
            output: (output.strip_prefix(&stdout) != Some(&stderr)).then_some(output),
            stdout,
            stderr,
            elapsed_ms: millis(self.began.elapsed()),
            silent_ms: Some(millis(self.last_output.elapsed())),
            ..Task::default()
        }
    }

    /// Delivers the ending; with none, the task is lost.
    pub fn end(mut self, ending: Option<CommandEnd>, facts: &Facts) {
        let [stdout, stderr] = self.streams.each_mut().map(|stream| stream.decoder.finish());
        self.show(OutputStream::Stdout, stdout);
        self.show(OutputStream::Stderr, stderr);
        let view = self.view();
        let CommandEnd {
            status,
            exit_code,
            signal,
            elapsed_ms,
            redirected,
            redirect_not_found,
            processes,
            failed_stages,
            may_have_survivors,
        } = ending.filter(|ending| ending.status != TaskStatus::Running).unwrap_or(CommandEnd {
            status: TaskStatus::Lost,
            elapsed_ms: view.elapsed_ms,
            ..CommandEnd::default()
        });
        let (redirected, processes) = (bounded_files(redirected), bounded_processes(processes));
        let task = Task {
            status,
            exit_code,
            signal,
            elapsed_ms,
            redirected,
            redirect_not_found,
            processes,
            failed_stages: bounded_stages(failed_stages),
            may_have_survivors,
            silent_ms: None,
            ..view
        };
        let mut task = facts.add_to(task);
        self.mask().apply_to_task(&mut task);
        let _ = self.live.send(Progress::Ended(task));
    }
}

/// Gives the log up if the write fails.
async fn append(slot: &mut Option<Log>, bytes: Bytes) {
    let Some(mut log) = slot.take_if(|_| !bytes.is_empty()) else { return };
    match spawn_blocking(move || log.append(&bytes).map(|()| log)).await {
        Ok(Ok(log)) => *slot = Some(log),
        Ok(Err(error)) => tracing::warn!(%error, "a task's log cannot be written, and ends here"),
        Err(_runtime_is_stopping) => {}
    }
}

/// Adds what the supervisor saw to a [`Capture::view`].
pub fn add_report(task: &mut Task, report: ProcessReport) {
    task.silent_ms = task.silent_ms.into_iter().chain(report.files_silent_ms).min();
    task.redirected = bounded_files(report.redirected);
    task.processes = bounded_processes(report.processes);
}

// The supervisor lives among the commands, so the server applies every bound itself.

fn bounded_files(mut files: Vec<Redirected>) -> Vec<Redirected> {
    files.truncate(wire::MAX_REDIRECTED);
    for file in &mut files {
        text::keep_end(&mut file.path, wire::MAX_PATH_BYTES);
        text::keep_end(&mut file.tail, wire::MAX_TAIL_BYTES);
    }
    files
}

fn bounded_processes(mut processes: Vec<Process>) -> Vec<Process> {
    processes.truncate(wire::MAX_PROCESSES);
    for process in &mut processes {
        text::keep_start(&mut process.command, wire::MAX_COMMAND_LINE_BYTES);
    }
    processes
}

fn bounded_stages(mut stages: Vec<FailedStage>) -> Vec<FailedStage> {
    stages.truncate(wire::MAX_FAILED_STAGES);
    for stage in &mut stages {
        text::keep_start(&mut stage.command, wire::MAX_COMMAND_LINE_BYTES);
    }
    stages
}
