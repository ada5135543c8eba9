//! When a custom object counts as ready.

use crate::harness::*;
use crate::keeping::{crd, custom};

fn widget(tenant: &Tenant, size: u32) -> Value {
    merged(custom(tenant, "Widget", "w"), json!({"spec": {"size": size}}))
}

/// Its schema promises conditions, so that a test has time to stand in for its controller.
fn reporting_crd(tenant: &Tenant) -> Value {
    let mut crd = crd(tenant, "Widget");
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let status = merged(open.clone(), json!({"properties": {"conditions": {"type": "array", "items": open}}}));
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"status": status});
    crd
}

fn report(tenant: &Tenant, size: u32, status: Value) {
    let live = tenant.wait(&widget(tenant, size), "to be applied", |live| live["spec"]["size"] == size);
    let url = format!("{}/status", url_of(&live));
    tenant.request("PATCH", &url, "application/merge-patch+json", &json!({"status": status})).unwrap();
}

fn one(kind: &str, status: &str, generation: u32) -> Value {
    json!({"observedGeneration": generation, "conditions": [{"type": kind, "status": status, "reason": "Because"}]})
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_custom_object_is_awaited_as_its_controller_reports() {
    let tenant = Tenant::new("conventions");
    let deploy = |size| tenant.app("app", inline(&stream(&[reporting_crd(&tenant), widget(&tenant, size)])));
    let app = deploy(1);
    tenant.says(&app, "Reconciling", &["Widget", "no controller has reported"]);
    report(&tenant, 1, one("Ready", "False", 1));
    tenant.says(&app, "Reconciling", &["Ready is False (Because)"]);
    report(&tenant, 1, one("Ready", "True", 1));
    tenant.succeeded(&app);

    tenant.says(&deploy(2), "Reconciling", &["has not yet seen generation 2"]);
    report(&tenant, 2, one("Reconciling", "True", 2));
    tenant.says(&app, "Reconciling", &["Reconciling is True"]);
    report(&tenant, 2, one("Stalled", "True", 2));
    tenant.remove(&tenant.says(&app, "ObjectFailed", &["Stalled is True (Because)"]));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_object_that_nothing_reports_on_never_fails_a_run_and_is_awaited_only_once() {
    let tenant = Tenant::new("silent");
    let mut plain = crd(&tenant, "Gadget");
    plain["spec"]["versions"][0]["subresources"] = json!({});
    let gadget = merged(custom(&tenant, "Gadget", "g"), json!({"status": one("Stalled", "True", 0)}));
    let deploy = |size| {
        let objects = [reporting_crd(&tenant), widget(&tenant, size), plain.clone(), gadget.clone()];
        let app = tenant.app("app", merged(inline(&stream(&objects)), raw_options(&["--wait-timeout=8s"])));
        let app = tenant.succeeded(&app);
        (app["status"]["deploy"]["stdout"].as_str().unwrap().to_owned(), app)
    };
    let (log, _) = deploy(1);
    assert_mentions(&log, &["Widget w is taken to be ready, though no controller has reported on it"]);
    assert!(!log.contains("waiting for Gadget"), "{log}");
    let (log, app) = deploy(2);
    assert!(log.contains("updated Widget") && !log.contains("waiting"), "{log}");
    assert_eq!(tenant.history("app"), ["Install:Succeeded", "SpecChange:Succeeded"]);
    tenant.remove(&app);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn health_checks_come_from_the_package_and_the_install_and_go_back_with_a_rollback() {
    let tenant = Tenant::new("health-checks");
    let checks = |expressions: Value| {
        let kind = json!({"apiVersion": format!("{}/v1", tenant.ref_name()), "kind": "Widget"});
        json!({"healthCheckExprs": [merged(kind, expressions)]})
    };
    let publish = |version, size, expressions| {
        let objects = inline(&stream(&[crd(&tenant, "Widget"), widget(&tenant, size)]));
        tenant.package(version, merged(objects, checks(expressions)))
    };
    publish("1.0.0", 1, json!({"inProgress": "status.phase == 'Starting'", "current": "status.phase == 'Up'"}));
    let install = tenant.install(">=1.0.0", json!({"onFailure": "Rollback"}));
    tenant.says(&install, "Reconciling", &["inProgress has no answer", "no field status"]);
    report(&tenant, 1, json!({"phase": "Starting"}));
    tenant.says(&install, "Reconciling", &["inProgress is true"]);
    report(&tenant, 1, json!({"phase": "Up", "conditions": [{"type": "Ready", "status": "False"}]}));
    tenant.running(&install, "1.0.0");

    // Under this version's check, the way back would never be ready.
    publish("2.0.0", 2, json!({"failed": "status.phase == 'Broken'", "current": "false"}));
    report(&tenant, 2, json!({"conditions": null, "phase": "Broken"}));
    report(&tenant, 1, json!({"phase": "Up"}));
    tenant.says(&install, "RolledBack", &["failed is true"]);

    let own = |current: &str| tenant.edit(&install, json!({"spec": checks(json!({"current": current}))}));
    tenant.says(&own("status.phase =="), "InvalidSpec", &["healthCheckExprs for Widget: current: line 1, column"]);
    assert_eq!(tenant.get(&widget(&tenant, 1)).unwrap()["spec"]["size"], 1);
    tenant.remove(&tenant.running(&own("status.phase == 'Up'"), "2.0.0"));
}
