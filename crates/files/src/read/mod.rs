//! `file_read`: a page of a text file, an image, or the names in a folder.

mod page;

use std::fmt::Write;
use std::path::Path;

use candor_protocol::stored::{FileSeen, SeenPart};
use serde_json::json;

use crate::document::{Document, Encoding, SNIFF_BYTES};
use crate::formats::{is_pdf, is_text_with_nuls, lossy_text, way_to_read, without_base64};
use crate::large::{MAX_SCAN_BYTES, Pieces};
use crate::seen::Version;
use crate::tool::add_note;
use crate::workspace::{MAX_NAMES, open_file, read_head, shown};
use crate::{BadImage, EntryKind, FileError, MAX_IMAGE_SIDE, Mistake, Output, ReadArgs, Seen, Workspace, picture};
use page::{Page, first_line};

/// The most text that one read gives: about 6,000 tokens.
pub(crate) const MAX_READ_BYTES: usize = 24_000;

impl Workspace {
    /// Reads a file or lists a folder. An image is known by its content, not by its name.
    pub fn read(&self, args: &ReadArgs, seen: &Seen) -> Result<Output, Mistake> {
        self.read_with(args, |path, bytes| self.read_content(path, bytes, args, seen))
    }

    /// As [`Self::read`], but `None` for a file that begins as an image does, since decoding takes much memory.
    pub fn read_unless_image(&self, args: &ReadArgs, seen: &Seen) -> Result<Option<Output>, Mistake> {
        self.read_with(args, |path, bytes| {
            image::guess_format(bytes).is_err().then(|| self.read_content(path, bytes, args, seen)).transpose()
        })
    }

    /// Hands a file that can be loaded to `loaded`, with its resolved path.
    fn read_with<T: From<Output>>(
        &self,
        args: &ReadArgs,
        loaded: impl FnOnce(&Path, &[u8]) -> Result<T, Mistake>,
    ) -> Result<T, Mistake> {
        let explain = |error| self.explain(&args.path, error);
        let path = self.resolve(&args.path).map_err(explain)?;
        if self.is_folder(&path) {
            return self.read_folder(&path, args).map(T::from);
        }
        match self.load(&path) {
            Err(FileError::TooLarge { .. }) => self.read_large(&path, args).map(T::from),
            bytes => loaded(&path, &bytes.map_err(explain)?),
        }
    }

    fn read_content(&self, path: &Path, bytes: &[u8], args: &ReadArgs, seen: &Seen) -> Result<Output, Mistake> {
        let bad_image = match picture(bytes, MAX_IMAGE_SIDE) {
            Ok(image) => {
                let (path, media_type, width, height) = (shown(path), image.media_type, image.width, image.height);
                let text = format!("{path} is an image, shown at {width}x{height} pixels.");
                let result = json!({"path": path, "media_type": media_type, "width": width, "height": height});
                return Ok(Output { image: Some(image), ..Output::new(text, result) });
            }
            Err(bad_image) => bad_image,
        };
        match (Document::decode(bytes).filter(|_| !is_pdf(bytes)), bad_image) {
            (Some(document), _) => self.read_document(path, &document, Version::of(bytes), args, seen),
            (None, _) if is_text_with_nuls(bytes) && !is_pdf(bytes) => {
                let mut page = Page::of(&self.mask.text(&lossy_text(bytes)), args)?;
                add_note(&mut page.text, "␀ marks NUL bytes. Only a command can edit this file.");
                Ok(output(path, page, Encoding::Utf8))
            }
            (None, BadImage::Unknown) => Err(Mistake::at(&args.path, way_to_read(bytes, bytes.len() as u64))),
            (None, bad_image) => Err(Mistake::at(&args.path, bad_image)),
        }
    }

