//! Notices a model that goes round in circles.

use crate::calls::Fingerprint;

const WARN_AT: usize = 3;
const BLOCK_AT: usize = 5;
/// The longest cycle of calls that is looked for.
const MAX_CYCLE: usize = 4;

/// The latest calls with their results.
#[derive(Default)]
pub struct Repeats {
    latest: Vec<Fingerprint>,
    /// A model is blocked only for going on after it has been warned.
    warned: bool,
}

impl Repeats {
    pub fn extend(&mut self, calls: Vec<Fingerprint>) {
        self.latest.extend(calls);
        self.latest.drain(..self.latest.len().saturating_sub(BLOCK_AT * MAX_CYCLE));
    }

    pub fn is_stuck(&self) -> bool {
        self.warned && self.rounds() >= BLOCK_AT
    }

    pub fn warning(&mut self) -> Option<String> {
        let rounds = self.rounds();
        self.warned = rounds >= WARN_AT;
        self.warned.then(|| {
            format!("You have made the same call {rounds} times with the same result. Do something else, or you will be stopped.")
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
