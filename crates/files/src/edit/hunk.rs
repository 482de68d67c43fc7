//! Reads a unified diff as models write it. Counts in `@@` lines are seldom right, so a hunk runs to the next one.

use std::path::Path;

use crate::Mistake;
use crate::tool::clip;

const MAX_PATCH_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 200;
const EXAMPLE: &str = "@@\n a line that stays\n-a line to remove\n+a line to add";
/// What models and `diff` put in a header in place of a name, or before one.
const PLACEHOLDERS: [&str; 12] =
    [".", "a", "b", "old", "new", "orig", "original", "modified", "updated", "before", "after", "file"];

/// The changes to one file.
#[derive(Default)]
pub(super) struct Patch<'a> {
    pub(super) hunks: Vec<Hunk<'a>>,
    /// The file that its header names.
    name: Option<&'a str>,
    /// Whether its header says that the file is new.
    pub(super) creates: bool,
}

#[derive(Default)]
pub(super) struct Hunk<'a> {
    /// Where its `@@` line says that the old lines start, counted from 0.
    pub(super) stated_start: Option<usize>,
    /// The words after `@@`, which name the function or section that the hunk is in.
    pub(super) heading: &'a str,
    pub(super) lines: Vec<Line<'a>>,
    /// Whether the file is to end in a newline, if the hunk says.
    pub(super) final_newline: Option<bool>,
    /// Whether its `@@` line says that it has no old lines.
    pub(super) states_no_context: bool,
    /// Empty lines that are context if more of the hunk follows, and otherwise only spacing.
    blanks: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Line<'a> {
    Kept(&'a str),
    Removed(&'a str),
    Added(&'a str),
}

impl<'a> Line<'a> {
    pub(super) fn text(self) -> &'a str {
        let (Self::Kept(text) | Self::Removed(text) | Self::Added(text)) = self;
        text
    }
}

impl Patch<'_> {
    /// Refuses a patch whose header plainly names a file that is none of `paths`.
    pub(super) fn check_name(&self, paths: [&Path; 2]) -> Result<(), Mistake> {
        // A name with escapes is not plain.
        let Some(name) = self.name.filter(|name| !name.contains('\\')) else { return Ok(()) };
        let fits = |name: &str| {
            let parts = name.trim_matches('"').split('/').skip_while(|part| PLACEHOLDERS.contains(part));
            let name = Vec::from_iter(parts).join("/");
            let original = [".orig", ".new", ".old", ".bak"].iter().find_map(|suffix| name.strip_suffix(suffix));
            let mut names = original.into_iter().chain([name.as_str()]);
            names.any(|name| {
                PLACEHOLDERS.contains(&name)
                    || paths.iter().any(|path| path.ends_with(name) || Path::new(name).ends_with(path))
            })
        };
        // A date may follow the name.
        if fits(name) || name.split_once(' ').is_some_and(|(name, _)| fits(name)) {
            return Ok(());
        }
        let name = clip(name, MAX_NAME_BYTES);
        Err(Mistake(format!("the patch's header names another file, {name:?}. Make `path` and the header agree.")))
    }

    /// Whether it could make a file from nothing. Models leave the `+` off blank lines.
    pub(super) fn only_adds(&self) -> bool {
        self.hunks.iter().flat_map(|hunk| &hunk.lines).all(|line| matches!(line, Line::Added(_) | Line::Kept("")))
    }
}

pub(super) fn parse(patch: &str) -> Result<Patch<'_>, Mistake> {
    if patch.len() > MAX_PATCH_BYTES {
        return Err(Mistake(format!("`patch` is over {} MiB. Send it in parts.", MAX_PATCH_BYTES >> 20)));
    }
    let lines = Vec::from_iter(patch.trim_start_matches('\u{FEFF}').lines());
    let mut rest = unwrapped(&lines);
    let mut patch = Patch::default();
    // `None` between hunks.
    let mut hunk: Option<Hunk<'_>> = None;
    while let [line, after @ ..] = rest {
        if let Some(header) = Header::read(rest, hunk.is_some())? {
            if header.name.is_some_and(|name| *patch.name.get_or_insert(name) != name) {
                return Err(Mistake::new("the patch covers several files. Send one call for each."));
            }
            patch.creates |= header.creates;
            patch.hunks.extend(hunk.take());
            rest = &rest[header.length..];
            continue;
        }
        rest = after;
        if let Some(header) = line.strip_prefix("@@") {
            patch.hunks.extend(hunk.replace(Hunk::begin(header)));
        } else if hunk.is_some() || !line.is_empty() {
            hunk.get_or_insert_default().push(line);
        }
    }
    patch.hunks.extend(hunk);
    patch.hunks.retain(|hunk| hunk.lines.iter().any(|line| !matches!(line, Line::Kept(_))));
    if patch.hunks.is_empty() {
        return Err(Mistake(format!("`patch` changes no line. Write a unified diff, such as:\n{EXAMPLE}")));
    }
    Ok(patch)
}

