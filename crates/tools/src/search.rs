//! Finds tools by keyword, for sessions that have too many to list.

use std::sync::Arc;

use crate::{Definition, Source};

const MAX_RESULTS: usize = 8;
const MAX_QUERY_WORDS: usize = 32;
/// How much more a word counts in a name than in a description.
const NAME_WEIGHT: f64 = 3.0;
/// From this length, a word also matches its longer forms: "issue" finds "issues".
const MIN_STEM_BYTES: usize = 3;

/// The tools that best match `query`, best first, and at most 8. A tool named in it comes first.
pub fn search<'a>(tools: &'a [Arc<Definition>], query: &str) -> Vec<&'a Arc<Definition>> {
    let texts: Vec<_> = tools.iter().map(|tool| (words(&tool.name), words(&tool.description))).collect();
    let mut scores = vec![0.0; tools.len()];
    for word in words(query).iter().take(MAX_QUERY_WORDS) {
        let hits: Vec<_> =
            texts.iter().map(|(name, about)| NAME_WEIGHT * likeness(word, name) + likeness(word, about)).collect();
        // A word that few tools have says more about which one is meant.
        let holders = hits.iter().filter(|&&hit| hit > 0.0).count().max(1);
        let rarity = (1.0 + tools.len() as f64 / holders as f64).ln();
        for (score, hit) in scores.iter_mut().zip(hits) {
            *score += hit * rarity;
        }
    }
    let mut ranked: Vec<_> = tools
        .iter()
        .zip(scores)
        .map(|(tool, score)| (is_named(tool, query), score, tool))
        .filter(|&(named, score, _)| named || score > 0.0)
        .collect();
    ranked.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
    ranked.into_iter().take(MAX_RESULTS).map(|(.., tool)| tool).collect()
}

/// An MCP server's own name for a tool may be a common word, so it must be the whole query.
fn is_named(tool: &Definition, query: &str) -> bool {
    let mut names = query.split([' ', ',', '`', '"']).take(MAX_QUERY_WORDS);
    names.any(|name| name.eq_ignore_ascii_case(&tool.name))
        || matches!(&tool.source, Source::Mcp { tool, .. } if tool.eq_ignore_ascii_case(query.trim()))
}

fn likeness(word: &str, among: &[String]) -> f64 {
    let is_stem = |stem: &str, of: &str| stem.len() >= MIN_STEM_BYTES && of.starts_with(stem);
    if among.iter().any(|other| other == word) {
        1.0
    } else if among.iter().any(|other| is_stem(word, other) || is_stem(other, word)) {
        0.6
    } else {
        0.0
    }
}

/// The words of prose, `snake_case` or `camelCase`, in lower case.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(text.len());
    let mut after_lower = false;
    for character in text.chars() {
        if after_lower && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase());
        after_lower = character.is_lowercase();
    }
    let words = spaced.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn found(query: &str) -> Vec<String> {
        let mut tools = vec![
            ("list_issues", "Lists the issues of a repository, to create a report."),
            ("createIssue", "Opens a ticket in a repository."),
            ("issue", "Shows one."),
            ("weather", "Tomorrow's forecast for a city."),
        ];
        tools.extend([("page", "Reads a wiki page."); 20]);
        let define = |(name, about)| Arc::new(Definition::client(name, about, &Value::Null).unwrap());
        let tools: Vec<_> = tools.into_iter().map(define).collect();
        search(&tools, query).iter().map(|tool| tool.name.clone()).collect()
    }

    #[test]
    fn names_outrank_descriptions_and_an_exact_name_wins() {
        assert_eq!(found("create issues")[0], "createIssue");
        assert_eq!(found("ISSUE")[0], "issue");
        assert_eq!(found("a forecast")[0], "weather");
    }

    #[test]
    fn results_are_few_and_relevant() {
        assert_eq!(found("wiki").len(), MAX_RESULTS);
        assert!(found("zebra").is_empty());
        assert!(found(" ").is_empty());
    }
}
