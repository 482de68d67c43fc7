//! The command line's own limits, at each bound and just past it. `trust::limits` has the server's.

use super::*;
use crate::trust::limits::{MEMORY_CAP, MIB, capped, text};

#[test]
fn a_prompt_on_stdin() {
    let rig = capped(MEMORY_CAP).provider("context_window = 4000000").start();
    let send = |bytes| {
        rig.write("prompt", text(bytes));
        Ran::of(candor(&rig, &["run", "-"]).stdin(File::open(rig.repo.join("prompt")).unwrap()))
    };
    send(4 * MIB + 1).exits(2).says("over 4194304 bytes");
    assert_eq!(send(4 * MIB).ok(), "Done.");
}

#[test]
fn images() {
    let rig = without_server(script![]);
    rig.write("first", text(20 * MIB - 1));
    let send = |bytes| {
        rig.write("second", text(bytes));
        run(&rig, &["--image", "first", "--image", "second", "--image", "third", "Go."]).exits(2)
    };
    send(2).says("the images are over 20971520 bytes");
    // Sending this much takes seconds in a debug build. That the next file is opened shows that these two were taken.
    send(1).says("cannot read third");
}
