//! When a chart is rendered, and with what history, capabilities and lookups.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::cli::{exits, operator};
use crate::harness::*;

/// Keeps its password by `lookup`, and has another value that is new in each render.
const DATABASE: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $old }}
  salt: {{ randAlphaNum 20 | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: release}
data:
  value: "{{ .Release.Revision }} {{ ternary "install" "upgrade" .Release.IsInstall }}"
{{- if .Values.broken }}
---
{apiVersion: v1, kind: Service, metadata: {name: refused}, spec: {ports: [{port: 70000}]}}
{{- end }}
"#;

fn chart(templates: &str, values: Value) -> Value {
    let files = json!({"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "templates/all.yaml": templates});
    json!({
        "fetch": [{"inline": {"paths": files}}],
        "template": [{"helmTemplate": {"valuesFrom": [{"inline": values}]}}],
        "deploy": [{"kapp": {}}],
        "syncPeriod": "1s",
    })
}

/// A chart whose ConfigMap `release` holds what `code` gives.
fn printing(code: &str) -> Value {
    chart(
        &format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: release}}\ndata:\n  value: >-\n    {code}\n"),
        json!({}),
    )
}

fn widgets(group: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    merged(object("CustomResourceDefinition", "", &format!("widgets.{group}")), json!({"spec": spec}))
}

fn secret(t: &Tenant, key: &str) -> Value {
    t.find("Secret", "db").unwrap()["data"][key].clone()
}

/// A controller whose `helm` is a link, so that a test can take the program away.
fn tenant_with_own_helm(test: &str) -> (Tenant, tempfile::TempDir) {
    let dir = tempfile::tempdir().unwrap();
    lend_helm(&dir);
    (Tenant::with_flags(test, &["--template-program-dir", dir.path().to_str().unwrap()]), dir)
}

fn lend_helm(dir: &tempfile::TempDir) {
    let path = std::env::var_os("PATH").unwrap();
    let helm = std::env::split_paths(&path).map(|it| it.join("helm")).find(|it| it.is_file()).unwrap();
    std::os::unix::fs::symlink(helm, dir.path().join("helm")).unwrap();
}

/// From here on a render fails, and no cache can stand in for one.
fn restart_without_helm(t: &mut Tenant, dir: &tempfile::TempDir) {
    std::fs::remove_file(dir.path().join("helm")).unwrap();
    t.controller.restart();
}

/// Waits for two more syncs, whatever they end in.
fn idles(t: &Tenant, app: &Value) -> Value {
    let started = |live: &Value| live["status"]["template"]["startedAt"].clone();
    let mut live = t.get(app).unwrap();
    for _ in 0..2 {
        let before = started(&live);
        live = t.wait(app, "to sync again", |live| {
            started(live) != before && !live["status"]["template"]["exitCode"].is_null()
        });
    }
    assert_eq!(live["status"]["template"]["exitCode"], 0, "{}", live["status"]["template"]);
    live
}

fn render_secrets(t: &Tenant, app: &Value) -> Vec<Value> {
    let names = t.get(app).unwrap()["status"]["render"]["secrets"].clone();
    names.as_array().unwrap().iter().map(|name| t.object("Secret", name.as_str().unwrap())).collect()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_upgrade_keeps_a_looked_up_password_and_a_sync_starts_no_helm() {
    let (mut t, helm) = tenant_with_own_helm("chart-password");
    let app = t.succeeded(&t.app("web", chart(DATABASE, json!({"a": 1}))));
    // A record of Helm's own, for a release of the same name. Only a first install would adopt it.
    let labels = json!({"owner": "helm", "name": "web", "status": "pending-upgrade", "version": "9"});
    let record = json!({"metadata": {"labels": labels}, "stringData": {"release": "unreadable"}});
    t.apply(&merged(t.object("Secret", "sh.helm.release.v1.web.v9"), record));
    let (password, salt) = (secret(&t, "password"), secret(&t, "salt"));
    t.synced(&app, 2);
    assert_eq!((t.value("release").unwrap().as_str(), secret(&t, "salt")), ("1 install", salt));

    t.succeeded(&t.app("web", chart(DATABASE, json!({"a": 2}))));
    let salt = secret(&t, "salt");
    restart_without_helm(&mut t, &helm);
    let status = idles(&t, &app)["status"].clone();
    assert_eq!((t.value("release").unwrap().as_str(), secret(&t, "salt")), ("2 upgrade", salt));
    assert_eq!(secret(&t, "password"), password);
    assert_eq!([&status["render"]["revision"], &status["readsSecrets"]], [&json!(2), &json!(true)]);
    assert_eq!(t.history("web"), ["Install:Succeeded", "SpecChange:Succeeded"]);

    // With the App's status gone, its state still shows that it was installed.
    lend_helm(&helm);
    t.delete(&t.object("Secret", "sh.helm.release.v1.web.v9"));
    t.remove(&t.edit(&app, json!({"spec": {"noopDelete": true}})));
    t.succeeded(&t.app("web", chart(DATABASE, json!({"a": 3}))));
    assert_eq!((t.value("release").unwrap().as_str(), secret(&t, "password")), ("2 upgrade", password));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn failures_rollbacks_and_approvals_count_as_under_helm() {
    let (mut t, helm) = tenant_with_own_helm("chart-history");
    let spec = |values, policy| merged(merged(chart(DATABASE, values), json!({"onFailure": "Rollback"})), policy);
    let app = t.says(&t.app("web", spec(json!({"broken": true}), json!({}))), "ObjectRefused", &[]);
    t.succeeded(&t.app("web", spec(json!({}), json!({}))));
    assert_eq!(t.value("release").unwrap(), "1 install");

    t.says(&t.app("web", spec(json!({"broken": true}), json!({}))), "RolledBack", &[]);
    restart_without_helm(&mut t, &helm);
    assert_eq!(idles(&t, &app)["status"]["render"]["revision"], 3);
    t.says(&app, "RolledBack", &[]);
    assert_eq!(t.value("release").unwrap(), "1 install");

    lend_helm(&helm);
    for a in [1, 2] {
        t.says(&t.app("web", spec(json!({"a": a}), json!({"approval": "Manual"}))), "AwaitingApproval", &[]);
    }
    let plan = t.get(&app).unwrap()["status"]["pendingPlan"]["digest"].clone();
    restart_without_helm(&mut t, &helm);
    assert_eq!(idles(&t, &app)["status"]["pendingPlan"]["digest"], plan);
    t.succeeded(&t.edit(&app, json!({"spec": {"approvedPlan": plan}})));
    assert_eq!(t.value("release").unwrap(), "4 upgrade");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_lost_render_comes_back_as_the_same_revision() {
    let mut t = Tenant::new("chart-lost");
    let app = t.succeeded(&t.app("web", printing("{{ .Release.Revision }} {{ .Release.IsInstall }}")));
    t.synced(&app, 1);
    render_secrets(&t, &app).iter().for_each(|secret| t.delete(secret));
    t.edit(&t.object("ConfigMap", "release"), json!({"data": {"value": "tampered"}}));
    t.await_value("release", "1 true");
    t.controller.restart();
    t.synced(&app, 2);
    assert!(render_secrets(&t, &app).iter().all(|secret| t.get(secret).is_some()));
    assert_eq!(t.value("release").unwrap(), "1 true");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn what_a_chart_reads_of_others_is_input_also_after_a_restart() {
    let mut t = Tenant::new("chart-input");
    let set = |t: &Tenant, value| {
        t.apply(&merged(t.object("ConfigMap", "settings"), json!({"data": {"value": value}})));
    };
    let code = r#"{{ .Release.Revision }} {{ lookup "v1" "ConfigMap" .Release.Namespace "settings" | dig "data" "value" "none" }}
    {{- $_ := lookup "v1" "Secret" .Release.Namespace "" }}{{ $_ := lookup "v1" "Namespace" "" .Release.Namespace }}"#;
    let app = t.succeeded(&t.app("web", printing(code)));
    t.synced(&app, 2);
    assert_eq!(t.value("release").unwrap(), "1 none");
    set(&t, "a");
    t.await_value("release", "2 a");
    t.succeeded(&app);
    t.controller.kill();
    set(&t, "b");
    t.controller.restart();
    t.await_value("release", "3 b");
    t.synced(&app, 2);
    assert_eq!(t.value("release").unwrap(), "3 b");
    assert!(!t.get(&app).unwrap()["status"].to_string().contains("settings"));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_chart_reads_only_what_its_account_may() {
    let (t, other) = (Tenant::new("chart-rights"), "chart-rights-other");
    let other = format!("{other}-{}", t.namespace.rsplit('-').next().unwrap());
    t.apply(&object("Namespace", "", &other));
    t.apply(&merged(object("Secret", &other, "login"), json!({"stringData": {"password": "correct-horse"}})));
    let code = format!(r#"{{{{ (lookup "v1" "Secret" "{other}" "login").data.password | b64dec }}}}"#);
    t.package("1.0.0", printing(&code));

    let desk = operator(&t, &t.namespace);
    exits(&desk, 0, &format!("davit install web --package {} --create-rbac --yes", t.ref_name()));
    assert_eq!(t.value("release").unwrap(), "correct-horse");
    let role = object("Role", &other, &format!("davit:{}:web", t.namespace));
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["login"], "verbs": ["get"]});
    assert_eq!(t.get(&role).unwrap()["rules"], json!([rule]));
    exits(&desk, 0, "davit diff web");

    t.edit(&object("Secret", &other, "login"), json!({"stringData": {"password": "battery-staple"}}));
    t.await_value("release", "battery-staple");
    let app = t.succeeded(&t.object("App", "web"));
    let shown = json!([app["status"], t.runs("web"), t.events(&app), t.controller.log()]).to_string();
    for password in ["correct-horse", "battery-staple"] {
        assert!(!shown.contains(password) && !shown.contains(&BASE64_STANDARD.encode(password)), "{shown}");
    }

    t.edit(&role, json!({"rules": []}));
    t.says(&app, "Forbidden", &["look up Secret", "\"login\"", &other]);
    assert_eq!(t.value("release").unwrap(), "battery-staple");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn capabilities_are_the_clusters_and_a_new_crd_waits_for_the_next_upgrade() {
    let t = Tenant::new("chart-capabilities");
    let group = t.ref_name();
    let has = |api: &str| format!("{{{{ .Capabilities.APIVersions.Has \"{api}\" }}}}");
    let apis = ["apps/v1/Deployment", "policy/v1beta1", &format!("{group}/v1/Widget")].map(has).join(" ");
    let spec = printing(&format!("{{{{ .Capabilities.KubeVersion }}}} {apis}"));
    let version = t.request("GET", "/version", "application/json", &Value::Null).unwrap()["gitVersion"].clone();
    let expected = |has_widgets| format!("{} true false {has_widgets}", version.as_str().unwrap());
    let app = t.succeeded(&t.app("web", spec.clone()));

    let crd = t.apply(&widgets(&group));
    t.synced(&app, 2);
    assert_eq!(t.value("release").unwrap(), expected(false));
    t.succeeded(&t.app("web", merged(spec, json!({"template": [{"helmTemplate": {"name": "other"}}]}))));
    assert_eq!(t.value("release").unwrap(), expected(true));
    t.delete(&crd);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn lookups_go_through_the_kubeconfig_of_the_app() {
    let t = Tenant::new("chart-kubeconfig");
    t.secret("far", &[("value", &std::fs::read_to_string(t.dir.join("admin.kubeconfig")).unwrap())]);
    let cluster = json!({"namespace": t.namespace, "kubeconfigSecretRef": {"name": "far"}});
    let spec = |a| merged(chart(DATABASE, json!({"a": a})), json!({"cluster": cluster, "serviceAccountName": ""}));
    t.succeeded(&t.app("web", spec(1)));
    let password = secret(&t, "password");
    t.synced(&t.app("web", spec(2)), 1);
    assert_eq!((t.value("release").unwrap().as_str(), secret(&t, "password")), ("2 upgrade", password));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn null_in_an_installs_inline_values_removes_a_default() {
    let t = Tenant::new("chart-null");
    let files = json!({"values.yaml": "{a: 1, b: {c: 2, d: 3}}"});
    let mut spec = printing("{{ toJson .Values }}");
    spec["fetch"][0]["inline"]["paths"] = merged(spec["fetch"][0]["inline"]["paths"].take(), files);
    t.package("1.0.0", spec);
    let mut install = t.object("PackageInstall", "web");
    for (values, expected) in
        [(json!({"a": null}), r#"{"b":{"c":2,"d":3}}"#), (json!({"b": {"c": null}}), r#"{"a":1,"b":{"d":3}}"#)]
    {
        let package = json!({"refName": t.ref_name(), "versionSelection": {"constraints": "1.0.0"}});
        install["spec"] =
            json!({"serviceAccountName": "installer", "packageRef": package, "values": [{"inline": values}]});
        t.apply(&install);
        t.await_value("release", expected);
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_step_that_asks_for_the_clusters_apis_follows_only_those_that_its_chart_names() {
    let t = Tenant::new("chart-follows");
    let [own, named, unrelated] = ["own", "named", "unrelated"].map(|name| format!("{name}.{}", t.ref_name()));
    let has = |group| format!("{{{{ .Capabilities.APIVersions.Has \"{group}/v1\" }}}}");
    let code = format!("{{{{ .Release.Revision }}}} {} {}\n---\n{}", has(&own), has(&named), widgets(&own));
    let step = json!({"template": [{"helmTemplate": {"kubernetesAPIs": {}}}]});
    let app = t.succeeded(&t.app("web", merged(printing(&code), step)));
    let unrelated = t.apply(&widgets(&unrelated));
    // The list of APIs is cached for five seconds.
    t.synced(&app, 7);
    assert_eq!(t.value("release").unwrap(), "1 false false");
    let named = t.apply(&widgets(&named));
    t.await_value("release", "2 true true");
    t.remove(&app);
    [named, unrelated].iter().for_each(|crd| t.delete(crd));
}
