//! A render's receipt as a status holds it: deflated JSON, encrypted with the App's key, since the names in it can come
//! from a Secret.

use std::io::Write;

use aes_gcm::aead::Aead;
use aes_gcm::{Aes256Gcm, KeyInit, Nonce};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use davit_model::digest::DigestKey;
use davit_template::Receipt;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use sha2::{Digest, Sha256};

const NONCE_BYTES: usize = 12;
/// A status may hold four, and must stay small enough to store.
const MAX_BYTES: usize = 64 << 10;

fn derive(key: &DigestKey, purpose: &str) -> [u8; 32] {
    Sha256::digest(key.keyed(purpose)).into()
}

fn cipher(key: &DigestKey) -> Aes256Gcm {
    Aes256Gcm::new(&derive(key, "receipt key").into())
}

/// The nonce comes from the content, so that the same receipt leaves the status the same. `None` if it is too large.
pub(crate) fn seal(receipt: &Receipt, key: &DigestKey) -> Option<String> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&serde_json::to_vec(receipt).ok()?).ok()?;
    let plain = encoder.finish().ok().filter(|plain| plain.len() <= MAX_BYTES)?;
    let nonce = &derive(key, &format!("receipt nonce {}", hex::encode(Sha256::digest(&plain))))[..NONCE_BYTES];
    Some(BASE64.encode([nonce, &cipher(key).encrypt(Nonce::from_slice(nonce), &plain[..]).ok()?].concat()))
}

/// `None` if there is none, or it was altered or made with another key.
pub(crate) fn open(sealed: &str, key: &DigestKey) -> Option<Receipt> {
    let bytes = BASE64.decode(sealed).ok()?;
    let (nonce, encrypted) = bytes.split_at_checked(NONCE_BYTES)?;
    let plain = cipher(key).decrypt(Nonce::from_slice(nonce), encrypted).ok()?;
    serde_json::from_reader(std::io::BufReader::new(DeflateDecoder::new(&plain[..]))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_opens_only_whole_and_with_its_key() {
        let (key, mut receipt) = (DigestKey([7; 32]), Receipt::default());
        receipt.log = "a warning".into();
        let sealed = seal(&receipt, &key).unwrap();
        assert_eq!(seal(&receipt, &key).unwrap(), sealed);
        assert_eq!(open(&sealed, &key).unwrap().log, "a warning");
        assert!(open(&sealed, &DigestKey([8; 32])).is_none());
        assert!(open(&sealed[4..], &key).is_none() && open("", &key).is_none());
    }
}
