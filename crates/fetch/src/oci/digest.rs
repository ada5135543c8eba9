//! Content digests.

use std::fmt;

use sha2::{Digest as _, Sha256, Sha512};

use crate::error::{Cause, one_line};

/// A well-formed `sha256:` or `sha512:` digest, and so safe to put in a URL.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Digest(String);

impl Digest {
    pub(crate) fn parse(text: &str) -> Result<Self, Cause> {
        let is_hex = |hex: &str| hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        match text.split_once(':').map(|(algorithm, hex)| (algorithm, hex.len(), is_hex(hex))) {
            Some(("sha256", 64, true) | ("sha512", 128, true)) => Ok(Self(text.to_owned())),
            _ => Err(Cause::Malformed(format!("{:?} is not a sha256 or sha512 digest", one_line(text)))),
        }
    }

    pub(crate) fn sha256(content: &[u8]) -> Self {
        Self(format!("sha256:{}", hex::encode(Sha256::digest(content))))
    }

    pub(crate) fn verify(&self, what: &'static str, content: &[u8]) -> Result<(), Cause> {
        let actual = if self.0.starts_with("sha512:") {
            format!("sha512:{}", hex::encode(Sha512::digest(content)))
        } else {
            Self::sha256(content).0
        };
        if actual == self.0 { Ok(()) } else { Err(Cause::DigestMismatch { what, expected: self.0.clone(), actual }) }
    }

    /// The tag that lists this digest's referrers where a registry has no API for them.
    pub(crate) fn referrers_tag(&self) -> String {
        self.0.replace(':', "-").chars().take("sha256-".len() + 64).collect()
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
