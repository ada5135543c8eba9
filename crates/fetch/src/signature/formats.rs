//! The two things that `cosign sign` signs: a simple signing payload, or an in-toto statement in a Sigstore bundle.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use sigstore_verify::types::{self as sigstore, Sha256Hash};

const SIMPLE_SIGNING_TYPE: &str = "cosign container image signature";
const IN_TOTO: &str = "application/vnd.in-toto+json";
const CERTIFICATE_ANNOTATION: &str = "dev.sigstore.cosign/certificate";
const CHAIN_ANNOTATION: &str = "dev.sigstore.cosign/chain";
const LOG_ANNOTATION: &str = "dev.sigstore.cosign/bundle";
const MAX_CHAIN: usize = 8;

/// A signature, by a key not yet known, of a message that vouches for the wanted digest.
pub(crate) struct Signature {
    pub(super) message: Vec<u8>,
    pub(super) bytes: Vec<u8>,
    /// There if it comes with a certificate. The error says why that cannot be checked.
    pub(super) evidence: Option<Result<Evidence, String>>,
}

/// The certificate and log entry of a keyless signature.
pub(super) struct Evidence {
    pub(super) bundle: sigstore::Bundle,
    pub(super) signed: Signed,
}

pub(super) enum Signed {
    Payload(Vec<u8>),
    Manifest(Sha256Hash),
}

/// The log's promise to include an entry, as the tag format keeps it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Promise {
    signed_entry_timestamp: String,
    payload: LogEntry,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogEntry {
    body: String,
    integrated_time: i64,
    log_index: i64,
    #[serde(rename = "logID")]
    log_id: String,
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
    #[serde(default)]
    verification_material: Value,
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
    pub(crate) fn from_simple_signing(
        payload: Vec<u8>,
        base64: &str,
        annotations: &BTreeMap<String, String>,
        digest: &str,
    ) -> Option<Self> {
        let SimpleSigning { critical } = serde_json::from_slice(&payload).ok()?;
        let bytes = BASE64_STANDARD.decode(base64).ok()?;
        (critical.kind == SIMPLE_SIGNING_TYPE && critical.image.digest == digest).then(|| {
            let certificate = annotations.get(CERTIFICATE_ANNOTATION).filter(|pem| !pem.is_empty());
            let evidence = certificate.map(|pem| {
                let bundle = as_bundle(base64, pem, annotations)?;
                Ok(Evidence { bundle, signed: Signed::Payload(payload.clone()) })
            });
            Self { message: payload, bytes, evidence }
        })
    }

    pub(crate) fn from_bundle(json: &[u8], digest: &str) -> Option<Self> {
        let Bundle { dsse_envelope, verification_material } = serde_json::from_slice(json).ok()?;
        let Envelope { payload, payload_type, signatures } = dsse_envelope;
        let (payload, bytes) =
            (BASE64_STANDARD.decode(payload).ok()?, BASE64_STANDARD.decode(&signatures[0].sig).ok()?);
        let statement: Statement = serde_json::from_slice(&payload).ok()?;
        let (algorithm, hex) = digest.split_once(':')?;
        let names_it =
            statement.subject.iter().any(|subject| subject.digest.get(algorithm).is_some_and(|it| it == hex));
        let preamble = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len());
        (names_it && payload_type == IN_TOTO && statement.predicate_type == Self::PREDICATE).then(|| {
            let is_keyless =
                ["certificate", "x509CertificateChain"].iter().any(|it| verification_material.get(it).is_some());
            let evidence = is_keyless.then(|| {
                let manifest = Sha256Hash::from_hex(hex).map_err(|_| "one is of a digest that is no SHA-256")?;
                let bundle: sigstore::Bundle = serde_json::from_slice(json).map_err(malformed)?;
                // Otherwise the verifier would check something other than the statement that was read here.
                if !matches!(bundle.content, sigstore::SignatureContent::DsseEnvelope(_)) {
                    return Err(malformed("it has a message signature beside its envelope"));
                }
                Ok(Evidence { bundle, signed: Signed::Manifest(manifest) })
            });
            Self { message: [preamble.into_bytes(), payload].concat(), bytes, evidence }
        })
    }
}

/// The annotations hold what the first version of a bundle does: a chain of certificates, and the log's promise.
fn as_bundle(signature: &str, leaf: &str, annotations: &BTreeMap<String, String>) -> Result<sigstore::Bundle, String> {
    let promise = annotations.get(LOG_ANNOTATION).ok_or("one has no entry of a transparency log")?;
    let Promise { signed_entry_timestamp, payload: entry } = serde_json::from_str(promise).map_err(malformed)?;
    let chain = annotations.get(CHAIN_ANNOTATION).map_or("", String::as_str);
    let certificates = Vec::from_iter(certificates(leaf).take(1).chain(certificates(chain).take(MAX_CHAIN)));
    let bundle = json!({
        "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
        "messageSignature": {"signature": signature},
        "verificationMaterial": {
            "x509CertificateChain": {"certificates": certificates},
            "tlogEntries": [{
                "logIndex": entry.log_index.to_string(),
                "logId": {"keyId": BASE64_STANDARD.encode(hex::decode(entry.log_id).map_err(malformed)?)},
                "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
                "integratedTime": entry.integrated_time.to_string(),
                "inclusionPromise": {"signedEntryTimestamp": signed_entry_timestamp},
                "canonicalizedBody": entry.body,
            }],
        },
    });
    sigstore::Bundle::from_json(&bundle.to_string()).map_err(malformed)
}

fn certificates(pem: &str) -> impl Iterator<Item = Value> {
    let bodies = pem.split("-----BEGIN CERTIFICATE-----").skip(1).filter_map(|rest| rest.split("-----END").next());
    bodies.map(|body| json!({"rawBytes": String::from_iter(body.split_whitespace())}))
}

fn malformed(error: impl std::fmt::Display) -> String {
    format!("one is malformed: {error}")
}
