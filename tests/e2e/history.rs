//! AppRuns: which runs get one, what it holds, and when it goes.

use crate::harness::*;

fn maps(names: &[&str], value: &str, spec: Value) -> Value {
    let maps: Vec<_> = names.iter().map(|name| config_map(name, value)).collect();
    merged(inline(&stream(&maps)), spec)
}

fn output(tenant: &Tenant, run: &Value) -> Value {
    tenant.object("Secret", run["status"]["outputSecretName"].as_str().unwrap())
}

fn text(tenant: &Tenant, run: &Value, key: &str) -> String {
    use base64::Engine;
    let secret = tenant.get(&output(tenant, run)).unwrap();
    String::from_utf8(base64::prelude::BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn each_change_is_recorded_and_an_idle_sync_is_not() {
    let tenant = Tenant::new("history");
    let often = json!({"syncPeriod": "1s"});
    let secret = |value: &str| merged(object("Secret", "", "s"), json!({"stringData": {"password": value}}));
    let spec = |objects: &[Value]| merged(inline(&stream(objects)), often.clone());
    let app = tenant.app("app", spec(&[config_map("a", "1"), config_map("b", "1"), secret("hunter-one")]));
    tenant.synced(&app, 2);
    let app = tenant.app("app", spec(&[config_map("a", "2"), config_map("c", "2"), secret("hunter-two")]));
    tenant.synced(&app, 2);
    assert_eq!(tenant.history("app"), ["Install:Succeeded", "SpecChange:Succeeded"]);

    let run = &tenant.runs("app")[1];
    assert_eq!(run["spec"]["ttlAfterCompleted"], "24h");
    assert_eq!(run["metadata"]["ownerReferences"][0]["uid"], app["metadata"]["uid"]);
    assert_eq!(run["status"]["created"], json!([format!("ConfigMap {}/c", tenant.namespace)]));
    assert_eq!(run["status"]["deleted"], json!([format!("ConfigMap {}/b", tenant.namespace)]));
    let steps: Vec<_> = run["status"]["steps"].as_array().unwrap().iter().map(|step| &step["name"]).collect();
    assert_eq!(steps, ["fetch", "template", "deploy"]);
    assert_mentions(&run["spec"]["sources"].to_string(), &["inline", "sha256:"]);
    let (log, diff) = (text(&tenant, run, "log"), text(&tenant, run, "diff"));
    assert_mentions(&diff, &["ConfigMap", "password"]);
    assert!(!format!("{log}{diff}{run}").contains("hunter") && !diff.contains("aHVudGVy"), "{diff}");
    let table = tenant.kubectl(&["get", "appruns", "-n", &tenant.namespace]);
    assert_mentions(&table, &["app-00002", "SpecChange", "1 created, 2 updated, 1 deleted"]);

    tenant.succeeded(&tenant.edit(&app, json!({"spec": {"syncPeriod": "1h"}})));
    tenant.delete(&tenant.object("ConfigMap", "a"));
    until("the repair's run", || tenant.history("app").get(2).is_some_and(|run| run == "Drift:Succeeded"));
    tenant.remove(&app);
    assert!(tenant.runs("app").is_empty());
    assert_eq!(tenant.list(&format!("/api/v1/namespaces/{}/secrets", tenant.namespace)), [] as [Value; 0]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_repeated_failure_counts_up_on_one_run() {
    let tenant = Tenant::new("repeated");
    let refused = merged(object("Service", "", "web"), json!({"spec": {"ports": [{"port": 70000}]}}));
    for (index, template) in ["a: #@ 1 // 0".to_owned(), stream(&[refused])].iter().enumerate() {
        tenant.app("app", merged(inline(template), json!({"syncPeriod": "1s"})));
        until("three failures", || {
            tenant.runs("app").get(index).is_some_and(|run| run["status"]["count"].as_i64() >= Some(3))
        });
    }
    assert_eq!(tenant.history("app"), ["Install:Failed", "Install:Failed"]);
    assert_mentions(&text(&tenant, &tenant.runs("app")[1], "log"), &["70000"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_run_expires_with_its_secret_whatever_restarts() {
    let mut tenant = Tenant::with_flags("expiry", &["--run-ttl", "1h"]);
    tenant.succeeded(&tenant.app("app", maps(&["a"], "1", json!({}))));
    let run = tenant.runs("app").remove(0);
    assert_eq!(run["spec"]["ttlAfterCompleted"], "1h");
    let unfinished =
        tenant.apply(&merged(tenant.object("AppRun", "open"), json!({"spec": {"ttlAfterCompleted": "0s"}})));
    tenant.edit(&run, json!({"spec": {"ttlAfterCompleted": null}}));
    tenant.controller.restart();
    stays("both runs exist", || tenant.get(&run).is_some() && tenant.get(&unfinished).is_some());

    tenant.edit(&run, json!({"spec": {"ttlAfterCompleted": "1s"}}));
    tenant.gone(&run);
    tenant.gone(&output(&tenant, &run));
    tenant.succeeded(&tenant.app("app", maps(&["a"], "2", json!({"runTemplate": {"ttlAfterCompleted": "3s"}}))));
    tenant.controller.restart();
    until("the second run to expire", || tenant.runs("app").is_empty());
    assert_eq!(tenant.find("App", "app").unwrap()["status"]["lastRun"], "app-00002");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_cap_keeps_the_newest_runs() {
    let tenant = Tenant::with_flags("cap", &["--run-limit", "2"]);
    for value in ["1", "2", "3", "4"] {
        tenant.succeeded(&tenant.app("app", maps(&["a"], value, json!({}))));
    }
    let names: Vec<_> = tenant.runs("app").iter().map(|run| run["metadata"]["name"].clone()).collect();
    assert_eq!(names, ["app-00003", "app-00004"]);
    let secrets = format!("/api/v1/namespaces/{}/secrets", tenant.namespace);
    until("two outputs and a render to be left", || tenant.list(&secrets).len() == 3);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_run_that_is_cut_off_says_how() {
    let mut tenant = Tenant::new("cut-off");
    let waits = |name| inline(&stream(&[deployment(name)]));
    tenant.says(&tenant.app("app", waits("one")), "Reconciling", &["waiting for Deployment"]);
    tenant.controller.restart();
    until("a second run", || tenant.runs("app").len() == 2);
    let app = tenant.says(&tenant.app("app", waits("two")), "Reconciling", &["/two"]);
    tenant.edit(&app, json!({"spec": {"canceled": true}}));
    until("three ends", || tenant.history("app") == ["Install:Interrupted", "Retry:Superseded", "SpecChange:Canceled"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_example_labels_its_runs_and_a_bad_label_stops_no_deploy() {
    let tenant = Tenant::new("history-example");
    tenant.apply_example("history/install.yml");
    let install = tenant.running(&tenant.object("PackageInstall", "ledger"), "1.0.0");
    let run = &tenant.runs("ledger")[0];
    assert_eq!([&run["metadata"]["labels"]["team"], &run["spec"]["ttlAfterCompleted"]], ["payments", "168h"]);
    assert_eq!(run["spec"]["packageVersion"], "1.0.0");

    tenant.succeeded(
        &tenant.edit(&install, json!({"spec": {"managedBy": "us", "runTemplate": {"labels": {"a b": "c"}}}})),
    );
    until("a warning", || tenant.events(&install).iter().any(|(reason, _)| reason == "RunNotRecorded"));
}
