//! Going back to the last good render after a failed upgrade.

use crate::harness::*;

fn rolls_back(spec: Value) -> Value {
    merged(json!({"onFailure": "Rollback"}), spec)
}

fn timing_out(objects: &[Value]) -> Value {
    merged(inline(&stream(&[objects, &[deployment("never")]].concat())), raw_options(&["--wait-timeout=2s"]))
}

fn kick(tenant: &Tenant, resource: &Value) {
    tenant.edit(resource, json!({"spec": {"paused": true}}));
    let app = tenant.object("App", resource["metadata"]["name"].as_str().unwrap());
    tenant.wait(&app, "to pause", |live| condition(live, "Paused").is_some());
    tenant.edit(resource, json!({"spec": {"paused": false}}));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_timed_out_upgrade_is_undone_and_data_is_kept() {
    let mut tenant = Tenant::new("rollback");
    tenant.release("1.0.0");
    let install = tenant.running(&tenant.install(">=1.0.0", rolls_back(json!({"syncPeriod": "1s"}))), "1.0.0");
    tenant.apply(&merged(tenant.object("ConfigMap", "theirs"), json!({"data": {"value": "old"}})));
    let storage = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let claim = merged(object("PersistentVolumeClaim", "", "data"), storage);
    let added = [config_map("release", "2.0.0"), config_map("extra", "2"), config_map("theirs", "2"), claim];
    tenant.package("2.0.0", timing_out(&added));

    let parts = ["from 2.0.0 to 1.0.0", "PersistentVolumeClaim", "/theirs", "timed out"];
    let live = tenant.says(&install, "RolledBack", &parts);
    assert_eq!([&live["status"]["version"], &live["status"]["runningVersion"]], ["2.0.0", "1.0.0"]);
    assert_eq!((phase(&live), &live["status"]["rollback"]["failedVersion"]), ("ReconcileFailed", &json!("2.0.0")));
    assert_eq!((tenant.value("release").unwrap().as_str(), tenant.value("extra")), ("1.0.0", None));
    assert!(tenant.find("Deployment", "never").is_none() && tenant.value("theirs").is_some());
    let history = ["Install:Succeeded", "Upgrade:Failed", "Rollback:Succeeded"];
    assert_eq!(tenant.history("web"), history);

    tenant.controller.restart();
    stays("the bad version is not tried", || tenant.history("web") == history);
    tenant.edit(&tenant.object("ConfigMap", "release"), json!({"data": {"value": "tampered"}}));
    tenant.await_value("release", "1.0.0");
    tenant.says(&tenant.edit(&install, json!({"spec": {"syncPeriod": "2s"}})), "RolledBack", &[]);
    assert_eq!(tenant.history("web").iter().filter(|run| run.ends_with("Failed")).count(), 1);

    kick(&tenant, &install);
    until("a second rollback", || tenant.history("web").iter().filter(|run| *run == "Rollback:Succeeded").count() == 2);
    let live = tenant.running(&tenant.install("1.0.0", rolls_back(json!({}))), "1.0.0");
    assert!(live["status"]["rollback"].is_null());
    assert!(tenant.find("PersistentVolumeClaim", "data").unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_example_rolls_back_and_a_first_install_only_retries() {
    let tenant = Tenant::new("rollback-example");
    tenant.says(&tenant.app("first", rolls_back(timing_out(&[]))), "WaitTimedOut", &[]);
    tenant.apply_example("rollback/install.yml");
    let install = tenant.running(&tenant.object("PackageInstall", "search"), "1.0.0");
    tenant.apply_example("rollback/upgrade.yml");
    tenant.says(&install, "RolledBack", &["from 1.1.0 to 1.0.0", "bad key"]);
    assert!(tenant.find("Deployment", "never").is_some());
}

/// Hex of a hash chain, which does not compress below half.
fn noise(seed: u8) -> String {
    use sha2::Digest;
    let chain = std::iter::successors(Some(sha2::Sha256::digest([seed])), |last| Some(sha2::Sha256::digest(last)));
    chain.take(12_000).map(hex::encode).collect()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_large_versioned_render_comes_back_with_no_registry_no_history_and_a_restart_midway() {
    let mut tenant = Tenant::with_flags("rollback-all", &["--run-ttl", "0s"]);
    let release = |value: &str| {
        let versioned = json!({"metadata": {"annotations": {"kapp.k14s.io/versioned": ""}}});
        let volumes =
            json!({"spec": {"template": {"spec": {"volumes": [{"name": "c", "configMap": {"name": "conf"}}]}}}});
        let mut objects = vec![merged(config_map("conf", value), versioned), merged(deployment("web"), volumes)];
        objects.extend((0..3).map(|seed| config_map(&format!("noise-{seed}"), &noise(seed))));
        push_bundle(&format!("{}:1", tenant.namespace), &files(&[("config/a.yml", &stream(&objects))]));
    };
    let bundle = format!("{}/{}:1", registry(), tenant.namespace);
    // With no kbld step, no image is looked up.
    let source = merged(from_bundle(&bundle), json!({"template": [{"ytt": {"paths": ["config"]}}]}));
    let spec = |timeout: &str| rolls_back(merged(source.clone(), raw_options(&[timeout])));
    release("good");
    let app = tenant.app("app", spec("--wait-timeout=10m"));
    let good = tenant.wait(&app, "to succeed", |live| {
        tenant.run_workloads(&tenant.namespace);
        phase(live) == "ReconcileSucceeded"
    });
    assert!(good["status"]["render"]["secrets"].as_array().unwrap().len() > 1);

    // With its Pods gone, the good version is not ready at once either, so the rollback has to wait.
    release("bad");
    tenant.kubectl(&["delete", "pods", "--all", "--wait=false", "-n", &tenant.namespace]);
    tenant.says(&tenant.app("app", spec("--wait-timeout=2s")), "RollingBack", &["timed out"]);
    push_bundle(&format!("{}:1", tenant.namespace), &files(&[("config/a.yml", "a: #@ 1 // 0")]));
    tenant.controller.restart();
    until("the rollback to go on", || tenant.history("app") == ["Rollback:null"]);
    tenant.wait(&app, "to roll back", |live| {
        tenant.run_workloads(&tenant.namespace);
        live["status"]["rollback"]["completed"] == true
    });
    let mounted = &tenant.find("Deployment", "web").unwrap()["spec"]["template"]["spec"]["volumes"][0]["configMap"];
    assert_eq!((&mounted["name"], tenant.value("conf-ver-2")), (&json!("conf-ver-1"), None));
    until("the history to expire", || tenant.runs("app").is_empty());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_upgrade_that_input_which_does_not_render_cut_off_is_undone() {
    let tenant = Tenant::new("rollback-cut-off");
    let app = tenant.succeeded(&tenant.app("app", rolls_back(inline(&stream(&[config_map("a", "1")])))));
    let slow = merged(timing_out(&[config_map("a", "2")]), raw_options(&["--wait-timeout=5s"]));
    tenant.app("app", rolls_back(slow));
    tenant.await_value("a", "2");
    tenant.app("app", rolls_back(inline("a: #@ 1 // 0")));
    tenant.says(&app, "RolledBack", &["timed out"]);
    assert_eq!((tenant.value("a").unwrap().as_str(), tenant.find("Deployment", "never")), ("1", None));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_upgrade_that_a_broken_webhook_stops_is_undone() {
    let tenant = Tenant::new("rollback-webhook");
    let app = tenant.succeeded(&tenant.app("app", rolls_back(inline(&stream(&[config_map("a", "1")])))));
    // Its Service does not exist, so the API server dials nothing.
    let hook = json!({
        "name": "guard.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": tenant.namespace, "name": "none"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["limitranges"]}],
    });
    let webhook = merged(
        object("ValidatingWebhookConfiguration", "", &tenant.namespace),
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "webhooks": [hook]}),
    );
    tenant.apply(&webhook);
    let guarded = merged(tenant.object("LimitRange", "guarded"), json!({"spec": {"limits": []}}));
    until("the webhook to be heeded", || tenant.try_apply(&guarded).map(|live| tenant.delete(&live)).is_err());
    let bad = merged(inline(&stream(&[config_map("a", "2"), guarded])), raw_options(&["--apply-timeout=1s"]));
    tenant.app("app", rolls_back(bad));
    tenant.says(&app, "RolledBack", &["failed calling webhook"]);
    tenant.delete(&webhook);
}
