//! Under a flood of deltas, waking a thread for each costs more than handling it. So a worker that has run out of work
//! pauses for a moment first, and then finds many at once, as a network card does with its interrupts.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

/// For the whole process. Below it, nothing ever pauses.
const FLOOD_PER_SECOND: f64 = 10_000.0;
const SAMPLE: Duration = Duration::from_millis(10);
const PAUSE: Duration = Duration::from_millis(1);

static DELTAS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    deltas: u64,
    is_flood: bool,
}

thread_local! {
    static LAST: Cell<Sample> = Cell::new(Sample { at: Instant::now(), deltas: DELTAS.load(Relaxed), is_flood: false });
}

pub(crate) fn count_delta() {
    DELTAS.fetch_add(1, Relaxed);
}

/// For the runtime's `on_thread_park`.
pub fn coalesce_wakeups() {
    let mut last = LAST.get();
    let elapsed = last.at.elapsed();
    if elapsed >= SAMPLE {
        let deltas = DELTAS.load(Relaxed);
        let is_flood = deltas.wrapping_sub(last.deltas) as f64 >= FLOOD_PER_SECOND * elapsed.as_secs_f64();
        last = Sample { at: last.at + elapsed, deltas, is_flood };
        LAST.set(last);
    }
    if last.is_flood {
        std::thread::sleep(PAUSE);
    }
}
