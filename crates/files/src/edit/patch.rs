//! `file_patch`: finds each hunk's place by its content. Every hunk has exactly one place, or nothing is changed.

use super::hunk::{Hunk, Line, Patch};
use super::nearest::{line_list, nearest};
use crate::Mistake;
use crate::document::Splice;

/// The most pairs of lines that are compared for one patch.
const MAX_COMPARISONS: usize = 50_000_000;

pub(super) fn splices(text: &str, patch: &Patch<'_>) -> Result<Vec<Splice>, Mistake> {
    if text.is_empty() && patch.only_adds() {
        return Ok(vec![new_file(patch)]);
    }
    if patch.creates {
        return Err(Mistake::new("the patch makes a new file, but this one exists. Read it, and patch what it holds."));
    }
    super::check_lines(text, [])?;
    let mut file = File { text, lines: text.split_terminator('\n').collect(), comparisons_left: MAX_COMPARISONS };
    let places = patch.hunks.iter().map(|hunk| file.places(hunk)).collect::<Result<Vec<_>, _>>()?;
    // Line numbers may choose between places only if none of the patch's numbers is seen to be wrong.
    let numbers_hold = patch
        .hunks
        .iter()
        .zip(&places)
        .all(|(hunk, places)| hunk.stated_start.is_none_or(|start| places.contains(&start)));

    let offsets = file.offsets();
    let mut splices = Vec::new();
    for (index, (hunk, places)) in patch.hunks.iter().zip(&places).enumerate() {
        let start = file.choose(hunk, places, numbers_hold);
        let mut line =
            start.map_err(|problem| Mistake(format!("no hunk was applied: hunk {} {problem}", index + 1)))?;
        for change in &hunk.lines {
            let next = line + usize::from(!matches!(change, Line::Added(_)));
            let range = || offsets[line]..offsets[next];
            match change {
                Line::Kept(_) => {}
                Line::Removed(_) => splices.push(Splice { range: range(), text: String::new() }),
                Line::Added(added) => splices.push(Splice { range: range(), text: format!("{added}\n") }),
            }
            line = next;
        }
    }
    let mut splices = joined(splices)?;
    if let Some(last) = splices.last_mut().filter(|last| Some(&last.range.end) == offsets.last()) {
        fit_to_end(last, text, patch.hunks.iter().rev().find_map(|hunk| hunk.final_newline));
    }
    Ok(splices)
}

fn new_file(patch: &Patch<'_>) -> Splice {
    let mut text = String::new();
    for line in patch.hunks.iter().flat_map(|hunk| &hunk.lines) {
        text.extend([line.text(), "\n"]);
    }
    if patch.hunks.last().is_some_and(|hunk| hunk.final_newline == Some(false)) {
        text.pop();
    }
    Splice { range: 0..0, text }
}

/// Puts splices in order, and makes one of those that touch. Hunks may share context, but no changed line.
fn joined(mut splices: Vec<Splice>) -> Result<Vec<Splice>, Mistake> {
    splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
    let mut joined: Vec<Splice> = Vec::new();
    for splice in splices {
        match joined.last_mut() {
            Some(last) if splice.range.start < last.range.end => {
                return Err(Mistake::new("two hunks change the same line. Make one hunk of them."));
            }
            Some(last) if splice.range.start == last.range.end => {
                last.range.end = splice.range.end;
                last.text += &splice.text;
            }
            _ => joined.push(splice),
        }
    }
    Ok(joined)
}

/// Splices are made as if every line had its newline. This mends the one that reaches the end of `text`, which goes
/// on having or lacking a final newline unless the patch says otherwise.
fn fit_to_end(last: &mut Splice, text: &str, final_newline: Option<bool>) {
    if last.range.start > text.len() {
        last.range.start = text.len();
        last.text.insert(0, '\n');
    }
    last.range.end = text.len();
    if !final_newline.unwrap_or(text.ends_with('\n')) && last.text.pop().is_none() && final_newline.is_none() {
        last.range.start = last.range.start.saturating_sub(1);
    }
}

