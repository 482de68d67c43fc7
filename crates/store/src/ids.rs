//! Names for tenants, sessions and nodes, and the random bytes and hashes that other ids are made of.

use std::{fmt, str::FromStr, sync::Arc};

use candor_protocol::{EventId, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{
    db::{Arg, Columns, FromRow, ToArg},
    error::Result,
};

const MAX_NAME_BYTES: usize = 64;

/// No tenant can take this name, because a tenant's begins with a letter or a digit.
const LOCAL: &str = "_local";

/// A tenant's name. It is safe in a path, a header and a log line.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct TenantId(Arc<str>);

/// The text cannot be a tenant's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error(
    "a tenant's name is 1 to {MAX_NAME_BYTES} ASCII letters, digits, `-`, `_` or `.`, \
     and begins with a letter or a digit"
)]
pub struct BadName;

impl TenantId {
    /// The owner of a one-person server.
    pub fn local() -> Self {
        Self(LOCAL.into())
    }

    /// Checks a name from outside. The result is never [`TenantId::local`].
    pub fn parse(name: &str) -> Result<Self, BadName> {
        let valid = name.len() <= MAX_NAME_BYTES
            && name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        valid.then(|| Self(name.into())).ok_or(BadName)
    }

    /// Whether this is [`TenantId::local`].
    pub fn is_local(&self) -> bool {
        self.as_str() == LOCAL
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for TenantId {
    type Err = BadName;

    fn from_str(name: &str) -> Result<Self, BadName> {
        Self::parse(name)
    }
}

impl fmt::Display for TenantId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Reads back what was serialized, the local tenant included. A name from a client goes through [`TenantId::parse`].
impl<'de> Deserialize<'de> for TenantId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.as_str() {
            LOCAL => Ok(Self::local()),
            name => Self::parse(name).map_err(de::Error::custom),
        }
    }
}

impl ToArg for TenantId {
    fn to_arg(&self) -> Arg<'_> {
        self.as_str().to_arg()
    }
}

impl FromRow for TenantId {
    fn from_row(row: &mut Columns) -> Result<Self> {
        row.read::<String>().map(|name| Self(name.into()))
    }
}

macro_rules! number {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl ToArg for $name {
            const NULL: Arg<'static> = i64::NULL;

            fn to_arg(&self) -> Arg<'_> {
                self.0.to_arg()
            }
        }

        impl FromRow for $name {
            fn from_row(row: &mut Columns) -> Result<Self> {
                row.read().map(Self)
            }
        }
    };
}

number!(
    /// A session's number in the store. Later sessions have higher ones, and none is used twice.
    SessionKey
);
number!(
    /// One incarnation of a node, and so the token that fences its appends.
    NodeId
);

impl SessionKey {
    pub(crate) const MAX: Self = Self(i32::MAX as i64);
    pub(crate) const MAX_EVENT: EventId = u32::MAX as EventId;

    /// The key of a record in the `records` table. One integer keeps a session's records together at the least cost.
    pub(crate) fn place(self, event: EventId) -> i64 {
        let session = if (0..=Self::MAX.0).contains(&self.0) { self.0 } else { 0 };
        session << 32 | event.min(Self::MAX_EVENT) as i64
    }

    pub(crate) fn event_at(place: i64) -> EventId {
        place as EventId & Self::MAX_EVENT
    }
}

/// Bytes from the operating system's generator.
pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes)
        .expect("the operating system gives random bytes");
    bytes
}

/// A random id that begins with the time, so that ids list in order of age.
pub(crate) fn dated_id(kind: &str, at: Timestamp) -> String {
    format!("{kind}_{:012x}{}", at.0, hex::encode(random::<6>()))
}

/// SHA-256, in lower-case hex.
pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes.as_ref()))
}
