//! A stream's log on disk: one file that never outgrows its cap, and keeps the stream's start and its end.
//!
//! After a header come the stream's first bytes, and then a ring that holds its last. Data is written before the header
//! counts it, so a reader on another node, or after a crash, never sees bytes that are not there.

use std::{
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use candor_protocol::{LogSlice, OutputStream, Task, TaskId, TaskStatus, task_text};
use tokio::{sync::watch, task::spawn_blocking};

use crate::{
    network,
    text::{self, HEAD_BYTES, TAIL_BYTES},
    wire::MAX_CHUNK_BYTES,
};

const HEADER_BYTES: u64 = 16;
const MIN_CAP_BYTES: u64 = 256 << 10;
/// Room for a whole character after the rest of one that was cut.
const MIN_SLICE_BYTES: usize = 8;
const MAX_SLICE_BYTES: usize = 1 << 20;
/// How often a reader starts again when the writer overtakes it.
const MAX_READ_ATTEMPTS: usize = 8;

/// The header: where each byte of the stream lies in the file.
#[derive(Clone, Copy)]
struct Layout {
    cap: u64,
    total: u64,
}

impl Layout {
    fn read(file: &File) -> io::Result<Self> {
        let mut header = [[0; 8]; 2];
        file.read_exact_at(header.as_flattened_mut(), 0)?;
        let [cap, total] = header.map(u64::from_le_bytes);
        Ok(Self { cap: cap.max(MIN_CAP_BYTES), total })
    }

    fn write(self, file: &File) -> io::Result<()> {
        file.write_all_at([self.cap, self.total].map(u64::to_le_bytes).as_flattened(), 0)
    }

    fn head(self) -> u64 {
        self.cap / 4
    }

    fn ring(self) -> u64 {
        self.cap - self.head() - HEADER_BYTES
    }

    /// The offset of the oldest byte in the ring. One chunk is given up, since a write may be under way there.
    fn ring_start(self) -> u64 {
        self.total.saturating_sub(self.ring() - MAX_CHUNK_BYTES as u64).max(self.head())
    }

    /// The place in the file of the byte at `offset`, and how many of `length` bytes lie in a row from there.
    fn place(self, offset: u64, length: usize) -> (u64, usize) {
        let within = offset.checked_sub(self.head()).map_or(offset, |past| self.head() + past % self.ring());
        let place = HEADER_BYTES + within;
        (place, (self.cap - place).min(length as u64) as usize)
    }
}

fn path(log_dir: &Path, task: TaskId, stream: OutputStream) -> PathBuf {
    log_dir.join(match stream {
        OutputStream::Stdout => format!("{task}.stdout"),
        OutputStream::Stderr => format!("{task}.stderr"),
    })
}

fn transcript_path(log_dir: &Path, task: TaskId) -> PathBuf {
    log_dir.join(format!("{task}.output"))
}

/// The writing end. A stream that stays empty has no file.
pub struct Log {
    path: PathBuf,
    file: Option<File>,
    layout: Layout,
    /// Told the stream's length after each write.
    readers: Option<watch::Sender<u64>>,
}

impl Log {
    pub fn new(log_dir: &Path, task: TaskId, stream: OutputStream, cap: u64) -> Self {
        Self::at(path(log_dir, task, stream), cap)
    }

    /// For both streams as the model reads them.
    pub fn of_transcript(log_dir: &Path, task: TaskId, cap: u64) -> Self {
        Self::at(transcript_path(log_dir, task), cap)
    }

    fn at(path: PathBuf, cap: u64) -> Self {
        let layout = Layout { cap: cap.max(MIN_CAP_BYTES), total: 0 };
        Self { path, file: None, layout, readers: None }
    }

    /// The channel closes when this is dropped.
    pub fn announce_to(&mut self, readers: watch::Sender<u64>) {
        self.readers = Some(readers);
    }

    /// Blocks.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(MAX_CHUNK_BYTES).try_for_each(|chunk| self.append_chunk(chunk))
    }

    fn append_chunk(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::create(&self.path)?),
        };
        while !bytes.is_empty() {
            let (place, length) = self.layout.place(self.layout.total, bytes.len());
            file.write_all_at(&bytes[..length], place)?;
            self.layout.total += length as u64;
            bytes = &bytes[length..];
        }
        self.layout.write(file)?;
        if let Some(readers) = &self.readers {
            readers.send_replace(self.layout.total);
        }
        Ok(())
    }
}

/// Bytes that follow each other in a stream.
#[derive(Default)]
pub struct Stretch {
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// The whole stream's length.
    pub total: u64,
}

/// What a read does with the stream's start, once the log has dropped what came after it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Head {
    Read,
    Skip,
}

