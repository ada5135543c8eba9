//! The helmTemplate, cue and sops steps, with the real programs.

use std::process::Command;

use crate::harness::*;

fn app_of(files: Value, steps: Value) -> Value {
    json!({"fetch": [{"inline": {"paths": files}}], "template": steps, "deploy": [{"kapp": {}}]})
}

fn chart(templates: &str, step: Value) -> Value {
    let files = json!({"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "templates/all.yaml": templates});
    app_of(files, json!([{"helmTemplate": step}]))
}

fn hook(object: Value, events: &str, weight: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {"helm.sh/hook": events, "helm.sh/hook-weight": weight}}}))
}

fn job(name: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": "job"}]});
    merged(object("Job", "", name), json!({"spec": {"template": {"spec": pod}}}))
}

/// Runs Pods until the Job exists with another uid than `previous`, and stops short of running that Job's.
fn next_job(tenant: &Tenant, name: &str, previous: &Value) -> Value {
    eventually(&format!("a new Job {name}"), || {
        let uid = tenant.find("Job", name).map(|job| job["metadata"]["uid"].clone()).filter(|uid| uid != previous);
        uid.or_else(|| {
            finish_others(tenant, name);
            None
        })
    })
}

fn finish_others(tenant: &Tenant, job: &str) {
    let pods = format!("/api/v1/namespaces/{}/pods", tenant.namespace);
    for pod in tenant.list(&format!("{pods}?labelSelector=job-name!%3D{job}")) {
        let url = format!("{pods}/{}/status", pod["metadata"]["name"].as_str().unwrap());
        // It may be gone already.
        let _ =
            tenant.request("PATCH", &url, "application/merge-patch+json", &json!({"status": {"phase": "Succeeded"}}));
    }
}

