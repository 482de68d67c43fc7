//! Limits the disk that a tenant's workspaces take together, with the project quotas of XFS or ext4.
//!
//! Each tenant has a project id. A folder that carries one passes it on to all that is made in it, and the kernel counts
//! every write against it. A command in the sandbox cannot change an id.

use std::{
    fs::{self, File},
    io,
    os::{fd::AsFd, unix::fs::symlink},
    path::Path,
};

use rustix::fs::{Dir, FileType, Mode, OFlags, fstatvfs, openat};

use crate::settings::megabytes;

/// Ids are taken from 2^30 up to 2^31, far from those that an operator would choose.
const FIRST_ID: u32 = 1 << 30;
/// For [`check_disk_limit`].
const TRIAL_ID: u32 = FIRST_ID - 1;
const MAX_COLLISIONS: u32 = 1000;
/// Bounds on the walk of a workspace that is older than the limit.
const MAX_DEPTH: usize = 128;
const MAX_ENTRIES: usize = 2_000_000;
/// Empty files take no blocks, so their number is limited too: one for each of these.
const BYTES_PER_FILE: u64 = 4096;

const NEEDS_QUOTAS: &str = "Put `data_dir` on XFS or ext4 that is mounted with `prjquota`.";

/// Counts `workspace` against its tenant's limit. The ids in use are kept in the folder `registry`. The error says why
/// the limit is not in force. Blocks.
pub fn limit_disk(registry: &Path, tenant: &str, workspace: &Path, limit_mb: u64) -> Result<(), String> {
    let id = project_id(registry, tenant).map_err(|error| format!("No project id could be stored: {error}."))?;
    enforce(workspace, id, limit_mb)
}

/// Whether a workspace made in `folder` would be held to the limit. The error says why not, and what to do. Blocks.
pub fn check_disk_limit(folder: &Path, limit_mb: u64) -> Result<(), String> {
    let trial = tempfile::tempdir_in(folder).map_err(|error| format!("No folder could be made there: {error}."))?;
    enforce(trial.path(), TRIAL_ID, limit_mb)
}

fn enforce(workspace: &Path, id: u32, limit_mb: u64) -> Result<(), String> {
    let bytes = megabytes(limit_mb);
    let root = open(rustix::fs::CWD, workspace).map_err(|error| format!("The workspace cannot be opened: {error}."))?;
    let no_projects = |error| format!("The file system takes no project id: {error}. {NEEDS_QUOTAS}");
    if candor_os::project_of(&root).map_err(no_projects)? != id {
        adopt(&root, id, MAX_DEPTH, &mut { MAX_ENTRIES }).map_err(no_projects)?;
    }
    let setting = candor_os::set_project_limit(&root, id, bytes, bytes / BYTES_PER_FILE);
    // A folder under a quota reports the quota as its volume's size. That shows a limit that someone else set, too.
    let size = |folder: &File| fstatvfs(folder).map(|volume| volume.f_blocks.saturating_mul(volume.f_frsize));
    let sizes = open(&root, "..").and_then(|outside| Ok((size(&root)?, size(&outside)?)));
    let (allowed, volume) = sizes.map_err(|error| format!("The volume's size cannot be read: {error}."))?;
    match setting {
        _ if allowed <= bytes && allowed < volume => Ok(()),
        Ok(()) if volume <= bytes => Err("The volume is no larger than the limit.".into()),
        Ok(()) => Err(format!("The file system counts projects, but does not limit them. {NEEDS_QUOTAS}")),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(format!(
            "Only root may set a quota. On XFS that is mounted with `prjquota`, have root set the default once: \
             xfs_quota -x -c 'limit -p -d bhard={limit_mb}m ihard={}' MOUNT_POINT",
            bytes / BYTES_PER_FILE
        )),
        Err(error) => Err(format!("No quota could be set: {error}. {NEEDS_QUOTAS}")),
    }
}

/// Each id in use is a symlink to the digest of its tenant's name. Making one is atomic, also among nodes.
fn project_id(registry: &Path, tenant: &str) -> io::Result<u32> {
    fs::create_dir_all(registry)?;
    let digest = ring::digest::digest(&ring::digest::SHA256, tenant.as_bytes());
    let (owner, first) =
        (hex::encode(digest), digest.as_ref().first_chunk().map_or(0, |four| u32::from_be_bytes(*four)));
    for id in (0..MAX_COLLISIONS).map(|step| FIRST_ID + first.wrapping_add(step) % FIRST_ID) {
        let entry = registry.join(id.to_string());
        match symlink(&owner, &entry) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ if fs::read_link(&entry)? == Path::new(&owner) => return Ok(id),
            _ => {}
        }
    }
    Err(io::Error::other("too many ids are taken"))
}

/// Gives `id` to a file, or to a folder and what it holds. The folder comes last, so a walk that is cut off is done again.
fn adopt(file: &File, id: u32, depth_left: usize, entries_left: &mut usize) -> io::Result<()> {
    let is_folder = file.metadata()?.is_dir();
    if is_folder && depth_left > 0 {
        for entry in Dir::read_from(file)?.flatten() {
            let name = entry.file_name();
            let Some(left) = entries_left.checked_sub(1) else { break };
            *entries_left = left;
            if matches!(entry.file_type(), FileType::Directory | FileType::RegularFile) && name != c"." && name != c".."
            {
                // One that cannot be opened, or no longer fits, stays uncounted. The rest must still be limited.
                let _ = open(file, name).and_then(|inner| adopt(&inner, id, depth_left - 1, entries_left));
            }
        }
    }
    candor_os::set_project(file, id, is_folder)
}

fn open(folder: impl AsFd, name: impl rustix::path::Arg) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags, Mode::empty())?.into())
}
