//! Signatures that the real cosign and helm made, demanded by a step, an install and the controller.

use tempfile::TempDir;

use crate::harness::*;
use crate::sources_servers::gpg::Gpg;
use crate::sources_servers::programs::{have, run};
use crate::sources_servers::repository::package_chart;
use crate::sources_servers::sigstore::{BUNDLE, ISSUER, Sigstore, TAG, identity};
use crate::sources_servers::web::Web;

/// A tenant with the key pairs `ours` and `theirs`. Each public key is in a Secret of that name.
struct Signer {
    tenant: Tenant,
    keys: TempDir,
}

impl Signer {
    fn new(test: &str) -> Option<Self> {
        have(&["cosign"]).then_some(())?;
        let signer = Self { tenant: Tenant::new(test), keys: tempfile::tempdir().unwrap() };
        for name in ["ours", "theirs"] {
            run(signer.keys.path(), &format!("cosign generate-key-pair --output-key-prefix {name}"));
            signer.tenant.secret(name, &[("cosign.pub", &signer.public_key(name))]);
        }
        Some(signer)
    }

    fn public_key(&self, name: &str) -> String {
        std::fs::read_to_string(self.keys.path().join(format!("{name}.pub"))).unwrap()
    }

    /// Moves the tag `latest` to a bundle whose ConfigMap `release` holds `value`.
    fn push(&self, value: &str) -> String {
        let content = files(&[("config/a.yml", &stream(&[config_map("release", value)]))]);
        push_bundle(&format!("{}:latest", self.tenant.namespace), &content)
    }

    /// Our key signs in the referrers format, and theirs in the tag format.
    fn sign(&self, bundle: &str, key: &str) {
        let options = format!("--tlog-upload=false --use-signing-config=false --new-bundle-format={}", key == "ours");
        run(self.keys.path(), &format!("cosign sign -y {options} --key {key}.key {bundle}"));
    }
}

