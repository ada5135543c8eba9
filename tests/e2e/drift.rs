//! Changes that others make to deployed objects.

use std::time::{Duration, Instant};

use crate::harness::*;

fn maps(value: &str, spec: Value) -> Value {
    merged(inline(&stream(&[config_map("a", value), config_map("b", value)])), spec)
}

fn tamper(tenant: &Tenant, name: &str) {
    tenant.edit(&tenant.object("ConfigMap", name), json!({"data": {"value": "tampered"}}));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_edit_or_deletion_is_undone_and_others_fields_stay() {
    let tenant = Tenant::new("repair");
    let app = tenant.succeeded(&tenant.app("app", maps("1", json!({}))));
    let patch = json!({"metadata": {"annotations": {"theirs": "yes"}}, "data": {"value": "tampered", "extra": "yes"}});
    let map = tenant.edit(&tenant.object("ConfigMap", "a"), patch);
    tenant.await_value("a", "1");
    let live = tenant.get(&map).unwrap();
    assert_eq!([&live["metadata"]["annotations"]["theirs"], &live["data"]["extra"]], ["yes", "yes"]);
    let told = eventually("an Event", || tenant.events(&app).into_iter().find(|(reason, _)| reason == "DriftRepaired"));
    assert_mentions(&told.1, &["ConfigMap", "data.value", "editor"]);

    tenant.delete(&tenant.object("ConfigMap", "b"));
    tenant.await_value("b", "1");
    tenant.edit(&map, json!({"metadata": {"labels": null}}));
    tenant.wait(&map, "to get its labels back", |live| live["metadata"]["labels"]["kapp.k14s.io/app"].is_string());
    assert_eq!(successes(&tenant.get(&app).unwrap()), 1, "repair is not a sync");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn repair_needs_no_source_even_after_a_restart() {
    let mut tenant = Tenant::new("source-down");
    let bundle =
        push_bundle(&format!("{}:1", tenant.namespace), &files(&[("config/a.yml", &stream(&[config_map("a", "1")]))]));
    tenant.succeeded(&tenant.app("app", from_bundle(&bundle)));
    let app =
        tenant.failed(&tenant.app("app", from_bundle(&format!("{}/{}:gone", registry(), tenant.namespace))), &["gone"]);
    tenant.delete(&tenant.object("ConfigMap", "a"));
    tenant.await_value("a", "1");

    tenant.controller.kill();
    tamper(&tenant, "a");
    tenant.controller.restart();
    tenant.await_value("a", "1");
    tamper(&tenant, "a");
    tenant.await_value("a", "1");
    tenant.failed(&app, &["Fetching resources", "gone"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_altered_stored_render_is_made_again_and_never_deployed() {
    let tenant = Tenant::new("render");
    let app = tenant.succeeded(&tenant.app("app", maps("1", json!({}))));
    let secret = tenant.object("Secret", app["status"]["render"]["secrets"][0].as_str().unwrap());
    let original = tenant.get(&secret).unwrap()["data"].clone();
    tenant.edit(&secret, json!({"stringData": {"part": "forged"}}));
    tamper(&tenant, "a");
    tenant.await_value("a", "1");
    assert_eq!(tenant.get(&secret).unwrap()["data"], original);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn nothing_is_repaired_during_a_pause() {
    let tenant = Tenant::new("drift-pause");
    tenant.succeeded(&tenant.app("app", maps("1", json!({}))));
    for hold in ["paused", "canceled"] {
        tenant.succeeded(&tenant.app("app", maps("1", json!({hold: true}))));
        tamper(&tenant, "a");
        stays("the edit stays", || tenant.value("a").unwrap() == "tampered");
        tenant.succeeded(&tenant.app("app", maps("1", json!({}))));
        tenant.await_value("a", "1");
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn report_names_the_drift_and_applies_only_new_input() {
    let mut tenant = Tenant::with_flags("report", &["--drift-policy", "Report"]);
    tenant.package("1.0.0", maps("1", json!({"driftPolicy": "Repair"})));
    let install = tenant.succeeded(&tenant.install("", json!({})));
    tamper(&tenant, "a");
    tenant.delete(&tenant.object("ConfigMap", "b"));
    let reported = |live: &Value| {
        condition(live, "Drifted").map(|it| it["message"].as_str().unwrap().to_owned()).unwrap_or_default()
    };
    let live = tenant.wait(&install, "to report", |live| reported(live).contains("deleted"));
    assert_mentions(&reported(&live), &["/a", "data.value", "editor", "/b"]);

    let app = tenant.object("App", "web");
    tenant.succeeded(&tenant.install("", json!({"syncPeriod": "1s"})));
    tenant.controller.restart();
    tenant.synced(&app, 3);
    assert_eq!((tenant.value("a").unwrap().as_str(), tenant.value("b")), ("tampered", None));
    assert_mentions(&reported(&tenant.get(&install).unwrap()), &["data.value"]);

    tenant.package("1.1.0", maps("2", json!({})));
    assert_eq!(reported(&tenant.running(&install, "1.1.0")), "");
    assert_eq!(["a", "b"].map(|name| tenant.value(name).unwrap()), ["2", "2"]);

    tamper(&tenant, "a");
    tenant.wait(&install, "to report", |live| !reported(live).is_empty());
    tenant.edit(&tenant.object("ConfigMap", "a"), json!({"data": {"value": "2"}}));
    tenant.wait(&install, "to see it undone", |live| reported(live).is_empty());
    tamper(&tenant, "a");
    tenant.install("", json!({"driftPolicy": "Repair"}));
    tenant.await_value("a", "2");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn ignore_leaves_drift_to_the_periodic_sync() {
    let tenant = Tenant::new("ignore");
    tenant.succeeded(&tenant.app("app", maps("1", json!({"driftPolicy": "Ignore"}))));
    tamper(&tenant, "a");
    stays("the edit stays", || tenant.value("a").unwrap() == "tampered");
    tenant.succeeded(&tenant.app("app", maps("1", json!({"driftPolicy": "Ignore", "syncPeriod": "1s"}))));
    tamper(&tenant, "b");
    tenant.await_value("b", "1");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_fight_with_another_controller_backs_off() {
    let tenant = Tenant::new("fight");
    let app = tenant.succeeded(&tenant.app("app", maps("1", json!({}))));
    let mut contested_since = None;
    until("five seconds of backing off", || {
        tamper(&tenant, "a");
        if condition(&tenant.get(&app).unwrap(), "Drifted").is_some() {
            contested_since.get_or_insert_with(Instant::now);
        }
        contested_since.is_some_and(|since| since.elapsed() > Duration::from_secs(5))
    });
    let live = tenant.get(&app).unwrap();
    assert_mentions(&condition(&live, "Drifted").unwrap().to_string(), &["Contested", "data.value", "editor"]);
    let repairs = tenant.writes().iter().filter(|url| url.contains("/configmaps/a?")).count();
    assert!(repairs < 20, "{repairs} writes");
    tenant.wait(&app, "to see the fight end", |live| condition(live, "Drifted").is_none());
    assert_eq!(tenant.value("a").unwrap(), "1");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_pause_also_stops_repairs_during_a_wait() {
    let tenant = Tenant::new("paused-wait");
    let app = tenant.app("app", inline(&stream(&[config_map("a", "1"), deployment("never")])));
    tenant.await_value("a", "1");
    tenant.edit(&app, json!({"spec": {"paused": true}}));
    tenant.wait(&app, "to pause", |live| condition(live, "Paused").is_some());
    tenant.edit(&tenant.object("ConfigMap", "a"), json!({"data": {"value": "by hand"}}));
    stays("the edit stands", || tenant.value("a").unwrap() == "by hand");
    tenant.edit(&app, json!({"spec": {"paused": false}}));
    tenant.await_value("a", "1");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_field_added_with_kubectl_is_reported_shown_and_removed() {
    let tenant = Tenant::new("by-hand");
    let app = tenant.succeeded(&tenant.app("app", maps("1", json!({"driftPolicy": "Report"}))));
    let patch = r#"{"data": {"extra": "yes"}, "metadata": {"labels": {"theirs": "yes"}}}"#;
    tenant.kubectl(&["patch", "configmap", "a", "--namespace", &tenant.namespace, "--patch", patch]);
    let live = tenant.wait(&app, "to report", |live| condition(live, "Drifted").is_some());
    assert_mentions(
        condition(&live, "Drifted").unwrap()["message"].as_str().unwrap(),
        &["data.extra", "kubectl-patch"],
    );
    let diff = davit().args(["diff", "app", "--namespace", &tenant.namespace]).output().unwrap();
    assert_eq!(diff.status.code(), Some(1), "{diff:?}");
    assert_mentions(&String::from_utf8_lossy(&diff.stdout), &["-   extra:"]);

    tenant.app("app", maps("1", json!({})));
    let map = tenant.wait(&tenant.object("ConfigMap", "a"), "to lose the key", |live| live["data"]["extra"].is_null());
    assert_eq!(map["metadata"]["labels"]["theirs"], "yes");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_finalizer_of_an_app_that_an_app_deploys_is_no_drift_and_outlasts_an_update() {
    let tenant = Tenant::new("child-finalizer");
    let parent = |value: &str| {
        let spec = merged(maps(value, json!({})), json!({"serviceAccountName": "installer"}));
        inline(&stream(&[merged(tenant.object("App", "child"), json!({"spec": spec}))]))
    };
    for value in ["1", "2"] {
        tenant.succeeded(&tenant.app("parent", parent(value)));
        tenant.await_value("a", value);
    }
    let account = format!("system:serviceaccount:{}:installer", tenant.namespace);
    let is_write = |request: &&Value| request["objectRef"]["name"] == "child" && request["verb"] != "get";
    let succeeded = |request: &&Value| request["responseStatus"]["code"].as_u64() < Some(300);
    stays("two writes", || tenant.audit(&account).iter().filter(is_write).filter(succeeded).count() <= 2);
    assert!(tenant.find("App", "child").unwrap()["metadata"]["finalizers"].is_array());
}
