//! Serde's `with` modules, for values that cross the network to a runner and have no JSON form of their own.

/// Bytes, as base64.
pub mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &impl AsRef<[u8]>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: From<Vec<u8>>>(deserializer: D) -> Result<T, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(T::from).map_err(de::Error::custom)
    }
}

/// An `ErrorKind`, as its name, since a node's and a runner's systems may number errors differently. One that no error
/// number stands for becomes `Other`.
pub mod error_kind {
    use std::io::{Error, ErrorKind};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    const LAST_NUMBER: i32 = 133;

    pub fn serialize<S: Serializer>(kind: &ErrorKind, serializer: S) -> Result<S::Ok, S::Error> {
        format!("{kind:?}").serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ErrorKind, D::Error> {
        let name = String::deserialize(deserializer)?;
        let mut kinds = (1..=LAST_NUMBER).map(|number| Error::from_raw_os_error(number).kind());
        Ok(kinds.find(|kind| format!("{kind:?}") == name).unwrap_or(ErrorKind::Other))
    }
}

/// An `io::Error`, as its kind.
pub mod io_error {
    use std::io::Error;

    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(error: &Error, serializer: S) -> Result<S::Ok, S::Error> {
        super::error_kind::serialize(&error.kind(), serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Error, D::Error> {
        super::error_kind::deserialize(deserializer).map(Error::from)
    }
}

/// One of the program's own sentences. Serde would try to borrow a field that is spelt `&'static str` from its input.
pub type Sentence = &'static str;

/// Reads a text that must be among `known`, so that no text from outside passes for the program's own.
pub fn one_of<'de, D: serde::Deserializer<'de>>(
    known: &[Sentence],
    deserializer: D,
) -> Result<Option<Sentence>, D::Error> {
    let text: String = serde::Deserialize::deserialize(deserializer)?;
    Ok(known.iter().copied().find(|&known| known == text))
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use serde_json::{json, value::Serializer};

    use super::error_kind;

    #[test]
    fn an_error_kind_travels_by_name() {
        assert_eq!(error_kind::serialize(&ErrorKind::QuotaExceeded, Serializer).unwrap(), "QuotaExceeded");
        assert_eq!(error_kind::deserialize(json!("QuotaExceeded")).unwrap(), ErrorKind::QuotaExceeded);
        assert_eq!(error_kind::deserialize(json!("FromALaterRelease")).unwrap(), ErrorKind::Other);
    }
}