fn finish(tenant: &Tenant, app: &Value) {
    tenant.wait(app, "to succeed", |live| {
        tenant.run_workloads(&tenant.namespace);
        phase(live) == "ReconcileSucceeded"
    });
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn hooks_run_around_the_release_and_again_when_it_changes() {
    let tenant = Tenant::new("steps-hooks");
    let templates = stream(&[
        hook(job("notify"), "post-install,post-upgrade", "-9"),
        config_map("release", "{{ .Values.version }}"),
        hook(job("migrate"), "pre-install,pre-upgrade", "5"),
        hook(config_map("first", "1"), "pre-install", "-1"),
        hook(config_map("after-migrate", "1"), "pre-install", "10"),
        hook(job("test"), "test", "0"),
        hook(job("cleanup"), "pre-delete", "0"),
    ]);
    let release =
        |version: &str| tenant.app("web", chart(&templates, json!({"valuesFrom": [{"inline": {"version": version}}]})));
    let absent = |kind, name| tenant.find(kind, name).is_none();

    let app = release("a");
    let migrate = next_job(&tenant, "migrate", &Value::Null);
    assert!(!absent("ConfigMap", "first"));
    stays("the rest waits", || {
        absent("ConfigMap", "after-migrate") && absent("ConfigMap", "release") && absent("Job", "notify")
    });
    let notify = next_job(&tenant, "notify", &Value::Null);
    assert!(!absent("ConfigMap", "after-migrate") && !absent("ConfigMap", "release"));
    finish(&tenant, &app);
    assert!(absent("Job", "test") && absent("Job", "cleanup"));

    let uids = || ["migrate", "notify"].map(|name| tenant.find("Job", name).unwrap()["metadata"]["uid"].clone());
    tenant.edit(&app, json!({"spec": {"syncPeriod": "1s"}}));
    tenant.synced(&app, 2);
    assert_eq!(uids(), [migrate.clone(), notify.clone()]);

    let app = release("b");
    next_job(&tenant, "migrate", &migrate);
    stays("the release waits", || tenant.value("release").as_deref() == Some("a"));
    next_job(&tenant, "notify", &notify);
    assert_eq!(tenant.value("release").as_deref(), Some("b"));
    finish(&tenant, &app);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_chart_sees_the_clusters_version_and_kinds() {
    let tenant = Tenant::new("steps-capabilities");
    let has = |api| format!("{{{{ .Capabilities.APIVersions.Has `{api}` }}}}");
    let apis =
        ["kappctrl.k14s.io/v1alpha1", "kappctrl.k14s.io/v1alpha1/App", "v1/Pod", "apps/v1/Pod"].map(has).join(" ");
    let map = config_map("seen", &format!("{{{{ .Capabilities.KubeVersion.Version }}}} {apis}"));
    tenant
        .succeeded(&tenant.app("web", chart(&stream(&[map]), json!({"kubernetesVersion": {}, "kubernetesAPIs": {}}))));
    let version = tenant.request("GET", "/version", "application/json", &Value::Null).unwrap();
    let version = version["gitVersion"].as_str().unwrap().split(['-', '+']).next().unwrap();
    assert_eq!(tenant.value("seen").unwrap(), format!("{version} true true true false"));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn cue_exports_objects_with_values() {
    let tenant = Tenant::new("steps-cue");
    tenant.secret("values", &[("values.yml", "names: [a, b]")]);
    let package = "package web\nin: names: [...string]\n\
                   out: [for n in in.names {apiVersion: \"v1\", kind: \"ConfigMap\", metadata: name: n, data: value: \"yes\"}]";
    let step =
        json!({"inputExpression": "in:", "outputExpression": "out", "valuesFrom": [{"secretRef": {"name": "values"}}]});
    tenant.succeeded(&tenant.app("web", app_of(json!({"web.cue": package}), json!([{"cue": step}]))));
    assert_eq!([tenant.value("a").unwrap(), tenant.value("b").unwrap()], ["yes", "yes"]);
}

/// `plain` with the `fields` encrypted by sops, and the steps that read it.
pub fn encrypted(tenant: &Tenant, plain: &Value, fields: &str) -> (String, Value) {
    // A key pair made for this test.
    const RECIPIENT: &str = "age14exags63znq0gkc9lvknyl9xal9ewv2a8zrayc9zxgwvd63kqv7s58yhpf";
    const IDENTITY: &str = "AGE-SECRET-KEY-1GRDMRSYYMX5SR37XQ2JXEUNC0C6DMHXDZMF0S0P5E569PJSCLP6QMENEGT";
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("db.yml"), plain.to_string()).unwrap();
    let args = ["--encrypt", "--age", RECIPIENT, "--encrypted-regex", fields, "db.yml"];
    let output = Command::new("sops").args(args).current_dir(&dir).output().expect("this test needs sops");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    tenant.secret("keys", &[("key.txt", IDENTITY)]);
    let steps = json!([{"sops": {"age": {"privateKeysSecretRef": {"name": "keys"}}}}, {"ytt": {}}]);
    (String::from_utf8(output.stdout).unwrap(), steps)
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn sops_files_are_decrypted_and_a_changed_one_is_refused() {
    let tenant = Tenant::new("steps-sops");
    let plain = merged(object("Secret", "", "db"), json!({"stringData": {"password": "hunter2"}}));
    let (encrypted, steps) = encrypted(&tenant, &plain, "^stringData$");
    assert!(!encrypted.contains("hunter2"));
    let app = |text: &str| tenant.app("web", app_of(json!({"db.sops.yml": text}), steps.clone()));
    tenant.succeeded(&app(&encrypted));
    let failed = tenant.failed(&app(&encrypted.replace("name: db", "name: other")), &["db.sops.yml", "MAC"]);
    assert_eq!(tenant.find("Secret", "db").unwrap()["data"]["password"], "aHVudGVyMg==");
    assert!(tenant.find("Secret", "other").is_none());
    assert!(!format!("{failed} {}", tenant.controller.log()).contains("hunter2"));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_missing_program_fails_only_its_app() {
    let empty = tempfile::tempdir().unwrap();
    let tenant = Tenant::with_flags("steps-missing", &["--template-program-dir", empty.path().to_str().unwrap()]);
    let helm = tenant.app("helm", chart("", json!({})));
    let cue = tenant.app("cue", app_of(json!({"a.cue": ""}), json!([{"cue": {}}])));
    let ytt = tenant.app("ytt", inline(&stream(&[config_map("works", "1")])));
    tenant.failed(&helm, &["the program `helm`"]);
    tenant.failed(&cue, &["the program `cue`"]);
    tenant.succeeded(&ytt);
}