fn keys(secret: &str) -> Value {
    json!({"secretRef": {"name": secret}})
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_tag_that_moves_to_unsigned_content_leaves_what_runs_alone() {
    let Some(signer) = Signer::new("signed-step") else { return };
    let tenant = &signer.tenant;
    signer.sign(&signer.push("1"), "ours");
    let mut spec = merged(from_bundle(&format!("{}/{}", registry(), tenant.namespace)), json!({"syncPeriod": "1s"}));
    spec["fetch"][0]["imgpkgBundle"]["verify"] = keys("ours");
    let app = tenant.succeeded(&tenant.app("web", spec));

    let next = signer.push("2");
    tenant.failed(&app, &["no signature found"]);
    signer.sign(&next, "theirs");
    tenant.failed(&app, &["is by a key in Secret \"ours\""]);
    assert_eq!(tenant.value("release").unwrap(), "1");
    signer.sign(&next, "ours");
    tenant.await_value("release", "2");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_installs_demand_holds_whatever_the_author_writes() {
    let Some(signer) = Signer::new("signed-install") else { return };
    let tenant = &signer.tenant;
    let bundles = ["1", "2"].map(|value| signer.push(value));
    signer.sign(&bundles[0], "ours");
    signer.sign(&bundles[1], "theirs");
    tenant.package("1.0.0", from_bundle(&bundles[0]));
    let mut own_key = from_bundle(&bundles[1]);
    own_key["fetch"][0]["imgpkgBundle"]["verify"] = keys("theirs");
    tenant.release("2.0.0");
    tenant.package("3.0.0", own_key);
    let install = |version| tenant.install(version, json!({"verify": keys("ours")}));

    tenant.running(&install("1.0.0"), "1.0.0");
    tenant.failed(&install("2.0.0"), &["cannot be verified"]);
    tenant.failed(&install("3.0.0"), &["is by a key in Secret \"ours\""]);
    assert_eq!(tenant.value("release").unwrap(), "1");
    tenant.secret("ours", &[("theirs.pub", &signer.public_key("theirs"))]);
    tenant.await_value("release", "2");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_controllers_demand_covers_apps_and_repositories() {
    let Some(signer) = Signer::new("signed-all") else { return };
    let tenant = &signer.tenant;
    let bundle = signer.push("1");
    let app = tenant.succeeded(&tenant.app("web", from_bundle(&bundle)));
    let package = tenant.package_manifest("1.0.0", from_bundle(&bundle));
    let content = files(&[("packages/web.yml", &format!("---\n{package}"))]);
    let catalog = push_bundle(&format!("{}:catalog", tenant.namespace), &content);
    let demand = |pem: &str| tenant.secret("kapp-controller-config", &[("cosignPublicKeys", pem)]);

    demand("a typo");
    tenant.failed(&app, &["cosignPublicKeys", "no public key found"]);
    demand(&signer.public_key("theirs"));
    tenant.failed(&app, &["no signature found", "cosignPublicKeys"]);
    assert_eq!(tenant.value("release").unwrap(), "1");
    let spec = json!({"spec": {"syncPeriod": "1s", "fetch": {"imgpkgBundle": {"image": catalog}}}});
    let repository = tenant.apply(&merged(tenant.object("PackageRepository", "catalog"), spec));
    tenant.failed(&repository, &["no signature found"]);
    tenant.failed(&tenant.app("plain", inline(&stream(&[config_map("plain", "1")]))), &["cannot be verified"]);
    assert_eq!((tenant.get(&package), tenant.value("plain")), (None, None));

    signer.sign(&catalog, "theirs");
    tenant.succeeded(&repository);
    assert!(tenant.get(&package).is_some());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn keyless_demands_of_an_install_and_the_controller_add_up() {
    let Some(signer) = Signer::new("keyless") else { return };
    let (tenant, sigstore, bundle) = (&signer.tenant, Sigstore::start(), signer.push("1"));
    let root = sigstore.trusted_root();
    tenant.package("1.0.0", from_bundle(&bundle));
    sigstore.sign(&bundle, &identity(ISSUER, "ci@example.org"), TAG);
    tenant.secret("root", &[("trusted_root.json", &root)]);
    let keyless = json!([{"issuer": ISSUER, "subjectPattern": r".*@example\.com"}]);
    let verify = json!({"keyless": keyless, "trustedRootSecretRef": {"name": "root"}});
    let install = tenant.install("1.0.0", json!({"syncPeriod": "1s", "verify": verify}));
    tenant.failed(&install, &["one is by \"ci@example.org\""]);
    assert_eq!(tenant.value("release"), None);
    sigstore.sign(&bundle, &identity(ISSUER, "ci@example.com"), BUNDLE);
    tenant.running(&install, "1.0.0");

    let identities = format!("- issuer: {ISSUER}\n  subject: platform@example.net\n");
    tenant.secret("kapp-controller-config", &[("cosignIdentities", &identities), ("sigstoreTrustedRoot", &root)]);
    tenant.failed(&install, &["the controller's cosignIdentities"]);
    sigstore.sign(&bundle, &identity(ISSUER, "platform@example.net"), TAG);
    tenant.succeeded(&install);
    assert_eq!(tenant.value("release").unwrap(), "1");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_cluster_that_demands_signatures_runs_a_chart_from_a_registry() {
    let Some(signer) = Signer::new("signed-oci-chart") else { return };
    let tenant = &signer.tenant;
    let repository = Chart::web("1.0.0").push(&tenant.namespace);
    let install = tenant.install_chart(&repository, "1.x", json!({"syncPeriod": "1s", "verify": keys("ours")}));
    tenant.failed(&install, &["no signature found", "Secret \"ours\""]);
    tenant.secret("kapp-controller-config", &[("cosignPublicKeys", &signer.public_key("theirs"))]);
    tenant.failed(&install, &["no signature found", "cosignPublicKeys"]);
    assert_eq!(tenant.value("web"), None);
    for key in ["theirs", "ours"] {
        signer.sign(&format!("{}/{}/web:1.0.0", registry(), tenant.namespace), key);
    }
    tenant.running(&install, "1.0.0");

    Chart::web("1.1.0").push(&tenant.namespace);
    tenant.failed(&install, &["no signature found"]);
    assert_eq!(tenant.value("web").unwrap(), "1.0.0 plain");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_cluster_that_demands_signatures_runs_a_chart_with_a_provenance_file() {
    if !have(&["helm", "gpg"]) {
        return;
    }
    let (tenant, web) = (Tenant::new("signed-chart"), Web::start());
    let gpg = Gpg::with_keys(&[("ours", "ed25519"), ("theirs", "ed25519")]);
    package_chart(&web, "1.0.0");
    gpg.sign_chart(web.root(), "ours");
    tenant.secret("author", &[("key.asc", &gpg.public_key("theirs"))]);
    let install =
        tenant.install_chart(&web.url("charts"), "1.x", json!({"syncPeriod": "1s", "verify": keys("author")}));
    tenant.failed(&install, &["Secret \"author\"", "is by another key"]);
    tenant.secret("kapp-controller-config", &[("chartPublicKeys", &gpg.public_key("theirs"))]);
    tenant.failed(&install, &["chartPublicKeys", "is by another key"]);
    assert_eq!(tenant.value("chart"), None);
    tenant.secret("kapp-controller-config", &[("chartPublicKeys", &gpg.public_key("ours"))]);
    tenant.secret("author", &[("key.asc", &gpg.public_key("ours"))]);
    tenant.running(&install, "1.0.0");

    package_chart(&web, "1.1.0");
    run(web.root(), "helm repo index charts");
    tenant.failed(&install, &["no .prov file found"]);
    assert_eq!(tenant.value("chart").unwrap(), "1.0.0");
}
