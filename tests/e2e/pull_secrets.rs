//! kbld looks tags up with the App's own pull secrets.

use crate::harness::*;
use crate::sources_servers::images::Image;
use crate::sources_servers::mock::{Mock, Reply};
use crate::sources_servers::web::{ALICE, ALICE_HEADER};

/// A registry that only Alice may read.
pub fn private_registry() -> Mock {
    let registry = block_on(Mock::start());
    registry.replace(|request| (request.authorization.as_deref() != Some(ALICE_HEADER)).then(|| Reply::status(401)));
    registry
}

/// A ConfigMap `name` that holds `image` where kbld finds it.
pub fn image_map(name: &str, image: &str) -> String {
    stream(&[merged(config_map(name, ""), json!({"data": {"image": image}}))])
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn kbld_resolves_a_private_tag_for_the_apps_that_may_read_it() {
    let (tenant, registry) = (Tenant::new("pull-secrets"), private_registry());
    let pinned = registry.url(&format!("web@{}", registry.push("web:1", &Image::of(&[("a", "1")]))));
    let map = |name| image_map(name, &registry.url("web:1"));
    let image_in = |name| tenant.find("ConfigMap", name).unwrap()["data"]["image"].clone();
    let steps = |kbld: Value| json!({"template": [{"ytt": {}}, {"kbld": kbld}]});

    registry.push("config:1", &Image::of(&[("a.yml", &map("fetched"))]));
    tenant.secret("login", ALICE);
    let fetch = json!({"fetch": [{"image": {"url": registry.url("config:1"), "secretRef": {"name": "login"}}}]});
    tenant.succeeded(&tenant.app("fetched", merged(merged(inline(""), fetch), steps(json!({})))));
    assert_eq!(image_in("fetched"), pinned);

    let stranger = tenant.app("stranger", merged(inline(&map("fetched")), steps(json!({}))));
    tenant.failed(&stranger, &["access denied", "no pull secret"]);

    let config = |password| json!({"auths": {&registry.host: {"username": "alice", "password": password}}}).to_string();
    tenant.secret("pull", &[(".dockerconfigjson", &config("hunter2"))]);
    let named = tenant.app("named", merged(inline(&map("named")), steps(json!({"secretRefs": [{"name": "pull"}]}))));
    assert!(!tenant.failed(&named, &["access denied with the App's pull secrets"]).to_string().contains("hunter2"));
    tenant.secret("pull", &[(".dockerconfigjson", &config("wonderland"))]);
    tenant.succeeded(&named);
    assert_eq!(image_in("named"), pinned);
}
