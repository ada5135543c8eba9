//! davit starts on what release 0.1.0 stored.
//!
//! To record the fixture, run this test with `DAVIT_BIN` set to that release's binary, and `DAVIT_RECORD=1`.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

const FIXTURE: &str = "tests/e2e/recorded/release-0.1.0.jsonl";
const NAMESPACE: &str = "released";
/// The root of each kind's URL, and its folder in etcd. Owners come before what they own.
const KINDS: [(&str, &str); 7] = [
    ("apis/data.packaging.carvel.dev/v1alpha1", "data.packaging.carvel.dev/packages"),
    ("apis/packaging.carvel.dev/v1alpha1", "packaging.carvel.dev/packageinstalls"),
    ("apis/kappctrl.k14s.io/v1alpha1", "kappctrl.k14s.io/apps"),
    ("apis/davit.dev/v1alpha1", "davit.dev/appruns"),
    ("api/v1", "secrets"),
    ("api/v1", "configmaps"),
    ("apis/apps/v1", "deployments"),
];

fn start() -> Tenant {
    let flags = ["--namespace", NAMESPACE, "--system-namespace", NAMESPACE, "--minimum-sync-period", "1s"];
    Tenant { namespace: NAMESPACE.into(), controller: Controller::start(flags.map(Into::into).into()) }
}

fn list(root: &str, folder: &str) -> Vec<Value> {
    let url = format!("/{root}/namespaces/{NAMESPACE}/{}", folder.rsplit('/').next().unwrap());
    // The items of a list of built-in objects lack their kind.
    let whole = |item: Value| {
        let url = format!("{url}/{}", item["metadata"]["name"].as_str().unwrap());
        cluster().request("GET", &url, "application/json", &Value::Null).ok()
    };
    cluster().list(&url).into_iter().filter_map(whole).collect()
}

