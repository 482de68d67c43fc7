//! The caller's view of a command under way.

use std::{collections::VecDeque, time::Duration};

use candor_protocol::{OutputStream, Task, TaskId};
use candor_share::Permit;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

/// Output that follows other output this closely is merged. The first never waits, and nor does the ending.
const COALESCE: Duration = Duration::from_millis(50);

/// What a command did next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    /// Live output, in whole characters. It is capped for each task; the log has the rest.
    Output(OutputStream, String),
    /// Always comes, and comes last. The status is `Lost` if the supervisor vanished or the lease ran out.
    Ended(Task),
}

/// A command that has started. Dropping this does not stop it.
#[derive(Debug)]
pub struct Running {
    task_id: TaskId,
    /// Bounded by the cap on live output.
    updates: mpsc::UnboundedReceiver<Progress>,
    gathered: VecDeque<(OutputStream, String)>,
    /// How many of `gathered` are to be handed out without waiting.
    released: usize,
    next_release: Instant,
    ended: Option<Task>,
    _permit: Option<Permit>,
}

impl Running {
    pub(crate) fn new(task_id: TaskId, updates: mpsc::UnboundedReceiver<Progress>) -> Self {
        let (gathered, next_release) = (VecDeque::new(), Instant::now());
        Self { task_id, updates, gathered, released: 0, next_release, ended: None, _permit: None }
    }

    /// Keeps the command's place in a pool for as long as it is followed.
    pub fn holding(self, permit: Option<Permit>) -> Self {
        Self { _permit: permit, ..self }
    }

    /// Waits for output or the ending, which it repeats if asked again. Cancel-safe.
    pub async fn next(&mut self) -> Progress {
        loop {
            if (self.released > 0 || self.ended.is_some())
                && let Some((stream, text)) = self.gathered.pop_front()
            {
                self.released = self.released.saturating_sub(1);
                return Progress::Output(stream, text);
            }
            if let Some(task) = &self.ended {
                return Progress::Ended(task.clone());
            }
            tokio::select! {
                biased;
                update = self.updates.recv() => self.gather(update),
                () = sleep_until(self.next_release), if !self.gathered.is_empty() => {
                    self.released = self.gathered.len();
                    self.next_release = Instant::now() + COALESCE;
                }
            }
        }
    }

    fn gather(&mut self, update: Option<Progress>) {
        match update {
            Some(Progress::Output(stream, text)) => match self.gathered.back_mut() {
                Some((last, earlier)) if *last == stream => earlier.push_str(&text),
                _ => self.gathered.push_back((stream, text)),
            },
            Some(Progress::Ended(task)) => self.ended = Some(task),
            None => self.ended = Some(Task { task_id: self.task_id, ..Task::default() }),
        }
    }
}
