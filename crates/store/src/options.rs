//! How a session's options are laid out in its row.
//!
//! A node of the first release reads the `options` of each session that it lists, whatever its format, and fails the whole
//! page at a field that it does not know. So that column has only the fields that it knows. If there are others,
//! `all_options` has them all.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::value::RawValue;

/// The options that the first release knows. The list never changes.
const FIRST_RELEASE_FIELDS: [&str; 14] = [
    "repo_path",
    "approval_policy",
    "approval_timeout_seconds",
    "model",
    "instructions",
    "title",
    "metadata",
    "max_steps",
    "blocked_tools",
    "fatal_tools",
    "client_tools",
    "client_tool_timeout_seconds",
    "mcp_servers",
    "budget",
];

/// The values of the columns `options` and `all_options`.
pub(crate) fn columns(json: &str) -> (Cow<'_, str>, Option<&str>) {
    match without_newer_fields(json) {
        Some(known) => (known.into(), Some(json)),
        None => (json.into(), None),
    }
}

/// `None` if there is no field to leave out.
fn without_newer_fields(json: &str) -> Option<String> {
    let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_str(json).ok()?;
    let count = fields.len();
    fields.retain(|name, _| FIRST_RELEASE_FIELDS.contains(name));
    if fields.len() == count { None } else { serde_json::to_string(&fields).ok() }
}
