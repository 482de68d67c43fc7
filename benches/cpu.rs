//! The CPU time of processes, as Linux counts it.

use std::{fmt::Display, fs, time::Duration};

use anyhow::{Context, Result};

/// Linux reports CPU time in these, whatever the kernel's own rate.
const TICK: Duration = Duration::from_millis(10);

/// User and system time so far, with that of finished children.
pub fn of(pid: impl Display) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(')').context("an odd stat file")?;
    Ok(TICK * fields.split_whitespace().skip(11).take(4).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

/// The benchmark's own, which is the scripted model's and the clients'.
pub fn of_load() -> Result<Duration> {
    of("self")
}
