//! davit starts in a namespace as kapp-controller left it.

use md5::{Digest, Md5};

use crate::cli::{exits, operator};
use crate::harness::*;

const MANIFESTS: &str = include_str!("../../crates/deploy/tests/cluster/recorded/manifests.yml");
/// The objects and state that kapp 0.60 made of those manifests, in the namespace `recorded`.
const OBJECTS: &str = include_str!("../../crates/deploy/tests/cluster/recorded/kapp-state.jsonl");
/// The finalizers and statuses that kapp-controller 0.53 writes, less its log, with the label of those objects.
const RESOURCES: &str = include_str!("recorded/kapp-controller.json");

/// Moves a recording to the tenant's namespace, and gives it a label of its own.
fn localise(t: &Tenant, recording: &str) -> String {
    let first: Value = serde_json::from_str(OBJECTS.lines().next().unwrap()).unwrap();
    let label = first["metadata"]["labels"]["kapp.k14s.io/app"].as_str().unwrap();
    let mut text = recording.replace("recorded", &t.namespace).replace(label, &t.namespace);
    let core = ["/ConfigMap/settings", "/Secret/login", "/ConfigMap/plain", "/Service/web"];
    for key in core.into_iter().chain(["apps/Deployment/web", "apps/StatefulSet/db", "batch/Job/task"]) {
        let association = |namespace: &str| hex::encode(Md5::digest(format!("{namespace}/{key}")));
        text = text.replace(&association("recorded"), &association(&t.namespace));
    }
    text
}

fn create_as(t: &Tenant, manager: &str, object: &Value) -> Value {
    let url = url_of(object);
    let url = format!("{}?fieldManager={manager}", url.rsplit_once('/').unwrap().0);
    let created = t.request("POST", &url, "application/json", object).unwrap();
    if manager == "kapp-controller" {
        let url = format!("{}/status?fieldManager={manager}", url_of(object));
        t.request("PATCH", &url, "application/merge-patch+json", &json!({"status": object["status"]})).unwrap();
    }
    created
}

fn template(manifests: &str) -> Value {
    merged(inline(manifests), raw_options(&["--wait=false"]))
}

