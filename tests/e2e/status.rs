//! What `kubectl` shows.

use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, WatchEvent, WatchParams};

use crate::harness::*;

/// Every state that a resource has had since `since`.
fn history(tenant: &Tenant, since: &Value) -> Vec<Value> {
    let (group, version) = since["apiVersion"].as_str().unwrap().split_once('/').unwrap();
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, since["kind"].as_str().unwrap()));
    let api = kube::Api::<DynamicObject>::namespaced_with(tenant.client.clone(), &tenant.namespace, &kind);
    let events: Vec<_> = block_on(async {
        let watch =
            api.watch(&WatchParams::default().timeout(2), since["metadata"]["resourceVersion"].as_str().unwrap()).await;
        watch.unwrap().boxed().try_collect().await.unwrap()
    });
    let state = |event| if let WatchEvent::Modified(object) = event { Some(json!(object)) } else { None };
    events.into_iter().filter_map(state).collect()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_failed_upgrade_shows_both_versions_and_the_cause_and_never_the_old_success() {
    let tenant = Tenant::new("upgrade");
    tenant.release("1.0.0");
    tenant.package("2.0.0", inline("a: #@ 1 // 0"));
    let install = tenant.install("1.0.0", json!({}));
    let waited =
        tenant.kubectl(&["wait", "pkgi/web", "-n", &tenant.namespace, "--for=condition=Ready", "--timeout=90s"]);
    assert_mentions(&waited, &["condition met"]);
    let before = [tenant.succeeded(&install), tenant.find("App", "web").unwrap()];

    let failed = tenant.failed(&tenant.install("2.0.0", json!({})), &["app.yml:1", "division by zero"]);
    for resource in &before {
        let states = history(&tenant, resource);
        assert!(!states.is_empty() && states.iter().all(|state| phase(state) != "ReconcileSucceeded"), "{states:?}");
    }
    let ready = condition(&failed, "Ready").unwrap();
    assert_eq!([&ready["status"], &ready["reason"]], ["False", "TemplateFailed"]);
    assert!(ready["lastTransitionTime"].is_string() && ready["observedGeneration"] == 2);
    assert_mentions(failed["status"]["usefulErrorMessage"].as_str().unwrap(), &["1 // 0"]);
    let app = tenant.find("App", "web").unwrap();
    assert_eq!([&app["status"]["fetch"]["exitCode"], &app["status"]["template"]["exitCode"]], [0, 1]);

    tenant.edit(&install, json!({"spec": {"paused": true}}));
    tenant.wait(&install, "to show the pause", |live| description(live).starts_with("Paused"));
    let line = tenant.kubectl(&["get", "pkgi", "-n", &tenant.namespace, "--no-headers"]);
    let columns: Vec<_> = line.split_whitespace().take(6).collect();
    assert_eq!(columns, ["web", &tenant.ref_name(), "1.0.0", "2.0.0", "False", "Paused"]);
    assert_mentions(&line, &["division by zero"]);

    tenant.edit(&install, json!({"spec": {"paused": false}}));
    tenant.running(&tenant.install("1.0.0", json!({})), "1.0.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_pause_holds_changes_back_and_does_not_claim_them() {
    let tenant = Tenant::new("pause");
    tenant.release("1.0.0");
    let install = tenant.succeeded(&tenant.install("", json!({})));
    tenant.install("", json!({"paused": true}));
    let app = tenant.wait(&tenant.object("App", "web"), "to pause", |live| description(live) == "Canceled/paused");
    assert_eq!(phase(&app), "ReconcileSucceeded");
    assert_eq!(description(&tenant.succeeded(&install)), "Paused (Reconcile succeeded)");

    tenant.release("1.1.0");
    let held = tenant.wait(&install, "to select 1.1.0", |live| live["status"]["version"] == "1.1.0");
    assert_eq!((phase(&held), &held["status"]["runningVersion"]), ("Reconciling", &json!("1.0.0")));
    stays("nothing is deployed", || tenant.value("release").unwrap() == "1.0.0");
    tenant.running(&tenant.install("", json!({})), "1.1.0");

    tenant.failed(&tenant.install("9.x", json!({"paused": true})), &["Paused", "Expected to find"]);
    assert_eq!(tenant.find("App", "web").unwrap()["spec"]["paused"], true);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_pause_lets_a_wait_finish_and_a_cancel_stops_it() {
    let tenant = Tenant::new("cancel");
    let [paused, canceled] = ["paused", "canceled"].map(|name| {
        let app = tenant.app(name, inline(&stream(&[deployment(name)])));
        tenant.wait(&app, "to wait", |live| description(live).contains("waiting for"));
        tenant.edit(&app, json!({"spec": {name: true}}));
        tenant.wait(&app, "to show it", |live| description(live) == "Canceled/paused")
    });
    let canceled = tenant.failed(&canceled, &[]);
    assert_eq!(canceled["status"]["conditions"][0]["message"], "Deploying: Process was canceled");
    assert_eq!(canceled["status"]["deploy"]["exitCode"], -1);
    tenant.run_workloads(&tenant.namespace);
    tenant.succeeded(&paused);
    tenant.succeeded(&tenant.edit(&canceled, json!({"spec": {"canceled": false}})));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn events_tell_each_change_once_through_retries_syncs_and_a_restart() {
    let mut tenant = Tenant::new("events");
    tenant.release("1.0.0");
    let install = tenant.install("", json!({"syncPeriod": "1s", "values": [{"secretRef": {"name": "values"}}]}));
    let app = tenant.object("App", "web");
    tenant.wait(&app, "to retry", |live| live["status"]["consecutiveReconcileFailures"].as_u64() >= Some(3));
    tenant.secret("values", &[]);
    tenant.synced(&app, 2);
    tenant.controller.restart();
    tenant.synced(&app, 2);
    for resource in [install, tenant.get(&app).unwrap()] {
        let reasons: Vec<_> =
            tenant.events(&resource).into_iter().map(|(reason, _)| reason).filter(|it| it != "Reconciling").collect();
        assert_eq!(reasons, ["TemplateFailed", "ReconcileSucceeded"]);
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_huge_failure_still_fits_in_the_status() {
    let tenant = Tenant::new("huge");
    let template = "#@ for i in range(40):\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: #@ \"big-{}\".format(i)\n  \
                    namespace: not-there\ndata:\n  value: #@ \"x\" * 100000\n#@ end\n";
    let app = tenant.app("app", merged(inline(template), raw_options(&["--diff-changes=true"])));
    assert!(tenant.failed(&app, &["not-there"])["status"].to_string().len() < 200_000);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn secret_values_appear_nowhere_but_in_the_secret() {
    const VALUE: &str = "hunter2hunter2";
    const ENCODED: &str = "aHVudGVyMmh1bnRlcj";
    let tenant = Tenant::new("secrecy");
    tenant.secret("values", &[("values.yml", &format!("pw: {VALUE}"))]);
    let spec = |rest: &str| {
        let template = format!(
            "#@ load(\"@ytt:data\", \"data\")\n---\napiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\n\
             stringData:\n  pw: #@ data.values.pw\n  {rest}\n"
        );
        let steps = json!({"template": [{"ytt": {"valuesFrom": [{"secretRef": {"name": "values"}}]}}]});
        merged(merged(inline(&template), steps), raw_options(&["--diff-changes=true"]))
    };
    let mut seen = vec![
        tenant.failed(&tenant.app("app", spec("port: #@ int(data.values.pw)")), &["app.yml:8"])["status"].clone(),
        tenant.failed(&tenant.app("app", spec("port: 5432")), &["Secret", "db"])["status"].clone(),
    ];
    let app = tenant.succeeded(&tenant.app("app", spec("port: \"5432\"")));
    let secret = tenant.edit(&tenant.object("Secret", "db"), json!({"stringData": {"pw": "other"}}));
    let secret =
        tenant.wait(&secret, "to be repaired", |live| live["data"]["pw"].as_str().unwrap().starts_with(ENCODED));
    until("the Event", || tenant.events(&app).iter().any(|(reason, _)| reason == "DriftRepaired"));
    let state = tenant.find("ConfigMap", "app.app").unwrap();
    seen.extend([
        app["status"].clone(),
        secret["metadata"].clone(),
        state,
        json!(tenant.events(&app)),
        json!(tenant.controller.log()),
    ]);
    for text in seen.iter().map(Value::to_string) {
        assert!(!text.contains(VALUE) && !text.contains(ENCODED), "{text}");
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_install_tells_of_each_run_that_goes_well_and_its_app_does_not_repeat_it() {
    let tenant = Tenant::new("told");
    let template = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n\
                    data: #@ {'value': data.values.word}\n";
    let schema =
        json!({"fetch": [{"inline": {"paths": {"app.yml": template, "values.yml": "#@data/values\n---\nword: ''"}}}]});
    tenant.package("1.0.0", merged(inline(template), schema));
    tenant.secret("values", &[("values.yml", "word: one")]);
    let install = tenant.install("", json!({"values": [{"secretRef": {"name": "values"}}]}));
    assert_eq!(install["status"], json!({"observedGeneration": 0}));
    let results = || tenant.events(&install).iter().filter(|(reason, _)| reason == "ReconcileSucceeded").count();
    until("the install's Event", || results() == 1);
    tenant.edit(&install, json!({"spec": {"syncPeriod": "2h"}}));
    until("the edit's Event", || results() == 2);
    assert_eq!(tenant.events(&tenant.succeeded(&tenant.object("App", "web"))), []);
}
