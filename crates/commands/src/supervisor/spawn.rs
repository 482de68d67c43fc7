//! Starts one command's shell.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{BorrowedFd, RawFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{self, Pid},
};
use tokio::net::unix::pipe;

use super::{
    files::OutputFiles,
    limits,
    pty::Pty,
    report_mask::ReportMask,
    stage_reports::{ReportPipe, StageReports},
};
use crate::{
    cpu,
    script::{self, Stage},
    wire::{Limits, Outbox, Refusal, Setup, Start},
};

/// A shell that is ready to start.
pub struct Prepared {
    command: Command,
    files: OutputFiles,
    mask: ReportMask,
    stages: Vec<Stage>,
    report: Option<ReportPipe>,
}

/// A shell that has started. The supervisor's loop reaps it.
pub struct Spawned {
    pub pid: Pid,
    pub stdout: pipe::Receiver,
    /// Absent on a terminal, which has one stream.
    pub stderr: Option<pipe::Receiver>,
    pub pty: Option<Pty>,
    pub files: OutputFiles,
    pub mask: ReportMask,
    /// Absent if the script has no pipeline.
    pub stage_reports: Option<StageReports>,
}

pub fn prepare(setup: &Setup, start: &Start, mark: &File) -> Result<Prepared, Refusal> {
    let cwd = working_folder(&setup.workspace, start.cwd.as_deref())?;
    let mut command = Command::new(&setup.shell);
    command.env_clear().envs(&start.env).env("PWD", &cwd).current_dir(&cwd).stdin(Stdio::null());
    let report = start.script.contains('|').then(ReportPipe::open).transpose().map_err(Refusal::spawn_failed)?;
    let number = report.as_ref().map(ReportPipe::number);
    let (targets, stages) = script::load(&mut command, &setup.shell, &start.script, &cwd, &start.env, number);
    isolate(&mut command, setup.limits, setup.cpu_group);
    Ok(Prepared {
        command,
        files: OutputFiles::new(targets, &setup.workspace, mark),
        mask: ReportMask::new(&start.hidden, start.secrets.patterns()),
        report: report.filter(|_| !stages.is_empty()),
        stages,
    })
}

impl Prepared {
    pub fn spawn(mut self, start: &Start, outbox: &Outbox) -> Result<Spawned, Refusal> {
        let open = || pipe::pipe().and_then(|(writer, reader)| Ok((writer.into_blocking_fd()?, reader)));
        let (stdout, stderr, pty) = if let Some(size) = start.terminal {
            let (pty, output) = Pty::open(&mut self.command, start.task, size, outbox).map_err(Refusal::no_terminal)?;
            (output, None, Some(pty))
        } else {
            let (out, stdout) = open().map_err(Refusal::spawn_failed)?;
            let (err, stderr) = open().map_err(Refusal::spawn_failed)?;
            self.command.stdout(out).stderr(err);
            (stdout, Some(stderr), None)
        };
        match spawn_isolated(&mut self.command) {
            Ok(pid) => {
                let Self { files, mask, stages, report, .. } = self;
                let stage_reports = report.map(|pipe| pipe.listen(stages));
                Ok(Spawned { pid, stdout, stderr, pty, files, mask, stage_reports })
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Refusal::ShellMissing),
            Err(error) => Err(Refusal::spawn_failed(error)),
        }
    }
}

/// Resolved here, inside the sandbox, so that the answer says nothing about the host's folders.
fn working_folder(workspace: &Path, cwd: Option<&str>) -> Result<PathBuf, Refusal> {
    if !workspace.is_dir() {
        return Err(Refusal::WorkspaceGone);
    }
    match workspace.join(cwd.unwrap_or_default()).canonicalize() {
        Ok(folder) if !folder.starts_with(workspace) => Err(Refusal::CwdOutside),
        Ok(folder) if folder.is_dir() => Ok(folder),
        _ => Err(Refusal::CwdMissing),
    }
}

/// Gives the shell a session of its own, with no terminal yet, and makes it a subreaper too. All that a command starts
/// then stays below its shell until that exits, which is how a stop finds it, `setsid` or not.
#[expect(unsafe_code, reason = "these settings can be made only between fork and exec")]
pub fn isolate(command: &mut Command, limits: Option<Limits>, cpu_group: Option<RawFd>) {
    let in_child = move || {
        process::setsid()?;
        candor_os::adopt_orphans()?;
        // The supervisor has one thread, so this fires only if it dies. The script then goes no further.
        candor_os::die_with_parent()?;
        limits.as_ref().map_or(Ok(()), limits::impose)?;
        cpu_group.map_or(Ok(()), cpu::join)
    };
    // SAFETY: the closure makes system calls only: it takes no lock and allocates nothing.
    unsafe { command.pre_exec(in_child) };
}

/// Starts a command that has been [isolated](isolate). The supervisor's loop reaps it.
pub fn spawn_isolated(command: &mut Command) -> io::Result<Pid> {
    let pid = Pid::from_child(&command.spawn()?);
    candor_os::follow_session(pid);
    Ok(pid)
}

/// Keeps from commands any file that the server's own parent left open.
#[expect(unsafe_code, reason = "an inherited file is known only by its number")]
pub fn seal_inherited_files() -> io::Result<()> {
    for entry in fs::read_dir(candor_os::OWN_DESCRIPTORS)? {
        if let Some(number @ 3..) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) {
            // SAFETY: the kernel has just listed this number as open, and there is no other thread to close it.
            fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC)?;
        }
    }
    Ok(())
}
