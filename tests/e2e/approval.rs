//! Changes that wait for a person.

use crate::harness::*;

fn manual(objects: &[Value], spec: Value) -> Value {
    merged(merged(inline(&stream(objects)), json!({"approval": "Manual"})), spec)
}

#[track_caller]
fn pending(tenant: &Tenant, resource: &Value) -> Value {
    tenant.says(resource, "AwaitingApproval", &["approvedPlan"])["status"]["pendingPlan"].clone()
}

fn approve(tenant: &Tenant, resource: &Value, plan: &Value) -> Value {
    tenant.edit(resource, json!({"spec": {"approvedPlan": plan["digest"]}}))
}

fn counts(plan: &Value) -> [i64; 4] {
    ["create", "update", "delete", "unverified"].map(|verb| plan[verb].as_i64().unwrap())
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_change_is_shown_then_applied_and_new_input_needs_new_approval() {
    let mut tenant = Tenant::new("approval");
    let inner = format!("{}-inner", tenant.namespace);
    let inside = merged(config_map("inside", "1"), json!({"metadata": {"namespace": inner}}));
    let secret = |value: &str| merged(object("Secret", "", "s"), json!({"stringData": {"password": value}}));
    let base = [object("Namespace", "", &inner), inside];
    let spec = |more: &[Value]| manual(&[&base, more].concat(), json!({}));
    let app = tenant.app("app", spec(&[config_map("a", "1"), config_map("b", "1"), secret("hunter-one")]));
    let first = pending(&tenant, &app);
    assert_eq!(counts(&first), [5, 0, 0, 1]);
    assert!(tenant.writes().iter().all(|url| url.contains("dryRun")) && tenant.runs("app").is_empty());
    let live = tenant.succeeded(&approve(&tenant, &app, &first));
    assert!(live["status"]["pendingPlan"].is_null());
    assert_eq!(tenant.history("app"), ["Approval:Succeeded"]);

    let second = pending(&tenant, &tenant.app("app", spec(&[config_map("a", "2"), secret("hunter-two")])));
    assert_eq!(counts(&second), [0, 2, 1, 0]);
    let diff = second["diff"].as_str().unwrap();
    assert!(diff.contains("password") && !diff.contains("hunter") && !diff.contains("aHVudGVy"), "{diff}");
    for _ in 0..2 {
        tenant.edit(&tenant.object("ConfigMap", "a"), json!({"data": {"value": "tampered"}}));
        tenant.await_value("a", "1");
        tenant.controller.restart();
    }
    assert_eq!(pending(&tenant, &app), second);

    let third = pending(&tenant, &tenant.app("app", spec(&[config_map("a", "3")])));
    assert_eq!(pending(&tenant, &approve(&tenant, &app, &second))["digest"], third["digest"]);
    assert_eq!(tenant.value("a").unwrap(), "1");
    tenant.succeeded(&approve(&tenant, &app, &third));
    assert_eq!((tenant.value("a").unwrap().as_str(), tenant.value("b")), ("3", None));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_stored_render_is_applied_although_the_template_is_random() {
    let mut tenant = Tenant::new("random");
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: x{{ randAlpha 20 }} } }";
    let chart = json!({"Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "templates/a.yaml": template});
    let steps =
        json!({"fetch": [{"inline": {"paths": chart}}], "template": [{"helmTemplate": {}}], "syncPeriod": "1s"});
    let app = tenant.app("app", manual(&[], steps));
    let plan = pending(&tenant, &app);
    tenant.controller.restart();
    stays("the plan is the same", || pending(&tenant, &app) == plan);
    tenant.succeeded(&approve(&tenant, &app, &plan));
    let value = tenant.value("a").unwrap();
    assert_mentions(plan["diff"].as_str().unwrap(), &[&value]);
    tenant.controller.restart();
    tenant.synced(&app, 3);
    assert_eq!(tenant.value("a").unwrap(), value);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_plan_follows_its_dependency_and_a_refused_object_gets_none() {
    let tenant = Tenant::new("approval-example");
    let app = tenant.app("app", manual(&[config_map("a", "1")], json!({"dependsOn": [{"name": "billing"}]})));
    tenant.apply_example("approval/install.yml");
    let install = tenant.object("PackageInstall", "billing");
    let plan = pending(&tenant, &install);
    assert_eq!(plan["version"], "1.0.0");
    assert!(tenant.says(&app, "DependencyNotReady", &["billing"])["status"]["pendingPlan"].is_null());
    tenant.running(&approve(&tenant, &install, &plan), "1.0.0");
    tenant.succeeded(&approve(&tenant, &app, &pending(&tenant, &app)));

    let refused = merged(object("Service", "", "web"), json!({"spec": {"ports": [{"port": 70000}]}}));
    let live = tenant.failed(&tenant.app("app", manual(&[refused], json!({}))), &["Planning", "70000"]);
    assert!(live["status"]["pendingPlan"].is_null() && tenant.value("a").is_some());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn values_that_change_before_an_approval_is_acted_on_need_a_new_one() {
    let tenant = Tenant::new("approval-stale");
    let template = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: #@ data.values\n";
    tenant.package("1.0.0", inline(template));
    tenant.secret("values", &[("v.yml", "value: old")]);
    let install = tenant.install("", json!({"approval": "Manual", "values": [{"secretRef": {"name": "values"}}]}));
    let first = pending(&tenant, &install);
    tenant.edit(&install, json!({"spec": {"paused": true, "approvedPlan": first["digest"]}}));
    tenant.wait(&tenant.object("App", "web"), "to pause", |live| condition(live, "Paused").is_some());
    tenant.secret("values", &[("v.yml", "value: new")]);
    tenant.edit(&install, json!({"spec": {"paused": false}}));
    until("a new plan", || pending(&tenant, &install)["digest"] != first["digest"]);
    assert_eq!(tenant.value("a"), None);
}
