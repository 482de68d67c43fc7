//! The `[[hooks]]` tables, and their checks.

use std::{sync::Arc, time::Duration};

use reqwest::{Url, header::HeaderValue};
use serde::{Deserialize, Serialize};

use super::{Hook, transport::Transport};
use crate::rules::Glob;

const DEFAULT_TIMEOUT_SECONDS: u64 = 10;
const MAX_TIMEOUT_SECONDS: u64 = 300;

/// One `[[hooks]]` table. It binds every tenant's sessions.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookSettings {
    pub on: HookPoint,
    /// Globs for the tools whose calls it is asked about. By default, all.
    pub tools: Option<Vec<String>>,
    pub timeout_seconds: Option<u64>,
    /// A program and its arguments.
    pub command: Option<Vec<String>>,
    pub url: Option<String>,
    /// The variable that holds a bearer token for `url`.
    pub token_env: Option<String>,
}

/// When a hook is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookPoint {
    Prompt,
    BeforeTool,
    AfterTool,
}

impl HookSettings {
    /// The error is the key that is wrong, and the fix.
    pub(super) fn build(&self, variable: &dyn Fn(&str) -> Option<String>) -> Result<Hook, (&'static str, String)> {
        let seconds = self.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if !(1..=MAX_TIMEOUT_SECONDS).contains(&seconds) {
            return Err(("timeout_seconds", format!("expected a number from 1 to {MAX_TIMEOUT_SECONDS}")));
        }
        if self.tools.as_ref().is_some_and(|tools| tools.is_empty() || self.on == HookPoint::Prompt) {
            return Err(("tools", "name at least one tool, or leave it out. A `prompt` hook has none".to_owned()));
        }
        let tools = self.tools.iter().flatten().map(|tool| Glob::new(&tool.trim().to_lowercase()));
        let tools = tools.collect::<Result<_, _>>().map_err(|fix| ("tools", fix))?;
        Ok(Hook { on: self.on, tools, timeout: Duration::from_secs(seconds), transport: self.transport(variable)? })
    }

    fn transport(&self, variable: &dyn Fn(&str) -> Option<String>) -> Result<Transport, (&'static str, String)> {
        let wrong = |key, fix: &str| (key, fix.to_owned());
        match (&self.command, &self.url) {
            (Some(_), None) if self.token_env.is_some() => Err(wrong("token_env", "it goes only with `url`")),
            (Some(line), None) if !line.is_empty() => Ok(Transport::Command(line.clone())),
            (None, Some(url)) => {
                let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                let url = url.ok_or_else(|| wrong("url", "expected an http or https URL"))?;
                let bearer = |name: &String| {
                    let header = HeaderValue::from_str(&format!("Bearer {}", variable(name.trim())?));
                    header.ok()
                };
                let unset = || wrong("token_env", "that variable is not set, or holds no token");
                let token = self.token_env.as_ref().map(|name| bearer(name).ok_or_else(unset)).transpose()?;
                Ok(Transport::Url { url, token, client: Arc::default() })
            }
            _ => Err(wrong("command", "give either `command`, as a program and its arguments, or `url`")),
        }
    }
}
