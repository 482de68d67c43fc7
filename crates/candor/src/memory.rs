//! Gives freed memory back to the system. glibc keeps all that lies below a live block, so without this a server would
//! stay as large as its busiest moment.

use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(3);

#[expect(unsafe_code, reason = "only the C library can do this, and it takes no pointer")]
unsafe extern "C" {
    safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
}

pub fn keep_trimming() {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(INTERVAL);
            malloc_trim(0);
        }
    });
}
