//! The YAML between two `---` lines at the top of a `SKILL.md`.

use serde::Deserialize;

const MAX_BYTES: usize = 32 << 10;
/// The parser's time grows with the square of the depth of `[` and `{`.
const MAX_BRACKETS: usize = 256;

/// Other fields are passed over without following their aliases, and these two are only text. So no alias can multiply.
#[derive(Default, Deserialize)]
pub(super) struct FrontMatter {
    #[serde(alias = "Name", alias = "NAME")]
    pub(super) name: Option<String>,
    #[serde(alias = "Description", alias = "DESCRIPTION")]
    pub(super) description: Option<String>,
}

/// The front matter, or why it cannot be read, and the text after it.
pub(super) fn split(text: &str) -> (Result<FrontMatter, String>, &str) {
    let is_fence = |line: &str| matches!(line.trim_end(), "---" | "...");
    let Some((_, rest)) = text.trim_start().split_once('\n').filter(|(first, _)| is_fence(first)) else {
        return (Ok(FrontMatter::default()), text);
    };
    let length = rest.split_inclusive('\n').take_while(|line| !is_fence(line)).map(str::len).sum();
    match rest.split_at(length) {
        (_, "") => (Err("it has no closing `---`".into()), rest),
        (header, body) => (parse(header), body),
    }
}

fn parse(header: &str) -> Result<FrontMatter, String> {
    if header.len() > MAX_BYTES || header.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(format!("it has over {} KiB, or over {MAX_BRACKETS} brackets", MAX_BYTES >> 10));
    }
    let read = |yaml: &str| yaml_serde::from_str::<Option<FrontMatter>>(yaml).map(Option::unwrap_or_default);
    // The error's own words may quote the file.
    read(header).or_else(|error| read(&with_block_values(header)).map_err(|_| error)).map_err(|error| {
        let place = error.location().map(|place| format!(" (see its line {})", place.line()));
        format!("it is not YAML with text for `name` and `description`{}", place.unwrap_or_default())
    })
}

/// Many skills say `description: Use when: …`, which YAML forbids and other agents accept. In a block, any text is valid.
fn with_block_values(header: &str) -> String {
    let is_quoted = |value: &str| ['"', '\''].iter().any(|&quote| value.starts_with(quote) && value.ends_with(quote));
    let is_bare = |value: &str| !value.is_empty() && !value.starts_with(['>', '|']) && !is_quoted(value);
    let rewrite = |line: &str| match line.split_once(':') {
        Some((key, value)) if key.starts_with(char::is_alphabetic) && is_bare(value.trim()) => {
            format!("{key}: >\n {}\n", value.trim())
        }
        _ => format!("{line}\n"),
    };
    header.replace(['\t', '\u{A0}'], " ").lines().map(rewrite).collect()
}
