//! Signatures that the real cosign made, with its transparency log off.

use davit_api::{FetchStep, Inputs, Reference, Verify};
use davit_fetch::{Error, ErrorKind, Fetched, Fetcher};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::images::{Image, tar};
use crate::support::mock::{Mock, Reply};
use crate::support::programs::{Server, have, run};
use crate::support::sigstore::{BUNDLE, TAG};
use crate::support::{assert_fails, content, fetcher, fetcher_with, files, image};

const OFFLINE: &str = "-y --tlog-upload=false --use-signing-config=false";
const REFERRER: &str = "--new-bundle-format=false --registry-referrers-mode=oci-1-1";

/// A registry, and public keys that are each in a Secret of their own name.
struct Signer {
    registry: Server,
    directory: TempDir,
    inputs: Inputs,
}

impl Signer {
    fn with_keys(names: &[&str]) -> Option<Self> {
        have(&["cosign", "crane", "openssl"]).then_some(())?;
        let mut signer =
            Self { registry: Server::crane(), directory: tempfile::tempdir().unwrap(), inputs: Inputs::default() };
        for name in names {
            signer.run(&format!("cosign generate-key-pair --output-key-prefix {name}"));
            signer.store_key(name);
        }
        Some(signer)
    }

    fn run(&self, line: &str) -> String {
        run(self.directory.path(), line)
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.directory.path().join(file)).unwrap()
    }

    fn store_key(&mut self, name: &str) {
        self.store(name, &[("cosign.pub", &self.read(&format!("{name}.pub")))]);
    }

    fn store(&mut self, name: &str, data: &[(&str, &str)]) {
        self.inputs.insert(Reference::Secret(name.into()), content(data));
    }

    /// An image with one file, `a`. Returns its reference by digest.
    fn push(&self, name: &str, text: &str) -> String {
        std::fs::write(self.directory.path().join("layer.tar"), tar(&[("a", text)])).unwrap();
        self.run(&format!("crane append -f layer.tar -t {}/{name}", self.registry.host))
    }

    fn sign(&self, image: &str, key: &str, format: &str) {
        self.run(&format!("cosign sign {OFFLINE} {format} --key {key}.key {image}"));
    }

    async fn demand(&self, fetcher: &Fetcher, steps: Value, secrets: &[&str]) -> Result<Fetched, Error> {
        let steps: Vec<FetchStep> = serde_json::from_value(steps).unwrap();
        let demands: Vec<Verify> = secrets.iter().map(|name| serde_json::from_value(keys(name)).unwrap()).collect();
        fetcher.fetch_verified(&steps, &demands, &self.inputs).await
    }

    async fn verify(&self, fetcher: &Fetcher, url: &str, secret: &str) -> Result<Fetched, Error> {
        self.demand(fetcher, json!([{"image": {"url": url, "verify": keys(secret)}}]), &[]).await
    }

    /// Puts a manifest of the registry's `web`, with its layers, into the mock's.
    fn copy(&self, tag_or_digest: &str, mock: &Mock) -> Value {
        let web = format!("{}/web", self.registry.host);
        let separator = if tag_or_digest.contains(':') { '@' } else { ':' };
        let text = self.run(&format!("crane manifest {web}{separator}{tag_or_digest}"));
        let manifest: Value = serde_json::from_str(&text).unwrap();
        mock.store(&format!("/v2/web/manifests/{tag_or_digest}"), Reply::ok(text));
        for digest in manifest["layers"].as_array().into_iter().flatten().map(|it| it["digest"].as_str().unwrap()) {
            mock.store(&format!("/v2/web/blobs/{digest}"), Reply::ok(self.run(&format!("crane blob {web}@{digest}"))));
        }
        manifest
    }
}

fn keys(secret: &str) -> Value {
    json!({"secretRef": {"name": secret}})
}

fn signature_tag(image: &str) -> String {
    image.replace("@sha256:", ":sha256-")
}

