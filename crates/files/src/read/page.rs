//! As many of the lines asked for as fit in one read.

use std::ops::Range;

use super::MAX_READ_BYTES;
use crate::tool::{add_note, clip};
use crate::{Mistake, ReadArgs};

/// Lines as they are, with no numbers: those cost tokens, and models copy them into edits.
pub(super) struct Page {
    pub(super) text: String,
    /// Those shown in full, counted from 0.
    pub(super) lines: Range<usize>,
    pub(super) total: usize,
}

impl Page {
    pub(super) fn of(whole: &str, args: &ReadArgs) -> Result<Self, Mistake> {
        Self::of_part(whole, 0, whole.lines().count(), args)
    }

    /// `part` begins after `skipped` of the file's `total` lines, and holds all of the page.
    pub(super) fn of_part(part: &str, skipped: usize, total: usize, args: &ReadArgs) -> Result<Self, Mistake> {
        let start = first_line(args);
        if total == 0 {
            return Ok(Self { text: "[Empty.]".into(), lines: 0..0, total });
        }
        if start >= total {
            return Err(Mistake::at(&args.path, format!("`offset` is past the end. The last line is {total}.")));
        }
        let limit = args.limit.filter(|&limit| limit > 0).unwrap_or(total);
        let (mut text, mut end) = (String::new(), start);
        for line in part.split_inclusive('\n').skip(start.saturating_sub(skipped)).take(limit) {
            if text.len() + line.len() > MAX_READ_BYTES {
                if end == start {
                    text = clip(line, MAX_READ_BYTES).into_owned();
                    add_note(&mut text, &format!("Cut from {} bytes. Use a command to see the rest.", line.len()));
                }
                break;
            }
            text.push_str(line);
            end += 1;
        }
        let (first, last) = (start + 1, end.max(start + 1));
        if last < total {
            add_note(&mut text, &format!("Lines {first}-{last} of {total}. Continue with offset={}.", last + 1));
        } else if first > 1 {
            add_note(&mut text, &format!("Lines {first}-{last} of {total}."));
        }
        Ok(Self { text, lines: start..end, total })
    }
}

/// Counted from 0.
pub(super) fn first_line(args: &ReadArgs) -> usize {
    args.offset.unwrap_or(1).saturating_sub(1)
}
