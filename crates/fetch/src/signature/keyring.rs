//! OpenPGP public keys, as `gpg --export` writes them with or without `--armor`.

use std::sync::Arc;

use pgp::composed::{Deserializable, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{PublicKey, Signature, SignatureType};
use pgp::types::{KeyDetails, Tag, Timestamp};

use crate::fingerprint;

pub(super) const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
/// The first byte of a public key packet, in each way of writing its length.
const PACKET_STARTS: [u8; 4] = [0x98, 0x99, 0x9a, 0xc6];
const MAX_KEYS: usize = 32;
const MAX_BYTES: usize = 256 << 10;
const WEAK_HASHES: [HashAlgorithm; 3] = [HashAlgorithm::Md5, HashAlgorithm::Sha1, HashAlgorithm::Ripemd160];

pub(super) struct Keyring {
    /// The fingerprint of the text that the keys were read from.
    source: [u8; 32],
    keys: Arc<[SignedPublicKey]>,
    now: Timestamp,
}

impl Keyring {
    /// Passes over other values. The parser's message is left out, as it can quote the Secret.
    pub(super) fn parse<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> Result<Option<Self>, String> {
        let exports = Vec::from_iter(values.into_iter().flat_map(exports));
        if exports.iter().map(Vec::len).sum::<usize>() > MAX_BYTES {
            let limit = MAX_BYTES >> 10;
            return Err(format!("the PGP keys exceed the size limit of {limit} KiB; export them with export-minimal"));
        }
        let mut keys = Vec::new();
        for export in &exports {
            let damaged = || "a PGP public key is damaged".to_owned();
            let (read, _) = SignedPublicKey::from_reader_many_buf(&export[..]).map_err(|_| damaged())?;
            let read = read.take(MAX_KEYS + 1).collect::<Result<Vec<_>, _>>();
            keys.extend(read.ok().filter(|read| !read.is_empty()).ok_or_else(damaged)?);
            if keys.len() > MAX_KEYS {
                return Err(format!("the PGP keys exceed the limit of {MAX_KEYS}"));
            }
        }
        Ok((!keys.is_empty()).then(|| Self { source: fingerprint(&exports), keys: keys.into(), now: Timestamp::now() }))
    }

    pub(super) fn as_of_now(&self) -> Self {
        Self { source: self.source, keys: self.keys.clone(), now: Timestamp::now() }
    }

    /// Also changes when a key expires, which ends the verdicts that are cached for it.
    pub(super) fn id(&self) -> [u8; 32] {
        fingerprint((self.source, self.keys.iter().map(|key| passed_dates(key, self.now)).sum::<usize>()))
    }

    /// As in Helm, the key must be good now: whoever holds a key can put any date into a signature.
    pub(super) fn check(&self, signature: &Signature, text: &[u8]) -> Result<(), String> {
        let signer = self.keys.iter().find_map(|key| match signature.verify(&key.primary_key, text) {
            Ok(()) => Some((key, None)),
            Err(_) => Some((key, Some(key.public_subkeys.iter().find(|it| signature.verify(&it.key, text).is_ok())?))),
        });
        let (key, subkey) = signer.ok_or("is by another key, or was changed after it was signed")?;
        if signature.hash_alg().is_none_or(|hash| WEAK_HASHES.contains(&hash)) {
            return Err("is signed with a broken hash, such as SHA-1".into());
        }
        let lifetime = signature.signature_expiration_time().and_then(|lifetime| lifetime.as_secs());
        if has_ended(signature.created().unwrap_or_default(), lifetime, self.now) {
            return Err("has a signature that has expired".into());
        }
        // A keyring can hold a key twice, and the older copy must not hide a revocation.
        let fingerprint = key.fingerprint();
        let copies = Vec::from_iter(self.keys.iter().filter(|other| other.fingerprint() == fingerprint));
        let standing = self.primary_standing(&key.primary_key, &copies, subkey.is_none());
        let standing =
            standing.and_then(|()| subkey.map_or(Ok(()), |it| self.subkey_standing(&key.primary_key, it, &copies)));
        standing.map_err(|why| format!("is by the key {}, which {why}", hex::encode_upper(fingerprint.as_bytes())))
    }

    fn primary_standing(&self, key: &PublicKey, copies: &[&SignedPublicKey], signs: bool) -> Result<(), &'static str> {
        let details = || copies.iter().map(|copy| &copy.details);
        if details().flat_map(|it| &it.revocation_signatures).any(|it| it.verify_key(key).is_ok()) {
            return Err("is revoked");
        }
        let of_users = details().flat_map(|it| &it.users).flat_map(|user| {
            let statements = user.signatures.iter().filter(|it| it.typ() != Some(SignatureType::CertRevocation));
            statements.filter(|it| it.verify_certification(key, Tag::UserId, &user.id).is_ok())
        });
        let direct = details().flat_map(|it| &it.direct_signatures).filter(|it| it.verify_key(key).is_ok());
        // A direct signature often only names a revoker, and says nothing of the key's use or lifetime.
        let statements = of_users.chain(direct.filter(|it| it.key_flags().certify() || it.key_flags().sign()));
        let newest = statements.max_by_key(|it| it.created()).ok_or("has no valid self-signature")?;
        self.allows(newest, key.created_at(), signs)
    }

    fn subkey_standing(
        &self,
        primary: &PublicKey,
        SignedPublicSubKey { key, .. }: &SignedPublicSubKey,
        copies: &[&SignedPublicKey],
    ) -> Result<(), &'static str> {
        let same =
            copies.iter().flat_map(|copy| &copy.public_subkeys).filter(|it| it.key.fingerprint() == key.fingerprint());
        let statements = same.flat_map(|it| &it.signatures).filter(|it| it.verify_subkey_binding(primary, key).is_ok());
        let statements = Vec::from_iter(statements);
        if statements.iter().any(|it| it.typ() == Some(SignatureType::SubkeyRevocation)) {
            return Err("is revoked");
        }
        let agrees = |back: &Signature| back.verify_primary_key_binding(key, primary).is_ok();
        let newest = statements.into_iter().max_by_key(|it| it.created());
        let newest = newest.filter(|it| it.embedded_signature().is_some_and(agrees));
        self.allows(newest.ok_or("does not own the subkey that signed")?, key.created_at(), true)
    }

    fn allows(&self, statement: &Signature, created: Timestamp, signs: bool) -> Result<(), &'static str> {
        if has_ended(created, lifetime(statement), self.now) {
            return Err("has expired");
        }
        if signs && !statement.key_flags().sign() { Err("is not for signing") } else { Ok(()) }
    }
}