#[tokio::test]
#[ignore = "needs cosign, crane, openssl: run hack/test"]
async fn each_format_verifies_with_the_right_key_only() {
    let Some(signer) = Signer::with_keys(&["ours", "theirs"]) else { return };
    let fetcher = fetcher();
    for (index, (format, suffix)) in [(TAG, ".sig"), (BUNDLE, ""), (REFERRER, "")].into_iter().enumerate() {
        let (name, url) = (format!("web{index}:1"), format!("{}/web{index}:1", signer.registry.host));
        let signed = signer.push(&name, "good");
        // Being cached for an App with no demand counts for nothing.
        image(&fetcher, &url).await.unwrap();
        let unsigned = assert_fails(signer.verify(&fetcher, &url, "ours").await, "no signature found for sha256:");
        assert_eq!(unsigned.kind(), ErrorKind::Unverified);

        signer.sign(&signed, "ours", format);
        assert_eq!(files(&signer.verify(&fetcher, &url, "ours").await.unwrap()), ["a=good"], "{format}");
        assert_fails(signer.verify(&fetcher, &signed, "theirs").await, "is by a key in Secret \"theirs\" (1 checked)");

        // The tag moves on, and the old signature is copied to where the new image's would be.
        let moved = signer.push(&name, "other");
        signer.run(&format!("crane copy {}{suffix} {}{suffix}", signature_tag(&signed), signature_tag(&moved)));
        assert_fails(signer.verify(&fetcher, &url, "ours").await, "no signature found");
    }
}

#[tokio::test]
#[ignore = "needs cosign, crane, openssl: run hack/test"]
async fn demands_add_up_and_each_takes_any_of_its_keys() {
    let Some(mut signer) = Signer::with_keys(&["author", "platform"]) else { return };
    let url = signer.push("web:1", "1");
    signer.sign(&url, "author", TAG);
    let (author, platform) = (signer.read("author.pub"), signer.read("platform.pub"));
    let as_saved = format!("\u{feff}# ours\r\n{}", format!("{platform}{author}").replace('\n', "\r\n  "));
    signer.store("either", &[("cosign.key", &signer.read("author.key")), ("cosign.pub", &as_saved)]);
    let steps = json!([{"image": {"url": url, "verify": keys("author")}}]);
    let strict = fetcher_with(|settings| settings.cosign_public_keys = platform);

    assert!(signer.demand(&fetcher(), steps.clone(), &["either"]).await.is_ok());
    assert_fails(signer.demand(&fetcher(), steps.clone(), &["either", "platform"]).await, "Secret \"platform\"");
    assert_fails(signer.demand(&strict, steps.clone(), &[]).await, "the controller's cosignPublicKeys");
    signer.sign(&url, "platform", BUNDLE);
    assert!(signer.demand(&strict, steps.clone(), &["either", "platform"]).await.is_ok());

    let mock = Mock::start().await;
    let url = format!("http://{}", mock.host);
    for step in [json!({"inline": {}}), json!({"http": {"url": url}}), json!({"git": {"url": url, "ref": "v1"}})] {
        let steps = json!([steps[0], step]);
        assert_fails(signer.demand(&strict, steps.clone(), &[]).await, "step 1 cannot be verified");
        assert_fails(signer.demand(&fetcher(), steps, &["author"]).await, "step 1 cannot be verified");
    }
    assert!(mock.take_requests().is_empty());
}

#[tokio::test]
#[ignore = "needs cosign, crane, openssl: run hack/test"]
async fn imported_keys_work_or_are_refused() {
    let Some(mut signer) = Signer::with_keys(&[]) else { return };
    let url = signer.push("web:1", "1");
    for (name, algorithm, format) in [
        ("rsa", "rsa", TAG),
        ("p384", "ec -pkeyopt ec_paramgen_curve:P-384", BUNDLE),
        ("p521", "ec -pkeyopt ec_paramgen_curve:P-521", TAG),
    ] {
        signer.run(&format!("openssl genpkey -algorithm {algorithm} -out {name}.pem"));
        signer.run(&format!("cosign import-key-pair -y --key {name}.pem -o {name}"));
        signer.store_key(name);
        assert_fails(signer.verify(&fetcher(), &url, name).await, "no signature");
        signer.sign(&url, name, format);
        signer.verify(&fetcher(), &url, name).await.unwrap();
    }
    signer.run("openssl genpkey -algorithm ed25519 -out ed.pem");
    signer.store("ed", &[("key", &signer.run("openssl pkey -in ed.pem -pubout"))]);
    assert_fails(signer.verify(&fetcher(), &url, "ed").await, "Secret \"ed\": public key 1 is not a supported type");
}

