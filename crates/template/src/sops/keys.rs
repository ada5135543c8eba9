//! The private keys of a step.

use std::io::Read;
use std::time::{Duration, Instant};

use davit_fetch::File;
use pgp::composed::{DecryptionOptions, Deserializable, Message, SignedSecretKey, TheRing};

use crate::{Error, ErrorKind};

/// Each key may be tried on each recipient.
const MAX_KEYS: usize = 64;
const MAX_MESSAGE_BYTES: usize = 8 << 10;
/// A data key has 32 bytes, and a share of one 33.
const MAX_PLAIN_BYTES: u64 = 64;
const PGP_KEY_START: &str = "-----BEGIN PGP PRIVATE KEY BLOCK-----";

#[derive(Clone, Copy)]
pub(super) enum Scheme {
    Age,
    Pgp,
}

pub(super) struct Keys {
    age: Vec<Box<dyn age::Identity + Send + Sync>>,
    pgp: Vec<SignedSecretKey>,
    start: Instant,
    time_limit: Duration,
}

impl Keys {
    pub(super) fn read(
        age: &[(String, File)],
        pgp: &[(String, File)],
        start: Instant,
        time_limit: Duration,
    ) -> Result<Self, Error> {
        let mut keys = Self { age: Vec::new(), pgp: Vec::new(), start, time_limit };
        for (name, file) in age {
            // Whatever else is there, such as comments and public keys, is passed over.
            for line in String::from_utf8_lossy(file.content()).lines().map(|line| davit_yaml::without_bom(line).trim())
            {
                if line.starts_with("AGE-SECRET-KEY-") {
                    let read =
                        age::IdentityFile::from_buffer(line.as_bytes()).ok().and_then(|it| it.into_identities().ok());
                    keys.age.extend(read.ok_or_else(|| Error::invalid(format!("{name} has a damaged age key")))?);
                    keys.check_limits()?;
                }
            }
        }
        for (name, file) in pgp {
            let damaged = |_| Error::invalid(format!("{name} has a damaged PGP key"));
            for block in String::from_utf8_lossy(file.content()).split(PGP_KEY_START).skip(1) {
                let armored = format!("{PGP_KEY_START}{block}");
                for key in SignedSecretKey::from_armor_many(armored.as_bytes()).map_err(damaged)?.0 {
                    keys.pgp.push(key.map_err(damaged)?);
                    keys.check_limits()?;
                }
            }
        }
        if !age.is_empty() && keys.age.is_empty() {
            return Err(Error::invalid("the age Secret has no line that starts with AGE-SECRET-KEY-"));
        }
        if !pgp.is_empty() && !keys.pgp.iter().any(is_unlocked) {
            return Err(Error::invalid("the PGP Secret has no armored private key without a passphrase"));
        }
        Ok(keys)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.age.is_empty() && self.pgp.is_empty()
    }

    fn check_limits(&self) -> Result<(), Error> {
        if self.age.len() + self.pgp.iter().map(|key| 1 + key.secret_subkeys.len()).sum::<usize>() > MAX_KEYS {
            return Err(Error::new(ErrorKind::Limit, format!("the private keys exceed the limit of {MAX_KEYS}")));
        }
        if self.start.elapsed() > self.time_limit {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("decrypting exceeded the time limit of {:?}", self.time_limit),
            ));
        }
        Ok(())
    }

    /// `None` if no key opens the armored message.
    pub(super) fn open(&self, scheme: Scheme, message: &str) -> Result<Option<Vec<u8>>, Error> {
        self.check_limits()?;
        Ok(match scheme {
            _ if message.len() > MAX_MESSAGE_BYTES => None,
            Scheme::Age => self.open_age(message),
            Scheme::Pgp => self.open_pgp(message),
        })
    }

    fn open_age(&self, message: &str) -> Option<Vec<u8>> {
        let decryptor = age::Decryptor::new_buffered(age::armor::ArmoredReader::new(message.as_bytes())).ok()?;
        read_plain(decryptor.decrypt(self.age.iter().map(|key| &**key as &dyn age::Identity)).ok()?)
    }

    fn open_pgp(&self, message: &str) -> Option<Vec<u8>> {
        // With no passphrase to try, a locked key is never derived, which could cost gigabytes.
        let decrypt_options = DecryptionOptions::new().enable_gnupg_aead();
        let ring = TheRing { secret_keys: self.pgp.iter().collect(), decrypt_options, ..TheRing::default() };
        let (plain, _) = Message::from_string(message).ok()?.0.decrypt_the_ring(ring, true).ok()?;
        read_plain(plain.decompress().ok()?)
    }
}

fn is_unlocked(key: &SignedSecretKey) -> bool {
    !key.primary_key.secret_params().is_encrypted()
        || key.secret_subkeys.iter().any(|it| !it.key.secret_params().is_encrypted())
}

fn read_plain(reader: impl Read) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    reader.take(MAX_PLAIN_BYTES).read_to_end(&mut plain).ok().map(|_| plain)
}