/// A binary keyring, or each armored block without the indentation that YAML may have left.
fn exports(value: &[u8]) -> Vec<Vec<u8>> {
    if value.first().is_some_and(|first| PACKET_STARTS.contains(first)) && str::from_utf8(value).is_err() {
        return vec![value.to_vec()];
    }
    let block = |rest: &str| {
        let body = Vec::from_iter(rest.split(END).next().unwrap_or_default().lines().map(str::trim)).join("\n");
        format!("{BEGIN}{}\n{END}\n", body.trim_end()).into_bytes()
    };
    String::from_utf8_lossy(value).split(BEGIN).skip(1).map(block).collect()
}

/// How many of the expiry dates that `key` states have passed.
fn passed_dates(key: &SignedPublicKey, now: Timestamp) -> usize {
    let own = key.details.users.iter().flat_map(|user| &user.signatures).chain(&key.details.direct_signatures);
    let own = own.map(|statement| (key.primary_key.created_at(), statement));
    let of_subkeys =
        key.public_subkeys.iter().flat_map(|sub| sub.signatures.iter().map(|it| (sub.key.created_at(), it)));
    own.chain(of_subkeys).filter(|(created, statement)| has_ended(*created, lifetime(statement), now)).count()
}

fn lifetime(statement: &Signature) -> Option<u32> {
    statement.key_expiration_time()?.as_secs()
}

fn has_ended(start: Timestamp, seconds: Option<u32>, now: Timestamp) -> bool {
    seconds.is_some_and(|seconds| start.as_secs().saturating_add(seconds) <= now.as_secs())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_only_starts_like_a_key_is_refused(bytes in prop::collection::vec(any::<u8>(), 0..64), text in "[ -~\n]{0,64}") {
            prop_assert!(Keyring::parse([&[&[0x99, 0][..], &bytes].concat()[..]]).is_err());
            let armored = [BEGIN, &text].concat();
            prop_assert!(Keyring::parse([armored.as_bytes()]).is_err());
            prop_assert!(Keyring::parse([text.as_bytes()]).unwrap().is_none());
        }
    }
}
