//! The operator's description of one server.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;

use super::Relay;
use super::variables::is_ordinary;
use crate::definition::is_name_character;

/// Leaves room for the tool's own name in `mcp__SERVER__TOOL`.
const MAX_NAME_BYTES: usize = 24;
const MAX_TIMEOUT_SECONDS: u64 = 24 * 60 * 60;

/// One `[mcp.NAME]` table: either a `command` or a `url`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ServerSettings {
    /// The program that speaks MCP on its stdin and stdout. No shell reads it.
    pub command: Option<String>,
    pub args: Vec<String>,
    pub cwd: Option<PathBuf>,
    /// Starts the program in each session's workspace, in place of `cwd`.
    pub in_workspace: bool,
    /// Variables to set for the program, beside `PATH` and `HOME`.
    pub env: BTreeMap<String, String>,
    /// Variables to copy to the program from Candor's own environment.
    pub pass_env: Vec<String>,
    /// A streamable HTTP endpoint.
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Headers whose values are secret, each with the variable that holds it.
    pub headers_env: BTreeMap<String, String>,
    /// The variable that holds the token for `Authorization: Bearer`.
    pub bearer_token_env: Option<String>,
    /// For one call.
    pub timeout_seconds: u64,
    /// For starting or reaching the server, and again for listing its tools.
    pub connect_timeout_seconds: u64,
    /// For a session's own server: it starts the `command`, or connects to the `url`, in place of this process.
    #[serde(skip)]
    pub relay: Option<Arc<Relay>>,
}

// Programs written for version 0.1.0 may use it in `catch_unwind`.
impl std::panic::UnwindSafe for ServerSettings {}
impl std::panic::RefUnwindSafe for ServerSettings {}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            cwd: None,
            in_workspace: false,
            env: BTreeMap::new(),
            pass_env: Vec::new(),
            url: None,
            headers: BTreeMap::new(),
            headers_env: BTreeMap::new(),
            bearer_token_env: None,
            timeout_seconds: 120,
            connect_timeout_seconds: 30,
            relay: None,
        }
    }
}

/// Shows nothing, since arguments, URLs and headers all may hold keys.
impl fmt::Debug for ServerSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ServerSettings").finish_non_exhaustive()
    }
}

impl ServerSettings {
    /// Says what is wrong with the table `[mcp.NAME]`, without quoting a value.
    pub fn validate(&self, name: &str) -> Result<(), String> {
        self.check(name).map_err(|problem| format!("[mcp.{name}]: {problem}"))
    }

    pub(super) fn check(&self, name: &str) -> Result<(), String> {
        check_name(name).and_then(|()| self.check_transport()).and_then(|()| self.check_values())
    }

    /// The variables of Candor's environment that this table reads, and that may hold a secret. Commands must not inherit them.
    pub fn secret_variables(&self) -> Vec<String> {
        let headers = self.headers_env.values().chain(&self.bearer_token_env);
        self.pass_env.iter().filter(|name| !is_ordinary(name)).chain(headers).cloned().collect()
    }

    /// The settings for a session whose workspace is `folder`. Without this, a server `in_workspace` does not start.
    pub fn for_workspace(&self, folder: &Path) -> Self {
        Self { cwd: if self.in_workspace { Some(folder.to_owned()) } else { self.cwd.clone() }, ..self.clone() }
    }

    pub(super) fn call_timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds)
    }

    pub(super) fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.connect_timeout_seconds)
    }

    fn check_transport(&self) -> Result<(), String> {
        let (chosen, others) = match (&self.command, &self.url) {
            (Some(command), None) if !command.trim().is_empty() => (
                "command",
                vec![
                    ("headers", !self.headers.is_empty()),
                    ("headers_env", !self.headers_env.is_empty()),
                    ("bearer_token_env", self.bearer_token_env.is_some()),
                ],
            ),
            (None, Some(url)) => {
                parse_url(url)?;
                let others = vec![
                    ("args", !self.args.is_empty()),
                    ("cwd", self.cwd.is_some()),
                    ("in_workspace", self.in_workspace),
                    ("env", !self.env.is_empty()),
                    ("pass_env", !self.pass_env.is_empty()),
                ];
                ("url", others)
            }
            _ => return Err("set either `command` or `url`, and not both".to_owned()),
        };
        match others.into_iter().find(|&(_, is_set)| is_set) {
            Some((key, _)) => Err(format!("`{key}` has no meaning with `{chosen}`; remove it")),
            None => Ok(()),
        }
    }

    fn check_values(&self) -> Result<(), String> {
        for (key, seconds) in
            [("timeout_seconds", self.timeout_seconds), ("connect_timeout_seconds", self.connect_timeout_seconds)]
        {
            if !(1..=MAX_TIMEOUT_SECONDS).contains(&seconds) {
                return Err(format!("`{key}` must be from 1 to {MAX_TIMEOUT_SECONDS}"));
            }
        }
        if self.in_workspace && self.cwd.is_some() {
            return Err("set either `cwd` or `in_workspace`, and not both".to_owned());
        }
        let is_legal = |name: &String| !name.is_empty() && !name.contains(['=', '\0']);
        if !self.secret_variables().iter().chain(&self.pass_env).chain(self.env.keys()).all(is_legal) {
            return Err("a variable's name must not be empty or hold `=`".to_owned());
        }
        let secret = self.headers_env.keys().map(|name| (name, ""));
        let plain = self.headers.iter().map(|(name, value)| (name, value.as_str()));
        plain.chain(secret).try_for_each(|(name, value)| header(name, value).map(drop))
    }
}

/// With no `__` inside and no `_` at the end, two servers' tools can never share a name.
fn check_name(name: &str) -> Result<(), String> {
    let is_legal = (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_name_character);
    if is_legal && !name.contains("__") && !name.ends_with('_') {
        return Ok(());
    }
    Err(format!("the name must be 1 to {MAX_NAME_BYTES} ASCII letters, digits, `-` or single `_`, and not end in `_`"))
}

pub(super) fn parse_url(url: &str) -> Result<Url, String> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "`url` must be a whole http:// or https:// address".to_owned())
}

pub(super) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let illegal = || format!("the header `{name}` has a character that HTTP does not allow");
    let mut value = HeaderValue::from_str(value).map_err(|_| illegal())?;
    value.set_sensitive(true);
    Ok((name.parse().map_err(|_| illegal())?, value))
}

/// Reads a variable that the settings name.
pub(super) fn variable(name: &str) -> Result<String, String> {
    std::env::var(name).map_err(|cause| match cause {
        std::env::VarError::NotPresent => format!("the variable {name} is not set in Candor's environment"),
        std::env::VarError::NotUnicode(_) => format!("the variable {name} in Candor's environment is not UTF-8"),
    })
}
