//! Public keys in PEM form.

use aws_lc_rs::signature::{self as algorithms, ParsedPublicKey, VerificationAlgorithm};
use base64::prelude::{BASE64_STANDARD, Engine};

const MAX_KEYS: usize = 32;
pub(super) const BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
const END: &str = "-----END PUBLIC KEY-----";

/// cosign 2 hashes with SHA-256 whatever the curve, and cosign 3 with the hash that matches it.
const ALGORITHMS: [&dyn VerificationAlgorithm; 6] = [
    &algorithms::ECDSA_P256_SHA256_ASN1,
    &algorithms::ECDSA_P384_SHA384_ASN1,
    &algorithms::ECDSA_P384_SHA256_ASN1,
    &algorithms::ECDSA_P521_SHA512_ASN1,
    &algorithms::ECDSA_P521_SHA256_ASN1,
    &algorithms::RSA_PKCS1_2048_8192_SHA256,
];

/// A SubjectPublicKeyInfo in DER.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PublicKey(Vec<u8>);

impl PublicKey {
    fn readings(&self) -> impl Iterator<Item = ParsedPublicKey> {
        ALGORITHMS.into_iter().filter_map(|algorithm| ParsedPublicKey::new(algorithm, &self.0).ok())
    }

    pub(super) fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        self.readings().any(|key| key.verify_sig(message, signature).is_ok())
    }
}

/// Other text is passed over, as the Secret that cosign makes also holds the private key and its password.
pub(super) fn parse<'a>(texts: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<PublicKey>, String> {
    let mut keys = Vec::new();
    for text in texts {
        for block in String::from_utf8_lossy(text).split(BEGIN).skip(1) {
            let number = keys.len() + 1;
            if number > MAX_KEYS {
                return Err(format!("the public keys exceed the limit of {MAX_KEYS}"));
            }
            let base64 = block.split_once(END).map(|(body, _)| String::from_iter(body.split_whitespace()));
            let der = base64.and_then(|base64| BASE64_STANDARD.decode(base64).ok());
            let key = PublicKey(der.ok_or_else(|| format!("public key {number} is not valid PEM"))?);
            if key.readings().next().is_none() {
                return Err(format!("public key {number} is not a supported type: ECDSA P-256, P-384, P-521, or RSA"));
            }
            keys.push(key);
        }
    }
    Ok(keys)
}
