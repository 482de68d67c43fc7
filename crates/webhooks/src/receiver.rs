//! Receivers: the operator's, from the settings, and tenants' own, from their policies.

use std::{fmt, sync::Arc};

use candor_protocol::{Webhook, WebhookEvent, hosts::Host};
use candor_store::TenantId;
use reqwest::Url;

use crate::{WebhookSettings, short_digest, signature::SigningKey};

/// In the settings, and in one tenant's policy.
pub const MAX_RECEIVERS: usize = 8;
const MAX_URL_BYTES: usize = 2048;
/// How the id of an operator's receiver begins. A tenant's is hex digits alone.
const OPERATOR: &str = "operator-";

/// Where messages go, and how they are signed.
#[derive(Clone)]
pub struct Receiver {
    /// Made from the URL, so that the outbox holds none and a new secret keeps the queue.
    pub id: String,
    pub url: Url,
    pub secret: SigningKey,
}

/// A wrong value in a list of webhooks. It quotes neither a URL nor a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{field}` is wrong: {fix}")]
pub struct Mistake {
    /// Such as `webhooks[0].url`.
    pub field: String,
    pub fix: String,
}

/// The operator's receivers, each with the events that it wants. Clones share them.
#[derive(Clone, Default)]
pub struct Receivers(Arc<[(Receiver, Vec<WebhookEvent>)]>);

/// A webhook of a tenant's policy, once checked.
pub struct TenantWebhook {
    pub receiver: String,
    /// In its one spelling.
    pub url: String,
}

