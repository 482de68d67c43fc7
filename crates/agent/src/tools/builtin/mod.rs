//! The server's own tools. A new one is a file in this folder and a line in the list below:
//! `docs/internals/architecture.md` has an example.

use std::sync::{Arc, LazyLock};

use candor_protocol::SessionOptions;
use candor_tools::Definition;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::ToSchema;

use super::{About, Tool, ToolError, schema};

/// Declares each `file::Type` as a module, and lists the type with that file's `ABOUT`.
macro_rules! builtins {
    ($($file:ident::$tool:ident,)*) => {
        $(mod $file;)*
        const BUILTINS: &[ToolType] = &[$(ToolType::of::<$file::$tool>($file::ABOUT),)*];
    };
}

// In the order in which they are offered to the model.
builtins! {
    file_read::FileRead,
    file_write::FileWrite,
    file_replace::FileReplace,
    file_patch::FilePatch,
    glob_files::GlobFiles,
    grep_search::GrepSearch,
    bash_run::BashRun,
    task_output::TaskOutput,
    task_stop::TaskStop,
    todo_write::TodoWrite,
    todo_read::TodoRead,
    subagent::Subagent,
    ask_user::AskUser,
    web_fetch::WebFetch,
    search_tools::SearchTools,
}

/// What every tool's file needs.
mod prelude {
    pub(super) use async_trait::async_trait;
    pub(super) use candor_protocol::ToolKind;
    pub(super) use candor_session::record::CallResult;
    pub(super) use serde::Deserialize;
    pub(super) use utoipa::ToSchema;

    pub(super) use crate::{
        run::Run,
        tools::{About, StartProof, Subject, Tool, ToolError, ToolOutcome},
    };
}

/// A tool's type, as a value.
struct ToolType {
    about: About,
    schema: fn() -> Value,
    parse: fn(&Value) -> serde_json::Result<Box<dyn Tool>>,
    runs_in_order: fn() -> bool,
}

impl ToolType {
    const fn of<T: Tool + DeserializeOwned + ToSchema + 'static>(about: About) -> Self {
        let parse = |arguments: &Value| Ok(Box::new(T::deserialize(arguments)?) as Box<dyn Tool>);
        Self { about, schema: schema::of::<T>, parse, runs_in_order: T::runs_in_order }
    }

    fn define(&self) -> Arc<Definition> {
        let About { name, kind, description, example } = self.about;
        let example = serde_json::from_str(example).expect("a built-in tool's example is JSON");
        Arc::new(Definition::server(name, description, &(self.schema)(), kind, example))
    }
}

/// What the model is told of each.
pub fn definitions() -> &'static [Arc<Definition>] {
    static DEFINITIONS: LazyLock<Vec<Arc<Definition>>> =
        LazyLock::new(|| BUILTINS.iter().map(ToolType::define).collect());
    &DEFINITIONS
}

