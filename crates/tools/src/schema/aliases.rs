//! The names that models have learnt for the arguments of other agents' tools.
//!
//! They apply only to a field that a tool lacks, and only where the meaning is plain. No schema lists them.

use serde_json::{Map, Value};

/// A field of ours, and what else it is called. Where two could take a name, the first does.
const ALIASES: &[(&str, &[&str])] = &[
    ("path", &["file_path", "filepath", "file", "filename", "file_name", "target_file", "absolute_path"]),
    ("content", &["contents", "file_text", "file_content", "text"]),
    ("old", &["old_string", "old_str", "old_text", "search", "find"]),
    ("new", &["new_string", "new_str", "new_text", "replace", "replacement"]),
    ("all", &["replace_all"]),
    ("patch", &["input", "diff", "patch_text"]),
    ("offset", &["start_line", "line_offset"]),
    ("limit", &["max_lines", "num_lines", "n_lines"]),
    ("pattern", &["query", "regex", "glob_pattern"]),
    ("directory", &["path", "dir", "dir_path", "folder", "target_directory", "file_path", "file"]),
    ("include", &["glob", "include_pattern", "file_pattern", "glob_pattern"]),
    ("pattern", &["glob"]),
    ("context", &["-C", "context_lines"]),
    ("command", &["cmd", "script"]),
    ("cwd", &["workdir", "working_directory", "working_dir", "directory", "dir_path"]),
    ("timeout", &["timeout_seconds"]),
    ("run_in_background", &["background", "is_background"]),
    ("background", &["run_in_background"]),
    ("task_id", &["id", "bash_id", "shell_id", "agent_id"]),
    ("tasks", &["todos", "plan", "items"]),
    ("title", &["content", "step", "text", "task", "description"]),
    ("goal", &["prompt", "task", "message", "description"]),
    ("query", &["pattern", "keywords"]),
];

/// A search's flags for letter case, each with the value that ignores it.
const CASE_FLAGS: [(&str, bool); 4] =
    [("-i", true), ("ignore_case", true), ("case_insensitive", true), ("case_sensitive", false)];

/// Fields that only tell a person about the call.
const REMARKS: [&str; 6] = ["description", "explanation", "justification", "instruction", "reason", "active_form"];
/// And those of an item in a plan.
const TODO_REMARKS: [&str; 2] = ["id", "priority"];

/// Gives the fields of a call the names in `own`. What is not plain stays as it is, to be refused by name.
pub(super) fn rename(fields: &mut Map<String, Value>, own: &[&str]) {
    let is_foreign = |sent: &str| !own.contains(&sent);
    fields.retain(|sent, value| !is_foreign(sent) || !value.is_null());
    let aliases = ALIASES.iter().filter(|(name, _)| own.contains(name));
    // A field's own name in another style, such as `taskId`, comes first.
    let styles = own.iter().map(|name| (*name, *name));
    for (name, alias) in styles.chain(aliases.flat_map(|(name, all)| all.iter().map(move |alias| (*name, *alias)))) {
        if let Some(sent) = fields.keys().find(|sent| is_foreign(sent) && is_spelling(sent, alias)).cloned() {
            let value = fields[&sent].clone();
            put(fields, &sent, name, value);
        }
    }
    convert(fields, own);
    if own.contains(&"files_only") {
        convert_search(fields);
    }
    let remarks = REMARKS.iter().chain(TODO_REMARKS.iter().filter(|_| own.contains(&"title")));
    let is_remark = |sent: &str| remarks.clone().any(|remark| is_spelling(sent, remark));
    fields.retain(|sent, value| !is_foreign(sent) || !(is_remark(sent) || asks_for_default(sent, value)));
}

/// The fields that say the same in other units, or in another form.
fn convert(fields: &mut Map<String, Value>, own: &[&str]) {
    let number = |fields: &Map<String, Value>, name| fields.get(name).and_then(Value::as_u64);
    let seconds = ["timeout", "wait_seconds"].into_iter().find(|name| own.contains(name));
    if let Some((name, milliseconds)) = seconds.zip(number(fields, "timeout_ms")) {
        put(fields, "timeout_ms", name, milliseconds.div_ceil(1000).into());
    }
    if let Some([shell, flags, script]) = fields.get("command").and_then(Value::as_array).map(Vec::as_slice)
        && shell == "bash"
        && (flags == "-c" || flags == "-lc")
    {
        fields["command"] = script.clone();
    }
    let first = fields.get("offset").map_or(Some(1), Value::as_u64).filter(|_| own.contains(&"limit"));
    let further = first.zip(number(fields, "end_line")).and_then(|(first, last)| last.checked_sub(first.max(1)));
    if let Some(further) = further {
        put(fields, "end_line", "limit", (further + 1).into());
    }
}

/// The options of grep, and of the search tools that are modelled on it.
fn convert_search(fields: &mut Map<String, Value>) {
    if matches!(fields.get("output_mode").and_then(Value::as_str), Some("files_with_matches" | "count")) {
        put(fields, "output_mode", "files_only", true.into());
    }
    // Context on both sides shows all that was asked for on one.
    for side in ["-A", "-B"] {
        if let Some(lines) = fields.get(side).and_then(Value::as_u64) {
            let so_far = fields.get("context").and_then(Value::as_u64).unwrap_or_default();
            fields.shift_remove(side);
            fields.insert("context".to_owned(), lines.max(so_far).into());
        }
    }
    let mut ignores_case = false;
    fields.retain(|sent, value| {
        let flag = CASE_FLAGS.iter().find(|(name, _)| value.is_boolean() && is_spelling(sent, name));
        ignores_case |= flag.is_some_and(|(_, ignoring)| *value == *ignoring);
        // A result has a cap of its own, and says when it is cut.
        flag.is_none() && sent != "head_limit"
    });
    if let Some(Value::String(pattern)) = fields.get_mut("pattern").filter(|_| ignores_case)
        && !pattern.starts_with("(?i)")
    {
        pattern.insert_str(0, "(?i)");
    }
}

/// Replaces the field `sent` by `name`, unless the call already says otherwise there.
fn put(fields: &mut Map<String, Value>, sent: &str, name: &str, value: Value) {
    if fields.get(name).is_none_or(|given| given.is_null() || *given == value) {
        fields.shift_remove(sent);
        fields.insert(name.to_owned(), value);
    }
}

/// Whether a field asks for what the tool does anyway.
fn asks_for_default(name: &str, value: &Value) -> bool {
    matches!(
        (name, value.as_str(), value.as_bool()),
        ("output_mode", Some("content"), _) | ("subagent_type", Some("general-purpose"), _) | ("-n", _, Some(true))
    )
}

/// `oldString`, `old_string` and `OldString` are one name.
fn is_spelling(sent: &str, name: &str) -> bool {
    let letters = |text| str::bytes(text).filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase());
    letters(sent).eq(letters(name))
}
