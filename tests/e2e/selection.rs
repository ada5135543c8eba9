//! Which version an install gets. The rules themselves have unit tests.

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn local_packages_hide_global_ones_and_a_namespace_can_opt_out() {
    let tenant = Tenant::new("global");
    let global = |version| {
        let package = tenant.package_manifest(version, inline(&stream(&[config_map("release", "global")])));
        tenant.apply(&merged(package, json!({"metadata": {"namespace": GLOBAL}})))
    };
    let install = tenant.install("", json!({}));
    global("1.0.0");
    tenant.await_value("release", "global");
    tenant.release("1.0.0");
    tenant.await_value("release", "1.0.0");

    let opt_out = |value: Value| json!({"metadata": {"annotations": {"kapp-controller.carvel.dev/exclude-global-packages": value}}});
    let namespace = tenant.edit(&object("Namespace", "", &tenant.namespace), opt_out(json!("")));
    tenant.failed(&tenant.install("2.x", json!({})), &["the versions are 1.0.0"]);
    global("2.0.0");
    stays("the global Package is not seen", || tenant.value("release").unwrap() == "1.0.0");
    tenant.edit(&namespace, opt_out(Value::Null));
    tenant.running(&install, "2.0.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn builds_prereleases_and_platforms() {
    let tenant = Tenant::new("versions");
    for version in ["1.4.0+acme.2", "1.4.0+acme.10", "1.5.0-rc.1"] {
        tenant.release(version);
    }
    let future = json!({"spec": {"kubernetesVersionSelection": {"constraints": ">=1.999.0"}}});
    tenant.edit(&tenant.release("2.0.0"), future);

    let install = tenant.install("1.4.0", json!({}));
    tenant.running(&install, "1.4.0+acme.10");
    tenant.install(">=1.0", json!({"packageRef": {"versionSelection": {"prereleases": {"identifiers": ["rc"]}}}}));
    tenant.running(&install, "1.5.0-rc.1");
    tenant.failed(
        &tenant.install("^2", json!({})),
        &["Expected to find at least one version", "2.0.0 needs Kubernetes >=1.999.0"],
    );
    tenant.edit(
        &install,
        json!({"metadata": {"annotations": {"packaging.carvel.dev/ignore-kubernetes-version-selection": ""}}}),
    );
    tenant.running(&install, "2.0.0");
    let found = tenant.kubectl(&[
        "get",
        "pkg",
        "-n",
        &tenant.namespace,
        "--field-selector",
        "spec.version=1.4.0+acme.2",
        "-o",
        "name",
    ]);
    assert_eq!(found.lines().count(), 1);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_downgrade_needs_the_annotation() {
    let tenant = Tenant::new("downgrade");
    tenant.release("1.0.0");
    tenant.release("1.1.0");
    tenant.running(&tenant.install("1.1.0", json!({})), "1.1.0");
    let install =
        tenant.failed(&tenant.install("1.0.0", json!({})), &["Stopped installing matched version", "downgradable"]);
    let versions = ["version", "lastAttemptedVersion", "runningVersion"].map(|field| &install["status"][field]);
    assert_eq!(versions, ["1.0.0", "1.1.0", "1.1.0"]);
    assert_eq!(tenant.value("release").unwrap(), "1.1.0");
    tenant.edit(&install, json!({"metadata": {"annotations": {"packaging.carvel.dev/downgradable": ""}}}));
    tenant.running(&install, "1.0.0");
}
