//! Signatures on the HTTP messages that davit sends and receives.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// Holds `sha256=` and the HMAC of the body, in hex.
pub const SIGNATURE_HEADER: &str = "x-signature";
const PREFIX: &str = "sha256=";

/// HMAC takes a key of any length, so this is never `None`.
fn mac(key: &[u8], body: &[u8]) -> Option<Hmac<Sha256>> {
    Some(Hmac::<Sha256>::new_from_slice(key).ok()?.chain_update(body))
}

pub fn sign(key: &[u8], body: &[u8]) -> String {
    mac(key, body).map(|mac| format!("{PREFIX}{}", hex::encode(mac.finalize().into_bytes()))).unwrap_or_default()
}

/// Takes the same time wherever the signature differs.
pub fn is_signed(key: &[u8], body: &[u8], signature: &str) -> bool {
    let given = signature.strip_prefix(PREFIX).and_then(|digits| hex::decode(digits).ok());
    mac(key, body).zip(given).is_some_and(|(mac, given)| mac.verify_slice(&given).is_ok())
}

/// Takes the same time wherever the two differ.
pub fn is_same_token(token: &[u8], given: &[u8]) -> bool {
    is_signed(token, token, &sign(token, given))
}

/// A token or an address from a Secret, without the mark and line end that an editor or `echo` adds.
pub fn trimmed(value: &[u8]) -> &[u8] {
    value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value).trim_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_is_hmac_sha256_of_the_body() {
        // Test case 2 of RFC 4231.
        let (key, body) = (b"Jefe", b"what do ya want for nothing?");
        let expected = "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
        assert_eq!(sign(key, body), expected);
        assert!(is_signed(key, body, expected) && !is_signed(key, b"other", expected));
        for wrong in ["", "sha256=", &expected[..expected.len() - 2], &expected[PREFIX.len()..]] {
            assert!(!is_signed(key, body, wrong), "{wrong}");
        }
    }

    #[test]
    fn a_token_is_compared_whole() {
        assert!(is_same_token(trimmed("\u{feff}abc\r\n".as_bytes()), b"abc"));
        assert!(["", "ab", "abcd", "abc\0"].iter().all(|given| !is_same_token(b"abc", given.as_bytes())));
    }
}
