//! One tool: what the model is told about it, and the check of a call's arguments.

use std::sync::{Arc, OnceLock};

use candor_protocol::ToolKind;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use crate::{Builtin, Dialect, Schema, clip, schema::reshape};

/// The longest tool name that every provider takes.
pub(crate) const MAX_NAME_BYTES: usize = 64;
pub(crate) const MAX_DESCRIPTION_BYTES: usize = 8 * 1024;
pub(crate) const MCP_PREFIX: &str = "mcp__";
/// How many times over the arguments may have been wrapped in a JSON string.
const MAX_ENCODINGS: usize = 3;
const MAX_EXAMPLE_BYTES: usize = 1024;
/// The largest whole number in a call of the server's own tools: small enough to add to any clock or offset.
const MAX_INTEGER: u32 = u32::MAX;

/// A tool that can be offered to the model.
#[derive(Debug)]
pub struct Definition {
    /// Legal for every provider.
    pub name: String,
    pub description: String,
    /// A JSON Schema of type `object`, as its author wrote it. A request takes [`Self::parameters_in`].
    pub parameters: Arc<RawValue>,
    pub kind: ToolKind,
    pub source: Source,
    /// Compiled at the first call. `None` for an MCP schema that we cannot compile: its server is
    /// then the only judge of the arguments.
    schema: OnceLock<Option<Schema>>,
    /// A right call, shown after a wrong one. Without it, one is guessed from the schema.
    example: Option<Value>,
    /// `parameters` in each [`Dialect`], made when a request first needs it.
    reshaped: [OnceLock<Arc<RawValue>>; 2],
}

/// Who runs a tool.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    /// One of the server's own tools.
    Server,
    /// Only in the frozen list of version 0.1.0 that [`builtins`](crate::builtins) returns. The server does not use it.
    Builtin(Builtin),
    Client,
    /// `tool` is the server's own name for it.
    Mcp {
        server: String,
        tool: String,
    },
}

impl Definition {
    pub(crate) fn new(name: String, description: String, parameters: &Value, kind: ToolKind, source: Source) -> Self {
        let parameters = to_raw_value(parameters).expect("a JSON value can be written as JSON");
        let (schema, reshaped) = Default::default();
        Self { name, description, parameters: parameters.into(), kind, source, schema, example: None, reshaped }
    }

    /// One of the server's own tools. Its calls may have no field that `parameters` lacks.
    pub fn server(name: &str, description: &str, parameters: &Value, kind: ToolKind, example: Value) -> Self {
        let definition = Self::new(name.to_owned(), description.to_owned(), parameters, kind, Source::Server);
        Self { example: Some(example), ..definition }
    }

