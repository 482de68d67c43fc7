//! Gives freed memory back to the system. glibc keeps all that lies below a live block, so without this a server would
//! stay as large as its busiest moment.

use std::{ffi::c_int, time::Duration};

const INTERVAL: Duration = Duration::from_secs(3);
/// A block of this size goes back as soon as it is freed. Left to itself, glibc raises that as far as 32 MiB, and each
/// thread's arena then keeps the last large body that it held, where no trimming reaches it.
const LARGE_BLOCK_BYTES: c_int = 1 << 20;
/// Parameters of `mallopt`, from `malloc.h`.
const M_TRIM_THRESHOLD: c_int = -1;
const M_MMAP_THRESHOLD: c_int = -3;
const M_ARENA_MAX: c_int = -8;

#[expect(unsafe_code, reason = "only the C library can do this, and neither function takes a pointer")]
unsafe extern "C" {
    safe fn malloc_trim(pad: usize) -> c_int;
    safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
}

/// One heap for each core, unless the operator has chosen a number. glibc would allow eight, and each thread that ever
/// blocked would leave one half empty. Call it before any thread starts.
pub fn limit_arenas() {
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        mallopt(M_ARENA_MAX, std::thread::available_parallelism().map_or(1, |cores| cores.get() as c_int));
    }
}

pub fn keep_trimming() {
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES);
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(INTERVAL);
            malloc_trim(0);
        }
    });
}
