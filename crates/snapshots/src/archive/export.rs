//! Writes a workspace as a tar.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{FileType, Stat};
use tar::{Builder, EntryType, Header};

use super::stage::{Item, Items};
use super::{ArchiveError, MAX_ENTRIES, invalid};
use crate::folder::{Folder, is_too_deep, join, length_of, mode_of, name_of, type_of};

const BLOCK: u64 = 512;
/// A longer name or link target takes an entry of its own.
const SHORT_NAME_BYTES: u64 = 100;
const BUFFER_BYTES: usize = 64 * 1024;

/// Writes the workspace to `out`. Symlinks stay links; sockets, pipes and devices are skipped.
///
/// A workspace over `limit` is refused before the first byte, unless it grows meanwhile. After any
/// failure the tar lacks its end marker, so that it cannot pass for a whole one.
pub fn export(workspace: &Path, out: impl Write, limit: u64) -> Result<(), ArchiveError> {
    export_only(workspace, out, limit, |_| true)
}

/// As [`export`], for the workspace's `.git` alone. A lock of a git that is running would block the copy for good.
pub fn export_repository(workspace: &Path, out: impl Write, limit: u64) -> Result<(), ArchiveError> {
    export_only(workspace, out, limit, |path| {
        (path == b".git" || path.starts_with(b".git/")) && !path.ends_with(b".lock")
    })
}

type Filter = fn(path: &[u8]) -> bool;

fn export_only(workspace: &Path, out: impl Write, limit: u64, wanted: Filter) -> Result<(), ArchiveError> {
    let root = Folder::open(workspace).map_err(ArchiveError::Io)?;
    walk(&root, b"", wanted, &mut Remaining::new(limit), &mut |_, _, _| Ok(()))?;

    let mut tar = Builder::new(Closable(Some(BufWriter::with_capacity(BUFFER_BYTES, out))));
    let mut add = |folder: &Folder, path: &[u8], stat: &Stat| append(&mut tar, folder, path, stat);
    if let Err(error) = walk(&root, b"", wanted, &mut Remaining::new(limit), &mut add) {
        tar.get_mut().0 = None;
        return Err(error);
    }
    tar.into_inner().and_then(|mut out| out.flush()).map_err(ArchiveError::Io)
}

/// What is left of the limits.
struct Remaining {
    bytes: u64,
    entries: usize,
}

impl Remaining {
    fn new(limit: u64) -> Self {
        Self { bytes: limit.saturating_sub(2 * BLOCK), entries: MAX_ENTRIES }
    }

    fn take(&mut self, path: &[u8], stat: &Stat) -> Result<(), ArchiveError> {
        let long = |bytes: u64| match bytes < SHORT_NAME_BYTES {
            true => 0,
            false => BLOCK + (bytes + 1).next_multiple_of(BLOCK),
        };
        let body = match type_of(stat) {
            FileType::RegularFile => length_of(stat).next_multiple_of(BLOCK),
            FileType::Symlink => long(length_of(stat)),
            _ => 0,
        };
        let needed = BLOCK + long(path.len() as u64) + body;
        self.bytes = self.bytes.checked_sub(needed).ok_or(ArchiveError::TooLarge)?;
        Ok(())
    }
}

fn walk(
    folder: &Folder,
    path: &[u8],
    wanted: Filter,
    remaining: &mut Remaining,
    visit: &mut impl FnMut(&Folder, &[u8], &Stat) -> io::Result<()>,
) -> Result<(), ArchiveError> {
    let names = folder.names(remaining.entries).map_err(ArchiveError::Io)?;
    remaining.entries = remaining.entries.checked_sub(names.len()).ok_or(ArchiveError::TooLarge)?;
    for name in names {
        let path = join(path, &name);
        let Some(stat) = folder.stat(&name).map_err(ArchiveError::Io)?.filter(|_| wanted(&path)) else {
            continue;
        };
        remaining.take(&path, &stat)?;
        visit(folder, &path, &stat).map_err(ArchiveError::Io)?;
        if type_of(&stat) == FileType::Directory {
            if is_too_deep(&path) {
                return Err(invalid(&path, "is nested too deeply; move or remove it"));
            }
            walk(&folder.child(&name).map_err(ArchiveError::Io)?, &path, wanted, remaining, visit)?;
        }
    }
    Ok(())
}

fn append(tar: &mut Builder<impl Write>, folder: &Folder, path: &[u8], stat: &Stat) -> io::Result<()> {
    let mut header = header(mode_of(stat), stat.st_mtime.try_into().unwrap_or(0));
    let (name, path) = (name_of(path), OsStr::from_bytes(path));
    match type_of(stat) {
        FileType::Directory => {
            header.set_entry_type(EntryType::Directory);
            tar.append_data(&mut header, path, io::empty())
        }
        FileType::Symlink => append_link(tar, header, path, &folder.read_link(name)?),
        FileType::RegularFile => {
            header.set_size(length_of(stat));
            let mut content = folder.open_file(name)?.0.take(length_of(stat));
            tar.append_data(&mut header, path, &mut content)?;
            // A file that shrank meanwhile has left the tar out of step with its header.
            match content.limit() {
                0 => Ok(()),
                _ => Err(ErrorKind::UnexpectedEof.into()),
            }
        }
        _ => Ok(()),
    }
}

/// Writes a staged archive as a tar again.
pub(super) fn repack(items: &Items, mut spool: &File, out: impl Write) -> io::Result<()> {
    let mut tar = Builder::new(BufWriter::with_capacity(BUFFER_BYTES, out));
    for (path, item) in items {
        let path = OsStr::from_bytes(path);
        match item {
            Item::Folder { mode } => {
                let mut header = header(*mode, 0);
                header.set_entry_type(EntryType::Directory);
                tar.append_data(&mut header, path, io::empty())?;
            }
            Item::Symlink { target } => append_link(&mut tar, header(0o777, 0), path, target)?,
            Item::File(file) => {
                let mut header = header(file.mode, file.modified);
                header.set_size(file.size);
                spool.seek(SeekFrom::Start(file.offset))?;
                tar.append_data(&mut header, path, spool.take(file.size))?;
            }
        }
    }
    tar.into_inner()?.flush()
}

/// For an empty regular file that root owns.
fn header(mode: u32, modified: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Regular);
    header.set_mode(mode);
    header.set_mtime(modified);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    header
}

fn append_link(tar: &mut Builder<impl Write>, mut header: Header, path: &OsStr, target: &[u8]) -> io::Result<()> {
    header.set_entry_type(EntryType::Symlink);
    // `append_link` would tidy a short target, and `./a/` is not quite `a`.
    match header.set_link_name_literal(target) {
        Ok(()) => tar.append_data(&mut header, path, io::empty()),
        Err(_) => tar.append_link(&mut header, path, OsStr::from_bytes(target)),
    }
}

/// A writer that can be closed early, which keeps a dropped `Builder` from writing the end marker.
struct Closable<W>(Option<W>);

impl<W: Write> Write for Closable<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.as_mut().ok_or(ErrorKind::BrokenPipe)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.as_mut().ok_or(ErrorKind::BrokenPipe)?.flush()
    }
}
