//! The MCP servers that a session names: the operator's, and its own.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};
use utoipa::ToSchema;

use crate::Secret;

/// An entry of `mcp_servers`: the name of one of the operator's servers, or an object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum McpEntry {
    Name(String),
    Server(Box<McpServer>),
}

/// With a `command` or a `url`, a server of the session's own. With neither, the operator's server of that name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct McpServer {
    /// Its tools are called `mcp__NAME__TOOL`.
    pub name: String,
    /// A turn fails if the server cannot be reached. Otherwise it goes on without the server's tools.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    /// A program that speaks MCP on its standard input and output. It runs as the session's commands do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// No shell reads them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Variables for the `command` alone. They are secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, Secret>,
    /// A streamable HTTP endpoint that the session's commands could reach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Sent to the `url`. They are secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Secret>,
    /// For one call; 120 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 600)]
    pub timeout_seconds: Option<u64>,
    /// For starting or reaching the server, and again for listing its tools; 30 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 600)]
    pub connect_timeout_seconds: Option<u64>,
}

/// What a route shows of an entry that is more than a name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct McpServerView {
    pub name: String,
    pub required: bool,
    pub command: Option<String>,
    pub args: Vec<String>,
    /// Their names.
    pub env: Vec<String>,
    pub url: Option<String>,
    /// Their names.
    pub headers: Vec<String>,
}

impl McpServer {
    /// The operator's server of this name.
    pub fn named(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn is_own(&self) -> bool {
        self.command.is_some() || self.url.is_some()
    }

    pub fn is_only_a_name(&self) -> bool {
        *self == Self::named(self.name.clone())
    }

    pub fn has_secrets(&self) -> bool {
        !self.env.is_empty() || !self.headers.is_empty()
    }

    /// A checked server has only one of the two kinds.
    pub fn secrets_mut(&mut self) -> &mut BTreeMap<String, Secret> {
        if self.command.is_some() { &mut self.env } else { &mut self.headers }
    }
}

impl From<McpServer> for McpServerView {
    fn from(McpServer { name, required, command, args, env, url, headers, .. }: McpServer) -> Self {
        let (env, headers) = (env.into_keys().collect(), headers.into_keys().collect());
        Self { name, required, command, args, env, url, headers }
    }
}

impl From<McpEntry> for McpServer {
    fn from(entry: McpEntry) -> Self {
        match entry {
            McpEntry::Name(name) => Self::named(name),
            McpEntry::Server(server) => *server,
        }
    }
}

impl From<McpServer> for McpEntry {
    fn from(server: McpServer) -> Self {
        if server.is_only_a_name() { Self::Name(server.name) } else { Self::Server(server.into()) }
    }
}

/// By hand, since an untagged enum would not say which field of an object is wrong.
impl<'de> Deserialize<'de> for McpEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrObject;

        impl<'de> Visitor<'de> for NameOrObject {
            type Value = McpEntry;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("the name of an MCP server, or an object with a `name`")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<McpEntry, E> {
                Ok(McpEntry::Name(name.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<McpEntry, A::Error> {
                Deserialize::deserialize(MapAccessDeserializer::new(fields)).map(McpEntry::Server)
            }
        }

        deserializer.deserialize_any(NameOrObject)
    }
}

/// Reads and writes a list of servers as [`McpEntry`]s.
pub(crate) mod as_entries {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{McpEntry, McpServer};

    pub fn serialize<S: Serializer>(servers: &[McpServer], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(servers.iter().cloned().map(McpEntry::from))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<McpServer>, D::Error> {
        Ok(Vec::<McpEntry>::deserialize(deserializer)?.into_iter().map(McpServer::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use crate::SessionOptions;

    #[test]
    fn names_and_objects_share_one_list_on_the_wire() {
        let own = json!({"name": "own", "command": "notes", "args": ["--all"]});
        let listed = json!(["a", own, {"name": "b"}, {"name": "c", "required": true}]);
        let options: SessionOptions = from_value(json!({"mcp_servers": listed})).unwrap();
        assert_eq!(options.mcp_servers, ["a", "b"]);
        assert_eq!(options.mcp_details.len(), 2);
        assert_eq!(json!(options)["mcp_servers"], json!(["a", "b", own, {"name": "c", "required": true}]));
        assert_eq!(from_value::<SessionOptions>(json!(options)).unwrap(), options);
        assert!(from_value::<SessionOptions>(json!({"mcp_details": []})).is_err());
    }

    #[test]
    fn names_alone_are_a_list_of_strings() {
        let options = SessionOptions { mcp_servers: vec!["a".into()], ..SessionOptions::default() };
        assert_eq!(json!(options)["mcp_servers"], json!(["a"]));
        assert_eq!(json!(SessionOptions::default())["mcp_servers"], json!([]));
    }
}
