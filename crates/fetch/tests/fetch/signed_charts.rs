//! Charts that the real helm, gpg and cosign signed.

use davit_api::{Content, Inputs, Reference};
use davit_fetch::{Error, ErrorKind, Fetched, Fetcher};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::gpg::Gpg;
use crate::support::images::layer;
use crate::support::programs::{Server, have, run};
use crate::support::repository::package_chart;
use crate::support::sigstore::{BUNDLE, ISSUER, Sigstore, TAG, identity};
use crate::support::web::{ALICE, Web};
use crate::support::{assert_fails, content, fetch, fetcher, fetcher_with, text};

const PROVENANCE: &str = "charts/web-1.0.0.tgz.prov";

/// A repository whose chart `web` 1.0.0 is signed by `ours`.
fn signed() -> Option<(Web, Gpg)> {
    have(&["helm", "gpg", "crane", "cosign"]).then_some(())?;
    let (web, gpg) = (Web::start(), Gpg::with_keys(&[("ours", "rsa2048"), ("theirs", "ed25519")]));
    package_chart(&web, "1.0.0");
    gpg.sign_chart(web.root(), "ours");
    Some((web, gpg))
}

fn chart(url: &str, version: &str) -> Value {
    let (repository, verify) =
        (json!({"url": url, "secretRef": {"name": "login"}}), json!({"secretRef": {"name": "keys"}}));
    json!({"helmChart": {"name": "web", "version": version, "repository": repository, "verify": verify}})
}

async fn verify(fetcher: &Fetcher, step: &Value, keys: impl AsRef<[u8]>) -> Result<Fetched, Error> {
    let mut inputs = Inputs::default();
    inputs.insert(Reference::Secret("login".into()), content(ALICE));
    let data = [("key".to_owned(), keys.as_ref().to_vec())].into();
    inputs.insert(Reference::Secret("keys".into()), Content { data, ..Content::default() });
    fetch(fetcher, json!([step]), &inputs).await
}

fn read(web: &Web, path: &str) -> Vec<u8> {
    std::fs::read(web.root().join(path)).unwrap()
}

#[tokio::test]
#[ignore = "needs helm, gpg, crane, cosign: run hack/test"]
async fn a_provenance_file_verifies_with_the_right_key_only() {
    let Some((web, gpg)) = signed() else { return };
    let (fetcher, [ours, theirs]) = (fetcher(), ["ours", "theirs"].map(|name| gpg.public_key(name)));
    let mut step = chart(&web.url("private/charts"), "1.0.0");
    step["helmChart"]["digest"] =
        format!("sha256:{}", hex::encode(Sha256::digest(read(&web, "charts/web-1.0.0.tgz")))).into();
    gpg.run("--output public.gpg --export");
    let as_saved = format!("\u{feff}# ours\r\n{}", format!("{theirs}\n{ours}\n").replace('\n', "\r\n  "));
    for keys in
        [ours.clone().into_bytes(), as_saved.into_bytes(), std::fs::read(gpg.path().join("public.gpg")).unwrap()]
    {
        assert!(text(&verify(&fetcher, &step, keys).await.unwrap(), "Chart.yaml").contains("version: 1.0.0"));
    }
    web.take_log();
    verify(&fetcher, &step, &ours).await.unwrap();
    assert_eq!(web.take_log(), [""; 0], "a pinned chart and its verdict are cached");
    let refusal = assert_fails(verify(&fetcher, &step, &theirs).await, "is by another key");
    assert_eq!(refusal.kind(), ErrorKind::Unverified);
    let strict = fetcher_with(|settings| settings.chart_public_keys = theirs.clone());
    assert_fails(verify(&strict, &step, &ours).await, "the controller's chartPublicKeys");
    assert_fails(verify(&fetcher, &step, &ours[..400]).await, "a PGP public key is damaged");

    run(web.root(), "cosign generate-key-pair");
    assert_fails(verify(&fetcher, &step, read(&web, "cosign.pub")).await, "Secret \"keys\" has no PGP key");

    package_chart(&web, "1.1.0+b.1");
    run(web.root(), "helm repo index charts");
    let newest = chart(&web.url("charts"), "");
    assert_fails(verify(&fetcher, &newest, &theirs).await, "no .prov file found");
    gpg.sign_chart(web.root(), "theirs");
    verify(&strict, &newest, &theirs).await.unwrap();
}

