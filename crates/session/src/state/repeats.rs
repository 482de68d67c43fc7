//! Notices a model that goes round in circles.

use std::hash::{DefaultHasher, Hash, Hasher};

use candor_protocol::{TaskId, task_text};

use super::Exchange;

const WARN_AT: usize = 3;
const BLOCK_AT: usize = 5;
/// The longest cycle of calls that is looked for.
const MAX_CYCLE: usize = 4;

/// A run's latest calls, each as a hash of its tool, its arguments and its result.
#[derive(Debug, Default)]
pub(super) struct Repeats {
    latest: Vec<u64>,
    /// A model is blocked only for going on after it has been warned.
    was_warned: bool,
}

impl Repeats {
    /// Adds a reply's calls, once all have their results.
    pub fn extend(&mut self, calls: &[Exchange]) {
        self.was_warned = self.rounds() >= WARN_AT;
        self.latest.extend(calls.iter().map(fingerprint));
        self.latest.drain(..self.latest.len().saturating_sub(BLOCK_AT * MAX_CYCLE));
    }

    pub fn is_stuck(&self) -> bool {
        self.was_warned && self.rounds() >= BLOCK_AT
    }

    pub fn warning(&self) -> Option<String> {
        let rounds = self.rounds();
        (rounds >= WARN_AT).then(|| {
            format!(
                "You have made the same call {rounds} times with the same result. Do something else, or you will be \
                 stopped."
            )
        })
    }

    /// How many times in a row the last few calls have come round.
    fn rounds(&self) -> usize {
        let rounds_of = |length: usize| {
            let mut cycles = self.latest.rchunks_exact(length).peekable();
            let last = cycles.peek().copied();
            cycles.take_while(|cycle| Some(*cycle) == last).count()
        };
        (1..=MAX_CYCLE).map(rounds_of).max().unwrap_or(0)
    }
}

fn fingerprint(call: &Exchange) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&call.name, &call.arguments).hash(&mut hasher);
    // Long output names its own task, which is new each time.
    call.result.split(&task_text::way_to_read(TaskId(call.id.0))).for_each(|part| part.hash(&mut hasher));
    call.images.iter().for_each(|image| image.blob.hash(&mut hasher));
    hasher.finish()
}
