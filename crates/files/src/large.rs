//! A text file that is too large to load, such as a log, as one piece after another.

use std::io::{BufRead, BufReader, Read, Seek, Take};

use cap_std::fs::File;

use crate::document::with_lf;
use crate::workspace::check_size;
use crate::{FileError, MAX_FILE_BYTES};

/// How far into such a file a read or a search goes.
pub(crate) const MAX_SCAN_BYTES: u64 = 256 << 20;
const PIECE_BYTES: u64 = 1 << 20;

/// Pieces of whole lines, taken as UTF-8 and with LF line ends.
pub(crate) struct Pieces<'a> {
    reader: BufReader<Take<&'a File>>,
}

impl<'a> Pieces<'a> {
    pub(crate) fn of(mut file: &'a File) -> Result<Self, FileError> {
        file.rewind().map_err(FileError::Io)?;
        Ok(Self { reader: BufReader::new(file.take(MAX_SCAN_BYTES)) })
    }

    pub(crate) fn next(&mut self) -> Result<Option<String>, FileError> {
        let mut piece = Vec::new();
        self.reader.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).map_err(FileError::Io)?;
        self.reader.by_ref().take(MAX_FILE_BYTES as u64).read_until(b'\n', &mut piece).map_err(FileError::Io)?;
        check_size(piece.len())?;
        if self.is_cut() {
            // Half a line could hold half a secret, which no mask would know.
            piece.truncate(piece.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        }
        Ok((!piece.is_empty()).then(|| with_lf(String::from_utf8_lossy(&piece).trim_start_matches('\u{FEFF}'))))
    }

    /// Whether [`MAX_SCAN_BYTES`] have been read.
    pub(crate) fn is_cut(&self) -> bool {
        self.reader.get_ref().limit() == 0 && self.reader.buffer().is_empty()
    }
}
