//! Differences in git's patch format, made one file at a time.

use std::io::{self, Cursor, Read, Write};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use crate::folder::Folder;
use crate::manifest::{Difference, SYMLINK, Version, git_mode};
use crate::present::Present;
use crate::store::Store;

const CONTEXT_LINES: usize = 3;
/// After this long on one file, its diff is still right but no longer the shortest.
const EFFORT_PER_FILE: Duration = Duration::from_secs(1);
/// A text with more lines is sent whole, like a binary file, to bound the memory of its diff.
const MAX_LINES: usize = 200_000;
const BINARY_LINE_BYTES: usize = 52;
const BASE_85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// A patch for `git apply`. It changes nothing, so it may be read while a turn runs.
pub struct Patch(Box<dyn Read + Send + Sync>);

// Programs written for version 0.1.0 may use it in `catch_unwind`.
impl std::panic::UnwindSafe for Patch {}
impl std::panic::RefUnwindSafe for Patch {}

/// Makes a patch from snapshots, a file at a time.
pub(crate) struct Differ {
    store: Store,
    /// For a patch up to now, whose new side no snapshot holds: the workspace, and the size of the largest file to read.
    live: Option<(Folder, u64)>,
    differences: std::vec::IntoIter<Difference>,
    /// How much longer the whole patch may search for short diffs.
    effort: Duration,
    ready: Cursor<Vec<u8>>,
}

/// One side of a file's change.
#[derive(PartialEq)]
struct Side {
    mode: u32,
    bytes: Vec<u8>,
}

impl Patch {
    /// A patch that is made elsewhere, and arrives as it is read.
    pub fn from_reader(source: impl Read + Send + Sync + 'static) -> Self {
        Self(Box::new(source))
    }
}

impl Read for Patch {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Differ {
    pub(crate) fn new(
        store: Store,
        live: Option<(Folder, u64)>,
        differences: Vec<Difference>,
        effort: Duration,
    ) -> Self {
        Self { store, live, differences: differences.into_iter(), effort, ready: Cursor::default() }
    }

    fn render(&mut self, difference: &Difference) -> io::Result<Vec<u8>> {
        let old = self.side(difference.from)?;
        let new = match self.live.as_ref().filter(|_| difference.to.is_some()) {
            None => self.side(difference.to)?,
            Some((workspace, limit)) => match Present::at(workspace, &difference.path, *limit)? {
                Present::File(file) => Some(Side { mode: git_mode(file.version.mode), bytes: file.bytes }),
                Present::NoFile => None,
                Present::Foreign => return Ok(Vec::new()),
            },
        };
        // The file may have changed back since the scan.
        if old == new {
            return Ok(Vec::new());
        }
        let began = Instant::now();
        let deadline = began + self.effort.min(EFFORT_PER_FILE);
        let mut out = Vec::new();
        let mut write = |old, new| write_file(&mut out, &difference.path, old, new, deadline);
        match (old.as_ref(), new.as_ref()) {
            // Git has no way to turn a file into a link but to delete one and add the other.
            (Some(old), Some(new)) if (old.mode == SYMLINK) != (new.mode == SYMLINK) => {
                write(Some(old), None)?;
                write(None, Some(new))?;
            }
            (old, new) => write(old, new)?,
        }
        self.effort = self.effort.saturating_sub(began.elapsed());
        Ok(out)
    }

    fn side(&mut self, version: Option<Version>) -> io::Result<Option<Side>> {
        let Some(version) = version else {
            return Ok(None);
        };
        Ok(Some(Side {
            mode: git_mode(version.mode),
            bytes: self.store.read(&version.blob).map_err(io::Error::other)?,
        }))
    }
}

impl Read for Differ {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64
            && let Some(difference) = self.differences.next()
        {
            self.ready = Cursor::new(self.render(&difference)?);
        }
        self.ready.read(buffer)
    }
}

fn write_file(
    out: &mut Vec<u8>,
    path: &[u8],
    old: Option<&Side>,
    new: Option<&Side>,
    deadline: Instant,
) -> io::Result<()> {
    let (old_name, new_name) = (quote("a/", path), quote("b/", path));
    writeln!(out, "diff --git {old_name} {new_name}")?;
    let mut same_mode = String::new();
    match (old.map(|side| side.mode), new.map(|side| side.mode)) {
        (None, Some(mode)) => writeln!(out, "new file mode {mode:o}")?,
        (Some(mode), None) => writeln!(out, "deleted file mode {mode:o}")?,
        (Some(old), Some(new)) if old != new => writeln!(out, "old mode {old:o}\nnew mode {new:o}")?,
        (mode, _) => same_mode.extend(mode.map(|mode| format!(" {mode:o}"))),
    }
    let [old_id, new_id] = [old, new].map(git_id);
    if old_id != new_id {
        writeln!(out, "index {old_id}..{new_id}{same_mode}")?;
    }
    let [before, after] = [old, new].map(|side| side.map_or(&[][..], |side| &side.bytes));
    if before == after {
        return Ok(());
    }
    let Some((before_lines, after_lines)) = lines(before).zip(lines(after)) else {
        writeln!(out, "GIT binary patch")?;
        // The second half is what lets the patch be applied in reverse.
        return [after, before].into_iter().try_for_each(|bytes| write_literal(out, bytes));
    };
    for (marker, side, name) in [("---", old, old_name), ("+++", new, new_name)] {
        match side {
            Some(_) if name.contains(' ') => writeln!(out, "{marker} {name}\t")?,
            Some(_) => writeln!(out, "{marker} {name}")?,
            None => writeln!(out, "{marker} /dev/null")?,
        }
    }
    write_hunks(out, &before_lines, &after_lines, deadline)
}