/// A chart whose Secret has a new password each time that it is rendered, and a later step of each other kind.
fn chart(name: &str, setting: &str) -> Value {
    let secret = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, \
         stringData: {{password: x{{{{ randAlpha 20 }}}}, setting: {setting}}} }}"
    );
    let files = json!({"c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "c/templates/a.yaml": secret, "v.yml": "a: 1"});
    let items =
        json!([{"name": "meta.name", "fieldPath": "metadata.name"}, {"name": "tags", "fieldPath": "metadata.labels"}]);
    let values = json!([
        {"secretRef": {"name": "values"}}, {"inline": {"size": 2}}, {"path": "v.yml"}, {"downwardAPI": {"items": items}},
    ]);
    let helm = json!({"path": "c", "valuesFrom": values, "kubernetesVersion": {"version": "1.30.0"}});
    let ytt = json!({"paths": ["-"], "inline": {"paths": {"empty.yml": ""}}, "ignoreUnknownComments": true});
    json!({
        "fetch": [{"inline": {"paths": files}}],
        "template": [{"helmTemplate": helm}, {"ytt": ytt}, {"kbld": {"paths": ["-"]}}],
        "valuesSchema": {"openAPIv3": {"type": "object", "properties": {"colour": {"default": "red"}}}},
        "deploy": [{"kapp": {}}],
        "syncPeriod": "1s",
    })
}

/// A version whose ConfigMap shows a default of its schema.
fn release(t: &Tenant, version: &str, more: &[Value]) {
    let versioned = json!({"metadata": {"name": "token", "annotations": {"kapp.k14s.io/versioned": ""}}});
    let secret = merged(object("Secret", "", "login"), json!({"stringData": {"password": "correct-horse"}}));
    let idle = merged(deployment("web"), json!({"spec": {"replicas": 0}}));
    let objects = [config_map("release", version), merged(secret.clone(), versioned), secret, idle];
    let settings = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: #@ data.values\n";
    let package = t.package_manifest(version, inline(&format!("{settings}{}", stream(&[&objects, more].concat()))));
    let schema = json!({"type": "object", "properties": {"value": {"type": "string", "default": "from the schema"}}});
    t.apply(&merged(package, json!({"spec": {"valuesSchema": {"openAPIv3": schema}}})));
}

fn refused() -> Value {
    merged(object("Service", "", "refused"), json!({"spec": {"ports": [{"port": 70000}]}}))
}

fn maps(name: &str, value: &str, more: &[Value], policy: &str) -> Value {
    let objects = [&[config_map(name, value)], more].concat();
    merged(inline(&stream(&objects)), json!({"onFailure": policy, "syncPeriod": "1s"}))
}

fn approve(t: &Tenant, app: &Value) {
    let plan = t.says(app, "AwaitingApproval", &[])["status"]["pendingPlan"]["digest"].clone();
    t.succeeded(&t.edit(app, json!({"spec": {"approvedPlan": plan}})));
}

fn record() {
    let mut t = start();
    t.secret("values", &[("values.yml", "user: admin")]);
    t.succeeded(&t.app("chart", chart("chart", "one")));
    release(&t, "1.0.0", &[]);
    t.running(&t.install(">=1.0.0", json!({"onFailure": "Rollback", "syncPeriod": "1s"})), "1.0.0");
    let manual = |setting| merged(chart("pending", setting), json!({"approval": "Manual"}));
    approve(&t, &t.app("pending", manual("one")));
    t.says(&t.app("pending", manual("two")), "AwaitingApproval", &[]);
    for (name, policy, reason) in [("rolled-back", "Rollback", "RolledBack"), ("failing", "Retry", "ObjectRefused")] {
        t.succeeded(&t.app(name, maps(name, "good", &[], policy)));
        t.says(&t.app(name, maps(name, "bad", &[refused()], policy)), reason, &[]);
    }
    t.controller.kill();
    let lines = KINDS.iter().flat_map(|(root, folder)| list(root, folder).into_iter().map(move |it| (folder, it)));
    let lines =
        lines.filter(|(_, object)| object["metadata"]["name"] != "kube-root-ca.crt").map(|(folder, mut object)| {
            object["metadata"].as_object_mut().unwrap().remove("resourceVersion");
            format!("{}\n", json!([folder, object]))
        });
    std::fs::write(project_dir().join(FIXTURE), lines.collect::<String>()).unwrap();
}

fn etcd(action: &str, fields: &[(&str, String)]) {
    let port: u16 = std::fs::read_to_string(cluster().dir.join("port")).unwrap().trim().parse().unwrap();
    let body: Value = fields.iter().map(|(name, text)| (*name, BASE64_STANDARD.encode(text))).collect();
    let request = http().post(format!("http://127.0.0.1:{}/v3/kv/{action}", port + 1)).body(body.to_string());
    block_on(async { request.send().await.unwrap().error_for_status().unwrap() });
}

/// Through etcd, as the API server would give each object another uid and other managed fields.
fn restore() {
    for line in std::fs::read_to_string(project_dir().join(FIXTURE)).unwrap().lines() {
        let (folder, mut object): (String, Value) = serde_json::from_str(line).unwrap();
        // With the time to live that they were recorded with, the runs would expire a day after the recording.
        if let Some(ttl) = object.pointer_mut("/spec/ttlAfterCompleted") {
            *ttl = json!("876000h");
        }
        let key = format!("/registry/{folder}/{NAMESPACE}/{}", object["metadata"]["name"].as_str().unwrap());
        etcd("put", &[("key", key), ("value", object.to_string())]);
    }
}

/// The name and resource version of each deployed object. A Deployment's status is not davit's, so its generation.
fn deployed() -> Vec<Value> {
    let objects = KINDS.iter().flat_map(|(root, folder)| list(root, folder)).map(|it| it["metadata"].clone());
    let version = |it: Value| json!([it["name"], it.get("generation").unwrap_or(&it["resourceVersion"])]);
    objects.filter(|it| it["labels"]["kapp.k14s.io/app"].is_string()).map(version).collect()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn nothing_that_the_release_deployed_changes_and_its_plans_and_renders_still_serve() {
    for object in [&[object("Namespace", "", NAMESPACE)], &admin_account(NAMESPACE, "installer")[..]].concat() {
        cluster().apply(&object);
    }
    for (_, folder) in KINDS {
        let prefix = format!("/registry/{folder}/{NAMESPACE}");
        etcd("deleterange", &[("key", format!("{prefix}/")), ("range_end", format!("{prefix}0"))]);
    }
    if std::env::var_os("DAVIT_RECORD").is_some() {
        return record();
    }
    restore();
    let app = |name| cluster().get(&object("App", NAMESPACE, name)).unwrap();
    let (before, plan) = (deployed(), app("pending")["status"]["pendingPlan"]["digest"].clone());
    let account = format!(r#""username":"system:serviceaccount:{NAMESPACE}:installer""#);
    let earlier_requests = cluster().audit(&account).len();
    assert_eq!(before.len(), 9);

    let mut t = start();
    for _ in 0..2 {
        ["chart", "web"].iter().for_each(|name| t.synced(&app(name), 2));
        for name in ["chart", "web", "pending", "rolled-back", "failing"] {
            t.wait(&app(name), "to have keyed digests", |live| {
                live["status"]["render"]["checksum"].as_str().is_some_and(|it| it.starts_with("hmac-sha256:"))
            });
        }
        t.controller.restart();
    }
    assert_eq!(deployed(), before);
    for request in &cluster().audit(&account)[earlier_requests..] {
        let name = request["objectRef"]["name"].as_str().unwrap_or_default();
        let reads = matches!(request["verb"].as_str(), Some("get" | "list" | "watch"));
        let is_dry = request["requestURI"].as_str().unwrap().contains("dryRun");
        assert!(reads || is_dry || before.iter().all(|it| it[0] != name), "{request}");
    }
    assert_eq!(t.value("settings").unwrap(), "from the schema");
    let render = t.succeeded(&t.app("chart", chart("chart", "two")))["status"]["render"].clone();
    assert_eq!([&render["revision"], &render["isUpgrade"]], [&json!(2), &json!(true)]);
    assert_eq!(t.history("rolled-back"), ["Install:Succeeded", "SpecChange:Failed", "Rollback:Succeeded"]);

    assert_eq!(t.says(&app("pending"), "AwaitingApproval", &[])["status"]["pendingPlan"]["digest"], plan);
    approve(&t, &app("pending"));
    assert_eq!(t.find("Secret", "pending").unwrap()["data"]["setting"], BASE64_STANDARD.encode("two"));

    t.edit(&t.object("ConfigMap", "rolled-back"), json!({"data": {"value": "tampered"}}));
    t.await_value("rolled-back", "good");
    t.says(&t.edit(&app("failing"), json!({"spec": {"onFailure": "Rollback"}})), "RolledBack", &[]);
    assert_eq!(t.value("failing").unwrap(), "good");
    release(&t, "2.0.0", &[refused()]);
    t.says(&t.object("PackageInstall", "web"), "RolledBack", &["from 2.0.0 to 1.0.0"]);
    assert_eq!(t.value("release").unwrap(), "1.0.0");
}
