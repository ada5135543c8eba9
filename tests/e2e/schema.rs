//! What the API server refuses at apply time, and what `config/` installs.

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_schema_refuses_what_it_can() {
    let app = |spec| merged(object("App", "default", "refused"), json!({"spec": spec}));
    let package = |spec| {
        merged(
            object("Package", "default", "refused"),
            json!({"spec": merged(json!({"refName": "a.b.c", "version": "1.0.0"}), spec)}),
        )
    };
    let install = |spec| {
        let reference = json!({"packageRef": {"refName": "a.b.c", "versionSelection": {}}});
        merged(object("PackageInstall", "default", "refused"), json!({"spec": merged(reference, spec)}))
    };
    let two_sources = json!({"fetch": [{"inline": {}, "image": {"url": "x"}}]});
    let cases = [
        (app(json!({"syncPeriod": "10"})), "must be a duration"),
        (app(json!({"syncPeriod": "9999999h"})), "spec.syncPeriod"),
        (install(json!({"syncPeriod": "1d"})), "must be a duration"),
        (install(json!({"syncPeriod": "-5m"})), "must be a duration"),
        (install(json!({"packageRef": {"versionSelection": null}})), "versionSelection: Required"),
        (install(json!({"managedBy": "not a label"})), "spec.managedBy"),
        (install(json!({"driftPolicy": "Sometimes"})), "Repair"),
        (app(two_sources.clone()), "exactly one of inline"),
        (app(json!({"fetch": [{"path": "x"}]})), "exactly one of inline"),
        (app(json!({"template": [{"ytt": {}, "kbld": {}}]})), "exactly one of ytt"),
        (app(json!({"deploy": [{"kapp": {}}, {"kapp": {}}]})), "spec.deploy"),
        (package(json!({"version": "v1.0.0"})), "semantic version"),
        (package(json!({"version": "1.0"})), "semantic version"),
        (package(json!({"version": "1.0.0-01"})), "semantic version"),
        (package(json!({"refName": "web"})), "three or more"),
        (package(json!({"template": {"spec": two_sources}})), "exactly one of inline"),
    ];
    for (manifest, expected) in cases {
        assert_mentions(&cluster().try_apply(&manifest).unwrap_err().1, &[expected]);
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_package_as_carvels_tools_write_it_is_stored_whole() {
    let schema = json!({"type": "object", "properties": {"port": {"type": "integer", "default": 80}}});
    let mut package = merged(
        object("Package", "default", "whole"),
        json!({"spec": {
            "refName": "whole.example.com", "version": "1.0.0-rc.1+tkg.2", "licenses": ["Apache-2.0"],
            "valuesSchema": {"openAPIv3": schema}, "template": {"spec": merged(from_bundle("x"), json!({"syncPeriod": "1h0m0.5s"}))},
        }}),
    );
    package["spec"]["releasedAt"] = Value::Null;
    assert_eq!(cluster().apply(&package)["spec"], package["spec"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn kubectl_knows_the_short_names_category_and_fields() {
    let resources = cluster().kubectl(&["api-resources", "--categories=carvel", "-o", "name"]);
    assert_mentions(&resources, &["apps.kappctrl.k14s.io", "packageinstalls.packaging.carvel.dev"]);
    for (field, text) in [
        ("pkgi.spec.syncPeriod", "Time between runs"),
        ("pkg.spec.version", "semantic"),
        ("pkgm.spec", "iconSVGBase64"),
    ] {
        assert_mentions(&cluster().kubectl(&["explain", field]), &[text]);
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_controllers_account_cannot_write_workloads() {
    let may = |verb, resource| {
        cluster().kubectl(&["auth", "can-i", verb, resource, "--as=system:serviceaccount:davit-system:davit"])
    };
    for resource in ["deployments", "pods", "configmaps", "serviceaccounts", "rolebindings"] {
        assert_eq!([may("create", resource), may("delete", resource)], ["no\n", "no\n"], "{resource}");
    }
    assert_eq!(may("watch", "deployments"), "yes\n");
    let pods = "/api/v1/namespaces/davit-system/pods";
    until("the Deployment's Pod to pass Pod Security", || !cluster().list(pods).is_empty());
}
