//! Reads a stranger's tar to its end, into a list and one scratch file. No name in it is opened.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};

use flate2::read::MultiGzDecoder;
use tar::{Archive, Entry, EntryType};

use super::{ArchiveError, MAX_ENTRIES, invalid};
use crate::folder::{ancestors, is_too_deep};

/// For all the headers of one entry, which the `tar` crate holds in memory.
const MAX_HEADER_BYTES: u64 = 64 * 1024;
const MAX_NAME_BYTES: usize = 255;
const MAX_TARGET_BYTES: usize = 1023;
/// For all paths and link targets together.
const MAX_LIST_BYTES: usize = 64 * 1024 * 1024;
const BUFFER_BYTES: usize = 64 * 1024;

const GZIP: &[u8] = b"\x1f\x8b";
const OTHER_FORMATS: [(&[u8], &str); 4] =
    [(b"PK\x03\x04", "zip"), (b"\xfd7zXZ\0", "xz"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"BZh9", "bzip2")];

/// Every path of an archive, implied folders included. A folder sorts before what it holds.
pub(super) type Items = BTreeMap<Vec<u8>, Item>;

pub(super) enum Item {
    Folder { mode: u32 },
    File(Spooled),
    Symlink { target: Vec<u8> },
}

/// A file whose bytes are in the scratch file.
#[derive(Clone, Copy)]
pub(super) struct Spooled {
    pub offset: u64,
    pub size: u64,
    pub mode: u32,
    pub modified: u64,
}

pub(super) fn stage(input: impl Read, spool: &File, limit: u64) -> Result<Items, ArchiveError> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    let mut start = Vec::new();
    input.by_ref().take(8).read_to_end(&mut start).map_err(ArchiveError::Io)?;
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(ArchiveError::Invalid(format!("The body is {format}. Send a tar, plain or gzipped.")));
    }
    let meter = Meter { room: Cell::new(limit), entry_room: Cell::new(0), fault: RefCell::new(None) };
    let received = Received { input: start.as_slice().chain(input), room: limit, meter: &meter };
    let tar: Box<dyn Read> = match start.starts_with(GZIP) {
        true => Box::new(MultiGzDecoder::new(received)),
        false => Box::new(received),
    };
    let mut stage = Stage {
        meter: &meter,
        spool: BufWriter::with_capacity(BUFFER_BYTES, spool),
        spooled: 0,
        list_bytes: 0,
        items: Items::new(),
    };
    stage.read_all(Archive::new(Unpacked { tar, meter: &meter }))?;
    stage.spool.flush().map_err(ArchiveError::Io)?;
    Ok(stage.items)
}

/// Shared with the readers below the `tar` crate, which would blur why a read failed.
struct Meter {
    room: Cell<u64>,
    /// How much may be read before the next entry's content.
    entry_room: Cell<u64>,
    fault: RefCell<Option<ArchiveError>>,
}

impl Meter {
    fn fail(&self, fault: ArchiveError) -> io::Error {
        self.fault.borrow_mut().get_or_insert(fault);
        io::ErrorKind::Other.into()
    }

    fn explain(&self, cause: io::Error) -> ArchiveError {
        self.fault.take().unwrap_or_else(|| {
            let cause: String = cause.to_string().chars().filter(|letter| !letter.is_control()).take(200).collect();
            ArchiveError::Invalid(format!("The body is not a whole tar, plain or gzipped ({cause}). Send it again."))
        })
    }

    fn spend(&self, bytes: u64) -> Result<(), ArchiveError> {
        self.room.set(self.room.get().checked_sub(bytes).ok_or(ArchiveError::TooLarge)?);
        Ok(())
    }
}

/// The body as it arrives.
struct Received<'a, R> {
    input: R,
    room: u64,
    meter: &'a Meter,
}

impl<R: Read> Read for Received<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => self.meter.fail(ArchiveError::Io(error)),
        })?;
        let room = self.room.checked_sub(read as u64);
        self.room = room.ok_or_else(|| self.meter.fail(ArchiveError::TooLarge))?;
        Ok(read)
    }
}

/// The body once it is uncompressed. Its end is an error: a whole tar has a marker before that.
struct Unpacked<'a> {
    tar: Box<dyn Read + 'a>,
    meter: &'a Meter,
}

impl Read for Unpacked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let meter = self.meter;
        let read = self.tar.read(buffer)?;
        if read == 0 && !buffer.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        meter.spend(read as u64).map_err(|fault| meter.fail(fault))?;
        let Some(entry_room) = meter.entry_room.get().checked_sub(read as u64) else {
            let problem = format!("An entry has over {MAX_HEADER_BYTES} bytes of headers. Use a plainer tar.");
            return Err(meter.fail(ArchiveError::Invalid(problem)));
        };
        meter.entry_room.set(entry_room);
        Ok(read)
    }
}

struct Stage<'a> {
    meter: &'a Meter,
    spool: BufWriter<&'a File>,
    spooled: u64,
    list_bytes: usize,
    items: Items,
}