#[tokio::test]
#[ignore = "needs cosign, crane, openssl: run hack/test"]
async fn a_demand_without_usable_keys_fails_the_fetch() {
    let Some(mut signer) = Signer::with_keys(&[]) else { return };
    let url = signer.push("web:1", "1");
    signer.store("empty", &[]);
    signer.store("cut", &[("key", "-----BEGIN PUBLIC KEY-----\nMFkw")]);
    for (secret, expected) in
        [("empty", "no public key found"), ("cut", "not valid PEM"), ("absent", "not found"), ("", "needs a secretRef")]
    {
        assert_fails(signer.verify(&fetcher(), &url, secret).await, expected);
    }
    let mistyped = fetcher_with(|settings| settings.cosign_public_keys = "MFkw".into());
    assert_fails(image(&mistyped, &url).await, "the controller's cosignPublicKeys: no public key found");
}

#[tokio::test]
#[ignore = "needs cosign, crane, openssl: run hack/test"]
async fn an_attestation_is_not_a_signature() {
    let Some(signer) = Signer::with_keys(&["ours"]) else { return };
    let url = signer.push("web:1", "1");
    std::fs::write(signer.directory.path().join("scan.json"), "{}").unwrap();
    signer.run(&format!("cosign attest {OFFLINE} {BUNDLE} --key ours.key --predicate scan.json {url}"));
    assert_fails(signer.verify(&fetcher(), &url, "ours").await, "no signature found");
}

#[tokio::test]
#[ignore = "needs cosign, crane, openssl: run hack/test"]
async fn the_referrers_api_is_paged_and_a_verdict_is_cached() {
    let Some(signer) = Signer::with_keys(&["ours"]) else { return };
    let (mock, fetcher, image) = (Mock::start().await, fetcher(), Image::of(&[("a", "1")]));
    let (digest, url) = (mock.push("web:1", &image), mock.url("web:1"));
    assert_fails(signer.verify(&fetcher, &url, "ours").await, "no signature found");
    assert!(!mock.take_lines().iter().any(|line| line.contains("/blobs/")), "nothing is downloaded before verifying");

    // The mock takes no uploads, so cosign signs a copy, and the mock lists that signature as a referrer.
    let (from, to) = (url.clone(), format!("{}/web:1", signer.registry.host));
    let directory = signer.directory.path().to_owned();
    tokio::task::spawn_blocking(move || run(&directory, &format!("crane copy {from} {to}"))).await.unwrap();
    signer.sign(&format!("{}/web@{digest}", signer.registry.host), "ours", BUNDLE);
    let mut entry = signer.copy(&digest.replace(':', "-"), &Mock::start().await)["manifests"][0].clone();
    let manifest = signer.copy(entry["digest"].as_str().unwrap(), &mock);
    (entry["artifactType"], entry["annotations"]) = (manifest["artifactType"].clone(), manifest["annotations"].clone());
    let gone = json!({"digest": format!("sha256:{}", "0".repeat(64))});
    let first = Reply::ok(json!({"manifests": [gone]}).to_string()).header("Link", "</v2/web/more?p=2>; rel=\"next\"");
    mock.store(&format!("/v2/web/referrers/{digest}"), first);
    mock.store("/v2/web/more?p=2", Reply::status(503));
    assert_eq!(assert_fails(signer.verify(&fetcher, &url, "ours").await, "503").kind(), ErrorKind::Unavailable);
    mock.store("/v2/web/more?p=2", Reply::ok(json!({"manifests": [entry]}).to_string()));
    assert_eq!(files(&signer.verify(&fetcher, &url, "ours").await.unwrap()), ["a=1"]);

    mock.take_requests();
    signer.verify(&fetcher, &mock.url(&format!("web@{digest}")), "ours").await.unwrap();
    signer.verify(&fetcher, &url, "ours").await.unwrap();
    assert_eq!(mock.take_lines(), ["HEAD /v2/web/manifests/1"]);
}
