//! Bad input names its cause, deletes nothing, and recovers by itself once fixed.

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn missing_things_are_named_and_picked_up_when_they_appear() {
    let tenant = Tenant::new("missing");
    let install =
        tenant.install("", json!({"serviceAccountName": "late", "values": [{"secretRef": {"name": "values"}}]}));
    tenant.failed(&install, &[&format!("Package {} not found", tenant.ref_name())]);
    tenant.release("1.0.0");
    tenant.failed(&install, &["Secret \"values\" not found"]);
    tenant.secret("values", &[]);
    tenant.failed(&install, &["serviceaccounts \"late\" not found"]);
    let [account, binding] = admin_account(&tenant.namespace, "late");
    tenant.apply(&account);
    tenant.failed(&install, &["forbidden", ":late"]);
    tenant.apply(&binding);
    tenant.running(&install, "1.0.0");

    tenant.delete(&account);
    tenant.failed(&install, &["serviceaccounts \"late\" not found"]);
    tenant.apply(&account);
    tenant.succeeded(&install);
    tenant.delete(&tenant.package_manifest("1.0.0", Value::Null));
    tenant.failed(&install, &["not found"]);
    assert_eq!(tenant.value("release").unwrap(), "1.0.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_bad_spec_or_render_deletes_nothing() {
    let tenant = Tenant::with_flags("bad", &["--template-max-steps", "1000000"]);
    let good = || inline(&stream(&[config_map("blue", "1")]));
    tenant.succeeded(&tenant.app("app", good()));
    let absent = format!("{}/{}@sha256:{}", registry(), tenant.namespace, "0".repeat(64));
    let plain_image = push_image(&format!("{}:plain", tenant.namespace), &files(&[("a", "")]), json!({}));
    let refused = merged(object("Service", "", "big"), json!({"spec": {"ports": [{"port": 70000}]}}));
    let unknown = merged(object("Gadget", "", "g"), json!({"apiVersion": "nowhere.example.com/v1"}));
    let stolen =
        json!({"template": [{"ytt": {"valuesFrom": [{"secretRef": {"name": "../../kube-system/secrets/x"}}]}}]});
    let cases: [(Value, &[&str]); 13] = [
        (from_bundle(&absent), &[&absent]),
        (from_bundle(&plain_image), &["not a bundle"]),
        (inline("a: #@ nothing"), &["app.yml:1", "nothing"]),
        (inline(&stream(&[refused])), &["Service", "big", "70000", "must be between 1 and 65535"]),
        (inline(&stream(&[unknown])), &["Gadget", "nowhere.example.com"]),
        (inline("# nothing\n"), &["no objects"]),
        (inline("{apiVersion: v1, kind: List, items: []}"), &["no objects"]),
        (
            inline("#@ for i in range(1000000000):\n#@ for j in range(1000000000):\n#@ x = j\n#@ end\n#@ end\n"),
            &["step"],
        ),
        (inline(&"[".repeat(100_000)), &["limit"]),
        (merged(good(), stolen), &["no valid name"]),
        (merged(good(), json!({"serviceAccountName": ""})), &["serviceAccountName"]),
        (merged(good(), json!({"deploy": []})), &["deploy step"]),
        (merged(good(), json!({"template": [{"jsonnet": {}}]})), &["jsonnet"]),
    ];
    for (spec, parts) in cases {
        tenant.failed(&tenant.app("app", spec), parts);
        assert_eq!(tenant.value("blue").unwrap(), "1", "{parts:?}");
    }
    tenant.succeeded(&tenant.app("healthy", inline(&stream(&[config_map("green", "1")]))));
    tenant.succeeded(&tenant.app("app", good()));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_install_leaves_someone_elses_app_alone() {
    let tenant = Tenant::new("conflict");
    let app = tenant.succeeded(&tenant.app("web", inline(&stream(&[config_map("mine", "1")]))));
    tenant.release("1.0.0");
    tenant.remove(&tenant.failed(&tenant.install("", json!({})), &["was not made by this install"]));
    assert_eq!(tenant.get(&app).unwrap()["spec"], app["spec"]);

    let rival = tenant.app("rival", inline(&stream(&[config_map("mine", "2")])));
    tenant.remove(&tenant.failed(&rival, &["mine", "belongs to", "web"]));
    assert_eq!(tenant.value("mine").unwrap(), "1");
}