#[tokio::test]
#[ignore = "needs helm, gpg, crane, cosign: run hack/test"]
async fn a_tampered_or_wrongly_named_chart_is_refused() {
    let Some((web, gpg)) = signed() else { return };
    let (key, step) = (gpg.public_key("ours"), chart(&web.url("charts"), ""));
    let (archive, provenance) =
        (read(&web, "charts/web-1.0.0.tgz"), String::from_utf8(read(&web, PROVENANCE)).unwrap());
    let index = |name: &str, version: &str| {
        let entries = json!({name: [{"version": version, "urls": ["web-1.0.0.tgz"]}]});
        web.write("charts/index.yaml", json!({"apiVersion": "v1", "entries": entries}).to_string());
    };
    index("web", "2.0.0");
    assert_fails(verify(&fetcher(), &step, &key).await, "what was signed is version \"1.0.0\" of the chart \"web\"");
    index("db", "1.0.0");
    let mut renamed = step.clone();
    renamed["helmChart"]["name"] = json!("db");
    assert_fails(verify(&fetcher(), &renamed, &key).await, "not the one asked for");

    index("web", "1.0.0");
    web.write(PROVENANCE, format!("\u{feff}{}", provenance.replace('\n', "\r\n")));
    let fetcher = fetcher();
    verify(&fetcher, &step, &key).await.unwrap();
    let forged = layer(&[("web/Chart.yaml", "name: web\nversion: 1.0.0\n")]);
    let [real_sum, forged_sum] = [&archive, &forged].map(|bytes| hex::encode(Sha256::digest(bytes)));
    web.write("charts/web-1.0.0.tgz", forged);
    let unsigned = format!("name: web\n...\nfiles:\n  web-1.0.0.tgz: sha256:{forged_sum}\n");
    for (file, expected) in [
        (provenance.clone(), "is of another archive"),
        (provenance.replace(&real_sum, &forged_sum), "was changed after it was signed"),
        (format!("{unsigned}{provenance}"), "is not a signed PGP message"),
        (format!("{provenance}\n{unsigned}"), "is not a signed PGP message"),
        (unsigned, "is not a signed PGP message"),
        ("a".repeat(2 << 20), "exceeds the size limit of 1 MiB"),
    ] {
        web.write(PROVENANCE, file);
        assert_fails(verify(&fetcher, &step, &key).await, expected);
    }
}

#[tokio::test]
#[ignore = "needs helm, gpg, crane, cosign: run hack/test"]
async fn an_expired_or_revoked_key_is_refused() {
    let Some((web, gpg)) = signed() else { return };
    let (fetcher, step, ours) = (fetcher(), chart(&web.url("charts"), ""), gpg.fingerprint("ours"));
    let before = gpg.public_key("ours");
    gpg.run(&format!("--quick-set-expire {ours} 2020-06-01"));
    assert_fails(verify(&fetcher, &step, gpg.public_key("ours")).await, &format!("{ours}, which has expired"));
    let revocation = std::fs::read_to_string(gpg.path().join(format!("openpgp-revocs.d/{ours}.rev"))).unwrap();
    std::fs::write(gpg.path().join("revocation"), revocation.replace(":-----BEGIN", "-----BEGIN")).unwrap();

    // gpg signs with a subkey, which helm cannot.
    let (message, signed) = (gpg.path().join("message"), web.root().join(PROVENANCE));
    gpg.run(&format!("--output {} --skip-verify --decrypt {}", message.display(), signed.display()));
    let sign = |options: &str| gpg.run(&format!("{options} --output {} --clearsign message", signed.display()));
    sign("--local-user ours@example.com --digest-algo SHA1");
    assert_fails(verify(&fetcher, &step, &before).await, "broken hash");
    sign("--local-user ours@example.com --default-sig-expire 1d");
    assert_fails(verify(&fetcher, &step, &before).await, "has a signature that has expired");
    let theirs = gpg.fingerprint("theirs");
    gpg.run(&format!("--quick-add-key {theirs} ed25519 sign never"));
    sign("--local-user theirs@example.com");
    verify(&fetcher, &step, gpg.public_key("theirs")).await.unwrap();
    gpg.run(&format!("--faked-system-time 20200301T000000! --quick-set-expire {theirs} 2020-06-01 *"));
    assert_fails(verify(&fetcher, &step, gpg.public_key("theirs")).await, "which has expired");

    sign("--local-user ours@example.com");
    verify(&fetcher, &step, &before).await.unwrap();
    gpg.run("--import revocation");
    assert_fails(verify(&fetcher, &step, format!("{before}\n{}", gpg.public_key("ours"))).await, "which is revoked");
}

