//! What is known of each model, whoever serves it. The data, and how names are matched, are in `catalogue.txt`.

use std::sync::LazyLock;

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| parse(include_str!("catalogue.txt")));

/// The default is a model of which nothing is known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Facts {
    pub window: Option<u64>,
    pub output: Option<u64>,
    pub images: Option<bool>,
    pub thinking: Option<Thinking>,
    pub family: Option<Family>,
}

/// Whether a model thinks, and what a request may say about that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Thinking {
    Never,
    /// Only when it is given a budget of tokens.
    Budget,
    Optional,
    /// Optional, and it refuses a budget.
    Adaptive,
    /// It refuses to stop.
    Always,
    /// It refuses to stop, but takes the effort `low`.
    Low,
}

/// Models whose demands follow them through any gateway.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Claude,
    Gemini,
    Mistral,
}

struct Row {
    preset: &'static str,
    name: &'static str,
    /// `name`, normalised.
    pattern: String,
    facts: Facts,
}

/// The facts for a provider's own name of a model.
pub(crate) fn facts(id: &str) -> Facts {
    let id = normalise(id);
    ROWS.iter().find(|row| matches(&row.pattern, &id)).map(|row| row.facts).unwrap_or_default()
}

/// The models that the vendor of this preset is known to serve.
pub(crate) fn served_by(preset: &str) -> impl Iterator<Item = &'static str> {
    ROWS.iter().filter(move |row| row.preset == preset && !row.name.ends_with('*')).map(|row| row.name)
}

/// Lower-case words, each after a `-`, so that a pattern can only match from the start of a word.
fn normalise(name: &str) -> String {
    format!("-{name}").to_ascii_lowercase().replace(['.', '_', '/', '~', ' '], "-")
}

fn matches(pattern: &str, id: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(stem) => id.contains(stem),
        None => id.split_once(pattern).is_some_and(|(_, ending)| is_same_model(ending)),
    }
}

/// Whether `ending` is at most a date or a tag. Any other word, such as `-mini` or `-6`, names another model.
fn is_same_model(ending: &str) -> bool {
    let Some(words) = ending.strip_prefix('-') else { return ending.is_empty() || ending.starts_with([':', '@']) };
    let word = words.split(['-', ':', '@']).next().unwrap_or_default();
    matches!(word, "latest" | "preview" | "v1") || (word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Panics at a mistake. The table is part of the program, so every test of a model meets it first.
fn parse(table: &'static str) -> Vec<Row> {
    let (mut preset, mut rows) = ("", Vec::new());
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with('[') {
            preset = line.trim_matches(['[', ']']);
            continue;
        }
        let mut cells = line.split_whitespace();
        let mut next = || cells.next().filter(|cell| *cell != "-");
        let number = |cell: &str| cell.parse().expect("a number of tokens");
        let facts = Facts {
            window: next().map(number),
            output: next().map(number),
            images: next().map(|cell| choice(cell, &[("yes", true), ("no", false)])),
            thinking: next().map(|cell| choice(cell, &THINKING)),
            family: next().map(|cell| choice(cell, &FAMILIES)),
        };
        rows.extend(cells.map(|name| Row { preset, name, pattern: normalise(name), facts }));
    }
    rows
}

const THINKING: [(&str, Thinking); 6] = [
    ("never", Thinking::Never),
    ("budget", Thinking::Budget),
    ("optional", Thinking::Optional),
    ("adaptive", Thinking::Adaptive),
    ("always", Thinking::Always),
    ("low", Thinking::Low),
];
const FAMILIES: [(&str, Family); 3] =
    [("claude", Family::Claude), ("gemini", Family::Gemini), ("mistral", Family::Mistral)];

fn choice<T: Copy>(cell: &str, choices: &[(&str, T)]) -> T {
    choices.iter().find(|(word, _)| *word == cell).expect("one of the column's words").1
}
