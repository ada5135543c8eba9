//! A Sigstore on loopback for the real cosign: Fulcio's first API with a certificate log, and Rekor v1.
//!
//! Its clock stands still in 2024, so every certificate has long run out, as those of real signatures have.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::programs::run;
use super::web::read_request;

pub const TAG: &str = "--new-bundle-format=false";
pub const BUNDLE: &str = "--new-bundle-format=true";
pub const ISSUER: &str = "https://issuer.example.com";
/// 2024-01-01T12:05:00Z.
const NOW: u64 = 1_704_110_700;
const SEQUENCE: u8 = 0x30;
const OCTETS: u8 = 0x04;

pub struct Sigstore {
    pub url: String,
    directory: TempDir,
}

struct Keys {
    root: Key,
    intermediate: Key,
    certificate_log: Key,
    log: Key,
}

/// The claims of an identity token. With `expired` or `unlogged` added, the certificate has that fault.
pub fn identity(issuer: &str, subject: &str) -> Value {
    json!({"iss": issuer, "sub": subject})
}

impl Sigstore {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let keys = Keys { root: Key::new(), intermediate: Key::new(), certificate_log: Key::new(), log: Key::new() };
        let (keys, directory) = (Arc::new(keys), tempfile::tempdir().unwrap());
        let write = |name: &str, text: String| std::fs::write(directory.path().join(name), text).unwrap();
        write("chain.pem", keys.chain());
        write("log.pub", pem("PUBLIC KEY", &keys.log.public()));
        write("ct.pub", pem("PUBLIC KEY", &keys.certificate_log.public()));
        let service = format!("url={url},start-time=2023-01-01T00:00:00Z");
        let services = format!(
            "--fulcio={service},certificate-chain=chain.pem --rekor={service},public-key=log.pub --ctfe={service},public-key=ct.pub"
        );
        run(directory.path(), &format!("cosign trusted-root create {services} --out root.json"));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let keys = keys.clone();
                std::thread::spawn(move || keys.serve(stream));
            }
        });
        Self { url, directory }
    }

    pub fn trusted_root(&self) -> String {
        std::fs::read_to_string(self.directory.path().join("root.json")).unwrap()
    }

    /// Every service that cosign knows is this one, unless `options` name another. It may sign faulty certificates.
    pub fn sign(&self, image: &str, claims: &Value, options: &str) {
        let [header, claims] =
            [&json!({"alg": "RS256"}), claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
        let url = &self.url;
        let services = format!("--fulcio-url={url} --rekor-url={url} --oidc-issuer={url} --trusted-root=root.json");
        let local = "--use-signing-config=false --oidc-disable-ambient-providers --insecure-skip-verify";
        let token = format!("--identity-token={header}.{claims}.AAAA");
        run(self.directory.path(), &format!("cosign sign -y {local} {services} {token} {options} {image}"));
    }
}