/// Up to `limit` bytes in a row, from `offset` or from the first byte after it that the log still holds.
fn read_stretch(path: &Path, offset: u64, limit: usize, head: Head) -> io::Result<Stretch> {
    let file = match File::open(path) {
        Ok(file) if file.metadata()?.len() >= HEADER_BYTES => file,
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => return Ok(Stretch::default()),
    };
    for _ in 0..MAX_READ_ATTEMPTS {
        let layout = Layout::read(&file)?;
        let has_gap = layout.ring_start() > layout.head();
        let (start, end) = match offset < layout.head() && !(has_gap && head == Head::Skip) {
            true if has_gap => (offset, layout.head()),
            true => (offset.min(layout.total), layout.total),
            false => (offset.max(layout.ring_start()).min(layout.total), layout.total),
        };
        let mut bytes = vec![0; (end - start).min(limit as u64) as usize];
        let mut filled = 0;
        while filled < bytes.len() {
            let (place, length) = layout.place(start + filled as u64, bytes.len() - filled);
            file.read_exact_at(&mut bytes[filled..][..length], place)?;
            filled += length;
        }
        let in_head = start + bytes.len() as u64 <= layout.head();
        if in_head || Layout::read(&file)?.ring_start() <= start.max(layout.head()) {
            return Ok(Stretch { offset: start, bytes, total: layout.total });
        }
    }
    // The command prints faster than this reads: what was asked for is gone, and the reader goes on from the end.
    let total = Layout::read(&file)?.total;
    Ok(Stretch { offset: total, bytes: Vec::new(), total })
}

/// Reads up to `limit` bytes (at least one character, at most 1 MiB) of what a task printed, running or not.
///
/// A task that printed nothing, or that never ran, gives an empty slice.
pub async fn read_log(
    log_dir: &Path,
    task: TaskId,
    stream: OutputStream,
    offset: u64,
    limit: usize,
) -> io::Result<LogSlice> {
    read_slice(path(log_dir, task, stream), offset, limit).await
}

/// As [`read_log`], for the text whose start and end are a task's `output`.
pub async fn read_transcript(log_dir: &Path, task: TaskId, offset: u64, limit: usize) -> io::Result<LogSlice> {
    read_slice(transcript_path(log_dir, task), offset, limit).await
}

async fn read_slice(path: PathBuf, offset: u64, limit: usize) -> io::Result<LogSlice> {
    let limit = limit.clamp(MIN_SLICE_BYTES, MAX_SLICE_BYTES);
    let stretch =
        spawn_blocking(move || read_stretch(&path, offset, limit, Head::Read)).await.map_err(io::Error::other)??;
    let rest = if stretch.offset > offset { text::whole_start(&stretch.bytes) } else { &stretch.bytes };
    let end = stretch.offset + stretch.bytes.len() as u64;
    let offset = end - rest.len() as u64;
    let slice = |offset, bytes: &[u8]| LogSlice {
        offset,
        text: text::lossy(bytes),
        next_offset: offset + bytes.len() as u64,
        total_bytes: stretch.total,
    };
    // Where half a character is all there is, the reader still has to get past it.
    Ok(match text::whole_end(rest) {
        [] if end < stretch.total => slice(end, &[]),
        [] => slice(offset, rest),
        whole => slice(offset, whole),
    })
}

/// Up to `limit` bytes of a terminal's output, exactly as printed. It reads only the part of the log that
/// runs on to its end without a gap, since a screen from long ago is of no use in front of that. Blocks.
pub fn read_terminal_log(log_dir: &Path, task: TaskId, offset: u64, limit: usize) -> io::Result<Stretch> {
    read_stretch(&path(log_dir, task, OutputStream::Stdout), offset, limit, Head::Skip)
}

/// What is left of a task that the server lost sight of: the output that its logs hold, and what it reached.
pub async fn recover(log_dir: &Path, task: TaskId) -> Task {
    let log_dir = log_dir.to_owned();
    let reading = spawn_blocking(move || {
        let unreadable = |error| format!("[The log is unreadable: {error}]");
        let [stdout, stderr] = [OutputStream::Stdout, OutputStream::Stderr]
            .map(|stream| read_ends(&path(&log_dir, task, stream), text::left_out).unwrap_or_else(unreadable));
        let output = read_ends(&transcript_path(&log_dir, task), |gap| task_text::left_out(task, gap, None));
        // The transcript lacks a last line that never ended. Streams that are plain text already can stand in for it.
        let lacks_line = [&stdout, &stderr].iter().any(|text| !text.is_empty() && !text.ends_with('\n'));
        let are_plain = [&stdout, &stderr].iter().all(|text| !text.contains(['\x1b', '\r']));
        let output = output.ok().filter(|output| !(output.is_empty() || (lacks_line && are_plain)));
        (Task { stdout, stderr, output, ..Task::default() }, network::recover(&log_dir, task))
    });
    let (logged, facts) = reading.await.unwrap_or_default();
    facts.add_to(Task { task_id: task, status: TaskStatus::Lost, ..logged })
}

fn read_ends(path: &Path, note: impl FnOnce(Range<u64>) -> String) -> io::Result<String> {
    let head = read_stretch(path, 0, HEAD_BYTES, Head::Read)?;
    let tail_start = head.total.saturating_sub(TAIL_BYTES as u64).max(head.bytes.len() as u64);
    let tail = read_stretch(path, tail_start, TAIL_BYTES, Head::Read)?;
    Ok(text::join_ends(&head.bytes, &tail.bytes, head.total, note))
}