impl Stage<'_> {
    fn read_all(&mut self, mut archive: Archive<Unpacked>) -> Result<(), ArchiveError> {
        let meter = self.meter;
        let mut entries = archive.entries().map_err(|cause| meter.explain(cause))?;
        loop {
            meter.entry_room.set(MAX_HEADER_BYTES);
            match entries.next() {
                Some(entry) => self.read_entry(&mut entry.map_err(|cause| meter.explain(cause))?)?,
                None => break,
            }
        }
        // A gzip's checksum comes last. And anything but padding here would be lost in silence.
        let mut rest = archive.into_inner().tar;
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            match rest.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(read) if buffer[..read].iter().all(|&byte| byte == 0) => meter.spend(read as u64)?,
                Ok(_) => return Err(meter.explain(io::Error::other("more follows its end marker"))),
                Err(cause) => return Err(meter.explain(cause)),
            }
        }
    }

    fn read_entry(&mut self, entry: &mut Entry<Unpacked>) -> Result<(), ArchiveError> {
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            return io::copy(entry, &mut io::sink()).map(drop).map_err(|cause| self.meter.explain(cause));
        }
        let written = entry.path_bytes().into_owned();
        let path = normalize(&written)?;
        let mode = entry.header().mode().map_err(|cause| self.meter.explain(cause))? & 0o777;
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let item = match kind {
            _ if is_sparse(entry) => return Err(invalid(&written, "is sparse; pack it without --sparse")),
            EntryType::Directory => Item::Folder { mode },
            // How the oldest tars mark a folder.
            EntryType::Regular if written.ends_with(b"/") => Item::Folder { mode },
            EntryType::Regular | EntryType::Continuous => Item::File(self.spool(entry, mode)?),
            EntryType::Symlink if (1..=MAX_TARGET_BYTES).contains(&target.len()) && !target.contains(&0) => {
                Item::Symlink { target }
            }
            EntryType::Symlink => return Err(invalid(&written, "is a symlink with no usable target")),
            // A hard link becomes a copy, and only of a file that this archive has brought.
            EntryType::Link => match self.items.get(&normalize(&target)?) {
                Some(&Item::File(file)) => self.meter.spend(file.size).map(|()| Item::File(file))?,
                _ => return Err(invalid(&written, "is a hard link to no earlier file of the archive")),
            },
            _ => return Err(invalid(&written, "is not a file, folder or link; leave it out")),
        };
        match item {
            Item::Folder { .. } if path.is_empty() => Ok(()),
            _ if path.is_empty() => Err(invalid(&written, "is not a name for a file")),
            item => self.list(&path, item),
        }
    }

    fn spool(&mut self, entry: &mut Entry<Unpacked>, mode: u32) -> Result<Spooled, ArchiveError> {
        let file =
            Spooled { offset: self.spooled, size: entry.size(), mode, modified: entry.header().mtime().unwrap_or(0) };
        if file.size > self.meter.room.get() {
            return Err(ArchiveError::TooLarge);
        }
        self.meter.entry_room.set(file.size);
        let mut buffer = [0; 16 * 1024];
        loop {
            match entry.read(&mut buffer).map_err(|cause| self.meter.explain(cause))? {
                0 => break,
                read => self.spool.write_all(&buffer[..read]).map_err(ArchiveError::Io)?,
            }
        }
        self.spooled += file.size;
        Ok(file)
    }

    /// As in `tar`, the later of two entries with one name wins. But a path is a folder always or
    /// never, so nothing can lie under one of the archive's own symlinks.
    fn list(&mut self, path: &[u8], item: Item) -> Result<(), ArchiveError> {
        let is_folder = |item: &Item| matches!(item, Item::Folder { .. });
        let implied = ancestors(path).map(|folder| (folder, Item::Folder { mode: 0o777 }, true));
        for (path, item, is_implied) in implied.chain([(path, item, false)]) {
            match self.items.get(path) {
                Some(earlier) if is_folder(earlier) != is_folder(&item) => {
                    return Err(invalid(path, "is a folder in one entry, and a file or link in another"));
                }
                Some(_) if is_implied => continue,
                _ if is_folder(&item) && is_too_deep(path) => {
                    return Err(invalid(path, "is nested too deeply"));
                }
                _ => {}
            }
            self.list_bytes += match &item {
                Item::Symlink { target } => path.len() + target.len(),
                _ => path.len(),
            };
            self.items.insert(path.to_vec(), item);
        }
        match self.items.len() <= MAX_ENTRIES && self.list_bytes <= MAX_LIST_BYTES {
            true => Ok(()),
            false => Err(ArchiveError::TooLarge),
        }
    }
}

fn is_sparse(entry: &mut Entry<Unpacked>) -> bool {
    entry.header().entry_type() == EntryType::GNUSparse
        || (entry.pax_extensions().into_iter().flatten().flatten().flatten())
            .any(|extension| extension.key_bytes().starts_with(b"GNU.sparse."))
}

/// The path without `.` and repeated slashes. Empty for the archive's own root.
fn normalize(written: &[u8]) -> Result<Vec<u8>, ArchiveError> {
    let names = written.split(|&byte| byte == b'/');
    let names: Vec<_> = names.filter(|name| !matches!(*name, b"" | b".")).collect();
    if written.starts_with(b"/") || names.contains(&b"..".as_slice()) {
        return Err(invalid(written, "could lead outside the workspace; use relative paths with no `..`"));
    }
    if written.contains(&0) || names.iter().any(|name| name.len() > MAX_NAME_BYTES) {
        return Err(invalid(written, "is not a name that a file can have"));
    }
    Ok(names.join(&b'/'))
}