/// The diff, without a code fence or the words around it.
fn unwrapped<'a, 'b>(mut lines: &'a [&'b str]) -> &'a [&'b str] {
    let is_marker = |line: &&str| ["@@", "--- ", "diff ", "*** "].iter().any(|marker| line.starts_with(marker));
    let is_change = |line: &&str| line.starts_with(['+', '-']);
    let first = lines.iter().position(is_marker).or_else(|| lines.iter().position(is_change)).unwrap_or(0);
    if let Some(open) = lines[..first].iter().position(|line| line.starts_with("```")) {
        lines = &lines[open + 1..];
        let close = lines.iter().rposition(|line| line.starts_with("```"));
        lines = &lines[..close.filter(|&close| !lines[close..].iter().any(is_marker)).unwrap_or(lines.len())];
    }
    // With a change before the first marker, that is a hunk with no `@@` line.
    let start = lines.iter().position(is_marker).filter(|&start| !lines[..start].iter().any(is_change));
    &lines[start.unwrap_or(0)..]
}

/// Lines that belong to no hunk.
#[derive(Default)]
struct Header<'a> {
    length: usize,
    name: Option<&'a str>,
    creates: bool,
}

impl<'a> Header<'a> {
    fn read(lines: &[&'a str], in_hunk: bool) -> Result<Option<Self>, Mistake> {
        const NOISE: [&str; 4] = ["diff --git ", "*** Begin Patch", "*** End Patch", "*** End of File"];
        const NOISE_BETWEEN_HUNKS: [&str; 6] = ["diff ", "index ", "new file mode 100644", "===", "--- ", "+++ "];
        const NOT_CONTENT: [&str; 8] = [
            "*** Delete File",
            "*** Move to",
            "deleted file mode ",
            "rename from ",
            "copy from ",
            "old mode ",
            "new file mode 100755",
            "GIT binary",
        ];
        let not_content =
            || Mistake::new("file_patch only changes text. To delete, move or chmod a file, use a command.");
        let is_one_of = |line: &str, starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
        let named = |length, name: &'a str, creates| {
            let name = name.split('\t').next().unwrap_or(name).trim();
            Some(Self { length, name: Some(name.strip_prefix("b/").unwrap_or(name)), creates })
        };
        Ok(match *lines {
            // Inside a hunk, such a pair may also remove `-- a` and add `++ b`.
            [old, new, ref after @ ..]
                if old.starts_with("--- ")
                    && let Some(name) = new.strip_prefix("+++ ")
                    && (!in_hunk || after.first().is_some_and(|next| next.starts_with("@@"))) =>
            {
                if name.starts_with("/dev/null") {
                    return Err(not_content());
                }
                named(2, name, old.starts_with("--- /dev/null"))
            }
            [line, next, ..]
                if !in_hunk
                    && next.starts_with("@@")
                    && let Some(name) = line.strip_prefix("+++ ") =>
            {
                named(1, name, false)
            }
            [line, ..] if let Some(name) = line.strip_prefix("*** Update File:") => named(1, name, false),
            [line, ..] if let Some(name) = line.strip_prefix("*** Add File:") => named(1, name, true),
            [line, ..] if is_one_of(line, &NOT_CONTENT) => return Err(not_content()),
            [line, ref after @ ..] => {
                // With no `@@` next, a lone `--- a` removes the line `-- a`.
                let is_change =
                    line.starts_with(['-', '+']) && !after.first().is_some_and(|next| next.starts_with("@@"));
                let between = !in_hunk && !is_change && is_one_of(line, &NOISE_BETWEEN_HUNKS);
                (between || is_one_of(line, &NOISE)).then(|| Self { length: 1, ..Self::default() })
            }
            [] => None,
        })
    }
}

impl<'a> Hunk<'a> {
    /// The lines that the file has to hold.
    pub(super) fn old_lines(&self) -> impl Iterator<Item = Line<'a>> {
        self.lines.iter().copied().filter(|line| !matches!(line, Line::Added(_)))
    }

    /// `header` is what follows the first `@@`: ` -12,3 +12,4 @@ heading`, or any part of that.
    fn begin(header: &'a str) -> Self {
        let (ranges, heading) = match header.split_once("@@") {
            Some(parts) => parts,
            None if header.trim_start().starts_with('-') => (header, ""),
            None => ("", header),
        };
        let old_range = ranges.split_whitespace().next().and_then(|range| range.strip_prefix('-')).unwrap_or_default();
        let (number, count) = old_range.split_once(',').unwrap_or((old_range, "1"));
        // An empty range names the line before it.
        let stated_start = number.parse::<usize>().ok().and_then(|n| n.checked_sub(usize::from(count != "0")));
        Self { stated_start, states_no_context: count == "0", heading: heading.trim(), ..Self::default() }
    }

    fn push(&mut self, line: &'a str) {
        if line.is_empty() {
            self.blanks += 1;
            return;
        }
        self.lines.extend(std::iter::repeat_n(Line::Kept(""), std::mem::take(&mut self.blanks)));
        match line.split_at_checked(1) {
            Some(("+", text)) => self.lines.push(Line::Added(text)),
            Some(("-", text)) => self.lines.push(Line::Removed(text)),
            Some((" ", text)) => self.lines.push(Line::Kept(text)),
            Some(("\\", text)) if text.trim_start().starts_with("No newline") => match self.lines.last() {
                Some(Line::Removed(_)) => self.final_newline = self.final_newline.or(Some(true)),
                Some(Line::Added(_)) => self.final_newline = Some(false),
                _ => {}
            },
            // Context whose leading space was dropped. It is safe to assume, since it has to match the file.
            _ => self.lines.push(Line::Kept(line)),
        }
    }
}
