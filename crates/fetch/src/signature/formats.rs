//! The two things that `cosign sign` signs: a simple signing payload, or an in-toto statement in a Sigstore bundle.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

const SIMPLE_SIGNING_TYPE: &str = "cosign container image signature";
const IN_TOTO: &str = "application/vnd.in-toto+json";

/// A signature, by a key not yet known, of a message that vouches for the wanted digest.
pub(crate) struct Signature {
    pub(super) message: Vec<u8>,
    pub(super) bytes: Vec<u8>,
}

#[derive(Deserialize)]
struct SimpleSigning {
    #[serde(alias = "Critical")]
    critical: Critical,
}

#[derive(Deserialize)]
struct Critical {
    #[serde(alias = "Image")]
    image: SignedImage,
    #[serde(rename = "type", alias = "Type")]
    kind: String,
}

#[derive(Deserialize)]
struct SignedImage {
    #[serde(rename = "docker-manifest-digest", alias = "Docker-manifest-digest")]
    digest: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bundle {
    dsse_envelope: Envelope,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload: String,
    payload_type: String,
    /// A bundle's envelope has exactly one.
    signatures: [EnvelopeSignature; 1],
}

#[derive(Deserialize)]
struct EnvelopeSignature {
    sig: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    subject: Vec<Subject>,
    predicate_type: String,
}

#[derive(Deserialize)]
struct Subject {
    digest: BTreeMap<String, String>,
}

impl Signature {
    /// Any other predicate is an attestation, such as a scan result, which does not approve the image.
    pub(crate) const PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

    /// The repository in the payload is not compared, so that a signature survives copying.
    pub(crate) fn from_simple_signing(payload: Vec<u8>, base64: &str, digest: &str) -> Option<Self> {
        let SimpleSigning { critical } = serde_json::from_slice(&payload).ok()?;
        let bytes = BASE64_STANDARD.decode(base64).ok()?;
        (critical.kind == SIMPLE_SIGNING_TYPE && critical.image.digest == digest)
            .then_some(Self { message: payload, bytes })
    }

    pub(crate) fn from_bundle(json: &[u8], digest: &str) -> Option<Self> {
        let Envelope { payload, payload_type, signatures } = serde_json::from_slice::<Bundle>(json).ok()?.dsse_envelope;
        let (payload, bytes) =
            (BASE64_STANDARD.decode(payload).ok()?, BASE64_STANDARD.decode(&signatures[0].sig).ok()?);
        let statement: Statement = serde_json::from_slice(&payload).ok()?;
        let (algorithm, hex) = digest.split_once(':')?;
        let names_it =
            statement.subject.iter().any(|subject| subject.digest.get(algorithm).is_some_and(|it| it == hex));
        let preamble = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len());
        (names_it && payload_type == IN_TOTO && statement.predicate_type == Self::PREDICATE)
            .then(|| Self { message: [preamble.into_bytes(), payload].concat(), bytes })
    }
}
