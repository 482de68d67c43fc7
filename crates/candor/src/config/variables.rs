//! `CANDOR_*` variables, laid over the file.
//!
//! `CANDOR_RETRY_MAX_ATTEMPTS` is `max_attempts` in `[retry]`. Where a name of the operator's own comes between, two
//! underscores part the levels: `CANDOR_PROVIDERS__LOCAL__BASE_URL`.

use toml::{Table, Value};

use super::variable;

const TOP_LEVEL: [&str; 5] = ["listen", "data_dir", "database_url", "model", "runner"];
const TOP_LEVEL_LISTS: [&str; 1] = ["fallback_models"];
const TABLES: &[&str] = &[
    "runners",
    "providers",
    "prices",
    "mcp",
    "retry",
    "auth",
    "http",
    "cluster",
    "commands",
    "sandbox",
    "snapshots",
    "blobs",
    "subagents",
    "retention",
    "memory",
    "log",
    "hooks",
    "webhooks",
    "outbox",
];
/// Read elsewhere, and no settings.
const OTHERS: [&str; 5] = ["config", "api_key", "secret_key", "url", "runner_token"];

#[derive(Default)]
pub struct Overlay {
    /// Each variable that was used, with the setting that it named.
    used: Vec<(String, String)>,
    /// Not refused, because Kubernetes makes up `CANDOR_PORT` and more for a service called `candor`.
    pub strays: Vec<String>,
}

impl Overlay {
    pub fn variable_for(&self, setting: &str) -> Option<&str> {
        self.used.iter().find(|(_, named)| setting.starts_with(named)).map(|(name, _)| name.as_str())
    }
}

pub fn overlay(table: &mut Table) -> Overlay {
    let mut overlay = Overlay::default();
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let (Some(rest), Some(text)) = (name.strip_prefix("CANDOR_").map(str::to_ascii_lowercase), variable(&name))
        else {
            continue;
        };
        match path(&rest) {
            Some(path) => {
                set(table, &path, if TOP_LEVEL.contains(&rest.as_str()) { Value::String(text) } else { typed(text) });
                overlay.used.push((name, path.join(".")));
            }
            None if OTHERS.contains(&rest.as_str()) => {}
            None => overlay.strays.push(name),
        }
    }
    overlay
}

fn path(name: &str) -> Option<Vec<&str>> {
    if TOP_LEVEL.contains(&name) || TOP_LEVEL_LISTS.contains(&name) {
        return Some(vec![name]);
    }
    let (table, rest) = name.split_once('_').unwrap_or((name, ""));
    let keys = rest.trim_start_matches('_').split("__").filter(|key| !key.is_empty());
    TABLES.contains(&table).then(|| [table].into_iter().chain(keys).collect())
}

/// A number, boolean, array or inline table as TOML writes it, or else text.
fn typed(text: String) -> Value {
    let boolean = text.to_ascii_lowercase().parse().map(Value::Boolean).ok();
    boolean.or_else(|| text.parse().ok().filter(|value: &Value| !value.is_datetime())).unwrap_or(Value::String(text))
}

fn set(table: &mut Table, path: &[&str], value: Value) {
    let Some((key, rest)) = path.split_first() else { return };
    // A variable cannot spell a capital or a hyphen, so it finds the file's name for the same thing.
    let existing = table.keys().find(|known| known.to_ascii_lowercase().replace('-', "_") == *key).cloned();
    let slot = table.entry(existing.unwrap_or_else(|| (*key).to_owned())).or_insert_with(|| Table::new().into());
    match slot {
        Value::Table(inner) if !rest.is_empty() => set(inner, rest, value),
        _ if rest.is_empty() => *slot = value,
        _ => {}
    }
}
