//! A refusal's body, cut into statements and words, so that it can be searched for the names in a request.

use serde_json::Value;

const MAX_STATEMENTS: usize = 128;
const MAX_STATEMENT_BYTES: usize = 1000;
/// Fields of an error that repeat the request or the model's reply, and so could hold any name.
const ECHO_FIELDS: [&str; 4] = ["input", "failed_generation", "flagged_input", "request"];
/// The same, where a Python server has printed its error into a message.
const ECHO_LEADS: [&str; 3] = ["'input':", "\"input\":", "input_value="];
const QUOTES: [char; 3] = ['\'', '"', '`'];

/// One thing that a provider objects to: a line of a message, or an entry of a list of errors. In lower case.
pub(super) struct Statement(String);

/// Where a name stands in a statement.
#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub at: usize,
    /// It is written as code is: quoted, in a path, or at the head of the statement. So it is no word of the prose.
    pub is_marked: bool,
}

pub(super) fn statements(body: &[u8]) -> Vec<Statement> {
    let mut found = Vec::new();
    collect(&Value::from(String::from_utf8_lossy(body)), &mut found);
    found
}

fn collect(value: &Value, found: &mut Vec<Statement>) {
    match value {
        // A gateway passes its upstream's error on as a string.
        Value::String(text) => match serde_json::from_str(text) {
            Ok(inner @ (Value::Object(_) | Value::Array(_))) => collect(&inner, found),
            _ => found.extend(text.lines().take(MAX_STATEMENTS - found.len()).map(Statement::new)),
        },
        Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
        Value::Object(fields) => match fields.get("loc").and_then(Value::as_array) {
            // Pydantic's form, which Mistral and vLLM use.
            Some(place) => {
                let path = Vec::from_iter(place.iter().map(|part| part.to_string().replace('"', ""))).join(".");
                collect(&format!("{path}: {}", value["msg"].as_str().unwrap_or_default()).into(), found);
            }
            None => {
                let own = fields.iter().filter(|(name, _)| !ECHO_FIELDS.contains(&name.as_str()));
                own.for_each(|(_, value)| collect(value, found));
            }
        },
        _ => {}
    }
}

impl Statement {
    fn new(line: &str) -> Self {
        let mut text = line[..line.floor_char_boundary(MAX_STATEMENT_BYTES)].trim().to_ascii_lowercase();
        text.truncate(ECHO_LEADS.iter().filter_map(|lead| text.find(lead)).min().unwrap_or(text.len()));
        Self(text)
    }

    pub fn says(&self, wordings: &[&str]) -> bool {
        wordings.iter().any(|wording| self.0.contains(wording))
    }

    /// The first marked place where `name` is a whole word, or else the first of any. It may be in camel case.
    pub fn mention(&self, name: &str) -> Option<Mention> {
        let mentions = self.around(name).into_iter().map(|(before, after)| {
            let leads_on = after.strip_prefix(['.', '/']).is_some_and(|rest| rest.starts_with(is_in_word));
            let is_quoted = before.ends_with(QUOTES) && after.starts_with(QUOTES);
            let is_head = before.is_empty() && (after.is_empty() || after.starts_with(':'));
            let is_in_path = before.ends_with(['.', '/']) || after.starts_with('[') || leads_on;
            Mention { at: before.len(), is_marked: is_quoted || is_head || is_in_path }
        });
        mentions.min_by_key(|mention| !mention.is_marked)
    }

    /// The 3 of `tools.3`, `tools[3]`, `tools/3` or `('tools', 3)`.
    pub fn index_in(&self, list: &str) -> Option<usize> {
        self.around(list).into_iter().find_map(|(_, after)| {
            let rest = after.strip_prefix(['.', '[', '/']).or_else(|| after.strip_prefix("', "))?;
            rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        })
    }

    /// The text before and after each place where `name` is a whole word.
    fn around(&self, name: &str) -> Vec<(&str, &str)> {
        let name = name.to_ascii_lowercase();
        let spellings = [name.replace('_', ""), name];
        let places = spellings.iter().filter(|name| !name.is_empty()).flat_map(|name| self.0.match_indices(&**name));
        let sides = places.map(|(at, word)| (&self.0[..at], &self.0[at + word.len()..]));
        sides.filter(|(before, after)| !before.ends_with(is_in_word) && !after.starts_with(is_in_word)).collect()
    }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
