//! Signatures that the real cosign made, demanded by a step, an install and the controller.

use tempfile::TempDir;

use crate::harness::*;
use crate::sources_servers::programs::{have, run};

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
