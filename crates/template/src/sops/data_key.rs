//! Recovering a file's data key from its `sops` entry.

use davit_yaml::Value;

use super::cipher::Cipher;
use super::keys::{Keys, Scheme};
use super::shamir;
use crate::Error;

/// Each scheme's list in a key group, and the field that names a recipient.
const SCHEMES: [(Scheme, &str, &str); 2] = [(Scheme::Age, "age", "recipient"), (Scheme::Pgp, "pgp", "fp")];
/// There are no more points to give shares to.
const MAX_GROUPS: usize = 255;

pub(super) fn cipher(metadata: &Value, keys: &Keys) -> Result<Cipher, Error> {
    let mut groups: Vec<_> = list(metadata, "key_groups").take(MAX_GROUPS).collect();
    if groups.is_empty() {
        groups.push(metadata);
    }
    let threshold = match metadata.get("shamir_threshold") {
        Some(&Value::Int(threshold @ 2..)) if groups.len() > 1 => usize::try_from(threshold).unwrap_or(usize::MAX),
        _ => groups.len(),
    };
    let mut shares = Vec::new();
    for group in &groups {
        if shares.len() < threshold {
            shares.extend(open(group, keys)?);
        }
    }
    let key = match groups[..] {
        [group] => Some(shares.pop().ok_or_else(|| no_key(group))?),
        _ if shares.len() < threshold => {
            return Err(Error::invalid(format!(
                "the private keys open {} of the {threshold} key groups needed",
                shares.len()
            )));
        }
        _ => shamir::combine(&shares),
    };
    key.and_then(|key| Cipher::new(&key)).ok_or_else(|| Error::invalid("the data key is damaged"))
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

fn no_key(group: &Value) -> Error {
    let recipients = SCHEMES.iter().flat_map(|&(_, name, field)| {
        list(group, name)
            .filter_map(move |it| Some(format!("{name} {:.70}", it.get(field)?.as_str()?.escape_debug().to_string())))
    });
    Error::invalid(match Vec::from_iter(recipients.take(5)).join(", ") {
        none if none.is_empty() => "it has no age or PGP recipient, and key services are not supported".to_owned(),
        recipients => format!("none of the private keys opens it; it is encrypted for {recipients}"),
    })
}

fn list<'a>(map: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    map.get(key).and_then(Value::children).into_iter().flat_map(|nodes| nodes.iter()).map(|node| &node.value)
}
