//! Comparing texts: to make an edit no wider than its changes, and to show it.

use std::fmt::Write;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use crate::document::Splice;
use crate::tool::{add_note, clip};

/// Past this a comparison gets coarser, and stays correct.
const MAX_DURATION: Duration = Duration::from_secs(1);
pub(crate) const MAX_PREVIEW_BYTES: usize = 64_000;
const CONTEXT_LINES: usize = 3;

/// Two texts by lines. Only `\n` ends one, as in a document.
struct Comparison<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    steps: Vec<DiffOp>,
}

impl<'a> Comparison<'a> {
    fn of(old: &'a str, new: &'a str, deadline: Instant) -> Self {
        let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
        Self { old, new, steps }
    }
}

/// Takes out of each splice what it would leave the same, so that those parts keep their own line ends and bytes.
pub(super) fn narrow(text: &str, splices: &[Splice]) -> Vec<Splice> {
    let deadline = Instant::now() + MAX_DURATION;
    let mut narrowed = Vec::new();
    for splice in splices {
        let Comparison { old, new, steps } = Comparison::of(&text[splice.range.clone()], &splice.text, deadline);
        let mut at = splice.range.start;
        let mut change = |old: &[&str], new: &[&str]| {
            let end = at + old.iter().map(|line| line.len()).sum::<usize>();
            narrowed.extend(difference(at, &text[at..end], &new.concat()));
            at = end;
        };
        for step in steps {
            let (old, new) = (&old[step.old_range()], &new[step.new_range()]);
            if old.len() == new.len() {
                old.chunks(1).zip(new.chunks(1)).for_each(|(old, new)| change(old, new));
            } else {
                change(old, new);
            }
        }
    }
    narrowed
}

/// What lies between the common start and the common end of `old`, which is at `at`, and `new`.
fn difference(at: usize, old: &str, new: &str) -> Option<Splice> {
    fn common(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(old, new)| old == new).map(|(c, _)| c.len_utf8()).sum()
    }
    if old == new {
        return None;
    }
    let start = common(old.chars().zip(new.chars()));
    let end = common(old[start..].chars().rev().zip(new[start..].chars().rev()));
    Some(Splice { range: at + start..at + old.len() - end, text: new[start..new.len() - end].to_owned() })
}

/// A change, as people and models are told of it.
#[derive(Default)]
pub(super) struct Summary {
    pub(super) diff: String,
    pub(super) added: usize,
    pub(super) removed: usize,
    /// Counted from 1.
    pub(super) first_line: usize,
    pub(super) adds_non_ascii: bool,
}

/// A file's path and text, on one side of a change. `None` where there is no file.
pub(super) type Side<'a> = Option<(&'a str, &'a str)>;

impl Summary {
    /// The diff's hunks take at most `room` bytes.
    pub(super) fn of(old: Side<'_>, new: Side<'_>, room: usize) -> Self {
        let [old_text, new_text] = [old, new].map(|side| side.map_or("", |(_, text)| text));
        let comparison = Comparison::of(old_text, new_text, Instant::now() + MAX_DURATION);
        let changes = || comparison.steps.iter().filter(|step| step.tag() != DiffTag::Equal);
        let added = changes().map(|step| step.new_range().len()).sum();
        let removed = changes().map(|step| step.old_range().len()).sum();

        // A line break in a name must not pass for a line of the diff.
        let name = |prefix: &str, side: Side<'_>| match side {
            Some((path, _)) => format!("{prefix}/{}", path.replace(char::is_control, "\u{FFFD}")),
            None => "/dev/null".to_owned(),
        };
        let mut diff = format!("--- {}\n+++ {}\n", name("a", old), name("b", new));
        if comparison.write_hunks(&mut diff, room.min(MAX_PREVIEW_BYTES)).is_none() {
            add_note(&mut diff, &format!("The preview ends here. The whole change is +{added} -{removed} lines."));
        } else if old.is_some() && old == new {
            add_note(&mut diff, "The text stays the same. At most its line ends change.");
        }
        Self {
            diff,
            added,
            removed,
            first_line: changes().next().map_or(0, |step| step.new_range().start) + 1,
            adds_non_ascii: changes().flat_map(|step| &comparison.new[step.new_range()]).any(|line| !line.is_ascii()),
        }
    }
}

impl Comparison<'_> {
    /// `None` if they did not all fit.
    fn write_hunks(&self, out: &mut String, limit: usize) -> Option<()> {
        for hunk in similar::group_diff_ops(self.steps.clone(), CONTEXT_LINES) {
            let _ = writeln!(out, "{}", similar::udiff::UnifiedHunkHeader::new(&hunk));
            for step in hunk {
                let (old, new) = (&self.old[step.old_range()], &self.new[step.new_range()]);
                let sides =
                    if step.tag() == DiffTag::Equal { [(' ', old), (' ', &[])] } else { [('-', old), ('+', new)] };
                for (sign, line) in sides.into_iter().flat_map(|(sign, lines)| lines.iter().map(move |l| (sign, l))) {
                    let room = limit.checked_sub(out.len() + 1)?;
                    let _ = write!(out, "{sign}{}", clip(line, room));
                    if line.len() > room {
                        return None;
                    }
                    if !line.ends_with('\n') {
                        out.push_str("\n\\ No newline at end of file\n");
                    }
                }
            }
        }
        Some(())
    }
}
