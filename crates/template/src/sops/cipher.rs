//! One encrypted value: `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`.

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, Nonce};
use base64::prelude::{BASE64_STANDARD, Engine};

pub(super) struct Cipher(AesGcm<Aes256, U32>);

pub(super) struct Sealed<'a> {
    /// The ciphertext, then the tag.
    message: Vec<u8>,
    nonce: [u8; 32],
    pub(super) kind: &'a str,
}

impl<'a> Sealed<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let fields = text.strip_prefix("ENC[AES256_GCM,data:")?.strip_suffix(']')?;
        let (data, fields) = fields.split_once(",iv:")?;
        let (nonce, fields) = fields.split_once(",tag:")?;
        let (tag, kind) = fields.split_once(",type:")?;
        let decode = |field| BASE64_STANDARD.decode(field).ok();
        Some(Self { message: [decode(data)?, decode(tag)?].concat(), nonce: decode(nonce)?.try_into().ok()?, kind })
    }
}

impl Cipher {
    pub(super) fn new(data_key: &[u8]) -> Option<Self> {
        AesGcm::new_from_slice(data_key).ok().map(Self)
    }

    /// `place` is what the value was sealed for: the keys above it, each with a colon after it.
    pub(super) fn open(&self, sealed: &Sealed<'_>, place: &str) -> Option<Vec<u8>> {
        self.0.decrypt(&Nonce::from(sealed.nonce), Payload { msg: &sealed.message, aad: place.as_bytes() }).ok()
    }
}
