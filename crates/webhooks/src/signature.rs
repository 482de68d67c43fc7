//! Symmetric signatures, as version 1.0.0 of Standard Webhooks specifies them.

use std::ops::RangeInclusive;

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;

const PREFIX: &str = "whsec_";
const SECRET_BYTES: RangeInclusive<usize> = 24..=64;

/// The key that a receiver's messages are signed with.
#[derive(Clone)]
pub struct SigningKey(hmac::Key);

impl SigningKey {
    /// The error never quotes `text`.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let bytes = text.trim().strip_prefix(PREFIX).and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        let bytes = bytes.filter(|bytes| SECRET_BYTES.contains(&bytes.len())).ok_or(
            "expected `whsec_` and 24 to 64 bytes in base64. Make one with: echo whsec_$(openssl rand -base64 32)",
        )?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    /// The value of `webhook-signature`.
    pub fn sign(&self, id: &str, unix_seconds: u64, body: &str) -> String {
        let tag = hmac::sign(&self.0, format!("{id}.{unix_seconds}.{body}").as_bytes());
        format!("v1,{}", BASE64_STANDARD.encode(tag))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_signs_the_example_that_the_reference_libraries_test() {
        let secret = SigningKey::parse("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let signature = secret.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, r#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }

    #[test]
    fn a_secret_has_the_prefix_and_24_to_64_bytes() {
        let of = |bytes| format!("whsec_{}", BASE64_STANDARD.encode(vec![7; bytes]));
        let verdicts = [of(23), of(24), of(64), of(65), of(32).replace(PREFIX, ""), "whsec_!".repeat(8)];
        assert_eq!(verdicts.map(|text| SigningKey::parse(&text).is_ok()), [false, true, true, false, false, false]);
    }
}