    /// A tool that the session's client runs. `null` or `{}` as `parameters` means that it has none.
    pub fn client(name: &str, description: &str, parameters: &Value) -> Result<Self, String> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.chars().all(is_name_character) {
            return Err(format!(
                "the name {:?} must be 1 to {MAX_NAME_BYTES} ASCII letters, digits, `_` or `-`",
                clip(name, MAX_NAME_BYTES)
            ));
        }
        if Builtin::ALL.iter().any(|tool| tool.name() == name) {
            return Err(format!("`{name}` is a built-in tool; choose another name"));
        }
        if name.starts_with(MCP_PREFIX) {
            return Err(format!(
                "`{name}` starts with `{MCP_PREFIX}`, which is kept for MCP tools; choose another name"
            ));
        }
        if description.len() > MAX_DESCRIPTION_BYTES {
            return Err(format!("the description of `{name}` is over {MAX_DESCRIPTION_BYTES} bytes; shorten it"));
        }
        let parameters = match parameters {
            Value::Null => object_schema(Map::new()),
            Value::Object(keywords) => object_schema(keywords.clone()),
            _ => None,
        };
        let parameters = parameters.ok_or_else(|| {
            format!(
                r#"the parameters of `{name}` must be a JSON Schema like {{"type": "object", "properties": {{…}}}}"#
            )
        })?;
        let schema = Schema::compile(&parameters).map_err(|cause| format!("the parameters of `{name}`: {cause}"))?;
        Ok(Self {
            schema: OnceLock::from(Some(schema)),
            ..Self::new(name.to_owned(), description.to_owned(), &parameters, ToolKind::External, Source::Client)
        })
    }

    /// The schema as a provider that reads `dialect` takes it. Calls are still checked against the original.
    pub fn parameters_in(&self, dialect: Dialect) -> &Arc<RawValue> {
        self.reshaped[dialect as usize].get_or_init(|| {
            let changed = serde_json::from_str(self.parameters.get()).ok().and_then(|original: Value| {
                to_raw_value(&Some(reshape(&original, dialect)).filter(|reshaped| *reshaped != original)?).ok()
            });
            changed.map_or_else(|| self.parameters.clone(), Arc::from)
        })
    }

    /// The call's arguments as an object that fits the schema, or what to tell the model.
    ///
    /// Accepts what is plainly meant, such as `"5"` for `5`, or `file_path` for `path` in one of the server's own
    /// tools. Never repairs broken JSON: a call that was cut off could do something that the whole call would not.
    pub fn check(&self, arguments: &str) -> Result<Value, String> {
        let checked = parse(arguments).and_then(|value| match self.schema() {
            Some(schema) => schema.accept(value),
            None => Ok(value),
        });
        checked.map_err(|problems| {
            let name = &self.name;
            let advice = self.example().map(|call| format!("\nA right call: {call}"));
            let advice = advice.unwrap_or_default();
            format!("{name} did not run, because its arguments are wrong:\n{problems}{advice}")
        })
    }

    fn schema(&self) -> Option<&Schema> {
        let compile = || {
            let mut parameters = serde_json::from_str(self.parameters.get()).ok()?;
            if matches!(self.source, Source::Server | Source::Builtin(_)) {
                tighten(&mut parameters);
            }
            let schema = Schema::compile(&parameters).ok()?;
            Some(if self.source == Source::Server { schema.with_aliases() } else { schema })
        };
        self.schema.get_or_init(compile).as_ref()
    }

    fn example(&self) -> Option<String> {
        let example = self.example.clone().or_else(|| self.schema()?.example())?;
        Some(example.to_string()).filter(|text| text.len() <= MAX_EXAMPLE_BYTES)
    }
}

/// Refuses unknown fields, and whole numbers that an unsigned type could not hold. These bounds are not
/// worth the model's tokens, so they are checked and not shown.
fn tighten(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    if keywords.get("type").is_some_and(|kind| kind == "integer") {
        keywords.entry("minimum").or_insert(json!(0));
        keywords.insert("maximum".to_owned(), json!(MAX_INTEGER));
    }
    if let Some(items) = keywords.get_mut("items") {
        tighten(items);
    }
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        properties.values_mut().for_each(tighten);
        keywords.insert("additionalProperties".to_owned(), json!(false));
    }
}

pub(crate) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Fills in the two keywords that providers insist on. `None` if the schema is for another type.
pub(crate) fn object_schema(mut keywords: Map<String, Value>) -> Option<Value> {
    if *keywords.entry("type").or_insert("object".into()) != "object" {
        return None;
    }
    keywords.entry("properties").or_insert(Map::new().into());
    Some(keywords.into())
}

fn parse(arguments: &str) -> Result<Value, String> {
    let read = |text: &str| match text.trim() {
        "" => Ok(Value::Null),
        text => serde_json::from_str(text).map_err(|error| match error.is_eof() {
            true => "- The JSON is cut off. Send the whole call, in smaller parts if long.".to_owned(),
            false => format!("- They are not valid JSON: {error}."),
        }),
    };
    let mut value = read(arguments)?;
    for _ in 0..MAX_ENCODINGS {
        match value {
            Value::Null => return Ok(Map::new().into()),
            Value::Object(_) => return Ok(value),
            Value::String(inner) if inner.trim_start().starts_with(['{', '"']) || inner.is_empty() => {
                value = read(&inner)?;
            }
            _ => break,
        }
    }
    Err("- They must be one JSON object, with a field for each argument.".to_owned())
}

#[cfg(test)]
mod tests;