impl Keys {
    fn serve(&self, mut stream: TcpStream) -> Option<()> {
        let request = read_request(&stream)?;
        let asked: Value = serde_json::from_slice(&request.body).unwrap();
        let (kind, body) = match request.target.as_str() {
            "/api/v1/signingCert" => {
                let claims = BASE64_URL_SAFE_NO_PAD.decode(request.headers["authorization"].split('.').nth(1)?);
                let key = String::from_utf8(decode(&asked["publicKey"]["content"])).unwrap();
                let key = BASE64_STANDARD.decode(String::from_iter(key.lines().filter(|line| !line.starts_with('-'))));
                let leaf = self.issue(&serde_json::from_slice(&claims.unwrap()).unwrap(), &key.unwrap());
                ("application/pem-certificate-chain", pem("CERTIFICATE", &leaf) + &self.chain())
            }
            "/api/v1/log/entries" => ("application/json", self.record(asked).to_string()),
            other => panic!("cosign asked for {other}"),
        };
        let head =
            format!("HTTP/1.1 201 -\r\nConnection: close\r\nContent-Type: {kind}\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()
    }

    fn chain(&self) -> String {
        let authority = |subject: &str, key: &Key| {
            let (is_authority, signs_certificates) = (der(SEQUENCE, &[&[1, 1, 0xff]]), [3, 2, 1, 6]);
            let extensions = [extension("551d13", true, &is_authority), extension("551d0f", true, &signs_certificates)];
            let names = [name("root"), name(subject)];
            let body = to_be_signed(&names, ["230101000000Z", "330101000000Z"], &key.public(), &extensions);
            pem("CERTIFICATE", &self.root.certify(&body))
        };
        authority("intermediate", &self.intermediate) + &authority("root", &self.root)
    }

    fn issue(&self, claims: &Value, key: &[u8]) -> Vec<u8> {
        let [issuer, subject] = ["iss", "sub"].map(|claim| claims[claim].as_str().unwrap());
        let alternative_name = der(if subject.contains("://") { 0x86 } else { 0x81 }, &[subject.as_bytes()]);
        let code_signing = oid("2b06010505070303");
        let mut extensions = vec![
            extension("551d0f", true, &[3, 2, 7, 0x80]),
            extension("551d25", false, &der(SEQUENCE, &[&code_signing])),
            extension("551d11", true, &der(SEQUENCE, &[&alternative_name])),
            extension("2b0601040183bf300108", false, &der(0x0c, &[issuer.as_bytes()])),
        ];
        let validity = ["240101120000Z", if claims["expired"] == true { "240101120400Z" } else { "240101121000Z" }];
        let names = [name("intermediate"), der(SEQUENCE, &[])];
        if claims["unlogged"] != true {
            let timestamps = self.log_certificate(&to_be_signed(&names, validity, key, &extensions));
            extensions.push(extension("2b06010401d679020402", false, &der(OCTETS, &[&timestamps])));
        }
        self.intermediate.certify(&to_be_signed(&names, validity, key, &extensions))
    }

    /// A list of one signed certificate timestamp, as RFC 6962 lays it out.
    fn log_certificate(&self, body: &[u8]) -> Vec<u8> {
        let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
        let (time, log) = (((NOW - 300) * 1000).to_be_bytes(), &self.certificate_log);
        let signed = [&[0, 0][..], &time, &[0, 1], &self.intermediate.id(), &[0], &sized(body), &[0, 0]].concat();
        sized(&sized(&[&[0][..], &log.id(), &time, &[0, 0, 4, 3], &sized(&log.sign(&signed))].concat()))
    }

    /// Each entry is the only leaf of its tree.
    fn record(&self, mut entry: Value) -> Value {
        if entry["kind"] == "dsse" {
            let proposed = entry["spec"]["proposedContent"].take();
            let text = proposed["envelope"].as_str().unwrap();
            let envelope: Value = serde_json::from_str(text).unwrap();
            let hash = |bytes: &[u8]| json!({"algorithm": "sha256", "value": hex::encode(Sha256::digest(bytes))});
            entry["spec"] = json!({
                "envelopeHash": hash(text.as_bytes()),
                "payloadHash": hash(&decode(&envelope["payload"])),
                "signatures": [{"signature": envelope["signatures"][0]["sig"], "verifier": proposed["verifiers"][0]}],
            });
        }
        let (body, log) = (entry.to_string(), &self.log);
        let leaf = Sha256::digest([&[0], body.as_bytes()].concat());
        let (body, id) = (BASE64_STANDARD.encode(body), hex::encode(log.id()));
        let promised = format!(r#"{{"body":"{body}","integratedTime":{NOW},"logID":"{id}","logIndex":7}}"#);
        let note = format!("log.example.com - 1\n1\n{}\n", BASE64_STANDARD.encode(leaf));
        let signature = BASE64_STANDARD.encode([&log.id()[..4], &log.sign(note.as_bytes())].concat());
        let checkpoint = format!("{note}\n\u{2014} log.example.com {signature}\n");
        let mut answer: Value = serde_json::from_str(&promised).unwrap();
        answer["verification"] = json!({
            "signedEntryTimestamp": BASE64_STANDARD.encode(log.sign(promised.as_bytes())),
            "inclusionProof": {"checkpoint": checkpoint, "hashes": [], "logIndex": 0, "rootHash": hex::encode(leaf), "treeSize": 1},
        });
        json!({hex::encode(leaf): answer})
    }
}

struct Key(EcdsaKeyPair);

impl Key {
    fn new() -> Self {
        Self(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap())
    }

    fn public(&self) -> Vec<u8> {
        self.0.public_key().as_der().unwrap().as_ref().to_vec()
    }

    fn id(&self) -> Vec<u8> {
        Sha256::digest(self.public()).to_vec()
    }

    fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.0.sign(&SystemRandom::new(), message).unwrap().as_ref().to_vec()
    }

    fn certify(&self, body: &[u8]) -> Vec<u8> {
        der(SEQUENCE, &[body, &algorithm(), &der(0x03, &[&[0], &self.sign(body)])])
    }
}

fn to_be_signed([issuer, subject]: &[Vec<u8>; 2], validity: [&str; 2], key: &[u8], extensions: &[Vec<u8>]) -> Vec<u8> {
    let (version, serial) = ([0xa0, 3, 2, 1, 2], [2, 1, 1]);
    let validity = der(SEQUENCE, &[&validity.map(|time| der(0x17, &[time.as_bytes()])).concat()]);
    let extensions = der(0xa3, &[&der(SEQUENCE, &[&extensions.concat()])]);
    der(SEQUENCE, &[&version, &serial, &algorithm(), issuer, &validity, subject, key, &extensions])
}

/// ECDSA with SHA-256.
fn algorithm() -> Vec<u8> {
    der(SEQUENCE, &[&oid("2a8648ce3d040302")])
}

fn name(common: &str) -> Vec<u8> {
    der(SEQUENCE, &[&der(0x31, &[&der(SEQUENCE, &[&oid("550403"), &der(0x0c, &[common.as_bytes()])])])])
}

fn extension(id: &str, is_critical: bool, value: &[u8]) -> Vec<u8> {
    let critical: &[u8] = if is_critical { &[1, 1, 0xff] } else { &[] };
    der(SEQUENCE, &[&oid(id), critical, &der(OCTETS, &[value])])
}

fn oid(encoded: &str) -> Vec<u8> {
    der(0x06, &[&hex::decode(encoded).unwrap()])
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let head = match (content.len() as u16).to_be_bytes() {
        [0, low @ ..0x80] => vec![tag, low],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [head, content].concat()
}

fn pem(label: &str, bytes: &[u8]) -> String {
    let lines = String::from_iter(bytes.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n"));
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

pub fn decode(text: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap()
}
