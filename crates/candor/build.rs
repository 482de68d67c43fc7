//! Has the linker put the functions that every server runs side by side, as `layout.ld` lists them.
//!
//! Linux maps a program 64 KiB at a time. Left where they fall, those few functions would bring most of the binary into
//! memory. A name that is no longer in the binary is ignored, so a stale list costs only memory.

use std::env;

fn main() {
    let var = |name: &str| env::var(name).unwrap_or_default();
    println!("cargo::rerun-if-changed=layout.ld");

    // mold and gold cannot read the script.
    let flags = var("CARGO_ENCODED_RUSTFLAGS");
    let has_own_linker = !var("RUSTC_LINKER").is_empty() || flags.contains("link");
    if var("PROFILE") == "release" && var("CARGO_CFG_TARGET_OS") == "linux" && !has_own_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", var("CARGO_MANIFEST_DIR"));
    }
}
