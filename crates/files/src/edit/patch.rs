//! `file_patch`: finds each hunk's place by its content. Every hunk has exactly one place, or nothing is changed.

use super::budget::Budget;
use super::heading;
use super::hunk::{Hunk, Line};
use super::nearest::{line_list, nearest};
use super::parse::{Action, FilePatch};
use crate::Mistake;
use crate::document::Splice;
use crate::tool::clip;

/// The most of a line or a heading that a message quotes.
const MAX_QUOTE_BYTES: usize = 200;
/// The most hunks without context in one file, since the model is shown where each went.
const MAX_WITHOUT_CONTEXT: usize = 10;
const NO_CONTEXT: &str = "has no context. Add the unchanged lines before and after the new ones.";

/// The changes to `text`, and a sentence on where each hunk without context went.
pub(super) fn splices(
    text: &str,
    patch: &FilePatch<'_>,
    budget: &Budget,
) -> Result<(Vec<Splice>, Vec<String>), Mistake> {
    if text.is_empty() && patch.only_adds() {
        return Ok((vec![new_file(patch)], Vec::new()));
    }
    if patch.action == Action::Add {
        return Err(Mistake::new(match text.is_empty() {
            true => "each line of a new file must start with `+`.",
            false => "the patch makes a new file, but this one exists. Read it, and patch what it holds.",
        }));
    }
    let file = File { text, lines: text.split_terminator('\n').collect(), budget };
    let offsets = file.offsets();
    let (mut splices, mut notes) = (Vec::new(), Vec::new());
    for (hunk, mut line) in file.place_all(&patch.hunks)? {
        notes.extend(hunk.old_lines().next().is_none().then(|| file.describe_gap(line)));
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
    if notes.len() > MAX_WITHOUT_CONTEXT {
        return Err(Mistake(format!(
            "more than {MAX_WITHOUT_CONTEXT} hunks have no context. Add the unchanged lines around the new ones."
        )));
    }
    let mut splices = joined(splices)?;
    if let Some(last) = splices.last_mut().filter(|last| Some(&last.range.end) == offsets.last()) {
        fit_to_end(last, text, patch.hunks.iter().rev().find_map(|hunk| hunk.final_newline));
    }
    Ok((splices, notes))
}

fn new_file(patch: &FilePatch<'_>) -> Splice {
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
    budget: &'a Budget,
}

/// The lines at which a hunk may start, at least one. Or else why there is none, to follow the words "hunk 3".
type Places = Result<Vec<usize>, String>;

impl File<'_> {
    /// Where each line starts, and where one more would.
    fn offsets(&self) -> Vec<usize> {
        let ends = self.lines.iter().scan(0, |end, line| {
            *end += line.len() + 1;
            Some(*end)
        });
        std::iter::once(0).chain(ends).collect()
    }

    /// Each hunk that changes something, with the line at which it starts.
    fn place_all<'h>(&self, hunks: &'h [Hunk<'h>]) -> Result<Vec<(&'h Hunk<'h>, usize)>, Mistake> {
        let refusal = |index: usize, problem| Mistake(format!("no hunk was applied: hunk {} {problem}", index + 1));
        let mut found = Vec::new();
        for (index, hunk) in hunks.iter().enumerate() {
            match self.places(hunk)? {
                Ok(places) => found.push((index, hunk, places)),
                // Lines with no change are often mere prose. Under a heading, they say where the next hunk is.
                Err(_) if !hunk.has_changes() && hunk.headings.is_empty() => {}
                Err(problem) => return Err(refusal(index, problem)),
            }
        }
        // Line numbers may choose between places only if none of the patch's numbers is seen to be wrong.
        let numbers_hold =
            found.iter().all(|(_, hunk, places)| hunk.stated_start.is_none_or(|at| places.contains(&at)));
        let (mut placed, mut after) = (Vec::new(), 0);
        for (index, hunk, places) in found {
            match self.choose(hunk, &places, numbers_hold, after) {
                Ok(start) => {
                    after = start + hunk.reach();
                    placed.extend(hunk.has_changes().then_some((hunk, start)));
                }
                Err(_) if !hunk.has_changes() => {}
                Err(problem) => return Err(refusal(index, problem)),
            }
        }
        Ok(placed)
    }

    /// Every line under its headings at which the hunk's old lines stand: exactly, or failing that with the slips that
    /// do no harm. Indentation has to match, since added lines are indented to suit it.
    fn places(&self, hunk: &Hunk<'_>) -> Result<Places, Mistake> {
        let quoted = |heading: &str| format!("`@@ {}`", clip(heading, MAX_QUOTE_BYTES));
        let scopes = match heading::scopes(&self.lines, &hunk.headings, self.budget)? {
            Ok(scopes) => scopes,
            Err(heading) => {
                let place =
                    if hunk.headings.first() == Some(&heading) { "of the file" } else { "under the one before" };
                let fix = "Copy the line that opens the function or section, or write `@@` alone";
                return Ok(Err(format!("has the heading {}, which is no line {place}. {fix}.", quoted(heading))));
            }
        };
        let mut outside = Vec::new();
        for is_exact in [true, false] {
            let (mut inside, mut others) = (Vec::new(), Vec::new());
            for start in self.matches(hunk, is_exact)? {
                self.budget.spend(scopes.len() * hunk.lines.len())?;
                let holds = scopes.is_empty() || scopes.iter().any(|scope| scope.holds(&self.lines, hunk, start));
                if holds { &mut inside } else { &mut others }.push(start);
            }
            if !inside.is_empty() {
                return Ok(Ok(inside));
            }
            if outside.is_empty() {
                outside = others;
            }
        }
        let old = Vec::from_iter(hunk.old_lines().map(Line::text));
        Ok(Err(match hunk.headings.last() {
            Some(heading) if !outside.is_empty() => format!(
                "does not fit under {}, but only outside it, at line {}. Correct the heading or the lines, or \
                 give more context under a bare `@@`.",
                quoted(heading),
                line_list(outside.into_iter())
            ),
            _ if old.is_empty() => NO_CONTEXT.to_owned(),
            // It is never shown for a hunk that changes nothing, and there may be many of those.
            _ if !hunk.has_changes() && hunk.headings.is_empty() => String::new(),
            _ => format!("does not match the file. {}", nearest(self.text, &old)),
        }))
    }

    /// Where in the whole file the hunk's old lines stand.
    fn matches(&self, hunk: &Hunk<'_>, is_exact: bool) -> Result<Vec<usize>, Mistake> {
        let mut old = Vec::from_iter(hunk.old_lines());
        if old.is_empty() {
            // `-0,0` is also how a new file is written, so it is no sure way to say "at the top".
            let in_file = |start: &usize| hunk.states_no_context && (1..=self.lines.len()).contains(start);
            let start = if hunk.is_at_end { Some(self.lines.len()) } else { hunk.stated_start.filter(in_file) };
            return Ok(Vec::from_iter(start));
        }
        if is_exact {
            let exact = self.find(&old, |has, line| has == line.text())?;
            // A slip at the end of the file is nearer to what was meant than an exact match elsewhere.
            let misses_end = hunk.is_at_end && !exact.last().is_some_and(|&start| self.is_at_end(hunk, start));
            return Ok(if misses_end { Vec::new() } else { exact });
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

    fn find(&self, old: &[Line<'_>], same: impl Fn(&str, Line<'_>) -> bool) -> Result<Vec<usize>, Mistake> {
        let mut places = Vec::new();
        for (start, lines) in self.lines.windows(old.len()).enumerate() {
            let alike = lines.iter().zip(old).take_while(|(has, sent)| same(has, **sent)).count();
            // A place is charged extra for the memory that it takes.
            self.budget.spend(if alike == old.len() { alike + 50 } else { alike + 1 })?;
            places.extend((alike == old.len()).then_some(start));
        }
        Ok(places)
    }

    /// Whether only blank lines follow the hunk, if it starts there.
    fn is_at_end(&self, hunk: &Hunk<'_>, start: usize) -> bool {
        self.lines.iter().skip(start + hunk.old_lines().count()).all(|line| line.trim().is_empty())
    }

    /// The one of `places` that is meant. The hunk before it reached to the line `after`.
    fn choose(&self, hunk: &Hunk<'_>, places: &[usize], numbers_hold: bool, after: usize) -> Result<usize, String> {
        let later = &places[places.partition_point(|&start| start < after)..];
        match (hunk.stated_start.filter(|_| numbers_hold), places, later) {
            (Some(start), ..) => Ok(start),
            (_, &[.., last], _) if hunk.is_at_end && self.is_at_end(hunk, last) => Ok(last),
            _ if hunk.old_lines().next().is_none() => Err(NO_CONTEXT.to_owned()),
            (_, &[only], _) | (_, _, &[only]) => Ok(only),
            _ => {
                let lines = line_list(places.iter().copied());
                Err(format!("fits at lines {lines}. Add more unchanged lines around it, so that it fits only once."))
            }
        }
    }

    /// Tells the model where lines went that were put ahead of the line `at`, with nothing to check the place by.
    fn describe_gap(&self, at: usize) -> String {
        let quoted = |at: Option<usize>, edge: &str| match at.and_then(|at| self.lines.get(at)) {
            Some(line) => format!("{:?}", clip(line, MAX_QUOTE_BYTES)),
            None => format!("the {edge} of the file"),
        };
        let (before, after) = (quoted(at.checked_sub(1), "start"), quoted(Some(at), "end"));
        format!("A hunk with no context went after old line {at}, between {before} and {after}: check that.")
    }
}
