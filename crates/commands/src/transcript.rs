//! What the model reads of a command: both streams as one plain text, in the order in which they arrived.

use candor_protocol::{
    OutputStream, TaskId,
    mask::{Mask, Masker},
    task_text,
};

use crate::{
    plain_text::PlainText,
    text::{self, Excerpt, HEAD_BYTES, TAIL_BYTES},
};

/// How much of stderr's end is shown, where stdout has pushed it out of the excerpt.
const STDERR_END_BYTES: usize = 1024;

#[derive(Default)]
struct Source {
    plain: PlainText,
    /// The stream is masked already, but a secret with a colour code in it is whole only now.
    masker: Masker,
}

#[derive(Default)]
pub struct Transcript {
    /// Indexed by [`OutputStream`].
    sources: [Source; 2],
    excerpt: Excerpt,
    stderr_end: Vec<u8>,
    /// Where in the transcript that ends.
    stderr_offset: u64,
}

impl Transcript {
    pub fn set_mask(&mut self, mask: &Mask) {
        self.sources.iter_mut().for_each(|source| source.masker.set_mask(mask.clone()));
    }

    /// Takes a piece of one stream, and gives what that adds to the transcript.
    pub fn push(&mut self, which: OutputStream, bytes: &[u8]) -> Vec<u8> {
        let other = if which == OutputStream::Stdout { OutputStream::Stderr } else { OutputStream::Stdout };
        let earlier = self.add(other, |source| source.masker.push(&source.plain.make_way()));
        let own = self.add(which, |source| source.masker.push(&source.plain.push(bytes)));
        if earlier.is_empty() { own } else { [earlier, own].concat() }
    }

    /// At the end of the output: gives what was held back.
    pub fn finish(&mut self) -> Vec<u8> {
        let rest =
            |source: &mut Source| [source.masker.push(&source.plain.take_all()), source.masker.finish()].concat();
        [OutputStream::Stdout, OutputStream::Stderr].map(|which| self.add(which, rest)).concat()
    }

    fn add(&mut self, which: OutputStream, take: impl FnOnce(&mut Source) -> Vec<u8>) -> Vec<u8> {
        let bytes = take(&mut self.sources[which as usize]);
        self.excerpt.push(&bytes);
        if which == OutputStream::Stderr && !bytes.is_empty() {
            self.stderr_end.extend(&bytes[bytes.len().saturating_sub(STDERR_END_BYTES)..]);
            self.stderr_end.drain(..self.stderr_end.len().saturating_sub(STDERR_END_BYTES));
            self.stderr_offset = self.excerpt.total();
        }
        bytes
    }

    /// Its start and its end so far, with the lines that are still being drawn.
    pub fn text(&mut self, task: TaskId) -> String {
        let left_out = HEAD_BYTES as u64 + 1..=self.excerpt.total().saturating_sub(TAIL_BYTES as u64);
        let stderr_end =
            left_out.contains(&self.stderr_offset).then(|| text::lossy(text::whole_start(&self.stderr_end)));
        let mut text = self.excerpt.text(|gap| task_text::left_out(task, gap, stderr_end.as_deref()));
        for Source { plain, masker } in &self.sources {
            let mut pending =
                text::lossy(&Masker::new(masker.mask().clone()).push(&[masker.held(), &plain.pending()].concat()));
            text::keep_end(&mut pending, HEAD_BYTES);
            text.push_str(&pending);
        }
        text
    }
}
