//! The `.prov` file of `helm package --sign`: a chart's metadata and its archive's digest, signed with OpenPGP.

use davit_yaml::Limits;
use pgp::composed::CleartextSignedMessage;

use super::keyring::Keyring;
use crate::download::{Checksum, parse_checksum};

pub(crate) const MAX_PROVENANCE_BYTES: u64 = 1 << 20;
const MAX_SIGNATURES: usize = 8;

/// The error continues "the provenance file".
pub(super) fn check(file: &[u8], archive: &Checksum, keyring: &Keyring) -> Result<(), String> {
    let text = String::from_utf8_lossy(file);
    let message = CleartextSignedMessage::from_string(davit_yaml::without_bom(&text).trim_start());
    let (message, _) = message.map_err(|_| "is not a signed PGP message")?;
    if message.signatures().len() > MAX_SIGNATURES {
        return Err(format!("exceeds the limit of {MAX_SIGNATURES} signatures"));
    }
    // Nothing but the signed text is read.
    let signed = message.signed_text();
    let verdicts = message.signatures().iter().map(|signature| keyring.check(signature, signed.as_bytes()));
    verdicts.reduce(Result::or).ok_or("has no signature")??;
    match digests(&signed).ok_or("lists no files")?.contains(archive) {
        true => Ok(()),
        false => Err(format!("is of another archive than this one, sha256:{}", hex::encode(archive))),
    }
}

/// The second YAML document has them. Helm ends the first with `...`, as a line of dashes would be escaped.
fn digests(signed: &str) -> Option<Vec<Checksum>> {
    let documents = davit_yaml::parse(signed.split("\r\n...\r\n").nth(1)?.as_bytes(), &Limits::default()).ok()?;
    let sums = documents.first()?.to_json().ok()?;
    Some(sums.get("files")?.as_object()?.values().filter_map(|sum| parse_checksum(sum.as_str()?)).collect())
}
