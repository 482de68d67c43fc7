//! Has the linker put the functions that a server commonly runs side by side, as `layout.ld` lists them.
//!
//! Linux maps a program 64 KiB at a time. Scattered, they would bring most of the binary into memory. A name that is no
//! longer in the binary is ignored, so a stale list costs only memory.

use std::{env, fs, io, path::Path, process::Command};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=layout.ld");
    // A copy, because Cargo keeps this output for a checkout that has moved, and corrects only paths in `OUT_DIR`.
    let script = format!("{}/layout.ld", var("OUT_DIR"));
    fs::write(&script, include_str!("layout.ld"))?;
    let argument = format!("-T{script}");
    if var("PROFILE") == "release" && var("CARGO_CFG_TARGET_OS") == "linux" && links_with(&argument)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// Tries an empty program, since some linkers, such as mold and gold, cannot read the script.
fn links_with(argument: &str) -> io::Result<bool> {
    let source = Path::new(&var("OUT_DIR")).join("empty.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(var("RUSTC"));
    rustc.arg(source).args(["--out-dir", &var("OUT_DIR"), "--target", &var("TARGET")]);
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg={argument}")).output()?.status.success())
}

fn var(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
