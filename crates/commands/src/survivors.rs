//! Evidence on disk of whether a session's processes may still be alive, for a server that did not start them.
//!
//! Each supervisor has a *mark*: a file that is locked for as long as it lives, and that has a length for as long as it
//! has descendants. Only an empty, unlocked mark proves that they are gone: a supervisor that was itself killed leaves
//! its mark as it was. On a system where a daemon can get away, a mark keeps its length for good.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

const FOLDER: &str = "supervisors";
const POLL: Duration = Duration::from_millis(10);

/// The lock goes with the open file to the supervisor.
pub fn new_mark(log_dir: &Path) -> io::Result<(PathBuf, File)> {
    let folder = log_dir.join(FOLDER);
    fs::create_dir_all(&folder)?;
    let path = folder.join(uuid::Uuid::new_v4().simple().to_string());
    let file = File::create_new(&path)?;
    // On a volume without locks, the length alone speaks.
    let _ = file.lock();
    Ok((path, file))
}

pub fn set_occupied(mark: &File, occupied: bool) -> io::Result<()> {
    mark.set_len(occupied.into())
}

/// Whether the mark of a supervisor that has ended shows that it left nothing.
pub async fn is_clear(mark: &Path) -> bool {
    tokio::fs::metadata(mark).await.is_ok_and(|found| found.len() == 0)
}

/// Removes the mark of a supervisor that is known to have left nothing.
pub async fn forget(mark: &Path) {
    let _ = tokio::fs::remove_file(mark).await;
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Gone,
    SupervisorAlive,
    Unknowable,
}

/// False only when every supervisor that this session has had is known to have left no process.
///
/// Waits up to `wait` for one that is still alive, as it is while it cleans up after its server.
pub async fn may_have_survivors(log_dir: &Path, wait: Duration) -> bool {
    let began = Instant::now();
    loop {
        let folder = log_dir.join(FOLDER);
        match spawn_blocking(move || judge_all(&folder)).await {
            Ok(Verdict::Gone) => return false,
            Ok(Verdict::SupervisorAlive) if began.elapsed() < wait => sleep(POLL).await,
            _ => return true,
        }
    }
}

fn judge_all(folder: &Path) -> Verdict {
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Verdict::Gone,
        _ => Verdict::Unknowable,
    };
    match fs::read_dir(folder) {
        Ok(marks) => {
            let verdicts = marks.map(|mark| mark.and_then(|mark| judge(&mark.path())).unwrap_or_else(unreadable));
            verdicts.max().unwrap_or(Verdict::Gone)
        }
        Err(error) => unreadable(error),
    }
}

fn judge(mark: &Path) -> io::Result<Verdict> {
    let file = File::open(mark)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
        return Ok(Verdict::SupervisorAlive);
    }
    Ok(if file.metadata()?.len() == 0 { Verdict::Gone } else { Verdict::Unknowable })
}
