//! Keyless signatures that the real cosign made, with a Sigstore on loopback.

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{Inputs, Reference};
use davit_fetch::{Error, ErrorKind, Fetched, Fetcher};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::images::{Image, tar};
use crate::support::mock::{Mock, Reply};
use crate::support::programs::{Server, have, run};
use crate::support::sigstore::{BUNDLE, ISSUER, Sigstore, TAG, decode, identity};
use crate::support::{assert_fails, content, fetch, fetcher, fetcher_with, files, image};

const WORKFLOW: &str = "https://git.example.com/acme/web/release.yml@refs/tags/v1";
const UNTRUSTED: &str = "does not hold against the trusted root";

/// A registry, and a Sigstore whose trusted root is in the Secret `root`.
struct Lab {
    registry: Server,
    sigstore: Sigstore,
    directory: TempDir,
    inputs: Inputs,
}

impl Lab {
    fn new() -> Option<Self> {
        have(&["cosign", "crane"]).then_some(())?;
        let (directory, inputs) = (tempfile::tempdir().unwrap(), Inputs::default());
        let mut lab = Self { registry: Server::crane(), sigstore: Sigstore::start(), directory, inputs };
        lab.trust(&format!("\u{feff}{}\r\n", lab.sigstore.trusted_root()));
        Some(lab)
    }

    fn trust(&mut self, root: &str) {
        self.inputs.insert(Reference::Secret("root".into()), content(&[("trusted_root.json", root)]));
    }

    fn run(&self, line: &str) -> String {
        run(self.directory.path(), line)
    }

    /// An image whose one file holds `text`. Returns its reference by digest.
    fn push(&self, text: &str) -> String {
        std::fs::write(self.directory.path().join("layer.tar"), tar(&[("a", text)])).unwrap();
        self.run(&format!("crane append -f layer.tar -t {}/web:1", self.registry.host))
    }

    fn signed(&self, claims: &Value, options: &str) -> String {
        let url = self.push(&format!("{claims} {options}"));
        self.sigstore.sign(&url, claims, options);
        url
    }

    async fn demand(&self, fetcher: &Fetcher, url: &str, verify: Value) -> Result<Fetched, Error> {
        fetch(fetcher, json!([{"image": {"url": url, "verify": verify}}]), &self.inputs).await
    }

    async fn verify(&self, fetcher: &Fetcher, url: &str, keyless: Value) -> Result<Fetched, Error> {
        self.demand(fetcher, url, json!({"keyless": keyless, "trustedRootSecretRef": {"name": "root"}})).await
    }

    /// The layer that holds an image's one signature, and its content.
    fn signature(&self, url: &str, format: &str) -> (Value, String) {
        let manifest = |reference: String| -> Value {
            serde_json::from_str(&self.run(&format!("crane manifest {reference}"))).unwrap()
        };
        let (web, tag) = (format!("{}/web", self.registry.host), url.replace("@sha256:", ":sha256-"));
        let reference = match format {
            TAG => format!("{tag}.sig"),
            _ => format!("{web}@{}", manifest(tag)["manifests"][0]["digest"].as_str().unwrap()),
        };
        let layer = manifest(reference)["layers"][0].take();
        let blob = self.run(&format!("crane blob {web}@{}", layer["digest"].as_str().unwrap()));
        (layer, blob)
    }
}

fn workflow() -> Value {
    json!([{"issuer": ISSUER, "subject": WORKFLOW}])
}