struct File<'a> {
    text: &'a str,
    lines: Vec<&'a str>,
    comparisons_left: usize,
}

impl File<'_> {
    /// Where each line starts, and where one more would.
    fn offsets(&self) -> Vec<usize> {
        let ends = self.lines.iter().scan(0, |end, line| {
            *end += line.len() + 1;
            Some(*end)
        });
        std::iter::once(0).chain(ends).collect()
    }

    /// Every line at which the hunk's old lines stand: exactly, or failing that with the slips that do no harm.
    /// Indentation has to match, since added lines are indented to suit it.
    fn places(&mut self, hunk: &Hunk<'_>) -> Result<Vec<usize>, Mistake> {
        let mut old = Vec::from_iter(hunk.old_lines());
        if old.is_empty() {
            // `-0,0` is also how a new file is written, so it is no sure way to say "at the top".
            let in_file = |start: &usize| hunk.states_no_context && (1..=self.lines.len()).contains(start);
            return Ok(Vec::from_iter(hunk.stated_start.filter(in_file)));
        }
        let exact = self.find(&old, |has, line| has == line.text())?;
        if !exact.is_empty() {
            return Ok(exact);
        }
        // Models take a final newline for one more line.
        if old.len() > 1 && hunk.lines.last() == Some(&Line::Kept("")) {
            old.pop();
        }
        self.find(&old, |has, line| {
            let (has, sent) = (has.trim_end(), line.text().trim_end());
            has == sent || (matches!(line, Line::Kept(_)) && has.strip_prefix(' ') == Some(sent))
        })
    }

    fn find(&mut self, old: &[Line<'_>], same: impl Fn(&str, Line<'_>) -> bool) -> Result<Vec<usize>, Mistake> {
        let mut places = Vec::new();
        for (start, lines) in self.lines.windows(old.len()).enumerate() {
            let alike = lines.iter().zip(old).take_while(|(has, sent)| same(has, **sent)).count();
            // A place is charged extra for the memory that it takes.
            let cost = if alike == old.len() { alike + 50 } else { alike + 1 };
            let too_much = || Mistake::new("the patch takes too long to place. Send fewer and shorter hunks.");
            self.comparisons_left = self.comparisons_left.checked_sub(cost).ok_or_else(too_much)?;
            places.extend((alike == old.len()).then_some(start));
        }
        Ok(places)
    }

    fn choose(&self, hunk: &Hunk<'_>, places: &[usize], numbers_hold: bool) -> Result<usize, String> {
        let old = Vec::from_iter(hunk.old_lines().map(Line::text));
        match (places, hunk.stated_start.filter(|_| numbers_hold)) {
            (_, Some(start)) => Ok(start),
            _ if old.is_empty() => Err("has no context. Add the unchanged lines before and after the new ones.".into()),
            ([], _) => Err(format!("does not match the file. {}", nearest(self.text, &old))),
            ([only], _) => Ok(*only),
            _ => self.only_place_under(hunk.heading, places).ok_or_else(|| {
                let lines = line_list(places.iter().copied());
                format!("fits at lines {lines}. Add more unchanged lines around it, so that it fits only once.")
            }),
        }
    }

    /// The one place in the indented block that the one line with this heading opens.
    fn only_place_under(&self, heading: &str, places: &[usize]) -> Option<usize> {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let numbered = || self.lines.iter().copied().enumerate();
        let (top, opener) = only(numbered().filter(|(_, line)| line.trim_start().starts_with(heading)))?;
        let end = numbered().skip(top + 1).find(|(_, line)| !line.trim().is_empty() && indent(line) <= indent(opener));
        let block = top..end.map_or(self.lines.len(), |(end, _)| end);
        only(places.iter().copied().filter(|place| block.contains(place)))
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