/// The tools that a session has only if it switches them on, and whether it has. Each has the name of its option.
pub fn optional_tools(options: &SessionOptions) -> [(&'static str, bool); 2] {
    [(ask_user::ABOUT.name, options.ask_user), (web_fetch::ABOUT.name, options.web_fetch)]
}

/// Those of the [`definitions`] that a session with these options has.
pub fn definitions_for(options: &SessionOptions) -> Vec<Arc<Definition>> {
    let optional = optional_tools(options);
    definitions().iter().filter(|tool| !optional.contains(&(tool.name.as_str(), false))).cloned().collect()
}

/// Whether the server gives every session a tool of this name.
pub fn is_builtin_tool(name: &str) -> bool {
    find(name).is_some() && !is_optional_tool(name)
}

/// Whether the server has a tool of this name that a session can switch on.
pub fn is_optional_tool(name: &str) -> bool {
    optional_tools(&SessionOptions::default()).iter().any(|(optional, _)| *optional == name)
}

/// See [`Tool::runs_in_order`].
pub fn runs_in_order(name: &str) -> bool {
    find(name).is_some_and(|builtin| (builtin.runs_in_order)())
}

/// A call whose arguments fit the tool's schema.
pub(super) fn parse(name: &str, arguments: &Value) -> Result<Box<dyn Tool>, ToolError> {
    let builtin = find(name).ok_or_else(|| ToolError::mistake("There is no tool of that name."))?;
    (builtin.parse)(arguments).map_err(|error| ToolError::mistake(format!("The arguments are wrong: {error}.")))
}

fn find(name: &str) -> Option<&'static ToolType> {
    BUILTINS.iter().find(|builtin| builtin.about.name == name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_example_is_a_right_call_of_a_tool_with_a_name_of_its_own() {
        for (builtin, definition) in BUILTINS.iter().zip(definitions()) {
            let name = builtin.about.name;
            let arguments = definition.check(builtin.about.example).unwrap();
            assert!(parse(name, &arguments).is_ok(), "{name}");
            assert!(definition.check(r#"{"no_such_field": 1}"#).is_err(), "{name}");
            assert_eq!(BUILTINS.iter().filter(|other| other.about.name == name).count(), 1, "{name}");
        }
    }

    #[test]
    fn names_from_other_agents_are_taken_where_their_meaning_is_plain() {
        let check = |tool: &str, sent: &str| definitions().iter().find(|it| it.name == tool).unwrap().check(sent);
        let plan = json!({"tasks": [{"title": "a", "status": "pending"}]});
        for (tool, sent, meant) in [
            (
                "file_read",
                r#"{"filePath": "a", "start_line": 3, "end_line": 4}"#,
                json!({"path": "a", "offset": 3, "limit": 2}),
            ),
            ("file_write", r#"{"path": "a", "file_path": "a", "file_text": ""}"#, json!({"path": "a", "content": ""})),
            (
                "file_replace",
                r#"{"file_path": "a", "old_str": "b", "newString": "c", "replace_all": "true"}"#,
                json!({"path": "a", "old": "b", "new": "c", "all": true}),
            ),
            ("file_patch", r#"{"input": "+a", "explanation": "Why."}"#, json!({"patch": "+a"})),
            ("glob_files", r#"{"glob": "*", "path": "a"}"#, json!({"pattern": "*", "directory": "a"})),
            ("grep_search", r#"{"query": "a", "glob": "*", "-n": true}"#, json!({"pattern": "a", "include": "*"})),
            (
                "bash_run",
                r#"{"cmd": "ls", "description": "Lists.", "timeout_ms": 1500, "env": {"reason": "a"}}"#,
                json!({"command": "ls", "timeout": 2, "env": {"reason": "a"}}),
            ),
            ("grep_search", r#"{"pattern": "a", "output_mode": "count"}"#, json!({"pattern": "a", "files_only": true})),
            (
                "grep_search",
                r#"{"pattern": "a", "-i": true, "-A": 9, "-B": 2, "head_limit": 20}"#,
                json!({"pattern": "(?i)a", "context": 9}),
            ),
            ("grep_search", r#"{"pattern": "a", "caseSensitive": true}"#, json!({"pattern": "a"})),
            ("bash_run", r#"{"command": ["bash", "-lc", "ls | wc"]}"#, json!({"command": "ls | wc"})),
            ("task_stop", r#"{"taskId": "a"}"#, json!({"task_id": "a"})),
            ("subagent", r#"{"description": "Short", "prompt": "Long"}"#, json!({"goal": "Long"})),
            ("todo_write", r#"{"plan": [{"step": "a", "status": "pending"}]}"#, plan.clone()),
            (
                "todo_write",
                r#"{"todos": "[{\"content\": \"a\", \"status\": \"pending\", \"activeForm\": \"b\"}]"}"#,
                plan,
            ),
        ] {
            assert_eq!(check(tool, sent), Ok(meant), "{sent}");
        }
        for (tool, sent, field) in [
            ("file_write", r#"{"path": "a", "file_path": "b", "content": ""}"#, "file_path"),
            ("file_write", r#"{"path": "a", "content": "", "append": true}"#, "append"),
            ("bash_run", r#"{"command": "ls", "path": "a"}"#, "path"),
            ("subagent", r#"{"prompt": "a", "subagent_type": "read-only"}"#, "subagent_type"),
        ] {
            assert!(check(tool, sent).unwrap_err().contains(&format!("no field `{field}`")), "{sent}");
        }
    }

    /// Every word is sent with every request, and a small model's window must keep room for the work.
    #[test]
    fn each_tool_is_brief() {
        for tool in definitions() {
            let bytes = tool.description.len() + tool.parameters.get().len();
            assert!(bytes < 650, "{} takes {bytes} bytes", tool.name);
        }
    }

    #[test]
    fn the_released_tools_take_the_arguments_that_they_took() {
        for released in candor_tools::builtins() {
            let tool = definitions().iter().find(|tool| tool.name == released.name).unwrap();
            let parameters = |tool: &Definition| serde_json::from_str::<Value>(tool.parameters.get()).unwrap();
            let (now, then) = (parameters(tool), parameters(released));
            let required = |schema: &Value| schema["required"].as_array().cloned().unwrap_or_default();
            assert_eq!(tool.kind, released.kind, "{}", tool.name);
            assert!(required(&now).iter().all(|field| required(&then).contains(field)), "{}", tool.name);
            for (field, schema) in then["properties"].as_object().unwrap() {
                let shape = |schema: &Value| {
                    json!(["type", "minimum", "items", "additionalProperties"].map(|keyword| schema.get(keyword)))
                };
                assert_eq!(shape(&now["properties"][field]), shape(schema), "{}.{field}", tool.name);
            }
        }
    }
}