    fn read_document(
        &self,
        path: &Path,
        document: &Document<'_>,
        version: Version,
        args: &ReadArgs,
        seen: &Seen,
    ) -> Result<Output, Mistake> {
        let whole = self.mask.text(&document.text);
        let is_notebook = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"));
        let shortened = is_notebook.then(|| without_base64(&whole)).flatten();
        let mut page = Page::of(shortened.as_ref().map_or(&*whole, |(text, _)| text), args)?;
        let (text, mut seen_to) = (&mut page.text, page.lines.end);
        if let Some((_, first_shortened)) = shortened {
            // What was not shown must not count as seen, or a `file_write` would lose it.
            seen_to = seen_to.min(first_shortened.max(page.lines.start));
            text.insert_str(0, "[… stands for base64, such as a plot. Edit this notebook with file_replace.]\n");
        }
        if document.encoding == Encoding::Legacy {
            add_note(text, "The file is not UTF-8, and is shown as Windows-1252.");
        } else if document.damaged {
            add_note(text, "\u{FFFD} marks bytes that are not valid text.");
        }
        if let Some(ends) = document.hidden_line_ends() {
            add_note(text, &format!("The file has {ends} line ends, which are shown as LF. Edits keep them."));
        }
        if let Some(note) = Self::note_on_skill(path) {
            add_note(text, &note);
        }
        let part = SeenPart::Lines { from: page.lines.start, to: seen_to, total: page.total };
        let file = FileSeen { path: shown(path), version: version.etag(), part };
        Ok(output(path, page, document.encoding).showing(file, seen))
    }

    /// Keeps only the pieces that hold the page, and counts the lines of the others.
    fn read_large(&self, path: &Path, args: &ReadArgs) -> Result<Output, Mistake> {
        let explain = |error| self.explain(&args.path, error);
        let file = open_file(&self.dir, path).map_err(explain)?;
        let head = read_head(&file, SNIFF_BYTES).map_err(explain)?;
        if is_pdf(&head) || (head.contains(&0) && !is_text_with_nuls(&head)) {
            let size = file.metadata().map_err(FileError::Io).map_err(explain)?.len();
            return Err(Mistake::at(&args.path, way_to_read(&head, size)));
        }
        let mut pieces = Pieces::of(&file).map_err(explain)?;
        let (start, mut part, mut total) = (first_line(args), String::new(), 0);
        while let Some(piece) = pieces.next().map_err(explain)? {
            let (before, lines) = (total, piece.lines().count());
            total += lines;
            if total > start && part.len() <= MAX_READ_BYTES {
                part.extend(self.mask.text(&piece).split_inclusive('\n').skip(start.saturating_sub(before)));
            }
        }
        let cut = format!("Only the first {} MiB can be read. For the rest, use a command.", MAX_SCAN_BYTES >> 20);
        if pieces.is_cut() && start >= total {
            return Err(Mistake::at(&args.path, cut));
        }
        let mut page = Page::of_part(&part, start, total, args)?;
        if pieces.is_cut() {
            add_note(&mut page.text, &cut);
        }
        Ok(output(path, page, Encoding::Utf8))
    }

    fn read_folder(&self, path: &Path, args: &ReadArgs) -> Result<Output, Mistake> {
        let listing = self.entries(path, None, MAX_NAMES).map_err(|error| self.explain(&args.path, error))?;
        let mut names = String::new();
        for entry in &listing.entries {
            let _ = writeln!(names, "{}{}", entry.name, if entry.kind == EntryKind::Folder { "/" } else { "" });
        }
        let mut text = Page::of(&names, args)?.text;
        if listing.next_cursor.is_some() {
            add_note(&mut text, &format!("The folder has more than {MAX_NAMES} names. Use glob_files."));
        }
        Ok(Output::new(text, json!({"path": shown(path), "entries": listing.entries.len()})))
    }
}

fn output(path: &Path, Page { text, lines, total }: Page, encoding: Encoding) -> Output {
    let result = json!({
        "path": shown(path), "offset": lines.start + 1, "lines": lines.len(), "total_lines": total,
        "encoding": encoding.name(),
    });
    Output::new(text, result)
}
