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