#[tokio::test]
#[ignore = "needs helm, gpg, crane, cosign: run hack/test"]
async fn a_chart_in_a_registry_verifies_by_cosign_or_its_provenance_layer() {
    let Some((web, gpg)) = signed() else { return };
    let (registry, fetcher, run) = (Server::crane(), fetcher(), |line: &str| run(web.root(), line));
    let (url, image) = (format!("oci://{}/charts", registry.host), format!("{}/charts/web", registry.host));
    run(&format!("helm push charts/web-1.0.0.tgz {url} --plain-http"));
    let (step, pinned) = (chart(&url, "1.0.0"), run(&format!("crane digest --full-ref {image}:1.0.0")));
    let [ours, theirs] = ["ours", "theirs"].map(|name| gpg.public_key(name));
    verify(&fetcher, &step, &ours).await.unwrap();
    assert_fails(verify(&fetcher, &step, &theirs).await, "the provenance file is by another key");

    run("cosign generate-key-pair");
    let key = String::from_utf8(read(&web, "cosign.pub")).unwrap();
    assert_fails(verify(&fetcher, &step, &key).await, "no signature found");
    let as_image = json!({"image": {"url": pinned, "verify": step["helmChart"]["verify"]}});
    assert_fails(verify(&fetcher, &as_image, &ours).await, "has only PGP keys");
    assert_fails(verify(&fetcher, &as_image, format!("{ours}\n{key}")).await, "no signature found");
    run(&format!("cosign sign -y --tlog-upload=false --use-signing-config=false {TAG} --key cosign.key {pinned}"));
    verify(&fetcher, &step, &key).await.unwrap();
    verify(&fetcher, &step, format!("{theirs}\n{key}")).await.unwrap();

    let sigstore = Sigstore::start();
    let strict = fetcher_with(|settings| {
        settings.cosign_identities = json!([{"issuer": ISSUER, "subject": "ci@example.com"}]).to_string();
        settings.sigstore_trusted_root = sigstore.trusted_root();
    });
    assert_fails(verify(&strict, &step, &key).await, "the controller's cosignIdentities");
    sigstore.sign(&pinned, &identity(ISSUER, "ci@example.com"), BUNDLE);
    verify(&strict, &step, &key).await.unwrap();

    // An index may point into a registry.
    let entries = json!({"web": [{"version": "1.0.0", "urls": [format!("oci://{image}:1.0.0")]}]});
    web.write("charts/index.yaml", json!({"apiVersion": "v1", "entries": entries}).to_string());
    verify(&fetcher, &chart(&web.url("charts"), ""), &key).await.unwrap();
    assert_fails(verify(&fetcher, &chart(&web.url("charts"), ""), &theirs).await, "is by another key");

    run(&format!("crane tag {pinned} 2.0.0"));
    assert_fails(verify(&fetcher, &chart(&url, "2.0.0"), &key).await, "what was signed is version \"1.0.0\"");

    // The provenance file does not cover an archive that is added to the manifest.
    let mut manifest: Value = run(&format!("crane manifest {pinned}")).parse().unwrap();
    let layers = manifest["layers"].as_array_mut().unwrap();
    layers.push(layers.iter().find(|it| it["mediaType"].as_str().unwrap().ends_with("tar+gzip")).unwrap().clone());
    let put = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .put(format!("http://{}/v2/charts/web/manifests/1.0.0", registry.host));
    let put = put.header("Content-Type", "application/vnd.oci.image.manifest.v1+json").body(manifest.to_string());
    put.send().await.unwrap().error_for_status().unwrap();
    assert_fails(verify(&fetcher, &step, &ours).await, "no signature found");
}

#[tokio::test]
#[ignore = "needs helm, gpg, crane, cosign: run hack/test"]
async fn a_mirror_must_have_the_provenance_file_too() {
    let Some((mirror, gpg)) = signed() else { return };
    let (origin, unsigned) = (Web::start(), Web::start());
    for path in ["charts/index.yaml", "charts/web-1.0.0.tgz"] {
        unsigned.write(path, read(&mirror, path));
    }
    let through = |mirrors: &[&Web]| {
        let mirrors = Vec::from_iter(mirrors.iter().map(|web| web.url("charts")));
        let rules = json!([{"prefix": origin.url("charts"), "mirrors": mirrors, "mirrorsOnly": true}]);
        fetcher_with(|settings| settings.mirrors = rules.to_string())
    };
    let (key, step) = (gpg.public_key("ours"), chart(&origin.url("charts"), "1.0.0"));
    let refusal = assert_fails(verify(&through(&[&unsigned]), &step, &key).await, "no .prov file found");
    assert_eq!(refusal.kind(), ErrorKind::Unverified);
    verify(&through(&[&unsigned, &mirror]), &step, &key).await.unwrap();
    assert_eq!(origin.take_log(), [""; 0]);
}
