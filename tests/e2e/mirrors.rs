//! Installs whose origin is closed, from the mirrors in the controller's config.

use crate::harness::*;
use crate::pull_secrets::{image_map, private_registry};
use crate::sources_servers::images::Image;
use crate::sources_servers::mock::Mock;
use crate::sources_servers::programs::{have, run};
use crate::sources_servers::web::ALICE;

/// Returns once the controller has loaded it, so that nothing is fetched under the config before.
fn configure(tenant: &Tenant, entries: &[(&str, &str)]) {
    let loads = || tenant.controller.log().matches("loaded kapp-controller-config").count();
    let before = loads();
    tenant.secret("kapp-controller-config", entries);
    until("the config to be loaded", || loads() > before);
}

fn closed(prefix: &str, mirror: &str) -> Value {
    json!({"prefix": prefix, "mirrors": [mirror], "mirrorsOnly": true})
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_signed_bundle_and_its_tags_come_from_mirrors() {
    if !have(&["cosign"]) {
        return;
    }
    let (tenant, origin, images) = (Tenant::new("mirror-bundle"), block_on(Mock::start()), private_registry());
    let digest = images.push("cache/web:1", &Image::of(&[("a", "1")]));
    let content = files(&[("config/a.yml", &image_map("web", &origin.url("images/web:1")))]);
    let copy = push_bundle(&format!("{}/web:1.0.0", tenant.namespace), &content);
    let keys = tempfile::tempdir().unwrap();
    run(keys.path(), "cosign generate-key-pair");
    let rules = json!([
        closed(&origin.host, &format!("{}/{}", registry(), tenant.namespace)),
        closed(&origin.url("images"), &images.url("cache")),
    ]);
    let logins = json!({"auths": {&images.host: {"username": "alice", "password": "wonderland"}}});
    let key = std::fs::read_to_string(keys.path().join("cosign.pub")).unwrap();
    configure(
        &tenant,
        &[("mirrors", &rules.to_string()), ("mirrorCredentials", &logins.to_string()), ("cosignPublicKeys", &key)],
    );

    let bundle = json!({"image": origin.url("web"), "tagSelection": {"semver": {"constraints": "1.x"}}});
    let steps =
        json!({"fetch": [{"imgpkgBundle": bundle}], "template": [{"ytt": {"paths": ["config"]}}, {"kbld": {}}]});
    let app = tenant.app("web", merged(merged(inline(""), steps), json!({"syncPeriod": "1s"})));
    tenant.failed(&app, &["mirror", "no signature found"]);
    run(keys.path(), &format!("cosign sign -y --tlog-upload=false --use-signing-config=false --key cosign.key {copy}"));
    let app = tenant.succeeded(&app);

    assert_eq!(tenant.find("ConfigMap", "web").unwrap()["data"]["image"], origin.url(&format!("images/web@{digest}")));
    let pinned = origin.url(&format!("web@{}", copy.split_once('@').unwrap().1));
    assert_mentions(app["status"]["fetch"]["stdout"].as_str().unwrap(), &[&pinned]);
    assert_eq!(origin.take_lines(), [""; 0]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn charts_come_from_mirrors_and_a_bad_rule_opens_no_origin() {
    if !have(&["helm"]) {
        return;
    }
    let (tenant, origin) = (Tenant::new("mirror-charts"), block_on(Mock::start()));
    let repository = ChartRepository::of(&[Chart::web("1.0.0")]);
    let (index, oci) = (format!("http://{}", origin.url("charts")), format!("oci://{}", origin.url("oci")));
    let rules = json!([closed(&index, &repository.url()), closed(&oci, &Chart::web("1.1.0").push(&tenant.namespace))]);
    configure(&tenant, &[("mirrors", &rules.to_string())]);
    tenant.secret("kapp-controller-config", &[("mirrors", "[{prefix: '*', mirorsOnly: true}]")]);
    until("the config to be refused", || tenant.controller.log().contains("mirrors[0] must be a map"));

    tenant.secret("login", ALICE);
    for (name, url, version) in [("index", &index, "1.0.0"), ("oci", &oci, "1.1.0")] {
        let spec = json!({"chart": {"secretRef": {"name": "login"}}});
        tenant.running(&tenant.apply(&tenant.chart_manifest(name, url, "1.x", spec)), version);
        assert_eq!(tenant.value(name).unwrap(), format!("{version} plain"));
    }
    assert_eq!(origin.take_lines(), [""; 0]);
}
