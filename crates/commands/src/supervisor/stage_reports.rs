//! Hears which stages of a script's pipelines have failed, through a pipe that its shell inherits.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use candor_protocol::FailedStage;
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use super::report_mask::ReportMask;
use crate::{
    script::Stage,
    text,
    wire::{MAX_COMMAND_LINE_BYTES, MAX_FAILED_STAGES},
};

/// What a pipe holds. It is read only at the end, and a report that finds it full is dropped.
const MAX_REPORT_BYTES: usize = 64 << 10;
/// For the shell's end: far from the descriptors that scripts choose for themselves.
const LOWEST_NUMBER: i32 = 231;

pub struct StageReports {
    stages: Vec<Stage>,
    pipe: OwnedFd,
}

/// The pipe that the next shell inherits. It must be dropped before another one starts.
pub struct ReportPipe {
    reader: OwnedFd,
    writer: OwnedFd,
}

impl ReportPipe {
    pub fn open() -> io::Result<Self> {
        let (reader, writer) = candor_os::nonblocking_pipe()?;
        let writer = fcntl_dupfd_cloexec(writer, LOWEST_NUMBER)?;
        fcntl_setfd(&writer, FdFlags::empty())?;
        Ok(Self { reader, writer })
    }

    /// The descriptor that the shell writes to.
    pub fn number(&self) -> i32 {
        self.writer.as_raw_fd()
    }

    /// To be called once the shell has started.
    pub fn listen(self, stages: Vec<Stage>) -> StageReports {
        StageReports { stages, pipe: self.reader }
    }
}

impl StageReports {
    /// Each stage that failed, once, in the order of the script.
    pub fn failed(self, mask: &ReportMask) -> Vec<FailedStage> {
        let mut bytes = vec![0; MAX_REPORT_BYTES];
        let length = rustix::io::read(&self.pipe, &mut bytes[..]).unwrap_or(0);
        let parse = |line: &str| {
            let (number, status) = line.split_once(':')?;
            let (stage, status) = (self.stages.get(number.parse::<usize>().ok()?)?, status.parse::<i32>().ok()?);
            (!stage.harmless.contains(&status)).then_some((stage, status))
        };
        let mut failed: Vec<_> = text::lossy(&bytes[..length]).lines().filter_map(parse).collect();
        failed.sort_by_key(|(stage, _)| stage.start);
        failed.dedup_by_key(|(stage, _)| stage.start);
        let describe = |(stage, exit_code): (&Stage, i32)| FailedStage {
            command: text::lossy(text::whole_end(&mask.apply(stage.command.as_bytes(), 0..MAX_COMMAND_LINE_BYTES))),
            exit_code,
            may_have_lost_reader: stage.may_lose_reader,
        };
        failed.into_iter().take(MAX_FAILED_STAGES).map(describe).collect()
    }
}