/// Stops the controller, and returns the install.
fn restore(t: &mut Tenant) -> Value {
    t.controller.kill();
    for line in localise(t, OBJECTS).lines() {
        create_as(t, "kapp", &serde_json::from_str(line).unwrap());
    }
    t.package("1.0.0", template(MANIFESTS));
    let resources: Value = serde_json::from_str(&localise(t, RESOURCES)).unwrap();
    let resource = |kind: &str, rest| merged(merged(t.object(kind, "web"), resources[kind].clone()), rest);
    let package = json!({"refName": t.ref_name(), "versionSelection": {"constraints": ">=1.0.0"}});
    let spec = json!({"spec": {"serviceAccountName": "installer", "packageRef": package}});
    let install = create_as(t, "kapp-controller", &resource("PackageInstall", spec));
    let metadata = json!({
        "annotations": {
            "packaging.carvel.dev/package-ref-name": t.ref_name(),
            "packaging.carvel.dev/package-version": "1.0.0",
        },
        "ownerReferences": [{
            "apiVersion": install["apiVersion"], "kind": "PackageInstall", "name": "web",
            "uid": install["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
        }],
    });
    let spec = merged(template(MANIFESTS), json!({"serviceAccountName": "installer", "syncPeriod": "10m0s"}));
    create_as(t, "kapp-controller", &resource("App", json!({"metadata": metadata, "spec": spec})));
    install
}

/// The name, uid and content of each object with the app's label.
fn deployed(t: &Tenant) -> Vec<Value> {
    let core = ["configmaps", "secrets", "services"].map(|plural| ("api/v1", plural));
    let workloads = [("apis/apps/v1", "deployments"), ("apis/apps/v1", "statefulsets"), ("apis/batch/v1", "jobs")];
    let list =
        |(root, plural)| t.list(&format!("/{root}/namespaces/{}/{plural}?labelSelector=kapp.k14s.io/app", t.namespace));
    let essence = |it: Value| json!([it["metadata"]["name"], it["metadata"]["uid"], it["spec"], it["data"]]);
    core.into_iter().chain(workloads).flat_map(list).map(essence).collect()
}

fn assert_nothing_is_left(t: &Tenant) {
    assert_eq!(deployed(t), [Value::Null; 0]);
    let maps = t.list(&format!("/api/v1/namespaces/{}/configmaps", t.namespace));
    assert!(maps.iter().all(|map| map["metadata"]["name"] == "kube-root-ca.crt"), "{maps:?}");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_install_of_kapp_controllers_goes_on_unchanged_then_upgrades_and_uninstalls() {
    let mut t = Tenant::new("takeover");
    let install = restore(&mut t);
    let (before, app) = (deployed(&t), t.find("App", "web").unwrap());
    assert_eq!(before.len(), 8);
    t.controller.restart();
    t.running(&install, "1.0.0");
    let taken = t.wait(&app, "to be deployed by davit", |live| {
        phase(live) == "ReconcileSucceeded" && live["status"]["deploy"]["stdout"] != "Succeeded"
    });
    assert_eq!(deployed(&t), before);
    for field in ["uid", "finalizers"] {
        assert_eq!(taken["metadata"][field], app["metadata"][field]);
    }

    let later = MANIFESTS.split("---\napiVersion: apps/v1\nkind: StatefulSet").next().unwrap();
    let later = later.replace(", dropped: b", "").replace("env: [{name: DROPPED, value: a}]", "");
    t.package("2.0.0", template(&later.replace("second", "third")));
    t.running(&install, "2.0.0");
    let names: Vec<_> = deployed(&t).iter().map(|object| object[0].clone()).collect();
    assert_eq!(names, ["plain", "settings-ver-1", "settings-ver-2", "settings-ver-3", "login-ver-1", "web", "web"]);
    assert_eq!(t.find("ConfigMap", "plain").unwrap()["data"], json!({"kept": "a"}));
    let container = &t.find("Deployment", "web").unwrap()["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        json!([container["env"], container["envFrom"][0]]),
        json!([null, {"configMapRef": {"name": "settings-ver-3"}}])
    );

    t.remove(&install);
    assert_nothing_is_left(&t);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_install_that_was_deleted_between_the_two_controllers_is_uninstalled() {
    let mut t = Tenant::new("takeover-deleted");
    let install = restore(&mut t);
    t.delete(&install);
    t.controller.restart();
    t.gone(&install);
    assert_nothing_is_left(&t);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_schemas_defaults_wait_until_the_version_or_the_values_change() {
    for change in ["values", "version"] {
        let mut t = Tenant::new("takeover-defaults");
        let install = restore(&mut t);
        let threads = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: threads}\n\
                       data:\n  value: #@ getattr(data.values, 'threads', 'unset')\n";
        let release = |t: &Tenant, version| {
            let schema = json!({"properties": {"threads": {"type": "string", "default": "100"}}});
            let package = t.package_manifest(version, template(&format!("{threads}---\n{MANIFESTS}")));
            t.apply(&merged(package, json!({"spec": {"valuesSchema": {"openAPIv3": schema}}})));
        };
        release(&t, "1.0.0");
        t.secret("values", &[("values.yml", "size: 1")]);
        let values = json!([{"secretRef": {"name": "values"}}]);
        t.edit(&install, json!({"spec": {"values": values, "syncPeriod": "1s"}}));
        let app = t.edit(&t.object("App", "web"), json!({"spec": {"template": [{"ytt": {"valuesFrom": values}}]}}));
        for _ in 0..2 {
            t.controller.restart();
            t.synced(&t.wait(&app, "to have the schema", |live| live["spec"]["valuesSchema"].is_object()), 2);
            assert_eq!(t.value("threads").unwrap(), "unset");
        }
        let said = exits(&operator(&t, &t.namespace), 0, "davit diff web");
        assert_mentions(&said, &["no changes", "until its version or values change", "ConfigMap threads data.value"]);

        match change {
            "values" => drop(t.secret("values", &[("values.yml", "size: 2")])),
            _ => release(&t, "1.1.0"),
        }
        t.await_value("threads", "100");
        t.wait(&app, "to forget the takeover", |live| live["status"]["takenOver"].is_null());
    }
}
