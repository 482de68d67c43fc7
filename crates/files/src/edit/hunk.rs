//! One hunk of a patch, as models write it. Counts in `@@` lines are seldom right, so a hunk runs to the next one.

#[derive(Default)]
pub(super) struct Hunk<'a> {
    /// Where its `@@` line says that the old lines start, counted from 0.
    pub(super) stated_start: Option<usize>,
    /// The words after each of its `@@`, outermost first. They name the class, function or section that it is in.
    pub(super) headings: Vec<&'a str>,
    pub(super) lines: Vec<Line<'a>>,
    /// Whether the file is to end in a newline, if the hunk says.
    pub(super) final_newline: Option<bool>,
    /// Whether its `@@` line says that it has no old lines.
    pub(super) states_no_context: bool,
    /// Whether `*** End of File` follows it.
    pub(super) is_at_end: bool,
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

    fn is_kept(&self) -> bool {
        matches!(self, Self::Kept(_))
    }
}

impl<'a> Hunk<'a> {
    /// The lines that the file has to hold.
    pub(super) fn old_lines(&self) -> impl Iterator<Item = Line<'a>> {
        self.lines.iter().copied().filter(|line| !matches!(line, Line::Added(_)))
    }

    /// A hunk that changes nothing only says where the next one is.
    pub(super) fn has_changes(&self) -> bool {
        !self.lines.iter().all(Line::is_kept)
    }

    /// How many lines of context come before its first change.
    pub(super) fn leading_context(&self) -> usize {
        self.lines.iter().take_while(|line| line.is_kept()).count()
    }

    /// How many old lines the next hunk has to come after. The two may share the context that follows a change.
    pub(super) fn reach(&self) -> usize {
        let shared = self.lines.iter().rev().take_while(|line| line.is_kept()).count();
        if self.has_changes() { self.old_lines().count() - shared } else { 0 }
    }

    /// Takes in what follows a `@@`: ` -12,3 +12,4 @@ heading`, or any part of that.
    pub(super) fn add_header(&mut self, header: &'a str) {
        let header = header.trim();
        let is_numbered = header.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let (ranges, heading) = match header.split_once("@@") {
            Some((ranges, heading)) if ranges.starts_with('-') || !has_words(ranges) => (ranges, heading),
            None if is_numbered => (header, ""),
            _ => ("", header.trim_end_matches('@')),
        };
        if let Some(old_range) = ranges.split_whitespace().next().and_then(|range| range.strip_prefix('-')) {
            let (number, count) = old_range.split_once(',').unwrap_or((old_range, "1"));
            self.states_no_context = count == "0";
            // An empty range names the line before it.
            self.stated_start = number.parse::<usize>().ok().and_then(|n| n.checked_sub(usize::from(count != "0")));
        }
        self.headings.extend(has_words(heading).then(|| heading.trim()));
        self.blanks = 0;
    }

    pub(super) fn push(&mut self, line: &'a str) {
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

/// Tells a heading from `...` and the like.
fn has_words(text: &str) -> bool {
    text.contains(char::is_alphabetic)
}
