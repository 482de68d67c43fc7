//! Limits the CPU of a session's commands, with cgroup v2.
//!
//! ```text
//! commands.cgroup/commands/tenant-NAME/SESSION
//! ```
//!
//! Sibling groups get equal shares of a busy CPU, so a tenant gains nothing from running many sessions or processes. Only
//! commands join a group. Their supervisor stays outside, so that they cannot starve it of the time to stop them.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, RawFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
    sync::Once,
};

use rustix::io::{Errno, FdFlags, fcntl_setfd};

use crate::CommandSettings;

/// The time over which the kernel measures a group's use, in microseconds.
const PERIOD: u64 = 100_000;
/// With less, a command that is killed takes too long to die.
const MIN_PERCENT: u64 = 5;
const MAX_PERCENT: u64 = 1_000_000;
const MAX_ATTEMPTS: usize = 5;

/// One supervisor's cgroup. Dropping it removes the group, if no process is left in it.
pub struct CpuGroup {
    folder: PathBuf,
    /// Its `cgroup.procs`. A process that writes `0` there joins the group.
    members: File,
    /// Locked, which tells a group that is merely idle from one whose server has died.
    _in_use: File,
}

impl CpuGroup {
    /// The error says why the host does not allow it, and what to do. Blocks.
    pub fn create(settings: &CommandSettings, tenant: &str) -> Result<Self, String> {
        if !candor_os::SUPPORTS_CONFINEMENT {
            return Err("Only Linux has cgroups.".into());
        }
        let root = settings.cgroup.as_deref().ok_or("Name a delegated cgroup v2 folder in `commands.cgroup`.")?;
        check_root(root)?;
        let refused = |error| format!("{} cannot be used: {error}. Delegate it to the server's user.", root.display());
        let all = root.join("commands");
        enable_cpu(root).and_then(|()| fs::create_dir_all(&all)).and_then(|()| enable_cpu(&all)).map_err(refused)?;
        static SWEPT: Once = Once::new();
        SWEPT.call_once(|| remove_abandoned(&all));

        let tenant = all.join(format!("tenant-{}", tenant.replace('/', "-")));
        let mut attempts = 1;
        loop {
            match Self::create_in(&tenant, settings.max_cpu_percent) {
                // The tenant's last session has just ended, and removed the tenant's group.
                Err(error) if is_removed(&error) && attempts < MAX_ATTEMPTS => attempts += 1,
                outcome => return outcome.map_err(refused),
            }
        }
    }

    fn create_in(tenant: &Path, percent: u64) -> io::Result<Self> {
        let folder = tenant.join(uuid::Uuid::new_v4().simple().to_string());
        fs::create_dir_all(tenant)?;
        enable_cpu(tenant)?;
        fs::create_dir(&folder)?;
        let members = File::options().write(true).open(folder.join("cgroup.procs"))?;
        let group = Self { members, _in_use: File::open(&folder)?, folder };
        group._in_use.lock()?;
        if percent > 0 {
            let quota = percent.clamp(MIN_PERCENT, MAX_PERCENT) * PERIOD / 100;
            fs::write(group.folder.join("cpu.max"), format!("{quota} {PERIOD}"))?;
        }
        Ok(group)
    }

    /// Lets `supervisor` inherit the way into this group, under the number that is returned. It must be spawned while
    /// `self` lives.
    #[expect(unsafe_code, reason = "a file can be opened to one child alone only between fork and exec")]
    pub fn pass_to(&self, supervisor: &mut Command) -> RawFd {
        let number = self.members.as_raw_fd();
        // SAFETY: the file is open at the fork, and the closure makes one system call: no lock and no allocation.
        unsafe { supervisor.pre_exec(move || Ok(fcntl_setfd(BorrowedFd::borrow_raw(number), FdFlags::empty())?)) };
        number
    }
}

impl Drop for CpuGroup {
    fn drop(&mut self) {
        // The kernel refuses to remove a group that holds a process or another group.
        for folder in self.folder.ancestors().take(2) {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Moves the calling process into the group whose file the supervisor inherited. It allocates nothing.
#[expect(unsafe_code, reason = "an inherited file is known only by its number")]
pub fn join(members: RawFd) -> io::Result<()> {
    // SAFETY: the supervisor never closes a file that it inherited.
    Ok(rustix::io::write(unsafe { BorrowedFd::borrow_raw(members) }, b"0").map(drop)?)
}

/// Whether a child of this process can [`join`]. The kernel has several rules on that, so the only test is to try.
#[expect(unsafe_code, reason = "the trial runs between fork and exec")]
pub fn try_joining(members: RawFd) -> Result<(), String> {
    let mut child = Command::new("/");
    // SAFETY: the closure makes one system call. It always fails, so nothing is executed.
    unsafe { child.pre_exec(move || join(members).and(Err(Errno::CANCELED.into()))) };
    match child.status() {
        Err(error) if Errno::from_io_error(&error) != Some(Errno::CANCELED) => Err(format!(
            "Commands cannot join their cgroup: {error}. Start the server in a group of its own below `commands.cgroup`."
        )),
        _ => Ok(()),
    }
}

fn check_root(root: &Path) -> Result<(), String> {
    let name = root.display();
    let read = |file| {
        fs::read_to_string(root.join(file))
            .map_err(|error| format!("{name} is no cgroup v2 folder ({file}: {error}). Mend `commands.cgroup`."))
    };
    if !read("cgroup.controllers")?.split_whitespace().any(|controller| controller == "cpu") {
        return Err(format!(
            "{name} lacks the cpu controller. Delegate it, as systemd's `Delegate=cpu` does; cgroup v1 must not hold it."
        ));
    }
    if !read("cgroup.procs")?.is_empty() {
        return Err(format!(
            "{name} holds processes. Start the server in a group below it, as systemd's `DelegateSubgroup=server` does."
        ));
    }
    Ok(())
}

/// Lets the groups in `folder` have limits and shares of CPU.
fn enable_cpu(folder: &Path) -> io::Result<()> {
    io::Write::write_all(&mut File::options().write(true).open(folder.join("cgroup.subtree_control"))?, b"+cpu")
}

fn is_removed(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NODEV))
}

/// Removes the groups that a server left behind when it died.
fn remove_abandoned(all: &Path) {
    let groups = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for tenant in groups(all).filter(|path| path.is_dir()) {
        for session in groups(&tenant).filter(|path| path.is_dir()) {
            if File::open(&session).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = fs::remove_dir(session);
            }
        }
        let _ = fs::remove_dir(tenant);
    }
}
