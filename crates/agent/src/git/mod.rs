//! The session option `git`: what is a sound URL, ref and token, the command that clones, and why that failed.

mod credentials;
mod failure;

use std::path::PathBuf;

use candor_commands::Command;
use candor_protocol::GitOptions;
use reqwest::Url;

use crate::Refusal;

pub use credentials::{Credentials, check_token};
pub use failure::explain;

const MAX_URL_BYTES: usize = 2048;
const MAX_REF_BYTES: usize = 255;
const MAX_DEPTH: u64 = 1_000_000;

/// Works in any shell that `commands.shell` may name.
const LAUNCHER: &str = r#"/bin/sh -c 'eval "$CANDOR_CLONE"'"#;

/// Refuses what git could read as an option, a pattern or a program to run. It puts the URL in its normal form, so that
/// git and this server cannot differ on its host, and returns the folder that a `file://` URL names.
pub fn check(source: &mut GitOptions) -> Result<Option<PathBuf>, Refusal> {
    Refusal::bound("git.url", Some(&source.url), MAX_URL_BYTES)?;
    Refusal::bound("git.ref", source.reference.as_deref(), MAX_REF_BYTES)?;
    let url = parse_url(source.url.trim()).map_err(|fix| Refusal::invalid("git.url", fix))?;
    if source.reference.as_deref().is_some_and(|name| !is_ref_name(name)) {
        return Err(Refusal::invalid("git.ref", "expected the name of a branch or a tag, or a commit's id"));
    }
    source.depth.map_or(Ok(()), |depth| Refusal::within("git.depth", depth.into(), MAX_DEPTH))?;
    source.url = url.to_string();
    if url.scheme() != "file" {
        return Ok(None);
    }
    url.to_file_path().map(Some).map_err(|()| Refusal::invalid("git.url", "a file:// URL takes no host"))
}

/// No error quotes the URL, which may hold a password.
fn parse_url(text: &str) -> Result<Url, String> {
    let expected = "expected a URL that starts with https://, http:// or file://";
    let url = Url::parse(text).map_err(|cause| format!("{expected} ({cause})"))?;
    let fix = if !["https", "http", "file"].contains(&url.scheme()) {
        format!("{expected}. SSH and git's other transports are not supported")
    } else if !url.username().is_empty() || url.password().is_some() {
        "the URL would be stored in .git/config, so it must hold no credentials. Give them as `git.token`".to_owned()
    } else if url.query().is_some() || url.fragment().is_some() || text.contains(char::is_control) {
        "expected no `?`, `#` or control character. A branch goes in `git.ref`".to_owned()
    } else if url.domain().is_some_and(|host| !host.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c))) {
        // To git's configuration a `*` means any host.
        "expected a host of letters, digits, `-` and `.`".to_owned()
    } else {
        return Ok(url);
    };
    Err(fix)
}

/// The rules of `git check-ref-format`, and no `-` or `+` first, which would make it an option or a refspec.
fn is_ref_name(name: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.split('/').all(is_part)
        && !name.starts_with(['-', '+'])
        && !name.ends_with('.')
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && ["..", "@{"].iter().all(|odd| !name.contains(odd))
}

/// The command that clones a [checked](check) source into an empty workspace. The URL and the ref reach it as variables.
pub fn clone_command(source: &GitOptions, timeout_seconds: u64) -> Command {
    let protocols = if source.url.starts_with("file:") { "file" } else { "http:https" };
    let env = [
        ("CANDOR_CLONE", include_str!("clone.sh")),
        ("CANDOR_CLONE_URL", &source.url),
        ("CANDOR_CLONE_REF", source.reference.as_deref().unwrap_or_default()),
        ("CANDOR_CLONE_DEPTH", &source.depth.map(|depth| depth.to_string()).unwrap_or_default()),
        ("GIT_ALLOW_PROTOCOL", protocols),
        // `explain` reads git's messages.
        ("LC_ALL", "C"),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()));
    Command { script: LAUNCHER.into(), env: env.into(), timeout_seconds: Some(timeout_seconds), ..Command::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(url: &str, reference: Option<&str>) -> Result<String, String> {
        let mut source = GitOptions { url: url.into(), reference: reference.map(Into::into), depth: None, token: None };
        check(&mut source).map(|_| source.url).map_err(|refusal| refusal.detail)
    }

    #[test]
    fn a_url_is_only_ever_an_address() {
        assert_eq!(checked(" HTTPS://Example.com:443/a b.git", None).unwrap(), "https://example.com/a%20b.git");
        let wrong = [
            "",
            "--upload-pack=x",
            "ext::sh -c x",
            "git@example.com:a.git",
            "ssh://example.com/a",
            "/srv/a.git",
            "file://example.com/a",
            "https://CANARY@example.com/a",
            "https://me:CANARY@example.com/a",
            "https://example.com/a?token=CANARY",
            "https://example.com/a\nb",
            "https://*.example.com/a",
        ];
        for url in wrong {
            let detail = checked(url, None).unwrap_err();
            assert!(detail.starts_with("git.url: ") && !detail.contains("CANARY"), "{url}: {detail}");
        }
    }

    #[test]
    fn a_ref_is_only_ever_a_name() {
        for name in ["main", "feature/é", "v1.2.3", "refs/pull/7/head", "0123abc", "a$(b);'c'"] {
            assert!(checked("https://example.com/a", Some(name)).is_ok(), "{name}");
        }
        for name in ["", "-b", "+a", "a:b", "a*", "a b", "a..b", "a/", "a^", "a@{1}", ".a", "a.lock", "a\n"] {
            assert!(checked("https://example.com/a", Some(name)).unwrap_err().starts_with("git.ref: "), "{name}");
        }
    }
}
