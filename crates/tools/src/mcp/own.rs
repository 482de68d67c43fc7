//! The settings of a server that a session describes itself.

use candor_protocol::{McpServer, Secret};

use super::http::refuse_reserved;
use super::settings::{ServerSettings, parse_url};

/// A runner keeps a silent connection for this long.
const MAX_TIMEOUT_SECONDS: u64 = 600;
const MAX_ARGUMENTS: usize = 256;
const MAX_COMMAND_LINE_BYTES: usize = 32 << 10;
const MAX_URL_BYTES: usize = 2048;

impl ServerSettings {
    /// The error says what is wrong, and quotes no value. With no [`relay`](Self::relay), the server is reached from
    /// this process, with its rights.
    pub fn of_session(server: &McpServer) -> Result<Self, String> {
        let reveal = |(name, value): (&String, &Secret)| (name.clone(), value.0.clone());
        let usual = Self::default();
        let settings = Self {
            command: server.command.clone(),
            args: server.args.clone(),
            env: server.env.iter().map(reveal).collect(),
            url: server.url.clone(),
            headers: server.headers.iter().map(reveal).collect(),
            timeout_seconds: server.timeout_seconds.unwrap_or(usual.timeout_seconds),
            connect_timeout_seconds: server.connect_timeout_seconds.unwrap_or(usual.connect_timeout_seconds),
            ..usual
        };
        refuse_reserved(settings.headers.keys().map(String::as_str))?;
        settings.check_bounds().and_then(|()| settings.check(&server.name)).map(|()| settings)
    }

    /// The host, as in a URL, and the port of its `url`.
    pub fn address(&self) -> Option<(String, u16)> {
        let url = parse_url(self.url.as_ref()?).ok()?;
        Some((url.host_str()?.to_owned(), url.port_or_known_default()?))
    }

    fn check_bounds(&self) -> Result<(), String> {
        let words = || self.command.iter().chain(&self.args);
        let timeouts = [self.timeout_seconds, self.connect_timeout_seconds];
        let url = self.url.as_deref().unwrap_or_default();
        Err(if !timeouts.iter().all(|seconds| (1..=MAX_TIMEOUT_SECONDS).contains(seconds)) {
            format!("`timeout_seconds` and `connect_timeout_seconds` must be from 1 to {MAX_TIMEOUT_SECONDS}")
        } else if self.args.len() > MAX_ARGUMENTS || words().map(String::len).sum::<usize>() > MAX_COMMAND_LINE_BYTES {
            format!("`command` and `args` may have {MAX_ARGUMENTS} arguments and {MAX_COMMAND_LINE_BYTES} bytes")
        } else if words().any(|word| word.contains('\0')) {
            "`command` and `args` cannot hold a NUL character".to_owned()
        } else if url.len() > MAX_URL_BYTES {
            format!("`url` may have {MAX_URL_BYTES} bytes")
        } else if parse_url(url).is_ok_and(|url| !url.username().is_empty() || url.password().is_some()) {
            "`url` is not kept secret, so put its credentials in `headers`".to_owned()
        } else {
            return Ok(());
        })
    }
}
