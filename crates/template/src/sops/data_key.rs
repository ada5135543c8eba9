//! Recovering a file's data key from its `sops` entry: with private keys first, and then from key services.

use davit_fetch::{ServiceKey, WrappedKey};
use davit_yaml::Value;

use super::cipher::Cipher;
use super::keys::{Keys, Scheme};
use super::services::Services;
use super::shamir;
use crate::{Error, ErrorKind};

/// Each scheme's list in a key group, and the field that names a recipient.
const SCHEMES: [(Scheme, &str, &str); 2] = [(Scheme::Age, "age", "recipient"), (Scheme::Pgp, "pgp", "fp")];
/// There are no more points to give shares to.
const MAX_GROUPS: usize = 255;
const MAX_SERVICE_KEYS: usize = 32;
const MAX_FIELD_BYTES: usize = 8 << 10;
const MAX_SHOWN: usize = 5;

/// As much of a data key as the private keys give.
pub(super) struct DataKey {
    is_split: bool,
    threshold: usize,
    shares: Vec<Vec<u8>>,
    /// The keys of each group that is still closed and names a service.
    closed: Vec<Vec<WrappedKey>>,
    /// What to say of the private keys if a file with one group stays closed.
    complaint: Option<String>,
}

impl DataKey {
    /// Fails if no answer of a service could make up for what the private keys lack.
    pub(super) fn read(metadata: &Value, keys: &Keys) -> Result<Self, Error> {
        let mut groups: Vec<_> = list(metadata, "key_groups").take(MAX_GROUPS).collect();
        if groups.is_empty() {
            groups.push(metadata);
        }
        let threshold = match metadata.get("shamir_threshold") {
            Some(&Value::Int(threshold @ 2..)) if groups.len() > 1 => usize::try_from(threshold).unwrap_or(usize::MAX),
            _ => groups.len(),
        };
        let (mut shares, mut unopened) = (Vec::new(), Vec::new());
        for group in &groups {
            if shares.len() < threshold {
                match open(group, keys)? {
                    Some(share) => shares.push(share),
                    None => unopened.push(*group),
                }
            }
        }
        let (mut closed, mut count) = (Vec::new(), 0);
        for group in unopened.iter().filter(|_| shares.len() < threshold) {
            let wrapped = Vec::from_iter(service_keys(group).take(MAX_SERVICE_KEYS + 1));
            count += wrapped.len();
            if count > MAX_SERVICE_KEYS {
                let message = format!("its keys in key services exceed the limit of {MAX_SERVICE_KEYS}");
                return Err(Error::new(ErrorKind::Limit, message));
            }
            closed.extend(Some(wrapped).filter(|wrapped| !wrapped.is_empty()));
        }
        let complaint = unopened.first().and_then(|group| complaint(group, keys));
        let key = Self { is_split: groups.len() > 1, threshold, shares, closed, complaint };
        if key.shares.len() + key.closed.len() < threshold { Err(key.failure(Vec::new())) } else { Ok(key) }
    }

    /// Asks for each key in the file's order, until enough groups are open.
    pub(super) async fn into_cipher(mut self, services: &Services<'_>) -> Result<Cipher, Error> {
        let mut refusals = Vec::new();
        for group in std::mem::take(&mut self.closed) {
            let before = self.shares.len();
            for wrapped in &group {
                if self.shares.len() == before && before < self.threshold {
                    match services.decrypt(wrapped).await? {
                        Ok(share) => self.shares.push(share),
                        Err(refusal) => refusals.push(refusal.to_string()),
                    }
                }
            }
        }
        if self.shares.len() < self.threshold {
            return Err(self.failure(refusals));
        }
        let key = if self.is_split { shamir::combine(&self.shares) } else { self.shares.pop() };
        key.and_then(|key| Cipher::new(&key)).ok_or_else(|| Error::invalid("the data key is damaged"))
    }

    fn failure(self, refusals: Vec<String>) -> Error {
        let kind = if refusals.is_empty() { ErrorKind::Invalid } else { ErrorKind::KeyService };
        let (opened, needed) = (self.shares.len(), self.threshold);
        let summary = match self.complaint {
            _ if self.is_split => Some(format!("the keys open {opened} of the {needed} key groups needed")),
            None if refusals.is_empty() => {
                Some("it has no key of age, PGP, AWS KMS, GCP KMS, Azure Key Vault or Vault".to_owned())
            }
            complaint => complaint,
        };
        Error::new(kind, Vec::from_iter(refusals.into_iter().take(MAX_SHOWN).chain(summary)).join("; "))
    }
}

fn open(group: &Value, keys: &Keys) -> Result<Option<Vec<u8>>, Error> {
    for (scheme, name, _) in SCHEMES {
        for message in list(group, name).filter_map(|recipient| recipient.get("enc")?.as_str()) {
            if let Some(plain) = keys.open(scheme, message)? {
                return Ok(Some(plain));
            }
        }
    }
    Ok(None)
}

fn complaint(group: &Value, keys: &Keys) -> Option<String> {
    let recipients = SCHEMES.iter().flat_map(|&(_, name, field)| {
        list(group, name)
            .filter_map(move |it| Some(format!("{name} {:.70}", it.get(field)?.as_str()?.escape_debug().to_string())))
    });
    let recipients = Vec::from_iter(recipients.take(MAX_SHOWN)).join(", ");
    let fault = match keys.is_empty() {
        true => "set age.privateKeysSecretRef or pgp.privateKeysSecretRef",
        false => "none of the private keys opens it",
    };
    (!recipients.is_empty()).then(|| format!("{fault}; it is encrypted for {recipients}"))
}

/// An entry's `role` and `aws_profile` are left out: whose identity is used is not for a file to say.
fn service_keys(group: &Value) -> impl Iterator<Item = WrappedKey> {
    let entries = ["kms", "gcp_kms", "azure_kv", "hc_vault"].into_iter();
    entries.flat_map(move |kind| list(group, kind).map(move |entry| (kind, entry))).filter_map(|(kind, entry)| {
        let field = |name| text(entry.get(name)?);
        let key = match kind {
            "kms" => {
                let pairs = entry.get("context").and_then(Value::children).into_iter().flat_map(|nodes| nodes.iter());
                let context = pairs.filter_map(|pair| Some((text(&pair.key)?, text(&pair.value)?)));
                ServiceKey::Aws { arn: field("arn")?, context: context.take(MAX_SERVICE_KEYS).collect() }
            }
            "gcp_kms" => ServiceKey::Gcp { resource: field("resource_id")? },
            "azure_kv" => {
                ServiceKey::Azure { vault: field("vault_url")?, name: field("name")?, version: field("version")? }
            }
            _ => ServiceKey::Vault {
                address: field("vault_address")?,
                engine: field("engine_path")?,
                name: field("key_name")?,
            },
        };
        Some(WrappedKey { key, ciphertext: field("enc")? })
    })
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| text.len() <= MAX_FIELD_BYTES).map(str::to_owned)
}

fn list<'a>(map: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    map.get(key).and_then(Value::children).into_iter().flat_map(|nodes| nodes.iter()).map(|node| &node.value)
}