/// `None` for all but UTF-8 text, so that a patch survives being put in a JSON string.
fn lines(bytes: &[u8]) -> Option<Vec<&str>> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))?;
    let lines: Vec<_> = text.split_inclusive('\n').take(MAX_LINES + 1).collect();
    (lines.len() <= MAX_LINES).then_some(lines)
}

fn write_hunks(out: &mut Vec<u8>, old: &[&str], new: &[&str], deadline: Instant) -> io::Result<()> {
    let edits = capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline));
    // How many more lines the new text has than the old, before the present hunk.
    let mut growth = 0isize;
    for hunk in group_diff_ops(edits, CONTEXT_LINES) {
        // An insertion's own place in the old text is loose, so a hunk is placed by what it covers.
        let covered = hunk.iter().map(|edit| edit.old_range()).find(|range| !range.is_empty());
        let old_start = covered.map_or(0, |range| range.start);
        let old_count = hunk.iter().map(|edit| edit.old_range().len()).sum();
        let new_count = hunk.iter().map(|edit| edit.new_range().len()).sum();
        let new_start = old_start.saturating_add_signed(growth);
        writeln!(out, "@@ -{} +{} @@", span(old_start, old_count), span(new_start, new_count))?;
        growth += new_count.cast_signed() - old_count.cast_signed();
        for edit in hunk {
            match edit.as_tag_tuple() {
                (DiffTag::Equal, kept, _) => write_lines(out, ' ', &old[kept])?,
                (DiffTag::Delete, removed, _) => write_lines(out, '-', &old[removed])?,
                (DiffTag::Insert, _, added) => write_lines(out, '+', &new[added])?,
                (DiffTag::Replace, removed, added) => {
                    write_lines(out, '-', &old[removed])?;
                    write_lines(out, '+', &new[added])?;
                }
            }
        }
    }
    Ok(())
}

fn span(start: usize, count: usize) -> String {
    match count {
        0 => format!("{start},0"),
        1 => format!("{}", start + 1),
        _ => format!("{},{count}", start + 1),
    }
}

fn write_lines(out: &mut Vec<u8>, marker: char, lines: &[&str]) -> io::Result<()> {
    lines.iter().try_for_each(|line| match line.ends_with('\n') {
        true => write!(out, "{marker}{line}"),
        false => writeln!(out, "{marker}{line}\n\\ No newline at end of file"),
    })
}

/// The whole content, deflated, in lines of base 85 that each start with a letter for their length.
fn write_literal(out: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(bytes)?;
    writeln!(out, "literal {}", bytes.len())?;
    for line in deflated.finish()?.chunks(BINARY_LINE_BYTES) {
        out.extend((b'A'..=b'Z').chain(b'a'..=b'z').nth(line.len() - 1));
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let digit = |place| BASE_85[(u32::from_be_bytes(word) / 85u32.pow(place) % 85) as usize];
            out.extend([4, 3, 2, 1, 0].map(digit));
        }
        out.push(b'\n');
    }
    writeln!(out)
}

/// Git applies a binary patch only to the very object that it names.
fn git_id(side: Option<&Side>) -> String {
    let Some(Side { bytes, .. }) = side else {
        return "0".repeat(40);
    };
    let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    hash.update(format!("blob {}\0", bytes.len()).as_bytes());
    hash.update(bytes);
    hex::encode(hash.finish())
}

/// A path as git writes it: bare if it is plain ASCII, else quoted with C's escapes.
fn quote(prefix: &str, path: &[u8]) -> String {
    let mut escaped = String::new();
    for &byte in path {
        match byte {
            b'"' | b'\\' => escaped.extend(['\\', byte.into()]),
            b' '..=b'~' => escaped.push(byte.into()),
            _ => escaped.push_str(&format!("\\{byte:03o}")),
        }
    }
    match escaped.len() == path.len() {
        true => format!("{prefix}{escaped}"),
        false => format!("\"{prefix}{escaped}\""),
    }
}
