//! What a reader of a status can learn from its digests.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;

use crate::harness::*;

/// Every run of 32 or more hex digits.
fn digests(value: &Value) -> BTreeSet<String> {
    value.to_string().split(|c: char| !c.is_ascii_hexdigit()).filter(|it| it.len() >= 32).map(Into::into).collect()
}

/// Whoever knows all but a password could deploy each guess of it elsewhere, and compare the digests.
#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_same_input_gives_another_app_other_digests() {
    let tenant = Tenant::new("digests");
    let secret = merged(object("Secret", "", "login"), json!({"stringData": {"password": "hunter2"}}));
    tenant.secret("files", &[("login.yml", &stream(&[secret]))]);
    let fetch = json!({"fetch": [{"inline": {"pathsFrom": [{"secretRef": {"name": "files"}}]}}]});
    let shown = || {
        let app = tenant.succeeded(&tenant.app("app", merged(inline(""), fetch.clone())));
        let run = tenant.runs("app").pop().unwrap();
        tenant.remove(&app);
        // The digests of the spec stand for nothing that the reader cannot see.
        let render = merged(app["status"]["render"].clone(), json!({"specDigest": null, "packageDigest": null}));
        digests(&json!([render, run["spec"]]))
    };
    let (first, second) = (shown(), shown());
    assert_eq!((first.len(), first.intersection(&second).count()), (5, 0), "{first:?} {second:?}");
}

/// The inventory is in a ConfigMap, which `view` reads.
#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_inventory_gives_the_same_secret_another_digest_under_another_key() {
    let tenant = Tenant::new("inventory-key");
    let secret = merged(object("Secret", "", "login"), json!({"stringData": {"password": "hunter2"}}));
    let secret = merged(secret, json!({"metadata": {"annotations": {"kapp.k14s.io/versioned": ""}}}));
    let spec = merged(inline(&stream(&[secret])), json!({"noopDelete": true}));
    let deploy = || {
        let app = tenant.succeeded(&tenant.app("app", spec.clone()));
        let state = tenant.get(&object("ConfigMap", &tenant.namespace, "app.app")).unwrap();
        let packed = BASE64_STANDARD.decode(state["binaryData"]["davit-inventory"].as_str().unwrap()).unwrap();
        let inventory: Value = serde_json::from_reader(GzDecoder::new(packed.as_slice())).unwrap();
        let live = tenant.get(&object("Secret", &tenant.namespace, "login-ver-1")).unwrap();
        tenant.remove(&app);
        let names = inventory["objects"][""]["Secret"][&tenant.namespace].as_object().unwrap();
        assert_eq!(names.keys().collect::<Vec<_>>(), ["login-ver-1"]);
        (names["login-ver-1"].clone(), live)
    };
    let ((first, before), (second, after)) = (deploy(), deploy());
    assert!(first["d"] != second["d"] && first["c"] != second["c"], "{first} {second}");
    assert_eq!(before, after);
}
