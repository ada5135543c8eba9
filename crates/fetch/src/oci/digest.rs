//! Content digests.

use std::fmt;

use oci_spec::image::DigestAlgorithm;
use sha2::{Digest as _, Sha256, Sha512};

use crate::error::{Cause, one_line};

/// A well-formed `sha256:` or `sha512:` digest, and so safe to put in a URL.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Digest(oci_spec::image::Digest);

impl Digest {
    pub(crate) fn parse(text: &str) -> Result<Self, Cause> {
        let parsed = text.parse().ok().map(Self);
        parsed
            .filter(|digest| matches!(digest.0.algorithm(), DigestAlgorithm::Sha256 | DigestAlgorithm::Sha512))
            .ok_or_else(|| Cause::Malformed(format!("{:?} is not a sha256 or sha512 digest", one_line(text))))
    }

    pub(crate) fn sha256(content: &[u8]) -> Result<Self, Cause> {
        Self::parse(&format!("sha256:{}", hex::encode(Sha256::digest(content))))
    }

    pub(crate) fn verify(&self, what: &'static str, content: &[u8]) -> Result<(), Cause> {
        let algorithm = self.0.algorithm();
        let hash = match algorithm {
            DigestAlgorithm::Sha512 => hex::encode(Sha512::digest(content)),
            _ => hex::encode(Sha256::digest(content)),
        };
        if hash == self.0.digest() {
            return Ok(());
        }
        Err(Cause::DigestMismatch { what, expected: self.to_string(), actual: format!("{algorithm}:{hash}") })
    }

    /// The tag that lists this digest's referrers where a registry has no API for them.
    pub(crate) fn referrers_tag(&self) -> String {
        format!("{}-{:.64}", self.0.algorithm(), self.0.digest())
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.as_ref()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
