//! The bytes of a page, an index and a footer. Numbers are little-endian.

use flate2::Crc;

use super::Blob;
use crate::LeftOutReason;
use crate::manifest::{Entry, Manifest, Stamp, Version};

/// Ends every pack, and names the format's version.
const MAGIC: &[u8; 8] = b"candor\x001";
const BLOB_BYTES: usize = 32 + 3 * 8;
pub(super) const FOOTER_BYTES: usize = BLOB_BYTES + MAGIC.len();
/// On average. A page ends where a path's checksum says so, so a new file shifts no other page.
const ENTRIES_PER_PAGE: u32 = 64;
const NO_STAMP: Stamp = [0; 3];

pub(super) fn pages(manifest: &Manifest) -> Vec<Vec<u8>> {
    let mut pages = Vec::new();
    let mut page = Vec::new();
    for (path, entry) in &manifest.entries {
        let (tag, mode) = entry.tag_and_mode();
        page.extend_from_slice(path);
        page.extend_from_slice(&[0, tag]);
        page.extend_from_slice(&mode.to_le_bytes());
        if let Entry::File(version) = entry {
            write_blob(&version.blob, &mut page);
            write_numbers(version.stamp.unwrap_or(NO_STAMP), &mut page);
        }
        let mut checksum = Crc::new();
        checksum.update(path);
        if checksum.sum().is_multiple_of(ENTRIES_PER_PAGE) {
            pages.push(std::mem::take(&mut page));
        }
    }
    pages.push(page);
    pages
}

pub(super) fn read_page(mut page: &[u8], entries: &mut Vec<(Vec<u8>, Entry)>) -> Option<()> {
    while !page.is_empty() {
        let path = page.split_off(..page.iter().position(|&byte| byte == 0)?)?;
        let [_, tag] = take(&mut page)?;
        let mode = u32::from_le_bytes(take(&mut page)?);
        let entry = match tag {
            b'f' => Entry::File(Version {
                mode,
                blob: read_blob(&mut page)?,
                stamp: Some(read_numbers(&mut page)?).filter(|&stamp| stamp != NO_STAMP),
            }),
            b'd' => Entry::Folder { mode },
            b'I' => Entry::LeftOut(LeftOutReason::Ignored),
            b'L' => Entry::LeftOut(LeftOutReason::TooLarge),
            b'U' => Entry::LeftOut(LeftOutReason::Unreadable),
            b'S' => Entry::LeftOut(LeftOutReason::Special),
            b'D' => Entry::LeftOut(LeftOutReason::TooDeep),
            _ => return None,
        };
        entries.push((path.to_vec(), entry));
    }
    Some(())
}

pub(super) fn index(pages: &[Blob]) -> Vec<u8> {
    let mut index = Vec::new();
    for page in pages {
        write_blob(page, &mut index);
    }
    index
}

pub(super) fn read_index(index: &[u8]) -> Option<Vec<Blob>> {
    index.chunks(BLOB_BYTES).map(|mut bytes| read_blob(&mut bytes)).collect()
}

pub(super) fn footer(index: &Blob) -> Vec<u8> {
    let mut footer = Vec::new();
    write_blob(index, &mut footer);
    footer.extend_from_slice(MAGIC);
    footer
}

pub(super) fn read_footer(footer: &[u8]) -> Option<Blob> {
    read_blob(&mut footer.strip_suffix(MAGIC)?)
}

fn write_blob(blob: &Blob, out: &mut Vec<u8>) {
    out.extend_from_slice(&blob.hash);
    write_numbers([blob.size, blob.pack, blob.offset], out);
}

fn read_blob(bytes: &mut &[u8]) -> Option<Blob> {
    let hash = take(bytes)?;
    let [size, pack, offset] = read_numbers(bytes)?;
    Some(Blob { hash, size, pack, offset })
}

fn write_numbers(numbers: [u64; 3], out: &mut Vec<u8>) {
    out.extend_from_slice(numbers.map(u64::to_le_bytes).as_flattened());
}

fn read_numbers(bytes: &mut &[u8]) -> Option<[u64; 3]> {
    Some([take(bytes)?, take(bytes)?, take(bytes)?].map(u64::from_le_bytes))
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