#[tokio::test]
#[ignore = "needs cosign, crane: run hack/test"]
async fn each_format_verifies_for_the_named_signer_only() {
    let Some(lab) = Lab::new() else { return };
    let fetcher = fetcher();
    for format in [TAG, BUNDLE] {
        let url = lab.push(format);
        assert_fails(lab.verify(&fetcher, &url, workflow()).await, "no signature found");
        lab.sigstore.sign(&url, &identity(ISSUER, WORKFLOW), format);
        for keyless in [
            workflow(),
            json!([{"issuer": ISSUER, "subjectPattern": r"https://git\.example\.com/acme/.*@refs/tags/v\d+"}]),
            json!([{"issuer": ISSUER, "subject": "other"}, {"issuerPattern": "https://.*", "subject": WORKFLOW}]),
        ] {
            assert_eq!(files(&lab.verify(&fetcher, &url, keyless).await.unwrap()), [format!("a={format}")]);
        }
        for keyless in [
            json!([{"issuer": ISSUER, "subject": "https://git.example.com/acme/web/release.yml"}]),
            json!([{"issuer": ISSUER, "subjectPattern": "acme/web"}]),
            json!([{"issuer": "https://other.example.com", "subject": WORKFLOW}]),
            json!([{"issuer": ISSUER, "subject": "other"}, {"issuer": "other", "subject": WORKFLOW}]),
        ] {
            let found = format!("one is by {WORKFLOW:?} of the issuer {ISSUER:?}");
            assert_eq!(assert_fails(lab.verify(&fetcher, &url, keyless).await, &found).kind(), ErrorKind::Unverified);
        }
        // With no root named, Sigstore's public one counts.
        assert_fails(lab.demand(&fetcher, &url, json!({"keyless": workflow()})).await, UNTRUSTED);

        lab.sigstore.sign(&url, &identity(ISSUER, "ci@example.com"), format);
        lab.verify(&fetcher, &url, json!([{"issuer": ISSUER, "subject": "ci@example.com"}])).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs cosign, crane: run hack/test"]
async fn an_expired_unlogged_or_wrongly_issued_certificate_is_refused() {
    let Some(mut lab) = Lab::new() else { return };
    let (other, fetcher) = (Sigstore::start(), fetcher());
    let with = |fault: &str| json!({"iss": ISSUER, "sub": WORKFLOW, fault: true});
    for format in [TAG, BUNDLE] {
        for (claims, options, expected) in [
            (with("expired"), String::new(), "expired"),
            (with("unlogged"), String::new(), "no signed certificate timestamp"),
            (with("none"), format!("--fulcio-url={}", other.url), "certificate"),
            (with("none"), format!("--rekor-url={}", other.url), "log"),
            (with("none"), "--tlog-upload=false".into(), "one "),
        ] {
            let url = lab.signed(&claims, &format!("{format} {options}"));
            let refusal = assert_fails(lab.verify(&fetcher, &url, workflow()).await, expected);
            assert!(refusal.to_string().contains("is by a signer in verify.keyless (1 checked); "), "{refusal}");
        }
    }

    let (url, mut root) = (lab.signed(&with("unlogged"), TAG), lab.sigstore.trusted_root().parse::<Value>().unwrap());
    root["ctlogs"] = json!([]);
    lab.trust(&root.to_string());
    lab.verify(&fetcher, &url, workflow()).await.unwrap();
    root["certificateAuthorities"][0]["validFor"]["end"] = json!("2023-12-31T00:00:00Z");
    lab.trust(&root.to_string());
    assert_fails(lab.verify(&fetcher, &url, workflow()).await, UNTRUSTED);
}

/// Serves an image with one signature, which is given as its layer and that layer's content.
fn serve(mock: &Mock, digest: &str, (mut layer, blob): (Value, String)) {
    layer["digest"] = format!("sha256:{}", hex::encode(Sha256::digest(&blob))).into();
    layer["size"] = blob.len().into();
    mock.store(&format!("/v2/web/blobs/{}", layer["digest"].as_str().unwrap()), Reply::ok(blob));
    let manifest = json!({"schemaVersion": 2, "config": layer, "layers": [layer]});
    mock.store(&format!("/v2/web/manifests/{}.sig", digest.replace(':', "-")), Reply::ok(manifest.to_string()));
}

#[tokio::test]
#[ignore = "needs cosign, crane: run hack/test"]
async fn a_tampered_signature_is_refused() {
    let Some(lab) = Lab::new() else { return };
    let mock = Mock::start().await;
    let (digest, url) = (mock.push("web:1", &Image::of(&[("a", "1")])), mock.url("web:1"));
    let (directory, line) = (lab.directory.path().to_owned(), format!("crane copy {url} {}/web:1", lab.registry.host));
    tokio::task::spawn_blocking(move || run(&directory, &line)).await.unwrap();
    let copy = format!("{}/web@{digest}", lab.registry.host);
    for format in [TAG, BUNDLE] {
        // The wanted signer signed another image, and another signer this one.
        let other = lab.signed(&identity(ISSUER, WORKFLOW), format);
        lab.sigstore.sign(&copy, &identity(ISSUER, "other@example.com"), format);
        let (wanted, ours) = (lab.signature(&other, format), lab.signature(&copy, format));
        let redirect = |text: &str| text.replace(other.rsplit(':').next().unwrap(), &digest["sha256:".len()..]);
        let forgeries = if format == TAG {
            let borrowing = |names: &[&str]| {
                let mut layer = ours.0.clone();
                for name in names.iter().map(|name| format!("dev.sigstore.cosign/{name}")) {
                    layer["annotations"][&name] = wanted.0["annotations"][&name].clone();
                }
                (layer, ours.1.clone())
            };
            [
                (wanted.0.clone(), redirect(&wanted.1)),
                borrowing(&["certificate"]),
                borrowing(&["certificate", "bundle"]),
            ]
        } else {
            let (mut theirs, own) = (wanted.1.parse::<Value>().unwrap(), ours.1.parse::<Value>().unwrap());
            let borrowing = |pointer: &str| {
                let mut bundle = own.clone();
                *bundle.pointer_mut(pointer).unwrap() = theirs.pointer(pointer).unwrap().clone();
                bundle
            };
            let borrowed = ["/verificationMaterial/certificate", "/verificationMaterial"].map(borrowing);
            let statement = String::from_utf8(decode(&theirs["dsseEnvelope"]["payload"])).unwrap();
            theirs["dsseEnvelope"]["payload"] = BASE64_STANDARD.encode(redirect(&statement)).into();
            [&theirs, &borrowed[0], &borrowed[1]].map(|bundle| (ours.0.clone(), bundle.to_string()))
        };
        for forgery in forgeries {
            serve(&mock, &digest, forgery);
            assert_fails(lab.verify(&fetcher(), &url, workflow()).await, UNTRUSTED);
        }
        serve(&mock, &digest, wanted);
        assert_fails(lab.verify(&fetcher(), &url, workflow()).await, "no signature found");
        serve(&mock, &digest, ours);
        lab.verify(&fetcher(), &url, json!([{"issuer": ISSUER, "subject": "other@example.com"}])).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs cosign, crane: run hack/test"]
async fn the_controllers_demand_keeps_its_own_root_and_adds_up() {
    let Some(mut lab) = Lab::new() else { return };
    let (tenants, root) = (Sigstore::start(), lab.sigstore.trusted_root());
    let strict = fetcher_with(|settings| {
        (settings.cosign_identities, settings.sigstore_trusted_root) = (workflow().to_string(), root);
    });
    lab.trust(&tenants.trusted_root());
    let url = lab.push("1");
    tenants.sign(&url, &identity(ISSUER, WORKFLOW), TAG);
    lab.verify(&fetcher(), &url, workflow()).await.unwrap();
    assert_fails(lab.verify(&strict, &url, workflow()).await, "the controller's cosignIdentities");
    lab.sigstore.sign(&url, &identity(ISSUER, WORKFLOW), BUNDLE);
    lab.verify(&strict, &url, workflow()).await.unwrap();
    lab.demand(&strict, &url, json!({"keyless": workflow()})).await.unwrap();
    let another = json!({"keyless": [{"issuer": ISSUER, "subject": "other"}]});
    assert_fails(lab.demand(&strict, &url, another).await, "is by a signer in verify.keyless");
}

#[tokio::test]
async fn a_demand_that_cannot_be_read_fails_before_any_request() {
    let (mock, mut inputs) = (Mock::start().await, Inputs::default());
    let empty = r#"{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#;
    for (name, key, json) in
        [("text", "trusted_root.json", "\"hunter2\""), ("empty", "trusted_root.json", empty), ("key", "root", "")]
    {
        inputs.insert(Reference::Secret(name.into()), content(&[(key, json)]));
    }
    let rooted = |name: &str| json!({"keyless": workflow(), "trustedRootSecretRef": {"name": name}});
    for (verify, expected) in [
        (json!({"keyless": []}), "needs a secretRef with public keys, or keyless"),
        (json!({"keyless": [{"issuer": ISSUER}]}), "identity 1 needs exactly one of subject and subjectPattern"),
        (json!({"keyless": [{"subject": WORKFLOW}]}), "exactly one of issuer and issuerPattern"),
        (json!({"keyless": [{"issuer": ISSUER, "subjectPattern": "*"}]}), "no regular expression"),
        (json!({"trustedRootSecretRef": {"name": "text"}}), "needs keyless"),
        (rooted("text"), "Secret \"text\": not a Sigstore trusted root"),
        (rooted("empty"), "needs a certificate authority and a transparency log"),
        (rooted("key"), "has no key \"trusted_root.json\""),
    ] {
        let steps = json!([{"image": {"url": mock.url("web:1"), "verify": verify}}]);
        assert!(!assert_fails(fetch(&fetcher(), steps, &inputs).await, expected).to_string().contains("hunter2"));
    }
    let mistyped = fetcher_with(|settings| settings.cosign_identities = "- {issuer: a, subjects: b}".into());
    assert_fails(image(&mistyped, &mock.url("web:1")).await, "the controller's cosignIdentities: must be");
    assert!(mock.take_requests().is_empty());
}
