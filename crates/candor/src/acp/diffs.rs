//! The content of a call: edits as pairs of old and new text, which is how an editor wants them, and text in a fence.

use std::path::Path;

use serde_json::{Value, json};

pub fn text(text: &str) -> Value {
    json!({"type": "content", "content": {"type": "text", "text": text}})
}

/// Editors read text as Markdown. The fence is longer than any run of backticks in it, so none of it can be hidden.
pub fn fenced(language: &str, code: &str) -> Value {
    let longest = code.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    text(&format!("{fence}{language}\n{}\n{fence}", code.trim_end_matches('\n')))
}

/// What a call says that it will change. Empty if it is no edit.
pub fn of_arguments(tool: &str, arguments: &Value, root: &Path) -> Vec<Value> {
    let argument = |name: &str| arguments[name].as_str();
    let read = || match tool {
        "file_write" => Some(vec![pair(&root.join(argument("path")?), None, argument("content")?)]),
        "file_replace" => Some(vec![pair(&root.join(argument("path")?), Some(argument("old")?), argument("new")?)]),
        "file_patch" => Some(of_patch(argument("patch")?, argument("path"), root)),
        _ => None,
    };
    read().unwrap_or_default()
}

/// A pair for each hunk of a unified diff. One that pairs cannot show whole, such as a move or a cut preview, stays text.
pub fn of_patch(patch: &str, path: Option<&str>, root: &Path) -> Vec<Value> {
    hunks(patch, path, root).filter(|hunks| !hunks.is_empty()).unwrap_or_else(|| vec![fenced("diff", patch)])
}

fn hunks<'a>(patch: &'a str, mut path: Option<&'a str>, root: &Path) -> Option<Vec<Value>> {
    let (mut lines, mut pairs, mut is_new) = (patch.split_inclusive('\n').peekable(), Vec::new(), false);
    while let Some(line) = lines.next() {
        if let Some(old_name) = line.strip_prefix("--- ") {
            let new_name = lines.next()?.strip_prefix("+++ b/")?.trim_end_matches('\n');
            is_new = old_name == "/dev/null\n";
            let is_same_file = old_name.strip_prefix("a/").is_some_and(|old| old.trim_end_matches('\n') == new_name);
            let has_hunk = lines.peek().is_some_and(|next| next.starts_with("@@ "));
            path = Some(((is_new || is_same_file) && has_hunk).then_some(new_name)?);
            continue;
        }
        let (mut left, mut texts) = (hunk_lengths(line)?, [String::new(), String::new()]);
        while left != [0, 0] {
            let (sign, content) = lines.next()?.split_at_checked(1)?;
            let is_unended = lines.next_if(|next| next.starts_with('\\')).is_some();
            let sides = match sign {
                "-" => 0..1,
                "+" => 1..2,
                " " => 0..2,
                _ => return None,
            };
            for side in sides {
                left[side] = left[side].checked_sub(1)?;
                texts[side].push_str(content.strip_suffix('\n').filter(|_| is_unended).unwrap_or(content));
            }
        }
        pairs.push(pair(&root.join(path?), (!is_new).then_some(&texts[0]), &texts[1]));
    }
    Some(pairs)
}

/// How many old and new lines follow `@@ -1,2 +1,3 @@`.
fn hunk_lengths(header: &str) -> Option<[usize; 2]> {
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let length = |range: &str| range.split_once(',').map_or(Some(1), |(_, length)| length.parse().ok());
    Some([length(old)?, length(new)?])
}

fn pair(path: &Path, old: Option<&str>, new: &str) -> Value {
    json!({"type": "diff", "path": path, "oldText": old, "newText": new})
}