impl Receiver {
    /// All of the URL that may be logged: a password or a token can be anywhere else in it.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

pub fn is_operators(receiver: &str) -> bool {
    receiver.starts_with(OPERATOR)
}

impl Mistake {
    pub fn at(place: usize, field: &str, fix: impl fmt::Display) -> Self {
        Self { field: format!("webhooks[{place}].{field}"), fix: fix.to_string() }
    }
}

impl Receivers {
    /// `variable` reads the environment.
    pub fn new(settings: &[WebhookSettings], variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, Mistake> {
        let urls = check_list(settings.iter().map(|each| (each.url.as_str(), each.events.as_slice())))?;
        let receivers = settings.iter().zip(urls).enumerate().map(|(place, (each, url))| {
            // The name is not quoted, in case it is the secret itself.
            let text = variable(each.secret_env.trim()).ok_or("expected the name of a variable that is set");
            let secret = text.and_then(|text| SigningKey::parse(&text));
            let secret = secret.map_err(|fix| Mistake::at(place, "secret_env", fix))?;
            let id = format!("{OPERATOR}{}", short_digest("", url.as_str()));
            Ok((Receiver { id, url, secret }, each.events.clone()))
        });
        receivers.collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The ids of those that want this event.
    pub fn wanting(&self, event: WebhookEvent) -> Vec<String> {
        self.0.iter().filter(|(_, events)| events.contains(&event)).map(|(receiver, _)| receiver.id.clone()).collect()
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Receiver> {
        self.0.iter().map(|(receiver, _)| receiver).find(|receiver| receiver.id == id)
    }
}

impl TenantWebhook {
    /// Checks a policy's list, and gives an item for each of its own.
    pub fn check_all(tenant: &TenantId, webhooks: &[Webhook]) -> Result<Vec<Self>, Mistake> {
        let urls = check_list(webhooks.iter().map(|each| (each.url.as_str(), each.events.as_slice())))?;
        let checked = webhooks.iter().zip(urls).enumerate().map(|(place, (each, url))| {
            each.secret
                .as_deref()
                .map(SigningKey::parse)
                .transpose()
                .map_err(|fix| Mistake::at(place, "secret", fix))?;
            Ok(Self { receiver: short_digest(tenant.as_str(), url.as_str()), url: url.into() })
        });
        checked.collect()
    }
}

fn check_list<'a>(list: impl ExactSizeIterator<Item = (&'a str, &'a [WebhookEvent])>) -> Result<Vec<Url>, Mistake> {
    if list.len() > MAX_RECEIVERS {
        return Err(Mistake { field: "webhooks".into(), fix: format!("expected at most {MAX_RECEIVERS}") });
    }
    let mut urls = Vec::new();
    for (place, (url, events)) in list.enumerate() {
        let url = parse_url(url).map_err(|fix| Mistake::at(place, "url", fix))?;
        if urls.contains(&url) {
            return Err(Mistake::at(place, "url", "it is listed twice. Give one entry all of the events"));
        }
        if events.is_empty() {
            return Err(Mistake::at(place, "events", "expected at least one. Leave it out for the default"));
        }
        urls.push(url);
    }
    Ok(urls)
}

/// A host is spelt as in `allowed_hosts`, so that no address can pass for a name.
fn parse_url(text: &str) -> Result<Url, String> {
    if text.len() > MAX_URL_BYTES {
        return Err(format!("expected at most {MAX_URL_BYTES} bytes"));
    }
    let expected = "expected a URL that begins with https:// or http://";
    let url = Url::parse(text).map_err(|cause| format!("{expected} ({cause})"))?;
    let host = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https")).ok_or(expected)?;
    host.parse::<Host>()?;
    // The parser has already turned 127.1 and 2130706433 into 127.0.0.1.
    if host.parse::<std::net::Ipv4Addr>().is_ok() && host_as_written(text) != Some(host) {
        return Err("write an IPv4 address as four decimal numbers, with no leading zeros".into());
    }
    if url.port() == Some(0) { Err("expected a port from 1 to 65535".into()) } else { Ok(url) }
}

/// What stands between the scheme or the credentials, and the port or the path. Not for an IPv6 address.
fn host_as_written(url: &str) -> Option<&str> {
    let authority = url.trim().split_once("://")?.1.split(['/', '\\', '?', '#']).next()?;
    authority.rsplit('@').next()?.split(':').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(tenant: &str, urls: &[&str]) -> Result<Vec<String>, Mistake> {
        let webhook = |url: &&str| Webhook { url: (*url).into(), secret: None, events: WebhookEvent::defaults() };
        let webhooks: Vec<_> = urls.iter().map(webhook).collect();
        let checked = TenantWebhook::check_all(&tenant.parse().unwrap(), &webhooks)?;
        Ok(checked.into_iter().map(|each| each.receiver).collect())
    }

    #[test]
    fn a_wrong_url_is_refused_with_its_fix_and_is_not_quoted() {
        let long = format!("https://a.test/{}", "CANARY".repeat(400));
        let cases = [
            ("a.test/CANARY", "begins with"),
            ("ftp://a.test/CANARY", "begins with"),
            ("http://u:CANARY@", "empty host"),
            ("http://a.test:0/CANARY", "port from"),
            ("http://2130706433/CANARY", "four decimal"),
            ("http://0x7f.1/CANARY", "four decimal"),
            ("http://a..test/CANARY", "letters"),
            (&long, "2048"),
        ];
        for (url, fix) in cases {
            let mistake = check("acme", &["https://a.test", url]).unwrap_err();
            assert_eq!(mistake.field, "webhooks[1].url");
            assert!(mistake.fix.contains(fix) && !mistake.fix.contains("CANARY"), "{mistake}");
        }
    }

    #[test]
    fn a_receiver_is_one_tenants_url_however_it_is_spelt() {
        assert_eq!(check("acme", &["https://A.test:443"]), check("acme", &["https://a.test/"]));
        assert_ne!(check("acme", &["https://a.test/"]), check("other", &["https://a.test/"]));
        assert!(check("acme", &["https://A.test", "https://a.test/"]).unwrap_err().fix.contains("twice"));
        assert_eq!(check("acme", &["http://127.0.0.1:81/a", "http://[::1]/", "https://u:p@a.test"]).unwrap().len(), 3);
        assert_eq!(check("acme", &["https://a.test"; 9]).unwrap_err().fix, "expected at most 8");
    }
}
