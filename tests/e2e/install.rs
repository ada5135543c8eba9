//! The main job: from a published bundle to running objects, and back.

use crate::harness::*;

fn hello(tenant: &Tenant, version: &str, image: &str) -> Value {
    let mut files = read_files(&project_dir().join("examples/hello/bundle"), "config");
    files.push(images_lock(&[("nginx", image)]));
    let release = files.iter_mut().find(|(path, _)| path.ends_with("release.star")).unwrap();
    release.1 = format!("greeting = \"Hello {version}\"");
    tenant.package(version, from_bundle(&push_bundle(&format!("{}:{version}", tenant.namespace), &files)))
}

/// A package whose ConfigMap `values` holds `first` and `last`.
fn echo_values(tenant: &Tenant) {
    let template = "#@ load(\"@ytt:data\", \"data\")\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: values}\n\
                    data:\n  value: #@ data.values.first + \" \" + data.values.last\n";
    let paths = json!({"app.yml": template, "schema.yml": "#@data/values-schema\n---\nfirst: none\nlast: none\n"});
    tenant.package("1.0.0", merged(inline(""), json!({"fetch": [{"inline": {"paths": paths}}]})));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_bundle_installs_upgrades_and_uninstalls() {
    let tenant = Tenant::new("main-job");
    let image = format!("elsewhere.invalid/nginx@sha256:{}", "a".repeat(64));
    hello(&tenant, "1.0.0", &image);
    tenant.secret("values", &[("values.yml", "audience: team")]);
    let install = tenant.install("^1.0.0", json!({"values": [{"secretRef": {"name": "values"}}]}));

    let waiting = tenant.wait(&install, "to wait", |live| description(live).contains("waiting for Deployment"));
    assert_eq!(condition(&waiting, "Ready").unwrap()["status"], "False");
    tenant.run_workloads(&tenant.namespace);
    tenant.running(&install, "1.0.0");
    let deployment = tenant.find("Deployment", "hello").unwrap();
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], image);
    assert_eq!(deployment["metadata"]["labels"]["app.kubernetes.io/managed-by"], "davit");
    let app = tenant.find("App", "web").unwrap();
    let label = format!("kapp.k14s.io/app={}", deployment["metadata"]["labels"]["kapp.k14s.io/app"].as_str().unwrap());
    assert_eq!(app["status"]["deploy"]["kapp"]["associatedResources"]["label"], label);
    assert_eq!(app["metadata"]["ownerReferences"][0]["uid"], install["metadata"]["uid"]);
    assert_mentions(app["status"]["fetch"]["stdout"].as_str().unwrap(), &["LockConfig", "@sha256:"]);
    assert!(tenant.writes().iter().any(|url| url.contains("/deployments?")), "the App's account deploys");

    hello(&tenant, "1.1.0", &image);
    tenant.running(&install, "1.1.0");
    assert_eq!(tenant.find("ConfigMap", "hello").unwrap()["data"]["index.html"], "Hello 1.1.0, team!");

    tenant.remove(&install);
    for (kind, name) in [("App", "web"), ("Deployment", "hello"), ("Service", "hello"), ("ConfigMap", "web.app")] {
        assert_eq!(tenant.find(kind, name), None);
    }
    assert_eq!(tenant.kubectl(&["get", "secrets", "-n", &tenant.namespace, "-o", "name"]), "secret/values\n");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn changed_values_take_effect_at_once_however_they_were_saved() {
    let tenant = Tenant::new("values");
    echo_values(&tenant);
    tenant.secret("values", &[("a.yml", "\u{feff}first: a\r\nlast: z\r\n"), ("b.yml", "# nothing\n---\n")]);
    tenant.install("", json!({"values": [{"secretRef": {"name": "values"}}]}));
    tenant.await_value("values", "a z");
    tenant.secret("values", &[("b.yml", "last: m")]);
    tenant.await_value("values", "a m");
    tenant.install("", json!({"values": [{"secretRef": {"name": "values", "key": "b.yml"}}]}));
    tenant.await_value("values", "none m");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn annotations_add_overlays_from_secrets() {
    let tenant = Tenant::new("overlays");
    echo_values(&tenant);
    let overlay =
        "#@ load(\"@ytt:overlay\", \"overlay\")\n#@overlay/match by=overlay.all\n---\nmetadata: {name: renamed}\n";
    tenant.secret("overlay", &[("rename.yml", overlay)]);
    tenant.secret("values", &[("values.yml", "#@data/values\n---\nfirst: #@ \"A\".lower()\n")]);
    let install = tenant.install("", json!({"paused": true, "values": [{"secretRef": {"name": "values"}}]}));
    let annotations = json!({
        "ext.packaging.carvel.dev/ytt-paths-from-secret-name.0": "overlay",
        "ext.packaging.carvel.dev/ytt-data-values-overlays": "",
    });
    tenant.edit(&install, json!({"metadata": {"annotations": annotations}, "spec": {"paused": false}}));
    tenant.await_value("renamed", "a none");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_default_namespace_moves_objects_but_not_the_state() {
    let tenant = Tenant::new("default-ns");
    let other = format!("{}-inner", tenant.namespace);
    tenant.apply(&object("Namespace", "", &other));
    tenant.release("1.0.0");
    tenant.succeeded(&tenant.install("", json!({"defaultNamespace": other})));
    assert!(tenant.get(&object("ConfigMap", &other, "release")).is_some());
    assert!(tenant.find("ConfigMap", "release").is_none() && tenant.find("ConfigMap", "web.app").is_some());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_moved_tag_is_picked_up_by_the_next_sync_and_an_idle_one_costs_little() {
    let tenant = Tenant::new("idle");
    let push = |value| {
        let content = files(&[("config/app.yml", &stream(&[config_map("a", value)]))]);
        push_bundle(&format!("{}:stable", tenant.namespace), &content)
    };
    push("1");
    tenant.package("1.0.0", from_bundle(&format!("{}/{}:stable", registry(), tenant.namespace)));
    tenant.succeeded(&tenant.install("", json!({"syncPeriod": "1s"})));
    let app = tenant.object("App", "web");
    tenant.synced(&app, 1);

    let requests = || {
        let all = tenant.audit(&format!("/namespaces/{}/", tenant.namespace));
        all.iter().filter(|request| request["user"]["username"].as_str().unwrap().contains("serviceaccount")).count()
            as u64
    };
    let downloads = || {
        std::fs::read_to_string(tenant.dir.join("registry.log"))
            .unwrap()
            .matches(&format!("GET /v2/{}/", tenant.namespace))
            .count()
    };
    let (syncs_before, requests_before, downloads_before) =
        (successes(&tenant.succeeded(&app)), requests(), downloads());
    tenant.synced(&app, 5);
    let requests = requests() - requests_before;
    assert!(requests <= 2 * (successes(&tenant.succeeded(&app)) - syncs_before), "{requests} requests");
    assert_eq!(downloads(), downloads_before);

    push("2");
    tenant.await_value("a", "2");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn waiting_apps_hold_up_nothing() {
    let tenant = Tenant::with_flags("waits", &["--concurrency", "2"]);
    let stuck: Vec<_> = (0..10)
        .map(|n| format!("stuck-{n}"))
        .map(|name| tenant.app(&name, inline(&stream(&[deployment(&name)]))))
        .collect();
    for app in &stuck {
        tenant.wait(app, "to wait", |live| description(live).contains("waiting for"));
    }
    tenant.succeeded(&tenant.app("eleventh", inline(&stream(&[config_map("a", "1")]))));
    tenant.succeeded(&tenant.app("stuck-0", inline(&stream(&[config_map("b", "1")]))));
    assert_eq!(tenant.find("Deployment", "stuck-0"), None);
    tenant.remove(&stuck[1]);
    assert_eq!(tenant.find("Deployment", "stuck-1"), None);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_app_belongs_to_the_install_unless_manually_controlled() {
    let tenant = Tenant::new("owned");
    tenant.release("1.0.0");
    let install = tenant.succeeded(&tenant.install("", json!({})));
    let app = tenant.edit(&tenant.object("App", "web"), json!({"spec": {"syncPeriod": "5h"}}));
    tenant.wait(&app, "to be put right", |live| live["spec"]["syncPeriod"] == "10m0s");

    let placeholder = tenant.object("Secret", "web-fetch-0");
    let bundle =
        push_bundle(&format!("{}:1", tenant.namespace), &files(&[("config/a.yml", &stream(&[config_map("a", "1")]))]));
    tenant.package("1.1.0", from_bundle(&bundle));
    tenant.running(&install, "1.1.0");
    tenant.delete(&placeholder);
    tenant.wait(&placeholder, "to come back", |live| {
        live["metadata"]["annotations"]["secretgen.carvel.dev/image-pull-secret"] == ""
    });

    tenant.edit(&app, json!({"metadata": {"annotations": {"ext.packaging.carvel.dev/manually-controlled": ""}}}));
    tenant.synced(&tenant.edit(&app, json!({"spec": {"syncPeriod": "1s"}})), 1);
    tenant.release("1.2.0");
    stays("the App is left alone", || {
        tenant.get(&app).unwrap()["spec"]["syncPeriod"] == "1s" && tenant.value("a").is_some()
    });
}
